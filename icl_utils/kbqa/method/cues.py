"""Which words of a question stand for which relations, by their names and by the examples.

A model must pick one of the forms on offer, so it is often sure of an answer to a question that
the graph knows nothing about. The words that nothing accounts for give that away.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from icl_utils.kbqa.forms.conventions import local_name
from icl_utils.kbqa.forms.tree import Class, Form, Relation, relations, shape, steps, walk
from icl_utils.kbqa.graph.graph import Graph
from icl_utils.kbqa.graph.names import words
from icl_utils.kbqa.graph.retrieval import Embedder, embedded, terms
from icl_utils.kbqa.method.drafts import ExemplarPool
from icl_utils.kbqa.method.questions import Question
from icl_utils.kbqa.method.topics import mask

_AGAIN = {"same", "also", "else", "other", "share", "shares", "shared", "common", "co", "fellow"}
_ASKING = (
    "did does s d t list tell know like let want need look looking say number count identify x"
)
_SMALL = {*ENGLISH_STOP_WORDS, *_ASKING.split(), *_AGAIN} - {"when", "where"}
_REQUEST = re.compile(r"^[^X]*?\b(?:me|know|idea|wonder(?:ing)?|curious),? (?=wh|how )")
_OF_X = re.compile(r"\w+(?= of X\b)|(?<=X's )\w+")
_DOER = re.compile(r"(\w{4,})[eo]r\b")  # a publisher publishes
_UNRELATED, _SYNONYM = 0.3, 0.8  # the cosines between which two words go from unlike to alike
_USUALLY = 0.6  # a word stands for no relation that a smaller share of its examples has
_STANDS_FOR = 0.75  # "daughter" does for `children`, and "grandparent" does not for `parents`
_stem = lru_cache(maxsize=10_000)(lambda word: "".join(terms(word)))


def content(text: str) -> list[str]:
    return [word for word in words(text) if word not in _SMALL]


def _parts(form: Form) -> list[str]:
    """What a word may stand for, from the entity outwards."""
    return [*relations(form)[::-1], *(part.id for part in walk(form) if isinstance(part, Class))]


def _opening(wording: str) -> str:
    """The words that say what kind of thing is wanted: "who", "which films"."""
    said = [*words(wording), "x"]
    ends = (w not in _SMALL or w in ("x", "who", "whom") for w in said)
    return " ".join(said[: 1 + [*ends].index(True)])


def _sharpened(scores: np.ndarray) -> np.ndarray:
    """An encoder finds "actor" rather like "director", so each row's best match takes most."""
    return scores * (scores / scores.max(1, keepdims=True, initial=1e-9)) ** 4


class Cues:
    def __init__(self, kb: Graph, examples: Sequence[Question], encoder: Embedder | None) -> None:
        self.kb, self.examples, self.encoder = kb, examples, encoder
        self.shapes = {shape(example.draft) for example in examples}
        self.classes = {id: local_name(x) for id, x in kb.labels(kb.class_index.ids).items()}
        self.kinds = [name.lower() for name in self.classes.values() if name.isalpha()]
        self.pool, self.wordings = ExemplarPool(examples), list(map(mask, examples))
        said = list(map(content, self.wordings))
        self.known = sorted({word for own in said for word in own})
        self.ids = sorted({id for example in examples for id in _parts(example.draft)})
        has = np.array([np.isin(self.ids, _parts(e.draft)) for e in examples], float)
        says = np.array([_same(self.known, own).any(1) for own in said], float).T
        uses, named = says.sum(1, keepdims=True), self._named(self.known, self.ids)
        links = usual = ((says @ has / uses - _USUALLY) / (1 - _USUALLY)).clip(0)
        # Of the relations that a word goes with, it stands for the one that has no other word.
        for _ in range(4):
            odds = links * (says @ (has / (0.3 + says.T @ links))) * np.exp(3 * named)
            links = usual * odds / odds.max(1, keepdims=True, initial=1e-9)
        borne_out = np.minimum(1, (says @ has + 1) / (uses + 1) / 0.8) ** 3
        self.said_once = cache(self._said_once)  # it is asked once for each form
        self.links = _sharpened(np.maximum(links * (uses + 1) / (uses + 1.5), named * borne_out))

    def is_usual(self, name: str) -> bool:
        """Whether a name in a question is more likely just part of its wording."""
        return name[1:].islower() and bool(
            _same(content(name), self.known + self.kinds).any(1).all()
        )

    def ignoring(self, wording: str, forms: Sequence[Form]) -> np.ndarray:
        """Which forms leave out a relation that is named: by a new word, or as "the writer of X".

        A model leans to short forms and to the relations that it was shown, by more than any merit.
        """
        said, own = content(wording), self.kb.vocabulary
        said = np.array(said, str)[~_same(said, self.known + self.kinds).any(1)].tolist()
        names = [[own.ends(Relation(id, True))[1] for id in relations(form)] for form in forms]
        names = [content(_DOER.sub(r"\g<0> \1", " ".join(some))) for some in names]
        _, cues = self._senses(content(" ".join(_OF_X.findall(wording))), self.ids)
        taken = [(cues[:, np.isin(self.ids, _parts(f))] >= _STANDS_FOR).any(1) for f in forms]
        spelt = np.c_[[_same(said, some).any(1) for some in names], taken]
        return np.asarray((spelt.any(0) & ~spelt).any(1))

    def _alike(self, ours: list[str], theirs: list[str]) -> np.ndarray:
        if not (self.encoder and ours and theirs):
            return _same(ours, theirs).astype(float)
        vectors = embedded(self.encoder, ours + theirs)
        # To an English encoder, all words in an unknown script are the same.
        vectors *= np.c_[[w.isascii() for w in ours + theirs] / np.linalg.norm(vectors, axis=1)]
        cosines = vectors[: len(ours)] @ vectors[len(ours) :].T
        alike = ((cosines - _UNRELATED) / (_SYNONYM - _UNRELATED)).clip(0, 1)
        return np.maximum(_same(ours, theirs), alike)

    def _named(self, said: list[str], ids: list[str]) -> np.ndarray:
        own = self.kb.vocabulary
        names = (content(f"{own.ends(Relation(i, True))[1]} {i * (i in own.roles)}") for i in ids)
        columns = [self._alike(said, name).max(1, initial=0) for name in names]
        return _sharpened(np.reshape(columns, (len(ids), len(said))).T)

    def _senses(self, said: list[str], ids: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """How like each word is to the examples' words, and how well it stands for each id."""
        like, cues = self._alike(said, self.known), self._named(said, ids)
        known = like.max(1, keepdims=True, initial=0) == 1
        like, cues = np.where(known, like == 1, _sharpened(like)), np.where(known, cues == 1, cues)
        cues[known[:, 0], : len(self.ids)] = 0  # how the examples use a word outweighs any name
        learnt = (like[:, :, None] * self.links).max(1, initial=0)
        learnt = np.pad(learnt, [(0, 0), (0, len(ids) - len(self.ids))])
        return like, _sharpened(np.maximum(cues, learnt))

    def _said_once(self, wording: str) -> str:
        """Two words for one relation ask one thing: "X's mother or father" is a parent."""

        def one(pair: re.Match[str]) -> str:
            _, cues = self._senses(content(pair[0]), self.ids)
            return pair[1] if len(cues) == 2 and (cues >= _STANDS_FOR).all(0).any() else pair[0]

        return re.sub(r"(\w+) (?:or|and) \w+", one, wording)

    def _gaps(self, wording: str, forms: Sequence[Form]) -> np.ndarray:
        """How much less like the question than others the examples are that end as each form does.

        Those with its last step are compared whole, and those with its kind of answer by openings.
        """
        found, kinds = np.zeros(len(forms)), self.kb.adjacency.kinds if self.kb.adjacency else {}
        if not self.encoder or wording in self.wordings:  # an example must not vouch for itself
            return found
        last = [steps(form)[:1] for form in [*forms, *(e.draft for e in self.examples)]]
        kind = [own and kinds.get(own[0].flipped(), own) for own in last]
        texts, count = [wording, *self.wordings], len(forms)
        for said, ends in ((texts, last), ([*map(_opening, texts)], kind)):
            vectors = embedded(self.encoder, said)
            own, *others = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
            gaps = (cosines := others @ own).max() - cosines
            least = {ends[count + i]: gaps[i] for i in np.argsort(-gaps)}
            found += [least.get(end, 0) for end in ends[:count]]
        return found

    def merits(self, wording: str, forms: Sequence[Form]) -> tuple[np.ndarray, float]:
        """How well each form accounts for a wording, in nats, and how foreign its oddest word is.

        The weights were chosen on the dev questions of benchmarks/kbqa_ask.py.
        """
        wording = wording if wording in self.wordings else _REQUEST.sub("", wording, 1)
        every, said = words(wording), content(wording)
        ids = list(dict.fromkeys([*self.ids, *(id for form in forms for id in _parts(form))]))
        like, cues = self._senses(said, ids)
        idle = np.c_[like * (1 - self.links.max(1, initial=0)), _same(said, self.kinds)]
        idle = idle.max(1, initial=0)  # such as "book", which is in questions of every kind
        # Steps are named outwards from the entity: "b of a of X", "X's a's b", "b of X's a".
        places = np.flatnonzero([word not in _SMALL for word in every])
        places -= every.index("x") if "x" in every else 0
        orders = [np.argsort(abs(places), kind="stable"), np.lexsort((abs(places), places < 0))]
        again = not _AGAIN.isdisjoint(every)  # as in "films with the same director"

        def merit(form: Form) -> float:
            own = cues[:, [ids.index(id) for id in _parts(form)]]
            taken, turns = own.max(1, initial=0), [*pairwise(steps(form))]
            back = [a == self.kb.forwards(b.flipped()) for a, b in turns]
            # Out by one relation and back by another is seldom meant, unless an example does it.
            astray = sum(b.reverse > a.reverse and a.id != b.id for a, b in turns)
            return float(
                2 * max(_in_order(own[order]) for order in orders)
                - 0.25 * own.shape[1]
                - (cues.max(1, initial=0) - taken).sum()  # words that mean something else
                - (1 - np.maximum(taken, idle))[:1].sum()  # the first word is what is asked for
                + (4 * any(back) - 2 if again else -any(back) * (shape(form) not in self.shapes))
                - 3 * (astray and shape(form) not in self.shapes)
            )

        foreign = (1 - np.c_[like, cues, idle].max(1, initial=0)).max(initial=0)
        return np.array([*map(merit, forms)]) - 4.5 * self._gaps(wording, forms), foreign


def _same(ours: list[str], theirs: list[str]) -> np.ndarray:
    return np.equal.outer(*(np.array([_stem(w) for w in some], str) for some in (ours, theirs)))


def _in_order(cues: np.ndarray) -> float:
    """The best sum of cues [word, step], where later steps take later words."""
    best = np.zeros(cues.shape[1] + 1)
    for word in cues:
        best[1:] = np.maximum.accumulate(np.maximum(best[1:], best[:-1] + word))
    return float(best[-1])
