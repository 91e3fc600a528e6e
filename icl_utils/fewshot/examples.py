"""Which examples a prompt shows: drawn at random, in rounds, or retrieved for the query."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, count, islice, zip_longest
from typing import Any, Literal

import numpy as np
from rank_bm25 import BM25Okapi
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_union

from icl_utils.fewshot.bm25 import Postings, best
from icl_utils.fewshot.prompts import Record

# Puts a list in order. The other arguments name the draw, so that no draw depends on another.
Shuffle = Callable[..., list[Any]]


def distinct(generator: np.random.Generator, population: int, size: int) -> list[int]:
    """The start of a random permutation: a Fisher-Yates shuffle that stores only its swaps."""
    moved: dict[int, int] = {}
    chosen = []
    for i, uniform in enumerate(generator.random(min(size, population))):
        j = i + int(uniform * (population - i))
        chosen.append(moved.get(j, j))
        moved[j] = moved.get(i, i)
    return chosen


def in_file_order(values: Sequence[Any], *names: object) -> list[Any]:
    return list(values)


class Pool:
    """Records, known by their rows here. Labels are in the order of their first appearance."""

    def __init__(self, records: Sequence[Any]) -> None:
        self.records = records
        self.rows: dict[str, list[int]] = {}
        for row, record in enumerate(records):
            for label in dict.fromkeys(part.label for part in record.parts):
                self.rows.setdefault(label, []).append(row)

    def at(self, rows: Iterable[int]) -> list[Any]:
        return [self.records[row] for row in rows]

    def balanced(
        self, order: Sequence[int], labels: Sequence[str], generator: np.random.Generator
    ) -> list[int]:
        """`order` dealt into rounds that hold each label once, so every start is near even."""
        of_label: dict[str, list[int]] = {label: [] for label in labels}
        for row in order:
            of_label[self.records[row].label].append(row)
        rounds = ([r for r in turn if r is not None] for turn in zip_longest(*of_label.values()))
        return [int(row) for turn in rounds for row in generator.permutation(turn)]

    def rounds(self, labels: Sequence[str], shuffle: Shuffle) -> Iterator[list[int]]:
        """Rows, a round at a time: after round k each label has been shown k times, or run out.

        A passage with several labels counts for all of them.
        """
        queues = {label: iter(shuffle(self.rows[label], "rows", label)) for label in labels}
        shown: Counter[str] = Counter()
        used: set[int] = set()
        for number in count(1):
            rows = []
            for label in shuffle(labels, "round", number):
                unused = (row for row in queues[label] if row not in used)
                if shown[label] < number and (row := next(unused, None)) is not None:
                    rows.append(row)
                    used.add(row)
                    shown.update({part.label for part in self.records[row].parts})
            yield rows

    def demonstration(self, rounds: int, shuffle: Shuffle) -> list[Record]:
        """The first rounds, so a shorter demonstration is the start of a longer one."""
        drawn = islice(self.rounds(list(self.rows), shuffle), rounds)
        return self.at(chain.from_iterable(drawn))

    def spread(self, size: int, labels: Sequence[str], shuffle: Shuffle) -> list[int]:
        """Up to `size` rows, as evenly over the labels as their numbers allow."""
        last = max(len(self.rows[label]) for label in labels)
        drawn = islice(self.rounds(labels, shuffle), last)
        return list(islice(chain.from_iterable(drawn), size))

    def nearest(
        self, texts: Sequence[str], size: int, by: Literal["tfidf", "bm25"]
    ) -> list[list[int]]:
        """For each text, the rows most like it. The nearest comes last, next to the query."""
        likeness: Iterable[np.ndarray] = (self._bm25.scores(_terms(text)) for text in texts)
        if by == "tfidf":
            features, vectors = self.tfidf
            likeness = (vectors @ features.transform(texts).T).T.toarray()
        return [best(scores, size)[::-1].tolist() for scores in likeness]

    @cached_property
    def tfidf(self) -> tuple[Any, Any]:
        """The features, and each record's: words, word pairs, and runs of characters."""
        features = make_union(
            TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True),
        )
        return features, features.fit_transform([record.text for record in self.records])

    @cached_property
    def _bm25(self) -> Postings:
        return Postings(BM25Okapi([_terms(record.text) for record in self.records]))


def grouped(examples: Sequence[Record], shuffle: Shuffle) -> list[Record]:
    """The same examples with each label's together, and the blocks in a drawn order."""
    labels = sorted({example.parts[0].label for example in examples})
    place = {label: i for i, label in enumerate(shuffle(labels, "blocks"))}
    return sorted(examples, key=lambda example: place[example.parts[0].label])


def positions(examples: Sequence[Record]) -> dict[str, float]:
    """Where each label's examples stand on average, from 0 (the start) to 1 (the end)."""
    places: dict[str, list[float]] = {}
    for i, example in enumerate(examples):
        for part in example.parts:
            places.setdefault(part.label, []).append((i + 0.5) / len(examples))
    return {label: float(np.mean(found)) for label, found in places.items()}


def _terms(text: str) -> list[str]:
    # Scripts that are written without spaces are matched a character at a time.
    return re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|\w+", text.casefold()) or [text]
