"""Write a table with our columns: in its own format as it came, or in another as text."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.dom import minidom

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter

from icl_utils.data import delimited
from icl_utils.data.files import json_values, read_bytes, read_text
from icl_utils.data.tables import Table
from icl_utils.errors import UserError
from icl_utils.lm.progress import announce
from icl_utils.written import check_target, growing

Answers = Iterator[Sequence[Any]]  # a row's value in each of our columns, or None

_FORMATS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_SHEET_ROWS, _CELL_CHARACTERS = 2**20 - 1, 2**15 - 1
_FORMULA = re.compile(r"^(?=[=+\-@])(?![-+]?[\d.,]*$)")
_NUMBER = re.compile(r"0|-?(?=[\d.]{1,15}$)(?:[1-9]\d*|(?:0|[1-9]\d*)\.\d*[1-9])")


@dataclass(frozen=True)
class Output:
    """Whatever would stop the writing is refused when this is made, before any row is labelled."""

    source: Path
    target: Path
    table: Table
    added: list[str]
    labels: Sequence[str]

    def __post_init__(self) -> None:
        if self._format not in _FORMATS and not self._own_writer:
            raise UserError(f"{self.target.name} must end in one of {', '.join(_FORMATS)}.")
        check_target(self.target)
        rows = self.table.rows
        if (
            self._format == ".xlsx"
            and not self._own_writer
            and (len(rows) > _SHEET_ROWS or rows.map(len).max(axis=None) > _CELL_CHARACTERS)
        ):
            raise UserError(
                f"A sheet holds {_SHEET_ROWS:,} rows, and {_CELL_CHARACTERS:,} characters a cell. "
                "Write to .csv or .parquet."
            )

    def write(self, answers: Answers) -> None:
        """To NAME.partial as the answers come. The file gets its own name when it is whole."""
        writers = {".jsonl": self._new_lines, ".parquet": self._parquet, ".xlsx": self._new_sheet}
        with growing(self.target) as partial:
            (self._own_writer or writers.get(self._format, self._new_text))(partial, answers)

    @cached_property
    def _own_writer(self) -> Callable[[Path, Answers], None] | None:
        """What adds our columns to the source's own bytes, if that can be done."""
        layout = self.table.layout if self._keeps_format else {}
        if layout.get("dialect", {}).get("delimiter") not in (None, delimited.UNDIVIDED):
            return self._own_text
        if "sheet" in layout and self._format in (".xlsx", ".xlsm"):
            return self._own_sheet if zipfile.is_zipfile(self.source) else None
        return self._own_json if "encoding" in layout and self._objects else None

    @cached_property
    def _text(self) -> str:
        """The source, with its own line endings."""
        return read_bytes(self.source).decode(self.table.layout["encoding"])

    @cached_property
    def _encoding(self) -> str:
        """The source's, unless that cannot spell a label."""
        own, labels = self.table.layout["encoding"], "".join(self.labels)
        if labels.encode(own, "ignore").decode(own) == labels:
            return own
        announce(f"{self.target.name} is in UTF-8, since {own} cannot spell every label.")
        return "utf-8-sig"

    @cached_property
    def _objects(self) -> dict[int, int]:
        """Where each row's object ends, if the source is JSON Lines or one list of objects."""
        if "dialect" in self.table.layout or not re.match(r"[\s\ufeff\[]*\{", self._text):
            return {}
        values = json_values(read_text(self.source, self.table.layout["encoding"]), "")
        if len(values) == 1 and isinstance(values[0][1], list):
            values = list(enumerate(values[0][1], start=1))
        ends, end, parse = {}, 0, json.JSONDecoder(strict=False).raw_decode
        for number, value in values:
            if isinstance(value, dict):
                ends[number] = end = parse(self._text, self._text.index("{", end))[1]
        return ends if ends.keys() >= set(self.table.rows.index) else {}

    @property
    def _format(self) -> str:
        return self.target.suffix.lower()

    @property
    def _keeps_format(self) -> bool:
        return self.source.name.lower().removesuffix(".gz").endswith(self._format)

    def _numbered(self, answers: Answers) -> Iterator[tuple[int, Sequence[Any]]]:
        """What each row of the source gains, the header too."""
        yield from [(self.table.header_row, self.added)] * bool(self.table.header_row)
        yield from zip(self.table.rows.index, answers, strict=True)

    def _cells(self, answers: Answers) -> Iterator[list[Any]]:
        yield [*map(str.strip, self.table.rows), *self.added]
        for row, answer in zip(self.table.rows.to_numpy(object), answers, strict=True):
            yield [*row, *answer]

    def _own_text(self, path: Path, answers: Answers) -> None:
        """Each record keeps its bytes, and our cells go before its line ending."""
        layout = self.table.layout
        mark = layout["dialect"]["delimiter"]
        lines = re.findall(r"([^\r\n]*)(\r\r\n|\r\n|\r|\n|$)", self._text)
        reader = delimited.reader(read_text(self.source, layout["encoding"]), **layout["dialect"])
        ends = {n: (reader.line_num - 1, len(row)) for n, row in enumerate(reader, start=1)}
        width = max(ends.get(n, (0, 0))[1] for n in (self.table.header_row, *self.table.rows.index))
        numbers = re.findall(r"(?m)^-?\d+([.,])\d\d?$", "\n".join(self.table.rows[:500].stack()))
        commas = mark != "," and numbers.count(",") + (mark == ";") > numbers.count(".")
        with path.open("w", 1, encoding=self._encoding, newline="") as file:
            done = 0
            for number, values in self._numbered(answers):
                if (end := ends[number])[1]:  # an empty line stays empty
                    cells = [""] * (width - end[1] + 1) + [_as_cell(v, commas) for v in values]
                    csv.writer(ours := io.StringIO(), delimiter=mark).writerow(cells)
                    lines[end[0]] = lines[end[0]][0] + ours.getvalue()[:-2], lines[end[0]][1]
                    file.writelines(map("".join, lines[done : end[0] + 1]))
                    done = end[0] + 1
            file.writelines(map("".join, lines[done:]))

    def _new_text(self, path: Path, answers: Answers) -> None:
        # Without the byte-order mark, Excel misreads every letter beyond ASCII.
        with path.open("w", 1, encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, "excel-tab" if self._format == ".tsv" else "excel")
            writer.writerows(map(_as_cell, row) for row in self._cells(answers))

    def _own_json(self, path: Path, answers: Answers) -> None:
        """Our keys go after each object's last value, so `12.50` and the layout stay."""
        encoding, done = self.table.layout["encoding"], 0
        with path.open("w", 1, encoding=encoding, newline="") as file:
            for number, answer in self._numbered(answers):
                ours = dict(zip(self.added, answer, strict=True))
                keys = json.dumps(ours, ensure_ascii=not encoding.lower().startswith("utf"))[1:-1]
                before = self._text[done : self._objects[number] - 1].rstrip()
                file.write(f"{before}, {keys}")
                done += len(before)
            file.write(self._text[done:])

    def _new_lines(self, path: Path, answers: Answers) -> None:
        with path.open("w", 1, encoding="utf-8") as file:
            for row, answer in zip(self.table.rows.to_dict("records"), answers, strict=True):
                labelled = row | dict(zip(self.added, answer, strict=True))
                print(json.dumps(labelled, ensure_ascii=False), file=file)

    def _parquet(self, path: Path, answers: Answers) -> None:
        if self._keeps_format:
            table = pq.read_table(pa.BufferReader(read_bytes(self.source)))
            found = dict(zip(self.table.rows.index, answers, strict=True))
            answers = (found.get(n + 1, [None] * len(self.added)) for n in range(len(table)))
        else:
            table = pa.Table.from_pandas(self.table.rows, preserve_index=False)
        for name, values in zip(self.added, zip(*answers, strict=True), strict=True):
            table = table.append_column(name, pa.array(values))
        pq.write_table(table, path)

    def _own_sheet(self, path: Path, answers: Answers) -> None:
        """Only one sheet's XML changes: openpyxl would drop charts, and formulas' values."""
        gains = {n: values for n, values in self._numbered(answers) if any(values)}
        book = openpyxl.load_workbook(io.BytesIO(read_bytes(self.source)), read_only=True)
        part = book[self.table.layout["sheet"]]._worksheet_path
        with zipfile.ZipFile(self.source) as old, zipfile.ZipFile(path, "w") as new:
            for member in old.infolist():
                content = old.read(member)
                new.writestr(
                    member, _extended(content, gains) if member.filename == part else content
                )

    def _new_sheet(self, path: Path, answers: Answers) -> None:
        rows, book = list(self._cells(answers)), openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()

        def cell(value: Any) -> Any:
            if not isinstance(value, str) or not value:
                return None if value == "" else value
            if _NUMBER.fullmatch(value):  # only where the number reads back as the same text
                return float(value)
            made = openpyxl.cell.WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
            made.data_type = "s"  # never a formula
            return made

        for row in rows:
            sheet.append(list(map(cell, row)))
        book.save(path)


def _as_cell(value: Any, decimal_comma: bool = False) -> Any:
    if isinstance(value, float) and decimal_comma:
        return str(value).replace(".", ",")
    return _FORMULA.sub("'", value) if isinstance(value, str) else value


def _extended(markup: bytes, gains: dict[int, Sequence[Any]]) -> bytes:
    """A sheet's XML, with more cells in these rows, right of all that any of them holds."""
    sheet: Any = minidom.parseString(markup)
    prefix, rows, number = sheet.documentElement.tagName.removesuffix("worksheet"), {}, 0
    for row in sheet.getElementsByTagName(f"{prefix}row"):
        # A row or cell that does not give its place follows the one before.
        number, column, cells = int(row.getAttribute("r") or number + 1), 0, {}
        for cell in row.getElementsByTagName(f"{prefix}c") if number in gains else ():
            place = cell.getAttribute("r")
            cells[column := coordinate_to_tuple(place)[1] if place else column + 1] = cell
        rows[number] = row, cells
    last = max(at for _, cells in rows.values() for at, cell in cells.items() if cell.childNodes)

    def add(parent: Any, tag: str) -> Any:
        return parent.appendChild(sheet.createElement(prefix + tag))

    for number, values in gains.items():
        row, cells = rows[number]
        for column, value in enumerate(values, start=last + 1):
            if column in cells:  # empty, but formatted
                row.removeChild(cells[column])
            (cell := add(row, "c")).setAttribute("r", f"{get_column_letter(column)}{number}")
            if isinstance(value, str):
                cell.setAttribute("t", "inlineStr")  # never a formula
            if value is not None:
                inner = add(add(cell, "is"), "t") if isinstance(value, str) else add(cell, "v")
                inner.appendChild(sheet.createTextNode(ILLEGAL_CHARACTERS_RE.sub("", str(value))))
        for cell in (cell for at, cell in cells.items() if at > column):
            row.appendChild(cell)  # a row's cells must stay in order
        if row.hasAttribute("spans"):
            row.removeAttribute("spans")
    for size in sheet.getElementsByTagName(f"{prefix}dimension"):
        right = max(coordinate_to_tuple(size.getAttribute("ref").split(":")[-1])[1], column)
        size.setAttribute("ref", f"A1:{get_column_letter(right)}{max(rows)}")
    return sheet.toxml("UTF-8")
