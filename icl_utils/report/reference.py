"""The project's own run of the `cpu` preset, which every report shows beside its results."""

import json
from pathlib import Path

import pandas as pd

from icl_utils.report.claims import CLAIMS, COLUMNS
from icl_utils.report.results import Results, read_claims, read_csv
from icl_utils.report.stats import interval

FOLDER = Path(__file__).with_name("reference_run")

# The columns of the five summaries that say what was run. The others say what came of it.
_CONDITIONS = [
    *("dataset", "setting", "variant", "kind", "order", "length", "share", "rounds", "mode"),
    *("method", "shots", "drafts", "level", "metric"),
]
_SCORES = ["macro_f1", "exact", "accuracy", "F1"]


def claims(key: str) -> pd.DataFrame:
    """The reference verdicts on one claim."""
    path = FOLDER / CLAIMS[key]["chapter"] / "claims.csv"
    table = read_claims(path) if path.is_file() else pd.DataFrame(columns=COLUMNS)
    return table[table.key == key]


def beside(results: Results, study: str) -> pd.DataFrame:
    """A column a model, and a row for each score that this run and the reference both have."""
    if not (FOLDER / study).is_dir():
        return pd.DataFrame()
    reference = read_csv(FOLDER / study / "summary.csv")
    theirs = json.loads((FOLDER / study / "run.json").read_bytes())["datasets"]
    # A user's file may bear a benchmark's name.
    same = [
        n for n, d in results.datasets.items() if d["origin"] == theirs.get(n, {}).get("origin")
    ]
    keys = [key for key in _CONDITIONS if key in reference]
    own, reference = (
        table[table.dataset.isin(same) & table.metric.isin(_SCORES)].reindex(
            columns=[*keys, "model", "value", "low", "high"]
        )
        for table in (results.summary, reference.assign(model=reference.model + " (reference)"))
    )
    if own.empty or reference.empty:
        return pd.DataFrame()
    both = pd.merge(_by_model(own, keys), _by_model(reference, keys), on=keys)
    return both.dropna(axis="columns", how="all")


def _by_model(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    rows: dict[tuple[object, ...], dict[str, object]] = {}
    for row in summary.astype({"value": float, "low": float, "high": float}).to_dict("records"):
        condition = {key: None if pd.isna(row[key]) else row[key] for key in keys}
        shown = interval(row["value"], row["low"], row["high"], ".1f")
        rows.setdefault(tuple(condition.values()), condition)[row["model"]] = shown
    return pd.DataFrame(rows.values(), dtype=object)
