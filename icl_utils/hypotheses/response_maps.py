"""Response maps g: the paper's fixed words, random tokens, flipped labels, natural words."""

import csv
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import numpy as np

from icl_utils.errors import UserError
from icl_utils.hypotheses import vocabulary, wordnet
from icl_utils.hypotheses.tasks import ResponseMap
from icl_utils.lm import LanguageModel
from icl_utils.seeds import rng

Kind = Literal["synonym", "antonym", "keyword"]

CANDIDATES = 10
_TRIES = 50_000  # picks looked at in search of different mappings
# Li, Hou, Sachan and Cotterell 2024, by the number of classes: table 3, and their code for DBpedia.
_FIXED = {2: "Ne por", 4: "Mag Am Num Lab", 14: "qu dol Mag ii us sit un non sed up tam Vol Am Nu"}
_WORDNET = {"synonym": wordnet.synonyms, "antonym": wordnet.antonyms, "keyword": wordnet.keywords}


def altered_labels(
    lm: LanguageModel,
    labels: Sequence[str],
    kind: Literal["paper", "random"] = "paper",
    repeat: int = 0,
    seed: int = 0,
) -> ResponseMap:
    """The g of RA. The paper's words serve up to 14 classes; beyond that, g is random."""
    enough = [words.split() for size, words in _FIXED.items() if size >= len(labels)]
    if kind == "paper" and enough:
        return ResponseMap(dict(zip(labels, enough[0], strict=False)))
    return random_map(lm, labels, repeat, seed)


def flipped(labels: Sequence[str]) -> ResponseMap:
    """Each label takes the next one's word, and the last takes the first's."""
    return ResponseMap(dict(zip(labels, [*labels[1:], labels[0]], strict=True)))


def random_map(
    lm: LanguageModel, labels: Sequence[str], repeat: int = 0, seed: int = 0
) -> ResponseMap:
    """A different random token for each label. Without a tokenizer, a random short word."""
    generator = rng(seed, "g", repeat)
    taken = {label.casefold() for label in labels}
    words = []
    for word in itertools.chain(_random_tokens(lm, generator), _random_words(generator)):
        if word.casefold() not in taken:
            taken.add(word.casefold())
            words.append(word)
        if len(words) == len(labels):
            return ResponseMap(dict(zip(labels, words, strict=True)))
    raise UserError(f"There are too few words for {len(labels):,} labels. Check the label column.")


def _random_tokens(lm: LanguageModel, generator: np.random.Generator) -> Iterator[str]:
    """The tokens that come back as themselves when written out as a label, in a random order."""
    if "tokens" not in lm.abilities:
        return
    for token in map(int, generator.permutation(len(lm.tokenizer))):
        word = lm.tokenizer.decode([token]).strip()
        if word and word.isprintable() and vocabulary.word_tokens(lm, word) == [token]:
            yield word


def _random_words(generator: np.random.Generator) -> Iterator[str]:
    words = wordnet.short_words()
    yield from (words[i] for i in generator.permutation(len(words)))


@dataclass(frozen=True)
class WordLists:
    """Candidate words for each label, with where each list came from."""

    words: Mapping[str, Sequence[str]]
    sources: Mapping[str, str]

    @property
    def problem(self) -> str:
        """Why there is no mapping, if `maps` finds none."""
        lacking = [repr(label) for label, words in self.words.items() if not words]
        if not lacking:
            return "the labels have too few words that differ."
        more = f" and {len(lacking) - 3} more" if len(lacking) > 3 else ""
        return f"WordNet has no one-token word of that kind for {', '.join(lacking[:3])}{more}."

    def rows(self, **condition: Any) -> list[dict[str, Any]]:
        """A row for each label, for a table."""
        return [
            condition | {"label": label, "words": ", ".join(words), "source": self.sources[label]}
            for label, words in self.words.items()
        ]

    def maps(self, count: int, seed: int = 0) -> list[ResponseMap]:
        """Up to `count` different mappings, none of which gives two labels one word."""
        lists = list(self.words.values())
        generator = rng(seed, "natural g", *itertools.chain(*lists))
        found = itertools.islice(_picks(lists, generator), count)
        return [ResponseMap(dict(zip(self.words, words, strict=True))) for words in found]


def _picks(lists: list[Sequence[str]], generator: np.random.Generator) -> Iterator[tuple[str, ...]]:
    """One word from each list, in a random order, with no word and no pick repeated."""
    picks: Iterator[tuple[str, ...]]
    if math.prod(map(len, lists)) <= _TRIES:
        every = list(itertools.product(*lists))
        picks = (every[i] for i in generator.permutation(len(every)))
    else:
        sizes = [len(words) for words in lists]
        draws = (generator.integers(sizes) for _ in range(_TRIES))
        picks = (tuple(w[i] for w, i in zip(lists, draw, strict=True)) for draw in draws)
    seen = set()
    for pick in picks:
        if len(set(pick)) == len(pick) and pick not in seen:
            seen.add(pick)
            yield pick


def natural_words(lm: LanguageModel, labels: Sequence[str], kind: Kind, seed: int = 0) -> WordLists:
    """Each label's synonyms, antonyms or keywords: from our lists, or else from WordNet."""
    words, sources = {}, {}
    for label in labels:
        source, listed = _listed().get((kind, label.lower()), ("WordNet", []))
        found = listed or _shuffled(_WORDNET[kind](wordnet.lemma(label)), seed, kind, label)
        words[label], sources[label] = _usable(lm, found, labels), source
    return WordLists(words, sources)


def synonym_orders(
    lm: LanguageModel, labels: Sequence[str], orders: int, seed: int = 0, words: int = CANDIDATES
) -> list[WordLists]:
    """Up to `words` synonyms of each order from 1 to `orders`: the distance in WordNet."""
    rings, sources = {}, {}
    for label in labels:
        # Some labels, such as "artist", have no synonym in the strict sense.
        for broad, source in [(False, "WordNet"), (True, "WordNet, with broader terms")]:
            found = wordnet.synonyms_by_order(wordnet.lemma(label), orders, broad)
            rings[label] = [_usable(lm, _shuffled(r, seed, label), labels, words) for r in found]
            sources[label] = source
            if all(rings[label]):
                break
    return [WordLists({x: rings[x][m] for x in labels}, sources) for m in range(orders)]


def _shuffled(words: list[str], seed: int, *names: str) -> list[str]:
    return [words[i] for i in rng(seed, "words", *names).permutation(len(words))]


def _usable(
    lm: LanguageModel, words: Sequence[str], labels: Sequence[str], most: int = CANDIDATES
) -> list[str]:
    """The first words that are single tokens and not labels themselves."""
    names = {label.casefold() for label in labels}
    fit = (w for w in words if w.casefold() not in names and vocabulary.is_one_token(lm, w))
    return list(itertools.islice(fit, most))


@cache
def _listed() -> dict[tuple[str, str], tuple[str, list[str]]]:
    lines = (files(__package__) / "words" / "lists.csv").read_text("utf-8").splitlines()
    rows = csv.DictReader(lines)
    return {(row["kind"], row["label"]): (row["source"], row["words"].split()) for row in rows}
