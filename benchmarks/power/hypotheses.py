"""Made-up answers for H1 to H3, as noisy as real ones.

The spreads are about SmolLM2's: 7 points between repeats, and 15 between mappings.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.hypotheses import ONCE
from icl_utils.results import Results

DATASETS = {"cr": ("CR", 2, 376), "sst2": ("SST-2", 2, 1821), "ag_news": ("AG News", 4, 7600)}
DATASETS |= {"dbpedia": ("DBpedia", 14, 70_000)}
_RINGS = (6, 15, 90, 600)  # one-token words that WordNet has for a typical label, by order
_NO_MODEL = ["regression", "τ_g-Linear"]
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
        self.queries = p.queries_per_demonstration

    def rows(self, skill: Any, repeats: int, noise: float = 0.07, **columns: Any) -> pd.DataFrame:
        skill = np.reshape(skill, (-1, 1)) + self.random.normal(0, noise, (repeats, 1))
        skill = skill + 0.5 * np.minimum(skill, 1 - skill) * self.ease[:repeats]
        items = self.items[:repeats]
        shown = np.arange(items.size) % items.shape[1] // self.queries
        columns |= {"dataset": self.name, "item": items.ravel(), "demonstration": shown}
        return answers(skill, items % self.classes, self.classes, self.random, **columns)


class Mappings:
    """Random mappings draw new words, and natural ones choose among ten a label.

    Each is asked as the primary method asks it, on a few prompts. So its score is unreliable.
    """

    def __init__(
        self, p: SimpleNamespace, key: str, random: Any, kind: str, order: int = 0
    ) -> None:
        name, self.classes, _ = DATASETS[key]
        self.random, self.words = random, 50_000 if kind == "random" else 10
        if order:
            self.words = min(p.words_per_order, _RINGS[min(order, 4) - 1])
        picks = random.integers(self.words, size=(8 * p.once_mappings, self.classes))
        self.picks = random.permutation(np.unique(picks, axis=0))[: p.once_mappings]
        queries = min(p.queries_per_demonstration, self.classes)
        size = min(p.mapping_demonstrations * queries, _MOST_ITEMS)
        self.gold = np.tile(np.arange(size) % self.classes, (len(self.picks), 1))
        words = [[f"{kind}{order} {word}" for word in pick] for pick in self.picks]
        self.names = np.array([", ".join(own) for own in words])
        self.columns = {"model": "m", "dataset": name, "kind": kind, "order": order or np.nan}
        self.columns |= {"method": ONCE, "length": self.classes, "item": np.arange(self.gold.size)}
        self.columns["demonstration"] = np.arange(self.gold.size) % size // queries
        self.columns["mapping"] = self.names.repeat(size)
        self.columns["mapping_words"] = [own for own in words for _ in range(size)]

    def skill(self, mean: float, sd: float) -> np.ndarray:
        """Each mapping's. A word fails now and then, as on real models, and seldom by a little."""
        if not (loss := 1 - mean):
            return np.ones(len(self.picks))
        shape, size = loss**2 / sd**2 / self.classes, (self.classes, self.words)
        losses = self.random.gamma(shape, loss / self.classes / shape, size)
        return np.clip(1 - losses[np.arange(self.classes), self.picks].sum(axis=1), 0, 1)

    def rows(self, skill: np.ndarray, setting: str = "τ_g-ICL") -> pd.DataFrame:
        columns = self.columns | {"setting": setting}
        return answers(skill[:, None], self.gold, self.classes, self.random, **columns)


def label_sets(p: SimpleNamespace) -> list[str]:
    """CR and SST-2 have the same labels, and so the same τ_g."""
    return [key for key in p.datasets if key != "cr" or "sst2" not in p.datasets]


def with_texts(p: SimpleNamespace) -> list[str]:
    return [key for key in p.datasets if DATASETS[key][0] not in p.tau_g_only]


def unlearned(items: pd.DataFrame, answerer: str, random: Any) -> pd.DataFrame:
    """The same rows, with the model's answers replaced by those of one that learned nothing."""
    classes = items.groupby("dataset")["gold"].transform("max") + 1
    shown = items.groupby(["dataset", "repeat", "demonstration"]).ngroup()
    answer = {
        "random": random.integers(classes),
        "constant": 0,
        "copy": (random.random(shown.max() + 1)[shown] * classes).astype(int),  # the last label
    }[answerer]
    return items.assign(prediction=items.prediction.where(items.setting.isin(_NO_MODEL), answer))
