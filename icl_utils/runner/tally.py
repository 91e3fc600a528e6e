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
_ITEMS = 50  # counted, of a larger test set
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
                for name, value in before.items():
                    lm.tally[name] = value + (lm.tally[name] - value) * len(rest) / done
                self.scaled.add(lm.name)
                return

    @contextmanager
    def some_items(self, lm: Any, data: Any, p: SimpleNamespace) -> Iterator[None]:
        """Around one model's work on one dataset: cut `test_size`, and weigh what is left."""
        items = min(p.test_size or len(data.test), len(data.test))
        # Whole demonstrations, and two at least: a lone one would be taken for shared by all.
        queries = getattr(p, "queries_per_demonstration", 1)
        kept = queries * max(2, _ITEMS // queries)
        if items > kept:
            p.test_size, lm.weight = kept, items / kept
            self.scaled.add(lm.name)
        yield
        lm.weight = 1.0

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
