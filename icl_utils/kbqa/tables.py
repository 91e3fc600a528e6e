"""The chapter's summary, tables, figures and sentences."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.evidence import stats
from icl_utils.evidence.scores import Cell
from icl_utils.evidence.verdicts import LEAST_DEMONSTRATIONS
from icl_utils.kbqa.experiment import variant_of
from icl_utils.report import figures
from icl_utils.report.scores import Scores
from icl_utils.results import Results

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
_HOW = {
    "random": "with random exemplars",
    "retrieved": "with retrieved ones",
    "paths": "by ranking paths",
    "nearest": "by copying the nearest exemplar, with no model",
}


def keyed(items: pd.DataFrame) -> pd.DataFrame:
    """With every column, also where no row has a score, and with the keys that format 1 lacks."""
    wanted = [*_CONDITION, "main", "variant", "protocol", "gold", "level", "stage", "malformed"]
    items = items.reindex(columns=[*dict.fromkeys([*items, *wanted, "budget_hit", *WORDS])])
    main = items["main"].eq(True)
    swept = ~main & items["drafts"].eq(1)
    implied = {
        "variant": items["method"].map(variant_of, na_action="ignore"),
        "protocol": swept.map({True: "sweep", False: "main"}),
    }
    keys = {key: items[key].astype(object).fillna(found) for key, found in implied.items()}
    return items.assign(main=main, has_form=items["gold"].ne(""), **keys)


def open_earlier(results: Results) -> None:
    """Saved rows of format 1 get the keys that the chapter selects by."""
    if len(results.items):
        results.items = keyed(results.items)


def summarise(items: pd.DataFrame) -> pd.DataFrame:
    """The rows of summary.csv. Questions that were made zero-shot count in that level alone."""
    rows = []
    for names, group in keyed(items).groupby(_CONDITION, sort=False):
        condition = dict(zip(_CONDITION, names, strict=True)) | {"main": group.main.any()}
        levels = list(group.groupby("level")) if condition["main"] else []
        whole = group[group.protocol != "held out"]
        plain = group.variant.eq("random").all() and condition["drafts"] == 1
        for level, part in [("all", whole), *(levels if len(levels) > 1 else [])]:
            for metric in (*METRICS, *(RECALLS if plain and level == "all" else [])):
                found = stats.mean(part, metric).row()
                rows.append(condition | {"level": level, "metric": metric} | found)
    columns = [*_CONDITION, "main", "level", "metric", "value", "low", "high", "n"]
    return pd.DataFrame(rows, columns=columns).astype({"main": bool})


def score_table(summary: pd.DataFrame, by_level: bool = False) -> pd.DataFrame:
    """A row a method, or a method and level, with each score and its interval."""
    metrics = ["exact", "em", "f1"] if by_level else list(METRICS)
    rows = summary[summary.main & summary.metric.isin(metrics)]
    rows = rows[(rows.level != "all") == by_level]
    keys = [*_RUN, "method", *["level"] * by_level]
    table = [
        dict(zip(keys, names, strict=True))
        | {k: v for row in group.itertuples() for k, v in _cells(METRICS[row.metric], row).items()}
        | {"n": group.n.max()}
        for names, group in rows.groupby(keys, sort=False)
    ]
    return _without_constants(pd.DataFrame(table))


def _cells(name: str, row: Any) -> dict[str, float]:
    return {name: row.value, f"{name} low": row.low, f"{name} high": row.high}


def _without_constants(table: pd.DataFrame) -> pd.DataFrame:
    """One model or dataset needs no column."""
    return table.drop(columns=[c for c in _RUN if c in table and table[c].nunique() == 1])


def published_table() -> pd.DataFrame:
    """Tables 3.2 to 3.6 of Li (2024): the best supervised system, and each KB-BINDER (Codex)."""
    rows = pd.read_csv(Path(__file__).with_name("published.csv"))
    rows["method"] = rows.method.where(rows.regime == "few-shot", BEST)
    # The thesis names no metric for MetaQA. Its code scores exact answers.
    rows["metric"] = rows.metric.replace("unnamed", "exact").map(METRICS)
    keys = ["dataset", "level", "metric"]
    return rows.pivot_table("value", keys, "method", "max", sort=False).reset_index()


def beside_published(
    summary: pd.DataFrame, datasets: Mapping[str, Mapping[str, Any]] | None = None
) -> pd.DataFrame:
    """Each model's scores beside the published ones, where the benchmark is the same."""
    keys = ["dataset", "level", "metric", "method"]
    theirs = published_table().melt(keys[:3], var_name="method", value_name="published").dropna()
    ours = summary[summary.main].assign(metric=lambda rows: rows.metric.map(METRICS))
    if datasets is not None:
        ours["dataset"] = ours.dataset.map({n: d.get("known_as") for n, d in datasets.items()})
    cells = {
        tuple(row[:4]): {"published": row[4]}
        for row in theirs[theirs.dataset.isin(ours.dataset)].itertuples(index=False, name=None)
    }
    for row in ours.itertuples():
        cells.get((row.dataset, row.level, row.metric, row.method), {}).update(
            _cells(row.model, row)
        )
    table = pd.DataFrame(dict(zip(keys, key, strict=True)) | cells[key] for key in sorted(cells))
    return table.drop(columns="level") if len(table) and table.level.eq("all").all() else table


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
    plain, retrieved, best = table.loc[benchmark, ["KB-BINDER(1)", "KB-BINDER(1)-R", BEST]]
    return f"{plain} with random exemplars and {retrieved} with retrieved (Codex), against {best}"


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


def recall(summary: pd.DataFrame) -> pd.DataFrame:
    rows = summary[summary.main & summary.metric.isin(RECALLS)]
    parts = [metric.split("_") for metric in rows.metric]
    return rows.assign(part=[p for p, _ in parts], when=[f"{w} binding" for _, w in parts])


def recall_chart(summary: pd.DataFrame) -> figures.Chart:
    title = "Recall of the gold form's parts, with one draft"
    words = {"title": title, "x_title": "Part of the form", "y_title": "Recall (%)"}
    return figures.bars(recall(summary), "part", "when", panel=_RUN, **words)


def failures(items: pd.DataFrame) -> pd.DataFrame:
    """How many questions first went wrong at each stage, with spoilt drafts and spent budgets."""
    rows = keyed(items).query("main")
    if rows.empty:
        return pd.DataFrame()
    groups = rows.groupby([*_RUN, "method"], sort=False)
    stages = groups.stage.value_counts().unstack(fill_value=0)
    counts = groups[["malformed", "budget_hit"]].sum().astype(int)
    counts.columns = ["malformed drafts in all", "budget hit"]
    order = sorted(stages, key=lambda stage: (stage != "right", stage))
    return _without_constants(stages[order].reindex(counts.index).join(counts).reset_index())


def _first_drafts(items: pd.DataFrame) -> pd.DataFrame:
    return keyed(items).query("main and drafts == 1").dropna(subset="exact")


def headlines(items: pd.DataFrame) -> list[str]:
    """For the last model, on its first three datasets."""
    rows, sentences = _first_drafts(items), []
    asked = rows.query("variant == 'random'").model.tail(1)
    for (model, dataset), run in list(rows[rows.model.isin(asked)].groupby(_RUN, sort=False))[:3]:
        own = dict(list(run.groupby("variant")))
        scores = [f"{stats.mean(own[v], 'exact'):.0f} {how}" for v, how in _HOW.items() if v in own]
        sentences.append(
            f"Of {run['item'].nunique()} questions of {dataset}, the percentage that {model} "
            f"answers exactly is {'; '.join(scores)}."
        )
    return sentences


def answer(items: pd.DataFrame) -> str:
    """The title's question, in one sentence: yes if a model surely answers over half."""
    rows = _first_drafts(items)
    found = {
        variant: {model: stats.mean(own, "exact") for model, own in part.groupby("model")}
        for variant, part in rows.groupby("variant")
    }
    if not (random := found.get("random")):
        return "Too early to say: no question was answered."
    sure = [e for e in random.values() if e.demonstrations >= LEAST_DEMONSTRATIONS]
    start = "Too early to say"
    if yes := sum(e.low > 50 for e in sure):
        start = "Yes" if yes == len(random) else f"Yes, for {yes} of {len(random)} models"
    elif sum(e.high < 50 for e in sure) == len(random):
        start = "No"
    words = {
        "random": "of questions get exactly the right answer from random examples",
        "retrieved": "from similar examples",
        "nearest": "by copying the nearest example, with no model",
    }
    parts = [f"{_span(found[v].values())} {how}" for v, how in words.items() if v in found]
    return f"{start}: {'; '.join(parts)}."


def _span(estimates: Iterable[stats.Estimate]) -> str:
    values = sorted(round(estimate.value) for estimate in estimates)
    return " to ".join(map(str, dict.fromkeys([values[0], values[-1]]))) + "%"
