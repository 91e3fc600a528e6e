"""How much of a question's wording a form accounts for.

A model must pick one of the forms on offer, so it is often sure of an answer to a question that
the graph knows nothing about. The words that no example or relation explains give that away.
"""

from collections.abc import Sequence

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from icl_utils.kbqa.forms.tree import (
    Class,
    Comparison,
    CountOf,
    Form,
    Relation,
    Superlative,
    steps,
    walk,
)
from icl_utils.kbqa.graph.retrieval import terms
from icl_utils.kbqa.graph.vocabulary import Vocabulary
from icl_utils.kbqa.method.questions import Question
from icl_utils.kbqa.method.topics import mask

_SMALL_WORDS = frozenset(terms(" ".join([*ENGLISH_STOP_WORDS, "did does s"])))
_SMALL, _BENEFIT = 0.2, 0.5  # a small word's weight, and the benefit of the doubt, in words


def _parts(form: Form) -> frozenset[str]:
    """What a word may stand for: the form's relations, classes and operators."""
    found = {"COUNT"} if isinstance(form, CountOf) else set()
    for part in walk(form):
        if isinstance(part, Relation | Class):
            found.add(part.id)
        elif isinstance(part, Superlative | Comparison):
            found.add(part.operator)
    return frozenset(found)


class Cues:
    def __init__(self, vocabulary: Vocabulary, examples: Sequence[Question]) -> None:
        self.vocabulary = vocabulary
        self.uses: dict[str, set[frozenset[str]]] = {}
        self.steps: dict[str, set[Relation]] = {}
        self.shown = {step for example in examples for step in steps(example.draft)}
        for example in examples:
            for word in terms(mask(example)):
                self.steps.setdefault(word, set()).update(steps(example.draft))
                self.uses.setdefault(word, set()).add(_parts(example.draft))

    def coverage(self, wording: str, form: Form) -> float:
        """The share of the words that name a part of the form, or go with one in the examples."""
        parts, explained, unexplained = _parts(form), _BENEFIT, 0.0
        own = {word for id in parts for word in terms(self.vocabulary.gloss(id))}
        for word in set(terms(wording)) - {"x"}:
            uses = self.uses.get(word, set())
            common = frozenset.intersection(*uses) if uses else frozenset()
            weight = _SMALL if word in _SMALL_WORDS or word.isdigit() else 1.0
            if common & parts and word not in own and self._turned(word, form):
                explained += weight / 2
                unexplained += weight / 2
            elif word in own or common & parts:
                explained += weight
            elif any(use <= parts for use in uses):  # it goes with other forms too
                explained += weight * _SMALL
            elif common or not uses:
                unexplained += weight
        return explained / (explained + unexplained)

    def _turned(self, word: str, form: Form) -> bool:
        """Whether the examples ask this form's way round, and keep the word for the other way."""
        own, seen = set(steps(form)), self.steps[word]
        return not own & seen and any(step.flipped() in seen for step in own & self.shown)
