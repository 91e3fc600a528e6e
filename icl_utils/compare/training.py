"""What set-ups learn from. A comparison measures with this, and a labeller labels with it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.data import Example
from icl_utils.fewshot.examples import Pool
from icl_utils.fewshot.regressions import NEVER, STATES, Regressions, View

TESTED = -2  # the fold of the test texts, where one split serves all repeats


class Training:
    """`record` is kept with the results, since the training file may be gone later."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.record, self.labels = record, record["labels"]
        self.pool = Pool(list(map(Example, record["texts"], record["gold"])))
        self.folds = np.array(record.get("folds") or [NEVER] * len(record["gold"]))
        self._pools: Callable[[int | None], Pool] = cache(
            lambda fold: Pool(self.pool.at(self._without(fold)))
        )

    def left_out(self, repeat: int) -> int:
        return repeat % rotation if (rotation := self.record.get("rotation")) else TESTED

    def places(self, repeat: int) -> np.ndarray:
        """Of the examples that a repeat may learn from."""
        return self._without(self.left_out(repeat))

    def nearest(self, texts: Sequence[str], length: int, repeat: int | None) -> list[list[int]]:
        """Among a repeat's examples or, with None, among all."""
        fold = None if repeat is None else self.left_out(repeat)
        return self._without(fold)[self._pools(fold).nearest(texts, length, by="tfidf")].tolist()

    def _without(self, fold: int | None) -> np.ndarray:
        return np.flatnonzero(self.folds != fold)

    @property
    def shares(self) -> np.ndarray | None:
        """Of each label, for calibration. Results that have no folds were calibrated without."""
        counts = pd.Series(self.record["gold"]).value_counts(normalize=True)
        return (
            counts.reindex(self.labels).fillna(1e-6).to_numpy() if "folds" in self.record else None
        )

    def regressions(self, views: dict[str, View]) -> Regressions:
        most, balanced = {STATES: self.record.get("most_states")}, bool(self.record.get("balanced"))
        return Regressions(self.pool.records, self.folds, self.labels, views, most, balanced)
