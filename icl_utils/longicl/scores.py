"""The benchmarks' own metrics, the rows of summary.csv, and the thesis's scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.evidence import stats
from icl_utils.evidence.metrics import Measure
from icl_utils.evidence.rows import DOES_NOT_FIT, INVALID, OK, complete
from icl_utils.evidence.scoring import score_rows
from icl_utils.evidence.stats import Estimate
from icl_utils.fewshot.baselines import BASELINES
from icl_utils.longicl.benchmark import SCATTERED

CONDITION = ["model", "dataset", "variant", "rounds", "mode"]
METRICS = ["accuracy", "F1"]
_TEXTS = ["prompt", "input", "output", "gold", "prediction"]  # slow to copy, and of no use here
_SUMMARY = [*CONDITION, "examples", "capped", "tokens", "metric", "value", "low", "high", "n"]


def groups(items: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Like `groupby`, in the order of the run, and also when nothing was run."""
    return iter(items.groupby(list(columns), sort=False) if len(items) else ())


def of_models(items: pd.DataFrame) -> pd.DataFrame:
    return items[~items["mode"].isin(BASELINES)] if len(items) else items


def score(rows: pd.DataFrame) -> Estimate:
    """The benchmark's own metric, over the items that got an answer."""
    rows = answered(rows)
    if (rows["metric"] == "F1").any():
        return stats.micro_f1(rows, "correct", "predicted", "expected")
    return stats.mean(rows, "correct")


def summary(items: pd.DataFrame) -> pd.DataFrame:
    """For each condition: its score, and the percentage of each status other than `ok`."""
    items = complete(items.drop(columns=_TEXTS, errors="ignore"), *_SUMMARY[:9])
    trials = items.groupby(CONDITION[:-1])["tokens"]
    # A baseline has no prompt, and is plotted at the length of the model's.
    items["tokens"] = items["tokens"].mask(items["mode"].isin(BASELINES), trials.transform("mean"))
    how = {"examples": "mean", "capped": "any", "tokens": "mean", "metric": "first"}
    about = items.groupby(CONDITION, as_index=False).agg(how).round().astype({"examples": int})
    statuses = dict.fromkeys([INVALID, DOES_NOT_FIT, *items["status"][items["status"] != OK]])
    found = []
    for status in (None, *statuses):
        metric = _share(status) if status else score
        rows = score_rows(items, ("variant", "rounds"), metric, {}, method="mode")[1]
        table = (
            pd.DataFrame(rows, columns=[*CONDITION, *_SUMMARY[-4:]]).merge(about)
            if rows
            else about[:0]
        )
        found.append(table.assign(metric=status) if status else table)
    return pd.concat(found, ignore_index=True).reindex(columns=_SUMMARY)


def _share(status: str) -> Measure:
    def share(rows: pd.DataFrame, _: Any) -> Estimate:
        rows = answered(rows) if status == INVALID else rows
        return stats.mean(rows.assign(hit=rows["status"] == status), "hit")

    return Measure(status, share, reads=("status",))


def scored(summary: pd.DataFrame, *variants: str) -> pd.DataFrame:
    """The conditions that have a score: one that does not fit is left out, not drawn at zero."""
    return summary[
        summary["metric"].isin(METRICS) & summary["variant"].isin(variants) & (summary["n"] > 0)
    ]


def published(variant: str = SCATTERED) -> pd.DataFrame:
    """The thesis's scores (Li 2024, tables 4.4 to 4.10), all by free generation.

    The variant "supervised" has the best trained system on each dataset.
    """
    table = pd.read_csv(Path(__file__).with_name("published.csv"))
    return table[table["variant"] == variant]


def answered(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["status"].isin([OK, INVALID])]
