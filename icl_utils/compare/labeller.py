"""Label new texts with a set-up that a comparison measured."""

import inspect
import unicodedata
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.linalg import norm

from icl_utils.compare.ranking import METRICS, Ranking, Standing, rank
from icl_utils.compare.setups import RETRIEVED, Setup, ask
from icl_utils.compare.training import Training
from icl_utils.data.delimited import plain
from icl_utils.data.files import some
from icl_utils.errors import UserError
from icl_utils.evidence.rows import CALIBRATED, INVALID, OK, RAW, TRAINED, matching
from icl_utils.fewshot.calibration import decided, label_bias
from icl_utils.fewshot.chances import chance_of_right, least_to_trust
from icl_utils.fewshot.regressions import (
    AVERAGE,
    STATES,
    Regressions,
    encoder_view,
    fingerprint,
    states_view,
)
from icl_utils.lm import SERVED, LanguageModel, load_model
from icl_utils.lm.base import same_scores
from icl_utils.report.scores import Scores
from icl_utils.results import Results, find_results, read_results
from icl_utils.written import is_remembered

COLUMNS = ["prediction", "probability", "status"]
NO_TEXT = "no text"
BATCH = 64
_ASKED_AGAIN = 32
_ROUNDING = 0.05  # how far half precision may move a vector, as a share of its length
_NEED_TRUST = ("base_url", "scheduler", "trust_remote_code", "model_options")

Label = Callable[[list[str]], pd.DataFrame]
Loader = Callable[[], LanguageModel]


@dataclass(frozen=True)
class Labeller:
    """Call it with texts for a table of `prediction`, `probability` and `status`."""

    name: str
    remarks: list[str] = field(repr=False)  # what was measured of it
    _label: Label = field(repr=False)
    text_column: str | None = None  # the heading of the texts that it was measured on
    column_was_named: bool = False  # by the user, so that no other can stand in for it
    labels: Sequence[str] = field(default=(), repr=False)
    held_out: tuple[Any, Any] = field(default=((), ()), repr=False)  # chances, and if right

    def least_probability(self, accuracy: float) -> float:
        """From which on held-out texts show its answers to be so accurate. Infinite if none."""
        if not 0 < accuracy < 1:
            raise UserError(f"The accuracy is a share between 0 and 1, as 0.95, not {accuracy}.")
        return least_to_trust(*self.held_out, accuracy)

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
    """The best set-up of the comparison in `out`, or "cheapest", "prompt" or a set-up's name.

    `demonstration` is the repeat whose examples to use, and whose calibration. `model` is the
    measured model, if it has moved or was in memory. `options` replace the run's for
    `load_model`. `trust` follows a comparison from elsewhere to its server, and lets it run code.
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
    items = matching(results.items, dict(place))
    notes = results.notes("pool") + results.notes("views")
    training = Training(dict(ChainMap(*(note for note in notes if place <= note.items()))))
    remarks = [f"Its {ranking.metric} on {ranking.dataset} was {entry.score}."]
    for other in dict.fromkeys([ranking.best, ranking.trained]):
        if other and (gap := other.score - entry.score).low > 0:
            remarks.append(f"The set-up `{other.name}` did better, by {gap} points.")
    if demonstration not in (None, *(known := ranking.rows(entry)["repeat"].unique().tolist())):
        raise UserError(
            f"There is no demonstration {demonstration}. This set-up has {some(known)}."
        )

    @cache  # a model takes a while to load, so a bad file is refused first
    def loaded() -> LanguageModel:
        own = trust or is_remembered(folder / "run.json")
        lm = _model(results, entry.model, model, options | {"store": out / "store"}, own)
        # No revision vouches for a served model, or for one in memory.
        if entry.model.startswith(SERVED) or not results.models[entry.model].get("revision"):
            _ask_again(lm, training, items)
        return lm

    name = entry.name
    if entry.is_prompt:
        repeat = ranking.demonstration(entry) if demonstration is None else demonstration
        label = _prompted(entry, repeat, demonstration, items, training, loaded)
        name += f", demonstration {repeat}"
    else:
        encoder = results.parameters.get("encoder"), options.get("device")
        label = _trained(entry.setup, demonstration, training, encoder, loaded)

    rows = matching(ranking.answers(entry), {"status": OK})
    right = rows["gold"].eq(rows["prediction"]).to_numpy(bool)
    chance = chance_of_right(rows["probability"], right)

    def with_chances(texts: list[str]) -> pd.DataFrame:
        found = label(texts)
        chances = np.where(found["status"] == OK, chance(found["probability"]), np.nan)
        return found.assign(probability=chances)

    column = results.datasets[ranking.dataset].get("text_column")
    sources = [results.parameters, *results.parameters.get("datasets", ())]
    named = {plain(str(s.get("text_column") or "")) for s in sources if isinstance(s, dict)}
    source = column, column is not None and plain(column) in named
    held_out = chance(rows["probability"]), right
    return Labeller(name, remarks, with_chances, *source, training.labels, held_out)


def _prompted(
    entry: Standing,
    repeat: int,
    named: int | None,
    items: pd.DataFrame,
    training: Training,
    loaded: Loader,
) -> Label:
    """With one repeat's examples and calibration. Unless that was `named`, all can be retrieved."""
    rows = items[items["repeat"] == repeat]
    row, bias = rows[rows["setup"] == entry.setup].iloc[0], None
    if row["method"] == CALIBRATED:
        raw = rows["setup"] == entry.setup.removesuffix(CALIBRATED) + RAW
        bias = label_bias(rows["scores"][raw], training.shares)

    def label(texts: list[str]) -> pd.DataFrame:
        shown = [row["examples"]] * len(texts)
        if row["selection"] == RETRIEVED:
            shown = training.nearest(texts, int(row["length"]), named)
        found = _answers(loaded(), training, row, shown, texts)
        return found if bias is None else decided(found, training.labels, bias)

    return label


def _trained(
    name: str, repeat: int | None, training: Training, encoder: Any, loaded: Loader
) -> Label:
    """Fitted on all the examples, or on those of one repeat."""

    @cache
    def regressions() -> Regressions:
        views = {}
        for kind, then in training.record.get("views", {}).items():
            if name in (kind, AVERAGE):
                views[kind] = states_view(loaded()) if kind == STATES else encoder_view(*encoder)
                now = np.array(fingerprint(views[kind]))
                if len(now) != len(then) or norm(now - then) > _ROUNDING * norm(then):
                    raise UserError(
                        f"The model behind the set-up `{kind}` is not the model that was measured. "
                        "Use that one, or compare again."
                    )
        return training.regressions(views)

    left_out = [] if repeat is None else [training.left_out(repeat)]
    return lambda texts: regressions().answers(name, texts, *left_out)


def _answers(lm: LanguageModel, training: Training, row: Any, shown: Any, texts: Any) -> Any:
    form = Setup.of(row).format(training.labels)
    prompts = form.prompts(list(map(training.pool.at, shown)), list(texts))
    return ask(lm, form, prompts, training.record["whole_labels"])


def _tidy(text: str) -> str:
    """As `load_dataset` leaves a text."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def _ask_again(lm: LanguageModel, training: Training, items: pd.DataFrame) -> None:
    """Refuse other answers. The prompts are of every set-up, since models agree on an easy one."""
    own = items[items["status"].isin([OK, INVALID]) & ~items["method"].isin([CALIBRATED, TRAINED])]
    then = own.sample(min(len(own), _ASKED_AGAIN), random_state=0).sort_values("setup")
    with lm.afresh():
        now = [
            _answers(lm, training, rows.iloc[0], rows["examples"], rows["input"])
            for _, rows in then.groupby("setup")
        ]

    def alike(a: Any, b: Any) -> bool:
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            return same_scores(a, b)
        return isinstance(a, str) and isinstance(b, str) and a == b

    def given(rows: pd.DataFrame) -> pd.Series:
        rows = rows.reindex(columns=["scores", "output"]).astype(object).reset_index()
        return rows["scores"].where(rows["scores"].notna(), rows["output"])

    same = list(map(alike, given(then), given(pd.concat(now)))) if now else []
    if same.count(False) > len(same) / 8:  # a near tie may fall either way
        raise UserError(
            f"{lm.name} now answers {same.count(False)} of {len(same)} measured prompts "
            "differently, so it is not the model that was measured. Use that one, or "
            "compare again."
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
    roles = {"best": ranking.best, "cheapest": ranking.cheapest, "prompt": ranking.prompt}
    known = {role: entry for role, entry in roles.items() if entry}
    known |= {entry.name: entry for entry in (ranking.trained, *ranking.setups) if entry}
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
