"""Scores for each model, dataset, method and condition, and the arithmetic that claims need."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from math import inf, isnan, nan
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from icl_utils.errors import UserError
from icl_utils.evidence import stats, units
from icl_utils.evidence.estimate import Estimate
from icl_utils.evidence.rows import AUROC, RAW
from icl_utils.evidence.verdicts import MARGIN, Check

POOLED = "the mean of "
_SMALL_R = 0.2  # the margin of a correlation
_SIZE = re.compile(r"\d+(\.\d+)?[mb](?![a-z])", re.IGNORECASE)  # in a model's name


class Where(NamedTuple):
    """What gets a score and a verdict of its own."""

    model: str
    dataset: str
    method: str


@dataclass(frozen=True)
class Cell:
    estimate: Estimate
    chance: float = nan
    at: tuple[tuple[str, Any], ...] = ()  # the conditions that were picked, with their values
    rows: pd.Index | None = field(default=None, repr=False)
    margin: float = MARGIN  # the least difference that would matter, in the estimate's units
    sides: tuple[float, ...] = ()  # the scores that were compared, if this is a comparison

    @property
    def picked(self) -> list[str]:
        return [_words(*pair) for pair in self.at]

    @property
    def saturated(self) -> bool:
        return bool(self.sides) and (min(self.sides) >= 100 - MARGIN or max(self.sides) <= MARGIN)


def compared(estimate: Estimate, cells: Sequence[Cell], **more: Any) -> Cell:
    """A cell that was computed from others, and keeps track of them."""
    measured = [cell for cell in cells if not cell.estimate.exact]
    rows = [cell.rows for cell in measured if cell.rows is not None]
    sides = tuple(x for cell in measured for x in cell.sides or [cell.estimate.value])
    known: dict[str, Any] = {
        "at": tuple(dict.fromkeys(pair for cell in cells for pair in cell.at)),
        "rows": rows[0].append(rows[1:]).unique() if rows else None,
        "margin": min((cell.margin for cell in measured), default=MARGIN),
        "sides": sides if len(sides) > 1 else (),
    }
    return Cell(estimate, **known | more)


Key = tuple[Where, tuple[Any, ...]]  # with a value for each column of `by`


@dataclass(frozen=True, repr=False, eq=False)
class Scores:
    """Index by the values of `by`, in order. What is missing gives empty scores that say why."""

    cells: Mapping[Key, Cell]
    by: tuple[str, ...]
    name: str
    items: pd.DataFrame
    models: Mapping[str, Mapping[str, Any]]
    datasets: Mapping[str, Mapping[str, Any]]
    metric: str = ""  # in words
    spec: str = ".1f"
    missing: str = ""
    summary: Sequence[dict[str, Any]] = ()  # rows of summary.csv, before any arithmetic
    basis: frozenset[Any] = frozenset()  # the runs of experiments that the rows came from

    def __repr__(self) -> str:
        return self.table().to_string(index=False) if self.cells else f"No scores. {self.missing}"

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, value: Any) -> Self:
        """One value drops its column, and a list of them keeps it."""
        if isinstance(value, tuple):
            return self[value[0]][value[1:]] if value else self
        if not self.by:
            raise UserError(f"“{self.name}” has no condition left in which to look up {value!r}.")
        if isinstance(value, list):
            kept = {k: cell for v in value for k, cell in self.cells.items() if k[1][0] == v}
            return self._with(kept, f"No row has {self.by[0]} among {value}.")
        named = isinstance(value, str)
        at = () if named else ((self.by[0], value),)
        cells = {
            (where, values[1:]): replace(cell, at=cell.at + at)
            for (where, values), cell in self.cells.items()
            if values[0] == value
        }
        known = ", ".join(dict.fromkeys(str(values[0]) for _, values in self.cells))
        name = (
            self.name
            if not named
            else value
            if self.name == self.metric
            else f"{self.name}, {value}"
        )
        why = f"No row has {self.by[0]} = {value}; this run has {known}."
        return self._with(cells, why, by=self.by[1:], name=name)

    def __iter__(self) -> Iterator[tuple[Where, tuple[Any, ...], Estimate]]:
        return ((where, values, cell.estimate) for (where, values), cell in self.cells.items())

    def __sub__(self, other: "Scores | float") -> Self:
        return self._combined(other, "−", lambda a, b: a - b)

    def __add__(self, other: "Scores | float") -> Self:
        return self._combined(other, "+", lambda a, b: a + b)

    def __truediv__(self, divisor: float) -> Self:
        return self._combined(divisor, "/", lambda a, b: a / b)

    @property
    def chance(self) -> Self:
        """What a guesser who never reads the input scores on the same items."""
        cells = {
            (where, ()): Cell(Estimate(cell.chance, exact=True))
            for (where, _), cell in self.cells.items()
            if not isnan(cell.chance)
        }
        return self._with(cells, f"{self.name} has no chance level.", by=(), name="chance")

    @property
    def rows(self) -> pd.DataFrame:
        """The item rows behind these scores."""
        used = [cell.rows for cell in self.cells.values() if cell.rows is not None]
        return self.items.loc[np.unique(np.concatenate(used))] if used else self.items[:0]

    def table(self) -> pd.DataFrame:
        """A row a score: where it is, its conditions, `value`, `low`, `high` and `n`."""
        columns = [*dict.fromkeys([*Where._fields, *self.by]), "value", "low", "high", "n"]
        rows = [w._asdict() | dict(zip(self.by, v, strict=True)) | e.row() for w, v, e in self]
        return pd.DataFrame(rows, columns=columns)

    def as_summary(self, **columns: Any) -> list[dict[str, Any]]:
        """Rows of summary.csv. A test's p-value gets a row of its own."""
        rows = []
        for row, ((where, _), cell) in zip(
            self.table().to_dict("records"), self.cells.items(), strict=True
        ):
            found, picked = cell.estimate, defaultdict(list)
            for column, value in cell.at:
                picked[column].append(value)
            row |= {
                c: v[0] if len(v) == 1 else " and ".join(map(str, v)) for c, v in picked.items()
            }
            rows.append(row := row | {"metric": self._name_for(where)} | columns)
            if not isnan(found.p):
                rows.append(
                    row
                    | {"metric": f"{row['metric']}_p", "value": found.p, "low": nan, "high": nan}
                )
        return rows

    def named(self, name: str) -> Self:
        return replace(self, name=name)

    def keep(self, test: Callable[[Where, pd.DataFrame], bool], otherwise: str = "") -> Self:
        """The scores for which `test(where, rows)` is true."""
        kept = {
            (where, values): cell
            for (where, values), cell in self.cells.items()
            if test(where, self.items[:0] if cell.rows is None else self.items.loc[cell.rows])
        }
        return self._with(kept, otherwise)

    def on(self, *benchmarks: str) -> Self:
        """Only on these published datasets, whatever the user has called them."""
        why = f"It needs {' or '.join(benchmarks)}."
        return self.keep(lambda where, _: self.known_as(where) in benchmarks, why)

    def without(self, *benchmarks: str) -> Self:
        why = f"It is not claimed of {' or '.join(benchmarks)}."
        return self.keep(lambda where, _: self.known_as(where) not in benchmarks, why)

    def known_as(self, where: Where) -> str | None:
        return self.datasets.get(where.dataset, {}).get("known_as")

    def reduce(
        self, to: Callable[[dict[Any, Cell]], Cell | None], why: str, **changes: Any
    ) -> Self:
        """Drop the last condition: `to` makes one cell of its cells, given in rising order."""
        if not self.by:
            raise UserError(f"“{self.name}” has no condition left. Add one to `by`.")
        groups: dict[Key, dict[Any, Cell]] = defaultdict(dict)
        for (where, values), cell in self.cells.items():
            groups[where, values[:-1]][values[-1]] = cell
        found = {key: to(dict(sorted(cells.items()))) for key, cells in groups.items()}
        cells = {key: cell for key, cell in found.items() if cell}
        return self._with(cells, why, by=self.by[:-1], **changes)

    def last(self, prefer: Any = None) -> Self:
        """At the largest value of the last condition, or at `prefer` wherever that was run."""

        def pick(cells: dict[Any, Cell]) -> Cell:
            value = prefer if prefer in cells else max(cells)
            return replace(cells[value], at=(*cells[value].at, (self.by[-1], value)))

        return self.reduce(pick, "")

    def slope(self, log: bool = False) -> Self:
        """The gain for each unit of the last condition, or with `log` for each doubling."""

        def fit(cells: dict[Any, Cell]) -> Cell | None:
            xs = [x for x in cells if x > 0 or not log]
            along = np.log2(xs) if log else np.array(xs, float)
            found = stats.slope(along, [cells[x].estimate for x in xs])
            # What would matter is a gain of the margin from one end to the other.
            return (
                compared(found, [cells[x] for x in xs], margin=MARGIN / np.ptp(along))
                if len(xs) > 1
                else None
            )

        over = "".join(self.by[-1:])
        name = f"{self.name}, gain for each {'doubling' if log else 'unit'} of {over}"
        return self.reduce(fit, f"It needs two or more values of {over}.", name=name)

    def correlation(
        self, other: "Scores | None" = None, kind: units.Correlation = "pearson"
    ) -> Self:
        """Of scores taken `over` units: with `other` on the same, or with the last condition."""
        beside = "".join(self.by[-1:]) if other is None else other.name
        words = {"name": f"{kind.title()} r of {self.name} with {beside}", "spec": ".2f"}
        if any(estimate.units is None for part in (self, other or ()) for *_, estimate in part):
            raise UserError("A correlation needs a score for each unit. Give `scores` an `over`.")
        if other is None:

            def trend(cells: dict[Any, Cell]) -> Cell | None:
                found = units.trend({x: cell.estimate for x, cell in cells.items()}, kind)
                return (
                    compared(found, [*cells.values()], margin=_SMALL_R) if len(cells) > 1 else None
                )

            return self.reduce(trend, f"It needs two or more values of {beside}.", **words)
        cells = {}
        for ((where, values), a), ((theirs, at), b) in product(
            self.cells.items(), other.cells.items()
        ):
            # A method that only one side has goes with the other side's own.
            mine, its = (where, at) not in other.cells, (theirs, values) not in self.cells
            alone = (mine and (its or theirs.method == RAW)) or (its and where.method == RAW)
            if (where[:2], values) == (theirs[:2], at) and (where == theirs or alone):
                method = ", ".join(
                    dict.fromkeys(m for m in (where.method, theirs.method) if m != RAW)
                )
                sides = (max(a.estimate.value, b.estimate.value),)  # one at the ceiling is enough
                found = units.between(a.estimate, b.estimate, kind)
                cell = compared(found, [a, b], margin=_SMALL_R, sides=sides)
                cells[where._replace(method=method or RAW), values] = cell
        why = "The two share no unit." if other.cells else other.missing
        return self._with(cells, why, basis=self.basis | other.basis, **words)

    def spread(self) -> Self:
        """The standard deviation over the units of scores that were taken `over` some."""
        cells = {
            key: compared(units.spread(c.estimate), [c], sides=(c.estimate.value,))
            for key, c in self.cells.items()
        }
        return self._with(cells, "", name=f"sd of {self.name}")

    def welch(self, other: "Scores") -> Self:
        """The difference by Welch's test, which takes all units for independent."""
        return self._combined(other, "−", units.against)

    def distinct(self) -> Self:
        """Without a dataset that repeats another's experiment: same labels, same scores.

        The dataset with the most labels comes first, which makes its verdict the headline.
        """
        runs: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for where, values, found in self:
            runs[where[:2]].append((where.method, values, found.value, found.n))
        first: dict[str, tuple[str, str]] = {}
        for (model, dataset), found_in in runs.items():
            labels = list(self.datasets.get(dataset, {}).get("counts") or [dataset])
            first.setdefault(repr((model, labels, found_in)), (model, dataset))
        keys = [key for key in self.cells if key[0][:2] in first.values()]
        keys.sort(key=lambda key: -len(self.datasets.get(key[0].dataset, {}).get("counts") or ()))
        return self._with({key: self.cells[key] for key in keys}, "")

    def pooled(self) -> Self:
        """The mean over each model's datasets, at the conditions that all of them have."""
        datasets: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for where, _ in self.cells:
            datasets[where.model, where.method][where.dataset] = None
        cells = {}
        for where, values in self.cells:
            first, *others = names = list(datasets[where.model, where.method])
            keys = [(where._replace(dataset=name), values) for name in names]
            if not others:
                cells[where, values] = self.cells[where, values]
            elif where.dataset == first and all(key in self.cells for key in keys):
                parts = [self.cells[key] for key in keys]
                cells[where._replace(dataset=f"{POOLED}{', '.join(names)}"), values] = compared(
                    stats.average([part.estimate for part in parts]),
                    parts,
                    chance=float(np.mean([part.chance for part in parts])),
                    sides=tuple(x for part in parts for x in part.sides),
                )
        return self._with(cells, "The datasets share no condition.")

    def shared(self) -> Self:
        """The datasets and conditions that every model has, with the smallest model first."""
        have: dict[Any, set[str]] = defaultdict(set)
        for where, values in self.cells:
            have[where.dataset, values].add(where.model)
        models = {where.model for where, _ in self.cells}
        keys = [key for key in self.cells if have[key[0].dataset, key[1]] == models]
        keys.sort(key=lambda key: self._size(key[0].model) or inf)
        return self._with({key: self.cells[key] for key in keys}, "The models share no condition.")

    def between(self, first: str, second: str) -> Self:
        """The first model's scores less the second's, paired."""
        both = f"{first} − {second}"

        def of(model: str) -> Any:
            own = {k: cell for k, cell in self.cells.items() if k[0].model == model}
            cells = {(w._replace(model=both), v): cell for (w, v), cell in own.items()}
            return self._with(cells, f"{model} has no scores here.")

        return (of(first) - of(second)).named(self.name)

    def gain_with_size(self) -> Self:
        """On each dataset, the scores of a family's largest model less those of its smallest."""
        cells: dict[Key, Cell] = {}
        for dataset in dict.fromkeys(where.dataset for where, _ in self.cells):
            own = replace(
                self, cells={k: c for k, c in self.cells.items() if k[0].dataset == dataset}
            )
            sizes = {w.model: size for w, _ in own.cells if (size := self._size(w.model))}
            for family in _families(sizes):
                cells |= own.between(
                    *(pick(family, key=sizes.__getitem__) for pick in (max, min))
                ).cells
        why = "It needs two local models of one family and of different sizes, run alike."
        return self._with(cells, why)

    def between_models(self) -> Self:
        """Each model's scores less those of the model before it."""
        names = dict.fromkeys(where.model for where, _ in self.cells)
        cells = {k: c for a, b in pairwise(names) for k, c in self.between(b, a).cells.items()}
        return self._with(cells, "It needs two models.")

    def above(self, line: float, margin: float | None = None) -> "Part":
        return Part(self, above=line, margin=margin)

    def below(self, line: float, margin: float | None = None) -> "Part":
        return Part(self, below=line, margin=margin)

    def within(self, distance: float) -> "Part":
        return Part(self, above=-distance, below=distance)

    def _name_for(self, where: Where) -> str:
        """AUROC stands among the methods, but is a metric of its own."""
        renamed = where.method == AUROC and self.metric
        return self.name.replace(self.metric, AUROC) if renamed else self.name

    def _size(self, model: str) -> int | None:
        return self.models.get(model, {}).get("parameters")

    def _with(self, cells: Mapping[Key, Cell], why: str, **changes: Any) -> Self:
        return replace(self, cells=cells, missing=why if self.cells else self.missing, **changes)

    def _combined(self, other: Any, sign: str, operate: Callable[[Any, Any], Estimate]) -> Self:
        if not isinstance(other, Scores):
            cells = {
                k: replace(c, estimate=operate(c.estimate, other), chance=nan)
                for k, c in self.cells.items()
            }
            return self._with(cells, "", name=f"{self.name} {sign} {other:g}")
        wide = other if len(other.by) > len(self.by) else self
        if not {*self.by, *other.by} <= set(wide.by):
            raise UserError(
                f"“{self.name}” is by {', '.join(self.by)}, and “{other.name}” by "
                f"{', '.join(other.by)}. Pick a value of each condition that they do not share."
            )
        cells = {}
        for where, values in wide.cells:
            given = dict(zip(wide.by, values, strict=True))
            a, b = (s.cells.get((where, tuple(given[c] for c in s.by))) for s in (self, other))
            if a and b:
                cells[where, values] = compared(operate(a.estimate, b.estimate), [a, b])
        why = "The two share no condition." if other.cells else other.missing
        right = f"({other.name})" if " − " in other.name or " + " in other.name else other.name
        name, basis = f"{self.name} {sign} {right}", self.basis | other.basis
        return self._with(cells, why, by=wide.by, name=name, basis=basis)


@dataclass(frozen=True)
class Part:
    """One part of a claim: that scores lie above a line or below one, at every condition left."""

    scores: Scores
    above: float = -inf
    below: float = inf
    margin: float | None = None  # the scores' own, where the line is 0
    excused: tuple[str, ...] = ()  # methods that this part is not asked of

    def except_for(self, *methods: str) -> "Part":
        kept = self.scores.keep(lambda where, _: where.method not in methods)
        return replace(self, scores=kept, excused=methods)

    def beside(self, others: Sequence["Part"]) -> "Part":
        """Only where one of the others was measured."""
        places = {where for part in others for where, _ in part.scores.cells}
        return replace(self, scores=self.scores.keep(lambda where, _: where in places))

    def pooled(self) -> "Part":
        """With the mean over datasets beside each dataset."""
        cells = {**self.scores.pooled().cells, **self.scores.cells}
        return replace(self, scores=replace(self.scores, cells=cells))

    def __str__(self) -> str:
        lines = [f"{s} {x:g}" for s, x in ((">", self.above), ("<", self.below)) if abs(x) < inf]
        return f"{self.scores.name} {' and '.join(lines)}".replace(" -", " −")

    def checks(self) -> dict[Where, list[Check]]:
        found, scores = defaultdict(list), self.scores
        for (where, values), cell in scores.cells.items():
            at = ", ".join([*cell.picked, *map(_words, scores.by, values)])
            quantity = scores._name_for(where) + (f" at {at}" if at else "")
            is_greater = (self.above, self.below) in ((0, inf), (-inf, 0))
            margin = cell.margin * is_greater if self.margin is None else self.margin
            lines = self.above, self.below
            found[where].append(
                Check(quantity, cell.estimate, *lines, scores.spec, margin, cell.saturated)
            )
        return dict(found)


def _families(sizes: dict[str, int]) -> list[list[str]]:
    """Models of several sizes whose names differ only in the size, or all that name none."""
    named = defaultdict(list)
    for model in sizes:
        named[_SIZE.sub("#", model) if _SIZE.search(model) else ""].append(model)
    return [family for family in named.values() if len(set(map(sizes.get, family))) > 1]


def _words(column: str, value: Any) -> str:
    if not column:  # a span of values, in words
        return value
    return f"{column} = {value:g}" if isinstance(value, float) else f"{column} = {value}"
