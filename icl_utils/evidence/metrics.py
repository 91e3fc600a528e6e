"""A metric turns the rows of one condition into a score with its interval."""

from collections.abc import Callable, Sequence
from math import nan

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from icl_utils.evidence import stats, units
from icl_utils.evidence.rows import MIN_BATCH, OK, answered
from icl_utils.evidence.stats import Estimate

Metric = Callable[[pd.DataFrame], Estimate]


def macro_f1(rows: pd.DataFrame) -> Estimate:
    """Taken in each repeat and then averaged, as Li, Hou, Sachan and Cotterell (2024) do."""
    return stats.macro_f1(answered(rows))


def accuracy(rows: pd.DataFrame) -> Estimate:
    rows = answered(rows)
    return stats.mean(rows.assign(correct=rows["gold"] == rows["prediction"]), "correct")


NAMED: dict[str, Metric] = {"macro_f1": macro_f1, "accuracy": accuracy}


def score(rows: pd.DataFrame, metric: str | Metric, over: str | None = None) -> Estimate:
    """`metric` may name a column of shares. With `over`, the mean of a score for each unit."""
    # The independent unit is the repeat: its demonstrations may share label words or a prompt map.
    rows = rows.assign(demonstration=rows["repeat"])
    measure = (
        NAMED.get(metric, lambda r: stats.mean(r, metric)) if isinstance(metric, str) else metric
    )
    if over is None:
        return measure(rows)
    if measure is macro_f1:
        values = stats.macro_f1_by(answered(rows), over)
    else:
        values = pd.Series({unit: measure(own).value for unit, own in rows.groupby(over)})
    repeats = rows.groupby(over)["repeat"].min()
    table = pd.DataFrame({"value": values, "repeat": repeats, "dataset": rows["dataset"].iloc[0]})
    if (words := f"{over}_words") in rows and rows[words].notna().all():
        table["words"] = rows.groupby(over)[words].first()
    return units.mean(table.dropna())


def auroc(rows: pd.DataFrame, labels: Sequence[str]) -> Estimate:
    """Taken in each repeat. A demonstration with enough queries first loses its own label bias."""
    rows = rows[rows["status"] == OK]
    if rows.empty:
        return Estimate()
    scores = log_softmax(np.stack(rows["scores"].tolist()), axis=1)
    if rows["demonstration"].nunique() > rows["repeat"].nunique():
        batches = pd.DataFrame(scores).groupby(rows["demonstration"].to_numpy())
        enough = (batches[0].transform("size") >= MIN_BATCH).to_numpy()[:, None]
        scores = scores - np.where(enough, batches.transform("mean"), scores.mean(axis=0))
    return stats.auroc(rows.assign(scores=list(scores), demonstration=rows["repeat"]), labels)


def chance(rows: pd.DataFrame, metric: str | Metric, classes: int) -> float:
    """What can be had without reading the input: 100/K, unless a blind guesser gets more here.

    That happens with uneven classes, and when rare ones are missing from a repeat, whose macro-F1
    then averages over fewer.
    """
    if metric not in NAMED:
        return nan
    rows = rows.drop_duplicates(["repeat", "item"])
    guesses = rows.assign(prediction=rows["gold"].mode()[0])
    classes = classes or rows["gold"].nunique()
    if metric == "accuracy":
        return max(100 / classes, 100 * (guesses["gold"] == guesses["prediction"]).mean())
    majority = stats.macro_f1_by(guesses, "repeat").mean()
    # The expected counts of a guesser who names each class as often as it occurs.
    gold = rows.groupby(["repeat", "gold"]).size().unstack(fill_value=0).to_numpy(float)
    size, share = gold.sum(axis=1, keepdims=True), gold.sum(axis=0) / gold.sum()
    f1 = 200 * gold * share / (gold + size * share)
    seen = np.where(gold > 0, 1, 1 - (1 - share) ** size)
    return float(max(100 / classes, majority, np.mean(f1.sum(axis=1) / seen.sum(axis=1))))
