"""Answering questions over a user's own graph, and saying when there is no telling."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from scipy.special import softmax

from icl_utils.errors import UserError
from icl_utils.kbqa.forms.tree import Entity, Form, Name, as_path, entities, swapped
from icl_utils.kbqa.forms.values import as_number
from icl_utils.kbqa.graph.files import plain
from icl_utils.kbqa.graph.stores import QueryFailed
from icl_utils.kbqa.method import answering, candidates
from icl_utils.kbqa.method.binder import Limits
from icl_utils.kbqa.method.copying import resolved
from icl_utils.kbqa.method.cues import Cues
from icl_utils.kbqa.method.drafts import ExemplarPool, prompt, write_drafts
from icl_utils.kbqa.method.examples import QuestionTable, read_questions, with_forms, without
from icl_utils.kbqa.method.kb import KnowledgeBase, Location, open_kb
from icl_utils.kbqa.method.paths import Offer, PathRanker
from icl_utils.kbqa.method.questions import MAX_QUESTION, Question
from icl_utils.kbqa.method.topics import Topic, find_topics, masked
from icl_utils.lm import LanguageModel, load_model
from icl_utils.lm.base import DOES_NOT_FIT

Model = LanguageModel | str | Callable[[], LanguageModel]

SHOTS = 10
CALIBRATION = 0.75  # a handful of examples leaves out many of the paths that will be asked for
COVERAGE_WEIGHT = 4.0  # of a form's log coverage, beside the model's log-probability
MIN_CONFIDENCE = 0.4  # both were chosen on dev questions: see benchmarks/kbqa_unsure.py
_READINGS = 4  # the best form, and its runners-up
_VOTES = 6  # drafts, from a model that cannot score
_NO_TOPIC = (
    "the question names nothing in the graph. Check the spelling, or put the name in [brackets] "
    "to take the nearest one."
)


class Reading(NamedTuple):
    """One way to understand a question."""

    answers: list[str]
    form: str
    confidence: float


@dataclass(frozen=True)
class Answer:
    """With a `reason`, there are no answers, and the best guess is the first of the runners-up."""

    answers: list[str]  # readable names, sorted
    form: str
    sparql: str
    notices: list[str]
    confidence: float = 0.0
    runners_up: list[Reading] = field(default_factory=list)
    reason: str = ""


class _Unanswerable(Exception):
    """Why a question has no reading at all."""


def _no_reply(status: str) -> _Unanswerable:
    if status == DOES_NOT_FIT:
        return _Unanswerable("the examples are too long for the model.")
    return _Unanswerable(f"the model gave no reply ({status}).")


class Answerer:
    """A graph, its examples and a model, made ready once for any number of questions."""

    def __init__(
        self,
        kb: Location | KnowledgeBase,
        examples: QuestionTable,
        lm: Model,
        *,
        min_confidence: float = MIN_CONFIDENCE,
        encoding: str | None = None,
        held_out: Sequence[Question] = (),
    ) -> None:
        if not 0 <= min_confidence <= 1:
            raise UserError(f"The least confidence is from 0 to 1, not {min_confidence}.")
        self.kb = kb if isinstance(kb, KnowledgeBase) else open_kb(kb, encoding=encoding)
        self.min_confidence, self._model = min_confidence, lm
        given, notices = read_questions(examples, self.kb, encoding)
        given, overlap = without(given, held_out)
        self.examples = with_forms(given, self.kb, "Examples")
        self.notices = [*self.kb.notices, *notices, *overlap, *self.examples.notices]
        self._pool = ExemplarPool([example for example in self.examples.questions if example.form])
        if not self._pool.questions:
            raise UserError(
                "No example is left that the graph can answer. Each question must name an entity "
                f"as the graph does, and list all of its answers. {' '.join(overlap)}".strip()
            )
        self._cues = Cues(self.kb.vocabulary, self._pool.questions)

    @cached_property
    def lm(self) -> LanguageModel:
        """Loaded when first needed, so that a fault in the files shows at once."""
        if isinstance(self._model, str):
            return load_model(self._model)
        return self._model if isinstance(self._model, LanguageModel) else self._model()

    def answer(self, question: str) -> Answer:
        """Only a dead endpoint or a failing model raises an error."""
        notices: list[str] = []
        try:
            ranked = self._read(plain(question).strip(), notices)
        except _Unanswerable as why:
            return Answer([], "", "", notices, reason=str(why))
        except QueryFailed as failure:
            return Answer([], "", "", notices, reason=f"{answering.status_of(failure)}. {failure}")
        form, best = next(iter(ranked.items()))
        readings = list(ranked.values())
        if not best.answers:
            reason = "the graph has no answer to the question as it is best understood."
        elif best.confidence < self.min_confidence:
            reason = (
                f"the best guess has a confidence of {best.confidence:.2f}, below "
                f"{self.min_confidence:g}. If the graph holds the answer, add an example like it."
            )
        else:
            sparql = self.kb.sparql(form, self.examples.exclude_topic)
            notices += self._homonyms(form)
            return Answer(best.answers, best.form, sparql, notices, best.confidence, readings[1:])
        return Answer([], "", "", notices, best.confidence, readings, reason)

    def _read(self, question: str, notices: list[str]) -> dict[Form, Reading]:
        """The likeliest readings, best first. Those that agree share their probability."""
        if not 0 < len(question) <= MAX_QUESTION:
            raise _Unanswerable(f"Give a question of 1 to {MAX_QUESTION:,} characters.")
        topics = find_topics(self.kb, question)
        # The best exemplar goes last, where a small model heeds it most.
        exemplars = self._pool.most_alike(question, topics, SHOTS)[::-1]
        if not topics and all(entities(exemplar.draft) for exemplar in exemplars):
            raise _Unanswerable(_NO_TOPIC)
        if "score" in self.lm.abilities:
            chances = self._rank(question, topics, exemplars, notices)
        else:
            drafted = self._drafted(question, exemplars, _VOTES)
            chances = {form: votes / _VOTES for form, votes in Counter(drafted).most_common()}
        if not chances:
            raise _Unanswerable(
                "the model wrote no valid logical form that fits the graph. Add an example like "
                "the question, or try a larger model."
            )
        groups: dict[object, list[Form]] = {}
        for form in list(chances)[: _READINGS + 2]:
            found = frozenset(self.kb.execute(form, self.examples.exclude_topic))
            groups.setdefault(found or form, []).append(form)
        readings = {}
        for key, (form, *alike) in list(groups.items())[:_READINGS]:
            labels = self.kb.labels(key if isinstance(key, frozenset) else ())
            chance = sum(chances[each] for each in (form, *alike))
            confidence = chance * self._coverage(question, topics, form)
            readings[form] = Reading(sorted(labels.values(), key=_order), str(form), confidence)
        return readings

    def _rank(
        self, question: str, topics: list[Topic], exemplars: list[Question], notices: list[str]
    ) -> dict[Form, float]:
        """The probability of each form that the graph or the exemplars suggest, best first."""
        kinds = [candidates.paths_of(exemplar.draft) for exemplar in exemplars]
        longest = max((len(as_path(path)) for paths in kinds for path in paths), default=1)
        rule = self.examples.exclude_topic
        ranker = PathRanker(self.kb, range(1, longest + 1), rule, calibration=CALIBRATION)
        forms, budget_hit = candidates.from_graph(ranker, exemplars, topics)
        if budget_hit:
            notices.append("The search reached its budget, so a better form may be missed.")
        forms = sorted(forms, key=ranker.changes_of_role)
        forms += [] if all(kinds) else self._drafted(question, exemplars, 1)
        forms += candidates.from_exemplars(ranker, exemplars, question, topics)
        offered = self.kb.vocabulary.by_wording(f for f in forms if not candidates.is_degenerate(f))
        offer = Offer(_masked_for(exemplars[-1].draft, question, topics), offered)
        (scores,) = ranker.scores(self.lm, exemplars, [offer])
        if isinstance(scores, str):
            raise _no_reply(scores)
        merits = {}
        for wording, score in scores.items():
            first, *alike = offered[wording]
            answered = (f for f in (first, *alike) if alike and self.kb.has_members(f))
            form = next(answered, first)
            coverage = self._coverage(question, topics, form)
            merits[form] = score + COVERAGE_WEIGHT * math.log(coverage)
        order = sorted(merits, key=lambda form: -merits[form])
        chances = softmax([merits[form] for form in order]).tolist() if order else []
        return dict(zip(order, chances, strict=True))

    def _drafted(self, question: str, exemplars: list[Question], drafts: int) -> list[Form]:
        """KB-BINDER itself: the bound form of each draft that has one."""
        text = prompt(self.kb, exemplars, question, nested=False)
        (texts,) = write_drafts(self.lm, [text], drafts, greedy_first=True)
        if isinstance(texts, str):
            raise _no_reply(texts)
        outcome = answering.answer(self.kb, question, texts, Limits(), self.examples.exclude_topic)
        bound = [attempt.bindings[0].form for attempt in outcome.attempts if attempt.bindings]
        forms = [resolved(self.kb, self._by_name(form)) for form in bound]
        return [form for form in forms if not candidates.is_degenerate(form)]

    def _by_name(self, form: Form) -> Form:
        """The binder picks one of the entities that share a name, but the user may mean any."""
        labels = self.kb.labels(e.id for e in entities(form) if isinstance(e, Entity))
        shared = {id: name for id, name in labels.items() if name and len(self.kb.named(name)) > 1}
        return swapped(form, {Entity(id): Name(name) for id, name in shared.items()})

    def _coverage(self, question: str, topics: list[Topic], form: Form) -> float:
        return self._cues.coverage(_masked_for(form, question, topics), form)

    def _homonyms(self, form: Form) -> list[str]:
        names = [entity.text for entity in entities(form) if isinstance(entity, Name)]
        return [
            f"{len(ids)} entities are called {name!r} ({', '.join(ids[:5])}), "
            "and the answers are about all of them."
            for name in names
            if self.kb.conventions.name and len(ids := self.kb.named(name)) > 1
        ]


def _masked_for(form: Form, question: str, topics: list[Topic]) -> str:
    return masked(question, topics[: len(set(entities(form)))])


def _order(label: str) -> tuple[bool, Decimal, str]:
    number = as_number(label)
    return number is None, number or Decimal(), label


def ask(
    question: str,
    kb: Location | KnowledgeBase,
    examples: QuestionTable,
    lm: Model,
    *,
    min_confidence: float = MIN_CONFIDENCE,
) -> Answer:
    """Answer one question. Raises `UserError`, with the reason, when there is no telling."""
    answerer = Answerer(kb, examples, lm, min_confidence=min_confidence)
    found = answerer.answer(question)
    if found.reason:
        raise UserError(f"I can't tell: {found.reason}")
    return replace(found, notices=answerer.notices + found.notices)
