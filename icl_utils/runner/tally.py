"""The notebook's side of `icl-book plan`: models that count, and long loops that are sampled."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from types import SimpleNamespace
from typing import Any, TypeVar

T = TypeVar("T")

PLAN_VARIABLE = "_ICL_BOOK_PLAN"  # the folder that the chapters of one plan share
_ITEMS = 100  # counted, where a whole test set is asked for
_SECONDS_A_LOOP = 3


class Plan:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.problems: list[str] = []
        self.models: dict[str, Any] = {}
        self.scaled: set[str] = set()

    def load_model(self, name: str, store: Path, **options: Any) -> Any:
        from icl_utils.lm.counting import CountingModel

        if name not in self.models:
            self.models[name] = CountingModel(name, store, self.folder / "store", options)
        return self.models[name]

    def sample(self, lm: Any, units: list[T]) -> Iterator[T]:
        """All the units or, if that would be slow, the first few, with their tally scaled up."""
        yield from units[:1]  # apart, since it shares work with the worked example
        rest, before, start = units[1:], dict(lm.tally), monotonic()
        for done, unit in enumerate(rest, 1):
            yield unit
            if done < len(rest) and monotonic() - start > _SECONDS_A_LOOP:
                return self._scale(lm, before, len(rest) / done)

    @contextmanager
    def counting(self, lm: Any, data: Any, p: SimpleNamespace) -> Iterator[None]:
        """Around one model's work on one dataset: `p` is changed to make it cheap to count."""
        p.encoder = None  # it would need weights, and changes no prompt
        before, whole = dict(lm.tally), getattr(p, "test_size", 0) is None
        if cut := whole and len(data.test) > _ITEMS:
            p.test_size = _ITEMS
        yield
        if cut:
            self._scale(lm, before, len(data.test) / _ITEMS)

    def _scale(self, lm: Any, before: dict[str, float], factor: float) -> None:
        for name, value in before.items():
            lm.tally[name] = value + (lm.tally[name] - value) * factor
        self.scaled.add(lm.name)

    def save(self, chapter: str) -> None:
        models = [
            lm.tally
            | {
                "model": name,
                "longest": lm.longest,
                "context": lm.context_length,
                "seconds": lm.seconds(),
                "scaled": lm.name in self.scaled,
                "remark": lm.remark,
            }
            for name, lm in self.models.items()
        ]
        report = {"models": models, "problems": self.problems}
        (self.folder / f"{chapter}.json").write_text(json.dumps(report), "utf-8")
