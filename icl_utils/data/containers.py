"""Formats whose cells have types (JSON, Parquet), and how such a cell reads as text."""

import datetime
import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from icl_utils.data.exports import with_choices
from icl_utils.data.files import check_shape, check_size, json_values, some
from icl_utils.errors import UserError

MAX_DEPTH = 32
TEST_SPLITS = ("test", "validation", "val", "valid", "dev")  # the first that exists is tested
_NESTED = list | tuple | np.ndarray | dict

Row = tuple[int, list[str]]  # its number in the file, and its cells


def as_text(value: Any, name: str) -> str:
    """A cell as its author sees it. Nothing is "", and a list of several values is JSON."""
    if isinstance(value, str):
        value = value.strip().replace("\r\n", "\n")
        # JSON can spell half a surrogate pair, which no tokenizer takes.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, _NESTED):
        texts = [as_text(leaf, name) for leaf in _leaves(value, name)]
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


def _leaves(value: Any, name: str, depth: int = 0) -> list[Any]:
    _check_depth(depth, name)
    if not isinstance(value, _NESTED):
        return [value]
    inner = value.values() if isinstance(value, dict) else value
    return [leaf for item in inner for leaf in _leaves(item, name, depth + 1)]


def _check_depth(depth: int, name: str) -> None:
    if depth > MAX_DEPTH:
        raise UserError(f"{name} is nested more than {MAX_DEPTH} levels deep. Flatten it.")


def json_rows(text: str, name: str, notices: list[str]) -> Iterator[Row]:
    """The records of a JSON or JSON Lines file, with a column a key. Numerals stay as typed."""
    records = json_values(text, name, parse_int=str, parse_float=str)
    if len(records) == 1:
        records = list(enumerate(_unwrap(records[0][1], name, notices), start=1))
    if all(isinstance(record, list) for _, record in records):
        return ((number, [as_text(value, name) for value in row]) for number, row in records)
    columns: dict[str, list[str]] = {}

    def fill(record: dict[str, Any], row: int, prefix: str = "", depth: int = 0) -> None:
        _check_depth(depth, name)
        for key, value in record.items():
            if isinstance(value, dict):  # its keys are joined to its own by a dot
                fill(value, row, f"{prefix}{key}.", depth + 1)
                continue
            if (key := f"{prefix}{key}") not in columns:
                check_shape(name, len(records), len(columns) + 1)
                columns[key] = [""] * len(records)
            columns[key][row] = as_text(value, name)

    for row, (number, record) in enumerate(records):
        if not isinstance(record, dict | None):
            raise UserError(f'{name}, row {number}: this is not an object, as {{"text": "…"}} is.')
        fill(with_choices(record) or {}, row)
    cells = map(list, zip(*columns.values(), strict=True))
    return chain([(0, list(columns))], zip([n for n, _ in records], cells, strict=False))


def _unwrap(value: Any, name: str, notices: list[str], depth: int = 0) -> list[Any]:
    """Find the records in the shapes that publishers, APIs and `DataFrame.to_json` write."""
    _check_depth(depth, name)
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
        return [value["columns"], *value["data"]]
    filled = [key for key, rows in value.items() if rows and isinstance(rows, list | dict)]
    if "train" in filled and (test := next((key for key in TEST_SPLITS if key in filled), None)):
        if others := [key for key in filled if key not in ("train", test)]:
            notices.append(f"{name}: 'train' and {test!r} were read, and not {some(others)}.")
        return [
            {**(row if isinstance(row, dict) else _by_position(row)), "split": side}
            for side, key in (("train", "train"), ("test", test))
            for row in _unwrap(value[key], name, notices, depth + 1)
        ]
    lists = [key for key in filled if all(isinstance(row, dict) for row in value[key])]
    if len(lists) > 1:
        raise UserError(f"{name} has records under each of {some(lists)}. Keep only one list.")
    if lists:
        return value[lists[0]]
    inner = list(value.values())
    if len(inner) == 1:
        return _unwrap(inner[0], name, notices, depth + 1)
    if inner and all(isinstance(column, list) and len(column) == len(inner[0]) for column in inner):
        return [dict(zip(value, row, strict=True)) for row in zip(*inner, strict=True)]
    if inner and all(isinstance(item, dict) for item in inner):
        if all(key.isdigit() for key in inner[0]):  # a column each, keyed by row number
            return [{key: value[key].get(row) for key in value} for row in inner[0]]
        return inner
    return [value]


def _by_position(row: Any) -> dict[int, Any]:
    return dict(enumerate(row if isinstance(row, list) else [row], start=1))


def parquet(content: bytes, name: str) -> pd.DataFrame:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(name, sum(group.total_byte_size for group in groups))
        check_shape(name, file.metadata.num_rows, file.metadata.num_columns)
        return arrow_frame(file.read())
    except (pa.ArrowException, OSError, json.JSONDecodeError, UnicodeError):
        raise UserError(f"{name} is a damaged Parquet file. Export it again.") from None


def arrow_frame(table: pa.Table) -> pd.DataFrame:
    """Class numbers become names where the `datasets` library has recorded any."""
    frame = table.flatten().to_pandas(integer_object_nulls=True, ignore_metadata=True)
    recorded = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for column, feature in recorded.get("info", {}).get("features", {}).items():
        inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        if column in frame and isinstance(inner, dict) and inner.get("_type") == "ClassLabel":
            # A hidden label is -1, which must not be taken for the last name.
            word = dict(enumerate(inner.get("names", ()))).get
            frame[column] = [
                [word(n, "") for n in cell] if isinstance(cell, np.ndarray) else word(cell, "")
                for cell in frame[column].tolist()
            ]
    return frame
