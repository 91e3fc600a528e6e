"""The one way from item rows to scores, and to the rows of summary.csv."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import isnan
from typing import Any

import pandas as pd

from icl_utils.evidence import metrics
from icl_utils.evidence.rows import AUROC, CALIBRATED, TRAINED, statuses
from icl_utils.evidence.scores import Cell, Key, Where

# Below this share of answers, what is left is the short prompts, which are no fair sample.
LEAST_ANSWERED = 0.9


def score_rows(
    rows: pd.DataFrame,
    by: tuple[str, ...],
    metric: str | metrics.Metric,
    labels: Mapping[str, Sequence[str]],
    over: str | None = None,
    method: str = "method",
    auroc: bool = False,
) -> tuple[dict[Key, Cell], list[dict[str, Any]]]:
    """A cell and a summary row for each condition. `method` is the column that gets a verdict each.

    A row with no value in a column of `by` belongs to some other comparison, and is left out.
    """
    cells: dict[Key, Cell] = {}
    summary = []
    name = metric if isinstance(metric, str) else metric.__name__
    rows = rows.dropna(subset=[*by, *filter(None, [over])])
    for (model, dataset), run in rows.groupby(["model", "dataset"], sort=False):
        chance = metrics.chance(run, metric, len(labels.get(dataset, ())))
        place = {"model": model, "dataset": dataset, "metric": name}
        for condition, own in _conditions(run, by, method, metric in metrics.NAMED):
            found = metrics.score(own, metric, over)
            summary.append(place | condition | statuses(own) | found.row())
            if found.units is not None:
                spread = {"metric": "sd", "value": found.units["value"].std(), "n": found.n}
                summary.append(place | condition | spread)
            if found.n and (over or found.n >= LEAST_ANSWERED * len(own)):
                where = Where(model, dataset, "" if method in by else condition[method])
                cells[where, tuple(condition[c] for c in by)] = Cell(found, chance, rows=own.index)
        scored = run[run["scores"].notna()] if auroc else run[:0]
        for condition, own in _conditions(scored, by, method, predicts=False):
            found = metrics.auroc(own, labels[dataset])
            summary.append(place | condition | {method: AUROC, "metric": "auroc"} | found.row())
            values = tuple(condition[c] for c in by)
            cell = cells.get((Where(model, dataset, condition[method]), values))
            # An invalid answer has no label scores, and a few that do are no fair sample.
            if found.n and cell and cell.rows is not None and 2 * len(own) >= len(cell.rows):
                cells[Where(model, dataset, AUROC), values] = Cell(found, 50.0, rows=own.index)
        if by and not over and not isnan(chance):
            # A word among numbers would turn their whole column of summary.csv into text.
            worded = (c for c in by if isinstance(run[c].iloc[0], str))
            summary.append(place | {next(worded, method): "chance", "value": chance})
    return _beside_every_method(cells), summary


def _conditions(
    run: pd.DataFrame, by: tuple[str, ...], method: str, predicts: bool
) -> Iterator[tuple[dict[str, Any], pd.DataFrame]]:
    """Each condition's rows. Calibrated predictions are a method of their own."""
    columns, later = list(dict.fromkeys([*by, method])), []
    for values, rows in run.groupby(columns, sort=False):
        condition = dict(zip(columns, map(_plain, values), strict=True))
        yield condition, rows
        if predicts and rows["calibrated"].notna().any():
            later.append(
                (condition | {method: CALIBRATED}, rows.assign(prediction=rows["calibrated"]))
            )
    yield from later


def _plain(value: Any) -> Any:
    """A column of whole numbers turns float wherever other rows lack it."""
    value = value.item() if hasattr(value, "item") else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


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
