"""Scores as a notebook meets them: they draw themselves, and say what they are in words."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.evidence import metrics, scores
from icl_utils.evidence.rows import AUROC, complete, matching, refuse_twins
from icl_utils.evidence.scores import Where
from icl_utils.evidence.scoring import score_rows
from icl_utils.report import figures, show
from icl_utils.report.figures import Chart
from icl_utils.results import Results


class Scores(scores.Scores):
    @classmethod
    def of(
        cls,
        results: Results,
        by: str | Sequence[str] = (),
        metric: str | metrics.Metric = "macro_f1",
        over: str | None = None,
        for_each: str = "method",
        auroc: bool = False,
        **only: Any,
    ) -> "Scores":
        by = (by,) if isinstance(by, str) else tuple(by)
        key = metric if isinstance(metric, str) else metric.__name__
        named = [*by, *only, for_each, *filter(None, [over])]
        named += [key] if metric == key and key not in metrics.NAMED else []
        items = matching(complete(results.items, *named), only).dropna(subset=list(by))
        refuse_twins(items, [*by, for_each])
        labels = {name: list(data.get("counts") or ()) for name, data in results.datasets.items()}
        cells, summary = score_rows(items, by, metric, labels, over, for_each, auroc)
        fixed = {name: value for name, value in only.items() if pd.api.types.is_scalar(value)}
        absent = [
            name
            for name in named
            if name not in complete(results.items[:0]) and only.get(name, 0) is not None
        ]
        words = "macro-F1" if key == "macro_f1" else key.replace("_", " ")
        return cls(
            *(cells, by, words, items, results.models, results.datasets),
            metric=words,
            missing=f"No row has a `{absent[0]}`." if absent else "This run has no scores for it.",
            summary=[fixed | row for row in summary],
        )

    def plot(self, title: str | None = None, x_title: str | None = None, *, x: str = "") -> Chart:
        """Lines along the last condition if it is a number, and bars if it is not.

        `x="model"` sets the models side by side: as a line, if they are steps of one training run.
        """
        rows, by = self.table(), list(self.by)
        x = x or (by[-1] if by else "model")
        title = title or f"{_capital(self.name)} by {' and '.join(dict.fromkeys([*by, x]))}"
        title += f" at {at}" if (at := self._at()) else ""
        if self.chance:
            places = rows[list(dict.fromkeys([*Where._fields, x]))].drop_duplicates()
            level = places.merge(self.chance.table()[[*Where._fields, "value"]])
        else:
            level = rows[:0]
        if x == "model" and (steps := self._training_steps(rows["model"])):
            rows, level = (t.assign(step=t["model"].map(steps)) for t in (rows, level))
            rows, level = (t.assign(model=t["model"].map(self._series)) for t in (rows, level))
            x, x_title = "step", "Training step"
        along = len(rows) > 0 and all(isinstance(value, Real) for value in rows[x])
        others = [column for column in by if column != x]
        # With no other condition to tell series apart, the methods take that part.
        series = others[0] if others else "method"
        panel = [c for c in dict.fromkeys([*Where._fields, *others]) if c not in (x, series)]
        rows = pd.concat([rows, level.assign(**{series: "chance"})]) if len(others) < 2 else rows
        rows[series] = rows[series].replace("", self.name)
        words = {"title": title, "x_title": x_title or _capital(x), "y_title": self._axis()}
        if not along:
            return figures.bars(rows, x, series, panel=panel, **words)
        log_x = rows[x].min() > 0 and rows[x].max() >= 8 * rows[x].min()
        return figures.lines(rows, x, series, panel=panel, log_x=log_x, **words)

    def plot_models(self, at: Any = None) -> Chart:
        """The models side by side, on the mean of the datasets that all of them have."""
        return self.shared().pooled().last(prefer=at).plot("Score by model", x="model")

    def show(self, title: str | None = None) -> None:
        """As a table, which can be downloaded."""
        rows = self.table()
        title = (title or _capital(self.name)) + (f" at {at}" if (at := self._at()) else "")
        if not self:
            return show.notice(f"{title}: this run has nothing to show here. {self.missing}")
        show.table(
            rows.drop(columns="method") if rows.method.eq("").all() else rows, title, self.spec
        )

    def _ipython_display_(self) -> None:
        self.show()

    def sentences(self) -> list[str]:
        """One for each model, dataset and method."""
        found, at = defaultdict(list), {}
        for (where, values), cell in self.cells.items():
            named = f" for {', '.join(map(str, values))}" if values else ""
            found[where].append(f"{cell.estimate:{self.spec}}{named}")
            at[where] = f"At {', '.join(cell.picked)} on" if cell.at else "On"
        chance = {where: f"; chance is {level.value:.1f}" for where, _, level in self.chance}
        what = {w: AUROC if w.method == AUROC else f"{w.method} {self.name}".strip() for w in found}
        return [
            f"{at[where]} {where.dataset}, the {what[where]} of "
            f"{where.model} is {' and '.join(parts)}{chance.get(where, '')}."
            for where, parts in found.items()
        ]

    def _training_steps(self, models: pd.Series) -> dict[str, int]:
        """Each model's step, if all have one and some are of one training run."""
        steps = {name: self.models.get(name, {}).get("step") for name in models.unique()}
        is_series = None not in steps.values() and len(set(map(self._series, steps))) < len(steps)
        return steps if is_series else {}  # type: ignore[return-value]

    def _series(self, model: str) -> str:
        return Path(self.models[model]["series"]).name

    def _at(self) -> str:
        return " or ".join(dict.fromkeys(", ".join(c.picked) for c in self.cells.values() if c.at))

    def _axis(self) -> str:
        if not self.chance and self.name != self.metric:
            return self.name
        ranked = any(where.method == AUROC for where, _ in self.cells)
        return f"{_capital(self.metric)}{' or AUROC' * ranked} (%)"


def show_model_differences(made: Sequence[Scores]) -> None:
    """Wherever two models have the same score, their paired difference."""
    tables = [gaps.table().assign(metric=gaps.metric) for s in made if (gaps := s.between_models())]
    if tables:
        table = pd.concat(tables, ignore_index=True).rename(columns={"model": "models"})
        table = table.assign(metric=table.metric.mask(table.method == AUROC, AUROC))
        table = table.drop_duplicates()
        numbers = ["value", "low", "high", "n"]
        words = [c for c in table if c not in numbers and (c == "models" or table[c].nunique() > 1)]
        show.table(table[words + numbers], "Paired differences between the models, in points")


def _capital(words: str) -> str:
    return words[:1].upper() + words[1:] if words[:1].isascii() else words
