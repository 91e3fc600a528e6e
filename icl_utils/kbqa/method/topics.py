"""Finding the entities that a question names."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from icl_utils.kbqa.forms.tree import Entity, Name, entities
from icl_utils.kbqa.graph.graph import Graph
from icl_utils.kbqa.graph.names import WORD, folded
from icl_utils.kbqa.method.questions import TOPIC, Question

_LONGEST_NAME = 30  # words and symbols
# The signs at the end of C++ and C# belong to the word, so neither of them names C.
_TOKEN = regex.compile(rf"(?:{WORD})(?:[+#]+(?!\w))?|\S", regex.VERSION1)
_MOST_MARKED = 4


class Topic(NamedTuple):
    name: str
    start: int
    end: int


def find_topics(kb: Graph, question: str) -> list[Topic]:
    """What stands in brackets, else the runs of words that name entities; the likeliest first.

    Capitalised runs come first, since graphs also have entities called "movie" or "the", and then
    the longer ones. No two overlap.
    """
    if marked := [Topic(found[1], *found.span()) for found in TOPIC.finditer(question)]:
        return marked[:_MOST_MARKED]

    def promise(topic: Topic) -> tuple[int, int]:
        return sum(map(str.isupper, topic.name[topic.start == 0 :])), len(topic.name)

    topics: list[Topic] = []
    for topic in sorted(_runs(kb, question), key=promise, reverse=True):
        if all(topic.end <= other.start or other.end <= topic.start for other in topics):
            topics.append(topic)
    return topics


def _runs(kb: Graph, question: str) -> Iterator[Topic]:
    tokens = [(*token.span(), token[0][0].isalnum()) for token in _TOKEN.finditer(question)]
    for position, (start, _, opens_with_word) in enumerate(tokens):
        for _, end, closes_with_word in tokens[position : position + _LONGEST_NAME]:
            text = question[start:end]
            found = kb.name_index.exact(text)
            # Look-up ignores punctuation, so a mark at either end counts only if the name has it.
            if not (opens_with_word and closes_with_word):
                found = [entry for entry in found if folded(entry.name) == folded(text)]
            if found:
                yield Topic(text, start, end)


def meanings(kb: Graph, name: str) -> list[Entity | Name]:
    """What a name may mean: one entity, or all those that share a spelling. The closest first."""
    entries = next(iter(kb.name_index.nearest(name)), [])
    closest = [entry for entry in entries if folded(entry.name) == folded(name)] or entries
    spellings: dict[str, set[str]] = {}
    for entry in closest:
        spellings.setdefault(entry.name, set()).add(entry.id)

    def meaning(spelling: str, ids: set[str]) -> Entity | Name:
        if kb.conventions.tabular or (len(ids) > 1 and kb.named(spelling)):
            return Name(spelling)
        return Entity(min(ids))

    return list(dict.fromkeys(meaning(*pair) for pair in spellings.items()))


def masked(question: str, topics: Sequence[Topic]) -> str:
    """The question with X in the place of each topic."""
    for topic in sorted(topics, key=lambda topic: -topic.start):
        question = f"{question[: topic.start]}X{question[topic.end :]}"
    return question


def places(exemplar: Question) -> dict[Entity | Name, Topic]:
    """Where an exemplar's question names the entities of its draft, in order of appearance."""
    text, found = exemplar.text, dict[Entity | Name, Topic]()
    marked = [Topic(match[1], *match.span()) for match in TOPIC.finditer(text)]
    names = {e: e.text if isinstance(e, Name) else e.id for e in entities(exemplar.draft)}
    if len(marked) == len(names) == 1:
        return dict(zip(names, marked, strict=True))
    spans = [token.span() for token in _TOKEN.finditer(text)]
    runs = marked or [
        Topic(text[start:end], start, end)
        for position, (start, _) in enumerate(spans)
        for _, end in spans[position : position + _LONGEST_NAME]
        if any(abs(end - start - len(name)) < 3 for name in names.values())
    ]
    for entity, name in sorted(names.items(), key=lambda pair: -len(pair[1])):
        for run in runs:
            free = all(run.end <= t.start or t.end <= run.start for t in found.values())
            if free and folded(run.name) == folded(name):
                found.setdefault(entity, run)
    return dict(sorted(found.items(), key=lambda pair: pair[1].start))


def mask(exemplar: Question) -> str:
    """An exemplar's question with X in place of the entities that its form names."""
    if TOPIC.search(exemplar.text):
        return TOPIC.sub("X", exemplar.text)
    return masked(exemplar.text, list(places(exemplar).values()))
