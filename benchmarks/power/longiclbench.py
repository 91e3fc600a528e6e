"""Published: the first dataset has LLaMA-2-7B-32K's curve on BANKING77, grouping costs 20.3 points,
grouped answers are right mostly at the end, a recurrent model scores 0, and the other datasets
have Qwen-1.5's scores at one round.

With no effect, every score is 40.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.longicl.scores import published
from icl_utils.results import Results

# SemEval-2010 stands in for TacRED.
DATASETS = {"goemotions": ("GoEmotions", 28), "banking77": ("BANKING77", 77)}
DATASETS |= {"tacred": ("TacRED", 41), "semeval2010": ("TacRED", 9), "few_nerd": ("Few-NERD", 66)}
DATASETS |= {"dialogre": ("DialogRE", 36), "discovery": ("Discovery", 174)}
THEIRS = published().set_index(["model", "dataset", "rounds"]).sort_index()
_NOISE = 0.3  # between demonstrations, in log-odds: 7 points at a score of 50
_TEST_SET = 2000


def world(p: SimpleNamespace, real: bool, random: Any) -> Results:
    frames = []
    for key in p.datasets:
        name, labels = DATASETS[key]
        own = p.per_dataset.get({"semeval2010": "SemEval-2010"}.get(key, name), {})
        shape = max(p.repeats, own.get("least_repeats", 1)), p.test_size
        items = random.integers(_TEST_SET, size=shape)
        ease = random.normal(size=_TEST_SET)[items]
        position = (items + random.integers(labels, size=(shape[0], 1))) % labels / labels
        for model, variant, rounds, share in _conditions(p, key, own.get("rounds", p.rounds)):
            late = 2 * position if variant == "grouped" else 1
            skill = np.clip(share * late if real else 0.4, 1e-9, 0.99)
            odds = np.log(skill / (1 - skill)) + random.normal(0, _NOISE, (shape[0], 1))
            # Half of the luck of an answer belongs to its item.
            correct = odds > 1.7 * (ease + random.normal(size=shape)) / np.sqrt(2)
            wrong = (items + random.integers(1, labels, shape)) % labels
            columns = {"item": items, "gold": items % labels, "position": position}
            columns["prediction"] = np.where(correct, items % labels, wrong)
            columns = {column: values.ravel() for column, values in columns.items()}
            columns |= {"repeat": np.arange(shape[0]).repeat(shape[1]), "correct": correct.ravel()}
            columns |= {"model": model, "dataset": name, "variant": variant, "rounds": rounds}
            tokens = THEIRS.tokens["Qwen-1.5-7B-base", name, 1]
            frames.append(pd.DataFrame(columns | {"tokens": tokens}))
    fixed = {"mode": "free", "status": "ok", "metric": "accuracy", "capped": False}
    datasets = {
        name: {"known_as": name, "counts": dict.fromkeys(range(labels), (5, 5))}
        for name, labels in map(DATASETS.get, p.datasets)
    }
    models = {name: {"recurrent": name == "recurrent"} for name in ("recurrent", "transformer")}
    items = pd.concat(frames, ignore_index=True).assign(
        **fixed, demonstration=lambda t: t["repeat"]
    )
    return Results("simulated", items, models=models, datasets=datasets)


def unlearned(items: pd.DataFrame, answerer: str, random: Any) -> pd.DataFrame:
    """The same rows, with the answers of one that learned nothing. A copy is of the last label."""
    labels = items.groupby("dataset")["gold"].transform("max") + 1
    last = (items.gold - (items.position * labels).round().astype(int) - 1) % labels
    answer = {"random": random.integers(labels), "constant": 0, "copy": last}
    return items.assign(prediction=answer[answerer], correct=items.gold == answer[answerer])


def _conditions(p: SimpleNamespace, key: str, rounds: list[int]) -> list[tuple[Any, ...]]:
    """Model, variant, rounds and the share of right answers."""
    name = DATASETS[key][0]
    if key != p.datasets[0]:
        theirs = THEIRS.value["Qwen-1.5-7B-base", name] / 100
        asked = rounds if key == "discovery" else rounds[:1]
        return [("transformer", "scattered", n, theirs[n]) for n in asked]
    curve = THEIRS.value["LLaMA-2-7B-32K", "BANKING77"] / 100
    found = [("recurrent", "scattered", n, 0) for n in rounds[:2] if "mamba" in str(p.models)]
    found += [("transformer", "scattered", n, curve[n]) for n in rounds]
    return [*found, ("transformer", "grouped", p.grouped_rounds, curve[p.grouped_rounds] - 0.203)]
