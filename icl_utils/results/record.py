"""What a chapter's run has found: its rows, its summary, its claims, and what made them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from icl_utils.evidence.rows import RAW
from icl_utils.evidence.scores import POOLED
from icl_utils.evidence.verdicts import NOT_TESTED, survive_holm
from icl_utils.results import prompts
from icl_utils.results.prompts import Parts

SUMMARY_COLUMNS = ["model", "dataset", "metric", "value", "low", "high", "n"]
COLUMNS = [
    *("claim", "source", "published", "measured", "low", "high", "verdict"),
    *("model", "dataset", "method", "key", "test", "evidence", "note"),
    *("reason", "parts", "headline", "more", "unit", "p", "holm"),
]
TEXT_COLUMNS = ["source", "published", "unit", *COLUMNS[6:-5]]


@dataclass
class Results:
    chapter: str
    items: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["model", "dataset"]))
    summary: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=SUMMARY_COLUMNS))
    claims: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    runs: list[dict[str, Any]] = field(default_factory=list)  # parameters, versions and times
    findings: list[str] = field(default_factory=list)
    noted: list[dict[str, Any]] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # the cause, by model
    unavailable: list[str] = field(default_factory=list)  # datasets that could not be had
    answer: str = ""  # to the chapter's question, in one plain sentence
    rests_on: list[str] = field(default_factory=list)  # the claims that the answer follows from
    prompts: Parts = field(default_factory=dict)
    # The rows of `items` that each claim was judged on. Not saved: a page judges them again.
    behind: dict[str, pd.Index] = field(default_factory=dict)

    def prompt(self, prompt: str) -> str:
        """The whole text of a row's `prompt`."""
        return prompts.rebuilt(prompt, self.prompts)

    def notes(self, name: str) -> list[dict[str, Any]]:
        """What the runs noted under `name`, each with its `model` and `dataset`."""
        return [
            note["value"] | {"model": note["model"], "dataset": note["dataset"]}
            for note in self.noted
            if note["name"] == name
        ]

    @property
    def parameters(self) -> dict[str, Any]:
        """The run's. Of several runs: the last one's, with each list holding every run's values."""
        found: dict[str, Any] = {}
        for name, value in (pair for run in self.runs for pair in run["parameters"].items()):
            if isinstance(value, list) and isinstance(earlier := found.get(name), list):
                value = earlier + [entry for entry in value if entry not in earlier]
            found[name] = value
        return found

    @property
    def samples(self) -> set[str]:
        return {name for name, data in self.datasets.items() if data.get("origin") == "sample"}


def summary_table(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    conditions = [column for column in table if column not in SUMMARY_COLUMNS]
    return table.reindex(columns=[*SUMMARY_COLUMNS[:2], *conditions, *SUMMARY_COLUMNS[2:]])


def completed(table: pd.DataFrame) -> pd.DataFrame:
    """With every column, and `headline` on one row for each claim and model.

    That is of a method which the rows already mark so, or else of the paper's, or else the first.
    """
    table = table.reindex(columns=COLUMNS).astype(dict.fromkeys(TEXT_COLUMNS, object))
    table = table.fillna(dict.fromkeys(TEXT_COLUMNS, "")).reset_index(drop=True)
    rows = leading(table)
    rank = 2 * rows["headline"].ne(True) + rows["method"].ne(RAW)
    first = rows.loc[rank.sort_values(kind="stable").index].drop_duplicates(["key", "model"])
    table["headline"] = table.index.isin(first.index)
    tests = table["p"][table["headline"] & table["verdict"].ne(NOT_TESTED)]
    return table.assign(holm=table.index.isin(tests.index[survive_holm(tests.to_numpy(float))]))


def leading(claims: pd.DataFrame) -> pd.DataFrame:
    """A row for each claim, model and method: the mean over datasets, or else the first tested."""
    is_mean = claims["dataset"].astype(str).str.startswith(POOLED)
    rank = 2 * claims["verdict"].eq(NOT_TESTED) + ~is_mean
    ranked = claims.loc[rank.sort_values(kind="stable").index]
    return ranked.drop_duplicates(["key", "model", "method"]).sort_index()


def by_the_paper(claims: pd.DataFrame) -> pd.DataFrame:
    """For each headline, the verdict by the paper's method. It may be the headline itself."""
    rows = leading(claims)
    rows = rows[rows["headline"] | (rows["method"].eq(RAW) & rows["source"].ne(""))]
    return rows.sort_values("headline", kind="stable").drop_duplicates(["key", "model"])
