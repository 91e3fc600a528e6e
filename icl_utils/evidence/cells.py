"""One score, with what it is of and what it was computed from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import nan
from typing import Any, NamedTuple

import pandas as pd

from icl_utils.evidence import stats
from icl_utils.evidence.estimate import PERCENT, Estimate
from icl_utils.evidence.verdicts import MARGIN


class Where(NamedTuple):
    """What gets a score and a verdict of its own."""

    model: str
    dataset: str
    method: str


Key = tuple[Where, tuple[Any, ...]]  # with a value for each column of `by`


@dataclass(frozen=True)
class Cell:
    estimate: Estimate
    chance: float = nan
    at: tuple[tuple[str, Any], ...] = ()  # the conditions that were picked, with their values
    rows: pd.Index | None = field(default=None, repr=False)
    margin: float = MARGIN  # the least difference that would matter, in the estimate's units
    sides: tuple[float, ...] = ()  # the percentages that were compared, if this is a comparison
    origins: frozenset[Where] = frozenset()  # of the scores that went into it

    @property
    def conditions(self) -> dict[str, Any]:
        found = {column: [v for c, v in self.at if c == column] for column, _ in self.at}
        return {c: v[0] if len(v) == 1 else " and ".join(map(str, v)) for c, v in found.items()}

    @property
    def picked(self) -> list[str]:
        return [worded(*pair) for pair in self.conditions.items()]

    @property
    def percentages(self) -> tuple[float, ...]:
        return self.sides or (self.estimate.value,) * (self.estimate.unit == PERCENT)

    @property
    def saturated(self) -> bool:
        return self.at_floor or min(self.sides, default=0) >= 100 - MARGIN

    @property
    def at_floor(self) -> bool:
        return max(self.sides, default=100) <= MARGIN


def compared(estimate: Estimate, cells: Sequence[Cell], **more: Any) -> Cell:
    """A cell that was computed from others, and keeps track of them."""
    measured = [cell for cell in cells if not cell.estimate.exact]
    rows = [cell.rows for cell in measured if cell.rows is not None]
    sides = tuple(x for cell in measured for x in cell.percentages)
    known: dict[str, Any] = {
        "at": tuple(dict.fromkeys(pair for cell in cells for pair in cell.at)),
        "rows": rows[0].append(rows[1:]).unique() if rows else None,
        "margin": min((cell.margin for cell in measured), default=MARGIN),
        "sides": sides if len(measured) > 1 else sum((cell.sides for cell in measured), ()),
        "origins": frozenset().union(*(cell.origins for cell in cells)),
    }
    return Cell(estimate, **known | more)


def averaged(cells: Sequence[Cell]) -> Cell:
    estimates, chance = [cell.estimate for cell in cells], sum(cell.chance for cell in cells)
    exact = Estimate(sum(e.value for e in estimates) / len(cells), exact=True, unit=PERCENT)
    found = exact if all(e.exact for e in estimates) else stats.average(estimates)
    sides = tuple(x for cell in cells for x in cell.sides)
    return compared(found, cells, chance=chance / len(cells), sides=sides)


def worded(column: str, value: Any) -> str:
    if not column:  # a span of values, in words
        return value
    return f"{column} = {value:g}" if isinstance(value, float) else f"{column} = {value}"
