"""How good are the labels that `predict` gives with the defaults, from a few hundred rows?

python benchmarks/labelling.py files WORK --data DATA
python benchmarks/labelling.py run WORK [--only NAME] [--no-prompts]
python benchmarks/labelling_setfit.py WORK
python benchmarks/labelling.py table WORK

Seconds are CPU time, so set OMP_NUM_THREADS=1. A step skips the datasets that it has finished.
--no-prompts is a quick first look. A full run then reuses its stored states, and adds its seconds.
"""

import argparse
import json
import shutil
import subprocess
import sys
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

from icl_utils import load_dataset
from icl_utils.compare import load_labeller, rank
from icl_utils.report.scores import Scores
from icl_utils.results import read_results

HELD_OUT = 1000
SINGLES = ("regression", "encoder", "states")
PROMISES = (0.9, 0.95)
# The rows of each dataset, and each label's share of them. None is an equal share for all.
# This list was fixed before any setting was tuned. Never tune on the rows of new.csv.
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


def run(folder: Path, prompts: bool) -> None:
    out, new, result = folder / "out", folder / "new.csv", folder / "ours.json"
    earlier = json.loads(result.read_text()) if result.exists() else {}
    if earlier.get("prompt") or (earlier and not prompts):
        return
    # Only answers whose time was counted are reused.
    shutil.rmtree(out, ignore_errors=True)
    if earlier:
        shutil.copytree(folder / "store", out / "store")
    compare = ["run", "compare", "-p", "datasets", folder / "labelled.csv", "--out", out]
    compare += ["--no-book"] if prompts else ["--no-book", "-p", "lengths", "[]"]
    seconds = (
        icl_book(*compare),
        icl_book("predict", new, "--to", folder / "best.csv", "--out", out),
    )
    seconds = np.add(seconds, earlier.get("seconds", 0)).tolist()
    shutil.copytree(out / "store", folder / "store", dirs_exist_ok=True)
    texts, best = pd.read_csv(new)["text"], load_labeller(out)
    results = read_results(out / "results/compare")
    (ranking,) = rank(Scores.of(results, ["part", "setup"], "accuracy"))
    found = {"set-up": best.name, "seconds": seconds, "reported": ranking.best.score.value}
    found["prompt"] = ranking.prompt and ranking.prompt.score.value
    found["least"] = [best.least_probability(promise) for promise in PROMISES]

    def answers(name: str) -> list[str]:
        return load_labeller(out, name)(texts)["prediction"].tolist()

    found["answers"] = earlier.get("answers") or {name: answers(name) for name in SINGLES}
    if (
        DATASETS[folder.name][1] and not earlier
    ):  # with uneven classes, weighted regressions are rivals too
        icl_book(*compare, "-p", "metric", "macro_f1")
        found["answers"] |= {f"{name}, weighted": answers(name) for name in SINGLES}
        found["for macro-F1"] = answers("best")
    result.write_text(json.dumps(earlier | found))


def calibration_error(chance: pd.Series, right: pd.Series) -> float:
    """Over ten bins of equal width, the mean gap between the stated chance and what came true."""
    gaps = (right - chance).groupby(np.minimum(chance * 10 // 1, 9)).sum()
    return gaps.abs().sum() / len(right)


def row(folder: Path) -> dict[str, object]:
    ours, best = json.loads((folder / "ours.json").read_text()), pd.read_csv(folder / "best.csv")
    gold, right = best["label"], best["label"] == best["prediction"]
    singles = {name: 100 * gold.eq(own).mean() for name, own in ours["answers"].items()}
    found = {"set-up": ours["set-up"], **singles, "predict": 100 * right.mean()}
    found["less the best single"] = found["predict"] - max(singles.values())
    found |= {
        "best set-up, on the page": ours["reported"],
        "best prompt, on the page": ours["prompt"],
    }
    answers = {"predict": best["prediction"]}
    answers["metric: macro_f1"] = ours.get("for macro-F1", best["prediction"])
    if (folder / "setfit.json").exists():
        peer = json.loads((folder / "setfit.json").read_text())
        answers["SetFit"], found["seconds, SetFit"] = peer["predictions"], peer["seconds"]
        found["SetFit"] = 100 * gold.eq(peer["predictions"]).mean()
    for name, own in answers.items():
        found[f"macro-F1, {name}"] = 100 * f1_score(gold, own, average="macro")
    found |= dict(zip(("seconds, compare", "seconds, predict"), ours["seconds"], strict=True))
    found["calibration error"] = calibration_error(best["probability"], right)
    for promise, least in zip(PROMISES, ours["least"], strict=True):
        trusted = best["probability"] >= least
        found[f"{promise}: not reviewed"] = 100 * trusted.mean()
        found[f"{promise}: their accuracy"] = 100 * right[trusted].mean()
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["files", "run", "table"])
    parser.add_argument("work", type=Path)
    parser.add_argument("--data")
    parser.add_argument("--no-prompts", action="store_true")
    parser.add_argument("--only", nargs="+", choices=DATASETS, default=list(DATASETS))
    options = parser.parse_args()
    if options.step == "files":
        write_files(options.work, options.data)
    elif options.step == "run":
        for name in options.only:
            run(options.work / name, not options.no_prompts)
    else:
        table = pd.DataFrame([row(options.work / name) for name in options.only], options.only)
        table.loc["mean"] = table.mean(numeric_only=True)
        print(table.round(3).T.to_string())
