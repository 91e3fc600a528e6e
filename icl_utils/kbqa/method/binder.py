"""Binding: from a draft's names and guessed relations to forms that the graph can answer.

A draft is bound from the inside out. Each slot is offered only what the graph has next to the
sets bound so far, so empty combinations are never built, let alone run.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, TypeVar

from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import (
    And,
    Class,
    Comparison,
    CountOf,
    During,
    Entity,
    Form,
    Join,
    Literal,
    Name,
    Relation,
    Superlative,
    entities,
    follow,
)
from icl_utils.kbqa.graph.graph import Graph
from icl_utils.kbqa.graph.retrieval import Embedder
from icl_utils.kbqa.graph.walks import Walk

T = TypeVar("T")
_CLASSES = 3  # that a drafted class may be bound to
# These only order near ties: a popular entity first, and a relation in its drafted direction.
_RANK_COST, _FLIP_COST = 0.001, 0.1
_NEAR_TIE = 0.09
_ALWAYS_TRIED = 2  # at each step, so that a spent budget still yields its best guess


@dataclass(frozen=True)
class Limits:
    """How widely one question may be searched."""

    entities: int = 15  # n in the thesis
    relations: int = 10  # m in the thesis
    candidates: int = 1_000
    seconds: float = 30.0


class Scored(NamedTuple):
    form: Form
    score: float


class Binding(NamedTuple):
    form: Form
    answers: frozenset[str]


class Binder:
    """One question's search. All of its drafts share the budget."""

    def __init__(
        self,
        kb: Graph,
        question: str,
        limits: Limits,
        exclude_topic: Exclusion,
        encoder: Embedder | None,
    ) -> None:
        self.kb, self.question, self.encoder = kb, question, encoder
        self.limits, self.exclude_topic = limits, exclude_topic
        kb.name_index, kb.relation_index  # noqa: B018  # indexing is not on the question's clock
        self.walk = Walk(kb, exclude_topic)
        self.deadline = time.monotonic() + limits.seconds
        self.tried, self.spent = 0, False
        self.topics: list[str] = []
        self.offered: set[str] = set()  # every entity and relation that was a candidate

    def bind(self, draft: Form, every: bool = False) -> list[Binding]:
        """Forms with an answer, best first: `every` one, or those that get a vote.

        Each choice of entities gets one, unless it had to settle for worse relations than the best.
        """
        self.topics = [id for entity in entities(draft) for id in self.ids(entity)]
        bindings, answered, least = [], set(), -math.inf
        options = (
            option
            for option in self.options(draft)
            if every or (option.score >= least and entities(option.form) not in answered)
        )
        for form, score in self.within_budget(options):
            answers = self.kb.execute(form, self.exclude_topic)
            if answers and not (isinstance(form, CountOf) and answers == {"0"}):
                answered.add(entities(form))
                bindings.append(Binding(form, frozenset(answers)))
                least = max(least, score - _NEAR_TIE)
        return bindings

    def within_budget(self, candidates: Iterable[T]) -> Iterator[T]:
        for position, candidate in enumerate(candidates):
            if self.tried >= self.limits.candidates or time.monotonic() > self.deadline:
                self.spent = True
                if position >= _ALWAYS_TRIED:
                    return
            self.tried += 1
            yield candidate

    def options(self, draft: Form) -> list[Scored]:
        """What a part of a draft may mean, best first."""
        found: Iterable[Scored]
        match draft:
            case Entity() | Name():
                ids = enumerate(self.ids(draft))
                found = [Scored(self.kb.entity(id), -_RANK_COST * rank) for rank, id in ids]
            case Class(id):
                ranked = self.top_classes(id, None).items()
                found = self.inhabited(Scored(Class(id), score) for id, score in ranked)
            case And(Class() as kind, members) | And(members, Class() as kind):
                found = self.typed(kind, members)
            case And(left, right):
                pairs = product(self.options(left), self.options(right))
                found = self.inhabited(Scored(And(a, b), s + t) for (a, s), (b, t) in pairs)
            case CountOf(members):
                found = [Scored(CountOf(form), score) for form, score in self.options(members)]
            case Join(_, Literal()) | Comparison():
                found = self.valued(draft)
            case Join(relation, target):
                steps = self.steps(relation, self.options(target))
                found = [Scored(Join(step, form), score) for form, step, score in steps]
            case During(members, relation, _):
                steps = self.steps(relation.flipped(), self.options(members))
                found = self.inhabited(
                    Scored(During(form, step.flipped(), draft.time), score)
                    for form, step, score in steps
                    if step.reverse
                )
            case Superlative():
                found = self.inhabited(self.superlatives(draft))
            case _:
                found = []
        return _best_first(found)

    def ids(self, entity: Entity | Name) -> list[str]:
        if isinstance(entity, Entity) and self.kb.degrees([entity.id]).get(entity.id):
            ids = [entity.id]
        else:
            name = entity.id if isinstance(entity, Entity) else entity.text
            ids = self.kb.entities_like(name)[: self.limits.entities]
        self.offered.update(ids)
        return ids

    def top_relations(self, drafted: Relation, among: Iterable[str] | None) -> dict[str, float]:
        index, limit = self.kb.relation_index, self.limits.relations
        best = index.top(drafted.id, self.question, limit, among, self.encoder)
        self.offered.update(best)
        return best

    def top_classes(self, drafted: str, among: Iterable[str] | None) -> dict[str, float]:
        return self.kb.class_index.top(drafted, self.question, _CLASSES, among, self.encoder)

    def steps(
        self,
        drafted: Relation,
        options: list[Scored],
        reached: Callable[[Form], Form] = lambda form: form,
    ) -> list[tuple[Form, Relation, float]]:
        """Each option with each of the top m relations that lead on from it, either way."""
        offers = [
            (form, step, score)
            for form, score in self.within_budget(options)
            for step in self.walk.steps_from(reached(form))
        ]
        top = self.top_relations(drafted, {step.id for _, step, _ in offers})
        return [
            (form, step, score + top[step.id] - _FLIP_COST * (step.reverse != drafted.reverse))
            for form, step, score in offers
            if step.id in top
        ]

    def valued(self, draft: Join | Comparison) -> list[Scored]:
        """A relation to a value has no set to start from, only the draft's entities to be near."""
        near = {
            id for topic in self.within_budget(self.topics) for id in self.kb.relations_near(topic)
        }
        top = self.top_relations(draft.relation, near or None).items()
        options = [Scored(replace(draft, relation=Relation(id)), score) for id, score in top]
        found = self.inhabited(options)
        if isinstance(draft, Join) and isinstance(value := draft.target, Literal):
            # 1984 may be a title, and a quoted text a name.
            named = not value.datatype and self.kb.name_index.exact(value.value)
            found += self.options(replace(draft, target=Name(value.value))) if named else []
        return found

    def typed(self, kind: Class, members: Form) -> list[Scored]:
        """Members of the best classes that they have. If none is like `kind`, it is dropped."""
        found = []
        for form, score in self.within_budget(self.options(members)):
            ranked = self.top_classes(kind.id, self.kb.classes_of(form))
            found += [Scored(And(Class(id), form), score + gain) for id, gain in ranked.items()]
            found += [] if ranked else [Scored(form, score)]
        return found

    def superlatives(self, draft: Superlative) -> list[Scored]:
        def reached(form: Form) -> Form:
            assert isinstance(form, Superlative)
            return follow(form.members, tuple(step.flipped() for step in form.path))

        members = self.options(draft.members)
        options = [Scored(replace(draft, members=form, path=()), score) for form, score in members]
        for relation in draft.path:
            options = _best_first(
                Scored(replace(form, path=(*form.path, step.flipped())), score)
                for form, step, score in self.steps(relation.flipped(), options, reached)
                if isinstance(form, Superlative)
            )
        return options

    def inhabited(self, options: Iterable[Scored]) -> list[Scored]:
        return [s for s in self.within_budget(_best_first(options)) if self.kb.has_members(s.form)]


def _best_first(options: Iterable[Scored]) -> list[Scored]:
    best: dict[Form, Scored] = {}
    for option in sorted(options, key=lambda option: -option.score):
        best.setdefault(option.form, option)
    return list(best.values())
