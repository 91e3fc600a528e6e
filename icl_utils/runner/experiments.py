"""A chapter's experiments: their parameters, datasets and models, and the loops they run in."""

import inspect
import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pandas as pd

from icl_utils.data import Unavailable
from icl_utils.errors import UserError
from icl_utils.evidence.rows import as_table, joined
from icl_utils.lm import LanguageModel
from icl_utils.lm.progress import announce, loop_bar
from icl_utils.results import Results, prompts
from icl_utils.results.files import check_results, replacement_notice
from icl_utils.runner import models, namespace
from icl_utils.runner.counting import PLAN_VARIABLE, Plan
from icl_utils.runner.parameters import SHARED
from icl_utils.runner.project import NAME_VARIABLE, default_out
from icl_utils.runner.run import Record, Run
from icl_utils.runner.sources import Sources, fingerprint, located

# These say where and how fast, and change no row.
_HARMLESS = {"out_dir", "preset", "saved_results", "concurrency", "scheduler", "worker_timeout"}
_PATHS = ("models", "per_model", "datasets", "data_dir")


class Experiments:
    def __init__(self, results: Results, space: dict[str, Any]) -> None:
        self.results, self.space = results, space
        self.records: dict[str, Record] = {}
        self.sources, self.missing = Sources(), list[str]()  # and why some could not be had
        self.plan = Plan(Path(os.environ[PLAN_VARIABLE])) if PLAN_VARIABLE in os.environ else None
        self.values: dict[str, Any] = {}
        self._revisions: dict[str, Any] = {}
        self._tokens: Counter[str] = Counter()
        self._told: set[str] = set()
        for name in namespace.take(space):
            announce(f"`{name}` is not as the parameters cell set it. Its present value is used.")
        self.refresh()

    def refresh(self) -> None:
        """Catch up with the notebook: its parameters cell may have run again, and cells gone."""
        values = namespace.current(self.space)
        self.values = values | located({n: values[n] for n in _PATHS if n in values})
        if own := self.values.get("per_model"):
            self.values["per_model"] = {located(model): changes for model, changes in own.items()}
        deleted = namespace.cells(self.space).deleted
        for name in [name for name, record in self.records.items() if record.cells <= deleted]:
            del self.records[name]
            self.collect()

    def settings(self, model: str = "") -> dict[str, Any]:
        found = {name: default for name, (_, default) in SHARED.items()} | self.values
        return found | found["per_model"].get(model, {})

    @property
    def out(self) -> Path:
        return Path(self.settings()["out_dir"] or default_out()).expanduser()

    def pairs(self) -> list[tuple[Any, Any]]:
        """Each model with each of its datasets, which are read if they have not been."""
        pairs, missing = {}, {}
        self.results.datasets = {}
        for model in self.settings()["models"]:
            if not (sources := self.settings(name := models.name_of(model))["datasets"]):
                pairs[name, ""] = model, None
            for source in sources:
                if isinstance(data := self.sources.read(source, self.settings()), Unavailable):
                    missing[str(data)] = (
                        Path(source).name if isinstance(source, str) else "a dataset"
                    )
                    continue
                pairs[name, data.name] = model, data  # two missing ones may fall back to one sample
                about = data.describe() | {"known_as": getattr(data, "known_as", None)}
                if self.results.datasets.setdefault(data.name, about) != about:
                    raise UserError(
                        f"Two different datasets are called {data.name}. Rename one file."
                    )
                for notice in about.get("notices", []):
                    self.tell(f"{data.name}: {notice}")
        self.missing, self.results.unavailable = (
            list(missing),
            list(dict.fromkeys(missing.values())),
        )
        if missing and not pairs:
            raise Unavailable("\n".join(missing))
        for cause in missing:
            self.tell(f"{cause} Until then, its claims are `not tested`.")
        return list(pairs.values())

    def model(self, model: Any) -> LanguageModel:
        options, store = models.options_of(self.settings(models.name_of(model))), self.out / "store"
        if self.plan:
            return self.plan.load_model(models.name_of(model), store, options)
        lm = models.get(model, options, store, self._revisions)
        lm.doubt()
        return lm

    def prepare(self, record: Record) -> None:
        """Before the first model loads, say all that is already known to be amiss."""
        given = self.settings()["models"]
        models.release(keep=set(map(models.name_of, given)))
        if self.plan:
            return
        check_results(self.out, self.results.chapter)
        if NAME_VARIABLE not in os.environ:  # `icl-book run` has said it
            self.tell(
                replacement_notice(self.out, self.results.chapter, [*map(models.name_of, given)])
            )
        for model in given:
            if (name := models.name_of(model)) not in self.failed and not models.is_resident(model):
                with self._surviving(name, record):
                    models.check(model, models.options_of(self.settings(name)))

    def execute(
        self,
        function: Callable[[Run, int], Any],
        repeats: int | Callable[[Run], int] | None,
        first: bool,
        by_item: bool,
    ) -> None:
        self.refresh()
        earlier = self.records.get(name := function.__name__)
        record = self.records[name] = Record(name, {namespace.running_cell()})
        if earlier:
            self.collect()
        if not (pairs := self.pairs()):
            raise UserError("No model is named, so nothing would run. Set `models`.")
        self.prepare(record)
        record.inputs = self._inputs()
        record.rows = {
            (models.name_of(model), getattr(data, "name", "")): [] for model, data in pairs
        }
        # Where models do not fit side by side, starting with the one at hand saves a load.
        for model, data in (
            pairs if first else sorted(pairs, key=lambda p: not models.is_resident(p[0]))
        ):
            if models.name_of(model) in self.failed:
                continue
            with (
                self._surviving(models.name_of(model), record),
                self._running(model, data, record) as run,
                namespace.restored(self.space, self.values),
            ):
                counting = self.plan.counting(run.lm, data, run.p, by_item) if self.plan else None
                with counting or nullcontext():
                    self._repeat(function, run, repeats)
            if first and (
                record.frames or any(n["name"] not in ("notice", "unable") for n in record.notes)
            ):
                break
        if earlier and earlier.finished and _same(earlier.frames, record.frames):
            record.version, record.cells = earlier.version, record.cells | earlier.cells
        record.finished = True
        self.collect()

    @contextmanager
    def _running(self, model: Any, data: Any, record: Record) -> Iterator[Run]:
        name = models.name_of(model)
        p, planning = SimpleNamespace(**self.settings(name)), bool(self.plan)
        run = Run(name, data, p, planning, lambda: self.model(model), record, self._told)
        try:
            yield run
        finally:
            self.results.models.setdefault(name, {"name": name})
            if used := run._close():
                self._tokens[name] += used[1]
                self.results.models[name] = used[0] | {"computed_tokens": self._tokens[name]}

    @property
    def failed(self) -> dict[str, str]:
        return {
            model: why for record in self.records.values() for model, why in record.failed.items()
        }

    def collect(self) -> None:
        """Set the results to what the finished experiments made."""
        done = [record for record in self.records.values() if record.finished]
        frames = [frame for record in done for frame in record.frames]
        self.results.prompts = {k: part for record in done for k, part in record.prompts.items()}
        self.results.items = joined(frames) if frames else Results("").items
        notes = {json.dumps(note, default=repr): note for record in done for note in record.notes}
        self.results.noted, self.results.failed = list(notes.values()), self.failed

    def outdated(self) -> dict[str, list[str]]:
        """Each experiment whose parameters or data have changed since it ran, with what has."""
        if self.records:
            self.refresh()
        for name in (name for name, record in self.records.items() if not record.finished):
            raise UserError(
                f"The experiment `{name}` was stopped part-way. Run its cell again (finished "
                f"work is kept), or drop it with chapter.forget({name!r})."
            )
        now = self._inputs() if self.records else {}
        changes = {
            name: [key for key, was in record.inputs.items() if now.get(key, was) != was]
            for name, record in self.records.items()
        }
        return {name: changed for name, changed in changes.items() if changed}

    def require_current(self, names: Collection[str]) -> None:
        if stale := {name: changed for name, changed in self.outdated().items() if name in names}:
            raise UserError(
                f"{_quoted(sorted(set().union(*stale.values())))} changed after {_quoted(stale)} "
                "ran. Run those cells again (finished work is kept), or put it back."
            )

    def _inputs(self) -> dict[str, Any]:
        """A fingerprint of each parameter and dataset."""
        found = {
            n: fingerprint(value) for n, value in self.settings().items() if n not in _HARMLESS
        }
        return found | {n: data.get("fingerprint") for n, data in self.results.datasets.items()}

    def tell(self, message: str) -> None:
        if message and message not in self._told:
            self._told.add(message)
            announce(message)

    def _repeat(self, function: Callable[[Run, int], Any], run: Run, repeats: Any) -> None:
        if repeats is None and not hasattr(run.p, "repeats"):
            raise UserError(
                "Add `repeats: Count = 5` to the parameters, or give the experiment `repeats=`."
            )
        count = run.p.repeats if repeats is None else repeats(run) if callable(repeats) else repeats
        for repeat in self._repeats(run, count, function.__name__):
            made = function(run, repeat)
            batches = [] if made is None else list(made) if inspect.isgenerator(made) else [made]
            if batches and all(isinstance(rows, dict) for rows in batches):
                batches = [batches]  # one table, not one for each row
            for table in map(as_table, batches):
                own = {
                    column: repeat for column in ("repeat", "demonstration") if column not in table
                }
                table = prompts.stored(table, run._record.prompts)
                run._add(table.assign(experiment=function.__name__, **own))

    def _repeats(self, run: Run, count: int, name: str) -> Iterator[int]:
        where = [self.results.chapter, Path(run.model).name, run.dataset, name]
        with loop_bar(count, " · ".join(filter(None, where)), bool(self.plan)) as bar:
            for repeat in self.plan.sample(run.lm, count, name) if self.plan else range(count):
                yield repeat
                bar.update()

    @contextmanager
    def _surviving(self, model: str, record: Record) -> Iterator[None]:
        """Carry on without a model that fails, unless it is the last."""
        try:
            yield
        except Exception as error:
            left = set(map(models.name_of, self.settings()["models"])) - {model, *self.failed}
            if self.plan or not models.at_fault(error):
                raise
            own = isinstance(error, UserError)
            cause = str(error) if own else f"{type(error).__name__}: {str(error)[:300]}"
            if not left:
                causes = [
                    f"{name} failed: {why}" for name, why in (self.failed | {model: cause}).items()
                ]
                raise UserError("\n".join(causes)) from (None if own else error)
            record.failed[model] = cause
            record.rows = {run: rows for run, rows in record.rows.items() if run[0] != model}
            self.results.models.setdefault(model, {"name": model})
            models.release(keep=left)
            announce(f"{model} failed, and the other models go on: {cause}")


def _same(first: list[pd.DataFrame], second: list[pd.DataFrame]) -> bool:
    return len(first) == len(second) and all(map(pd.DataFrame.equals, first, second))


def _quoted(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)
