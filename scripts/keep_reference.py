"""Keep a run of the `cpu` preset as the reference: python scripts/keep_reference.py [OUT ...]

Each model's rows go to reference/MODEL, with no text of a dataset and no path of the machine. All
that is kept there is then judged by today's notebooks, and their tables go into the package. So
with no OUT, this applies a changed test to the reference run, and needs no model.
"""

import json
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from icl_utils.report.reference import FOLDER
from icl_utils.results import Results, find_results, prompts, read_results, write_results
from icl_utils.results.files import FORMAT
from icl_utils.results.spreadsheets import to_csv
from icl_utils.runner.execute import execute
from icl_utils.runner.presets import Execution
from icl_utils.runner.project import CHAPTERS

ROOT = Path(__file__).resolve().parents[1]
KEPT = ROOT / "reference"
_TEXTS = ["input", "question", "gold_answers", "answers"]
_NOTES = ("notice", "unable", "natural", "orders", "own state")  # the others quote prompts
_ENTITY = re.compile(r"\[.*\]")


def without_texts(items: pd.DataFrame) -> pd.DataFrame:
    items = items.drop(columns=prompts.columns(items))
    items = items.assign(**{name: "" for name in _TEXTS if name in items})
    if "output" in items:  # what is longer than a label may repeat the prompt
        long = items["output"].str.strip().str.contains(r"[\s\[]", na=False)
        items["output"] = items["output"].mask(long, "…")
    for name in ("gold", "prediction"):
        items[name] = items[name].str.replace(_ENTITY, "[X]", regex=True)
    if "scores" in items:  # the kernel is exact to 1e-3
        items["scores"] = items["scores"].map(lambda s: np.round(s, 3), na_action="ignore")
    return items


def keep(results: Results, model: str) -> None:
    """Its rows of other datasets stay, so that the reference can be run a part at a time."""
    (run,) = results.runs
    parameters = run["parameters"] | {"models": [model], "data_dir": None, "out_dir": None}
    own = Results(
        results.chapter,
        without_texts(results.items[results.items.model == model]),
        models={model: results.models[model]},
        runs=[run | {"parameters": parameters}],
        noted=[n for n in results.noted if n["model"] == model and n["name"] in _NOTES],
    )
    new, datasets = set(own.items.dataset), results.datasets
    folder = KEPT / Path(model).name / "results" / own.chapter
    if folder.is_dir() and set((old := read_results(folder)).datasets) - new:
        if old.models[model]["revision"] != own.models[model]["revision"]:
            sys.exit(f"{folder} is of other weights. Delete it, and run every dataset.")
        own.items = pd.concat([old.items[~old.items.dataset.isin(new)], own.items])
        own.noted = [note for note in old.noted if note["dataset"] not in new] + own.noted
        own.runs = [each for each in old.runs if each["started"] != run["started"]] + own.runs
        datasets = old.datasets | datasets
    own.datasets = {name: datasets[name] for name in own.items.dataset.unique()}
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as out:
        write_results(own, Path(out))
        for name in ("run.json", "notes.json", "summary.csv", "claims.csv"):
            (folder / name).write_bytes(Path(out, "results", own.chapter, name).read_bytes())
    own.items.to_parquet(
        folder / "items.parquet", index=False, compression="zstd", compression_level=19
    )


def kept_runs(chapter: str) -> list[str]:
    """In the preset's order of models."""
    preset = yaml.safe_load((ROOT / "parameters" / "cpu" / f"{chapter}.yml").read_bytes())
    folders = [KEPT / Path(model).name for model in preset["models"]]
    return [str(folder) for folder in folders if find_results(folder, chapter)]


def judge(chapter: str) -> None:
    with TemporaryDirectory() as out:
        given = {"saved_results": kept_runs(chapter), "out_dir": out}
        notebook = ROOT / "notebooks" / f"{chapter}.ipynb"
        execute(Execution(chapter, notebook, given), quiet=True)
        results = read_results(Path(out, "results", chapter))
    folder = FOLDER / chapter
    for name, table in (("summary", results.summary), ("claims", results.claims)):
        (folder / f"{name}.csv").write_bytes(to_csv(table.round(4)).encode())
    # These say which columns name a condition, and which metrics a report shows beside its own.
    earlier = json.loads((folder / "run.json").read_bytes())
    run = {key: earlier[key] for key in ("conditions", "metrics")} | {
        "format_version": FORMAT,
        "datasets": {name: {"origin": data["origin"]} for name, data in results.datasets.items()},
    }
    (folder / "run.json").write_text(json.dumps(run, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    outs = list(map(Path, sys.argv[1:]))
    for name in (*CHAPTERS, "mechanism"):
        found = [read_results(folder) for out in outs if (folder := find_results(out, name))]
        for part in found:
            for each in part.models.keys() - part.failed.keys():
                keep(part, each)
        if name in CHAPTERS and (found or not outs):  # only published claims stand in every report
            print(f"Judging {name}")
            judge(name)
