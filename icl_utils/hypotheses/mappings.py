"""Scores by mapping g: experiments 3 to 6. A mapping takes the place of a repeat."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from icl_utils.hypotheses import scoring
from icl_utils.report import stats
from icl_utils.report.results import Results
from icl_utils.report.stats import Estimate

ICL, LINEAR = "τ_g-ICL", "τ_g-Linear"
NATURAL = ("synonym", "antonym", "keyword")
HIGHER_ORDER = "higher-order synonym"
CORRELATIONS: tuple[Literal["pearson", "spearman"], ...] = ("pearson", "spearman")
_CONDITION = ["setting", "method", "kind", "order", "length"]


@dataclass(frozen=True)
class MappingScores:
    """One model on one dataset: a macro-F1 for each condition and distinct mapping."""

    model: str
    dataset: str
    method: str  # how the model answered τ_g
    chance: float
    scores: pd.DataFrame
    trouble: pd.DataFrame  # the item rows that have a status other than "ok"

    @property
    def where(self) -> dict[str, Any]:
        return {"model": self.model, "dataset": self.dataset, "method": self.method}

    def of(self, setting: str = ICL, kind: str = "random") -> pd.DataFrame:
        return self.scores[(self.scores.setting == setting) & (self.scores.kind == kind)]

    def beside_icl(self, setting: str) -> Iterator[tuple[str, pd.DataFrame]]:
        """For each method of `setting`, its scores (`other`) and τ_g-ICL's (`icl`) by mapping."""
        icl = self.of().set_index("mapping").score
        by_method = self.of(setting).groupby("method")
        for method, rows in sorted(by_method, key=lambda pair: pair[0] == "calibrated"):
            both = pd.DataFrame({"icl": icl, "other": rows.set_index("mapping").score}).dropna()
            if len(both):
                yield method, both

    def random_beside(self, kind: str) -> pd.Series:
        """The scores of the random mappings that had the same demonstrations as this kind."""
        random = self.of()
        return random.score[random["repeat"].isin(self.of(kind=kind)["repeat"])]

    def against_random(self, kind: str) -> Estimate:
        return stats.welch(self.of(kind=kind).score, self.random_beside(kind))

    def summary(self) -> Iterator[dict[str, Any]]:
        """Each condition's mean and standard deviation, then the correlations and Welch tests."""
        trouble = dict(list(self.trouble.groupby(_CONDITION)))
        scored = dict(list(self.scores.groupby(_CONDITION, sort=False)))
        for key in scored | trouble:
            scores = scored.get(key, self.scores[:0]).score
            row = self.where | dict(zip(_CONDITION, key, strict=True))
            row |= {"order": row["order"] or None}
            counts = scoring.statuses(trouble.get(key, self.trouble[:0]))
            yield row | counts | {"metric": "macro_f1"} | stats.independent_mean(scores).row()
            yield row | {"metric": "sd", "value": scores.std(), "n": len(scores)}
        for row, found in self.tests():
            yield row | found.row()
            yield row | {"metric": f"{row['metric']}_p", "value": found.p, "n": found.n}

    def tests(self) -> Iterator[tuple[dict[str, Any], Estimate]]:
        for setting in (LINEAR, "RA"):
            for method, both in self.beside_icl(setting):
                row = self.where | {"setting": setting, "kind": "random", "method": method}
                for name in CORRELATIONS:
                    yield row | {"metric": name}, stats.correlation(both.icl, both.other, name)
        row = self.where | {"setting": ICL}
        for kind in NATURAL:
            if len(self.of(kind=kind)):
                yield row | {"kind": kind, "metric": "welch"}, self.against_random(kind)
        if len(orders := self.of(kind=HIGHER_ORDER)):
            for name in CORRELATIONS:
                found = stats.correlation(orders.order, orders.score, name)
                yield row | {"kind": HIGHER_ORDER, "metric": name}, found


def mapping_scores(results: Results) -> list[MappingScores]:
    items = scoring.by_method(results)
    items = items[items.kind.notna()].fillna({"order": 0})
    found = []
    for (model, dataset), rows in items.groupby(["model", "dataset"], sort=False):
        tau_g = rows[rows.setting == ICL]
        if tau_g.empty:
            continue
        # A mapping that was drawn twice counts once.
        keys = [*_CONDITION, "mapping"]
        scores = scoring.macro_f1_by(rows, keys).rename("score").reset_index()
        scores = scores.join(rows.groupby(keys)["repeat"].min(), on=keys)
        chance = scoring.chance(tau_g, len(results.datasets[dataset]["counts"]))
        trouble = rows[rows.status != "ok"]
        found.append(MappingScores(model, dataset, tau_g.method.iloc[0], chance, scores, trouble))
    return found


def eight_bins(both: pd.DataFrame) -> pd.DataFrame:
    """Figure 6's bins: τ_g at 100, and seven of equal count below it. Ties share a bin."""
    rest = both.icl[both.icl < 100 - 1e-9]
    bins = ((rest.rank(method="min") - 1) * 7 // max(len(rest), 1)).reindex(
        both.index, fill_value=7
    )
    table = both.groupby(bins + 1).agg(
        tau_g=("icl", "mean"), value=("other", "mean"), sd=("other", "std"), n=("other", "size")
    )
    return table.rename_axis("bin").reset_index().astype({"bin": np.int64})
