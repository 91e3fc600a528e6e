"""Quick queries on a rank-bm25 index, which by itself visits every document for every term."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np


class Postings:
    """For an index in which a document gains nothing from a term that it lacks."""

    def __init__(self, index: Any) -> None:
        self._index = index
        index.doc_len = np.array(index.doc_len)  # else it is converted on every call
        self._holders = defaultdict(list)
        for position, counts in enumerate(index.doc_freqs):
            for term in counts:
                self._holders[term].append(position)
        self._scored: dict[str, tuple[np.ndarray, np.ndarray]] = {}

    def scores(self, query: Iterable[str]) -> np.ndarray:
        scores = np.zeros(self._index.corpus_size)
        for term in filter(self._holders.__contains__, query):
            if term not in self._scored:
                holders = self._holders[term]
                gains = self._index.get_batch_scores([term], holders)
                self._scored[term] = np.array(holders), np.array(gains)
            positions, gains = self._scored[term]
            scores[positions] += gains
        return scores


def best(scores: np.ndarray, size: int) -> np.ndarray:
    """The positions of the highest scores, best first. Ties go to the earlier one."""
    least = np.partition(scores, -size)[-size] if 0 < size < len(scores) else -np.inf
    rivals = np.flatnonzero(scores >= least)
    return rivals[np.argsort(-scores[rivals], kind="stable")[:size]]
