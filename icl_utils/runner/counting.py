"""The notebook's side of `icl-book plan`: models that count, and long loops that are sampled."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from types import SimpleNamespace
from typing import Any

from icl_utils.evidence.claims import out_of_reach
from icl_utils.evidence.scores import Part
from icl_utils.report.claims import CLAIMS, Row

PLAN_VARIABLE = "_ICL_BOOK_PLAN"  # the folder that the chapters of one plan share
_ITEMS = 50  # counted, of a larger test set
_WHOLE_TEST_SET = 1000  # the most items that are all counted, when no size is given
_SECONDS_A_LOOP = 3


class Plan:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.models: dict[str, Any] = {}
        self.undecided: dict[str, None] = {}  # claims that the run cannot decide, and why
        self.skipped_baseline = False
        self._planned: dict[str, int] = {}  # repeats by experiment, if its loop was cut short
        self.scaled: set[str] = set()
        self.bounded: set[str] = set()  # the models whose count is only an upper bound

    def load_model(self, name: str, store: Path, options: dict[str, Any]) -> Any:
        from icl_utils.lm.counting import CountingModel

        if name not in self.models:
            self.models[name] = CountingModel(name, store, self.folder / "store", options)
        return self.models[name]

    def sample(self, lm: Any, repeats: int, experiment: str = "") -> Iterator[int]:
        """All the repeats or, if that would be slow, the first few, with their counts scaled up."""
        for done in range(1, repeats + 1):
            free = lm.stored + lm.counts["too_long"]
            yield done - 1
            # The first shares work with the worked example. Nor does one stand for the rest if
            # some of its prompts cost nothing, being stored or too long.
            if done == 1 or lm.stored + lm.counts["too_long"] > free:
                apart, before, start = done, dict(lm.counts), monotonic()
            elif done < repeats and monotonic() - start > _SECONDS_A_LOOP:
                factor = (repeats - apart) / (done - apart)
                for name, value in before.items():
                    lm.counts[name] = value + (lm.counts[name] - value) * factor
                self.scaled.add(lm.name)
                self._planned[experiment] = max(self._planned.get(experiment, 0), repeats)
                return

    @contextmanager
    def counting(self, lm: Any, data: Any, p: SimpleNamespace, by_item: bool) -> Iterator[None]:
        """Around one model's work on one dataset: `test_size` may be cut to a part."""
        size = getattr(p, "test_size", 0) if data else 0
        if size is None and len(data.test) <= _WHOLE_TEST_SET:
            size = len(data.test)
        # A part cannot tell how much is stored. A large test set is too slow to count even so.
        if size is None or (size and by_item and not lm.has_run):
            items = len(data.test) if size is None else min(size, len(data.test))
            if items > _ITEMS:
                p.test_size, lm.weight = _ITEMS, items / _ITEMS
                (self.bounded if size is None else self.scaled).add(lm.name)
        yield
        lm.weight = 1.0

    def foresee(self, rows: list[Row], parts: Sequence[Part], samples: set[str]) -> None:
        """Note why a claim cannot be decided, if sizes alone say so. The answers are made up."""
        reasons: dict[str, list[str]] = defaultdict(list)
        for part in parts:
            cut = [self._planned[name] for name, _ in part.scores.basis if name in self._planned]
            for where, checks in part.checks().items():
                for check in checks:
                    times = max([check.estimate.demonstrations, *cut]) / max(
                        check.estimate.demonstrations, 1
                    )
                    stands_in = where.dataset in samples and rows[0]["key"] in CLAIMS
                    why = (
                        "a built-in sample decides no claim"
                        if stands_in
                        else out_of_reach(check, times)
                    )
                    reasons[repr(where)].append(why)
        hindered = [next(filter(None, found), "") for found in reasons.values()]
        why = hindered[0] if hindered and all(hindered) else ""
        # Rows may be lacking only because the baselines were skipped.
        if not reasons and not (self.skipped_baseline and rows[0]["note"].startswith("No row")):
            why = rows[0]["note"]
        if why:
            self.undecided[f"{rows[0]['claim']}: {why[0].lower()}{why[1:].rstrip('.')}."] = None

    def save(self, chapter: str) -> None:
        models = [
            lm.counts
            | lm.on_a_card()
            | {
                "model": name,
                "longest": lm.longest,
                "context": lm.context_length,
                "seconds": lm.seconds(),
                "scaled": lm.name in self.scaled,
                "bounded": lm.name in self.bounded,
                "remark": lm.remark,
            }
            for name, lm in self.models.items()
        ]
        report = {"models": models, "undecided": list(self.undecided)}
        (self.folder / f"{chapter}.json").write_text(json.dumps(report), "utf-8")
