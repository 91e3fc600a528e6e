"""From a question's drafts to its answer: parse, bind, vote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from icl_utils.kbqa.forms.parsing import MalformedForm
from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import Form, Name, entities, swapped
from icl_utils.kbqa.graph.retrieval import Embedder
from icl_utils.kbqa.graph.stores import EndpointDown, QueryFailed
from icl_utils.kbqa.method.binder import Binder, Binding, Limits
from icl_utils.kbqa.method.kb import KnowledgeBase
from icl_utils.kbqa.method.questions import TOPIC


@dataclass(frozen=True)
class Attempt:
    """What became of one draft."""

    text: str
    status: str
    draft: Form | None = None
    bindings: Sequence[Binding] = ()
    offered: frozenset[str] = frozenset()  # the candidate entities and relations so far
    budget_hit: bool = False


class Vote(NamedTuple):
    status: str
    form: Form | None = None
    answers: frozenset[str] = frozenset()
    votes: int = 0


@dataclass(frozen=True)
class Outcome:
    attempts: list[Attempt]

    def first(self, drafts: int) -> "Outcome":
        return Outcome(self.attempts[:drafts])

    def vote(self) -> Vote:
        """Each choice of entities in each draft casts one vote. Ties go to the first seen."""
        bindings = [binding for attempt in self.attempts for binding in attempt.bindings]
        if not bindings:
            # A failed query may have hidden an answer, so it is named before all else.
            mild = {"malformed draft": 2, "no answer": 1}
            return Vote(min((a.status for a in self.attempts), key=lambda s: mild.get(s, 0)))
        answers, votes = Counter(binding.answers for binding in bindings).most_common(1)[0]
        return Vote("ok", next(b.form for b in bindings if b.answers == answers), answers, votes)


def answer(
    kb: KnowledgeBase,
    question: str,
    drafts: Sequence[str] | str,
    limits: Limits,
    exclude_topic: Exclusion = "answers",
    encoder: Embedder | None = None,
) -> Outcome:
    """Bind each draft. Where the model wrote none, `drafts` is the status that says why."""
    if isinstance(drafts, str):
        return Outcome([Attempt("", drafts)])
    binder = Binder(kb, question, limits, exclude_topic, encoder)
    attempts = {text: _attempt(binder, text) for text in dict.fromkeys(drafts)}
    return Outcome([attempts[text] for text in drafts])


def _attempt(binder: Binder, text: str) -> Attempt:
    try:
        draft = binder.kb.parse(text)
    except MalformedForm:
        return Attempt(text, "malformed draft")
    # As in the thesis on MetaQA, an entity that the question marks is taken from the question.
    marked, drafted = TOPIC.findall(binder.question), set(entities(draft))
    topic = {drafted.pop(): Name(marked[0])} if len(marked) == len(drafted) == 1 else {}
    try:
        bindings = binder.bind(swapped(draft, topic))
        status = "ok" if bindings else "no answer"
    except QueryFailed as failure:
        bindings, status = [], status_of(failure)
    return Attempt(text, status, draft, bindings, frozenset(binder.offered), binder.spent)


def status_of(failure: QueryFailed) -> str:
    """A failed query is one question's status, but a dead endpoint would fail them all."""
    if isinstance(failure, EndpointDown):
        raise failure
    return failure.status
