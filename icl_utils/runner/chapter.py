"""What a notebook talks to: experiments in, and scores, claims and result files out."""

import os
import platform
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from math import inf
from types import SimpleNamespace
from typing import Any

import pandas as pd

from icl_utils.data import load_dataset
from icl_utils.errors import UserError
from icl_utils.evidence import metrics
from icl_utils.evidence.scores import Part
from icl_utils.lm import LanguageModel
from icl_utils.report import browser, claims, show
from icl_utils.report.scores import Scores, show_model_differences
from icl_utils.results import Results, find_results, write_results
from icl_utils.results.merging import open_results
from icl_utils.results.record import summary_table
from icl_utils.runner import models, released
from icl_utils.runner.experiments import Experiments
from icl_utils.runner.project import NAME_VARIABLE
from icl_utils.runner.run import Run
from icl_utils.written import remember

_PACKAGES = ("icl-book", "torch", "transformers", "numpy", "pandas", "scipy", "scikit-learn")
_OF_THE_PAGE = ("saved_results", "out_dir")


class Chapter:
    """Made from a notebook's parameters: `Chapter("h1", globals())`.

    With `saved_results`, it opens those runs: their parameters replace the notebook's, and no
    experiment runs. So the same notebook makes a page with no model and no data.
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        # A copy of a notebook must not overwrite its original's results.
        self._study, self.results = name, Results(os.environ.get(NAME_VARIABLE, name))
        self._bench = Experiments(self.results, namespace)
        self._started = datetime.now(UTC)
        # Each with the runs of experiments that it was computed from.
        self._summaries: dict[str, tuple[frozenset[Any], list[dict[str, Any]]]] = {}
        self._claims: dict[str, tuple[frozenset[Any], list[dict[str, Any]]]] = {}
        self._scores: dict[str, Scores] = {}
        warnings.filterwarnings("ignore", "IProgress not found")  # plain bars are what we want
        self._saved = self._bench.settings()["saved_results"]
        if self._saved:
            self.results = open_results(self._saved, self.results.chapter)
            theirs = {k: v for k, v in self.results.parameters.items() if k not in _OF_THE_PAGE}
            namespace.update(theirs)
            self._bench.values |= theirs
        show.begin(self.results)

    @property
    def p(self) -> SimpleNamespace:
        """The parameters, as checked."""
        return self._bench.parameters()

    def read(self, loader: Callable[..., Any] = load_dataset) -> None:
        """Load every dataset now, as `loader(source, data_dir, samples=, seed=, ...)`."""
        if not self._saved:
            self._bench.loader = loader
            self._bench.pairs()

    def first(self) -> tuple[LanguageModel, Any]:
        """The first model and its first dataset, as ordinary objects."""
        if self._saved:
            raise UserError("Saved results have no model. Tag this cell `live`, to leave it out.")
        self._bench.refresh()
        if not (pairs := self._bench.pairs()):
            raise UserError("Name `models` and `datasets` in the parameters cell.")
        return self._bench.model(pairs[0][0]), pairs[0][1]

    def experiment(
        self,
        function: Callable[[Run, int], Any] | None = None,
        *,
        repeats: int | Callable[[Run], int] | None = None,
        first: bool = False,
        baseline: bool = False,
        by_item: bool = False,
    ) -> Any:
        """Run `function(run, repeat)` now, for each model, dataset and repeat, and keep its rows.

        `first` stops after the first model and dataset that give anything. A `baseline` asks the
        model nothing, so `plan` skips it. `by_item` says that the work grows in step with
        `test_size`, so `plan` may count a part.
        """
        if function is None:
            options = {"repeats": repeats, "first": first, "baseline": baseline, "by_item": by_item}
            return partial(self.experiment, **options)  # type: ignore[arg-type]
        if baseline and self._bench.plan:
            self._bench.plan.skipped_baseline = True
        elif not self._saved:
            self._bench.execute(function, repeats, first, by_item)
        return function

    def forget(self, name: str) -> None:
        """Drop an experiment's rows, or a claim."""
        if not (self._bench.records.pop(name, None) or self._claims.pop(name, None) or self._saved):
            known = ", ".join([*self._bench.records, *self._claims]) or "none"
            raise UserError(f"There is no experiment or claim {name!r}. This chapter has: {known}.")
        if not self._saved:
            self._bench.collect()

    @property
    def items(self) -> pd.DataFrame:
        """Every experiment's rows."""
        self._bench.require_current()
        return self.results.items

    def prompt(self, prompt: str) -> str:
        """The whole text of a row's `prompt`, which the row holds as an id."""
        return self.results.prompt(prompt)

    def notes(self, name: str) -> list[dict[str, Any]]:
        """What experiments kept with `run.note(name, ...)`, each with its `model` and `dataset`."""
        self._bench.require_current(())
        return self.results.notes(name)

    def scores(
        self,
        by: str | Sequence[str] = (),
        metric: str | metrics.Metric = "macro_f1",
        *,
        over: str | None = None,
        for_each: str = "method",
        auroc: bool = False,
        summary: bool = True,
        **only: Any,
    ) -> Scores:
        """A score for each model, dataset, value of `for_each`, and value of the columns `by`.

        `only` keeps the rows with these values. With `over`, each value of that column is scored
        alone, and the score is their mean. `auroc` adds that method, from the rows' `scores`.
        All of them go into summary.csv, unless `summary` is false.
        """
        found, records = (
            Scores.of(self.results, by, metric, over, for_each, auroc, **only),
            self._bench.records,
        )
        sources = found.items.get("experiment", pd.Series()).unique().tolist()
        self._bench.require_current(sources)
        basis = frozenset((name, records[name].version) for name in sources if name in records)
        found = replace(found, basis=basis)
        if summary:
            key = repr((found.by, found.name, over, only))
            self._summaries[key], self._scores[key] = (basis, list(found.summary)), found
        return found

    def claim(
        self,
        name: str,
        *parts: Scores | Part,
        above: float = -inf,
        below: float = inf,
        needs: Part | Sequence[Part] = (),
        pool: bool = False,
        counted_by: str | Callable[[str], str] = "repeats",
        method: str = "",
        published: Callable[[str | None], str | None] | None = None,
    ) -> None:
        """Judge a claim, and show its verdicts. `name` is its wording, or a published claim's key.

        It holds if every part does. `needs` must hold first, or the run shows nothing.
        `pool` adds the mean over datasets. `counted_by` names the parameter that buys more data,
        or gives it for a method.
        """
        tested = [Part(p, above, below) if isinstance(p, Scores) else p for p in parts]
        if not tested or not all(
            isinstance(p, Part) and max(p.above, -p.below) > -inf for p in tested
        ):
            raise UserError(
                f"A claim needs scores and a line, as in chapter.claim({name!r}, a - b, above=0)."
            )
        needs = [needs] if isinstance(needs, Part) else needs
        basis = frozenset().union(*(part.scores.basis for part in (*tested, *needs)))
        self._bench.require_current([name for name, _ in basis])
        if self._outdated(basis):
            raise UserError("These scores are of earlier rows. Run the cell that makes them again.")
        if pool:
            # The mean of what is needed must be over the datasets that are tested.
            needs = [part.beside(tested).pooled() for part in needs]
            tested = [part.pooled() for part in tested]
        found = claims.claim_rows(name, tested, needs, method, published, counted_by)
        if self._bench.plan:
            self._bench.plan.foresee(found, tested, self.results.samples)
        self._claims[name] = basis, found
        self.results.behind[name] = browser.rows_behind(tested)
        show.claims(self._judged([], found))

    def verdicts(self, name: str) -> pd.DataFrame:
        """A claim's headline verdicts: a row for each model and method."""
        return self._judged([], self._claims[name][1]).query("headline")

    def summarise(
        self, more: Scores | pd.DataFrame | Iterable[dict[str, Any]], **columns: Any
    ) -> pd.DataFrame:
        """Add to summary.csv what `scores` did not make, such as a correlation, with `columns`."""
        if isinstance(more, Scores):
            self._summaries[repr((more.name, columns))] = more.basis, more.as_summary(**columns)
        else:
            table = pd.DataFrame(more).assign(**columns)
            self._summaries[repr(columns)] = frozenset(), table.to_dict("records")
        return self.summary

    @property
    def summary(self) -> pd.DataFrame:
        """summary.csv as it stands: a row for each condition and metric."""
        current = [made for basis, made in self._summaries.values() if not self._outdated(basis)]
        return summary_table(current)

    def answer(self, sentence: str) -> None:
        """Answer the chapter's question in one plain sentence, for the front page."""
        self.results.answer = sentence
        show.say(sentence)

    def headline(self, *sentences: str) -> None:
        """Show the chapter's main computed findings, and keep them in run.json."""
        self.results.findings = list(filter(None, sentences))
        show.say(*sentences)

    def save(self) -> None:
        """Replace the chapter's result files, all at once, and show what made them."""
        bench, results = self._bench, self.results
        if bench.plan:
            return bench.plan.save(results.chapter)
        released.settle(bench)
        bench.require_current()
        if not self._saved and not bench.records:
            raise UserError(
                "No experiment has run since this Chapter was made, so nothing was saved or "
                "replaced. Run the cells below `Chapter(...)` again: finished work is kept."
            )
        if stale := [name for name, (basis, _) in self._claims.items() if self._outdated(basis)]:
            raise UserError(
                f"The claim {stale[0]!r} was judged on rows that have since changed. Run the cells "
                f"of its scores and of the claim again, or drop it: chapter.forget({stale[0]!r})."
            )
        results.summary = self.summary
        if self._claims:
            judged = [row for _, found in self._claims.values() for row in found]
            results.claims = self._judged(claims.keys_of(self._study), judged)
        if not self._saved:
            self._finish()
        # Showing saved results never replaces any.
        if not (self._saved and find_results(bench.out, results.chapter)):
            bench.tell(write_results(results, bench.out))
            if not self._saved:  # `predict` follows only the user's own run to a server
                remember(bench.out / "results" / results.chapter / "run.json")
        current = [found for found in self._scores.values() if not self._outdated(found.basis)]
        show_model_differences(current)
        browser.show(results)
        show.beside_reference(results, self._study)
        show.colophon(results)
        if results.failed and not self._saved:
            causes = " ".join(f"{model} failed: {why}" for model, why in results.failed.items())
            raise UserError(f"{causes} The other models' results are saved.")

    def runs(self, only_first: bool = False, by_item: bool = False) -> Iterator[Run]:
        """For copies of released notebooks. `experiment` takes its place."""
        return iter(()) if self._saved else released.runs(self._bench, only_first, by_item)

    def judge(self, rows: Iterable[dict[str, Any]]) -> None:
        """For copies of released notebooks. `claim` takes its place."""
        self.results.claims = self._judged(claims.keys_of(self._study), rows)
        show.claims(self.results.claims)

    def _judged(self, keys: list[str], rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
        results = self.results
        unable = dict.fromkeys((note["model"], note["message"]) for note in results.notes("unable"))
        reasons = {model: " ".join(why for m, why in unable if m == model) for model, _ in unable}
        reasons |= dict.fromkeys(results.failed, "The model failed.")
        return claims.claims_table(keys, rows, results.samples, reasons, results.unavailable)

    def _outdated(self, basis: frozenset[Any]) -> bool:
        return not basis <= {(name, record.version) for name, record in self._bench.records.items()}

    def _finish(self) -> None:
        bench, finished = self._bench, datetime.now(UTC)
        settings = bench.settings()
        names = [models.name_of(model) for model in settings["models"]]
        self.results.models = {n: self.results.models[n] for n in names if n in self.results.models}
        used = {name for record in bench.records.values() for name in record.parameters}
        parameters = {n: settings[n] for n in (*bench.values, *sorted(used)) if n in settings}
        run = {
            "preset": settings["preset"],
            "parameters": parameters | {"models": names},
            "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
            "started": self._started.isoformat(timespec="seconds"),
            "finished": finished.isoformat(timespec="seconds"),
            "seconds": round((finished - self._started).total_seconds(), 1),
        }
        self.results.runs = [run]
