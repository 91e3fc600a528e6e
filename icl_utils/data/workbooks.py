"""Workbooks (xlsx, xls and ods) as rows of text, in memory that grows with their filled cells."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

from icl_utils.data.containers import Row, as_text
from icl_utils.data.files import check_shape, check_size
from icl_utils.errors import UserError

Cells = dict[int, dict[int, str]]  # the filled ones, by row and column, both counted from 1
_MOST_EMPTY = 1_000_000  # cells; calamine holds every one up to the furthest that is filled


def sheets(content: bytes, name: str) -> dict[str, list[Row]]:
    """The filled rows of each visible sheet."""
    try:
        quick = not content.startswith(b"PK") or _suits_calamine(content, name)
        found = _with_calamine(content, name) if quick else _with_openpyxl(content, name)
        return {title: _rows(cells, merged, name) for title, cells, merged in found}
    except UserError:
        raise
    except Exception as error:  # zipfile, calamine and openpyxl share no base class
        raise UserError(
            f"{name} is not a readable workbook ({error!s:.80}). Save it as xlsx or CSV."
        ) from None


def _suits_calamine(content: bytes, name: str) -> bool:
    """Whether the quick reader will do. It knows no number formats, and spells out empty cells."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(name, sum(member.file_size for member in archive.infolist()))
        if "content.xml" in (parts := archive.namelist()):
            _check_ods(archive.read("content.xml"), name)
            return True
        if "xl/styles.xml" in parts and re.search(
            rb'formatCode="00+"', archive.read("xl/styles.xml")
        ):
            return False
        for part in (part for part in parts if re.fullmatch(r"xl/worksheets/[^/]+", part)):
            markup = archive.read(part)
            letters = re.findall(rb"""\sr=["']([A-Z]+)\d+["'][^<>]*(?<!/)>""", markup)
            rows = map(int, re.findall(rb"""\sr=["'][A-Z]*(\d+)["'][^<>]*(?<!/)>""", markup))
            width = max(map(_column_number, set(letters)), default=1)
            if width * max(rows, default=0) > _MOST_EMPTY + 4 * len(letters):
                return False
    return True


def _check_ods(markup: bytes, name: str) -> None:
    """Only calamine reads ods, and it knows no merged cells there."""
    if re.search(rb'number-rows-spanned="(?!1")', markup):
        raise UserError(f"{name} has cells that are merged down their rows. Save it as xlsx.")
    row = column = width = filled = 0
    for kind, attributes in re.findall(
        rb"<table:(table|table-row|table-cell)([\s/][^>]*|)>", markup
    ):
        times = int(max(re.findall(rb'-repeated="(\d+)"', attributes), default=1))
        if kind != b"table-cell":
            row, column = (row + times) * (kind == b"table-row"), 0
            continue
        column += times
        if b"value-type" in attributes:
            width, filled = max(width, column), filled + 1
            if row * width > _MOST_EMPTY + 4 * filled:
                raise UserError(
                    f"{name} has a cell in row {row:,}, column {column:,}, far from the others. "
                    "Delete it, or save the file as xlsx."
                )


def _with_calamine(content: bytes, name: str) -> Iterator[tuple[str, Cells, Any]]:
    book = load_workbook(io.BytesIO(content))
    for about in book.sheets_metadata:
        if (about.typ, about.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible):
            sheet = book.get_sheet_by_name(about.name)
            check_shape(name, *(last + 1 for last in sheet.end or (0, 0)))
            cells = {
                number: {at: as_text(value, name) for at, value in enumerate(row, 1) if value != ""}
                for number, row in enumerate(sheet.to_python(False), 1)
            }
            ranges = sheet.merged_cell_ranges or ()
            yield about.name, cells, [(top + 1, at + 1, end + 1) for (top, at), (end, _) in ranges]


def _with_openpyxl(content: bytes, name: str) -> Iterator[tuple[str, Cells, Any]]:
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(content), data_only=True).worksheets:
        if sheet.sheet_state == "visible":
            cells: Cells = {}
            for (row, column), cell in sheet._cells.items():  # iter_rows would make the empty ones
                if cell.value is not None and cell.data_type != "e":
                    text = as_text(cell.value, name)
                    padded = text.isdigit() and re.fullmatch("0+", cell.number_format)
                    digits = len(cell.number_format) if padded and cell.data_type == "n" else 0
                    cells.setdefault(row, {})[column] = text.zfill(digits)
            yield (
                sheet.title,
                cells,
                [(r.min_row, r.min_col, r.max_row) for r in sheet.merged_cells],
            )


def _rows(cells: Cells, merged: Iterable[tuple[int, int, int]], name: str) -> list[Row]:
    """A cell that is merged down several rows fills them all. Empty columns far out are dropped."""
    for top, column, bottom in merged:
        for row in range(top + 1, bottom + 1):
            if row in cells and column in cells.get(top, ()):
                cells[row][column] = cells[top][column]
    used = set(chain.from_iterable(cells.values()))
    columns = sorted(used | set(range(1, min(max(used, default=0), 26))))
    check_shape(name, len(cells), len(columns))
    return [(n, [cells[n].get(at, "") for at in columns]) for n in sorted(cells) if cells[n]]


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
