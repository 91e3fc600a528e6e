"""The baseline with no model: an exemplar's form, about another question's entities and values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

from icl_utils.kbqa.forms.tree import (
    DATE,
    NUMBER,
    During,
    Form,
    Literal,
    Name,
    Part,
    entities,
    rewrite,
    swapped,
)
from icl_utils.kbqa.graph.graph import Graph
from icl_utils.kbqa.method.drafts import ExemplarPool
from icl_utils.kbqa.method.questions import Question
from icl_utils.kbqa.method.topics import Topic, find_topics, masked, meanings, places

_VALUE = re.compile(rf"(?<![\w.])(?:{DATE.pattern}(?![.]?[0-9])|{NUMBER.pattern})")
_MOST_ORDERED = 3  # entities whose every order is tried


def copy_nearest(kb: Graph, pool: ExemplarPool, question: str) -> Form:
    """The nearest exemplar's form. Its entities go in another order if the first has no answer."""
    topics = find_topics(kb, question)
    forms = list(copies(pool.most_alike(question, topics, 1)[0], question, topics))
    if len(forms) == 1:
        return forms[0]
    return next((form for form in forms if kb.has_members(resolved(kb, form))), forms[0])


def resolved(kb: Graph, draft: Form) -> Form:
    """The draft with each name replaced by what it most likely means."""
    meant = {name: meanings(kb, name.text) for name in entities(draft) if isinstance(name, Name)}
    return swapped(draft, {name: found[0] for name, found in meant.items() if found})


def copies(exemplar: Question, question: str, topics: Sequence[Topic]) -> Iterator[Form]:
    """The exemplar's draft about the likeliest of these topics: as they appear, then reordered."""
    theirs = places(exemplar)
    slots = list(dict.fromkeys([*theirs, *entities(exemplar.draft)]))
    ours = sorted(topics[: len(slots)], key=lambda topic: topic.start)
    old = _VALUE.findall(masked(exemplar.text, list(theirs.values())))
    values = dict(zip(old, _VALUE.findall(masked(question, ours)), strict=False))

    def with_our_value(part: Part) -> Part:
        if isinstance(part, Literal):
            return replace(part, value=values.get(part.value, part.value))
        if isinstance(part, During) and re.fullmatch("[0-9]{4}", values.get(part.time, "")):
            return replace(part, time=values[part.time])
        return part

    draft = rewrite(exemplar.draft, with_our_value)
    for order in permutations(ours) if len(ours) <= _MOST_ORDERED else [tuple(ours)]:
        yield swapped(draft, {slot: Name(t.name) for slot, t in zip(slots, order, strict=False)})
