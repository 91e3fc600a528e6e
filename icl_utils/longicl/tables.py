"""The chapter's tables, worded for a reader."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from icl_utils.evidence.rows import INVALID, OK
from icl_utils.evidence.scores import Scores
from icl_utils.fewshot.baselines import BASELINES, NEIGHBOUR
from icl_utils.longicl.benchmark import SCATTERED
from icl_utils.longicl.scores import METRICS, groups, of_models, published, score
from icl_utils.report import show, tables


def lengths(summary: pd.DataFrame, datasets: dict[str, dict[str, Any]]) -> pd.DataFrame:
    """The thesis's table 4.1, as this run's tokenizers count, beside the published lengths."""
    table, reference = [], published()
    best = {
        row.dataset: f"{row.value} ({row.model})" for row in published("supervised").itertuples()
    }
    rows = of_models(summary[summary["metric"].isin(METRICS)])
    for (model, dataset), run in groups(rows[rows["variant"] == SCATTERED], "model", "dataset"):
        theirs = reference[reference["dataset"] == datasets[dataset].get("known_as")]
        table.append(
            {
                "model": model,
                "dataset": dataset,
                "labels": len(datasets[dataset]["counts"]),
                "metric": run["metric"].iloc[0],
                "rounds": _span(run["rounds"]),
                "examples": _span(run["examples"]),
                "prompt tokens": _span(run["tokens"]),
                "published, 1–5 rounds": _span(theirs["tokens"]) or None,
                "best supervised (published)": best.get(datasets[dataset].get("known_as")),
            }
        )
    return pd.DataFrame(table).dropna(axis=1, how="all")


def _span(values: pd.Series) -> str:
    ends = values.dropna().agg(["min", "max"]).dropna()
    return "–".join(dict.fromkeys(f"{end:,.0f}" for end in ends))


def scoreboard(summary: pd.DataFrame) -> pd.DataFrame:
    """The model's scores in scattered order, beside the share of each status that occurred."""
    rows = of_models(summary[summary["variant"] == SCATTERED])
    is_score = rows["metric"].isin(METRICS)
    rows = rows[is_score | rows["metric"].isin([INVALID, *rows["metric"][rows["value"] > 0]])]
    rows = rows.assign(metric=(rows["metric"].astype(str) + " %").mask(is_score, "score"))
    keys = ["model", "dataset", "rounds", "mode", "examples", "tokens"]
    return tables.wide(rows, keys + ["capped"] * bool(rows["capped"].any()))


def variants(scores: Scores) -> pd.DataFrame:
    """Each variant's score, its paired change from scattered order, and the nearest neighbour's.

    Retrieval has no rounds, and is set against the shortest demonstration.
    """
    table = []
    for (where, (variant, rounds)), cell in scores.cells.items():
        if variant == SCATTERED or where.method in BASELINES:
            continue
        row = where._asdict() | {"variant": variant, "rounds": rounds}
        row |= tables.with_interval("score", cell.estimate)
        curve = {v[1]: c for (w, v), c in scores.cells.items() if (w, v[0]) == (where, SCATTERED)}
        if main := curve.get(rounds or min(curve, default=0)):
            own, same = scores.items.loc[cell.rows], scores.items.loc[main.rows]
            same = same[same["demonstration"].isin(own["demonstration"])]
            row |= tables.with_interval("change", score(own) - score(same))
        if nearest := scores.cells.get((where._replace(method=NEIGHBOUR), (variant, rounds))):
            row |= tables.with_interval(NEIGHBOUR, nearest.estimate)
        table.append(row)
    return pd.DataFrame(table).rename(columns={"method": "mode"})


def confusions(items: pd.DataFrame, most: int = 5) -> pd.DataFrame:
    """The labels most often taken for one another, in all answers of the main condition."""
    found = []
    for _, rows in groups(of_models(items), "model", "dataset"):
        # Only an answer that is one label has a position.
        wrong = rows[(rows["variant"] == SCATTERED) & rows["position"].notna()]
        wrong = wrong[(wrong["status"] == OK) & (wrong["correct"] == 0)]
        pair = ["model", "dataset", "gold", "prediction"]
        counts = wrong.drop_duplicates([*pair, "item"]).groupby(pair).size()
        found.append(counts.nlargest(most).rename("items").reset_index())
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame()


def show_examples(
    items: pd.DataFrame, prompt: Callable[[str], str], notes: list[dict[str, Any]]
) -> None:
    """The shortest prompts of the first run: an item that was answered rightly, and one wrongly.

    `prompt` gives the text of a row's prompt. Results that hold none have an example in `notes`.
    """
    if "prompt" not in items:
        for note in notes[:1]:
            show.prompt(note["prompt"], next((r["output"] for r in note["rows"]), None) or "")
            show.table(marked(note["rows"]), "Its answers")
        return
    rows = items[items["variant"].eq(SCATTERED) & items["prompt"].notna()].dropna(subset="output")
    for column in ("model", "dataset", "rounds", "demonstration"):
        rows = rows[rows[column].isin(rows[column][:1])]
    last = rows[rows["mode"].isin(rows["mode"][-1:])]
    for outcome, found in (("right", last["correct"] > 0), ("wrong", last["correct"] == 0)):
        for row in last[found][:1].to_dict("records"):
            title = f"A {outcome} answer of {row['model']} on {row['dataset']} ({row['mode']})"
            show.prompt(prompt(row["prompt"]), row["output"], title)
            same = rows[rows["item"] == row["item"]]
            show.table(marked(same.to_dict("records")), "The same item in each mode")


def marked(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A few item rows, for a reader."""
    table = pd.DataFrame(rows, columns=["mode", "output", "gold", "status", "correct"])
    return table.assign(correct=table["correct"].astype("Int64"))
