"""One repeat of the experiment: its questions, its exemplars, and a scored row for each answer.

Beside the shared columns, a row has keys that say what it is:

variant     "random" or "retrieved" exemplars, or a key of _METHODS
protocol    "main", "sweep" (another number of exemplars) or "held out" (made zero-shot)
has_form    whether the question has a gold form, which EM and the recalls need
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from math import ceil
from types import SimpleNamespace
from typing import Any, Self

from icl_utils.kbqa.benchmarks.load import GraphBenchmark
from icl_utils.kbqa.forms.tree import relations
from icl_utils.kbqa.marking import score
from icl_utils.kbqa.method.answering import Outcome, answer
from icl_utils.kbqa.method.binder import Limits
from icl_utils.kbqa.method.copying import copy_nearest
from icl_utils.kbqa.method.drafts import ExemplarPool, prompt, write_drafts
from icl_utils.kbqa.method.paths import PathRanker
from icl_utils.kbqa.method.questions import Question
from icl_utils.lm import LanguageModel, load_encoder
from icl_utils.seeds import rng

GOLD, NEAREST, PATHS = "gold drafts", "nearest exemplar", "path ranking (ours)"
_METHODS = {"gold": GOLD, "nearest": NEAREST, "paths": PATHS}
_METHODS |= {"shown": "nearest of those shown", "chance": "random path"}
_THESIS_SHOTS = {"GrailQA": 40, "WebQSP": 100, "WebQSP slice": 100, "GraphQuestions": 100}
_SURVEYED = 200  # exemplars that stand for the pool, when relations are held out of it
_encoder = lru_cache(maxsize=1)(load_encoder)


def method_name(drafts: int, retrieved: bool) -> str:
    return f"KB-BINDER({drafts})" + "-R" * retrieved


class BinderTrial:
    """`p` holds the notebook's parameters. Where one is None, the thesis's value is used."""

    def __init__(
        self, data: GraphBenchmark, p: SimpleNamespace, repeat: int, planning: bool = False
    ) -> None:
        self.data, self.kb, self.p, self.repeat = data, data.kb, p, repeat
        wanted = p.shots or _THESIS_SHOTS.get(data.known_as or "", 5)
        self.shots = min(wanted, len(data.pool.questions))
        top_relations = p.top_relations or (1 if data.nested else 10)
        self.limits = Limits(p.top_entities, top_relations, p.max_candidates, p.max_seconds)
        dense = p.encoder and not data.nested and not planning  # it changes no prompt
        self.encoder = _encoder(p.encoder) if dense else None
        self.questions = self._questions()
        self.protocol, self.held_out = "main", frozenset[str]()

    @classmethod
    def of(cls, run: Any, repeat: int) -> Self:
        return cls(run.data, run.p, repeat, run.planning)

    def _questions(self) -> list[Question]:
        """Each repeat has questions of its own, if there are enough."""
        order, size = self.data.sample(None, self.p.seed), self.p.test_size
        if size is None or size >= len(order):
            return order
        if size * self.p.repeats <= len(order):
            return order[self.repeat :: self.p.repeats][:size]
        return [order[(self.repeat * size + i) % len(order)] for i in range(size)]

    def but(self, **changes: Any) -> Self:
        """The same repeat with something changed, such as its `questions`."""
        vars(other := copy(self)).update(changes)
        return other

    def with_shots(self, shots: int) -> Self:
        return self if shots == self.shots else self.but(shots=shots, protocol="sweep")

    @property
    def sweep(self) -> list[int]:
        most = len(self.data.pool.questions)
        return sorted({min(n, most) for n in self.p.shot_sweep} - {self.shots})

    def zero_shot(self, share: float) -> Self:
        """Further questions, made zero-shot by holding a relation of each out of the exemplars.

        With those that are zero-shot as they come, they number `share` of this repeat's questions.
        Half of the pool is always left, so there may be fewer.
        """
        natural = sum(q.level == "zero-shot" for q in self.questions if q.form)
        wanted, test = ceil(share * len(self.questions)) - natural, self.data.test
        left = [set(relations(e.draft)) for e in self.exemplars(max(_SURVEYED, 2 * self.shots))]
        least, held_out, chosen = max(len(left) / 2, self.shots), set[str](), list[Question]()
        for i in rng(self.p.seed, self.data.name, "held out", self.repeat).permutation(len(test)):
            if len(chosen) >= wanted:
                break
            if test[i].level != "i.i.d." or not test[i].form:
                continue
            if held_out.isdisjoint(own := relations(test[i].draft)):
                if not own or len(rest := [u for u in left if own[0] not in u]) < least:
                    continue
                held_out, left = held_out | {own[0]}, rest
            chosen.append(replace(test[i], level="zero-shot"))
        return self.but(questions=chosen, protocol="held out", held_out=frozenset(held_out))

    def exemplars(self, shots: int) -> list[Question]:
        seed = self.p.seed, self.data.name, "exemplars", self.repeat
        return self._allowed(lambda n: self.data.pool.random(n, rng(*seed)), shots)

    def _allowed(self, first: Callable[[int], list[Question]], shots: int) -> list[Question]:
        """The first of a ranking that have no held-out relation. Few need to be looked at."""
        n = shots
        while True:
            found = first(n)
            kept = [e for e in found if self.held_out.isdisjoint(relations(e.draft))]
            if len(kept) >= shots or len(found) < n:
                return kept[:shots]
            n *= 4

    def prompts(self, shots: int | None = None, retrieved: bool = False) -> list[str]:
        shots, pool = shots or self.shots, self.data.pool
        drawn = self.exemplars(shots)

        def shown(text: str) -> list[Question]:
            return self._allowed(partial(pool.nearest, text), shots) if retrieved else drawn

        return [prompt(self.kb, shown(q.text), q.text, self.data.nested) for q in self.questions]

    def draft(self, lm: LanguageModel, prompts: list[str], drafts: int) -> list[list[str] | str]:
        seed = int(rng(self.p.seed, "drafts", self.repeat).integers(2**31))
        greedy, longest = self.data.nested, self.p.max_draft_tokens
        return write_drafts(lm, prompts, drafts, greedy_first=greedy, max_tokens=longest, seed=seed)

    def gold_drafts(self) -> list[list[str]]:
        return [[str(question.draft) if question.form else ""] for question in self.questions]

    def nearest_drafts(self, shown: bool = False) -> list[list[str]]:
        """Copies of the nearest exemplar in the pool, or of the random ones that are `shown`."""
        pool = ExemplarPool(self.exemplars(self.shots)) if shown else self.data.pool
        return [[str(copy_nearest(self.kb, pool, q.text))] for q in self.questions]

    def bind(self, drafts: Sequence[Sequence[str] | str]) -> list[Outcome]:
        return [
            answer(self.kb, q.text, texts, self.limits, self.data.exclude_topic, self.encoder)
            for q, texts in zip(self.questions, drafts, strict=True)
        ]

    @property
    def _ranker(self) -> PathRanker:
        return PathRanker(self.kb, self.data.hops, self.data.exclude_topic, self.limits)

    def rank_paths(self, lm: LanguageModel) -> list[Outcome]:
        return self._ranker.answer(lm, self.exemplars(self.shots), [q.text for q in self.questions])

    def random_paths(self) -> list[Outcome]:
        seed = self.p.seed, self.data.name, "random path", self.repeat
        return [self._ranker.at_random(q.text, rng(*seed, q.id)) for q in self.questions]

    def scored(
        self,
        variant: str,
        outcomes: Sequence[Outcome],
        prompts: Sequence[str] = (),
        drafts: int = 1,
    ) -> list[dict[str, Any]]:
        """For each k up to `drafts`, a row a question, from a vote among its first k drafts."""
        return [
            row | {"prompt": prompts[i]} if prompts else row
            for k in range(1, drafts + 1)
            for i, row in enumerate(self._voted(variant, outcomes, k, drafts))
        ]

    def _voted(
        self, variant: str, outcomes: Sequence[Outcome], drafts: int, most: int
    ) -> Iterator[dict[str, Any]]:
        condition = {
            "method": _METHODS.get(variant) or method_name(drafts, variant == "retrieved"),
            "shots": self.shots,
            "drafts": drafts,
            "main": self.protocol == "main" and drafts in (1, most),  # in the tables of scores
            "variant": variant,
            "protocol": self.protocol,
        } | ({"held_out": ", ".join(sorted(self.held_out))} if self.held_out else {})
        for question, outcome in zip(self.questions, outcomes, strict=True):
            ids = {"demonstration": self.repeat, "item": question.id, "level": question.level}
            yield condition | ids | score(self.data, question, outcome.first(drafts))
