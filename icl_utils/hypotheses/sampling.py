"""Which examples a repeat shows and which it asks about.

A draw depends on the seed, the dataset and the repeat, and on nothing else. So every setting and
every chapter meets the same demonstrations and queries, and a short demonstration is the start of
a longer one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from icl_utils.data import Example
from icl_utils.errors import UserError
from icl_utils.fewshot.examples import distinct
from icl_utils.hypotheses.tasks import Task
from icl_utils.seeds import rng

# Our harder τ_g, as a method: a model that copies from many examples is at the ceiling.
ONCE = "pairs shown once (ours)"


def mappings_of(method: str) -> str:
    """The parameter that says how many mappings a method gets."""
    return "once_mappings" if ONCE in method else "mappings"


@dataclass(frozen=True)
class Episode:
    """One demonstration and the queries that share it."""

    name: str
    pairs: list[Example]
    queries: dict[str, Example]  # by item id


@dataclass(frozen=True)
class Sample:
    """The episodes of one repeat, each to be cut to every one of `lengths`."""

    repeat: int
    lengths: list[int]
    episodes: list[Episode]

    def __iter__(self) -> Iterator[Episode]:
        for episode in self.episodes:
            for length in self.lengths:
                yield replace(episode, pairs=episode.pairs[:length])

    def at(self, length: int | None) -> Sample:
        """The same episodes at one length: at most the longest drawn, which is the default."""
        longest = max(self.lengths)
        return replace(self, lengths=[min(length or longest, longest)])

    def reordered(self, generator: np.random.Generator) -> Sample:
        """With each demonstration's examples in another order."""
        orders = [generator.permutation(len(episode.pairs)) for episode in self.episodes]
        both = zip(self.episodes, orders, strict=True)
        return replace(self, episodes=[replace(e, pairs=[e.pairs[i] for i in o]) for e, o in both])


@dataclass(frozen=True)
class Protocol:
    """How a repeat is drawn. The paper's is `Protocol(256, 1)`: a demonstration for each query."""

    test_size: int = 16
    queries_per_demonstration: int = 16
    seed: int = 0

    @classmethod
    def of(cls, parameters: Any) -> Protocol:
        """From a chapter's parameters."""
        return cls(parameters.test_size, parameters.queries_per_demonstration, parameters.seed)

    def draw(self, task: Task, lengths: Sequence[int], repeat: int = 0) -> Sample:
        """Test items, dealt out to independent demonstrations. L stops at the training size."""
        if not lengths:
            raise UserError("`lengths` is empty. Give at least one demonstration length.")
        lengths = sorted({min(length, len(task.train)) for length in lengths})
        items = distinct(self._rng("queries", task, repeat), len(task.test), self.test_size)
        episodes = []
        for number, start in enumerate(range(0, len(items), self.queries_per_demonstration)):
            name = f"{repeat}.{number}"
            shown = distinct(self._rng("demonstration", task, name), len(task.train), lengths[-1])
            asked = items[start : start + self.queries_per_demonstration]
            queries = {str(i): task.test[i] for i in asked}
            episodes.append(Episode(name, [task.train[i] for i in shown], queries))
        return Sample(repeat, lengths, episodes)

    def draw_pairs(self, task: Task, length: int, demonstrations: int, repeat: int = 0) -> Sample:
        """A repeat of τ_g. The labels take turns as queries, and a query's pair is always shown."""
        pairs = task.train
        asked = min(self.queries_per_demonstration, len(pairs), length)
        turns = self._rng("queries", task, repeat).permutation(len(pairs))
        episodes = []
        for number in range(demonstrations):
            name = f"{repeat}.{number}"
            queries = [int(turns[(number * asked + k) % len(pairs)]) for k in range(asked)]
            shown = _including(queries, len(pairs), length, self._rng("demonstration", task, name))
            by_id = {f"{name}.{i}": pairs[i] for i in queries}
            episodes.append(Episode(name, [pairs[i] for i in shown], by_id))
        return Sample(repeat, [length], episodes)

    def with_random_labels(self, task: Task, sample: Sample, share: float = 1.0) -> Sample:
        """The same texts, with this share of each demonstration's labels drawn uniformly."""
        if not 0 <= share <= 1:
            raise UserError(f"A share of the labels lies between 0 and 1, not at {share}.")
        episodes, labels = [], task.labels
        for episode in sample.episodes:
            uniforms = self._rng("random labels", task, episode.name).random(len(episode.pairs))
            # Evenly spaced, so that every length has its share. The pairs are in a random order.
            drawn = np.diff(np.floor(share * np.arange(len(uniforms) + 1) + 0.5)) > 0
            pairs = [
                Example(pair.text, labels[int(u * len(labels))]) if noisy else pair
                for pair, u, noisy in zip(episode.pairs, uniforms, drawn, strict=True)
            ]
            episodes.append(replace(episode, pairs=pairs))
        return replace(sample, episodes=episodes)

    def _rng(self, purpose: str, task: Task, which: int | str) -> np.random.Generator:
        return rng(self.seed, purpose, task.name, which)


def _including(
    needed: list[int], classes: int, length: int, generator: np.random.Generator
) -> list[int]:
    """Uniform draws, in which each missing class replaces one that can be spared."""
    shown = [int(i) for i in generator.integers(classes, size=length)]
    for missing in [i for i in needed if i not in shown]:
        counts = Counter(shown)
        spare = [at for at, i in enumerate(shown) if counts[i] > 1 or i not in needed]
        shown[generator.choice(spare)] = missing
    return shown
