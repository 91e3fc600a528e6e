"""Tasks, response maps g, prompt maps h, and their composition with `@`.

g @ task        response-altered (RA): the same texts, every response through g
task @ h        prompt-altered (PA): every prompt through h, the same responses
g2 @ g1         one response map after another; likewise h2 @ h1
tau(g)          the task whose prompts are the labels and whose responses are g(label)
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from typing import overload

import numpy as np

from icl_utils.data import Dataset, Example
from icl_utils.errors import UserError
from icl_utils.fewshot.prompts import Format
from icl_utils.lm import Turns

BARE_PAIRS = "{text}: {label}"


@dataclass(frozen=True, eq=False)
class PromptMap:
    """A map h on token ids: id i becomes `table[i]`."""

    table: np.ndarray

    def __call__(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.table[np.asarray(ids, dtype=int)]

    def __matmul__(self, first: PromptMap) -> PromptMap:
        return PromptMap(self(first.table))


@dataclass(frozen=True)
class Task:
    """Examples to draw from, and how a prompt shows them. Gold labels are never altered."""

    name: str
    train: Sequence[Example] = field(repr=False)
    test: Sequence[Example] = field(repr=False)
    responses: Mapping[str, str]  # label -> the word that the prompt shows for it
    template: str  # holds {text} and ends with {label}
    edits: tuple[Callable[[str], str], ...] = ()  # maps on the text, in the order applied
    h: PromptMap | None = None
    instruction: str = ""

    @classmethod
    def of(cls, data: Dataset, instruction: str | None = None) -> Task:
        """The ordinary task of a dataset: each label is its own response."""
        if not isinstance(data.train[0], Example):
            raise UserError(f"{data.name} has several labels a text. Use it with longiclbench.")
        responses = {label: label for label in data.labels}
        # The name seeds the draws, so two wordings or file names of the same texts share it.
        name = _of_texts(data) if data.origin == "user" else data.name
        name = (data.origin == "published" and data.known_as) or name
        return cls(
            name, data.train, data.test, responses, data.template, instruction=instruction or ""
        )

    @property
    def labels(self) -> list[str]:
        return list(self.responses)

    def __matmul__(self, h: PromptMap | Callable[[str], str]) -> Task:
        """As with functions, the map on the right acts first."""
        if isinstance(h, PromptMap):
            return replace(self, h=h if self.h is None else self.h @ h)
        return replace(self, edits=(h, *self.edits))

    def edited(self, text: str) -> str:
        for edit in self.edits:
            text = edit(text)
        return text

    @cached_property
    def format(self) -> Format:
        return Format(self.template, self.responses, self.instruction)

    def prompts(self, pairs: Sequence[Example], texts: Sequence[str]) -> list[Turns]:
        """Each text after the same demonstration."""
        shown = [Example(self.edited(pair.text), pair.label) for pair in pairs]
        return self.format.prompts([shown] * len(texts), list(map(self.edited, texts)))

    def prompt(self, pairs: Sequence[Example], text: str) -> Turns:
        return self.prompts(pairs, [text])[0]


@dataclass(frozen=True)
class ResponseMap:
    """A one-to-one map g on responses, such as `{"negative": "Ne", "positive": "por"}`."""

    words: Mapping[str, str]

    def __post_init__(self) -> None:
        if len(set(self.words.values())) < len(self.words):
            raise UserError(f"The map {self} gives two labels one word. Give each its own.")

    def __call__(self, response: str) -> str:
        if response not in self.words:
            raise UserError(f"The map {self} has no word for {response!r}. Add one.")
        return self.words[response]

    def __str__(self) -> str:
        return ", ".join(f"{label} → {word}" for label, word in self.words.items())

    @overload
    def __matmul__(self, first: Task) -> Task: ...
    @overload
    def __matmul__(self, first: ResponseMap) -> ResponseMap: ...
    def __matmul__(self, first: Task | ResponseMap) -> Task | ResponseMap:
        if isinstance(first, Task):
            return replace(first, responses=(self @ ResponseMap(first.responses)).words)
        return ResponseMap({label: self(word) for label, word in first.words.items()})


def _of_texts(data: Dataset) -> str:
    """A digest of the texts. It is kept on the dataset, as every repeat asks for it."""
    if "_texts" not in vars(data):
        texts = "\0".join(example.text for example in (*data.train, *data.test))
        vars(data)["_texts"] = sha256(texts.encode(errors="replace")).hexdigest()[:16]
    return vars(data)["_texts"]


def tau(g: ResponseMap, template: str | None = None) -> Task:
    """τ_g, as bare pairs by default. Datasets with the same labels share its name and prompts."""
    pairs = [Example(label, label) for label in g.words]
    return Task(f"τ_g of {list(g.words)}", pairs, pairs, g.words, template or BARE_PAIRS)
