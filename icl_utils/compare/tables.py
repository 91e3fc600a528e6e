"""The tables of a comparison."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.compare.ranking import Ranking, Standing, entries
from icl_utils.compare.setups import FACTORS
from icl_utils.evidence import stats
from icl_utils.evidence.rows import answered
from icl_utils.evidence.scores import Scores
from icl_utils.evidence.stats import Estimate
from icl_utils.report.tables import with_interval

_WORDINGS = {"template": "template", "instruction": "instruction", "words": "label_words"}


def standings(ranking: Ranking) -> pd.DataFrame:
    """The best set-up, the others in the order of the choosing half, and then the baselines."""
    remarks = dict.fromkeys(ranking.setups, "worse") | dict.fromkeys(ranking.tied, "tied")
    remarks[ranking.best] = "best"
    remarks[ranking.cheapest] += ", cheapest" * bool(ranking.tied)
    return pd.DataFrame(
        {"set-up": entry.name, "standing": remarks.get(entry, "baseline")}
        | {"choosing half": ranking.chosen_on(entry).value}
        | with_interval("reporting half", entry.score)
        | with_interval(
            "less the best", Estimate() if entry is ranking.best else ranking.gap(entry)
        )
        | {"texts": entry.rows["item"].nunique()}
        | {"tokens a query": np.round(entry.rows["tokens"].mean())}
        for entry in (*ranking.setups, *ranking.baselines)
    )


def wordings(items: pd.DataFrame) -> pd.DataFrame:
    """What each numbered part of a set-up's name stands for."""
    found = {}
    for row in items.drop_duplicates("setup").to_dict("records"):
        for part in row["setup"].split("/")[:-2]:
            column = _WORDINGS[part.rstrip("0123456789")]
            text = row[column].replace("\n", "\\n") or "(none)"
            if column == "label_words":
                pairs = json.loads(row[column]).items()
                text = ", ".join(f"{a} → {b}" for a, b in pairs) or "(as in the data)"
            found[part] = text
    return pd.DataFrame(sorted(found.items()), columns=["name", "stands for"])


def effects(scores: Scores, dataset: str) -> pd.DataFrame:
    """What changing one factor does: the mean over all pairs of set-ups that differ only in it."""
    setups = [(_levels(e), e) for e in entries(scores, dataset).values() if e.is_prompt]
    differences: dict[tuple[str, Any, Any], list[Estimate]] = defaultdict(list)
    for (a, first), (b, second) in combinations(setups, 2):
        if len(changed := list(_changes(a, b))) == 1:
            factor, old, new = changed[0]
            if (factor, new, old) in differences:
                old, new, first, second = new, old, second, first
            differences[factor, old, new].append(second.score - first.score)
    rows = [
        {"factor": factor, "from": old, "to": new, "pairs": len(found)}
        | with_interval("difference", stats.average(found))
        for (factor, old, new), found in differences.items()
    ]
    order = ["model", *_WORDINGS, "examples", "selection", "method"]
    return pd.DataFrame(sorted(rows, key=lambda row: order.index(str(row["factor"]))))


def spread(scores: Scores, dataset: str) -> pd.DataFrame:
    """Accuracy from one repeat to the next, and how much of that other items alone explain."""
    found = []
    for entry in entries(scores, dataset).values():
        rows = answered(entry.rows)
        right = (100.0 * (rows["gold"] == rows["prediction"])).groupby(rows["repeat"])
        if entry.is_prompt and right.ngroups > 1:
            means = right.mean()
            found.append(
                {"set-up": entry.name, "lowest": means.min(), "mean": means.mean()}
                | {"highest": means.max(), "standard deviation": means.std()}
                | {"from items alone": np.sqrt((right.var() / right.size()).mean())}
            )
    return pd.DataFrame(found).round(9)  # or equal scores deviate by 1e-15


def recalls(ranking: Ranking) -> pd.DataFrame:
    """How often the best set-up finds each label, from the worst, and what it says instead."""
    found, answers = [], ranking.answers(ranking.best)
    for label, rows in answers.assign(right=answers["gold"] == answers["prediction"]).groupby(
        "gold"
    ):
        wrong = rows["prediction"][~rows["right"]].value_counts().head(3)
        instead = ", ".join(f"{other or 'no label'} ({count})" for other, count in wrong.items())
        recall = with_interval("recall", stats.mean(rows.assign(demonstration=0), "right"))
        found.append({"label": label, "texts": len(rows)} | recall | {"taken for": instead})
    return pd.DataFrame(found).sort_values("recall", kind="stable")


def confident_errors(ranking: Ranking) -> pd.DataFrame:
    """The best set-up's errors, the surest first."""
    rows = ranking.answers(ranking.best).query("gold != prediction")
    rows = rows.sort_values("probability", ascending=False, kind="stable")
    columns = ["input", "gold", "prediction", "probability"]
    return rows[columns].rename(columns={"input": "text", "gold": "your label"})


def _levels(entry: Standing) -> dict[str, Any]:
    row = entry.rows[[*FACTORS, "method"]].iloc[0]
    levels = {part.rstrip("0123456789"): part for part in entry.setup.split("/")[:-2]}
    model = entry.name.removesuffix(entry.setup).rstrip("/") or Path(entry.model).name
    examples = int(row["length"]), row["selection"]
    return levels | {"model": model, "examples": examples, "method": row["method"]}


def _changes(a: dict[str, Any], b: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """More examples are told apart by how they are chosen. Having none goes with every way."""
    for factor in a.keys() | b.keys():
        if factor != "examples" and a.get(factor) != b.get(factor):
            yield factor, a.get(factor), b.get(factor)
    (few, one), (many, other) = a["examples"], b["examples"]
    if few != many:
        yield "examples", f"{few} {one}" if few else "0", f"{many} {other}" if many else "0"
    if few and many and one != other:
        yield "selection", one, other
