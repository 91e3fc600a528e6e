"""Formats whose cells have types (JSON, Parquet, xlsx), and how such a cell reads as text."""

import datetime
import io
import json
import re
import warnings
import zipfile
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.data.files import check_shape, check_size, json_values
from icl_utils.errors import UserError

MAX_DEPTH = 32


def as_text(value: Any, name: str, depth: int = 0) -> str:
    """A cell as its author sees it. Nothing is "", and a list of several values is JSON."""
    if isinstance(value, str):
        value = value.strip().replace("\r\n", "\n")
        # JSON can spell half a surrogate pair, which no tokenizer takes.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list | tuple | np.ndarray | dict):
        _check_depth(depth, name)
        inner = value.values() if isinstance(value, dict) else value
        texts = [as_text(item, name, depth + 1) for item in inner]
        return json.dumps(texts, ensure_ascii=False) if len(texts) > 1 else "".join(texts)
    if pd.isna(value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # one missing value turns a column of integers into floats
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value).lower() if isinstance(value, bool) else str(value)


def _check_depth(depth: int, name: str) -> None:
    if depth > MAX_DEPTH:
        raise UserError(f"{name} is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def json_records(text: str, name: str) -> tuple[list[int], list[Any]]:
    """The records of a JSON or JSON Lines file, with their numbers. Numerals stay as typed."""
    values = json_values(text, name, parse_int=str, parse_float=str)
    if len(values) != 1:
        return [line for line, _ in values], [value for _, value in values]
    records = _unwrap(values[0][1], name)
    return list(range(1, len(records) + 1)), records


def _unwrap(value: Any, name: str, depth: int = 0) -> list[Any]:
    """Find the records in the shapes that APIs and `DataFrame.to_json` write."""
    _check_depth(depth, name)
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [value["columns"], *value["data"]]
    lists = {
        key: rows
        for key, rows in value.items()
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)
    }
    if {"train", "test"} <= set(lists):
        return [row | {"split": split} for split in ("train", "test") for row in lists[split]]
    if len(lists) > 1:
        keys = " and ".join(map(repr, list(lists)[:2]))
        raise UserError(f"{name} has records under both {keys}. Keep only one list.")
    if lists:
        return next(iter(lists.values()))
    inner = list(value.values())
    if len(inner) == 1:
        return _unwrap(inner[0], name, depth + 1)
    if inner and all(isinstance(column, list) and len(column) == len(inner[0]) for column in inner):
        return [dict(zip(value, row, strict=True)) for row in zip(*inner, strict=True)]
    if inner and all(isinstance(item, dict) for item in inner):
        if all(key.isdigit() for key in inner[0]):  # a column each, keyed by row number
            return [{key: value[key].get(row) for key in value} for row in inner[0]]
        return inner
    return [value]


def json_frame(numbers: list[int], records: list[Any], name: str) -> pd.DataFrame:
    """A column for each key. The keys of a nested object are joined to its own by a dot."""
    columns: dict[str, list[Any]] = {}

    def fill(record: dict[str, Any], row: int, prefix: str = "", depth: int = 0) -> None:
        _check_depth(depth, name)
        for key, value in record.items():
            if isinstance(value, dict):
                fill(value, row, f"{prefix}{key}.", depth + 1)
                continue
            if (key := prefix + key) not in columns:
                check_shape(name, len(records), len(columns) + 1)
                columns[key] = [None] * len(records)
            columns[key][row] = value

    for row, record in enumerate(records):
        if isinstance(record, dict):
            fill(record, row)
        elif record is not None:
            raise UserError(
                f"{name}, row {numbers[row]}: this is not an object. Write each record as "
                '{"column": "value", ...}.'
            )
    return pd.DataFrame(columns, index=range(len(records)), dtype=object)


def parquet(content: bytes, name: str) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(name, sum(group.total_byte_size for group in groups))
        check_shape(name, file.metadata.num_rows, file.metadata.num_columns)
        return file.read().flatten().to_pandas(integer_object_nulls=True, ignore_metadata=True)
    except (pa.ArrowException, OSError):
        raise UserError(f"{name} is a damaged Parquet file. Export it again.") from None


def sheets(content: bytes, name: str) -> dict[str, list[tuple[int, list[str]]]]:
    """The numbered rows of each visible sheet."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(name, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):  # about styles and other things unread
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            return {sheet.title: _sheet_rows(sheet, name) for sheet in visible}
    except UserError:
        raise
    except Exception:  # openpyxl passes on whatever zipfile and the XML parser raise
        raise UserError(f"{name} is not a readable xlsx file. Save it as xlsx or CSV.") from None


def _sheet_rows(sheet: Any, name: str) -> list[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # some writers state them wrongly
    numbered = enumerate(sheet.iter_rows(), start=1)
    rows = [(number, [_shown(cell, name) for cell in row]) for number, row in numbered if row]
    # A sheet has no delimiter to mistake, so a cell beyond the header is only a side note.
    width = max((len(row) for _, row in rows), default=0)
    check_shape(name, len(rows), width)
    return [(number, row + [""] * (width - len(row))) for number, row in rows]


def _shown(cell: Any, name: str) -> str:
    text = as_text(cell.value, name)
    if text.isdigit() and cell.data_type == "n" and re.fullmatch("0+", cell.number_format):
        return text.zfill(len(cell.number_format))  # 7 shown as 007
    return text.replace("_x000D_", "")  # how Excel stores a carriage return
