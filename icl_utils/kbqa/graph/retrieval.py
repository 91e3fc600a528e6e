"""BM25 over relations, classes and exemplars, optionally joined with a dense encoder."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np
from rank_bm25 import BM25Plus

from icl_utils.fewshot.bm25 import Postings
from icl_utils.kbqa.forms.conventions import local_name
from icl_utils.kbqa.graph.names import words

Embedder = Callable[[list[str]], np.ndarray]
SPARSE_WEIGHT = 0.1  # Pyserini's hybrid score is dense + 0.1 × BM25
_VECTORS: WeakKeyDictionary[Embedder, dict[str, np.ndarray]] = WeakKeyDictionary()


def terms(text: str) -> list[str]:
    """Words less their commonest English endings, with camelCase divided."""
    divided = words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    return [re.sub(r"(?<=\w{3})(ies|ing|ed|es|(?<!s)s|e|y)$", "", word) for word in divided]


def phrases(text: str) -> list[str]:
    """Terms and their pairs, which keep the word order that tells paths apart."""
    found = terms(text)
    return found + [f"{a} {b}" for a, b in pairwise(found)]


def bm25(documents: Sequence[list[str]]) -> Postings:
    # With delta = 0 this is plain BM25 with a positive idf, which small collections need.
    return Postings(BM25Plus([words or [""] for words in documents], k1=0.9, b=0.4, delta=0))


class SchemaIndex:
    """Ranks relations or classes for a drafted one. `glosses` add words to an id's own."""

    def __init__(self, ids: Iterable[str], glosses: Mapping[str, str] | None = None) -> None:
        self.ids = sorted(set(ids))
        self.positions = {id: position for position, id in enumerate(self.ids)}
        self.texts = [f"{_short(id)} {(glosses or {}).get(id, '')}" for id in self.ids]
        documents = [terms(t) + _spellings(id) for id, t in zip(self.ids, self.texts, strict=True)]
        self.bm25 = bm25(documents or [[]])

    def top(
        self,
        drafted: str,
        question: str,
        limit: int,
        among: Iterable[str] | None = None,
        encoder: Embedder | None = None,
    ) -> dict[str, float]:
        """The best ids with their scores, in order. The draft's own words count twice."""
        own = terms(_short(drafted)) + _spellings(drafted)
        scores = self.bm25.scores(2 * own + terms(question))
        kept = np.arange(len(self.ids))
        if among is not None:
            kept = np.array(
                sorted({self.positions[id] for id in among if id in self.positions}), int
            )
        if not encoder:
            kept = kept[scores[kept] > 0]
        elif kept.size:
            texts = [f"{drafted} {question}", *(self.texts[position] for position in kept)]
            query, *vectors = embedded(encoder, texts)
            scores[kept] = np.array(vectors) @ query + SPARSE_WEIGHT * scores[kept]
        if drafted in self.positions:  # an id that the graph has needs no second guess
            scores[self.positions[drafted]] = scores.max() + 1
        best = kept[np.argsort(-scores[kept], kind="stable")[:limit]]
        return {self.ids[position]: float(scores[position]) for position in best}


def embedded(encoder: Embedder, texts: list[str]) -> np.ndarray:
    known = _VECTORS.setdefault(encoder, {})
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        known.update(zip(new, encoder([" ".join(words(text)) for text in new]), strict=True))
    return np.array([known[text] for text in texts])


def _short(id: str) -> str:
    return local_name(id) if "://" in id else id


def _spellings(id: str) -> list[str]:
    """Extra terms that match only a whole last segment, or a whole id."""
    return ["." + _short(id).rpartition(".")[2].casefold(), "=" + id]
