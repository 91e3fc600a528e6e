"""Text files as people save them: any usual encoding and line ending, gzipped or not."""

import codecs
import gzip
import json
import os
import re
import zlib
from pathlib import Path
from typing import Any

from icl_utils.errors import UserError

MAX_BYTES = 2**30
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|\xe2[\x80-\x84][\x80-\xbf]")
_FOREIGN_RUN = re.compile(rb"[\x80-\xff]{5}")


def read_bytes(path: str | Path) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    path = Path(os.path.expanduser(path))
    try:
        with path.open("rb") as file:
            check_size(path.name, path.stat().st_size)
            packed = file.peek(2)[:2] == b"\x1f\x8b"
            content = (gzip.GzipFile(fileobj=file) if packed else file).read(MAX_BYTES + 1)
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


def read_text(path: str | Path) -> str:
    """The file's text, with no byte-order mark and with every line ending as a newline."""
    return decode(read_bytes(path), Path(path).name)[0]


def decode(content: bytes, name: str) -> tuple[str, str]:
    """The text and the encoding that it was found to have."""
    encoding = _unicode_encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8" or not _is_windows_1252(content):
            line = content.count(b"\n", 0, error.start) + 1
            raise UserError(
                f"{name}, line {line}: this is not UTF-8, UTF-16 or Windows-1252 text. "
                "Save the file as UTF-8."
            ) from None
        text, encoding = content.decode("windows-1252"), "windows-1252"
    if text.count("\0") > len(text) / 20:
        raise UserError(f"{name} is not a text file. Save it as UTF-8 text.")
    # Joined files leave marks in mid-file, fixed-width exports NULs, and DOS tools a last Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n"), encoding


def _unicode_encoding(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = content[0:4096:2].count(0), content[1:4096:2].count(0)
    if max(even, odd) > 4 * min(even, odd) + 1:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _is_windows_1252(content: bytes) -> bool:
    """Nearly any bytes decode as Windows-1252, so rule out damaged UTF-8 and other scripts."""
    undefined = any(byte in content for byte in b"\x81\x8d\x8f\x90\x9d")
    return not (undefined or _UTF8_CHARACTER.search(content) or _FOREIGN_RUN.search(content))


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
