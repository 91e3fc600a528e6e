"""A value with a 95% interval that respects how its items were drawn.

Rows that share a demonstration are not independent, nor are rows that share an item, nor mappings
that share a word. Each row's influence on a value is summed within each such cluster before it is
squared (multi-way clustering; Cameron, Gelbach and Miller 2011). An estimate keeps those sums, so
a difference of two estimates is paired.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import floor, inf, isnan, log10, nan, sqrt
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from icl_utils.errors import UserError

Z = 1.96
PERCENT, POINTS, CORRELATION = "%", "points", "r"  # units; any other is the user's word
# For each way of clustering: the clusters' ids, and the influence of each.
Sums = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Influences:
    """What one dataset adds to an estimate's uncertainty. Datasets are independent."""

    sums: Sums
    freedom: Mapping[str, int]  # by way of clustering


@dataclass(frozen=True)
class Estimate:
    value: float = nan
    low: float = nan
    high: float = nan
    n: int = 0  # distinct items, or units
    demonstrations: int = 0  # independent ones behind the value
    statistic: float = nan  # Welch's t
    p: float = nan
    exact: bool = False  # a constant, such as the level of chance
    unit: str = ""
    why: str = field(default="", repr=False)  # it is undefined
    # For a mean over units such as mappings: each one's `value`, and the first `repeat` it was in.
    units: pd.DataFrame | None = field(default=None, repr=False, compare=False)
    sources: Mapping[str, Influences] | None = field(default=None, repr=False, compare=False)
    finest: float = field(default=0.0, repr=False)  # the least half-width that n allows
    possible: tuple[float, float] = field(default=(-inf, inf), repr=False)

    def __str__(self) -> str:
        return format(self)

    def __format__(self, spec: str) -> str:
        return interval(self.value, self.low, self.high, spec or ".1f")

    def __add__(self, other: "Estimate | float") -> "Estimate":
        if isinstance(other, Estimate):
            if any(e.exact and e.unit for e in (self, other)) and not isnan(
                self.value + other.value
            ):
                _one_unit([self, other])
            if self.exact and not other.exact:
                return other + self.value
            return self + other.value if other.exact else weighted_sum([1, 1], [self, other])
        value, low, high, least, most = (
            x + other for x in (self.value, self.low, self.high, *self.possible)
        )
        return replace(self, value=value, low=low, high=high, units=None, possible=(least, most))

    def __sub__(self, other: "Estimate | float") -> "Estimate":
        return self + other * -1

    def __mul__(self, factor: float) -> "Estimate":
        low, high = sorted((factor * self.low, factor * self.high))
        least, most = sorted(factor and factor * end for end in self.possible)
        sources = {name: _added([(factor, own)]) for name, own in (self.sources or {}).items()}
        scaled = replace(self, value=factor * self.value, low=low, high=high, units=None)
        finest = abs(factor) * self.finest
        return replace(scaled, sources=sources, finest=finest, possible=(least, most))

    def __truediv__(self, divisor: float) -> "Estimate":
        return self * (1 / divisor)

    def p_beyond(self, line: float) -> float:
        """The least two-sided level at which the interval would leave out this line."""
        distance, freedom = abs(self.value - line), _freedom(self)
        half = self.value - self.low if line < self.value else self.high - self.value
        by_t = 2 * stdtr(freedom, -stdtrit(freedom, 0.975) * distance / half) if half else 0.0
        return float(max(by_t, 0.05 ** (distance / self.finest) if self.finest else 0.0))

    def row(self) -> dict[str, Any]:
        """The columns of a summary row."""
        return {"value": self.value, "low": self.low, "high": self.high, "n": self.n}


def interval(value: float, low: float, high: float, spec: str = ".1f") -> str:
    if isnan(value):
        return "undefined"
    text = f"{value:z{spec}}" + ("" if isnan(low) else f" [{low:z{spec}}, {high:z{spec}}]")
    return text.replace("-", "−")


def spec_for(estimates: Sequence[Estimate]) -> str:
    """How to write these numbers: in a unit of the user's, the largest gets three digits."""
    if not estimates or (unit := unit_of(estimates)) in (PERCENT, POINTS):
        return ".1f"
    sizes = [abs(x) for e in estimates for x in (e.value, e.low, e.high) if 0 < abs(x) < inf]
    digits = 2 if unit == CORRELATION else 2 - floor(log10(max(sizes, default=1)))
    return f".{min(max(digits, 1), 8)}f"


def unit_of(estimates: Sequence[Estimate]) -> str:
    return next((estimate.unit for estimate in estimates if estimate.unit), "")


def in_words(unit: str) -> str:
    """What follows a number. A score out of 100 and a correlation need nothing."""
    return "" if unit in ("", PERCENT, CORRELATION) else f" {unit}"


def of_influence(
    value: float,
    influence: np.ndarray,
    clusters: Mapping[str, Any],
    dataset: str,
    unit: str,
    shared: Influences | None = None,
) -> Estimate:
    """`clusters` gives each row's `demonstration` and `item`, and any `word ...` it is made of.

    Where a row is a whole unit, `shared` has the influences of the test items that units share.
    """
    percent = unit == PERCENT
    ids = {name: ids_of(values) for name, values in clusters.items()}
    ids["both"] = ids["demonstration"] * np.uint64(1_000_003) + ids["item"]
    sums = {}
    for name, keys in ids.items():
        unique, total = _summed(keys, influence)
        sums[name] = unique, total * sqrt(len(unique) / max(len(unique) - 1, 1))
    freedom = {name: len(unique) - 1 for name, (unique, _) in sums.items()}
    demonstrations, items = freedom["demonstration"] + 1, freedom["item"] + 1
    # With one demonstration, the interval covers the choice of test items only.
    freedom["demonstration"] = freedom["demonstration"] or len(influence) - 1
    for name in ("item", "both") if shared else ():
        assert shared
        sums[f"shared {name}"], freedom[f"shared {name}"] = shared.sums[name], shared.freedom[name]
    found = Estimate(
        value=float(value),
        n=items,
        unit=unit,
        demonstrations=demonstrations,
        sources={dataset: Influences(sums, freedom)},
        finest=300 / items if percent else 0.0,  # the rule of three
        possible=(0.0, 100.0) if percent else (-inf, inf),
    )
    half = half_width(found)
    if not percent:
        return replace(found, low=found.value - half, high=found.value + half)
    # Wilson's interval on the effective number of items stays inside 0 to 100 and is never empty.
    share = min(max(value / 100, 0), 1)
    varies = half > 1e-6 and 0 < share < 1
    size = share * (1 - share) * (Z * 100 / half) ** 2 if varies else items
    centre, spread = share * size + Z**2 / 2, Z * sqrt(share * (1 - share) * size + Z**2 / 4)
    low, high = (100 * (centre + sign * spread) / (size + Z**2) for sign in (-1, 1))
    return replace(found, low=min(max(low, 0.0), value), high=max(min(high, 100.0), value))


def weighted_sum(weights: Sequence[float], estimates: Sequence[Estimate]) -> Estimate:
    """A linear combination, paired wherever the estimates share demonstrations, items or words."""
    terms = list(zip(weights, estimates, strict=True))
    if not terms or not all(estimate.sources for estimate in estimates):
        return Estimate(why=next((e.why for e in estimates if e.why), ""))
    _one_unit(estimates)
    by_dataset = defaultdict(list)
    for weight, estimate in terms:
        for dataset, source in (estimate.sources or {}).items():
            by_dataset[dataset].append((weight, source))
    ends = [sorted(w * end for end in e.possible) for w, e in terms if w]
    least, most = (float(sum(end[side] for end in ends)) for side in (0, 1))
    total = Estimate(
        value=float(sum(w * e.value for w, e in terms)),
        n=min(e.n for e in estimates),
        demonstrations=min(e.demonstrations for e in estimates),
        sources={dataset: _added(parts) for dataset, parts in by_dataset.items()},
        finest=max(abs(w) * e.finest for w, e in terms),
        possible=(least, most),
        unit=estimates[0].unit,
    )
    half = max(half_width(total), total.finest)
    return replace(total, low=max(total.value - half, least), high=min(total.value + half, most))


def _one_unit(estimates: Sequence[Estimate]) -> None:
    if len(units := {e.unit or "no unit" for e in estimates}) > 1:
        raise UserError(
            f"These scores have different units ({' and '.join(sorted(units))}), so they cannot be "
            "added or subtracted. Show each by itself."
        )


def share_of_words(estimate: Estimate) -> float:
    """How much of the variance comes from the choice of words, which more mappings leave as is."""
    parts = _variances(estimate)
    total = sum(v for v, *_ in parts)
    return sum(v for v, _, of_words in parts if of_words) / total if total else 0.0


def share_of_items(estimate: Estimate) -> float:
    """How much comes from test items that demonstrations share, which more repeats leave as is."""
    shared = [
        _variance(source, "item") - _variance(source, "both")
        for source in (estimate.sources or {}).values()
        if source.freedom["both"] > source.freedom["item"]
    ]
    if not shared:
        return 0.0
    if estimate.finest > half_width(estimate):  # the number of items alone sets the interval
        return 1.0
    total = sum(v for v, *_ in _variances(estimate))
    return sum(max(v, 0.0) for v in shared) / total if total else 0.0


def half_width(estimate: Estimate) -> float:
    parts = _variances(estimate)
    if not parts or not all(freedom for _, freedom, _ in parts):
        return nan
    return stdtrit(_freedom(estimate), 0.975) * sqrt(sum(v for v, *_ in parts))


def _freedom(estimate: Estimate) -> float:
    """Satterthwaite's degrees of freedom, for the independent variances."""
    parts = [(v, freedom) for v, freedom, _ in _variances(estimate) if v and freedom]
    variance = sum(v for v, _ in parts)
    return 1 / sum((v / variance) ** 2 / freedom for v, freedom in parts) if parts else 1e9


def _variances(estimate: Estimate) -> list[tuple[float, int, bool]]:
    """Each independent variance, its degrees of freedom, and whether it is that of words."""
    parts = []
    for source in (estimate.sources or {}).values():
        v = {name: _variance(source, name) for name in source.sums}
        two_way = max(v["demonstration"] + v["item"] - v["both"], v["demonstration"], v["item"])
        parts.append((two_way, source.freedom["demonstration"], False))
        if source.freedom.get("shared item"):
            beyond = max(v["shared item"] - v["shared both"], 0)
            parts.append((beyond, source.freedom["shared item"], False))
        # What mappings that share a word have in common, beyond what each has alone.
        words = [name for name in v if name.startswith("word ") and source.freedom[name]]
        parts += [(max(v[name] - v["mapping"], 0), source.freedom[name], True) for name in words]
    return parts


def _variance(source: Influences, clustering: str) -> float:
    _, totals = source.sums[clustering]
    return float(totals @ totals)


def _added(parts: list[tuple[float, Influences]]) -> Influences:
    sums, freedom = {}, {}
    for name in dict.fromkeys(name for _, source in parts for name in source.sums):
        having = [(weight, source) for weight, source in parts if name in source.sums]
        keys = np.concatenate([source.sums[name][0] for _, source in having])
        sums[name] = _summed(keys, np.concatenate([w * s.sums[name][1] for w, s in having]))
        freedom[name] = min(source.freedom[name] for _, source in having)
    return Influences(sums, freedom)


def _summed(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, unique = pd.factorize(keys)
    return unique, np.bincount(codes, values)


def ids_of(values: Any) -> np.ndarray:
    values = np.asarray(values)
    # Through float, because a column of numbers turns float wherever other rows lack it.
    values = values.astype(float if values.dtype.kind in "iuf" else object)
    return pd.util.hash_array(values, categorize=False)
