"""Tables in any usual format, read with every cell as text and every row's number in the file."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.data import containers
from icl_utils.data.files import MAX_BYTES, check_shape, decode, read_bytes
from icl_utils.errors import UserError

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".gz")
_HEAD = 200  # rows that decide the delimiter and the header

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """`rows` holds str cells without outer spaces, and its index is the row's number in the file.

    A number is a spreadsheet's row, a line of JSON Lines, or else a record counted from 1.
    """

    name: str
    rows: pd.DataFrame
    notices: list[str] = field(default_factory=list)

    def named(self, *headings: str) -> list[str]:
        """The columns with any of these headings, whatever their case, spaces and underscores."""
        wanted = set(map(_plain, headings))
        return [column for column in self.rows if _plain(column) in wanted]


def read_table(path: str | Path, headings: Iterable[str] = ()) -> Table:
    """Read CSV, TSV, JSON, JSON Lines, Parquet or xlsx, told apart by content.

    `headings` are column names that the caller expects. They help to find a header that stands
    below a title. A table with no header gets the columns "1", "2" and so on.
    """
    name, content, expected = Path(path).name, read_bytes(path), set(map(_plain, headings))
    if content.startswith(b"PAR1"):
        return frame_table(containers.parquet(content, name), name)
    if content.startswith(b"PK\x03\x04"):
        return _workbook_table(containers.sheets(content, name), name, expected)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{name} is an old or encrypted Excel file. Save it as xlsx or CSV.")
    text, encoding = decode(content, name)
    suffixes = Path(name.lower()).suffixes
    if {".json", ".jsonl", ".ndjson"} & {*suffixes} or re.match(r'\s*(\[\s*)?\{\s*"', text):
        numbers, records = containers.json_records(text, name)
        if records and all(isinstance(record, list) for record in records):
            cells = [[containers.as_text(value, name) for value in row] for row in records]
            return _grid_table(list(zip(numbers, cells, strict=True)), name, expected)
        return frame_table(containers.json_frame(numbers, records, name), name, numbers)
    table = _grid_table(_delimited(text, name, expected, ".tsv" in suffixes), name, expected)
    if encoding == "windows-1252":
        table.notices.append(f"{name} is not UTF-8, and was read as Windows-1252.")
    return table


def frame_table(frame: pd.DataFrame, name: str, numbers: list[int] | None = None) -> Table:
    check_shape(name, *frame.shape)
    columns = [
        [containers.as_text(value, name) for value in frame.iloc[:, position].tolist()]
        for position in range(frame.shape[1])
    ]
    header = [str(heading) for heading in frame.columns]
    return _table(name, header, columns, numbers or list(range(1, len(frame) + 1)))


def _table(name: str, header: list[str], columns: list[list[str]], numbers: list[int]) -> Table:
    cells: dict[str, list[str]] = {}
    for position, (heading, column) in enumerate(zip(header, columns, strict=True), start=1):
        heading = " ".join(heading.split())
        if heading or any(column):
            key = heading or str(position)
            # A repeated heading gains a space: `named` then finds both, and callers can object.
            while key in cells:
                key += " "
            cells[key] = column
    rows = pd.DataFrame(cells, index=numbers, dtype=object)
    rows = rows[(rows != "").any(axis=1)]
    if rows.empty:
        raise UserError(f"{name} has no rows of data. Check that it is the right file.")
    return Table(name, rows)


def _delimited(text: str, name: str, expected: set[str], tabs: bool) -> list[Row]:
    csv.field_size_limit(MAX_BYTES)
    if hint := re.match(r'"?sep=(.)"?[^\w\n]*\n', text, re.IGNORECASE):
        text, delimiters = text[hint.end() - 1 :], hint[1]
    else:
        delimiters = "\t,;|" if tabs else ",;\t|"
    delimiter = max(delimiters, key=lambda d: _regularity(text[:1_000_000], d, expected))
    try:
        rows = _parse(text, name, delimiter)
    except UserError:
        if delimiter != "\t":  # perhaps only spaces typed after closing quotes
            text = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
            return _parse(text, name, delimiter)
    else:
        if delimiter != "\t" or not any("\t" in c and "\n" in c for _, row in rows for c in row):
            return rows
    # Many tab-separated files have no quoting: there, a quote is just a character.
    return _parse(text, name, delimiter, quoting=csv.QUOTE_NONE)


def _parse(text: str, name: str, delimiter: str, **dialect: Any) -> list[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True, **dialect
    )
    rows: list[Row] = []
    try:
        rows.extend(enumerate(reader, start=1))
    except csv.Error:
        raise UserError(
            f"{name}, row {len(rows) + 1}: a quotation mark is not closed, or text follows it. "
            'Put the whole cell in quotation marks and double those inside it ("").'
        ) from None
    return rows


def _regularity(text: str, delimiter: str, expected: set[str]) -> tuple[int, float]:
    """How well a delimiter explains the text: headings found, then rows of the usual width."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [row for row in islice(reader, _HEAD) if _filled(row)]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0.0
    found = max(_found(row, expected) for row in rows if len(row) > 1)
    return min(found, 2), max(widths.values()) / len(rows)


def _workbook_table(sheets: dict[str, list[Row]], name: str, expected: set[str]) -> Table:
    def promise(title: str) -> tuple[int, int]:
        head = [row for _, row in sheets[title][:_HEAD]]
        found = max((_found(row, expected) for row in head), default=0)
        return min(found, 2), min(sum(_filled(row) > 1 for row in head), 4)

    best = max(map(promise, sheets), default=None)
    titles = [title for title in sheets if promise(title) == best]
    if len(titles) > 1 and best != (0, 0):
        raise UserError(
            f"{name} has a table on each of the sheets {titles[0]!r} and {titles[1]!r}. "
            "Save the one that you want as a file of its own."
        )
    table = _grid_table(sheets[titles[0]] if titles else [], name, expected)
    if len(sheets) > 1:
        table.notices.append(f"The sheet {titles[0]!r} of {name} was read.")
    return table


def _grid_table(rows: list[Row], name: str, expected: set[str]) -> Table:
    rows = [row for row in rows if "".join(row[1]).strip()]
    if not rows:
        raise UserError(f"{name} is empty. Check that it is the right file.")
    head = [[cell.strip() for cell in row] for _, row in rows[:_HEAD]]
    start, has_header = _find_header(head, expected)
    width = len(head[start])
    check_shape(name, len(rows), width)
    header = head[start] if has_header else [""] * width
    notices = [f"{name}: {start} row(s) above the table were skipped."] if start else []
    if not has_header:
        notices.append(f"{name} has no header, so its columns are called 1, 2 and so on.")
    # Exports that were joined together repeat their header.
    body = [row for row in rows[start + has_header :] if row[1] != rows[start][1] or not has_header]
    for number, row in body:
        if len(row) != width:
            if _filled(row[width:]):
                raise UserError(
                    f"{name}, row {number}: there are {len(row)} cells, but the table has {width} "
                    "columns. Put quotation marks around a text that holds the delimiter."
                )
            row += [""] * (width - len(row))
    columns = [[row[position].strip() for _, row in body] for position in range(width)]
    return replace(_table(name, header, columns, [number for number, _ in body]), notices=notices)


def _find_header(head: list[list[str]], expected: set[str]) -> tuple[int, bool]:
    """The position of the table's first row, and whether that row is a header."""

    def recurring(row: list[str]) -> list[str]:
        # A heading does not come up again in its own column, as a label does.
        pairs = (pair for other in head if other != row for pair in zip(row, other, strict=False))
        return [cell for cell, below in pairs if cell and cell == below]

    for position, row in enumerate(head):
        if (found := _found(row, expected)) > 1 and found > _found(recurring(row), expected):
            return position, True
    usual = Counter(map(_filled, head)).most_common(1)[0][0]
    # An index column has no heading, so a header may be one cell short.
    full = [i for i, row in enumerate(head) if _filled(row) + (not row[0]) >= max(usual, 2)] or [0]
    for position in full[:5]:
        if recurring(head[position]):
            break
        if _found(head[position], expected):
            return position, True
    return full[0], not recurring(head[full[0]])


def _found(row: list[str], expected: set[str]) -> int:
    return len(expected.intersection(_plain(cell) for cell in row if len(cell) < 200))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _plain(heading: str) -> str:
    return re.sub(r"[\s_*:#-]", "", heading).casefold()
