"""Macro-F1 of item rows. As in the paper, it is taken in each repeat and then averaged."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from icl_utils.hypotheses.answers import DOES_NOT_FIT
from icl_utils.report import stats
from icl_utils.report.results import Results

_COLUMNS = [
    *("model", "dataset", "setting", "kind", "order", "share", "length", "repeat", "item"),
    *("mapping", "gold", "method", "prediction", "calibrated", "status"),
]


def by_method(results: Results) -> pd.DataFrame:
    """The item rows, with each calibrated prediction as a row of its own."""
    items = results.items.reindex(columns=_COLUMNS).astype({"prediction": object})
    items.loc[items.status == "invalid", "prediction"] = ""  # wrong, and not a class
    # All of a condition's rows or none, so that those with no prediction are still counted.
    conditions = items.groupby(["model", "dataset", "setting", "length"]).calibrated
    calibrated = items[conditions.transform("count") > 0]
    calibrated = calibrated.assign(method="calibrated", prediction=calibrated.calibrated)
    return pd.concat([items, calibrated], ignore_index=True).drop(columns="calibrated")


def macro_f1(rows: pd.DataFrame) -> stats.Estimate:
    # The independent unit is the repeat: its demonstrations share g and h.
    return stats.macro_f1(rows.assign(demonstration=rows["repeat"]))


def macro_f1_by(rows: pd.DataFrame, keys: Sequence[str]) -> pd.Series:
    """One macro-F1 for each group, over the classes that its gold labels or predictions hold."""
    rows = rows[rows.prediction.notna()]

    def count(some: pd.DataFrame, column: str) -> pd.Series:
        return some.groupby([*keys, some[column].rename("class")], sort=False).size()

    given = count(rows[rows.prediction != ""], "prediction")
    total = count(rows, "gold").add(given, fill_value=0)
    correct = count(rows[rows.gold == rows.prediction], "gold").reindex(total.index, fill_value=0)
    return (200 * correct / total).groupby(level=list(keys)).mean()


def chance(rows: pd.DataFrame, classes: int) -> float:
    """What can be had without reading the input: 100/K, unless a blind guesser gets more here.

    That happens when rare classes are missing from a repeat, which then averages over fewer.
    """
    rows = rows.drop_duplicates(["repeat", "item"])
    majority = macro_f1_by(rows.assign(prediction=rows.gold.mode()[0]), ["repeat"]).mean()
    # The expected counts of a guesser who names each class as often as it occurs.
    gold = pd.crosstab(rows["repeat"], rows.gold).to_numpy(float)
    size, share = gold.sum(axis=1, keepdims=True), gold.sum(axis=0) / gold.sum()
    f1 = 200 * gold * share / (gold + size * share)
    seen = np.where(gold > 0, 1, 1 - (1 - share) ** size)
    return float(max(100 / classes, majority, np.mean(f1.sum(axis=1) / seen.sum(axis=1))))


def statuses(rows: pd.DataFrame) -> dict[str, int]:
    """The counts that stand beside a score."""
    unfit, invalid = (int((rows.status == status).sum()) for status in (DOES_NOT_FIT, "invalid"))
    return {"does_not_fit": unfit, "invalid": invalid}
