"""Which examples a demonstration shows, in what order, and which items are tested."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any

import numpy as np
from rank_bm25 import BM25Okapi

from icl_utils.fewshot.bm25 import Postings, best
from icl_utils.longicl.formats import Record

# Puts a list in order. The other arguments name the draw, so that no draw depends on another.
Shuffle = Callable[..., list[Any]]


def in_file_order(values: Sequence[Any], *names: object) -> list[Any]:
    return list(values)


class Pool:
    """Records, indexed by label. Labels are in the order of their first appearance."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = records
        self.rows: dict[str, list[int]] = {}
        for row, record in enumerate(records):
            for label in dict.fromkeys(part.label for part in record.parts):
                self.rows.setdefault(label, []).append(row)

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
        return [self.records[row] for row in chain.from_iterable(drawn)]

    def spread(self, size: int, labels: Sequence[str], shuffle: Shuffle) -> list[int]:
        """Up to `size` rows, as evenly over the labels as their numbers allow."""
        last = max(len(self.rows[label]) for label in labels)
        drawn = islice(self.rounds(labels, shuffle), last)
        return list(islice(chain.from_iterable(drawn), size))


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


class Retriever:
    """BM25 over the examples' texts."""

    def __init__(self, examples: Sequence[Record]) -> None:
        self.examples = examples
        self.index = Postings(BM25Okapi([_terms(example.text) for example in examples]))

    def __call__(self, query: Record, size: int) -> list[Record]:
        """The most similar examples, with the best one last, next to the query."""
        rows = best(self.index.scores(_terms(query.text)), size)
        return [self.examples[row] for row in rows[::-1]]


def _terms(text: str) -> list[str]:
    # Scripts that are written without spaces are matched a character at a time.
    return re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|\w+", text.casefold()) or [text]
