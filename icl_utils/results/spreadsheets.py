"""CSV files in which no text can be taken for a formula."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.results.record import TEXT_COLUMNS, completed

_FORMULA = re.compile(r"^(?='*[=+\-@\t\r])")
_DEFUSED = re.compile(r"^'(?='*[=+\-@\t\r])")


def to_csv(table: pd.DataFrame, header: bool = True) -> str:
    """CSV in which no text can be taken for a formula by a spreadsheet."""

    def defuse(value: Any) -> Any:
        return _FORMULA.sub("'", value) if isinstance(value, str) else value

    defused = table.map(defuse).rename(columns=defuse)
    return defused.to_csv(index=False, header=header, lineterminator="\r\n")


def read_csv(path: Path) -> pd.DataFrame:
    text = dict.fromkeys(TEXT_COLUMNS, object)
    table = pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])
    return table.map(lambda value: _DEFUSED.sub("", value) if isinstance(value, str) else value)


def read_claims(path: Path) -> pd.DataFrame:
    return completed(read_csv(path))
