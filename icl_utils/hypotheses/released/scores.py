from dataclasses import dataclass
from typing import Any

from icl_utils.evidence.units import CORRELATIONS
from icl_utils.report.scores import Scores
from icl_utils.results import Results

ICL, LINEAR, HIGHER_ORDER = "τ_g-ICL", "τ_g-Linear", "higher-order synonym"
NATURAL = ["synonym", "antonym", "keyword"]


class Curves:
    def __init__(self, results: Results) -> None:
        self.panels = Scores.of(results, ["setting", "length"], kind=None, share=None)
        self.shares = Scores.of(results, ["setting", "share", "length"])
        rows = [*self.panels.summary, *(r for r in self.shares.summary if r["setting"] != "chance")]
        self.summary = [
            {"share": None} | {k: v for k, v in row.items() if k != "kind"} for row in rows
        ]

    def means(self) -> Scores:
        pooled = self.panels.pooled()
        return self.panels if pooled.cells.keys() == self.panels.cells.keys() else pooled


@dataclass
class MappingScores:
    settings: Scores  # on random mappings
    kinds: Scores
    orders: Scores

    def summary(self) -> list[dict[str, Any]]:
        rows = [*self.settings.summary, *self.orders.summary]
        rows += [row for row in self.kinds.summary if row["kind"] != "random"]
        gaps = self.kinds[NATURAL].welch(self.kinds["random"])
        rows += gaps.as_summary(metric="welch", setting=ICL)
        for kind in CORRELATIONS:
            for setting in (LINEAR, "RA"):
                found = self.of(setting).correlation(self.of(ICL), kind)
                rows += found.as_summary(metric=kind, setting=setting, kind="random")
            found = self.orders.correlation(kind=kind)
            rows += found.as_summary(metric=kind, setting=ICL, kind=HIGHER_ORDER)
        return [{"order": None} | row for row in rows]

    def of(self, setting: str) -> Scores:
        own = self.settings[setting]
        return own if setting == "RA" else own.keep(lambda where, _: where.method != "calibrated")


def mapping_scores(results: Results) -> list[MappingScores]:
    def scores(by: str, **only: Any) -> Scores:
        return Scores.of(results, [by, "length"], over="mapping", **only).last()

    settings, kinds = scores("setting", kind="random"), scores("kind", setting=ICL, order=None)
    return [MappingScores(settings, kinds, scores("order", setting=ICL, kind=HIGHER_ORDER))]
