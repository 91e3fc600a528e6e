"""A metric turns the rows of one condition into a score with its interval."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import nan
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from icl_utils.errors import UserError
from icl_utils.evidence import stats, units
from icl_utils.evidence.estimate import Estimate
from icl_utils.evidence.rows import MIN_BATCH, OK, answered

Metric = Callable[[pd.DataFrame], Estimate]
Labels = Sequence[str]
_BINS = 10  # of confidence, for the calibration error


@dataclass(frozen=True)
class Mean:
    """The mean of a column as it is: not times 100, not clipped, and with no chance level."""

    column: str
    unit: str = ""

    def __call__(self, rows: pd.DataFrame) -> Estimate:
        values = _numbers(rows, self.column)
        if np.isinf(values).any():
            raise UserError(f"`{self.column}` has an infinite value, and so no mean.")
        found = stats.mean(rows.assign(value=values), "value", percent=False)
        return replace(found, unit="percent" if self.unit == "%" else self.unit)


@dataclass(frozen=True)
class Measure:
    """A metric as scoring needs it, however it was named."""

    name: str
    of: Callable[[pd.DataFrame, Labels], Any]  # an estimate, or a number
    reads: tuple[str, ...] | None = ("gold", "prediction")  # None for the user's function
    chance: Callable[[pd.DataFrame, int], float] = lambda rows, classes: nan

    def reads_predictions(self, rows: pd.DataFrame) -> bool:
        if self.reads is not None:
            return "prediction" in self.reads
        try:
            self.of(rows.drop(columns="prediction"), ())
        except (KeyError, AttributeError, NameError):  # the last is that of DataFrame.query
            return True
        return False


def measure_of(metric: str | Measure | Callable[[pd.DataFrame], Any]) -> Measure:
    if isinstance(metric, str):
        return NAMED.get(metric) or Measure(metric, partial(_share, column=metric), (metric,))
    if isinstance(metric, Measure):
        return metric
    if isinstance(metric, Mean):
        return Measure(metric.column, lambda rows, _: metric(rows), (metric.column,))
    if not callable(metric):
        raise UserError(f"`metric` is {', '.join(NAMED)}, a column, a Mean or a function.")
    name = getattr(metric, "__name__", "score").replace("<lambda>", "score")
    return Measure(name, lambda rows, _: metric(rows), None)


def score(
    rows: pd.DataFrame, metric: Any, over: str | None = None, labels: Labels = ()
) -> Estimate:
    """With `over`, the mean of a score for each unit."""
    measure = measure_of(metric)
    rows = rows if "_shown" in rows else numbered(rows)
    if over == "demonstration":  # whose ids may start again in each repeat
        rows, over = (
            rows.assign(_unit=[*map(str, zip(rows["repeat"], rows[over], strict=True))]),
            "_unit",
        )
    # The independent unit is the repeat: its demonstrations may share label words or a prompt map.
    rows = rows.assign(demonstration=rows["repeat"])
    if not isinstance(whole := measure.of(rows, labels), Estimate) or (
        whole.n and not whole.sources
    ):
        whole = stats.jackknifed(rows, lambda some: _value(measure.of(some, labels)))
    if over is None:
        return whole

    if measure.name == "macro_f1" and measure.reads:  # all units at once, which is far quicker
        return units.mean_over(answered(rows), over, partial(stats.macro_f1_by, column=over), whole)

    def by_unit(some: pd.DataFrame) -> pd.Series:
        found = {unit: _value(measure.of(own, labels)) for unit, own in some.groupby(over)}
        return pd.Series(found, dtype=float)

    return units.mean_over(rows, over, by_unit, whole)


def numbered(rows: pd.DataFrame) -> pd.DataFrame:
    """With a number for each demonstration, whose own ids may start again in each repeat."""
    return rows.assign(_shown=rows.groupby(["repeat", "demonstration"], dropna=False).ngroup())


def _value(found: Any) -> float:
    if not isinstance(value := getattr(found, "value", found), Real):
        raise UserError(f"A metric must return one number, and this one gave {found!r:.60}.")
    return float(value)


def _numbers(rows: pd.DataFrame, column: str) -> pd.Series:
    try:
        return rows[column].astype(float)
    except (ValueError, TypeError):
        raise UserError(f"`{column}` must hold one number in each row, to have a mean.") from None


def _share(rows: pd.DataFrame, _: Labels, column: str) -> Estimate:
    values = _numbers(rows, column).to_numpy()
    if len(outside := values[abs(values - 0.5) > 0.5 + 1e-9]):
        raise UserError(
            f"`{column}` holds {outside[0]:.4g}, so it is no share from 0 to 1. For its mean "
            f'in its own unit, use metric=Mean("{column}", unit="..."), from icl_utils.evidence.'
        )
    return stats.mean(rows, column)


def _accuracy(rows: pd.DataFrame, _: Labels) -> Estimate:
    rows = answered(rows)
    return stats.mean(rows.assign(correct=rows["gold"] == rows["prediction"]), "correct")


def _from_scores(kind: str, rows: pd.DataFrame, labels: Labels) -> Estimate:
    """Of the labels' probabilities, which are first made to add up to 1."""
    rows = rows[rows["scores"].notna() & rows["gold"].notna()]
    if rows.empty:
        return Estimate()
    gold = pd.Index(labels).get_indexer(rows["gold"])
    if (gold < 0).any() or set(rows["scores"].map(np.size)) != {len(labels)}:
        raise UserError(
            f"{kind} needs `scores` to hold a log-probability for each of the dataset's labels, "
            "in their order, and `gold` to be one of those labels."
        )
    logs = log_softmax(np.stack(rows["scores"].tolist()), axis=1)
    shares, right = np.exp(logs), np.eye(len(labels), dtype=bool)[gold]
    if kind == "log_loss":
        values = -logs[right]
    elif kind == "brier":  # halved for two labels, as is customary
        values = ((shares - right) ** 2).sum(axis=1) / (1 + (len(labels) == 2))
    else:
        gaps = (shares.argmax(axis=1) == gold) - shares.max(axis=1)
        bins = np.minimum(shares.max(axis=1) * _BINS, _BINS - 1).astype(int)
        values = gaps * np.sign(np.bincount(bins, gaps))[bins]
    found = Mean("value", "nats" * (kind == "log_loss"))(rows.assign(value=values))
    return replace(found, low=max(found.low, 0.0), possible=(0.0, found.possible[1]))


def auroc(rows: pd.DataFrame, labels: Labels) -> Estimate:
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


def chance(rows: pd.DataFrame, metric: Any, classes: int) -> float:
    """What can be had without reading the input: 100/K, unless a blind guesser gets more here.

    That happens with uneven classes, and when rare ones are missing from a repeat, whose macro-F1
    then averages over fewer.
    """
    rows = rows.dropna(subset="gold")
    return measure_of(metric).chance(rows, classes or rows["gold"].nunique()) if len(rows) else nan


def _accuracy_by_chance(rows: pd.DataFrame, classes: int) -> float:
    shares = rows.drop_duplicates(["repeat", "item"])["gold"].value_counts(normalize=True)
    return max(100 / classes, 100 * shares.max())


def _f1_by_chance(rows: pd.DataFrame, classes: int, pool: bool = False) -> float:
    pool, rows = pool and _share_demonstrations(rows), rows.drop_duplicates(["repeat", "item"])
    rows = rows.assign(repeat=0) if pool else rows
    majority = stats.macro_f1_by(rows.assign(prediction=rows["gold"].mode()[0]), "repeat").mean()
    # The expected counts of a guesser who names each class as often as it occurs.
    gold = rows.groupby(["repeat", "gold"]).size().unstack(fill_value=0).to_numpy(float)
    size, share = gold.sum(axis=1, keepdims=True), gold.sum(axis=0) / gold.sum()
    f1 = 200 * gold * share / (gold + size * share)
    seen = np.where(gold > 0, 1, 1 - (1 - share) ** size)
    return float(max(100 / classes, majority, np.mean(f1.sum(axis=1) / seen.sum(axis=1))))


def _share_demonstrations(rows: pd.DataFrame) -> bool:
    asked = rows[["repeat", "_shown" if "_shown" in rows else "demonstration", "item"]]
    return bool(asked.drop_duplicates().iloc[:, :2].duplicated().any())


NAMED = {
    measure.name: measure
    for measure in (
        Measure("macro_f1", lambda rows, _: stats.macro_f1(answered(rows)), chance=_f1_by_chance),
        Measure("accuracy", _accuracy, chance=_accuracy_by_chance),
        Measure("above_shuffled", lambda rows, _: stats.above_shuffled(answered(rows))),
        *(
            Measure(k, partial(_from_scores, k), ("gold", "scores"))
            for k in ("log_loss", "brier", "ece")
        ),
    )
}
# Li, Hou, Sachan and Cotterell (2024) give each query its own demonstration, so that no one
# demonstration's bias counts in full. Where queries share one, pooling the repeats is nearest.
POOLED_F1 = Measure(
    "macro_f1",
    lambda rows, _: stats.macro_f1(answered(rows), pooled=_share_demonstrations(rows)),
    chance=partial(_f1_by_chance, pool=True),
)
