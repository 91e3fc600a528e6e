"""The chapter's summary, tables, figures and sentences."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.evidence import stats
from icl_utils.evidence.rows import complete
from icl_utils.evidence.scores import Cell
from icl_utils.evidence.scoring import score_rows
from icl_utils.report import figures, tables
from icl_utils.report.scores import Scores

METRICS = {
    "exact": "exact answers",
    "em": "EM",
    "f1": "F1",
    "hits_at_1": "Hits@1",
    "coverage": "coverage",
}
RECALLS = {
    f"{part}_{when}": f"{part} recall {when} binding"
    for part in ("entity", "relation", "frame")
    for when in ("before", "after")
}
WORDS = METRICS | RECALLS
BEST = "best supervised"
_RUN = ["model", "dataset"]
_CONDITION = [*_RUN, "method", "shots", "drafts"]


def summary(items: pd.DataFrame) -> pd.DataFrame:
    """The rows of summary.csv. Questions that were made zero-shot count in that level alone."""
    items = complete(items, *_CONDITION, "main", "variant", "protocol", "level", *WORDS)
    conditions = items.groupby(_CONDITION)
    items["main"] = conditions["main"].transform("any").astype(bool)
    whole = items[items["protocol"] != "held out"].assign(level="all")
    by_level = items[items["main"] & (conditions["level"].transform("nunique") > 1)]
    one_draft = whole[whole["variant"].eq("random") & whole["drafts"].eq(1)]
    by = ("shots", "drafts", "main", "level")
    asked = [*product([pd.concat([whole, by_level])], METRICS), *product([one_draft], RECALLS)]
    rows = [row for some, metric in asked for row in score_rows(some, by, metric, {})[1]]
    columns = [*_CONDITION, "main", "level", "metric", "value", "low", "high", "n"]
    return pd.DataFrame(rows, columns=columns).astype({"main": bool})


def score_table(summary: pd.DataFrame, by_level: bool = False) -> pd.DataFrame:
    """A row a method, or a method and level, with each score and its interval."""
    metrics = ["exact", "em", "f1"] if by_level else list(METRICS)
    rows = summary[
        summary.main & summary.metric.isin(metrics) & (summary.level.ne("all") == by_level)
    ]
    keys = [*_RUN, "method", *["level"] * by_level]
    rows = rows.assign(metric=rows.metric.map(METRICS), items=rows.groupby(keys).n.transform("max"))
    return tables.wide(rows, [*keys, "items"])


def published_table() -> pd.DataFrame:
    """Tables 3.2 to 3.6 of Li (2024): the best supervised system, and each KB-BINDER (Codex)."""
    rows = pd.read_csv(Path(__file__).with_name("published.csv"))
    rows["method"] = rows.method.where(rows.regime == "few-shot", BEST)
    # The thesis names no metric for MetaQA. Its code scores exact answers.
    rows["metric"] = rows.metric.replace("unnamed", "exact").map(METRICS)
    keys = ["dataset", "level", "metric"]
    return rows.pivot_table("value", keys, "method", "max", sort=False).reset_index()


def beside_published(
    summary: pd.DataFrame, datasets: Mapping[str, Mapping[str, Any]]
) -> pd.DataFrame:
    """Each model's scores beside the published ones, where the benchmark is the same."""
    keys = ["dataset", "level", "metric", "method"]
    known = {name: data.get("known_as") for name, data in datasets.items()}
    ours = summary[summary.main]
    ours = ours.assign(metric=ours.metric.map(METRICS), dataset=ours.dataset.map(known))
    theirs = published_table().melt(keys[:3], var_name="method", value_name="published").dropna()
    theirs = theirs[theirs.dataset.isin(ours.dataset)].sort_values(keys)
    table = theirs.merge(
        tables.wide(ours, keys, "model").astype(dict.fromkeys(keys, str)), how="left"
    )
    return table.drop(columns="level") if table.level.eq("all").all() else table


def _on_metaqa() -> pd.DataFrame:
    return published_table().query("metric == @METRICS['exact']").set_index("dataset")


def best_supervised(scores: Scores) -> Scores:
    """The best of the thesis's table 3.5, wherever these scores are on MetaQA."""
    best = _on_metaqa()[BEST]
    cells = {
        (where, ()): Cell(stats.Estimate(float(best[scores.known_as(where)]), exact=True))
        for where, *_ in scores.on(*best.index)
    }
    return replace(scores, cells=cells, by=(), name=BEST, missing="It needs MetaQA.")


def codex_on(benchmark: str | None) -> str | None:
    """What table 3.5 has for one number of hops."""
    if benchmark not in (table := _on_metaqa()).index:
        return None
    return "{} (Codex), against {}".format(*table.loc[benchmark, ["KB-BINDER(1)", BEST]])


def exact_chart(summary: pd.DataFrame) -> figures.Chart:
    rows = summary.query("main and level == 'all' and metric == 'exact'")
    words = {
        "title": "Exact answers by method",
        "x_title": "Method",
        "y_title": "Exact answers (%)",
    }
    return figures.bars(rows, "method", "model", panel="dataset", **words)


def level_chart(em: Scores) -> figures.Chart:
    """Scores by variant, level and drafts, at the number of drafts that the claim compares."""
    shared = (em["retrieved"] - em["random"]).table()[[*_RUN, "level", "drafts"]]
    compared = shared[shared.drafts <= 6].groupby([*_RUN, "level"], as_index=False).max()
    title = "EM with random and with retrieved exemplars"
    words = {"title": title, "x_title": "Kind of question", "y_title": "EM (%)"}
    return figures.bars(em.table().merge(compared), "level", "variant", panel=_RUN, **words)


def lines(title: str, x_title: str, *scores: Scores) -> figures.Chart:
    """Several metrics along one condition: a colour each or, with several models, a panel each."""
    rows = pd.concat([own.table().assign(metric=own.name) for own in scores])
    (x,), several = scores[0].by, rows.model.nunique() > 1
    series, panel = ("model", "metric") if several else ("metric", "model")
    words = {"title": title, "x_title": x_title, "y_title": "Share of questions (%)"}
    return figures.lines(rows, x, series, panel=["dataset", panel], log_x=x == "shots", **words)


def recall_chart(summary: pd.DataFrame) -> figures.Chart:
    rows = summary[summary.main & summary.metric.isin(RECALLS)]
    parts = [metric.split("_") for metric in rows.metric]
    rows = rows.assign(part=[p for p, _ in parts], when=[f"{w} binding" for _, w in parts])
    title = "Recall of the gold form's parts, with one draft"
    words = {"title": title, "x_title": "Part of the form", "y_title": "Recall (%)"}
    return figures.bars(rows, "part", "when", panel=_RUN, **words)


def failures(items: pd.DataFrame) -> pd.DataFrame:
    """How many questions first went wrong at each stage, with spoilt drafts and spent budgets."""
    rows = items[complete(items, "main")["main"].eq(True)]
    if rows.empty:
        return pd.DataFrame()
    groups = rows.groupby([*_RUN, "method"], sort=False)
    stages = groups.stage.value_counts().unstack(fill_value=0)
    counts = groups[["malformed", "budget_hit"]].sum().astype(int)
    counts.columns = ["malformed drafts in all", "budget hit"]
    order = sorted(stages, key=lambda stage: (stage != "right", stage))
    return stages[order].reindex(counts.index).join(counts).reset_index()
