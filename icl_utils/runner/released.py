"""`for run in chapter.runs()`, by which copies of released notebooks own their loops."""

from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any, TypeVar

import pandas as pd

from icl_utils.errors import UserError
from icl_utils.runner import models, namespace
from icl_utils.runner.experiments import Experiments
from icl_utils.runner.run import Record, Run

T = TypeVar("T")


class _Cell(Record):
    """Such rows have no experiment's name, and belong to the cell that made them."""

    execution: str | None = None


class LoopRun(Run):
    _bench: Experiments

    def each(self, units: Iterable[T], title: str = "", alike: bool = True) -> Iterator[T]:
        return self._bench.each(self, list(units), title, alike)

    def add(self, rows: pd.DataFrame | Iterable[dict[str, Any]]) -> None:
        self._add(pd.DataFrame(rows))


def runs(bench: Experiments, only_first: bool, by_item: bool) -> Iterator[LoopRun]:
    cell, execution = namespace.running_cell()
    _drop_deleted(bench)
    record = bench.records.get(name := f"cell {cell}")
    if not isinstance(record, _Cell) or record.execution != execution:
        record = bench.records[name] = _Cell(name, cell)
    record.execution, record.finished = execution, False
    pairs = bench.pairs()
    bench.prepare(record)
    for model, data in [p for p in pairs if models.name_of(p[0]) not in bench.failed][
        : only_first or None
    ]:
        with bench.running(LoopRun, model, data, record) as run:
            run._bench, lm, counting = bench, run.lm, None
            if bench.plan:
                run.p.encoder = None  # it would need weights, and changes no prompt
                queries = getattr(run.p, "queries_per_demonstration", 1)
                counting = bench.plan.counting(lm, data, run.p, by_item, queries)
            del lm
            with counting or nullcontext():
                yield run
    record.finished = True
    bench.collect()


def settle(bench: Experiments) -> None:
    """Before saving."""
    _drop_deleted(bench)
    if any(isinstance(record, _Cell) and not record.finished for record in bench.records.values()):
        raise UserError(
            "An experiment was stopped part-way. Run its cell again or delete it, then save."
        )


def _drop_deleted(bench: Experiments) -> None:
    for name, record in list(bench.records.items()):
        if isinstance(record, _Cell) and record.cell in namespace.deleted_cells():
            del bench.records[name]
            bench.collect()
