"""The item browser: a chapter's rows to filter, each opening on its prompt and all its columns."""

import json
from collections.abc import Sequence
from importlib.resources import files
from math import isfinite
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from IPython.display import HTML, display

from icl_utils.evidence.rows import CALIBRATED, INVALID, OK
from icl_utils.evidence.scores import Part
from icl_utils.report import markup, texts
from icl_utils.report.claims import gloss
from icl_utils.report.show import FOR_LAB
from icl_utils.results import Results, prompts
from icl_utils.results.record import SUMMARY_COLUMNS

MOST_ROWS, MOST_TEXT = 3000, 2_000_000  # on a page; the text is in characters
FOLDER = "items"  # of the report, for the files with every row

RESULT = "right or wrong"
_MOST_CHOICES, _FEW_CHOICES, _LONGEST_CHOICE = 200, 12, 40
_NO_FILTERS = {"item", "demonstration", "repeat", "input", "prediction", CALIBRATED}


def rows_behind(parts: Sequence[Part]) -> pd.Index:
    """The rows that a claim's scores were taken on, or else all that they were derived from."""
    found = [rows if len(rows := part.scores.rows) else part.scores.items for part in parts]
    return pd.Index([], dtype=int).append([rows.index for rows in found]).unique()


def show(results: Results) -> None:
    if results.items.empty:
        return
    display(HTML(f"<style>{style()}</style><script>{script()}</script>"), metadata=FOR_LAB)
    public = texts.public(results)
    instead = {} if public is results else {"public": html(public, results.items)}
    display(HTML(html(results)), metadata={"icl": instead})


def html(results: Results, whole: pd.DataFrame | None = None) -> str:
    """If the rows have lost their texts, `whole` has them, to tell right from wrong."""
    whole = results.items if whole is None else whole
    items = results.items.assign(**_judged(whole))
    conditions = _conditions(items, results.summary)
    rows, parts = _sample(items, conditions, results.prompts)
    content = {
        "columns": list(map(str, items)),
        "rows": list(rows.values()),
        "conditions": conditions,
        "measures": [name for name in items if name in {*results.summary.get("metric", ())}],
        "filters": list(dict.fromkeys([RESULT, *conditions, *_other_filters(items)])),
        "prompts": prompts.columns(items),
        "parts": parts,
        "labels": {name: list(data.get("counts") or ()) for name, data in results.datasets.items()},
        "claims": {
            key: {"words": gloss(key), "rows": behind}
            for key, index in results.behind.items()
            if (behind := np.flatnonzero(pd.Index(list(rows)).isin(index)).tolist())
        },
    }
    held = f"All {len(items):,} items are here. Choose one to open it."
    if len(rows) < len(items):
        held = (
            f"A sample of {len(rows):,} of the {len(items):,} items, drawn evenly from the "
            "conditions and from right and wrong answers, so its counts are not scores. A page "
            f"holds at most {MOST_ROWS:,} items and {MOST_TEXT:,} characters."
        )
    if results.items is not whole or ("input" in items and items["input"].eq("").all()):
        held += " Their texts were left out, so that this page can be published."
    links = ", ".join(
        f'<a download="{markup.escape(results.chapter)}_{name}" '
        f'href="../{FOLDER}/{quote(results.chapter)}/{name}">{name}</a>'
        for name in ("items.zip", "items.parquet", "prompts.parquet")
    )
    return markup.block(
        f'<p id="items">{held} <span class="icl-in-book">Download them all: {links}.</span></p>'
        f"<icl-items>{markup.data(content)}</icl-items>"
    )


def script() -> str:
    """DataTables, as itables ships it, and our use of it.

    itables' own output loads a module, which a page on disk may do only from text that it holds.
    """
    module = json.dumps(_shipped("dt_bundle.js")).replace("<", r"\u003c")
    return (
        f"window.iclDataTables = {module};\n{Path(__file__).with_suffix('.js').read_text('utf-8')}"
    )


def style() -> str:
    return _shipped("dt_bundle.css")


def _shipped(name: str) -> str:
    return (files("itables") / "html" / name).read_text("utf-8")


def _judged(items: pd.DataFrame) -> dict[str, Any]:
    """Each answer called right or wrong. What was never answered is neither."""
    own = items.reindex(columns=["gold", "prediction", "status", "correct", CALIBRATED])
    gold = own["gold"].astype(str)
    same = (own["prediction"].astype(str) == gold).astype(float)
    share = pd.to_numeric(own["correct"], errors="coerce").astype(float).fillna(same)
    result = np.select([share >= 1, share > 0], ["right", "partly right"], "wrong")
    asked = own["status"].eq(INVALID) | own["prediction"].notna() | own["correct"].notna()
    result = np.where(asked & (own["gold"].notna() | own["correct"].notna()), result, "neither")
    judged = {RESULT: np.where(asked | own["status"].eq(OK), result, "not answered")}
    if (calibrated := own[CALIBRATED]).notna().any():
        again = np.where(calibrated.astype(str) == gold, "right", "wrong")
        judged["after calibration"] = pd.Series(again, items.index).where(calibrated.notna())
    return judged


def _conditions(items: pd.DataFrame, summary: pd.DataFrame) -> list[str]:
    """The columns that scores are taken by, where they tell rows apart."""
    named = ["model", "dataset", *(c for c in summary if c not in SUMMARY_COLUMNS)]
    return [c for c in named if c in items and 1 < _choices(items[c], False) <= _MOST_CHOICES]


def _other_filters(items: pd.DataFrame) -> list[str]:
    return [
        name
        for name, column in items.items()
        if name not in _NO_FILTERS
        and name not in prompts.columns(items)
        and pd.api.types.infer_dtype(column) == "string"
        and (name == "status" or 1 < _choices(column) <= _FEW_CHOICES)
        and column.str.len().max() <= _LONGEST_CHOICE
    ]


def _choices(column: pd.Series, dropna: bool = True) -> int:
    try:
        return column.nunique(dropna)
    except TypeError:  # lists
        return 0


def _sample(
    items: pd.DataFrame, conditions: list[str], stored: prompts.Parts
) -> tuple[dict[int, list[Any]], prompts.Parts]:
    """Rows by their index, and their prompts' parts: one of each kind in turn, while they fit."""
    shuffled = items.sample(frac=1, random_state=0)
    turns = shuffled.groupby([*conditions, RESULT], dropna=False, sort=False).cumcount()
    order = turns.sort_values(kind="stable").index[: 5 * MOST_ROWS]
    at = [items.columns.get_loc(name) for name in prompts.columns(items)]
    rows: dict[int, list[Any]] = {}
    parts: prompts.Parts = {}
    room = MOST_TEXT
    for index, *values in items.loc[order].itertuples(name=None):
        row = list(map(_plain, values))
        names = {name for i in at for name in prompts.chain(row[i], stored)} - parts.keys()
        size = len(str(row)) + sum(len(stored[name][1]) for name in names)
        if size <= room:
            rows[index], room = row, room - size
            parts |= {name: stored[name] for name in sorted(names)}
        if len(rows) == MOST_ROWS or room < MOST_TEXT / 1000:
            break
    return dict(sorted(rows.items())), parts


def _plain(value: Any) -> Any:
    """As JSON holds it."""
    if type(value) is str:
        return value
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, float) and isfinite(value):
        return int(value) if value.is_integer() else float(f"{value:.6g}")
    return value if isinstance(value, int) and abs(value) < 2**53 else str(value)
