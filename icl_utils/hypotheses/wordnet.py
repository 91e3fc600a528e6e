"""Synonyms, antonyms and related words from the extract of WordNet 3.0 in `words/`."""

import lzma
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

# The fields of a synset. All but the first hold the numbers of other synsets.
_WORDS, _SIMILAR, _OPPOSITE, _BROADER, _NARROWER = range(5)
_ENDINGS = [("s", ""), ("es", ""), ("ies", "y")]


@cache
def _load() -> tuple[list[list[str]], dict[str, list[int]]]:
    """Every synset, and the synsets of each word."""
    packed = (files(__package__) / "words" / "wordnet.tsv.xz").read_bytes()
    synsets = [line.split("\t") for line in lzma.decompress(packed).decode().splitlines()]
    senses = defaultdict(list)
    for number, synset in enumerate(synsets):
        for word in synset[_WORDS].split():
            senses[word].append(number)
    return synsets, dict(senses)


def lemma(label: str) -> str:
    """The label as WordNet spells it: lower case, and singular if the plural is not listed."""
    senses = _load()[1]
    word = "_".join(label.lower().split())
    singulars = [word.removesuffix(old) + new for old, new in _ENDINGS if word.endswith(old)]
    return next((form for form in [word, *singulars] if form in senses), word)


@cache
def short_words() -> list[str]:
    return [word for word in _load()[1] if word.isalpha() and 3 <= len(word) <= 5]


def _senses(word: str) -> list[int]:
    return _load()[1].get(word, [])


def _follow(numbers: Iterable[int], field: int) -> list[int]:
    synsets = _load()[0]
    return [int(target) for number in numbers for target in synsets[number][field].split()]


def _words(numbers: Iterable[int], but: str) -> list[str]:
    synsets = _load()[0]
    found = {word for number in numbers for word in synsets[number][_WORDS].split()}
    return sorted(word for word in found if word.isalpha() and word != but)


def _with_similar(numbers: list[int]) -> list[int]:
    # WordNet keeps the near-synonyms of an adjective in satellite synsets.
    return numbers + _follow(numbers, _SIMILAR)


def synonyms(word: str, broad: bool = False) -> list[str]:
    """With `broad`, the next broader terms count too, as they do in a thesaurus."""
    senses = _senses(word)
    return _words(_with_similar(senses) + (_follow(senses, _BROADER) if broad else []), but=word)


def antonyms(word: str) -> list[str]:
    return _words(_with_similar(_follow(_senses(word), _OPPOSITE)), but=word)


def keywords(word: str) -> list[str]:
    """Broader and narrower terms, and the terms that WordNet files under this topic."""
    senses = _senses(word)
    return _words(_follow(senses, _BROADER) + _follow(senses, _NARROWER), but=word)


def synonyms_by_order(word: str, orders: int, broad: bool = False) -> list[list[str]]:
    """For each order from 1, the words first reached in that many steps."""
    reached = {word}
    rings = [[word]]
    for _ in range(orders):
        ring = {synonym for source in rings[-1] for synonym in synonyms(source, broad)} - reached
        reached |= ring
        rings.append(sorted(ring))
    return rings[1:]
