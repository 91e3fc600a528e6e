"""What an experiment is handed, and the record of what it made."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import pandas as pd

from icl_utils.lm import LanguageModel
from icl_utils.lm.progress import announce
from icl_utils.results.prompts import Parts
from icl_utils.runner.models import ABILITIES

T = TypeVar("T")


@dataclass(eq=False)
class Record:
    """One execution of an experiment. Running it again makes another."""

    name: str
    cells: set[str | None]  # that made these rows; they go when all of those are deleted
    rows: dict[tuple[str, str], list[pd.DataFrame]] = field(default_factory=dict)  # by run
    notes: list[dict[str, Any]] = field(default_factory=list)
    prompts: Parts = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)  # the cause, by model
    inputs: dict[str, Any] = field(default_factory=dict)  # a fingerprint of each
    version: object = field(default_factory=object)  # kept for as long as the rows are the same
    finished: bool = False

    @property
    def frames(self) -> list[pd.DataFrame]:
        return [frame for frames in self.rows.values() for frame in frames]


@dataclass(eq=False)
class Run:
    """One model on one dataset, or on None. `p` holds the parameters, with this model's own."""

    model: str
    data: Any
    p: SimpleNamespace
    planning: bool  # `plan` is only counting, so work that needs no model can be left out
    _load: Callable[[], LanguageModel] = field(repr=False)
    _record: Record = field(repr=False)
    _told: set[str] = field(repr=False)
    _made: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def dataset(self) -> str:
        return getattr(self.data, "name", "")

    @cached_property
    def lm(self) -> LanguageModel:
        lm = self._load()
        self._before = lm.usage.computed_tokens
        for message in getattr(lm, "notices", ()):
            self.notice(message)
        self._warn_of_long_texts(lm)
        return lm

    def once(self, make: Callable[["Run"], T]) -> T:
        """`make(run)`, computed for the first repeat and kept for the others."""
        if make not in self._made:
            self._made[make] = make(self)
        return self._made[make]

    def note(self, name: str, value: dict[str, Any]) -> None:
        """Keep something small and JSON-able, in place of this run's last note of that name."""
        note = self._note(name, value)
        place = {key: note[key] for key in ("name", "model", "dataset")}.items()
        self._record.notes[:] = [old for old in self._record.notes if not place <= old.items()]
        self._record.notes.append(note)

    def notice(self, message: str) -> None:
        """Tell the user, now and on the page."""
        self._tell("notice", message)

    def can(self, ability: str, experiment: str) -> bool:
        """Whether the model has what an experiment needs. If not, that is recorded."""
        if ability not in self.lm.abilities:
            self._tell("unable", f"{experiment} was not run: it needs {ABILITIES[ability]}.")
        return ability in self.lm.abilities

    def _add(self, table: pd.DataFrame) -> None:
        if len(table):
            place = {"model": self.model, "dataset": self.dataset}
            table = table.assign(**place)[[*place, *(c for c in table if c not in place)]]
            self._record.rows.setdefault((self.model, self.dataset), []).append(table)

    def _close(self) -> tuple[dict[str, Any], int] | None:
        """Let go of the model. If it was used: what it is, and the tokens that it computed."""
        if (lm := vars(self).pop("lm", None)) is None:
            return None
        return lm.describe(), lm.usage.computed_tokens - self._before

    def _warn_of_long_texts(self, lm: LanguageModel) -> None:
        limit = lm.context_length
        examples = [*getattr(self.data, "train", ()), *getattr(self.data, "test", ())]
        # No text has more tokens than bytes, so few need tokenising.
        texts = [t for e in examples if limit and 4 * len(t := getattr(e, "text", "")) > limit]
        longest = sorted(texts, key=len, reverse=True)[:20]
        for text, length in zip(longest, lm.count_tokens(longest), strict=True):
            if limit and length and length > limit:
                self.notice(
                    f"A text has {length:,} tokens, and the model's context is {limit:,}. Prompts "
                    "that hold such a text are counted as 'does not fit'. Shorten it, or use a "
                    "model with a longer context."
                )
                return announce(f"That text starts {text[:40]!r}.")  # a notice is published

    def _tell(self, kind: str, message: str) -> None:
        if (note := self._note(kind, {"message": message})) not in self._record.notes:
            self._record.notes.append(note)
        if (
            line := f"{f'{Path(self.model).name}, {self.dataset}'.rstrip(', ')}: {message}"
        ) not in self._told:
            self._told.add(line)
            announce(line)

    def _note(self, name: str, value: dict[str, Any]) -> dict[str, Any]:
        return {"name": name, "model": self.model, "dataset": self.dataset, "value": value}
