"""Write a table's rows with their predictions, in the format that the file's name asks for."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from icl_utils.data.files import json_values, read_text
from icl_utils.errors import UserError
from icl_utils.written import check_target, growing

Answer = tuple[str | None, float | None]  # a prediction and its probability

DELIMITED = (".csv", ".tsv", ".txt")
_FORMATS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_SHEET_ROWS, _CELL_CHARACTERS = 2**20 - 1, 2**15 - 1
_FORMULA = re.compile(r"^(?=[=+\-@])(?![-+]?[\d.,]*$)")
_NUMBER = re.compile(r"0|-?(?=[\d.]{1,15}$)(?:[1-9]\d*|(?:0|[1-9]\d*)\.\d*[1-9])")


@dataclass(frozen=True)
class Output:
    """Whatever would stop the writing is refused when this is made, before any row is labelled."""

    source: Path
    target: Path
    rows: pd.DataFrame  # of text, by their number in the source
    added: list[str]
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self._format not in _FORMATS:
            raise UserError(f"{self.target.name} must end in one of {', '.join(_FORMATS)}.")
        check_target(self.target)
        if self._format == ".xlsx" and (
            len(self.rows) > _SHEET_ROWS or self.rows.map(len).max(axis=None) > _CELL_CHARACTERS
        ):
            raise UserError(
                f"A sheet holds {_SHEET_ROWS:,} rows, and {_CELL_CHARACTERS:,} characters a cell. "
                "Write to .csv or .parquet."
            )

    def write(self, answers: Iterator[Answer]) -> None:
        """To NAME.partial as the answers come. The file gets its own name when it is whole."""
        writers = {".jsonl": self._lines, ".parquet": self._parquet, ".xlsx": self._sheet}
        with growing(self.target) as partial:
            writers.get(self._format, self._delimited)(partial, answers)

    @property
    def _format(self) -> str:
        return self.target.suffix.lower()

    @property
    def _keeps_format(self) -> bool:
        return self.source.suffix.lower() == self._format

    def _table(self, answers: Iterator[Answer]) -> Iterator[list[Any]]:
        yield [*map(str.strip, self.rows), *self.added]
        for row, answer in zip(self.rows.itertuples(index=False, name=None), answers, strict=True):
            yield [*row, *answer]

    def _delimited(self, path: Path, answers: Iterator[Answer]) -> None:
        typed, numbers = cache(self._as_typed), [0, *self.rows.index]

        def harmless(number: int, cell: Any) -> Any:
            if not isinstance(cell, str) or not _FORMULA.match(cell):
                return cell
            return typed().get((number, cell), f"'{cell}")

        # Without the byte-order mark, Excel misreads every letter beyond ASCII.
        with path.open("w", 1, encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, "excel-tab" if self._format == ".tsv" else "excel")
            for number, row in zip(numbers, self._table(answers), strict=True):
                old, added = row[: -len(self.added)], row[-len(self.added) :]
                writer.writerow(
                    [*(harmless(number, c) for c in old), *(harmless(0, c) for c in added)]
                )

    def _as_typed(self) -> dict[tuple[int, str], str]:
        """By row, each cell of a CSV file that looks like a formula, with the spaces that may have
        made it harmless. It is written as it was: neither changed, nor brought to life."""
        found: dict[tuple[int, str], str] = {}
        if self.source.suffix.lower() in (".csv", ".tsv"):
            text = read_text(self.source, self.encoding)
            for delimiter in filter(text.__contains__, ",;\t|\n"):
                rows = csv.reader(io.StringIO(text), delimiter=delimiter.replace("\n", "\0"))
                for number, cell in ((n, c) for n, row in enumerate(rows, 1) for c in row):
                    if _FORMULA.match(key := cell.strip()) and cell[0] != "\t":
                        found[number, key] = max(
                            found.get((number, key), ""), cell.rstrip(), key=len
                        )
        return found

    def _lines(self, path: Path, answers: Iterator[Answer]) -> None:
        records: Any = self.rows.to_dict("records")
        if self._keeps_format:  # so that numbers, lists and nested objects stay what they are
            own = dict(json_values(read_text(self.source, self.encoding), self.source.name))
            if len(own) >= len(records) and all(isinstance(r, dict) for r in own.values()):
                as_text = dict(zip(self.rows.index, records, strict=True))
                records = [own.get(number, record) for number, record in as_text.items()]
        with path.open("w", 1, encoding="utf-8", errors="backslashreplace") as file:
            for record, answer in zip(records, answers, strict=True):
                labelled = record | dict(zip(self.added, answer, strict=True))
                print(json.dumps(labelled, ensure_ascii=False), file=file)

    def _parquet(self, path: Path, answers: Iterator[Answer]) -> None:
        found = dict(zip(self.rows.index, answers, strict=True))
        if self._keeps_format:
            table = pq.read_table(self.source)
            found = {n: found.get(n, (None, None)) for n in range(1, len(table) + 1)}
        else:
            table = pa.Table.from_pandas(self.rows, preserve_index=False)
        columns = zip(*found.values(), strict=True)
        for name, kind, values in zip(self.added, ("string", "float64"), columns, strict=True):
            table = table.append_column(name, pa.array(values, kind))
        pq.write_table(table, path)

    def _sheet(self, path: Path, answers: Iterator[Answer]) -> None:
        rows, book = list(self._table(answers)), Workbook(write_only=True)
        sheet = book.create_sheet()

        def cell(value: Any) -> Any:
            if not isinstance(value, str) or not value:
                return None if value == "" else value
            if _NUMBER.fullmatch(value):  # only where the number reads back as the same text
                return float(value)
            made = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
            made.data_type = "s"  # never a formula
            return made

        for row in rows:
            sheet.append(list(map(cell, row)))
        book.save(path)
