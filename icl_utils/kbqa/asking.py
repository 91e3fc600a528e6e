"""Answering questions over a user's own graph, and saying when there is no telling."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from icl_utils.errors import UserError
from icl_utils.kbqa.forms.tree import CountOf, Entity, Form, Name, entities, shape, swapped
from icl_utils.kbqa.forms.values import as_number
from icl_utils.kbqa.graph.files import plain
from icl_utils.kbqa.graph.names import words
from icl_utils.kbqa.graph.retrieval import Embedder
from icl_utils.kbqa.graph.stores import QueryFailed
from icl_utils.kbqa.graph.walks import Walk
from icl_utils.kbqa.method import answering, scope
from icl_utils.kbqa.method.binder import Limits
from icl_utils.kbqa.method.candidates import candidates, is_degenerate, paths_of, uncounted
from icl_utils.kbqa.method.copying import resolved
from icl_utils.kbqa.method.cues import Cues
from icl_utils.kbqa.method.drafts import prompt, write_drafts
from icl_utils.kbqa.method.examples import QuestionTable, read_questions, with_forms, without
from icl_utils.kbqa.method.kb import KnowledgeBase, Location, open_kb
from icl_utils.kbqa.method.paths import PathRanker
from icl_utils.kbqa.method.questions import MAX_QUESTION, Question
from icl_utils.kbqa.method.scope import Unanswerable
from icl_utils.kbqa.method.topics import find_topics, mask, masked
from icl_utils.lm import LanguageModel, load_encoder, load_model, where_answered
from icl_utils.lm.progress import loop_bar

Model = LanguageModel | str | Callable[[], LanguageModel]

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_SHOTS, _SHORTLIST, _READINGS, _VOTES, _TRIED = 20, 6, 4, 6, 40
# What is added to a form's log-probability, and the merit of "none of these". See Cues.merits.
_SAME_WORDS, _NEAREST, _WRONG_KIND, _OBJECTED, _EMPTY = 14, 0.5, -7, -2, -0.5
_NONE, _FOREIGN = -4.5, 3
# The examples hold no question that must be refused, so they may only raise the threshold.
_LOWEST, _HIGHEST, _WRONG_SHARE = 0.5, 0.9, 0.03
_NO_TOPIC = (
    "the question names nothing in the graph. Check the spelling, or put the name in [brackets] "
    "to take the nearest one."
)
_NO_FORM = "no logical form was found that fits the graph. Add an example like the question."
_encoder = lru_cache(maxsize=1)(load_encoder)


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

    def refused(self, reason: str) -> "Answer":
        best = [Reading(self.answers, self.form, self.confidence)] if self.form else []
        return Answer([], "", "", self.notices, self.confidence, best + self.runners_up, reason)


class Trial(NamedTuple):
    """The threshold, and how the examples fared at it when each in turn was left out."""

    threshold: float
    tried: int
    right: int
    wrong: int


class Answerer:
    """A graph, its examples and a model, made ready once for any number of questions."""

    def __init__(
        self,
        kb: Location | KnowledgeBase,
        examples: QuestionTable,
        lm: Model,
        *,
        min_confidence: float | None = None,
        encoder: str | None = ENCODER,
        encoding: str | None = None,
        held_out: Sequence[Question] = (),
    ) -> None:
        if not 0 <= (min_confidence or 0) <= 1:
            raise UserError(f"The least confidence is from 0 to 1, not {min_confidence}.")
        self.kb = kb if isinstance(kb, KnowledgeBase) else open_kb(kb, encoding=encoding)
        self._least, self._model = min_confidence, lm
        given, notices = read_questions(examples, self.kb, encoding)
        given, overlap = without(given, held_out)
        found = with_forms(given, self.kb, "Examples")
        self.notices = [*self.kb.notices, *notices, *overlap, *found.notices]
        if not (usable := [example for example in found.questions if example.form]):
            raise UserError(
                "No example is left that the graph can answer. Each question must name an entity "
                f"as the graph does, and list all of its answers. {' '.join(overlap)}".strip()
            )
        self._encoder: Embedder | None = None
        try:
            self._encoder = _encoder(encoder) if encoder else None
        except UserError as error:
            self.notices.append(f"Synonyms will be missed, for want of an encoder. {error}")
        cues = Cues(
            self.kb, [e for e in usable if e.id not in found.rivals] or usable, self._encoder
        )
        self.examples = found.settled(self.kb, lambda text, forms: cues.merits(text, forms)[0])
        self._shown = [example for example in self.examples.questions if example.form]
        self._cues = Cues(self.kb, self._shown, self._encoder)

    @cached_property
    def lm(self) -> LanguageModel:
        """Loaded when first needed, so that a fault in the files shows at once."""
        if isinstance(self._model, str):
            return load_model(self._model)
        return self._model if isinstance(self._model, LanguageModel) else self._model()

    @cached_property
    def trial(self) -> Trial:
        """Answer each example from the others, and take the threshold that keeps errors rare."""
        tried = self._shown[:: -(-len(self._shown) // _TRIED)] if len(self._shown) > 1 else []
        marks = []
        with loop_bar(len(tried), "Trying the examples") as bar:
            for example in tried[::2] + tried[1::2]:
                cues = Cues(self.kb, [e for e in self._shown if e is not example], self._encoder)
                # The model is shown the other half, so it reads two prompts and not one for each.
                found = self._answer(example.text, cues, tried[example in tried[::2] :: 2])
                if example.form and not found.reason:
                    marks.append((found.confidence, found.answers == self._names(example.form)))
                bar.update()
        wrong = sorted(confidence for confidence, right in marks if not right)
        spared = wrong[: len(wrong) - int(_WRONG_SHARE * len(tried))]
        least = min(_HIGHEST, max([_LOWEST, *(round(c + 0.01, 2) for c in spared[-1:])]))
        kept = [right for confidence, right in marks if confidence >= least]
        return Trial(least, len(tried), sum(kept), kept.count(False))

    @property
    def min_confidence(self) -> float:
        return self.trial.threshold if self._least is None else self._least

    @min_confidence.setter
    def min_confidence(self, least: float) -> None:
        self._least = least

    def answer(self, question: str) -> Answer:
        """Only a dead endpoint or a failing model raises an error."""
        found = self._answer(plain(question).strip(), self._cues, self._shown)
        # No threshold that the examples could set would refuse it, so they need not be tried.
        sure = self._least is None and found.confidence >= _HIGHEST
        if found.reason or sure or found.confidence >= self.min_confidence:
            return found
        return found.refused(
            f"the best guess has a confidence of {found.confidence:.2f}, below "
            f"{self.min_confidence:g}. If the graph holds the answer, add an example like it."
        )

    def _answer(self, question: str, cues: Cues, shown: list[Question]) -> Answer:
        found, rule = Answer([], "", "", []), self.examples.exclude_topic
        try:
            wording, near, chances = self._rank(question, cues, shown, found.notices)
            groups: dict[object, list[Form]] = {}  # forms that agree share their probability
            for form in chances:
                groups.setdefault(frozenset(self.kb.execute(form, rule)) or form, []).append(form)
            best, *others = [
                Reading(self._names(forms[0]), str(forms[0]), sum(chances[f] for f in forms))
                for forms in list(groups.values())[:_READINGS]
            ]
            found = Answer(best.answers, best.form, "", found.notices, best.confidence, others)
            form = scope.narrowed(cues, wording, next(iter(chances)))
            form = CountOf(form) if scope.is_count(wording, near, form, self._names(form)) else form
            found.notices.extend(self._homonyms(form))
            sparql = self.kb.sparql(form, rule)
            return replace(found, answers=self._names(form), form=str(form), sparql=sparql)
        except Unanswerable as why:
            return found.refused(str(why))
        except QueryFailed as failure:
            return found.refused(f"{answering.status_of(failure)}. {failure}")

    def _rank(
        self, question: str, cues: Cues, shown: list[Question], notices: list[str]
    ) -> tuple[str, list[Question], dict[Form, float]]:
        """The wording, the nearest examples, and the likeliest forms' probabilities, best first."""
        if not 0 < len(question) <= MAX_QUESTION:
            raise Unanswerable(f"Give a question of 1 to {MAX_QUESTION:,} characters.")
        topics, examples = find_topics(self.kb, question), cues.examples
        topics.sort(key=lambda topic: cues.is_usual(topic.name))  # a graph may have a tag "film"
        near = cues.pool.most_alike(question, topics, _SHOTS // 2)
        if not topics and all(entities(example.draft) for example in near):
            raise Unanswerable(_NO_TOPIC)
        wording = cues.said_once(masked(question, topics[: len(set(entities(near[0].draft)))]))
        same = [shape(uncounted(e.draft)) for e in near if words(mask(e)) == words(wording)]
        walker = Walk(self.kb, self.examples.exclude_topic, twins=False)
        forms, budget_hit = candidates(walker, near if same else examples, question, topics)
        if budget_hit:
            notices.append("The search reached its budget, so a better form may be missed.")
        scoring, drafted = bool(same) or "score" in self.lm.abilities, []
        if not (same or (scoring and paths_of(near[0].draft))):
            drafted = self._drafted(question, near[::-1], 1 if scoring else _VOTES)
        forms = drafted + forms * scoring
        objections = {form: scope.objection(cues, question, topics, form) for form in forms}
        if all(objections.values()):
            raise Unanswerable(next(iter(objections.values()), _NO_FORM))
        merits, foreign = cues.merits(wording, forms := list(objections))
        for i, form in enumerate(forms):
            merits[i] += _SAME_WORDS * same.count(shape(form)) / (len(same) or 1)
            merits[i] += _NEAREST * (1 - foreign) * (shape(form) == shape(uncounted(near[0].draft)))
            merits[i] += _WRONG_KIND * (not walker.can_start(form))
            merits[i] += _OBJECTED * bool(objections[form])  # if it wins even so, it is refused
        short = {forms[i]: merits[i] for i in np.argsort(-merits, kind="stable")[:_SHORTLIST]}
        total = np.array([m + _EMPTY * (not self.kb.has_members(f)) for f, m in short.items()])
        if not scoring:
            total += np.log([drafted.count(form) / _VOTES for form in short]) - 2
        elif not same:
            total += self._scores(wording, shown, list(short))
        total[cues.ignoring(wording, list(short))] = -np.inf
        chances = softmax([*total, _NONE + _FOREIGN * foreign]).tolist()
        ranked = dict(sorted(zip(short, chances, strict=False), key=lambda pair: -pair[1]))
        if objection := scope.objection(cues, question, topics, next(iter(ranked)), chosen=True):
            raise Unanswerable(objection)
        return wording, near, ranked

    def _scores(self, wording: str, examples: Sequence[Question], forms: list[Form]) -> np.ndarray:
        """All questions share their examples, so the model reads those once: one of each form."""
        turns, ranks = Counter[str](), {}
        for i, example in enumerate({mask(e): e for e in examples}.values()):
            turns[shape(example.draft)] += 1
            ranks[turns[shape(example.draft)], i] = replace(example, form=uncounted(example.draft))
        text = PathRanker(self.kb, ()).prompt([ranks[r] for r in sorted(ranks)[:_SHOTS]], wording)
        offered = [f" {self.kb.vocabulary.wording(form)}\n" for form in forms]
        (scores,), (status,) = where_answered(self.lm.score, [text], [offered])
        if scores is None:
            raise Unanswerable(f"the model gave no reply ({status}).")
        return np.array(scores)

    def _drafted(self, question: str, exemplars: list[Question], drafts: int) -> list[Form]:
        """KB-BINDER itself: the bound form of each draft that has one."""
        text = prompt(self.kb, exemplars, question, nested=False)
        (texts,) = write_drafts(self.lm, [text], drafts, greedy_first=True)
        if isinstance(texts, str):
            raise Unanswerable(f"the model gave no reply ({texts}).")
        outcome = answering.answer(self.kb, question, texts, Limits(), self.examples.exclude_topic)
        bound = [attempt.bindings[0].form for attempt in outcome.attempts if attempt.bindings]
        forms = [uncounted(resolved(self.kb, self._by_name(form))) for form in bound]
        return [form for form in forms if not is_degenerate(form)]

    def _by_name(self, form: Form) -> Form:
        """The binder picks one of the entities that share a name, but the user may mean any."""
        labels = self.kb.labels(e.id for e in entities(form) if isinstance(e, Entity))
        shared = {id: name for id, name in labels.items() if name and len(self.kb.named(name)) > 1}
        return swapped(form, {Entity(id): Name(name) for id, name in shared.items()})

    def _names(self, form: Form) -> list[str]:
        labels = self.kb.labels(self.kb.execute(form, self.examples.exclude_topic)).values()
        return sorted(labels, key=lambda x: ((n := as_number(x)) is None, n or 0, x))

    def _homonyms(self, form: Form) -> list[str]:
        names = [entity.text for entity in entities(form) if isinstance(entity, Name)]
        return [
            f"{len(ids)} entities are called {name!r} ({', '.join(ids[:5])}), "
            "and the answers are about all of them."
            for name in names
            if self.kb.conventions.name and len(ids := self.kb.named(name)) > 1
        ]


def ask(
    question: str,
    kb: Location | KnowledgeBase,
    examples: QuestionTable,
    lm: Model,
    *,
    min_confidence: float | None = None,
) -> Answer:
    """Answer one question. Raises `UserError`, with the reason, when there is no telling."""
    answerer = Answerer(kb, examples, lm, min_confidence=min_confidence)
    found = answerer.answer(question)
    if found.reason:
        raise UserError(f"I can't tell: {found.reason}")
    return replace(found, notices=answerer.notices + found.notices)
