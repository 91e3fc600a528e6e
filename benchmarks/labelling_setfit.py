"""SetFit on the files of labelling.py. It needs an environment of its own: see setfit.txt.

python benchmarks/labelling_setfit.py WORK [--steps N]
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def measure(folder: Path, steps: int) -> dict[str, object]:
    labelled, new = (pd.read_csv(folder / f"{name}.csv") for name in ("labelled", "new"))
    start = process_time()
    model = SetFitModel.from_pretrained(ENCODER)
    with TemporaryDirectory() as scratch:
        # The paper's 20 pairs of each kind for each text. The library's default is every pair.
        arguments = TrainingArguments(
            scratch, num_iterations=20, max_steps=steps, save_strategy="no", report_to="none"
        )
        Trainer(model, arguments, train_dataset=Dataset.from_pandas(labelled)).train()
    predictions = list(map(str, model.predict(new["text"].tolist())))
    return {"predictions": predictions, "seconds": process_time() - start, "steps": steps}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=-1, help="stop early, after so many")
    options = parser.parse_args()
    for folder in sorted(path.parent for path in options.work.glob("*/labelled.csv")):
        if not (result := folder / "setfit.json").exists():
            result.write_text(json.dumps(measure(folder, options.steps)))
