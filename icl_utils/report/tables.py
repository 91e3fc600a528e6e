"""Scores as tables for a reader. `show.table` joins each `X`, `X low` and `X high` in one cell."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from icl_utils.evidence.estimate import Estimate
from icl_utils.evidence.rows import OK, complete
from icl_utils.evidence.scores import Scores

_NUMBERS = ["value", "low", "high"]


def with_interval(name: str, found: Estimate) -> dict[str, float]:
    return {name: found.value, f"{name} low": found.low, f"{name} high": found.high}


def wide(summary: pd.DataFrame, keys: Sequence[str], across: str = "metric") -> pd.DataFrame:
    """Summary rows as a row for each value of `keys`, and a score for each value of `across`."""
    rows: dict[tuple[Any, ...], dict[str, Any]] = {}
    table = summary.reindex(columns=[*keys, across]).astype(object)
    places = table.where(table.notna(), None).to_numpy()
    for (*place, heading), numbers in zip(places, summary[_NUMBERS].to_numpy(float), strict=True):
        row = rows.setdefault(tuple(place), dict(zip(keys, place, strict=True)))
        row |= with_interval(heading, Estimate(*numbers))
    return pd.DataFrame(rows.values()) if rows else pd.DataFrame(columns=list(keys))


def side_by_side(scores: Mapping[str, Scores]) -> pd.DataFrame:
    """Scores that have the same conditions, each under its heading."""
    rows = pd.concat([own.table().assign(metric=heading) for heading, own in scores.items()])
    keys = [column for column in rows if column not in (*_NUMBERS, "n", "metric")]
    return wide(rows, keys)


def unanswered(items: pd.DataFrame, *by: str) -> pd.DataFrame:
    """How many items of each condition got no valid answer, and why."""
    rows = complete(items, *by)[lambda rows: rows["status"] != OK]
    counts = rows.groupby(["model", "dataset", *by, "status"], sort=False).size()
    return counts.reset_index(name="items")
