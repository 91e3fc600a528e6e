"""How each benchmark writes a prompt, reads an answer and counts it right."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from icl_utils.data import Dataset, Passage
from icl_utils.fewshot import prompts
from icl_utils.fewshot.prompts import Record


@dataclass(frozen=True)
class Mark:
    """One marked answer, with the three counts that micro-F1 is made of."""

    gold: str
    prediction: str | None
    valid: bool
    correct: int
    predicted: int
    expected: int = 1
    part: str = ""  # what was asked about, where a text has several things to label


@dataclass(frozen=True)
class Format(prompts.Format):
    """A text has one label, and the answer is the first line of the output."""

    metric: str = "accuracy"
    match_case: bool = False
    ignored: str = ""  # characters deleted before two labels are compared

    answer_is_label: ClassVar[bool] = True

    @cached_property
    def gap(self) -> str:
        """All the spaces that the template has before the label."""
        head = self.template.removesuffix("{label}")
        return head[len(head.rstrip(" ")) :]

    def one_by_one(self, record: Any) -> list[Record]:
        """The record as queries whose answer is a single label."""
        return [record]

    def read(self, output: str) -> str | None:
        answer = output.partition("\n")[0].strip()
        return self._exact.get(answer, self._loose.get(self._plain(answer)))

    def mark(self, record: Any, output: str) -> list[Mark]:
        return [_label_mark(record.label, self.read(output))]

    def _plain(self, word: str) -> str:
        word = word.translate(str.maketrans("", "", self.ignored)).strip()
        return word if self.match_case else word.casefold()

    @cached_property
    def _exact(self) -> dict[str, str]:
        return {word: label for label, word in self.words.items()}

    @cached_property
    def _loose(self) -> dict[str, str]:
        return {self._plain(word): label for label, word in self.words.items()}


class PairFormat(Format):
    """DialogRE: one line names a relation for each entity pair, in order."""

    def cue(self, record: Passage) -> str:
        count, pairs = len(record.parts), ", ".join(part.text for part in record.parts)
        question = (
            f"The list of {count} entity pairs are {pairs}\n"
            f"The {count} respective relations between each entity pair are:"
        )
        return self.template.format(text=record.text, label=question)

    @cached_property
    def gap(self) -> str:
        return " "

    def one_by_one(self, record: Passage) -> list[Record]:
        return [Passage(record.text, (part,)) for part in record.parts]

    def mark(self, record: Passage, output: str) -> list[Mark]:
        """An unanswered pair costs recall, and a surplus answer costs precision."""
        labels = [self._relation_in(piece) for piece in output.partition("\n")[0].split(",")]
        count = len(record.parts)
        surplus = sum(label is not None for label in labels[count:])
        labels += [None] * (count - len(labels))
        return [
            _label_mark(part.label, labels[i], part.text, surplus if i == count - 1 else 0)
            for i, part in enumerate(record.parts)
        ]

    def _relation_in(self, piece: str) -> str | None:
        words = "|".join(map(re.escape, sorted(self._exact, key=len, reverse=True)))
        found = re.search(rf"(?<!\w)(?:{words})(?!\w)", piece)
        return self._exact[found[0]] if found else None


class EntityFormat(Format):
    """Few-NERD: the answer lists the entities, one `entity: type` a line."""

    answer_is_label = False
    stop = ("\n\n", "\nSentence:")

    def answer(self, record: Passage) -> str:
        return self.gap + _listing({part.text: self.words[part.label] for part in record.parts})

    def mark(self, record: Passage, output: str) -> list[Mark]:
        """String and type must both match. No entity, or an unknown type, is invalid."""
        found = {}
        for line in output.split("\n"):
            entity, _, word = (piece.strip() for piece in line.rpartition(": "))
            if not entity or not word or line.startswith("Sentence:"):
                break
            found[entity] = word
        valid = bool(found) and all(word in self._exact for word in found.values())
        named = {entity: self._exact.get(word, f"{word}?") for entity, word in found.items()}
        gold = {part.text: part.label for part in record.parts}
        correct = len(gold.items() & named.items())
        prediction = _listing(named) or None
        return [Mark(_listing(gold), prediction, valid, correct, len(found), len(gold))]


def _label_mark(gold: str, label: str | None, part: str = "", surplus: int = 0) -> Mark:
    valid = label is not None
    return Mark(gold, label, valid, int(label == gold), valid + surplus, part=part)


def _listing(entities: dict[str, str]) -> str:
    return "\n".join(f"{entity}: {kind}" for entity, kind in entities.items())


_COPY = "Copy the label exactly from the examples."
_RELATION = "Name the relation between the subject and the object of the last sentence."
_MARKER = f"Name the word that best fills the gap ( ) in the last pair of sentences. {_COPY}"
_PAIRS = (
    "Name the relation of each entity pair in the last dialogue. "
    "Give one relation a pair, in the format of the examples."
)
_ENTITIES = "List the entities of the last sentence with their types, as in the examples."

# Each benchmark's kind of format, its instruction, and how its matching differs from the default.
_RELATIONS = (Format, _RELATION, {"metric": "F1", "match_case": True})
_MARKERS = (Format, _MARKER, {"ignored": ',."'})
_BENCHMARKS: dict[str | None, tuple[type[Format], str, dict[str, Any]]] = {
    "GoEmotions": (Format, f"Name the emotion of the last comment. {_COPY}", {}),
    "BANKING77": (Format, f"Name the intent of the last service query. {_COPY}", {}),
    "TacRED": _RELATIONS,
    "SemEval-2010": _RELATIONS,
    "Few-NERD": (EntityFormat, _ENTITIES, {"metric": "F1"}),
    "DialogRE": (PairFormat, _PAIRS, {"metric": "F1"}),
    "Discovery": _MARKERS,
    "Discovery (MetaICL sample)": _MARKERS,
}


def format_for(data: Dataset, labels: Sequence[str], instruction: str | None = None) -> Format:
    """The format of a benchmark, or plain classification for any other dataset."""
    kind, own, matching = _BENCHMARKS.get(
        data.known_as, (Format, f"Name the label of the last text. {_COPY}", {})
    )
    words = {label: label for label in labels}
    return kind(
        data.template, words, own if instruction is None else instruction or None, **matching
    )
