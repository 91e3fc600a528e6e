"""What copies of the notebook of release 882058a call, in today's terms. Add nothing here."""

from typing import Any

import pandas as pd

from icl_utils.kbqa import tables
from icl_utils.report.claims import Row, claim_rows
from icl_utils.report.scores import Scores
from icl_utils.results import Results

summarise, score_table, failures = tables.summarise, tables.score_table, tables.failures
published_table, beside_published = tables.published_table, tables.beside_published
recall, headlines = tables.recall, tables.headlines


def sweep(summary: pd.DataFrame, over: str) -> pd.DataFrame:
    rows = summary[(summary.level == "all") & summary.metric.isin(["coverage", "em"])]
    rows = rows[rows.method.astype(str).str.fullmatch(r"KB-BINDER\(\d+\)")]
    rows = rows[rows.drafts == 1 if over == "shots" else rows.main | (rows.drafts > 1)]
    return rows.assign(metric=rows.metric.map(tables.METRICS))


def verdicts(items: pd.DataFrame) -> list[Row]:
    """The tests that today's notebook states itself. A test holds the two to the same verdicts."""
    datasets = {name: {"known_as": name} for name in items.dataset.unique()}
    results = Results("", tables.keyed(items), datasets=datasets)

    def scores(metric: str, *by: str, for_each: str = "variant", **only: Any) -> Scores:
        only = {"variant": "random", "protocol": "main", "has_form": True, **only}
        found = Scores.of(results, by, metric, for_each=for_each, **only)
        return found.named(tables.WORDS[metric])

    def gain(part: str) -> Scores:
        return scores(f"{part}_after", drafts=1) - scores(f"{part}_before", drafts=1)

    metrics, both = ("coverage", "em"), ["random", "retrieved"]
    by_shots = [scores(m, "shots", drafts=1, protocol=["main", "sweep"]) for m in metrics]
    by_drafts = [scores(m, "drafts") for m in metrics]
    em = scores("em", "variant", "level", "drafts", variant=both)
    retrieval = (em["retrieved"] - em["random"]).last(prefer=6)
    tests = {
        "binding_raises_recall": [gain(part).above(0) for part in ("entity", "relation")],
        "shots_help": [own.slope(log=True).above(0) for own in by_shots],
        "voting_helps": [(own[6] - own[1]).named(own.name).above(0) for own in by_drafts],
        "retrieval_helps_iid": [retrieval["i.i.d."].above(0), retrieval["zero-shot"].below(5)],
    }
    five = {"variant": [*both, "paths"], "protocol": ["main", "sweep"], "shots": 5, "drafts": 1}
    exact = scores("exact", for_each="method", **five)
    gap = (exact - tables.best_supervised(exact)).above(-5)
    return [
        *(
            row
            for key, parts in tests.items()
            for row in claim_rows(key, parts, method="KB-BINDER")
        ),
        *claim_rows("rivals_supervised", [gap], published=tables.codex_on),
    ]
