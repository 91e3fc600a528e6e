"""Label new texts with a set-up that a comparison measured."""

import inspect
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.compare.ranking import METRICS, Ranking, Standing, rank
from icl_utils.compare.setups import REGRESSION, RETRIEVED, Setup, ask
from icl_utils.data import Example
from icl_utils.data.delimited import plain
from icl_utils.data.files import some
from icl_utils.errors import UserError
from icl_utils.evidence.rows import CALIBRATED, INVALID, OK, RAW, TRAINED
from icl_utils.fewshot.baselines import OnTfidf
from icl_utils.fewshot.calibration import decided, label_bias
from icl_utils.fewshot.examples import Pool
from icl_utils.lm import SERVED, LanguageModel, load_model
from icl_utils.lm.base import same_scores
from icl_utils.report.scores import Scores
from icl_utils.results import Results, find_results, read_results
from icl_utils.written import is_remembered

COLUMNS = ["prediction", "probability", "status"]
NO_TEXT = "no text"
BATCH = 64
_ASKED_AGAIN = 32
_NEED_TRUST = ("base_url", "scheduler", "trust_remote_code", "model_options")


@dataclass(frozen=True)
class Labeller:
    """Call it with texts for a table of `prediction`, `probability` and `status`."""

    name: str
    remarks: list[str] = field(repr=False)  # what was measured of it
    _label: Callable[[list[str]], pd.DataFrame] = field(repr=False)
    text_column: str | None = None  # the heading of the texts that it was measured on
    column_was_named: bool = False  # by the user, so that no other can stand in for it

    def __call__(self, texts: Iterable[str | None]) -> pd.DataFrame:
        batches = list(self.batches(texts)) or [pd.DataFrame(columns=COLUMNS)]
        found = pd.concat(batches, ignore_index=True)
        return found.set_axis(texts.index) if isinstance(texts, pd.Series) else found

    def batches(self, texts: Iterable[str | None]) -> Iterator[pd.DataFrame]:
        """The same rows, a few at a time."""
        if isinstance(texts, str | pd.DataFrame):
            raise UserError("A labeller takes a list of texts, or one column of a table.")
        tidied = ("" if pd.isna(text) else _tidy(str(text)) for text in texts)
        while batch := list(islice(tidied, BATCH)):
            places = [place for place, text in enumerate(batch) if text]
            found = self._label([batch[place] for place in places]) if places else pd.DataFrame()
            found = found.set_axis(places).reindex(index=range(len(batch)), columns=COLUMNS)
            yield found.astype({"prediction": object, "status": object}).fillna({"status": NO_TEXT})


def load_labeller(
    out: str | PathLike[str] = "out",
    setup: str = "best",
    *,
    dataset: str | None = None,
    demonstration: int | None = None,
    model: str | LanguageModel | None = None,
    trust: bool = False,
    **options: Any,
) -> Labeller:
    """The best set-up of the comparison in `out`, or "cheapest", "regression" or a set-up's name.

    `demonstration` is the repeat whose examples and calibration to use. `model` is the measured
    model, if it has moved or was in memory. `options` replace the run's for `load_model`.
    `trust` follows a comparison from elsewhere to its server, and lets its model run code.
    """
    out = Path(out).expanduser()
    if not (folder := find_results(out, "compare")):
        raise UserError(
            f"{out} holds no comparison. Make one with `icl-book run compare -p datasets FILE`, "
            "or name its folder with --out."
        )
    results = read_results(folder)
    ranking = _ranking(results, dataset)
    entry = _named(ranking, setup)
    place = {"model": entry.model, "dataset": ranking.dataset}.items()
    record = next(note for note in results.notes("pool") if place <= note.items())
    pool = Pool(list(map(Example, record["texts"], record["gold"])))
    remarks = [f"Its {ranking.metric} on {ranking.dataset} was {entry.score}."]
    column = results.datasets[ranking.dataset].get("text_column")
    sources = [results.parameters, *results.parameters.get("datasets", ())]
    named = {plain(str(s.get("text_column") or "")) for s in sources if isinstance(s, dict)}
    source = column, column is not None and plain(column) in named
    if entry.is_baseline:
        return Labeller(entry.name, remarks, OnTfidf(pool), *source)
    if ranking.regression and (gap := ranking.regression.score - entry.score).low > 0:
        remarks.append(f"The set-up `{REGRESSION}` did better, by {gap} points.")

    rows = ranking.rows(entry)
    repeat = ranking.demonstration(entry) if demonstration is None else demonstration
    if (rows := rows[rows["repeat"] == repeat]).empty:
        known = some(ranking.rows(entry)["repeat"].unique().tolist())
        raise UserError(f"There is no demonstration {repeat}. This set-up has {known}.")
    row, bias = rows.iloc[0], None
    if row["method"] == CALIBRATED:
        raw = {**dict(place), "setup": entry.setup.removesuffix(CALIBRATED) + RAW, "repeat": repeat}
        measured = results.items[results.items[list(raw)].eq(raw).all(axis=1)]
        bias = label_bias(measured["scores"])
    made = Setup.of(row)

    def answers(lm: LanguageModel, setup: Setup, shown: Any, texts: list[str]) -> pd.DataFrame:
        form = setup.format(record["labels"])
        return ask(lm, form, form.prompts(list(map(pool.at, shown)), texts), record["whole_labels"])

    @cache  # a model takes a while to load, so a bad file is refused first
    def loaded() -> LanguageModel:
        own = trust or is_remembered(folder / "run.json")
        lm = _model(results, entry.model, model, options | {"store": out / "store"}, own)
        # No revision vouches for a served model, or for one in memory.
        if entry.model.startswith(SERVED) or not results.models[entry.model].get("revision"):
            then = _to_ask_again(results.items, entry.model, ranking.dataset)
            with lm.afresh():
                now = [
                    answers(lm, Setup.of(own.iloc[0]), own["examples"], own["input"].tolist())
                    for _, own in then.groupby("setup")
                ]
            _require_same(lm.name, then, pd.concat(now))
        return lm

    def label(texts: list[str]) -> pd.DataFrame:
        shown = [row["examples"]] * len(texts)
        if made.selection == RETRIEVED:
            shown = pool.nearest(texts, made.length, by="tfidf")
        found = answers(loaded(), made, shown, texts)
        return found if bias is None else decided(found, record["labels"], bias)

    return Labeller(f"{entry.name}, demonstration {repeat}", remarks, label, *source)


def _tidy(text: str) -> str:
    """As `load_dataset` leaves a text."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def _to_ask_again(items: pd.DataFrame, model: str, dataset: str) -> pd.DataFrame:
    """Rows of every set-up, since two models agree on an easy one."""
    own = items[items["model"].eq(model) & items["dataset"].eq(dataset)]
    own = own[own["status"].isin([OK, INVALID]) & ~own["method"].isin([CALIBRATED, TRAINED])]
    return own.sample(min(len(own), _ASKED_AGAIN), random_state=0).sort_values("setup")


def _require_same(name: str, then: pd.DataFrame, now: pd.DataFrame) -> None:
    def alike(a: Any, b: Any) -> bool:
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            return same_scores(a, b)
        return isinstance(a, str) and isinstance(b, str) and a == b

    def given(rows: pd.DataFrame) -> pd.Series:
        rows = rows.reindex(columns=["scores", "output"]).astype(object).reset_index()
        return rows["scores"].where(rows["scores"].notna(), rows["output"])

    same = list(map(alike, given(then), given(now)))
    if same.count(False) > len(same) / 8:  # a near tie may fall either way
        raise UserError(
            f"{name} now answers {same.count(False)} of {len(same)} measured prompts differently, "
            "so it is not the model that was measured. Use that one, or compare again."
        )


def _ranking(results: Results, dataset: str | None) -> Ranking:
    scores = Scores.of(results, ["part", "setup"], METRICS[results.parameters["metric"]])
    rankings = {ranking.dataset: ranking for ranking in rank(scores)}
    if not rankings:
        raise UserError("No set-up answered enough items. Compare again, with shorter `lengths`.")
    if dataset is None and len(rankings) == 1:
        return next(iter(rankings.values()))
    if dataset not in rankings:
        raise UserError(f"The comparison is of {some(rankings)}. Name one with --dataset.")
    return rankings[dataset]


def _named(ranking: Ranking, name: str) -> Standing:
    known = {"best": ranking.best, "cheapest": ranking.cheapest}
    known |= {REGRESSION: ranking.regression} if ranking.regression else {}
    known |= {entry.name: entry for entry in ranking.setups}
    # A page may name a model by more or less of its path.
    ending = [e for e in ranking.setups if f"/{e.model}/{e.setup}".endswith(f"/{name.lstrip('/')}")]
    if name in known or len(ending) == 1:
        return known.get(name) or ending[0]
    close = [entry.name for entry in ending] or get_close_matches(name, known, 3) or list(known)
    raise UserError(f"No one set-up is called {name!r:.200}. Try {some(close)}.")


def _model(
    results: Results, name: str, given: Any, options: dict[str, Any], trusted: bool
) -> LanguageModel:
    """The measured model, loaded as it was then."""
    measured, settings = results.models[name], results.parameters
    if isinstance(given, LanguageModel):
        lm = given
    elif given is None and not name.startswith(SERVED) and not measured.get("revision"):
        raise UserError(f"{name} was not loaded from files. Pass it to `load_labeller` as model=.")
    else:
        settings |= settings.get("per_model", {}).get(name, {})
        names = inspect.signature(load_model).parameters.keys() & settings.keys()
        theirs = {key: settings[key] for key in names if settings[key] is not None}
        risky = [key for key in _NEED_TRUST if theirs.get(key) and key not in options]
        if risky and not trusted:
            raise UserError(
                f"This comparison was not made here, and sets `{risky[0]}` to {theirs[risky[0]]}. "
                "That could send your texts away or run code. If you trust it, add --trust."
            )
        lm = load_model(given or name, **theirs | options)
    revisions = {measured.get("revision"), lm.describe().get("revision")}
    if len(revisions - {None}) > 1:
        raise UserError(
            f"{lm.name} does not have the weights that were measured: it was "
            f"{measured['revision']:.40}, and is {lm.describe()['revision']:.40}. Name those with "
            "--model or --base-url, or compare again."
        )
    return lm
