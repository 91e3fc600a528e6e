"""How good are the labels that `predict` gives with the defaults, from a few hundred rows?

    python benchmarks/labelling.py files WORK --data DATA
"""

import argparse
from pathlib import Path

import pandas as pd

from icl_utils import load_dataset

HELD_OUT = 1000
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["files"])
    parser.add_argument("work", type=Path)
    parser.add_argument("--data")
    options = parser.parse_args()
    write_files(options.work, options.data)
