"""Scores for each model, dataset, method and condition, and the arithmetic that claims need."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise, product
from math import inf, isfinite, isnan, nan
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from icl_utils.errors import UserError
from icl_utils.evidence import stats, units
from icl_utils.evidence.cells import Cell, Key, Where, averaged, compared, worded
from icl_utils.evidence.estimate import PERCENT, POINTS, Estimate, spec_for, unit_of
from icl_utils.evidence.rows import AUROC, RAW
from icl_utils.evidence.verdicts import MARGIN, Check

POOLED, NO_MODEL = "the mean of ", "no model"
_MOST_COMPARED = 8  # models, which make 28 pairs
_SMALL_R = 0.2  # the margin of a correlation
_SIZE = re.compile(r"\d+(\.\d+)?[mb](?![a-z])", re.IGNORECASE)  # in a model's name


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
    missing: str = ""
    summary: Sequence[dict[str, Any]] = ()  # rows of summary.csv, before any arithmetic
    basis: frozenset[Any] = frozenset()  # the runs of experiments that the rows came from

    __array_ufunc__ = None  # so that a numpy number leaves arithmetic to these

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
            if values[0] in (value, str(value))  # numbers turn to text in a column that has both
        }
        known = ", ".join(dict.fromkeys(str(values[0]) for _, values in self.cells))
        alone = self.name == self.metric and self.unit in (PERCENT, POINTS)
        name = (value if alone else f"{self.name}, {value}") if named else self.name
        why = f"No row has {self.by[0]} = {value}; this run has {known}."
        return self._with(cells, why, by=self.by[1:], name=name)

    def __iter__(self) -> Iterator[tuple[Where, tuple[Any, ...], Estimate]]:
        return ((where, values, cell.estimate) for (where, values), cell in self.cells.items())

    def __sub__(self, other: "Scores | float") -> Self:
        return self._combined(other, "−", lambda a, b: a - b)

    def __add__(self, other: "Scores | float") -> Self:
        return self._combined(other, "+", lambda a, b: a + b)

    def __radd__(self, other: float) -> Self:
        return self + other

    def __rsub__(self, other: float) -> Self:
        return (-self + other).named(f"{other:g} − {self._term}")

    def __neg__(self) -> Self:
        return (self * -1).named(f"−{self._term}")

    def __mul__(self, factor: float) -> Self:
        factor = _number(factor, "multiplied by")
        cells = {
            k: replace(c, estimate=c.estimate * factor, chance=nan, margin=c.margin * abs(factor))
            for k, c in self.cells.items()
        }
        return self._with(cells, "", name=f"{self._term} × {factor:g}")

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Self:
        if not _number(divisor, "divided by"):
            raise UserError("Scores cannot be divided by 0.")
        return (self * (1 / divisor)).named(f"{self._term} / {divisor:g}")

    def __rtruediv__(self, _: float) -> Self:
        raise UserError("Nothing can be divided by scores, since a ratio has no interval here.")

    def __gt__(self, _: Any) -> bool:
        raise UserError("Scores have intervals. To compare them, write (a - b).above(0).")

    __lt__ = __ge__ = __le__ = __gt__

    @property
    def unit(self) -> str:
        return unit_of([cell.estimate for cell in self.cells.values()])

    @property
    def spec(self) -> str:
        return spec_for([cell.estimate for cell in self.cells.values()])

    @property
    def chance(self) -> Self:
        """What a guesser who never reads the input scores on the same items."""
        levels = {key: cell.chance for key, cell in self.cells.items() if not isnan(cell.chance)}
        last = {where: level for (where, _), level in levels.items()}
        differ = any(abs(level - last[where]) > MARGIN / 2 for (where, _), level in levels.items())
        cells = {
            (where, values * differ): Cell(Estimate(level, exact=True, unit=PERCENT))
            for (where, values), level in levels.items()
        }
        why = f"{self.name} has no chance level."
        return self._with(cells, why, by=self.by * differ, name="chance")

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
            found = cell.estimate
            row |= cell.conditions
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

    def mean(self) -> Self:
        """The mean over the values of the last condition."""
        name = f"{self.name}, mean over {''.join(self.by[-1:])}"
        return self.reduce(lambda cells: averaged([*cells.values()]), "", name=name)

    def slope(self, log: bool = False) -> Self:
        """The gain for each unit of the last condition, or with `log` for each doubling."""

        def fit(cells: dict[Any, Cell]) -> Cell | None:
            xs = [x for x in cells if x > 0 or not log]
            along = np.log2(xs) if log else np.array(xs, float)
            found = stats.slope(along, [cells[x].estimate for x in xs])
            # What would matter is a gain of the margin from one end to the other.
            margin = min(cell.margin for cell in cells.values())
            return (
                compared(found, [cells[x] for x in xs], margin=margin / np.ptp(along))
                if len(xs) > 1
                else None
            )

        over = self._numeric_condition()
        name = f"{self.name}, gain for each {'doubling' if log else 'unit'} of {over}"
        name += " above 0" * (log and any(values[-1] <= 0 for _, values in self.cells if values))
        return self.reduce(fit, f"It needs two or more values of {over}.", name=name)

    def correlation(
        self, other: "Scores | None" = None, kind: units.Correlation = "pearson", true: bool = False
    ) -> Self:
        """Of scores taken `over` units: with `other` on the same, or with the last condition.

        Noise shrinks a correlation with `other`. With `true`, that is allowed for.
        """
        self._need_units("A correlation", other)
        beside = self._numeric_condition() if other is None else other.name
        name = f"{kind.title()} r of {self.name} with {beside}" + ", allowing for noise" * true
        if other is None:

            def trend(cells: dict[Any, Cell]) -> Cell | None:
                found = units.trend({x: cell.estimate for x, cell in cells.items()}, kind)
                return (
                    compared(found, [*cells.values()], margin=_SMALL_R) if len(cells) > 1 else None
                )

            return self.reduce(trend, f"It needs two or more values of {beside}.", name=name)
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
                sides = tuple(sorted(a.percentages + b.percentages)[-1:])  # one ceiling is enough
                found = units.between(a.estimate, b.estimate, kind, true)
                cell = compared(found, [a, b], margin=_SMALL_R, sides=sides)
                cells[where._replace(method=method or RAW), values] = cell
        why = "The two share no unit." if other.cells else other.missing
        return self._with(cells, why, name=name, **self._sources_with(other))

    def spread(self, true: bool = False) -> Self:
        """The standard deviation of the units' scores. With `true`, less their noise."""
        self._need_units("A spread")
        cells = {
            key: compared(units.spread(c.estimate, true), [c], sides=c.percentages)
            for key, c in self.cells.items()
        }
        return self._with(cells, "", name=f"sd of {self.name}" + ", less its noise" * true)

    def welch(self, other: "Scores") -> Self:
        """The difference by Welch's test, which takes all units for independent."""
        self._need_units("Welch's test", other)
        return self._combined(other, "−", units.against)

    def distinct(self) -> Self:
        """Without a dataset that repeats another's experiment: same labels, same scores."""
        runs: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for where, values, found in self:
            runs[where[:2]].append((where.method, values, found.value, found.n))
        first: dict[str, tuple[str, str]] = {}
        for (model, dataset), found_in in runs.items():
            labels = list(self.datasets.get(dataset, {}).get("counts") or [dataset])
            first.setdefault(repr((model, labels, found_in)), (model, dataset))
        keys = [key for key in self.cells if key[0][:2] in first.values()]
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
                mean = where._replace(dataset=f"{POOLED}{', '.join(names)}")
                cells[mean, values] = averaged([self.cells[key] for key in keys])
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
        first, second = self._model(first), self._model(second)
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

    def by_step(self) -> Self:
        """With the checkpoints of a training run as one model, and their `step` as a condition."""
        cells = {}
        for (where, values), cell in self.cells.items():
            if (known := self.models.get(where.model, {})).get("step") is None:
                raise UserError(
                    f"The name {where.model} gives no training step. Name checkpoints as "
                    "MODEL@step1000, or as folders such as checkpoint-1000."
                )
            cells[where._replace(model=Path(known["series"]).name), (*values, known["step"])] = cell
        if len(cells) < len(self.cells):
            raise UserError("Two checkpoints have the same step, and runs of the same name.")
        return self._with(cells, "", by=(*self.by, "step"))

    def of_no_model(self) -> Self:
        """For what asks no model, and so has the same rows beside each: those scores, once."""
        cells: dict[Key, Cell] = {}
        for (where, values), cell in self.cells.items():
            cells.setdefault((Where(NO_MODEL, where.dataset, ""), values), cell)
        return self._with(cells, "")

    def between_models(self) -> Self:
        """Each model's scores less those of each before it or, among many, of the one before."""
        names = dict.fromkeys(where.model for where, _ in self.cells)
        pairs = combinations(names, 2) if len(names) <= _MOST_COMPARED else pairwise(names)
        cells = {k: c for a, b in pairs for k, c in self.between(b, a).cells.items()}
        return self._with(cells, "It needs two models.")

    def above(self, line: "Scores | float", margin: float | None = None) -> "Part":
        if isinstance(line, Scores):
            return (self - line).above(0, margin)
        return Part(self, above=line, margin=margin)

    def below(self, line: "Scores | float", margin: float | None = None) -> "Part":
        if isinstance(line, Scores):
            return (self - line).below(0, margin)
        return Part(self, below=line, margin=margin)

    def within(self, distance: float) -> "Part":
        return Part(self, above=-distance, below=distance)

    def _name_for(self, where: Where) -> str:
        """AUROC stands among the methods, but is a metric of its own."""
        renamed = where.method == AUROC and self.metric
        return self.name.replace(self.metric, AUROC) if renamed else self.name

    @property
    def _term(self) -> str:
        return f"({self.name})" if " − " in self.name or " + " in self.name else self.name

    def _model(self, name: str) -> str:
        """A page shows short names, and a run has whole ones. Either will do."""
        known = list(dict.fromkeys([*(where.model for where, _ in self.cells), *self.models]))
        alike = [m for m in known if f"/{m}".endswith(f"/{name}") or name.endswith(f"/{m}")]
        if name not in known and len(alike) != 1:
            raise UserError(f"{name} is not one model of this run. Use: {', '.join(known)}.")
        return name if name in known else alike[0]

    def _need_units(self, what: str, other: "Scores | None" = None) -> None:
        if any(estimate.units is None for part in (self, other or ()) for *_, estimate in part):
            raise UserError(
                f"{what} needs a score for each unit. Give `scores` an `over`, such as "
                'over="repeat", and take it before any arithmetic or mean.'
            )

    def _numeric_condition(self) -> str:
        if self.by and not all(isinstance(values[-1], Real) for _, values in self.cells):
            raise UserError(
                f"`{self.by[-1]}` holds no numbers. Put a column that does last in `by`."
            )
        return "".join(self.by[-1:])

    def _size(self, model: str) -> int | None:
        return self.models.get(model, {}).get("parameters")

    def _with(self, cells: Mapping[Key, Cell], why: str, **changes: Any) -> Self:
        return replace(self, cells=cells, missing=why if self.cells else self.missing, **changes)

    def _combined(self, other: Any, sign: str, operate: Callable[[Any, Any], Estimate]) -> Self:
        if not isinstance(other, Scores):
            other = _number(other, "combined with other scores, or with")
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
        name = f"{self.name} {sign} {other._term}"
        return self._with(cells, why, by=wide.by, name=name, **self._sources_with(other))

    def _sources_with(self, other: "Scores") -> dict[str, Any]:
        more = other.items[~other.items.index.isin(self.items.index)]
        items = pd.concat([self.items, more]) if len(more) else self.items
        return {"basis": self.basis | other.basis, "items": items}


@dataclass(frozen=True)
class Part:
    """One part of a claim: that scores lie above a line or below one, at every condition left."""

    scores: Scores
    above: float = -inf
    below: float = inf
    margin: float | None = None  # the scores' own, where the line is 0

    def __post_init__(self) -> None:
        if not (isinstance(self.above, Real) and isinstance(self.below, Real)):
            raise UserError("A claim's line is a number. To compare scores, write a - b, above=0.")

    def __str__(self) -> str:
        lines = [f"{s} {x:g}" for s, x in ((">", self.above), ("<", self.below)) if abs(x) < inf]
        return f"{self.scores.name} {' and '.join(lines)}".replace(" -", " −")

    def checks(self) -> dict[Where, list[Check]]:
        found, scores, spec = defaultdict(list), self.scores, self.scores.spec
        for (where, values), cell in scores.cells.items():
            at = ", ".join([*cell.picked, *map(worded, scores.by, values)])
            quantity = scores._name_for(where) + (f" at {at}" if at else "")
            is_greater = (self.above, self.below) in ((0, inf), (-inf, 0))
            margin = cell.margin * is_greater if self.margin is None else self.margin
            lines = self.above, self.below
            limits = cell.saturated, cell.at_floor
            found[where].append(Check(quantity, cell.estimate, *lines, spec, margin, *limits))
        return dict(found)


def _number(value: Any, how: str) -> float:
    if not (isinstance(value, Real) and isfinite(value)):
        raise UserError(f"Scores can be {how} a finite number, and nothing else.")
    return float(value)


def _families(sizes: dict[str, int]) -> list[list[str]]:
    """Models of several sizes whose names differ only in the size, or all that name none."""
    named = defaultdict(list)
    for model in sizes:
        named[_SIZE.sub("#", model) if _SIZE.search(model) else ""].append(model)
    return [family for family in named.values() if len(set(map(sizes.get, family))) > 1]
