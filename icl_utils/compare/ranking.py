"""Which set-up is best: chosen on one half of the test items, and reported on the other."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pandas as pd

from icl_utils.compare.experiment import CHOOSING, REPORTING
from icl_utils.compare.setups import REGRESSION
from icl_utils.evidence import stats
from icl_utils.evidence.metrics import Metric
from icl_utils.evidence.rows import TRAINED, answered
from icl_utils.evidence.scores import Scores, Where
from icl_utils.evidence.stats import Estimate


def pooled_macro_f1(rows: pd.DataFrame) -> Estimate:
    """Over all the rows at once, since one repeat may hold few of the labels."""
    return stats.macro_f1(answered(rows), pooled=True)


METRICS: dict[str, str | Metric] = {"accuracy": "accuracy", "macro_f1": pooled_macro_f1}


@dataclass(frozen=True, eq=False)
class Standing:
    """A model under a set-up, or a baseline, with its score and the rows behind that."""

    model: str
    setup: str
    name: str  # as short as tells it from the others
    score: Estimate
    rows: pd.DataFrame = field(repr=False)

    @property
    def is_baseline(self) -> bool:
        return self.rows["method"].iloc[0] == TRAINED


def entries(scores: Scores, dataset: str) -> dict[tuple[str, str], Standing]:
    """From scores by `setup`. A baseline comes once for each model, on that model's items."""
    short = {model: Path(model).name for model in scores.models}
    if len(set(short.values())) < len(short):
        short = {model: model for model in short}
    found = {}
    for (where, (setup,)), cell in scores.cells.items():
        if where.dataset == dataset:
            rows = scores.items.loc[cell.rows]
            alone = len(short) == 1 or rows["method"].iloc[0] == TRAINED
            name = setup if alone else f"{short[where.model]}/{setup}"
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
        setups = [entry for entry in both if not entry.is_baseline]
        sizes = {e.model: scores.models[e.model].get("parameters") or 0 for e in setups}
        self._sizes = sizes if all(sizes.values()) else dict.fromkeys(sizes, 1)
        self.setups = sorted(setups, key=lambda e: (-round(self.chosen_on(e), 6), self.cost(e)))
        self.baselines = [
            e for e in both if e.is_baseline and setups and e.model == self.best.model
        ]

    @property
    def best(self) -> Standing:
        return self.setups[0]

    @property
    def regression(self) -> Standing | None:
        """The one on all the examples, unless the baselines were left out, as a plan does."""
        return self._reported.get((self.best.model, REGRESSION))

    @cached_property
    def tied(self) -> list[Standing]:
        """The other set-ups that the reporting half does not show to be worse."""
        return [entry for entry in self.setups[1:] if not self.gap(entry).high < 0]

    @property
    def cheapest(self) -> Standing:
        """Of the best and those tied with it. Equal costs go to the higher rank."""
        return min([self.best, *self.tied], key=self.cost)

    def chosen_on(self, entry: Standing) -> float:
        return self._choosing[entry.model, entry.setup].score.value

    def gap(self, entry: Standing) -> Estimate:
        return entry.score - self.best.score

    def cost(self, entry: Standing) -> tuple[float, float]:
        """The work of one more text, and then the length of its prompt."""
        size = self._sizes[entry.model]
        return size * entry.rows["own_tokens"].mean(), size * entry.rows["tokens"].mean()

    def rows(self, entry: Standing) -> pd.DataFrame:
        """Of both halves."""
        return pd.concat([self._choosing[entry.model, entry.setup].rows, entry.rows]).sort_index()

    def demonstration(self, entry: Standing) -> int:
        """The repeat in which a set-up was most often right on the choosing half."""
        rows = self._choosing[entry.model, entry.setup].rows
        return int((rows["gold"] == rows["prediction"]).groupby(rows["repeat"]).mean().idxmax())


def rank(scores: Scores) -> list[Ranking]:
    """For each dataset on which any set-up has a score."""
    found = [Ranking(scores, dataset) for dataset in scores.datasets]
    return [ranking for ranking in found if ranking.setups]


def best_of(scores: Scores, rankings: Iterable[Ranking]) -> Scores:
    """Of scores by `setup`, each dataset's best set-up's, for a claim."""
    best = {(ranking.best.model, ranking.dataset): ranking.best.setup for ranking in rankings}

    def is_best(where: Where, rows: pd.DataFrame) -> bool:
        return rows["setup"].iloc[0] == best.get(where[:2])

    return scores.keep(is_best, "No set-up has a score.").last().named("The best set-up")
