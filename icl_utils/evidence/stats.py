"""Scores of item rows. A row's influence on a score is found by leaving it out (the jackknife)."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy
from scipy.special import log_softmax

from icl_utils.evidence.estimate import (
    PERCENT,
    POINTS,
    Estimate,
    ids_of,
    interval,
    of_influence,
    weighted_sum,
)
from icl_utils.evidence.units import correlation

__all__ = ["Estimate", "correlation", "interval", "weighted_sum"]


def mean(rows: pd.DataFrame, column: str, percent: bool = True) -> Estimate:
    """The mean of a column over the rows that have it: of shares, in percent, by default."""
    if rows.empty or (rows := _having(rows, column)).empty:
        return Estimate()
    values = rows[column].to_numpy(float) * (100 if percent else 1)
    return _estimate(rows, values.mean(), (values - values.mean()) / len(values), PERCENT * percent)


def micro_f1(rows: pd.DataFrame, correct: str, predicted: str, gold: str) -> Estimate:
    """F1 in percent, from the named columns of counts."""
    if rows.empty:
        return Estimate()
    hits, total = (
        200 * rows[correct].to_numpy(float),
        rows[[predicted, gold]].to_numpy(float).sum(1),
    )
    without, n = _ratio(hits.sum() - hits, total.sum() - total), len(rows)
    value = hits.sum() / total.sum() if total.any() else 0.0
    return _estimate(rows, value, (without.mean() - without) * (n - 1) / n, PERCENT)


def macro_f1(
    rows: pd.DataFrame, prediction: str = "prediction", gold: str = "gold", pooled: bool = False
) -> Estimate:
    """Macro-F1 in percent: the mean of each demonstration's or, if `pooled`, of all rows at once.

    An empty prediction is wrong, without being a class of its own.
    """
    if rows.empty or (rows := _having(rows, prediction)).empty:
        return Estimate()
    group = np.zeros(len(rows), int) if pooled else pd.factorize(rows["demonstration"])[0]
    return _mean_of_groups(rows, group, *_f1_of_groups(rows[gold], rows[prediction], group))


def above_shuffled(rows: pd.DataFrame) -> Estimate:
    """Macro-F1, less what the same answers would score if each demonstration's were shuffled.

    That is 0 for whoever does not read the input, however uneven the answers are.
    """
    if rows.empty:
        return Estimate()
    gold, given = (rows[column].to_numpy(object) for column in ("gold", "prediction"))
    shown = rows["demonstration"].to_numpy()
    shares = pd.Series(given).groupby(shown).value_counts(normalize=True)
    by_luck = shares.reindex(pd.MultiIndex.from_arrays([shown, gold]), fill_value=0).to_numpy()
    totals = pd.Series(np.r_[gold, given[given != ""]]).value_counts()
    gains = 200 * ((gold == given) - by_luck) / totals.loc[gold].to_numpy() / len(totals)
    found = _estimate(rows, gains.sum(), gains - gains.mean(), POINTS)
    return weighted_sum([1], [replace(found, finest=300 / found.n, possible=(-100, 100))])


def jackknifed(rows: pd.DataFrame, function: Callable[[pd.DataFrame], float]) -> Estimate:
    """Any function of rows. A few items of one demonstration are left out at a time."""
    value, count = function(rows), np.clip(400 // rows["demonstration"].nunique(), 5, 20)
    keys = rows[["demonstration"]].assign(item=ids_of(rows["item"]) % np.uint64(count))
    parts = keys.groupby(["demonstration", "item"], sort=False).ngroup().to_numpy()
    sizes = np.bincount(parts)
    without = [function(rows[parts != k]) if len(sizes) > 1 else value for k in range(len(sizes))]
    influence = (value - np.array(without)) * (1 - sizes / len(rows))
    clusters = keys.drop_duplicates().assign(dataset=rows["dataset"].iloc[0])
    found = _estimate(clusters, value, influence - influence.mean(), "")
    return replace(found, n=rows["item"].nunique())


def auroc(rows: pd.DataFrame, labels: Sequence[str]) -> Estimate:
    """How often an item of a class outscores another item for that class, in percent.

    It is averaged over classes, then over demonstrations. `scores` follows the order of `labels`.
    """
    rows = rows[rows.groupby("demonstration")["gold"].transform("nunique") > 1]
    if rows.empty:
        return Estimate()
    table, gold = (
        log_softmax(np.stack(rows["scores"].tolist()), axis=1),
        rows["gold"].to_numpy(object),
    )
    group = pd.factorize(rows["demonstration"])[0]
    scores, influence = np.zeros(group.max() + 1), np.zeros(len(rows))
    for g, members in rows.groupby(group).indices.items():
        classes = np.unique(gold[members])
        for label in classes:
            own, values = gold[members] == label, table[members, list(labels).index(label)]
            # DeLong's placements: the share of the other side that each item is rightly beyond.
            beyond = scipy.stats.rankdata(values)
            for side in (own, ~own):
                beyond[side] = (beyond[side] - scipy.stats.rankdata(values[side])) / (~side).sum()
            placed = 100 * np.where(own, beyond, 1 - beyond)
            scores[g] += (area := placed[own].mean()) / len(classes)
            influence[members] += (
                (placed - area) / np.where(own, own.sum(), (~own).sum()) / len(classes)
            )
    return _mean_of_groups(rows, group, scores, influence)


def _mean_of_groups(
    rows: pd.DataFrame, group: np.ndarray, scores: np.ndarray, influence: np.ndarray
) -> Estimate:
    influence = influence + ((scores - scores.mean()) / np.bincount(group))[group]
    return _estimate(rows, scores.mean(), influence / len(scores), PERCENT)


def macro_f1_by(rows: pd.DataFrame, column: str) -> pd.Series:
    """One macro-F1 for each value of a column."""
    if (rows := _having(rows, column)).empty:
        return pd.Series(dtype=float)
    group, values = pd.factorize(rows[column], sort=True)
    return pd.Series(_f1_of_groups(rows["gold"], rows["prediction"], group)[0], list(values))


def _f1_of_groups(
    gold: pd.Series, prediction: pd.Series, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's macro-F1 over the classes that it holds, and each row's influence on that.

    scikit-learn gives the first; the second would take a call for each row.
    """
    codes, classes = pd.factorize(np.r_[gold.to_numpy(object), prediction.to_numpy(object)])
    # A cell is one class in one group. Each row counts in two: its gold's and its prediction's.
    cell, pairs = pd.factorize(np.tile(group, 2) * len(classes) + codes)
    is_class = (classes != "")[pairs % len(classes)]
    wanted, given = np.split(cell, 2)
    right = wanted == given
    correct, total = np.bincount(wanted, right, len(pairs)), np.bincount(cell) * is_class
    f1 = _ratio(200 * correct, total)
    sums, seen = (np.bincount(pairs // len(classes), x) for x in (f1, total > 0))
    sums_left, seen_left = sums[group], seen[group]
    for own, hits, counts in ((wanted, right, 1 + right), (given, 0, ~right)):
        left = total[own] - counts
        sums_left = sums_left - f1[own] + _ratio(200 * (correct[own] - hits), left)
        seen_left = seen_left - (total[own] > 0) + (left > 0)
    without, size = _ratio(sums_left, seen_left), np.bincount(group)[group]
    influence = (np.bincount(group, without)[group] / size - without) * (size - 1) / size
    return _ratio(sums, seen), influence


def average(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of scores, such as over datasets."""
    return weighted_sum([1 / len(estimates) for _ in estimates], estimates)


def slope(xs: Sequence[float] | np.ndarray, estimates: Sequence[Estimate]) -> Estimate:
    """The least-squares slope of the estimates on `xs`."""
    if len(set(xs)) < 2:
        return Estimate()
    centred = np.asarray(xs, dtype=float) - np.mean(xs)
    return weighted_sum((centred / (centred @ centred)).tolist(), estimates)


def _having(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    return rows[rows[column].notna()] if rows[column].hasnans else rows


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)


def _estimate(rows: pd.DataFrame, value: float, influence: np.ndarray, unit: str) -> Estimate:
    dataset = str(rows["dataset"].iloc[0]) if "dataset" in rows else ""
    clusters = {name: rows[name] for name in ("demonstration", "item")}
    return of_influence(value, influence, clusters, dataset, unit)
