"""How good are the labels that `predict` gives with the defaults, from a few hundred rows?

python benchmarks/labelling.py files WORK --data DATA
python benchmarks/labelling.py run WORK [--only NAME]
python benchmarks/labelling_setfit.py WORK
python benchmarks/labelling.py table WORK

Seconds are CPU time, so set OMP_NUM_THREADS=1.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from icl_utils import load_dataset
from icl_utils.compare import load_labeller

HELD_OUT = 1000
SINGLES = ("regression", "encoder", "states")
PROMISE = 0.9
# The rows of each dataset, and each label's share of them. None is an equal share for all.
# This list was fixed before any setting was tuned, and no setting was tuned on these datasets.
DATASETS: dict[str, tuple[int, dict[str, float] | None]] = {
    "banking77": (385, None),
    "sst2": (300, None),
    "ag_news": (200, None),
    "cr": (300, {"positive": 0.8, "negative": 0.2}),
    "goemotions": (
        400,
        {"neutral": 0.6, "admiration": 0.15, "gratitude": 0.1, "anger": 0.1, "sadness": 0.05},
    ),
}


def write_files(work: Path, data_dir: str | None) -> None:
    """For each dataset, the user's labelled file and other rows in the same shares."""
    for name, (size, shares) in DATASETS.items():
        data = load_dataset(name, data_dir)
        rows = pd.DataFrame(data.train + data.test).drop_duplicates("text")
        rows = rows.sample(frac=1, random_state=0)
        shares = shares or dict.fromkeys(data.labels, 1 / len(data.labels))
        place, share = rows.groupby("label").cumcount(), rows["label"].map(shares)
        given, held = (share * size).round(), (share * HELD_OUT).round()
        (work / name).mkdir(parents=True, exist_ok=True)
        rows[place < given].to_csv(work / name / "labelled.csv", index=False)
        rows[(place >= given) & (place < given + held)].to_csv(work / name / "new.csv", index=False)


def icl_book(*arguments: object) -> float:
    """Run the command as a user does, and give its CPU seconds."""
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    subprocess.run([Path(sys.executable).with_name("icl-book"), *map(str, arguments)], check=True)
    return sum(getrusage(RUSAGE_CHILDREN)[:2]) - before


def run(folder: Path) -> None:
    out, new = folder / "out", folder / "new.csv"
    given = ["-p", "datasets", folder / "labelled.csv", "--out", out, "--no-book"]
    seconds = icl_book("run", "compare", *given)
    seconds += icl_book(
        "predict", new, "--to", folder / "best.csv", "--out", out, "--accuracy", PROMISE
    )
    texts = pd.read_csv(new)["text"]
    singles = {name: load_labeller(out, name)(texts)["prediction"].tolist() for name in SINGLES}
    found = {"set-up": load_labeller(out).name, "seconds": seconds, "singles": singles}
    (folder / "ours.json").write_text(json.dumps(found))


def calibration_error(chance: pd.Series, right: pd.Series) -> float:
    """Over ten bins of equal width, the mean gap between the stated chance and what came true."""
    gaps = (right - chance).groupby(np.minimum(chance * 10 // 1, 9)).sum()
    return gaps.abs().sum() / len(right)


def row(folder: Path) -> dict[str, object]:
    ours, peer = (json.loads((folder / f"{name}.json").read_text()) for name in ("ours", "setfit"))
    best = pd.read_csv(folder / "best.csv")
    answers = ours["singles"] | {"predict": best["prediction"], "SetFit": peer["predictions"]}
    right, trusted = best["label"] == best["prediction"], best["review"] == "no"
    return (
        {"set-up": ours["set-up"]}
        | {name: 100 * best["label"].eq(own).mean() for name, own in answers.items()}
        | {
            f"{name}, macro-F1": 100 * f1_score(best["label"], answers[name], average="macro")
            for name in ("predict", "SetFit")
        }
        | {"seconds": ours["seconds"], "SetFit's seconds": peer["seconds"]}
        | {"calibration error": calibration_error(best["probability"], right)}
        | {"not reviewed": 100 * trusted.mean(), "their accuracy": 100 * right[trusted].mean()}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["files", "run", "table"])
    parser.add_argument("work", type=Path)
    parser.add_argument("--data")
    parser.add_argument("--only", nargs="+", choices=DATASETS, default=list(DATASETS))
    options = parser.parse_args()
    if options.step == "files":
        write_files(options.work, options.data)
    elif options.step == "run":
        for name in options.only:
            run(options.work / name)
    else:
        table = pd.DataFrame([row(options.work / name) for name in options.only], options.only)
        table.loc["mean"] = table.mean(numeric_only=True)
        print(table.round(3).T.to_string())
