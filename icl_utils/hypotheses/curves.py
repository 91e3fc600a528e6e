"""Scores by setting and demonstration length: experiments 1 and 2."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from icl_utils.hypotheses import scoring
from icl_utils.report import stats
from icl_utils.report.results import Results
from icl_utils.report.stats import Estimate

PAPER_LENGTH = 32
FULL_REGRESSION = "regression, full data"
_LEAST_FITTING = 0.9  # below this share, what fits is the short prompts, which is no fair sample


@dataclass(frozen=True)
class Panel:
    """One model on one dataset by one method, with the trained learners beside it."""

    model: str
    dataset: str
    method: str
    chance: float
    scores: dict[str, dict[int, Estimate]]  # by setting, then length

    @property
    def where(self) -> dict[str, Any]:
        return {"model": self.model, "dataset": self.dataset, "method": self.method}

    def lengths(self, *settings: str) -> list[int]:
        """The lengths at which all these settings have a score."""
        return sorted(set.intersection(*(set(self.scores.get(s, ())) for s in settings)))

    def beats_chance(self, setting: str, length: int) -> bool:
        return (self.scores.get(setting, {}).get(length, Estimate()) - self.chance).low > 0

    def rows(self, settings: Sequence[str], lengths: Sequence[int]) -> Iterator[dict[str, Any]]:
        """Summary rows of these settings and of chance, for a figure or a table."""
        for setting in settings:
            for length in lengths:
                if found := self.scores.get(setting, {}).get(length):
                    yield self.where | {"setting": setting, "length": length} | found.row()
        for length in lengths:
            yield self.where | {"setting": "chance", "length": length, "value": self.chance}


class Curves:
    """Everything that a chapter's items say about the tasks with texts as prompts."""

    def __init__(self, results: Results) -> None:
        self.panels: list[Panel] = []
        self.summary: list[dict[str, Any]] = []
        self.sizes = {name: model.get("parameters") or 0 for name, model in results.models.items()}
        items = scoring.by_method(results)
        for (model, dataset), rows in items[items.kind.isna()].groupby(
            ["model", "dataset"], sort=False
        ):
            self._add(model, dataset, rows, len(results.datasets[dataset]["counts"]))

    def _add(self, model: str, dataset: str, items: pd.DataFrame, classes: int) -> None:
        where = {"model": model, "dataset": dataset, "metric": "macro_f1"}
        chance = scoring.chance(items, classes)
        found: dict[str, dict[str, dict[int, Estimate]]] = defaultdict(lambda: defaultdict(dict))
        keys = ["setting", "method", "length", "share"]
        for values, rows in items.groupby(keys, sort=False, dropna=False):
            setting, method, length, share = values
            score = scoring.macro_f1(rows)
            condition = dict(zip(keys, values, strict=True)) | scoring.statuses(rows)
            self.summary.append(where | condition | score.row())
            if pd.isna(share) and score.n >= _LEAST_FITTING * len(rows):
                found[method][setting][int(length)] = score
        self.summary.append(where | {"setting": "chance", "value": chance})
        trained = found.pop("trained", {})
        for method, scores in found.items():
            self.panels.append(Panel(model, dataset, method, chance, {**scores, **trained}))

    def means(self) -> list[Panel]:
        """For each model and method, the mean over its datasets."""
        return _means(self.panels)

    def by_model(self) -> tuple[list[Panel], int | None]:
        """Means over the datasets that every model has, smallest model first, and a shared L."""
        datasets: dict[str, set[str]] = defaultdict(set)
        for panel in self.panels:
            datasets[panel.model].add(panel.dataset)
        shared = [p for p in self.panels if all(p.dataset in has for has in datasets.values())]
        panels = sorted(_means(shared), key=lambda panel: self.sizes[panel.model] or float("inf"))
        return panels, shared_length(panels, "ordinary", "RA")


def shared_length(panels: Sequence[Panel], *settings: str) -> int | None:
    """The L for comparing models: the paper's if all have it, or else the longest that all have."""
    each = [set(panel.lengths(*settings)) for panel in panels]
    shared = set.intersection(*each) if each else set()
    return PAPER_LENGTH if PAPER_LENGTH in shared else max(shared, default=None)


def _means(panels: Sequence[Panel]) -> list[Panel]:
    groups = defaultdict(list)
    for panel in panels:
        groups[panel.model, panel.method].append(panel)
    return [group[0] if len(group) == 1 else _mean(group) for group in groups.values()]


def _mean(panels: Sequence[Panel]) -> Panel:
    first = panels[0]
    scores = {
        setting: {
            length: stats.average([panel.scores[setting][length] for panel in panels])
            for length in by_length
            if all(length in panel.scores.get(setting, ()) for panel in panels)
        }
        for setting, by_length in first.scores.items()
    }
    name = "the mean of " + ", ".join(panel.dataset for panel in panels)
    chance = sum(panel.chance for panel in panels) / len(panels)
    return Panel(first.model, name, first.method, chance, scores)
