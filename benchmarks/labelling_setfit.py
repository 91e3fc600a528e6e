"""SetFit on the files of labelling.py. It needs an environment of its own: see setfit.txt.

python benchmarks/labelling_setfit.py WORK [--steps N] [--bfloat16]
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import pandas as pd
import torch
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def measure(folder: Path, steps: int, bfloat16: bool) -> dict[str, object]:
    labelled, new = (pd.read_csv(folder / f"{name}.csv") for name in ("labelled", "new"))
    start = process_time()
    model = SetFitModel.from_pretrained(ENCODER)
    with TemporaryDirectory() as scratch:
        # The paper's 20 pairs of each kind for each text. The library's default is every pair.
        arguments = TrainingArguments(
            scratch, num_iterations=20, max_steps=steps, save_strategy="no", report_to="none"
        )
        trainer = Trainer(model, arguments, train_dataset=Dataset.from_pandas(labelled))
        # Cached casts would hide each step's new weights from the next.
        with torch.autocast("cpu", enabled=bfloat16, cache_enabled=False):
            trainer.train_embeddings(labelled["text"].tolist(), labelled["label"].tolist())
        trainer.train_classifier(labelled["text"].tolist(), labelled["label"].tolist())
    predictions = list(map(str, model.predict(new["text"].tolist())))
    return {"predictions": predictions, "seconds": process_time() - start}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=-1, help="train for only so many")
    parser.add_argument("--bfloat16", action="store_true", help="twice as fast, on some CPUs")
    options = parser.parse_args()
    recipe = {"steps": options.steps, "bfloat16": options.bfloat16}
    for folder in sorted(path.parent for path in options.work.glob("*/labelled.csv")):
        result = folder / "setfit.json"
        if not (result.exists() and recipe.items() <= json.loads(result.read_text()).items()):
            result.write_text(json.dumps(recipe | measure(folder, **recipe)))
