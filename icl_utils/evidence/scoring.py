"""The one way from item rows to scores, and to the rows of summary.csv."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.errors import UserError
from icl_utils.evidence import metrics
from icl_utils.evidence.cells import Cell, Key, Where
from icl_utils.evidence.estimate import PERCENT, Estimate, in_words
from icl_utils.evidence.rows import (
    AUROC,
    CALIBRATED,
    INVALID,
    OK,
    SCHEMA,
    TRAINED,
    UNASKED,
    answered,
    plain,
    statuses,
)
from icl_utils.evidence.verdicts import MARGIN

# Below this share of answers, what is left is the short prompts, which are no fair sample.
LEAST_ANSWERED = 0.9
_OF_A_SCORE = {"metric", "value", "low", "high", "n", "unit", "asked"}


def score_rows(
    rows: pd.DataFrame,
    by: tuple[str, ...],
    metric: Any,
    labels: Mapping[str, Sequence[str]],
    over: str | None = None,
    method: str = "method",
    auroc: bool = False,
) -> tuple[dict[Key, Cell], list[dict[str, Any]]]:
    """A cell and a summary row for each condition. `method` is the column that gets a verdict each.

    A row with no value in a column of `by` belongs to some other comparison, and is left out.
    """
    if taken := {*by} & _OF_A_SCORE:
        raise UserError(
            f"`{taken.pop()}` is a column of the scores. Give the condition another name."
        )
    cells: dict[Key, Cell] = {}
    summary = []
    measure = metrics.measure_of(metric)
    if measure.reads is not None:  # every slice would copy the texts too
        rows = rows.filter({*SCHEMA, *by, *measure.reads, method, over, f"{over}_words"})
        # Python's own strings are sliced several times as fast as Arrow's.
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("string"), object)).copy()
    rows = metrics.numbered(rows.dropna(subset=[*by, *filter(None, [over])]))
    for (model, dataset), run in rows.groupby(["model", "dataset"], sort=False):
        known = labels.get(dataset, ())
        chance = metrics.chance(run, measure, len(known))
        levels = {} if isnan(chance) else _own_chances(run, by, measure, len(known))
        place = {"model": model, "dataset": dataset, "metric": measure.name}
        predicts = run[CALIBRATED].notna().any() and measure.reads_predictions(run)
        for condition, own in _conditions(run, by, method, predicts):
            unasked = own["status"].isin(() if "status" in (measure.reads or ()) else UNASKED)
            asked = own[~unasked] if unasked.any() else own
            found = metrics.score(asked, measure, over, known) if len(asked) else Estimate()
            unit = {"unit": found.unit} if in_words(found.unit) else {}
            summary.append(place | condition | statuses(own) | unit | found.row())
            if found.units is not None:
                spread = {"metric": "sd", "value": found.units["value"].std(), "n": found.n}
                summary.append(place | condition | unit | spread)
            if found.n and _counted(asked, measure) >= LEAST_ANSWERED * len(own):
                where = Where(model, dataset, "" if method in by else condition[method])
                values = tuple(condition[c] for c in by)
                cells[where, values] = _cell(found, levels.get(values, chance), own, where)
        scored = run[run["scores"].notna()] if auroc else run[:0]
        for condition, own in _conditions(scored, by, method, predicts=False):
            found = metrics.auroc(own, known)
            summary.append(place | condition | {method: AUROC, "metric": "auroc"} | found.row())
            values, where = tuple(condition[c] for c in by), Where(model, dataset, AUROC)
            cell = cells.get((where._replace(method=condition[method]), values))
            if cell and cell.estimate.unit != PERCENT:
                raise UserError(
                    f"AUROC is in percent, and {measure.name} is not. Ask for it apart."
                )
            # An invalid answer has no label scores, and a few that do are no fair sample.
            if found.n and cell and cell.rows is not None and 2 * len(own) >= len(cell.rows):
                cells[where, values] = _cell(found, 50.0, own, where)
        if by and not (over or levels or isnan(chance)):
            # A word among numbers would turn their whole column of summary.csv into text.
            worded = (c for c in by if isinstance(run[c].iloc[0], str))
            summary.append(place | {next(worded, method): "chance", "value": chance})
    return _beside_every_method(cells), summary


def _own_chances(
    run: pd.DataFrame, by: tuple[str, ...], measure: metrics.Measure, classes: int
) -> dict[tuple[Any, ...], float]:
    """Each condition's chance level, if they differ, as those of 2 and of 10 classes do."""
    if not by:
        return {}
    groups = run.groupby(list(by))
    commonest = groups["gold"].value_counts(normalize=True).groupby(list(by)).max()
    if 100 * np.ptp(commonest) <= MARGIN:  # which is quick to tell
        return {}
    levels = {values: metrics.chance(own, measure, classes) for values, own in groups}
    return levels if np.ptp([*levels.values()]) > MARGIN else {}


def _cell(found: Estimate, chance: float, rows: pd.DataFrame, where: Where) -> Cell:
    margin = MARGIN if found.unit == PERCENT else 0.0
    return Cell(found, chance, rows=rows.index, margin=margin, origins=frozenset([where]))


def _counted(rows: pd.DataFrame, measure: metrics.Measure) -> int:
    """How many rows a score rests on."""
    if measure.reads is None:
        return (rows["status"].isin([OK, INVALID]) | rows["prediction"].notna()).sum()
    if "prediction" in measure.reads:
        return len(answered(rows))
    return np.all([pd.notna(rows[name].to_numpy()) for name in measure.reads], axis=0).sum()


def _conditions(
    run: pd.DataFrame, by: tuple[str, ...], method: str, predicts: bool
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each condition's rows. Calibrated predictions are a method of their own."""
    columns, later = list(dict.fromkeys([*by, method])), []
    for values, rows in run.groupby(columns, sort=False):
        condition = dict(zip(columns, map(plain, values), strict=True))
        yield condition, rows
        if predicts and rows[CALIBRATED].notna().any():
            later.append(
                (condition | {method: CALIBRATED}, rows.assign(prediction=rows[CALIBRATED]))
            )
    yield from later


def _beside_every_method(cells: dict[Key, Cell]) -> dict[Key, Cell]:
    """A trained baseline is the same whichever way the model's answers were read."""

    def named(values: tuple[Any, ...]) -> tuple[str, ...]:
        return tuple(value for value in values if isinstance(value, str))

    methods: dict[tuple[str, str], dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
    for where, values in cells:
        if where.method not in (TRAINED, AUROC):  # a baseline has no label scores to rank
            methods[where[:2]][where.method].add(named(values))
    beside = {}
    for (where, values), cell in sorted(cells.items(), key=lambda c: c[0][0].method == TRAINED):
        lacking = [m for m, has in methods[where[:2]].items() if named(values) not in has]
        for method in (where.method == TRAINED and lacking) or [where.method]:
            beside[where._replace(method=method), values] = cell
    return beside
