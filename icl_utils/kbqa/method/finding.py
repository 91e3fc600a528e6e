"""Finding an example's logical form from its answers, so that nobody has to write one.

The graph is searched for every path, conjunction of two paths and count that returns exactly the
answers. Several often do by chance, so the examples that are worded alike settle it together.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import And, CountOf, Form, Join, relations, shape, steps, walk
from icl_utils.kbqa.forms.values import as_number
from icl_utils.kbqa.graph.graph import Graph
from icl_utils.kbqa.graph.names import folded
from icl_utils.kbqa.graph.retrieval import bm25, phrases, terms
from icl_utils.kbqa.graph.walks import Walk
from icl_utils.kbqa.method.questions import Question
from icl_utils.kbqa.method.topics import Topic, find_topics, masked, meanings
from icl_utils.lm.progress import loop_bar

_TOPICS = 3  # of a question's likeliest, that a form may start from
_CONJUNCT_HOPS = 2
_NEIGHBOURS = 30
# A form's merit is the share of like examples that it fits, plus these. The first is for the share
# that some form of its length fits: "the child of X's mother" is two hops, even if it leads to X.
_SAME_LENGTH, _NAMED_RELATION, _HOP, _BACKWARDS, _RETRACED = 0.6, 0.1, -0.03, -0.01, -0.2
_UNUSED_NAME = -0.5
_CLOSE = 0.025  # a rival within this of the best is reported
_LINKS = {"by", "in", "of", "has", "is", "to", "on", "at", "for"}  # they name no relation
_QUICK = 50  # questions that need no progress bar
_PATIENCE = 5_000  # paths from one entity


class Fit(NamedTuple):
    """A form that returns an example's answers, and the names that it starts from."""

    form: Form
    topics: tuple[Topic, ...]


class Finding(NamedTuple):
    form: Form | None
    rivals: tuple[Form, ...] = ()  # the forms that are as good
    others: tuple[Form, ...] = ()  # all the rest that fit, those included


class GoldAnswers:
    """Answers as a user writes them: names, ids or values, in any case."""

    def __init__(self, kb: Graph, texts: Collection[str]) -> None:
        self.kb, self.texts = kb, frozenset(texts)

    def ids(self, text: str) -> list[str]:
        return list(dict.fromkeys(entry.id for entry in self.kb.name_index.exact(text)))

    def are(self, found: Collection[str]) -> bool:
        """Whether each of these ids or values is one of the answers, and none is left over."""
        if self.texts == found:
            return True
        spellings: dict[object, set[str]] = {}
        for id, label in self.kb.labels(found).items():
            for text in (id, label):
                spellings.setdefault(_plain(text), set()).add(id)
        meant = [
            spellings.get(_plain(text)) or set(self.ids(text)).intersection(found)
            for text in self.texts
        ]
        return all(meant) and set().union(*meant) == set(found)


def _plain(text: str) -> object:
    return folded(text) if (number := as_number(text)) is None else number


@dataclass(frozen=True)
class FormFinder:
    kb: Graph
    exclude_topic: Exclusion = "answers"
    hops: Collection[int] = (1, 2, 3)

    def fits(self, question: Question) -> list[Fit]:
        """Every form within reach that returns exactly the question's answers."""
        gold = GoldAnswers(self.kb, question.answers[0])
        walker = Walk(self.kb, self.exclude_topic, twins=False)
        paths = {
            topic: walker.paths(meanings(self.kb, topic.name), self.hops, _PATIENCE)[0]
            for topic in find_topics(self.kb, question.text)[:_TOPICS]
        }
        found = []
        for fit in self._likely(walker, paths, gold):
            if time.monotonic() > walker.deadline:
                break
            if gold.are(self.kb.execute(fit.form, self.exclude_topic)):
                found.append(fit)
        return [fit for fit in found if walker.is_meant(fit.form)] or found

    def _likely(
        self, walker: Walk, paths: dict[Topic, list[Form]], gold: GoldAnswers
    ) -> Iterator[Fit]:
        """The forms with the right number of members, one of them right: few need a query."""
        first, named = min(gold.texts), {text: gold.ids(text) for text in gold.texts}
        sizes = range(len(named), sum(len(ids) or 1 for ids in named.values()) + 1)
        count = as_number(first) if len(named) == 1 else None
        # A value may be spelt as some entity's name, so only words are taken to be entities.
        anchor = next((ids for text, ids in sorted(named.items()) if not text[0].isdigit()), [])
        holding = {
            topic: [path for path in found if not anchor or walker.reaches(path, anchor)]
            for topic, found in paths.items()
        }
        options = [Fit(path, (topic,)) for topic, found in holding.items() for path in found]
        for pair in combinations(sorted(holding, key=lambda topic: topic.start), 2):
            sides = ([p for p in holding[t] if len(relations(p)) <= _CONJUNCT_HOPS] for t in pair)
            options += [Fit(And(a, b), pair) for a, b in product(*sides) if a != b][:_PATIENCE]
        for option in sorted(options, key=lambda option: len(relations(option.form))):
            size = walker.size(option.form)
            if size in sizes:
                yield option
            if size and size == count:
                yield option._replace(form=CountOf(option.form))

    def choose(self, questions: Sequence[Question], fits: Sequence[list[Fit]]) -> list[Finding]:
        """For each question, the fit that also fits the questions like it; else the simplest."""
        wordings = [
            phrases(masked(question.text, _common_topics(found)))
            for question, found in zip(questions, fits, strict=True)
        ]
        index = bm25(wordings or [[]])
        shapes = [{shape(fit.form) for fit in found} for found in fits]
        lengths = [self._lengths([fit.form for fit in found]) for found in fits]
        findings = []
        for position, (question, found) in enumerate(zip(questions, fits, strict=True)):
            likeness = index.scores(wordings[position])
            same_shape, same_length = _shares(likeness, shapes, 4), _shares(likeness, lengths, 1)
            merits = {
                fit.form: same_shape[shape(fit.form)]
                + _SAME_LENGTH * same_length[len(relations(fit.form))]
                + self._merit(question, fit, found, shortest=min(lengths[position]))
                for fit in found
            }
            ranked = sorted(merits, key=lambda form: -merits[form])
            rivals = [form for form in ranked[1:] if merits[form] > merits[ranked[0]] - _CLOSE]
            findings.append(
                Finding(ranked[0] if ranked else None, tuple(rivals), tuple(ranked[1:]))
            )
        return findings

    def _merit(self, question: Question, fit: Fit, found: list[Fit], shortest: int) -> float:
        said = {word for word in terms(masked(question.text, fit.topics)) if word not in _LINKS}
        glosses = set(map(self.kb.vocabulary.gloss, relations(fit.form)))
        # Where nothing shorter fits, going there and back is meant: "films by the same director".
        detour = len(relations(fit.form)) > shortest
        return (
            _NAMED_RELATION * sum(bool(said.intersection(terms(gloss))) for gloss in glosses)
            + sum(_HOP + _BACKWARDS * (not step.reverse) for step in steps(fit.form))
            + _RETRACED * (detour and self._retraces(fit.form, [other.form for other in found]))
            + _UNUSED_NAME * (len(_common_topics(found)) - len(fit.topics))
        )

    def _retraces(self, form: Form, fitting: list[Form]) -> bool:
        """Whether it takes a step back, or goes on for two more once it has the answers."""
        return any(
            outer.relation == self.kb.forwards(inner.relation.flipped()) or inner.target in fitting
            for outer in walk(form)
            if isinstance(outer, Join) and isinstance(inner := outer.target, Join)
        )

    def _lengths(self, forms: list[Form]) -> set[int]:
        """Any path is made longer by going there and back, which says nothing of the question."""
        shortest = min(map(len, map(relations, forms)), default=0)
        return {shortest, *(len(relations(f)) for f in forms if not self._retraces(f, forms))}

    def find(self, questions: Sequence[Question]) -> list[Finding]:
        fits = []
        with loop_bar(len(questions) * (len(questions) > _QUICK), "Finding logical forms") as bar:
            for question in questions:
                fits.append(self.fits(question))
                bar.update()
        # A graph may have a tag "film". It is just a word if some question has no use for it.
        idle = {
            topic.name
            for question, found in zip(questions, fits, strict=True)
            for topic in find_topics(self.kb, question.text)
            if topic.name.islower() and found and all(topic not in fit.topics for fit in found)
        }
        meant = [[f for f in own if idle.isdisjoint(t.name for t in f.topics)] for own in fits]
        return self.choose(
            questions, [own or every for own, every in zip(meant, fits, strict=True)]
        )


def _shares(likeness: np.ndarray, marks: Sequence[Set[Any]], sharpness: int) -> Counter[Any]:
    """For each mark, the share of the nearest examples that have it, weighted by likeness."""
    nearest, shares = np.argsort(-likeness, kind="stable")[:_NEIGHBOURS], Counter[Any]()
    weights = (likeness[nearest] / (likeness[nearest[0]] or 1)) ** sharpness
    for other, weight in zip(nearest, weights / (weights.sum() or 1), strict=True):
        shares.update(dict.fromkeys(marks[other], weight))
    return shares


def _common_topics(fits: list[Fit]) -> tuple[Topic, ...]:
    return max((fit.topics for fit in fits), key=len, default=())


def best_exclusion(kb: Graph, questions: Sequence[Question]) -> Exclusion:
    """Whether these answers leave out the question's own entity: the rule that explains most."""

    def explained(rule: Exclusion, question: Question) -> bool:
        if question.form:
            return GoldAnswers(kb, question.answers[0]).are(kb.execute(question.form, rule))
        return bool(FormFinder(kb, rule).fits(question))

    answered = [question for question in questions if question.answers]
    sample = answered[:: len(answered) // 100 + 1]
    usual = sum(explained("answers", question) for question in sample)
    counts: dict[Exclusion, int] = {"answers": usual}
    for rule in ("never", "every_hop") if usual < len(sample) else ():
        counts[rule] = sum(explained(rule, question) for question in sample)
    return max(counts, key=counts.__getitem__)
