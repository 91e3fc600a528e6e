"""Estimates from one score for each unit, where a unit is a mapping such as `a → x, b → y`."""

import warnings
from dataclasses import replace
from math import atanh, nan, sqrt, tanh
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import stats

from icl_utils.evidence.estimate import Estimate, Z, half_width, of_influence

Correlation = Literal["pearson", "spearman"]
CORRELATIONS: tuple[Correlation, ...] = ("pearson", "spearman")
# Units that were not drawn can be far worse than any that was: three in n, by 50 points.
_UNSEEN = 150


def mean(units: pd.DataFrame) -> Estimate:
    """`units` has a `value`, a first `repeat` and a `dataset` for each, and perhaps its `words`."""
    if units.empty:
        return Estimate()
    values = units["value"].to_numpy(float)
    found = _estimate(units, values.mean(), (values - values.mean()) / len(values), percent=True)
    finest = _UNSEEN / len(values)
    low, high = min(found.low, found.value - finest), max(found.high, found.value + finest)
    return replace(found, low=max(low, 0.0), high=min(high, 100.0), units=units, finest=finest)


def spread(of: Estimate) -> Estimate:
    """The standard deviation of the units, with influences by the jackknife."""
    if of.units is None or len(of.units) < 3:
        return Estimate(n=of.n, demonstrations=of.demonstrations)
    values = of.units["value"].to_numpy(float)
    n, squares = len(values), (values - values.mean()) ** 2
    without = np.sqrt(np.maximum(squares.sum() - squares * n / (n - 1), 0) / (n - 2))
    found = _estimate(of.units, values.std(ddof=1), (without.mean() - without) * (n - 1) / n)
    return replace(found, finest=of.finest)


def between(a: Estimate, b: Estimate, kind: Correlation) -> Estimate:
    """The correlation of two scores on the units that both have."""
    assert a.units is not None and b.units is not None
    x, y = a.units["value"].align(b.units["value"], join="inner")
    return correlation(x, y, kind)


def trend(means: dict[float, Estimate], kind: Correlation) -> Estimate:
    """The correlation of the units' values with the number that each mean stands at."""
    units = pd.concat([m.units.assign(x=x) for x, m in means.items() if m.units is not None])
    plain = correlation(units["x"], units["value"], kind)
    if np.isnan(r := plain.value) or abs(r) > 1 - 1e-9:
        return plain
    both = units[["x", "value"]].rank() if kind == "spearman" else units[["x", "value"]]
    x, y = stats.zscore(both.to_numpy(float)).T
    found = _estimate(units, r, (x * y - r * (x**2 + y**2) / 2) / len(units))
    half = half_width(found) / (1 - r**2)  # on Fisher's scale
    low, high = min(tanh(atanh(r) - half), plain.low), max(tanh(atanh(r) + half), plain.high)
    error = (atanh(min(high, 1 - 1e-12)) - atanh(r)) / Z
    p = 2 * stats.norm.sf(abs(atanh(r)) / error)
    return replace(plain, low=low, high=high, p=p, demonstrations=found.demonstrations)


def correlation(x: Any, y: Any, kind: Correlation = "pearson") -> Estimate:
    """With Fisher's interval and a two-sided p. Undefined if either side never varies."""
    x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    n = len(x)
    if n < 3 or min(np.ptp(x), np.ptp(y)) < 1e-9:
        return Estimate(n=n, demonstrations=n)
    r, p = (stats.pearsonr if kind == "pearson" else stats.spearmanr)(x, y)
    low, high = -1.0, 1.0
    if n > 3:
        # Ranks vary more (Bonett and Wright 2000). A perfect r on few points proves little.
        variance = (1 if kind == "pearson" else 1 + r**2 / 2) / (n - 3)
        centre, half = np.arctanh(np.clip(r, -1 + n**-2, 1 - n**-2)), Z * sqrt(variance)
        low, high = min(np.tanh(centre - half), r), max(np.tanh(centre + half), r)
    return Estimate(float(r), float(low), float(high), n, n, p=float(p), possible=(-1.0, 1.0))


def against(a: Estimate, b: Estimate) -> Estimate:
    """Welch's test against those units of `b` that had the same demonstrations."""
    assert a.units is not None and b.units is not None
    return welch(a.units["value"], b.units["value"][b.units["repeat"].isin(a.units["repeat"])])


def welch(a: Any, b: Any) -> Estimate:
    """mean(a) − mean(b), with Welch's interval, t and one-sided p (that a is the greater)."""
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    n = min(len(a), len(b))
    if n < 2 or max(np.ptp(a), np.ptp(b)) < 1e-9:
        return Estimate(a.mean() - b.mean() if n else nan, n=n, demonstrations=n)
    # scipy warns of lost precision when one side never varies, which is no trouble here.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        test = stats.ttest_ind(a, b, equal_var=False)
    t, (low, high) = float(test.statistic), test.confidence_interval()
    return Estimate(float(a.mean() - b.mean()), low, high, n, n, t, stats.t.sf(t, test.df))


def _estimate(
    units: pd.DataFrame, value: float, influence: np.ndarray, percent: bool = False
) -> Estimate:
    names = units.index.astype(str).to_numpy(object)
    clusters = {"demonstration": units["repeat"], "item": units["repeat"], "mapping": names}
    # Units that have a word in the same place are not independent.
    if "words" in units and len(set(map(len, units["words"]))) == 1:
        for k, words in enumerate(zip(*units["words"], strict=True)):
            clusters[f"word {k}"] = np.array(words, object)
    return of_influence(value, influence, clusters, str(units["dataset"].iloc[0]), percent)
