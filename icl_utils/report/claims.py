"""The published claims, and how a verdict on one is reached. The claims are in claims.csv."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, isnan
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.report.stats import Estimate

HOLDS, FAILS, INCONCLUSIVE, NOT_TESTED = "holds", "fails", "inconclusive", "not tested"
LEAST_DEMONSTRATIONS = 5
COLUMNS = [
    *("claim", "source", "published", "measured", "low", "high", "verdict"),
    *("model", "dataset", "method", "key", "test", "evidence", "note"),
]

with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as _file:
    CLAIMS = {row["key"]: row for row in csv.DictReader(_file)}


@dataclass(frozen=True)
class Check:
    """That a quantity lies above one line, below another, or between them."""

    quantity: str
    estimate: Estimate
    above: float = -inf
    below: float = inf
    spec: str = ".1f"

    @property
    def outcome(self) -> str:
        found = self.estimate
        if found.demonstrations < LEAST_DEMONSTRATIONS:
            return INCONCLUSIVE
        if self.above < found.low and found.high < self.below:
            return HOLDS
        return FAILS if found.high < self.above or found.low > self.below else INCONCLUSIVE


def verdict(
    key: str,
    *checks: Check,
    model: str,
    dataset: str,
    method: str,
    unless: str = "",
    published: str | None = None,
) -> dict[str, Any]:
    """A row of claims.csv: the claim holds if every check does, and fails if any does.

    `unless` is a reason why this run cannot decide the claim, whatever the checks say.
    """
    deciding = min(checks, key=lambda check: [FAILS, INCONCLUSIVE, HOLDS].index(check.outcome))
    found, note = deciding.estimate, unless
    if not note and 0 < found.demonstrations < LEAST_DEMONSTRATIONS:
        note = (
            f"A verdict needs {LEAST_DEMONSTRATIONS} independent demonstrations; "
            f"this has {found.demonstrations}."
        )
    if not note and isnan(found.value):
        cause = "one side never varies" if found.n else "this run has no items for it"
        note = f"“{deciding.quantity}” is undefined: {cause}."
    return not_tested(key, note, model=model, dataset=dataset, method=method) | {
        "published": published or CLAIMS[key]["published"],
        "measured": found.value,
        "low": found.low,
        "high": found.high,
        "verdict": INCONCLUSIVE if unless else deciding.outcome,
        "evidence": "; ".join(f"{c.quantity}: {c.estimate:{c.spec}}" for c in checks),
    }


def not_tested(
    key: str, reason: str, *, model: str = "", dataset: str = "", method: str = ""
) -> dict[str, Any]:
    row = {"model": model, "dataset": dataset, "method": method, "evidence": "", "note": reason}
    return CLAIMS[key] | row | {"verdict": NOT_TESTED}


def claims_table(
    chapter: str, rows: Iterable[dict[str, Any]], samples: set[str], reasons: dict[str, str]
) -> pd.DataFrame:
    """Every claim of a chapter, in order, with `not tested` where `rows` give no verdict.

    `samples` names the built-in datasets, and `reasons` says, by model, what it could not run.
    """
    table = []
    for row in rows:
        if row["verdict"] != NOT_TESTED and any(name in row["dataset"] for name in samples):
            row = row | {"verdict": NOT_TESTED, "note": "A built-in sample cannot decide a claim."}
        table.append(row)
    keys = [key for key, claim in CLAIMS.items() if claim["chapter"] == chapter]
    for key in keys:
        judged = {row["model"] for row in table if row["key"] == key}
        table += [not_tested(key, why, model=m) for m, why in reasons.items() if m not in judged]
        if not judged and not reasons:
            table.append(not_tested(key, "This run does not include the experiment."))
    return pd.DataFrame(sorted(table, key=lambda row: keys.index(row["key"])), columns=COLUMNS)
