"""Path ranking, our addition: list the paths that the graph offers, and let the model pick.

A small model seldom writes a whole form rightly, but it can tell which of a few fits a question.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import Form, Relation, as_path, relations
from icl_utils.kbqa.graph.stores import QueryFailed
from icl_utils.kbqa.graph.walks import Walk
from icl_utils.kbqa.method.answering import Attempt, Outcome, status_of
from icl_utils.kbqa.method.binder import Binding, Limits
from icl_utils.kbqa.method.drafts import one_line
from icl_utils.kbqa.method.kb import KnowledgeBase
from icl_utils.kbqa.method.questions import Question
from icl_utils.kbqa.method.topics import find_topics, mask, masked
from icl_utils.lm import LanguageModel, where_answered

CONTENT_FREE = "N/A"
_LISTED_WORDS = 60


class Offer(NamedTuple):
    """A question with its topic masked, and the forms that the graph offers, by their wording."""

    question: str
    forms: dict[str, list[Form]]
    status: str = "no answer"  # should no form have one
    budget_hit: bool = False


@dataclass(frozen=True)
class PathRanker:
    kb: KnowledgeBase
    hops: Collection[int]
    exclude_topic: Exclusion = "answers"
    limits: Limits = Limits()  # noqa: RUF009  # frozen
    # Subtracting the whole prior would also discard what the exemplars show about likely paths.
    calibration: float = 0.5

    def prompt(self, exemplars: Sequence[Question], question: str) -> str:
        words = sorted({word for ends in self.kb.vocabulary.roles.values() for word in ends})
        if not words:
            words = [self.kb.vocabulary.ends(Relation(id, True))[1] for id in self.kb.relations]
        header = f"Relations: {', '.join(words)}\n\n" if len(words) <= _LISTED_WORDS else ""
        shown = "".join(
            f"Question: {one_line(mask(e))}\nPath: {self.kb.vocabulary.wording(e.draft)}\n\n"
            for e in exemplars
        )
        return f"{header}{shown}Question: {one_line(question)}\nPath:"

    def offer(self, question: str) -> Offer:
        if not (topics := find_topics(self.kb, question)):
            return Offer(question, {})
        name, wording = topics[0].name, masked(question, topics[:1])
        ids = self.kb.entities_like(name)[: self.limits.entities]
        if f"[{name}]" in question:  # brackets hold an exact name
            ids = [id for id in ids if id in self.kb.named(name)] or ids
        starts, limits = [self.kb.entity(id) for id in ids], self.limits
        try:
            walk = Walk(self.kb, self.exclude_topic, seconds=limits.seconds)
            found, budget_hit = walk.paths(starts, self.hops, limits.candidates)
        except QueryFailed as failure:
            return Offer(wording, {}, status_of(failure))
        forms = self.kb.vocabulary.by_wording(sorted(found, key=self._changes_of_role))
        return Offer(wording, dict(sorted(forms.items())), budget_hit=budget_hit)

    def _changes_of_role(self, form: Form) -> int:
        """Of paths that read alike, "writer -> movie" means the movies that they wrote."""
        ends = [self.kb.vocabulary.ends(step) for step in as_path(form)]
        return sum(arrival != start for (_, arrival), (start, _) in pairwise(ends))

    def scores(
        self, lm: LanguageModel, exemplars: Sequence[Question], offers: Sequence[Offer]
    ) -> list[dict[str, float] | str]:
        """Each offer's calibrated scores, best first, or the status that says why it has none."""
        wordings = sorted({text for offer in offers for text in offer.forms})
        # A wording that starts another would always outscore it, unless both are closed.
        end = "\n" if any(b.startswith(a) for a, b in pairwise(wordings)) else ""
        if not wordings:
            return [{} for _ in offers]
        asked = [(o.question, list(o.forms)) for o in offers if o.forms]
        asked.insert(0, (CONTENT_FREE, wordings))
        prompts = [self.prompt(exemplars, question) for question, _ in asked]
        candidates = [[f" {text}{end}" for text in texts] for _, texts in asked]
        replies = zip(*where_answered(lm.score, prompts, candidates), strict=True)
        prior, prior_status = next(replies)

        def calibrated(texts: list[str], row: Any, status: str) -> dict[str, float] | str:
            if row is None or prior is None:
                return status if row is None else prior_status
            row = row - self.calibration * prior[[wordings.index(text) for text in texts]]
            return {texts[i]: float(row[i]) for i in np.argsort(-row, kind="stable")}

        return [calibrated(list(o.forms), *next(replies)) if o.forms else {} for o in offers]

    def outcome(self, offer: Offer, scores: dict[str, float] | str) -> Outcome:
        """The best path that has an answer once the topic is excluded."""
        status, scores = (scores, {}) if isinstance(scores, str) else (offer.status, scores)
        forms = [form for alike in offer.forms.values() for form in alike]
        offered = frozenset(
            id for form in forms for id in (*relations(form), *self.kb.topics(form))
        )
        ranked = [(text, form) for text in scores for form in offer.forms[text]]
        try:
            for text, form in ranked:
                if answers := self.kb.execute(form, self.exclude_topic):
                    bindings = [Binding(form, frozenset(answers))]
                    return Outcome([Attempt(text, "ok", form, bindings, offered, offer.budget_hit)])
        except QueryFailed as failure:
            status = status_of(failure)
        return Outcome([Attempt("", status, offered=offered, budget_hit=offer.budget_hit)])

    def at_random(self, question: str, rng: np.random.Generator) -> Outcome:
        """The baseline: any path, but one along the relations' direction if there is one."""
        offer = self.offer(question)
        forms = [form for alike in offer.forms.values() for form in alike]
        forms = [forms[i] for i in rng.permutation(len(forms))]
        forms.sort(key=lambda form: not all(step.reverse for step in as_path(form)))
        return self.outcome(offer._replace(forms={"": forms}), {"": 0.0})

    def answer(
        self, lm: LanguageModel, exemplars: Sequence[Question], questions: Sequence[str]
    ) -> list[Outcome]:
        offers = [self.offer(question) for question in questions]
        return list(map(self.outcome, offers, self.scores(lm, exemplars, offers)))
