"""What a notebook talks to: experiments in, and scores, claims and result files out."""

import os
import platform
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from math import inf
from types import SimpleNamespace
from typing import Any, NamedTuple

import pandas as pd

from icl_utils.data import load_dataset
from icl_utils.errors import UserError
from icl_utils.evidence import metrics
from icl_utils.evidence.claims import pooled
from icl_utils.evidence.rows import complete
from icl_utils.evidence.scores import Part
from icl_utils.lm import LanguageModel
from icl_utils.lm.progress import announce
from icl_utils.report import browser, claims, show, words
from icl_utils.report.scores import Scores, show_model_differences
from icl_utils.results import Results, find_results, write_results
from icl_utils.results.merging import open_results
from icl_utils.results.record import by_the_paper, summary_table
from icl_utils.runner import models, namespace
from icl_utils.runner.experiments import Experiments
from icl_utils.runner.project import NAME_VARIABLE
from icl_utils.runner.run import Run
from icl_utils.written import remember

_PACKAGES = ("icl-book", "torch", "transformers", "numpy", "pandas", "scipy", "scikit-learn")
_OF_THE_PAGE = ("saved_results", "out_dir")


class _Made(NamedTuple):
    """Scores, or rows of a result file."""

    content: Any
    basis: frozenset[Any]  # the runs of experiments that it was computed from
    cell: str | None


class Chapter:
    """Made from a notebook's parameters: `Chapter("h1", globals())`.

    With `saved_results`, it opens those runs: their parameters replace the notebook's, and no
    experiment runs. So the same notebook makes a page with no model and no data.

    With `pool_repeats`, macro-F1 is taken over all repeats at once if queries share demonstrations.
    """

    def __init__(self, name: str, space: dict[str, Any], pool_repeats: bool = False) -> None:
        self._pool_repeats = pool_repeats
        # A copy of a notebook must not overwrite its original's results.
        self._study, self.results = name, Results(os.environ.get(NAME_VARIABLE, name))
        self._experiments = Experiments(self.results, space)
        self._started = datetime.now(UTC)
        self._cells = namespace.cells(space)
        self._summaries: dict[str, _Made] = {}  # a row each
        self._claims: dict[str, _Made] = {}
        self._scores: dict[str, _Made] = {}
        warnings.filterwarnings("ignore", "IProgress not found")  # plain bars are what we want
        self._saved = self._experiments.settings()["saved_results"]
        if self._saved:
            self.results = open_results(self._saved, self.results.chapter)
            theirs = {k: v for k, v in self.results.parameters.items() if k not in _OF_THE_PAGE}
            space.update(theirs)
            self._experiments.values |= theirs
        show.begin(self.results)

    @property
    def p(self) -> SimpleNamespace:
        """The parameters, as checked."""
        if not self._saved:
            self._experiments.refresh()
        return SimpleNamespace(**self._experiments.settings())

    def read(self, loader: Callable[..., Any] = load_dataset) -> None:
        """Load every dataset now, as `loader(source, data_dir, samples=, seed=, ...)`."""
        if not self._saved:
            if not self.p.datasets:
                raise UserError("`datasets` is empty, so there is nothing to read. Name one.")
            self._experiments.sources.loader = loader
            self._experiments.pairs()

    def first(self) -> tuple[LanguageModel, Any]:
        """The first model and its first dataset (or None), as ordinary objects."""
        if self._saved:
            raise UserError("Saved results have no model. Tag this cell `live`, to leave it out.")
        self._experiments.refresh()
        if not (pairs := self._experiments.pairs()):
            raise UserError("Name `models` in the parameters cell.")
        return self._experiments.model(pairs[0][0]), pairs[0][1]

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
        if baseline and self._experiments.plan:
            self._experiments.plan.skipped_baseline = True
        elif not self._saved:
            self._experiments.execute(function, repeats, first, by_item)
        return function

    def forget(self, name: str) -> None:
        """Drop an experiment's rows, or a claim."""
        if not (
            self._experiments.records.pop(name, None) or self._claims.pop(name, None) or self._saved
        ):
            known = ", ".join([*self._experiments.records, *self._claims]) or "none"
            raise UserError(f"There is no experiment or claim {name!r}. This chapter has: {known}.")
        if not self._saved:
            self._experiments.collect()

    @property
    def items(self) -> pd.DataFrame:
        """Every experiment's rows."""
        return self._current().items

    def prompt(self, prompt: str) -> str:
        """The whole text of a row's `prompt`, which the row holds as an id."""
        return self.results.prompt(prompt)

    def notes(self, name: str) -> list[dict[str, Any]]:
        """What experiments kept with `run.note(name, ...)`, each with its `model` and `dataset`."""
        self._experiments.outdated()
        return self.results.notes(name)

    def scores(
        self,
        by: str | Sequence[str] = (),
        metric: str | Callable[[pd.DataFrame], Any] = "macro_f1",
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
        measure = metrics.POOLED_F1 if self._pool_repeats and metric == "macro_f1" else metric

        def of(results: Results) -> tuple[Scores, list[str]]:
            found = Scores.of(results, by, measure, over, for_each, auroc, **only)
            return found, found.items.get("experiment", pd.Series()).unique().tolist()

        found, sources = of(self._current())
        if not sources and not self._saved:  # perhaps all that it asks for is outdated
            self._experiments.require_current(of(self.results)[1])
        basis = self._basis(sources)
        found = replace(found, basis=basis)
        if summary:
            self._scores[repr((found.by, found.name, over, only))] = _made(found, basis)
            self._add_to_summary(found.summary, basis)
        return found

    def claim(
        self,
        name: str,
        *parts: Scores | Part,
        above: float = -inf,
        below: float = inf,
        needs: Part | Sequence[Part] = (),
        pool: bool = True,
        primary: str | Sequence[str] = (),
        counted_by: str | Callable[[str], str] = "repeats",
        method: str = "",
        published: Callable[[str | None], str | None] | None = None,
    ) -> None:
        """Judge a claim, and show its verdicts. `name` is its wording, or a published claim's key.

        It holds if every part does. `needs` must hold first, or the run shows nothing.
        The headline is the `primary` method's verdict, on the mean over datasets if `pool` is set.
        `counted_by` names the parameter that buys more data, or gives it for a method.
        """
        tested = [Part(p, above, below) if isinstance(p, Scores) else p for p in parts]
        if not tested or not all(
            isinstance(p, Part) and max(p.above, -p.below) > -inf for p in tested
        ):
            raise UserError(
                f"A claim needs scores and a line, as in chapter.claim({name!r}, a - b, above=0)."
            )
        needs = [needs] if isinstance(needs, Part | Scores) else needs
        unused = max(above, -below) > -inf and all(isinstance(p, Part) for p in parts)
        if unused or not all(isinstance(need, Part) for need in needs):
            raise UserError("Give each part and each need one line, as in (a - b).above(0).")
        basis = frozenset().union(*(part.scores.basis for part in (*tested, *needs)))
        self._experiments.require_current([name for name, _ in basis])
        if self._outdated(basis):
            raise UserError("These scores are of earlier rows. Run the cell that makes them again.")
        tested = [pooled(part, needs) for part in tested] if pool else tested
        primary = [primary] if isinstance(primary, str) else primary
        found = claims.claim_rows(name, tested, needs, method, published, counted_by, primary)
        if self._experiments.plan:
            self._experiments.plan.foresee(found, tested, self.results.samples)
        self._claims[name] = _made(found, basis)
        self.results.behind[name] = browser.rows_behind(tested)
        show.claims(self._judged([], found))

    def verdicts(self, *names: str) -> pd.DataFrame:
        """The headline verdicts of some claims: a row for each claim and model."""
        if unknown := [name for name in names if name not in self._claims]:
            raise UserError(f"There is no claim {unknown[0]!r}. State it with chapter.claim first.")
        rows = self._judged([], [row for name in names for row in self._claims[name].content])
        theirs = by_the_paper(rows)[["key", "model", "verdict"]].rename(
            columns={"verdict": "by_paper"}
        )
        return rows[rows.headline].merge(theirs)

    def summarise(
        self, more: Scores | pd.DataFrame | Iterable[dict[str, Any]], **columns: Any
    ) -> pd.DataFrame:
        """Add to summary.csv what `scores` did not make, such as a correlation, with `columns`."""
        if isinstance(more, Scores):
            self._add_to_summary(more.as_summary(**columns), more.basis, more.name)
        else:
            rows = pd.DataFrame(more).assign(**columns).to_dict("records")
            self._add_to_summary(rows, self._basis(self._experiments.records))
        return self.summary

    @property
    def summary(self) -> pd.DataFrame:
        """summary.csv as it stands: a row for each condition and metric."""
        return summary_table([made.content for made in self._standing(self._summaries).values()])

    def answer(self, answer: str | pd.DataFrame | Part, **sentences: str) -> None:
        """Answer the chapter's question in one plain sentence, for the front page.

        Give the sentence, or else verdicts or a test, and one sentence each for `holds`, `fails`
        and `unsure`. In those, `{}` stands for the models. `figures` may add what was measured.
        """
        if not isinstance(answer, str) and not {"holds", "fails", "unsure"} <= {*sentences}:
            raise UserError("An answer needs a sentence for each of `holds`, `fails` and `unsure`.")
        self.results.answer = (
            answer if isinstance(answer, str) else words.answer(answer, **sentences)
        )
        self.results.rests_on = [*answer.key.unique()] if isinstance(answer, pd.DataFrame) else []
        show.say(self.results.answer)

    def headline(self, *findings: str | Sequence[str]) -> None:
        """Show the chapter's main computed sentences, and keep them in run.json."""
        parts = [
            found.sentences() if isinstance(found, Scores) else found for found in findings if found
        ]
        said = [each for part in parts for each in ([part] if isinstance(part, str) else part)]
        self.results.findings = list(filter(None, said))
        show.say(*said)

    def save(self) -> None:
        """Replace the chapter's result files, all at once, and show what made them."""
        experiments, results = self._experiments, self.results
        if experiments.plan:
            return experiments.plan.save(results.chapter)
        experiments.require_current(experiments.records)
        if not self._saved and not experiments.records:
            raise UserError(
                "No experiment has run since this Chapter was made, so nothing was saved or "
                "replaced. Run the cells below `Chapter(...)` again: finished work is kept."
            )
        self._claims = {n: m for n, m in self._claims.items() if m.cell not in self._cells.deleted}
        if stale := [name for name, made in self._claims.items() if self._outdated(made.basis)]:
            raise UserError(
                f"The claim {stale[0]!r} was judged on rows that have since changed. Run the cells "
                f"of its scores and of the claim again, or drop it: chapter.forget({stale[0]!r})."
            )
        results.summary = self.summary
        judged = [row for made in self._claims.values() for row in made.content]
        results.claims = self._judged(claims.keys_of(self._study), judged)
        results.behind = {name: results.behind[name] for name in self._claims}
        if not self._saved:
            self._finish()
        # Showing saved results never replaces any.
        if not (self._saved and find_results(experiments.out, results.chapter)):
            experiments.tell(write_results(results, experiments.out))
            if not self._saved:  # `predict` follows only the user's own run to a server
                remember(experiments.out / "results" / results.chapter / "run.json")
        show.tests_made(results.claims)
        show_model_differences([made.content for made in self._standing(self._scores).values()])
        browser.show(results)
        show.beside_reference(results, self._study)
        show.colophon(results)
        if results.failed and not self._saved:
            causes = " ".join(f"{model} failed: {why}" for model, why in results.failed.items())
            raise UserError(f"{causes} The other models' results are saved.")

    def _current(self) -> Results:
        """The results, less the rows of experiments whose parameters or data have changed since."""
        if not (stale := list(self._experiments.outdated())):
            return self.results
        if len(stale) == len(self._experiments.records):
            self._experiments.require_current(stale)
        announce(f"The rows of {', '.join(stale)} are left out until their cells run again.")
        items = complete(self.results.items, "experiment")
        return replace(self.results, items=self.results.items[~items["experiment"].isin(stale)])

    def _basis(self, names: Iterable[str]) -> frozenset[Any]:
        records = self._experiments.records
        return frozenset((name, records[name].version) for name in names if name in records)

    def _add_to_summary(
        self, rows: Iterable[dict[str, Any]], basis: frozenset[Any], name: str = ""
    ) -> None:
        """A row replaces the one of the same quantity under the same conditions."""
        for row in rows:
            place = {k: v for k, v in row.items() if k not in ("value", "low", "high")}
            self._summaries[repr((name, sorted(place.items(), key=str)))] = _made(row, basis)

    def _standing(self, made: dict[str, _Made]) -> dict[str, _Made]:
        gone = self._cells.deleted
        return {k: m for k, m in made.items() if m.cell not in gone and not self._outdated(m.basis)}

    def _judged(self, keys: list[str], rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
        results = self.results
        unable = dict.fromkeys((note["model"], note["message"]) for note in results.notes("unable"))
        reasons = {model: " ".join(why for m, why in unable if m == model) for model, _ in unable}
        reasons |= dict.fromkeys(results.failed, "The model failed.")
        return claims.claims_table(keys, rows, results.samples, reasons, results.unavailable)

    def _outdated(self, basis: frozenset[Any]) -> bool:
        return not basis <= self._basis(self._experiments.records)

    def _finish(self) -> None:
        experiments, finished = self._experiments, datetime.now(UTC)
        settings = experiments.settings()
        names = [models.name_of(model) for model in settings["models"]]
        self.results.models = {n: self.results.models[n] for n in names if n in self.results.models}
        run = {
            "preset": settings["preset"],
            "parameters": experiments.values | {"models": names},
            "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
            "started": self._started.isoformat(timespec="seconds"),
            "finished": finished.isoformat(timespec="seconds"),
            "seconds": round((finished - self._started).total_seconds(), 1),
        }
        self.results.runs = [run]


def _made(content: Any, basis: frozenset[Any]) -> _Made:
    return _Made(content, basis, namespace.running_cell())
