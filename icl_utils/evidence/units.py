"""Estimates from one score for each unit, where a unit is a mapping such as `a → x, b → y`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from math import atanh, isnan, nan, sqrt, tanh
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy  # which loads `stats`, a second's work, only when it is used

from icl_utils.evidence.estimate import (
    CORRELATION,
    PERCENT,
    Estimate,
    Influences,
    Z,
    half_width,
    of_influence,
)

Correlation = Literal["pearson", "spearman"]
CORRELATIONS: tuple[Correlation, ...] = ("pearson", "spearman")
# Units that were not drawn can be far worse than any that was: three in n, by 50 points.
_UNSEEN = 150
_HALVES = ["odd", "even"]  # a unit's scores on half of its demonstrations


def mean_over(
    rows: pd.DataFrame, over: str, by_unit: Callable[[pd.DataFrame], pd.Series], whole: Estimate
) -> Estimate:
    """`by_unit` scores each value of the column `over`, and `whole` is the score of all rows."""
    if rows.empty:
        return Estimate()
    groups, dataset = rows.groupby(over), rows["dataset"].iloc[0]
    units = pd.DataFrame({"value": by_unit(rows), "repeat": groups["repeat"].min()})
    if (column := f"{over}_words") in rows and rows[column].notna().all():
        units["words"] = groups[column].first()
    if (units := units.dropna().assign(dataset=dataset)).empty:
        return Estimate()
    if not (odd := groups["_shown"].rank(method="dense") % 2 == 1).all():
        units = units.assign(odd=by_unit(rows[odd]), even=by_unit(rows[~odd]))
    drawn = units
    if groups["repeat"].nunique().max() > 1 and not units["repeat"].is_unique:
        # Each unit meets several repeats. Its scores in those go together, as a word's mappings do.
        parts = [
            by_unit(own).to_frame("value").assign(repeat=r) for r, own in rows.groupby("repeat")
        ]
        drawn = pd.concat(parts).dropna().assign(dataset=dataset, words=lambda t: [*zip(t.index)])
        drawn.index = pd.Index([*map(str, zip(drawn.index, drawn["repeat"], strict=True))])
        units["repeat"] = range(len(units))
    shared = (whole.sources or {}).get(dataset) if whole.n < len(rows) else None
    centred = (drawn["value"] - drawn["value"].mean()).to_numpy(float)
    found = _estimate(drawn, units["value"].mean(), centred / len(drawn), whole.unit, shared)
    found = replace(found, n=len(units), units=units)
    if whole.unit != PERCENT:
        return found
    finest = _UNSEEN / len(drawn)
    if "words" in units and (words := len({w for own in units["words"] for w in enumerate(own)})):
        finest = max(finest, 300 / words)  # and so can three in n words, of which there may be few
    low, high = min(found.low, found.value - finest), max(found.high, found.value + finest)
    return replace(found, low=max(low, 0.0), high=min(high, 100.0), finest=finest)


def spread(of: Estimate, true: bool = False) -> Estimate:
    """The standard deviation of the units, with influences by the jackknife."""
    if of.units is None or len(of.units) < 3:
        return Estimate(n=of.n, demonstrations=of.demonstrations, why="it needs three units")
    values = of.units["value"].to_numpy(float)
    n, squares = len(values), (values - values.mean()) ** 2
    without = np.sqrt(np.maximum(squares.sum() - squares * n / (n - 1), 0) / (n - 2))
    found = _estimate(of.units, values.std(ddof=1), (without.mean() - without) * (n - 1) / n, "")
    # Few units seldom show the tails, so it is no narrower than the interval for normal ones.
    low, high = found.value * np.sqrt((n - 1) / scipy.stats.chi2.ppf([0.975, 0.025], n - 1))
    low, high = max(min(low, found.low), 0.0), max(high, found.high, found.value + of.finest)
    found = replace(found, low=low, high=high, unit=of.unit)
    return replace(_with_reliability(found, 0.5, of.units) if true else found, finest=of.finest)


def between(a: Estimate, b: Estimate, kind: Correlation, true: bool = False) -> Estimate:
    """The correlation of two scores on the units that both have.

    With `true`, it is that which scores with no noise would have (Spearman 1904).
    """
    assert a.units is not None and b.units is not None
    mine, theirs = a.units.align(b.units, join="inner", axis=0)
    found = _clustered(mine.assign(x=theirs["value"]), kind)
    if not true or isnan(found.value):
        return found
    found = _with_reliability(found, -0.5, mine, theirs)
    value, low, high = (float(np.clip(x, -1, 1)) for x in (found.value, found.low, found.high))
    return replace(found, value=value, low=low, high=high, possible=(-1.0, 1.0))


def _with_reliability(found: Estimate, power: float, *sides: pd.DataFrame) -> Estimate:
    """Times a power of each side's reliability: the share of its variance that is no noise."""
    for side in sides:
        halves = side.reindex(columns=_HALVES).dropna()
        if not (agreement := correlation(*halves.to_numpy().T)).low > 0:
            why = "the scores do not vary reliably, since a unit's demonstrations do not agree"
            if halves.empty:
                why = "with one demonstration each, the units' effects cannot be told from luck"
            return Estimate(n=found.n, demonstrations=found.demonstrations, why=why)
        found *= (2 * agreement.value / (1 + agreement.value)) ** power  # Spearman–Brown
    return found


def trend(means: dict[float, Estimate], kind: Correlation) -> Estimate:
    """The correlation of the units' values with the number that each mean stands at."""
    units = [mean.units.assign(x=x) for x, mean in means.items() if mean.units is not None]
    return _clustered(pd.concat(units), kind)


def _clustered(units: pd.DataFrame, kind: Correlation) -> Estimate:
    """The correlation of `value` with `x`, widened where units share repeats or words."""
    plain = correlation(units["x"], units["value"], kind)
    if isnan(r := plain.value):
        return plain
    both = units[["x", "value"]].rank() if kind == "spearman" else units[["x", "value"]]
    x, y = scipy.stats.zscore(both.to_numpy(float)).T
    found = _estimate(units, r, (x * y - r * (x**2 + y**2) / 2) / len(units), CORRELATION)
    # A mean over datasets is taken from the influences, which understate few units' uncertainty.
    sources = (found * max(1, (plain.high - plain.low) / 2 / max(half_width(found), 1e-9))).sources
    plain = replace(plain, sources=sources, demonstrations=found.demonstrations)
    if abs(r) > 1 - 1e-9 or units["repeat"].is_unique:
        return plain
    half = half_width(found) / (1 - r**2)  # on Fisher's scale
    low, high = min(tanh(atanh(r) - half), plain.low), max(tanh(atanh(r) + half), plain.high)
    error = (atanh(min(high, 1 - 1e-12)) - atanh(r)) / Z
    return replace(plain, low=low, high=high, p=2 * scipy.stats.norm.sf(abs(atanh(r)) / error))


def correlation(x: Any, y: Any, kind: Correlation = "pearson") -> Estimate:
    """With Fisher's interval and a two-sided p. Undefined if either side never varies."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    n = len(x)
    if n < 3 or min(np.ptp(x), np.ptp(y)) < 1e-9:
        return Estimate(n=n, demonstrations=n, why="one side never varies")
    r, p = (scipy.stats.pearsonr if kind == "pearson" else scipy.stats.spearmanr)(x, y)
    low, high = -1.0, 1.0
    if n > 3:
        # Ranks vary more (Bonett and Wright 2000). A perfect r on few points proves little.
        variance = (1 if kind == "pearson" else 1 + r**2 / 2) / (n - 3)
        centre, half = np.arctanh(np.clip(r, -1 + n**-2, 1 - n**-2)), Z * sqrt(variance)
        low, high = min(np.tanh(centre - half), r), max(np.tanh(centre + half), r)
    found = Estimate(float(r), float(low), float(high), n, n, p=float(p), possible=(-1.0, 1.0))
    return replace(found, unit=CORRELATION)


def against(a: Estimate, b: Estimate) -> Estimate:
    """Welch's test against those units of `b` that had the same demonstrations."""
    assert a.units is not None and b.units is not None
    found = welch(a.units["value"], b.units["value"][b.units["repeat"].isin(a.units["repeat"])])
    return replace(found, unit=(a - b).unit)


def welch(a: Any, b: Any) -> Estimate:
    """mean(a) − mean(b), with Welch's interval, t and one-sided p (that a is the greater)."""
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    n = min(len(a), len(b))
    if n < 2 or max(np.ptp(a), np.ptp(b)) < 1e-9:
        return Estimate(a.mean() - b.mean() if n else nan, n=n, demonstrations=n)
    # scipy warns of lost precision when one side never varies, which is no trouble here.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        test = scipy.stats.ttest_ind(a, b, equal_var=False)
    t, (low, high) = float(test.statistic), test.confidence_interval()
    return Estimate(float(a.mean() - b.mean()), low, high, n, n, t, scipy.stats.t.sf(t, test.df))


def _estimate(
    units: pd.DataFrame,
    value: float,
    influence: np.ndarray,
    unit: str,
    shared: Influences | None = None,
) -> Estimate:
    names, repeats = units.index.astype(str).to_numpy(object), units["repeat"]
    alone = repeats if repeats.is_unique else names  # as the item, a repeat pairs two kinds of unit
    clusters = {"demonstration": repeats, "item": alone, "mapping": names}
    # Units that have a word in the same place are not independent.
    if "words" in units and len(set(map(len, units["words"]))) == 1:
        for k, words in enumerate(zip(*units["words"], strict=True)):
            clusters[f"word {k}"] = np.array(words, object)
    found = of_influence(value, influence, clusters, str(units["dataset"].iloc[0]), unit, shared)
    return replace(found, n=len(units))
