"""Files that a reader can take from a page, each named after its chapter, models and datasets."""

import re
from base64 import b64encode
from collections.abc import Iterable
from html import escape
from pathlib import Path

import pandas as pd

from icl_utils.results import Results

_results = Results("")  # of the notebook that is running


def name_after(results: Results) -> None:
    global _results
    _results = results


def source(table: pd.DataFrame) -> list[str]:
    """The chapter, models and datasets that a table is of. If it does not say, the chapter's."""
    found = [_results.chapter]
    for column, known in (("model", _results.models), ("dataset", _results.datasets)):
        named = [name for name in known if name in set(table.get(column, ()))]
        found.append(_few((Path(name).name for name in named or known), column))
    return list(filter(None, found))


def file_name(title: str, table: pd.DataFrame) -> str:
    words = (re.sub(r"[\W_]+", "-", part).strip("-") for part in (*source(table), title.lower()))
    # A file's name may have 255 bytes.
    return "_".join(word.encode()[:56].decode(errors="ignore") for word in words if word) or "table"


def link(label: str, name: str, kind: str, content: bytes) -> str:
    address = f"data:{kind};base64,{b64encode(content).decode()}"
    return f'<a class="icl-download" download="{escape(name)}" href="{address}">{label}</a>'


def _few(names: Iterable[str], noun: str) -> str:
    listed = list(names)
    return ", ".join(listed) if len(listed) <= 3 else f"{len(listed)} {noun}s"
