"""Words that change what is asked. A form that ignored one would answer another question."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from icl_utils.kbqa.forms import tree
from icl_utils.kbqa.forms.values import as_number
from icl_utils.kbqa.graph.retrieval import terms
from icl_utils.kbqa.method.candidates import uncounted
from icl_utils.kbqa.method.cues import Cues, content
from icl_utils.kbqa.method.questions import Question
from icl_utils.kbqa.method.topics import Topic, mask, masked, meanings

_COUNT = "a count"
_NOT_EST = "inter|for|requ|sugg|cont|harv|pri|prot|arr|hon|inv|earn|conqu|dig|manif|midw|budap"
_KINDS = {
    "a negation": r"not|\w+n['’]t|(?:did|does|do|is|are|was|were|has|have)nt|cannot|no|non|never"
    r"|none|nobody|nothing|neither|nor|without|except|exclud\w+|besides|but|unlike|lack\w*|outside"
    r"|(?:other|rather) than|(?:apart|aside|different) from|instead",
    "a superlative or a rank": r"most|least|first|second|third|last|top|best|worst|max(?:imum)?"
    rf"|min(?:imum)?|recent\w*|sort(?:ed)? by|in order|(?!(?:{_NOT_EST})est)\w{{3,}}est",
    "a comparison": r"(?:\w+ )?than|before|after|since|until|prior|between|above|below|earlier"
    r"|later|more|less|fewer|older|younger|newer",
    "a sum or an average": r"total|sum|average|median|percent(?:age)?|proportion",
    "a reason": r"why|how come",
    "a yes or a no": r"^(?:is|are|was|were|did|does|do|has|have|had|can|could)(?! (?:you|i)\b)"
    r"|whether|if",
    "a choice or a union": r"or|either|versus|vs",
    "two things at once": r"and|as well as|both|only|each|per|(?<=\? )wh\w+",
    _COUNT: r"how many|number of|count",
    "a condition on a value": r"[0-9][\w.-]*",
}
_OPERATORS = {"ARGMAX", "ARGMIN", *tree.COMPARISONS, tree.And, tree.During}
_TIME = re.compile(r"(?:when|(?:in )?(?:what|which) (?:year|date))\b", re.IGNORECASE)


class Unanswerable(Exception):
    """Why a question gets no answer."""


@lru_cache(maxsize=1_024)
def demands(wording: str) -> dict[str, str]:
    """Each such word, with the kind of question that it makes."""
    return {
        match[0].lower(): kind
        for kind, pattern in _KINDS.items()
        for match in re.finditer(rf"(?<!\w)(?:{pattern})(?!\w)", wording, re.IGNORECASE)
    }


@lru_cache(maxsize=1_024)
def _operators(form: tree.Form) -> set[object]:
    return {getattr(part, "operator", type(part)) for part in tree.walk(form)} & _OPERATORS


def objection(
    cues: Cues, question: str, topics: Sequence[Topic], form: tree.Form, chosen: bool = False
) -> str:
    """What the question asks for and the form leaves out, or the other way round.

    The checks that need queries are made only for the form that is `chosen`.
    """
    used = len(set(tree.entities(form)))
    asked = demands(cues.said_once(masked(question, topics[:used])))
    own = " ".join([str(form), *(cues.kb.vocabulary.gloss(id) for id in tree.relations(form))])
    own_terms, operators = set(terms(own)) - {"and"}, _operators(form)
    alike = [
        demands(wording)
        for example, wording in zip(cues.examples, cues.wordings, strict=True)
        if (asked or operators)
        and _operators(example.draft) == operators
        and (operators or tree.steps(example.draft)[:1] == tree.steps(form)[:1])
    ]
    for word, kind in asked.items():
        if kind != _COUNT and not ({*terms(word)} <= own_terms or any(word in a for a in alike)):
            return f"{word!r} asks for {kind}, and no example with that word shows how to get it."
    if operators - {tree.And} and not asked and all(alike):
        return "no example shows a form for it."
    for topic in topics[used:]:
        named = {*terms(" ".join(content(topic.name)))}
        if cues.is_usual(topic.name) or named <= own_terms:
            continue
        # Many a common word is also a name. Such a one is meant if it is linked to an answer.
        if topic.name.isalpha() and topic.name[topic.start == 0 :].islower():
            start = [*meanings(cues.kb, topic.name), tree.Name(topic.name)][0]
            linked = (tree.And(form, tree.Join(s, start)) for s in cues.kb.steps_from(start))
            if f"[{topic.name}]" not in question and not (
                chosen and any(map(cues.kb.has_members, linked))
            ):
                continue
        return f"it also names {topic.name!r}, and no example shows how to use a second name."
    return ""


def narrowed(cues: Cues, wording: str, form: tree.Form) -> tree.Form:
    """Only the novels, if the question names that class, and not as a step or a relation."""
    kb, said = cues.kb, set(terms(wording)) - {"x"}
    said -= {word for id in tree.relations(form) for word in terms(id.rpartition(".")[2])}
    for id, label in cues.classes.items():
        if said >= {*terms(label)} > set() and kb.classes_of(form):
            passed = (part.target for part in tree.walk(form) if isinstance(part, tree.Join))
            fewer = tree.And(tree.Class(id), form)
            if all(id not in kb.classes_of(part) for part in passed):
                form = form if kb.execute(fewer) == kb.execute(form) else fewer
    return form


def is_count(
    wording: str, near: Sequence[Question], form: tree.Form, answers: Collection[str]
) -> bool:
    """Whether these answers are to be counted. Raises if they are plainly not what is asked for."""
    asked, numbers = demands(wording), all(as_number(text) is not None for text in answers)
    if not answers:
        raise Unanswerable("the graph has no answer to the question as it is best understood.")
    for example in near:
        if tree.shape(uncounted(example.draft)) == tree.shape(form):
            counted, theirs = isinstance(example.draft, tree.CountOf), mask(example)
            if terms(theirs) == terms(wording) or (counted and demands(theirs) == asked):
                return counted
    dated = any(re.search(r"\d", text) for text in answers)
    if (_TIME.match(wording) and not dated) or (numbers and wording.lower().startswith("who")):
        raise Unanswerable("the best guess gives another kind of thing than is asked for.")
    named = {word for id in tree.relations(form) for word in terms(id)}
    counting = any(kind == _COUNT and terms(word)[0] not in named for word, kind in asked.items())
    if counting and numbers and len(answers) > 1:
        raise Unanswerable("it may ask for a count or for a sum of these numbers.")
    return counting and not numbers  # "how many pages" is a fact, and no count
