"""Scores as a notebook meets them: they draw themselves, and say what they are in words."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.errors import UserError
from icl_utils.evidence import metrics, scores
from icl_utils.evidence.estimate import PERCENT, in_words
from icl_utils.evidence.rows import AUROC, CALIBRATED, complete, matching, refuse_twins
from icl_utils.evidence.scores import Where
from icl_utils.evidence.scoring import score_rows
from icl_utils.report import figures, markup, show
from icl_utils.report.figures import Chart
from icl_utils.results import Results

_WORDS = {"macro_f1": "macro-F1", "above_shuffled": "macro-F1 above shuffled answers"}
_WORDS |= {"ece": "calibration error", "brier": "Brier score"}


class Scores(scores.Scores):
    @classmethod
    def of(
        cls,
        results: Results,
        by: str | Sequence[str] = (),
        metric: Any = "macro_f1",
        over: str | None = None,
        for_each: str = "method",
        auroc: bool = False,
        **only: Any,
    ) -> "Scores":
        by, measure = (by,) if isinstance(by, str) else tuple(by), metrics.measure_of(metric)
        named = [*by, *only, for_each, *filter(None, [over]), *(measure.reads or ())]
        items = matching(complete(results.items, *named), only).dropna(subset=list(by))
        refuse_twins(items, [*by, for_each])
        labels = {name: list(data.get("counts") or ()) for name, data in results.datasets.items()}
        cells, summary = score_rows(items, by, measure, labels, over, for_each, auroc)
        fixed = {name: value for name, value in only.items() if np.isscalar(value)}
        known = {*results.items, "method", "repeat"}
        absent = [name for name in named if name not in known and only.get(name, 0) is not None]
        missing = f"No row has a `{absent[0]}`." if absent else "This run has no scores for it."
        missing += " For a number, give `metric` a Mean." * (absent[:1] == ["gold"])
        words = _WORDS.get(measure.name, measure.name.replace("_", " "))
        rows = [fixed | row for row in summary]
        return cls(cells, by, words, items, results.models, results.datasets, words, missing, rows)

    def plot(self, title: str | None = None, x_title: str | None = None, *, x: str = "") -> Chart:
        """Lines along the last condition if it is a number, and bars if it is not.

        `x="model"` sets the models side by side: as a line, if they are steps of one training run.
        """
        rows, by = self.table(), list(self.by)
        x = x or (by[-1] if by else "model")
        if x not in rows:
            raise UserError(
                f"These scores are not by {x}. Use: {', '.join([*by, *Where._fields])}."
            )
        if x == "model" and self._is_training_run():
            return self.by_step().plot(title, x_title)
        x_title = x_title or ("Training step" if x == "step" else _capital(x))
        title = title or f"{_capital(self.name)} by {' and '.join(dict.fromkeys([*by, x]))}"
        title += f" at {at}" if (at := self._at()) else ""
        if chance := self.chance:
            keys = list(dict.fromkeys([*Where._fields, *chance.by]))
            places = rows[list(dict.fromkeys([*keys, x]))].drop_duplicates()
            level = places.merge(chance.table()[[*keys, "value"]])
        else:
            level = rows[:0]
        along = len(rows) > 0 and all(isinstance(value, Real) for value in rows[x])
        others = [column for column in by if column != x]
        # With no other condition to tell series apart, the methods take that part.
        series = others[0] if others else "method"
        panel = [c for c in dict.fromkeys([*Where._fields, *others]) if c not in (x, series)]
        rows = pd.concat([rows, level.assign(**{series: "chance"})]) if len(others) < 2 else rows
        rows[series] = rows[series].replace("", self.name)
        words = {"title": title, "x_title": x_title, "y_title": self._axis()}
        if not along:
            return figures.bars(rows, x, series, panel=panel, **words)
        values = sorted({*rows[x]})
        # Values that double, and not a long count such as a text's positions.
        log_x = 0 < 8 * values[0] <= values[-1] and (
            len(values) < 10 or values[-1] > 1.2 * values[-2]
        )
        chart = figures.lines(rows, x, series, panel=panel, log_x=log_x, **words)
        for figure in chart.panels if self.unit != PERCENT else ():  # where 0 need be no landmark
            figure.update_yaxes(range=None)
        return chart

    def plot_models(self, at: Any = None) -> Chart:
        """The models side by side, on the mean of the datasets that all of them have."""
        mean = self.shared().pooled()
        return (mean.last(prefer=at) if self.by else mean).plot("Score by model", x="model")

    def show(self, title: str | None = None) -> None:
        """As a table, which can be downloaded."""
        rows = self.table()
        title = (title or _capital(self.name)) + (f" at {at}" if (at := self._at()) else "")
        if not self:
            return show.notice(f"{title}: this run has nothing to show here. {self.missing}")
        unused = [column for column in Where._fields if rows[column].eq("").all()]
        unit = f" ({self.unit})" * bool(in_words(self.unit))
        show.table(rows.drop(columns=unused), title + unit, self.spec)

    def _ipython_display_(self) -> None:
        self.show()

    def sentences(self) -> list[str]:
        """One for each model, dataset and method."""
        found, at, spec = defaultdict(list), {}, self.spec
        for (where, values), cell in self.cells.items():
            named = f" for {', '.join(map(str, values))}" if values else ""
            found[where].append(f"{cell.estimate:{spec}}{in_words(cell.estimate.unit)}{named}")
            place = f"at {', '.join(cell.picked)} " * bool(cell.at)
            place += f"on {where.dataset}" * bool(where.dataset)
            at[where] = _capital(f"{place.strip()}, the" if place else "the")
        chance = {where: f"; chance is {level.value:.1f}" for where, _, level in self.chance}
        what = {w: AUROC if w.method == AUROC else f"{w.method} {self.name}".strip() for w in found}
        return [
            f"{at[where]} {what[where]} of "
            f"{where.model} is {' and '.join(parts)}{chance.get(where, '')}."
            for where, parts in found.items()
        ] + [markup.CALIBRATION] * any(CALIBRATED in where.method for where in found)

    def _is_training_run(self) -> bool:
        """Whether every model has a step, and some are of one training run."""
        models = [self.models.get(name, {}) for name in {where.model for where, _ in self.cells}]
        steps = all(model.get("step") is not None for model in models)
        return steps and len({model["series"] for model in models}) < len(models)

    def _at(self) -> str:
        return " or ".join(dict.fromkeys(", ".join(c.picked) for c in self.cells.values() if c.at))

    def _axis(self) -> str:
        if self.unit != PERCENT:
            return _capital(self.name) + f" ({self.unit})" * bool(in_words(self.unit))
        if not self.chance and self.name != self.metric:
            return f"{self.name} (%)"
        ranked = any(where.method == AUROC for where, _ in self.cells)
        return f"{_capital(self.metric)}{' or AUROC' * ranked} (%)"


def show_model_differences(made: Sequence[Scores]) -> None:
    """Wherever two models have the same score, their paired difference."""
    by_unit = defaultdict(list)
    for gaps in filter(None, (own.between_models() for own in made)):
        by_unit[gaps.unit, gaps.spec].append(gaps.table().assign(metric=gaps.metric))
    for (unit, spec), tables in by_unit.items():
        table = pd.concat(tables, ignore_index=True).rename(columns={"model": "models"})
        table = table.assign(metric=table.metric.mask(table.method == AUROC, AUROC))
        table = table.drop_duplicates()
        numbers, kept = ["value", "low", "high", "n"], ["models", "metric"][: 1 + (unit != PERCENT)]
        words = [c for c in table if c not in numbers and (c in kept or table[c].nunique() > 1)]
        unit = f", in {'points' if unit == PERCENT else unit}" * bool(unit)
        title = f"Paired differences between the models{unit}"
        show.table(table[words + numbers], title, spec, folded_by="models")


def _capital(words: str) -> str:
    return words[:1].upper() + words[1:] if words[:1].isascii() else words
