"""Tables in any usual format, read with every cell as text and every row's number in the file."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from icl_utils.data import containers, delimited, exports, workbooks
from icl_utils.data.containers import Row, as_text
from icl_utils.data.delimited import HEAD, filled, found, plain
from icl_utils.data.files import check_shape, decode, read_bytes, some
from icl_utils.errors import UserError

# A header is "assumed" where nothing shows the first row to be unlike the others.
Header = Literal["shown", "assumed", "absent"]


@dataclass(frozen=True)
class Table:
    """`rows` holds str cells without outer spaces, and its index is the row's number in the file.

    A number is a spreadsheet's row, a line of JSON Lines, or else a record counted from 1.
    """

    name: str
    rows: pd.DataFrame
    notices: list[str] = field(default_factory=list)
    header: Header = "shown"
    skipped: int = 0  # rows above it
    header_row: int = 0  # its number, if it is one of the file's rows
    # Of a workbook, the `sheet`. Of text, the `encoding` and any `dialect`.
    layout: dict[str, Any] = field(default_factory=dict)

    def named(self, *headings: str) -> list[str]:
        """The columns with any of these headings, whatever their case, spaces and underscores."""
        wanted = set(map(plain, headings))
        return [column for column in self.rows if plain(column) in wanted]


def read_rows(
    path: str | Path, headings: Iterable[str] = (), encoding: str | None = None, width: int = 0
) -> tuple[Iterator[Row], list[str]]:
    """The filled rows of a table in any format, one at a time, and notices of how it was read.

    Row 0 holds the column names of a format that has them apart from its rows. `headings` are
    those that the caller expects. `width` is the usual number of cells in a table of short facts,
    which may be written with no quoting whatever its delimiter.
    """
    return _read(Path(path), set(map(plain, headings)), encoding, width)[:2]


def _read(
    path: Path, expected: set[str], encoding: str | None, width: int = 0
) -> tuple[Iterator[Row], list[str], dict[str, Any]]:
    name, content = path.name, read_bytes(path)
    notices: list[str] = []
    layout: dict[str, Any] = {}
    if content.startswith(b"PAR1"):
        rows = _frame_rows(containers.parquet(content, name), name)
    elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        sheets = workbooks.sheets(content, name)
        layout["sheet"] = _best_sheet(sheets, name, expected, notices)
        rows = iter(sheets.get(layout["sheet"], ()))
    else:
        text, used = decode(content, name, encoding)
        layout["encoding"] = used
        if not encoding and not used.lower().startswith(("utf-8", "ascii")):
            notices.append(f"{name} was read as {used}. If that is wrong, set `encoding`.")
        if re.search(r"\.(jsonl?|ndjson)\b", name.lower()) or re.match(r'\s*(\[\s*)?\{\s*"', text):
            rows = containers.json_rows(text, name, notices)
        else:
            rows, layout["dialect"] = delimited.rows(text, name, expected, width, notices)
    return (row for row in rows if any(row[1]) or not row[0]), notices, layout


def read_table(
    path: str | Path, headings: Sequence[str] = (), encoding: str | None = None
) -> Table:
    """The rows under their header, which may stand below a title. With none: "1", "2" and so on."""
    rows, notices, layout = _read(Path(path), expected := set(map(plain, headings)), encoding)
    return replace(_table(list(rows), Path(path).name, expected, notices), layout=layout)


def frame_table(frame: pd.DataFrame, name: str) -> Table:
    return _table(list(_frame_rows(frame, name)), name, set(), [])


def _frame_rows(frame: pd.DataFrame, name: str) -> Iterator[Row]:
    check_shape(name, *frame.shape)
    cells = zip(*(column.tolist() for _, column in frame.items()), strict=True)
    body = ([as_text(value, name) for value in row] for row in cells)
    return enumerate(chain([list(map(str, frame.columns))], body))


def _best_sheet(
    sheets: dict[str, list[Row]], name: str, expected: set[str], notices: list[str]
) -> str:
    def promise(title: str) -> tuple[int, int]:
        head = [row for _, row in sheets[title] if any(row)][:HEAD]
        headings = max((found(row, expected) for row in head), default=0)
        return min(headings, 2), min(sum(filled(row) > 1 for row in head), 4)

    best = max(map(promise, sheets), default=None)
    titles = [title for title in sheets if promise(title) == best]
    if len(titles) > 1 and best != (0, 0):
        raise UserError(
            f"{name} has a table on each of the sheets {some(titles)}. "
            "Save the one that you want as a file of its own."
        )
    if len(sheets) > 1:
        notices.append(f"The sheet {titles[0]!r} of {name} was read.")
    return titles[0] if titles else ""


def _table(rows: list[Row], name: str, expected: set[str], notices: list[str]) -> Table:
    if not rows:
        raise UserError(f"{name} is empty. Check that it is the right file.")
    head, typed = [row for _, row in rows[:HEAD]], rows[0][0] == 0
    kind: Header
    start, kind = (0, "shown") if typed else _find_header(head, expected)
    width, has_header = len(head[start]), kind != "absent"
    check_shape(name, len(rows), width)
    header = head[start] if has_header else [""] * width
    if start:
        notices.append(f"{name}: {start} row(s) above the table were skipped.")
    if not has_header:
        notices.append(f"{name} has no header, so its columns are called 1, 2 and so on.")
    first = start + has_header + exports.more_headings(head[start + 1 :])
    # Exports that were joined together repeat their header.
    body = [r for r in rows[first:] if any(r[1]) and (typed or r[1] != header)]
    if not body:
        raise UserError(f"{name} has no rows of data. Check that it is the right file.")
    for number, row in body:
        if len(row) != width:
            if any(row[width:]):
                raise UserError(
                    f"{name}, row {number}: there are {len(row)} cells, but the table has {width} "
                    "columns. Put quotation marks around a text that holds the delimiter."
                )
            row += [""] * (width - len(row))
    cells: dict[str, list[str]] = {}
    for position, heading in enumerate(header):
        column, heading = [row[position] for _, row in body], " ".join(heading.split())
        if heading or any(column):
            key = heading or str(position + 1)
            # A repeated heading gains a space: `named` then finds both, and callers can object.
            while key in cells:
                key += " "
            cells[key] = column
    frame = pd.DataFrame(cells, [number for number, _ in body], dtype=object)
    return Table(name, frame, notices, kind, start, rows[start][0] * has_header)


def _find_header(head: list[list[str]], expected: set[str]) -> tuple[int, Header]:
    """The position of the table's first row, and whether that row is a header."""

    def recurring(row: list[str]) -> list[str]:
        # A heading does not come up again in its own column, as a label does.
        pairs = (pair for other in head if other != row for pair in zip(row, other, strict=False))
        return [cell for cell, below in pairs if cell and cell == below]

    for position, row in enumerate(head):
        if (count := found(row, expected)) > 1 and count > found(recurring(row), expected):
            return position, "shown"
    usual = Counter(map(filled, head)).most_common(1)[0][0]
    # An index column has no heading, so a header may be one cell short.
    full = [i for i, row in enumerate(head) if filled(row) + (not row[0]) >= max(usual, 2)] or [0]
    for position in full[:5]:
        if recurring(head[position]):
            break
        if found(head[position], expected):  # or a label that reads like one, beside its text
            return position, "assumed" if any(map(_is_sentence, head[position])) else "shown"
    first, below = head[full[0]], head[full[0] + 1 :]
    if recurring(first):
        return full[0], "absent"
    if first == list(map(str, range(len(first)))):  # as pandas numbers its columns
        return full[0], "shown"
    # Above a column of numbers, ids or dates, a heading has no digit.
    columns = zip(first, *(row for row in below if len(row) == len(first)), strict=True)
    shapes = [[re.sub(r"[-+]?\d[\d.,]*", "0", cell) for cell in column] for column in columns]
    tops = [(top, rest[0]) for top, *rest in shapes if len(set(rest)) == 1 and "0" in rest[0]]
    if tops and all(top == shape for top, shape in tops):
        return full[0], "absent"
    return full[0], "shown" if tops and not any("0" in top for top, _ in tops) else "assumed"


def _is_sentence(cell: str) -> bool:
    return len(cell.split()) > 3
