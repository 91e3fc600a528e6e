"""How examples and a query are written as a prompt, and how a written answer is read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from icl_utils.data import Example, Passage
from icl_utils.lm import Turns

Record = Example | Passage


@dataclass(frozen=True)
class Format:
    """A prompt is the instruction, each example and then the query, with `separator` between."""

    template: str  # holds {text} and ends with {label}
    words: Mapping[str, str]  # each label as the prompt writes it
    instruction: str | None = None  # "" is an empty first line
    separator: str = "\n"

    stop: ClassVar[tuple[str, ...]] = ("\n",)  # where a written answer ends

    def cue(self, record: Any) -> str:
        """An example, or a bare text, up to its answer. A space there belongs to the answer."""
        return self.template.format(text=getattr(record, "text", record), label="").rstrip(" ")

    @cached_property
    def gap(self) -> str:
        return " " * self.template.endswith(" {label}")

    def answer(self, record: Any) -> str:
        return self.gap + ", ".join(self.words[part.label] for part in record.parts)

    def demonstration(self, examples: Sequence[Record]) -> Turns:
        head = "" if self.instruction is None else self.instruction + self.separator
        turns = [t for e in examples for t in (self.cue(e), self.answer(e) + self.separator)]
        return Turns([head + "".join(turns[:1]), *turns[1:]])

    def prompts(self, shown: Sequence[Sequence[Record]], queries: Sequence[Any]) -> list[Turns]:
        """Each query after its own examples. A list that several share is written once."""
        distinct = {id(examples): examples for examples in shown}
        written = {key: self.demonstration(examples) for key, examples in distinct.items()}
        return [written[id(own)] + self.cue(q) for own, q in zip(shown, queries, strict=True)]

    def candidates(self, ending: str = "") -> list[str]:
        """Each label as it continues a prompt. With no `ending`, `1` would always beat `17`."""
        return [self.gap + word + ending for word in self.words.values()]

    def read(self, output: str) -> str | None:
        """The label that the output is, in any case and with any marks around it."""
        labels = {word.casefold(): label for label, word in self.words.items()}
        return labels.get(output.strip().casefold(), labels.get(bare(output)))

    def read_start(self, output: str) -> str | None:
        """The longest label that the output starts with, as a whole word and in any case."""
        text = output.strip().casefold()
        for label in sorted(self.words, key=lambda label: -len(self.words[label])):
            word = self.words[label].casefold()
            for start in (text, text.lstrip("*\"'`")):
                if start.startswith(word) and not start[len(word) :][:1].isalnum():
                    return label
        return None


def bare(answer: str) -> str:
    """Without what makes no other answer: case, and marks around it."""
    return answer.strip().casefold().strip("*\"'`. ")


def telling_starts(labels: Sequence[str]) -> list[str]:
    """Each label up to the first word that tells it from all the others.

    Whoever has written that much has chosen the label, and the rest is most of the work.
    """
    ordered = ["", *sorted(labels), ""]
    starts = {}
    for before, label, after in zip(ordered, ordered[1:], ordered[2:], strict=False):
        cuts = (label[: word.end()] for word in re.finditer(r"[^\W_]+", label))
        telling = (cut for cut in cuts if not before.startswith(cut) and not after.startswith(cut))
        starts[label] = next(telling, label)
    return [starts[label] for label in labels]
