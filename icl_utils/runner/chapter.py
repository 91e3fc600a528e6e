"""The frame around a notebook: its parameters, data, models and result files."""

import gc
import os
import platform
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

import pandas as pd
from IPython.core.getipython import get_ipython

from icl_utils.data import load_dataset
from icl_utils.errors import UserError
from icl_utils.lm import SERVED, LanguageModel, load_model
from icl_utils.lm.progress import loop_bar
from icl_utils.report import show
from icl_utils.report.claims import claims_table
from icl_utils.report.results import (
    SUMMARY_COLUMNS,
    Results,
    find_results,
    merge_results,
    read_results,
    write_results,
)
from icl_utils.runner.parameters import check_parameters
from icl_utils.runner.project import NAME_VARIABLE
from icl_utils.runner.tally import PLAN_VARIABLE, Plan

T = TypeVar("T")

# What a notebook gets if its parameters cell leaves these out.
_DEFAULTS = {
    "models": [],
    "datasets": [],
    "seed": 0,
    "data_dir": None,
    "out_dir": "out",
    "preset": "quick",
    "samples": False,
    "per_model": {},
    "saved_results": [],
}
_DATA_OPTIONS = ("text_column", "label_column", "template", "label_words")
_MODEL_OPTIONS = (
    *("device", "dtype", "chat", "trust_remote_code", "base_url", "concurrency", "scheduler"),
)
_PACKAGES = ("icl-book", "torch", "transformers", "numpy", "pandas", "scipy", "scikit-learn")
_ABILITIES = {
    "generate": "generation",
    "score": "log-probabilities of given text",
    "choices": "decoding held to a list",
    "tokens": "token ids",
    "embeddings": "embeddings",
}


class Chapter:
    """Made from a notebook's annotated parameters: `Chapter("h1", globals())`.

    With `saved_results`, it opens those runs and `runs()` yields nothing, so the same notebook
    shows them with no model and no data.
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        types = namespace.get("__annotations__", {})
        given = {key: namespace[key] for key in types if key in namespace}
        self._parameters = check_parameters(given, types)
        self.p = SimpleNamespace(**(_DEFAULTS | self._parameters))
        self._out = Path(self.p.out_dir).expanduser()
        self._started = datetime.now(UTC)
        self._plan = Plan(Path(os.environ[PLAN_VARIABLE])) if PLAN_VARIABLE in os.environ else None
        self._data: dict[str, list[Any]] | None = None  # by model
        self._loaded: tuple[str, LanguageModel] | None = None
        self._added: dict[Any, tuple[Any, list[pd.DataFrame]]] = {}  # by cell
        self._unfinished: set[Any] = set()
        # A copy of a notebook must not overwrite its original's results.
        self._study, name = name, os.environ.get(NAME_VARIABLE, name)
        self.results = Results(name)
        warnings.filterwarnings("ignore", "IProgress not found")  # plain bars are what we want
        if self.p.saved_results:
            found = [find_results(Path(out).expanduser(), name) for out in self.p.saved_results]
            if not any(found):
                raise UserError(f"`saved_results` has no results of {name}. Run the chapter first.")
            self.results = merge_results([read_results(folder) for folder in found if folder])

    def read(self, loader: Callable[..., Any] = load_dataset) -> None:
        """Load every dataset, as `loader(source, data_dir, samples=, seed=, ...)`."""
        if self.p.saved_results:
            return
        options = _options(self.p, _DATA_OPTIONS) | {"samples": self.p.samples, "seed": self.p.seed}
        loaded: dict[str, Any] = {}
        self._data = {}
        for model in self.p.models:
            sources = {_identity(source): source for source in self._settings(model).datasets}
            for key, source in sources.items():
                if key in loaded:
                    continue
                try:
                    loaded[key] = loader(source, self.p.data_dir, **options)
                except UserError as error:
                    if not self._plan:
                        raise
                    loaded[key] = None
                    self._plan.problems.append(str(error))
                else:
                    self._record(loaded[key].describe())
            # Two missing datasets can fall back to one sample.
            self._data[model] = list({d.name: d for k in sources if (d := loaded[k])}.values())

    def runs(self, only_first: bool = False, by_item: bool = False) -> Iterator["Run"]:
        """Each model with each of its datasets. Running a cell again replaces its rows.

        `by_item` says that the work grows in step with `test_size`, so a plan may count a part.
        """
        if self.p.saved_results:
            return
        if self._data is None:
            self.read()
        assert self._data is not None
        if not self._loaded and not self._plan:
            self._check_models()
        cell, execution = _running_cell()
        if cell not in self._added or self._added[cell][0] != execution:
            self._added[cell] = execution, []
        rows = self._added[cell][1]
        self._unfinished.add(cell)
        try:
            pairs = [(name, data) for name, datasets in self._data.items() for data in datasets]
            for name, data in pairs[:1] if only_first else pairs:
                run = Run(self._model(name), data, self._settings(name), name, self, rows)
                run.warn_of_long_texts()
                plan = self._plan
                with plan.counting(run.lm, data, run.p, by_item) if plan else nullcontext():
                    yield run
                self.results.models[name] = run.lm.describe()
                del run.lm  # the notebook's variable would keep it beside the next model
            self._unfinished.discard(cell)
        finally:
            if frames := [frame for _, added in self._added.values() for frame in added]:
                self.results.items = pd.concat(frames, ignore_index=True)

    def summarise(self, rows: pd.DataFrame | Iterable[dict[str, Any]]) -> pd.DataFrame:
        """Set summary.csv: a row for each condition and metric."""
        table = pd.DataFrame(rows)
        conditions = [column for column in table if column not in SUMMARY_COLUMNS]
        columns = [*SUMMARY_COLUMNS[:2], *conditions, *SUMMARY_COLUMNS[2:]]
        self.results.summary = table.reindex(columns=columns)
        return self.results.summary

    def judge(self, rows: Iterable[dict[str, Any]]) -> None:
        """Set claims.csv and show it. Claims without a row are `not tested`."""
        reasons = {note["model"]: note["message"] for note in self.results.notes("unable")}
        self.results.claims = claims_table(self._study, rows, self.results.samples, reasons)
        show.verdicts(self.results)
        show.beside_reference(self.results, self._study)

    def headline(self, *sentences: str) -> None:
        """Show the chapter's main computed findings, which the front page repeats."""
        self.results.findings = list(filter(None, sentences))
        show.say(*sentences)

    def save(self) -> None:
        """Replace the chapter's result files, all at once, and show what made them."""
        if self._plan:
            return self._plan.save(self.results.chapter)
        if self._unfinished:
            raise UserError("An experiment was stopped part-way. Run its cell again, then save.")
        if not self.p.saved_results:
            self.results.runs = [self._describe()]
        # Showing saved results never replaces any.
        if not (self.p.saved_results and find_results(self._out, self.results.chapter)):
            write_results(self.results, self._out)
        show.colophon(self.results)

    def _describe(self) -> dict[str, Any]:
        finished = datetime.now(UTC)
        return {
            "preset": self.p.preset,
            "parameters": self._parameters,
            "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
            "started": self._started.isoformat(timespec="seconds"),
            "finished": finished.isoformat(timespec="seconds"),
            "seconds": round((finished - self._started).total_seconds(), 1),
        }

    def _settings(self, model: str) -> SimpleNamespace:
        return SimpleNamespace(**(vars(self.p) | self.p.per_model.get(model, {})))

    def _record(self, data: dict[str, Any]) -> None:
        if self.results.datasets.setdefault(data["name"], data) != data:
            raise UserError(f"Two different datasets are called {data['name']}. Rename one file.")
        for notice in data.get("notices", []):
            _announce(f"{data['name']}: {notice}")

    def _check_models(self) -> None:
        """Find out now, not hours in, that a later model is missing or lacks an ability."""
        from icl_utils.lm.checkpoint import open_checkpoint, pick_device, pick_dtype

        for name in self.p.models:
            options = _options(self._settings(name), _MODEL_OPTIONS)
            if name.startswith(SERVED):
                abilities = load_model(name, **options).abilities
                lacks = ", ".join(what for key, what in _ABILITIES.items() if key not in abilities)
                _announce(f"{name} offers no {lacks}. What needs those will be `not tested`.")
                continue
            pick_dtype(options.get("dtype"), pick_device(None))
            if "scheduler" not in options:
                pick_device(options.get("device"))
            if name != self.p.models[0]:
                open_checkpoint(
                    name, *(bool(options.get(o)) for o in ("trust_remote_code", "chat"))
                )

    def _model(self, name: str) -> LanguageModel:
        if not self._loaded or self._loaded[0] != name:
            self._loaded = None
            gc.collect()
            load = self._plan.load_model if self._plan else load_model
            options = _options(self._settings(name), _MODEL_OPTIONS)
            lm = load(name, store=self._out / "store", **options)
            lm.usage.computed_tokens += self.results.models.get(name, {}).get("computed_tokens", 0)
            self._loaded = name, lm
        return self._loaded[1]


@dataclass
class Run:
    """One model on one dataset. `p` holds the parameters, with this model's own."""

    lm: LanguageModel
    data: Any
    p: SimpleNamespace
    model: str
    _chapter: Chapter
    _rows: list[pd.DataFrame]

    @property
    def planning(self) -> bool:
        """Whether `plan` is only counting, so that work which needs no model can be left out."""
        return self._chapter._plan is not None

    def each(self, units: Iterable[T], title: str = "", alike: bool = True) -> Iterator[T]:
        """Go through units of work, showing progress. If they are alike, a plan may sample them."""
        units, plan = list(units), self._chapter._plan
        where = [self._chapter.results.chapter, Path(self.model).name, self.data.name, title]
        with loop_bar(len(units), " · ".join(filter(None, where)), bool(plan)) as bar:
            for unit in plan.sample(self.lm, units) if plan and alike else units:
                yield unit
                bar.update()

    def add(self, rows: pd.DataFrame | Iterable[dict[str, Any]]) -> None:
        """Add rows to items.parquet."""
        table = pd.DataFrame(rows).drop(columns=["model", "dataset"], errors="ignore")
        if len(table):
            table.insert(0, "dataset", self.data.name)
            table.insert(0, "model", self.model)
            self._rows.append(table)

    def note(self, name: str, value: dict[str, Any]) -> None:
        """Keep something small and JSON-able, in place of this run's last note of that name."""
        self._note(name, value, lambda old: True)

    def notice(self, message: str) -> None:
        """Tell the user, now and on the page."""
        self._tell("notice", message)

    def can(self, ability: str, experiment: str) -> bool:
        """Whether the model has what an experiment needs. If not, that is recorded."""
        if ability not in self.lm.abilities:
            self._tell("unable", f"{experiment} was not run: it needs {_ABILITIES[ability]}.")
        return ability in self.lm.abilities

    def warn_of_long_texts(self) -> None:
        limit = self.lm.context_length
        examples = [*getattr(self.data, "train", ()), *getattr(self.data, "test", ())]
        # No text has more tokens than bytes, so few need tokenising.
        texts = [t for e in examples if limit and 4 * len(t := getattr(e, "text", "")) > limit]
        longest = sorted(texts, key=len, reverse=True)[:20]
        for text, length in zip(longest, self.lm.count_tokens(longest), strict=True):
            if limit and length and length > limit:
                return self.notice(
                    f"The text that starts {text[:40]!r} has {length:,} tokens, and the model's "
                    f"context is {limit:,}. Prompts that hold such a text are counted as 'does "
                    "not fit'. Shorten it, or use a model with a longer context."
                )

    def _tell(self, kind: str, message: str) -> None:
        if self._note(kind, {"message": message}, lambda old: old["message"] == message):
            _announce(f"{Path(self.model).name}, {self.data.name}: {message}")

    def _note(self, name: str, value: dict[str, Any], replaces: Callable[[Any], bool]) -> bool:
        """Whether the note is a new one."""
        note = {"name": name, "model": self.model, "dataset": self.data.name}
        for old in self._chapter.results.noted:
            if note.items() <= old.items() and replaces(old["value"]):
                old["value"] = value
                return False
        self._chapter.results.noted.append(note | {"value": value})
        return True


def _options(p: SimpleNamespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: getattr(p, name) for name in names if getattr(p, name, None) is not None}


def _identity(source: Any) -> str:
    return str(id(source)) if isinstance(source, pd.DataFrame | tuple) else repr(source)


def _running_cell() -> tuple[str | None, str | None]:
    """The id of the cell, which JupyterLab keeps through edits, and of this execution of it."""
    request = getattr(get_ipython(), "parent_header", None) or {}
    execution = request.get("header", {}).get("msg_id")
    return request.get("metadata", {}).get("cellId", execution), execution


def _announce(message: str) -> None:
    print(message, file=sys.stderr)
