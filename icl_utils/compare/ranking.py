"""Which set-up is best: chosen on one half of the test items, and reported on the other."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isnan
from pathlib import Path

import pandas as pd

from icl_utils.compare.experiment import CHOOSING, REPORTING
from icl_utils.compare.setups import NEAREST, REGRESSION
from icl_utils.evidence import stats
from icl_utils.evidence.cells import Cell, Key, Where
from icl_utils.evidence.metrics import Metric
from icl_utils.evidence.rows import TRAINED, answered
from icl_utils.evidence.scores import Scores
from icl_utils.evidence.stats import Estimate
from icl_utils.fewshot.regressions import AVERAGE, STATES


def pooled_macro_f1(rows: pd.DataFrame) -> Estimate:
    """Over all the rows at once, since one repeat may hold few of the labels."""
    return stats.macro_f1(answered(rows), pooled=True)


METRICS: dict[str, str | Metric] = {"accuracy": "accuracy", "macro_f1": pooled_macro_f1}


@dataclass(frozen=True, eq=False)
class Standing:
    """A set-up or a baseline, with its score and the rows behind that."""

    model: str
    setup: str
    name: str  # as short as tells it from the others
    score: Estimate
    rows: pd.DataFrame = field(repr=False)

    @property
    def is_baseline(self) -> bool:
        """Those have no cost. Nor has the regression in results where only prompts competed."""
        return "own_tokens" not in self.rows or pd.isna(self.rows["own_tokens"].iloc[0])

    @property
    def is_prompt(self) -> bool:
        return self.rows["method"].iloc[0] != TRAINED


def entries(scores: Scores, dataset: str) -> dict[tuple[str, str], Standing]:
    """From scores by `setup`. A baseline comes once for each model, on that model's items."""
    short = {model: Path(model).name for model in scores.models}
    if len(set(short.values())) < len(short):
        short = {model: model for model in short}
    found = {}
    for (where, (setup,)), cell in scores.cells.items():
        if where.dataset == dataset:
            rows = scores.items.loc[cell.rows]
            asks = rows["method"].iloc[0] != TRAINED or setup in (STATES, AVERAGE)
            name = f"{short[where.model]}/{setup}" if asks and len(short) > 1 else setup
            found[where.model, setup] = Standing(where.model, setup, name, cell.estimate, rows)
    return found


def metric_words(scores: Scores) -> str:
    return "accuracy" if scores.metric == "accuracy" else "macro-F1"


class Ranking:
    """One dataset's set-ups, from scores by `part` and `setup`. `score` is the reported one."""

    def __init__(self, scores: Scores, dataset: str) -> None:
        self.dataset, self.metric, self._scores = dataset, metric_words(scores), scores
        self._choosing = entries(scores[CHOOSING], dataset)
        self._reported = entries(scores[REPORTING], dataset)
        both = [entry for key, entry in self._reported.items() if key in self._choosing]
        once = list({entry.name: entry for entry in both}.values())
        setups = [entry for entry in once if not entry.is_baseline]
        sizes = {e.model: scores.models[e.model].get("parameters") or 0 for e in setups}
        self._sizes = sizes if all(sizes.values()) else dict.fromkeys(sizes, 1)
        setups.sort(key=lambda e: (-round(self.chosen_on(e).value, 6), self.cost(e)))
        self.prompt = next((entry for entry in setups if entry.is_prompt), None)
        self.trained = self._steadiest([entry for entry in setups if not entry.is_prompt])
        if self.trained:
            ahead = self.prompt and self._clearly_ahead(self.prompt, self.trained)
            setups.sort(key=lambda e: e is not (self.prompt if ahead else self.trained))
        model = (self.prompt or setups[0]).model if setups else None
        self.setups, self.baselines = (
            setups,
            [e for e in both if e.is_baseline and e.model == model],
        )
        self.trained = self.trained or self.baseline(REGRESSION)

    def _steadiest(self, ranked: list[Standing]) -> Standing | None:
        """The average is seldom far from the best, so it gives way only to a clear lead."""
        usual = next((entry for entry in ranked if entry.setup == AVERAGE), None)
        return next((e for e in ranked if not usual or self._clearly_ahead(e, usual)), usual)

    def _clearly_ahead(self, entry: Standing, other: Standing) -> bool:
        """On the choosing half, by over half of the interval's reach: about a standard error."""
        lead = self.chosen_on(entry) - self.chosen_on(other)
        return lead.value + (0 if isnan(lead.low) else lead.low) > 0

    @property
    def best(self) -> Standing:
        return self.setups[0]

    def baseline(self, name: str) -> Standing | None:
        return next((entry for entry in self.baselines if entry.setup == name), None)

    @cached_property
    def tied(self) -> list[Standing]:
        """The other set-ups that the reporting half does not show to be worse."""
        return [entry for entry in self.setups[1:] if not self.gap(entry).high < 0]

    @property
    def cheapest(self) -> Standing:
        """Of the best and those tied with it. Equal costs go to the higher rank."""
        return min([self.best, *self.tied], key=self.cost)

    def chosen_on(self, entry: Standing) -> Estimate:
        return self._choosing[entry.model, entry.setup].score

    def gap(self, entry: Standing) -> Estimate:
        return entry.score - self.best.score

    def cost(self, entry: Standing) -> tuple[float, ...]:
        """The work of one more text, and then the length of its prompt."""
        work = self._sizes[entry.model] * entry.rows[["own_tokens", "tokens"]].mean()
        return *work, entry.setup != REGRESSION

    def rows(self, entry: Standing) -> pd.DataFrame:
        """Of both halves."""
        return pd.concat([self._choosing[entry.model, entry.setup].rows, entry.rows]).sort_index()

    def answers(self, entry: Standing) -> pd.DataFrame:
        """The first answer to each text, though later repeats may ask again."""
        return answered(self.rows(entry)).drop_duplicates("item")

    @cached_property
    def leads(self) -> dict[str, Estimate]:
        """How far the best prompt is ahead of what needs no prompt, or no learning."""
        if not (self.prompt and self.trained):
            return {}
        rivals = {
            "the best regression": self.trained,
            "the nearest example": self.baseline(NEAREST),
        }
        found = {name: self.prompt.score - e.score for name, e in rivals.items() if e}
        rows = answered(self.prompt.rows).assign(demonstration=lambda rows: rows["repeat"])
        return found | {"its own answers shuffled": stats.above_shuffled(rows)}

    def demonstration(self, entry: Standing) -> int:
        """The repeat in which a set-up was most often right on the choosing half."""
        rows = self._choosing[entry.model, entry.setup].rows
        return int((rows["gold"] == rows["prediction"]).groupby(rows["repeat"]).mean().idxmax())


def rank(scores: Scores) -> list[Ranking]:
    """For each dataset on which any set-up has a score."""
    found = [Ranking(scores, dataset) for dataset in scores.datasets]
    return [ranking for ranking in found if ranking.setups]


def prompt_leads(scores: Scores, rankings: Iterable[Ranking]) -> list[Scores]:
    """For a claim. It names no method, as the best prompt's differs from dataset to dataset."""
    cells: dict[str, dict[Key, Cell]] = {"the best regression": {}}
    for ranking in rankings:
        if (prompt := ranking.prompt) and ranking.trained:
            sides = prompt.score.value, ranking.trained.score.value
            for name, lead in ranking.leads.items():
                cell = Cell(lead, rows=prompt.rows.index, sides=sides)
                cells.setdefault(name, {})[Where(prompt.model, ranking.dataset, ""), ()] = cell
    why = "No row is of a prompt that has a regression beside it."
    return [
        replace(scores, cells=own, by=(), name=f"the best prompt − {name}", missing=why)
        for name, own in cells.items()
    ]
