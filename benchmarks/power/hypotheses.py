"""Made-up answers for H1 to H3, as noisy as real ones.

The spreads are about SmolLM2's: 7 points between repeats, and 15 between mappings.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.results import Results

DATASETS = {"cr": ("CR", 2, 376), "sst2": ("SST-2", 2, 1821), "ag_news": ("AG News", 4, 7600)}
DATASETS |= {"dbpedia": ("DBpedia", 14, 70_000)}
_RINGS = (6, 15, 90, 600)  # one-token words that WordNet has for a typical label, by order
_MOST_ITEMS = 64  # of a repeat or mapping. More would add time, and only add power.


def results(p: SimpleNamespace, frames: list[pd.DataFrame]) -> Results:
    items = pd.concat(frames, ignore_index=True).assign(status="ok")
    models = {name: {"parameters": size} for size, name in enumerate(items.model.unique(), 1)}
    datasets = {
        name: {"known_as": name, "counts": dict.fromkeys(range(classes))}
        for name, classes, _ in map(DATASETS.get, p.datasets)
    }
    return Results("simulated", items, models=models, datasets=datasets)


def answers(
    skill: np.ndarray, gold: np.ndarray, classes: int, random: Any, **columns: Any
) -> pd.DataFrame:
    """`skill` [repeat, item] is the chance of a right answer. Wrong ones are spread evenly."""
    wrong = (gold + random.integers(1, classes, gold.shape)) % classes
    prediction = np.where(random.random(gold.shape) < skill, gold, wrong)
    repeat = np.arange(len(gold)).repeat(gold.shape[1])
    return pd.DataFrame(
        {"repeat": repeat, "gold": gold.ravel(), "prediction": prediction.ravel()} | columns
    )


class Texts:
    """A dataset's test items, drawn for each repeat. Some are harder than others."""

    def __init__(self, p: SimpleNamespace, key: str, repeats: int, random: Any) -> None:
        self.name, self.classes, size = DATASETS[key]
        self.chance, self.random = 1 / self.classes, random
        self.items = random.integers(size, size=(repeats, min(p.test_size, _MOST_ITEMS)))
        self.ease = random.uniform(-1, 1, size)[self.items]

    def rows(self, skill: Any, repeats: int, noise: float = 0.07, **columns: Any) -> pd.DataFrame:
        skill = np.reshape(skill, (-1, 1)) + self.random.normal(0, noise, (repeats, 1))
        skill = skill + 0.5 * np.minimum(skill, 1 - skill) * self.ease[:repeats]
        items = self.items[:repeats]
        columns |= {"dataset": self.name, "item": items.ravel()}
        return answers(skill, items % self.classes, self.classes, self.random, **columns)


def tau_g(
    p: SimpleNamespace, key: str, mean: float, sd: float, count: int, random: Any, **columns: Any
) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows, and each mapping's skill. It comes from the mapping's words: random mappings draw
    new ones, and natural ones choose among ten a label."""
    name, classes, _ = DATASETS[key]
    words = 50_000 if columns["kind"] == "random" else 10
    if order := columns.get("order"):
        words = min(p.words_per_order, _RINGS[min(order, 4) - 1])
    picks = np.unique(random.integers(words, size=(8 * count, classes)), axis=0)
    picks = random.permutation(picks)[:count]
    # A word fails now and then, as on real models, and seldom by a little.
    loss = 1 - mean
    shape = loss**2 / max(sd**2, 1e-9) / classes
    losses = (
        random.gamma(shape, loss / classes / shape, (classes, words))
        if loss
        else np.zeros((classes, words))
    )
    skill = np.clip(1 - losses[np.arange(classes), picks].sum(axis=1), 0, 1)
    size = min(p.mapping_demonstrations * min(p.queries_per_demonstration, classes), _MOST_ITEMS)
    gold = np.tile(np.arange(size) % classes, (len(picks), 1))
    tag = columns["kind"] + str(columns.get("order", ""))
    names = np.array([", ".join(f"{k} → {tag}{w}" for k, w in enumerate(pick)) for pick in picks])
    columns |= {"dataset": name, "mapping": names.repeat(size), "item": np.arange(gold.size)}
    columns["mapping_words"] = [[f"{tag}{w}" for w in pick] for pick in picks for _ in range(size)]
    return answers(skill[:, None], gold, classes, random, model="m", length=32, **columns), skill


def most_labels(p: SimpleNamespace) -> str:
    """The dataset whose verdicts on τ_g are the headline."""
    return max(p.datasets, key=lambda key: DATASETS[key][1])
