"""The project's own run of the `cpu` preset, which every report shows beside its results."""

import json
from functools import cache
from pathlib import Path

import pandas as pd

from icl_utils.report import tables
from icl_utils.report.claims import CLAIMS
from icl_utils.results import Results
from icl_utils.results.record import COLUMNS
from icl_utils.results.spreadsheets import read_claims, read_csv

FOLDER = Path(__file__).with_name("reference_run")
_claims = cache(read_claims)  # every claim of a page asks


def claims(key: str) -> pd.DataFrame:
    """The reference verdicts on one claim."""
    path = FOLDER / CLAIMS.get(key, {}).get("chapter", "") / "claims.csv"
    table = _claims(path) if path.is_file() else pd.DataFrame(columns=COLUMNS)
    return table[table.key == key]


def run(study: str) -> Results | None:
    """The reference run's verdicts and models."""
    if not (path := FOLDER / study / "claims.csv").is_file():
        return None
    models = read_csv(FOLDER / study / "summary.csv").model.dropna().unique()
    judged = read_claims(path)
    return Results(study, claims=judged, models={m: {} for m in models if m in set(judged.model)})


def beside(results: Results, study: str) -> pd.DataFrame:
    """Columns for each model, and a row for each score that this run shares with the reference."""
    if not (FOLDER / study).is_dir():
        return pd.DataFrame()
    reference = read_csv(FOLDER / study / "summary.csv")
    run = json.loads((FOLDER / study / "run.json").read_bytes())
    theirs = run["datasets"]
    # A user's file may bear a benchmark's name.
    same = [
        n for n, d in results.datasets.items() if d["origin"] == theirs.get(n, {}).get("origin")
    ]
    keys = ["dataset", *run["conditions"], "metric"]
    own, reference = (
        table[table.dataset.isin(same) & table.metric.isin(run["metrics"])].reindex(
            columns=[*keys, "model", "value", "low", "high"]
        )
        for table in (results.summary, reference.assign(model=reference.model + " (reference)"))
    )
    if own.empty or reference.empty:
        return pd.DataFrame()
    both = pd.merge(*(_by_model(table, keys) for table in (own, reference)), on=keys)
    return both.dropna(axis="columns", how="all")


def _by_model(summary: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return tables.wide(summary, keys, "model").astype(object)
