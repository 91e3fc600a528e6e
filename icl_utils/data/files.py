"""Text files as people save them: any usual encoding and line ending, gzipped or not."""

import gzip
import json
import os
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import chardet

from icl_utils.errors import UserError

MAX_BYTES = 2**30
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000
# Unicode, and the main legacy encoding of each script. Offered more, chardet misreads Windows-1252.
_USUAL = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_OTHER = ["cp1251", "cp1253", "cp1255", "cp1256", "cp874", "sjis", "cp932", "gbk", "big5", "cp949"]


def read_bytes(path: str | Path) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    path = Path(os.path.expanduser(path))
    try:
        with path.open("rb") as file:
            check_size(path.name, size := path.stat().st_size)
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            most = MAX_BYTES + 1 if packed or not size else size  # a pipe has no size
            content = (gzip.GzipFile(fileobj=file) if packed else file).read(most)
    except FileNotFoundError:
        raise UserError(f"There is no file {path}. Check its name and folder.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path.name} is a damaged gzip file. Copy it again.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    check_size(path.name, len(content))
    return content


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        limit = f"{MAX_BYTES / 2**20:,.0f} MiB"
        raise UserError(f"{name} holds more than the limit of {limit}. Use a part of it.")


def check_shape(name: str, rows: int, columns: int) -> None:
    """A small file can describe a huge table, most of it empty."""
    if columns > MAX_COLUMNS:
        raise UserError(f"{name} has more columns than the limit of {MAX_COLUMNS:,}. Drop some.")
    if rows * columns > MAX_CELLS:
        raise UserError(f"{name} has more cells than the limit of {MAX_CELLS:,}. Use a part of it.")


def read_text(path: str | Path, encoding: str | None = None) -> str:
    """The file's text, with no byte-order mark and with every line ending as a newline."""
    return decode(read_bytes(path), Path(path).name, encoding)[0]


def decode(content: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the encoding that was named or else found."""
    if not encoding:
        # chardet can take a lone é for a Greek letter, but other scripts come in runs.
        offered = _USUAL + _OTHER if re.search(rb"[\x80-\xff]{4}", content) else _USUAL
        found = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=offered)
        encoding = found["encoding"] or "utf-8"
        # chardet takes UTF-8 with a few stray bytes for a legacy encoding, and garbles it all.
        if not encoding.lower().startswith(("utf", "ascii")):
            read = content.decode(errors="replace")
            if len(read) - len(read.encode("ascii", "ignore")) >= 2 * read.count("\ufffd"):
                encoding = "utf-8"
    try:
        text = content.decode(str(encoding))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{name}, line {line}: this is not {encoding} text. Save the file as UTF-8, or name "
            "its encoding with the option `encoding`."
        ) from None
    except (LookupError, ValueError):
        raise UserError(f"There is no encoding {encoding!r:.60}. Try utf-8 or cp1250.") from None
    if text.count("\0") > len(text) / 20:
        raise UserError(f"{name} is not a text file. Save it as UTF-8 text.")
    # Joined files leave marks in mid-file, fixed-width exports NULs, and DOS tools a last Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n"), encoding


def read_json(path: str | Path) -> Any:
    """A JSON file's value. A JSON Lines file gives the list of its values."""
    values = [value for _, value in json_values(read_text(path), Path(path).name)]
    return values[0] if len(values) == 1 else values


def json_values(text: str, name: str, **options: Any) -> list[tuple[int, Any]]:
    """Each top-level value with the line that it starts on: one for JSON, many for JSON Lines."""
    parse = json.JSONDecoder(strict=False, **options).raw_decode
    next_value = re.compile(r"\S").search
    values, line, counted, end = [], 1, 0, 0
    try:
        while found := next_value(text, end):
            start = found.start()
            line, counted = line + text.count("\n", counted, start), start
            value, end = parse(text, start)
            values.append((line, value))
    except json.JSONDecodeError as error:
        raise UserError(
            f"{name}, line {error.lineno}, column {error.colno}: this is not valid JSON "
            f"({error.msg}). Correct it, or export the file again."
        ) from None
    except RecursionError:
        raise UserError(f"{name}, line {line}: the JSON is nested too deeply.") from None
    return values


def some(values: Iterable[object], limit: int = 8) -> str:
    """The first few values, for a message."""
    values = list(values)
    shown = ", ".join(repr(v[:60] if isinstance(v, str) else v) for v in values[:limit])
    return shown + (f" and {len(values) - limit:,} more" if len(values) > limit else "")
