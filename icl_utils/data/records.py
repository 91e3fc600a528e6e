"""The records that every dataset is read into."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

Origin = Literal["published", "stand-in", "sample", "user"]


@dataclass(frozen=True, slots=True)
class Example:
    """A text and its one label."""

    text: str
    label: str

    @property
    def parts(self) -> tuple["Example", ...]:
        """The things to label: here the text itself. Lets code take a `Passage` alike."""
        return (self,)


@dataclass(frozen=True, slots=True)
class Passage:
    """A text with several things to label: a sentence's entities, or a dialogue's entity pairs."""

    text: str
    parts: tuple[Example, ...]


Record = TypeVar("Record", Example, Passage)


@dataclass(frozen=True, repr=False)
class Dataset(Generic[Record]):
    """Examples to demonstrate with, examples to test on, and how one is written in a prompt."""

    name: str
    train: list[Record]
    test: list[Record]
    labels: list[str]
    template: str = "Text: {text}\nLabel: {label}"
    origin: Origin = "user"
    notices: list[str] = field(default_factory=list)
    known_as: str | None = None  # a published dataset's name, however the user has renamed it
    text_column: str | None = None  # the heading of the texts, in a user's table
    came_split: bool = True  # or else we split it, and may do so in another way
    cross_validated: bool = False  # so `train` and `test` are used alike

    def __repr__(self) -> str:
        sizes = f"{len(self.train):,} train, {len(self.test):,} test, {len(self.labels):,} labels"
        return f"<Dataset {self.name}: {sizes}>"

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the content, whatever file or format it came from."""
        digest = hashlib.sha256("\0".join([self.template, *self.labels]).encode())
        for records in (self.train, self.test):
            digest.update("\1".join(map(_content, records)).encode() + b"\2")
        return digest.hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        """What was read, as JSON with no path of the machine in it."""
        train, test = count_labels(self.train), count_labels(self.test)
        optional = {"text_column": self.text_column, "cross_validated": self.cross_validated}
        return {
            "name": self.name,
            "origin": self.origin,
            "fingerprint": self.fingerprint,
            "notices": list(self.notices),
            "train": len(self.train),
            "test": len(self.test),
            "counts": {label: [train[label], test[label]] for label in self.labels},
        } | {name: value for name, value in optional.items() if value}


def count_labels(records: Iterable[Example | Passage]) -> Counter[str]:
    return Counter(part.label for record in records for part in record.parts)


def _content(record: Example | Passage) -> str:
    if isinstance(record, Example):
        return f"{record.text}\0{record.label}"
    return "\0".join([record.text, *map(_content, record.parts)])
