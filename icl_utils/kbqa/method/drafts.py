"""Drafting: choosing exemplars, and asking the model for a question's logical form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from icl_utils.fewshot.bm25 import Postings, best
from icl_utils.kbqa.forms.tree import entities
from icl_utils.kbqa.graph.retrieval import bm25, phrases
from icl_utils.kbqa.method.kb import KnowledgeBase
from icl_utils.kbqa.method.questions import TOPIC, Question
from icl_utils.kbqa.method.topics import Topic, mask, masked
from icl_utils.lm import LanguageModel, where_answered
from icl_utils.lm.base import OK

TEMPERATURE = 0.3
MAX_TOKENS = 256


@dataclass(frozen=True)
class ExemplarPool:
    """The questions that exemplars are taken from."""

    questions: Sequence[Question]

    @cached_property
    def _index(self) -> Postings:
        return bm25([_query(question.text) for question in self.questions])

    def random(self, shots: int, rng: np.random.Generator) -> list[Question]:
        """With the same generator, a larger sample extends a smaller one."""
        return [self.questions[i] for i in rng.permutation(len(self.questions))[:shots]]

    def nearest(self, question: str, shots: int) -> list[Question]:
        """By BM25, best first."""
        scores = self._index.scores(_query(question))
        return [self.questions[i] for i in best(scores, shots)]

    @cached_property
    def _masked(self) -> tuple[Postings, np.ndarray]:
        """An index of the wordings alone, and how many entities each exemplar has."""
        counts = np.array([len(set(entities(question.draft))) for question in self.questions])
        if all(TOPIC.search(question.text) for question in self.questions):
            return self._index, counts
        return bm25([_query(mask(question)) for question in self.questions]), counts

    def most_alike(self, question: str, topics: Sequence[Topic], shots: int) -> list[Question]:
        """By wording alone, best first. As many topics are masked as an exemplar has entities."""
        index, counts = self._masked
        scores = np.zeros(len(counts))
        for count in np.unique(counts):
            found = index.scores(_query(masked(question, topics[:count])))
            scores[counts == count] = found[counts == count] / (1 + (count > len(topics)))
        return [self.questions[i] for i in best(scores, shots)]


def _query(question: str) -> list[str]:
    """The topic says nothing about the form, but its place does."""
    return _phrases(TOPIC.sub("X", question))


_phrases = lru_cache(maxsize=1_024)(phrases)  # templated questions share their wording


def prompt(kb: KnowledgeBase, exemplars: Sequence[Question], question: str, nested: bool) -> str:
    """The thesis's prompt. On MetaQA it lists the operations and writes them `nested`."""
    header = f"Operations: {', '.join(sorted(kb.vocabulary.names.values()))}\n" if nested else ""
    write = kb.vocabulary.nested if nested else kb.vocabulary.spelt
    shown = "".join(
        f"Question: {one_line(e.text)}\nLogical Form: {write(e.draft)}\n" for e in exemplars
    )
    return f"{header}{shown}Question: {one_line(question)}\nLogical Form:"


def one_line(text: str) -> str:
    return " ".join(text.split())


def write_drafts(
    lm: LanguageModel,
    prompts: Sequence[str],
    drafts: int,
    *,
    greedy_first: bool,
    max_tokens: int = MAX_TOKENS,
    seed: int = 0,
) -> list[list[str] | str]:
    """K drafts for each prompt or, if the model did not write them all, the status of why."""
    written: list[list[tuple[str, str]]] = [[] for _ in prompts]
    generate = partial(lm.generate, max_new_tokens=max_tokens, stop=["\n"], seed=seed)
    for copies, temperature in ((greedy_first, 0.0), (drafts - greedy_first, TEMPERATURE)):
        asked = [text for text in prompts for _ in range(copies)]
        replies = where_answered(partial(generate, temperature=temperature), asked)
        for position, reply in enumerate(zip(*replies, strict=True)):
            written[position // copies].append(reply)
    return [
        next((status for _, status in own if status != OK), "") or [text.strip() for text, _ in own]
        for own in written
    ]
