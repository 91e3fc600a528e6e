"""The chapters' computed sentences and tables."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any

import pandas as pd

from icl_utils.evidence.rows import INVALID, OK, RAW, TRAINED, complete
from icl_utils.evidence.scores import Cell, Where
from icl_utils.evidence.stats import Estimate
from icl_utils.evidence.units import CORRELATIONS
from icl_utils.hypotheses.published import published
from icl_utils.hypotheses.sampling import ONCE
from icl_utils.report import show
from icl_utils.report.scores import Scores
from icl_utils.report.tables import side_by_side, with_interval

_PUBLISHED = "published (LLaMA2-70B)"


def show_example(notes: Sequence[dict[str, Any]], title: str) -> None:
    """The first run's worked example: its prompts, and how the model answered them."""
    for first in notes[:1]:
        title = f"{title} ({first['model']}, {first['dataset']})"
        _show_answer(first, first["prompt"], title)
        for other in first.get("contrast", ()):
            both = zip(first["prompt"], other["prompt"], strict=False)
            shared = next((i for i, (a, b) in enumerate(both) if a != b), 0)
            start = other["prompt"].rfind("\n", 0, shared) + 1
            _show_answer(other, other["prompt"][start:], "Another query after the same examples")


def _show_answer(example: dict[str, Any], prompt: str, title: str) -> None:
    answer = example["answer"]
    show.prompt(prompt, f" {answer}" if answer else "", title)
    best = sorted(example["scores"].items(), key=lambda pair: -pair[1])[:4]
    scores = ", ".join(f"“{word}” {score:.2f}".replace(" -", " −") for word, score in best)
    show.say(
        scores and f"Log-probabilities: {scores}.",
        f"The model answers “{answer}”." if answer else "The model gives no valid answer.",
        f"The right answer is “{example['gold']}”.",
    )


def trouble(items: pd.DataFrame) -> str:
    """Whatever a score leaves out, or counts as wrong for want of an answer."""
    items = complete(items, "kind")
    counts, asked = items.status.value_counts(), (items.method != TRAINED).sum()
    said = [
        f"{count:,} of {asked:,} prompts have the status “{status}” and are left out of the scores."
        for status, count in counts.drop([OK, INVALID], errors="ignore").items()
    ]
    if said:
        said.append("A length at which that is over a tenth is in the table of scores only.")
    if (items.method == "generated").any():
        said.append("A model that cannot score labels wrote its answers (method “generated”).")
    if INVALID in counts:
        said.append(f"{counts[INVALID]:,} answers were no label, and count as wrong.")
    texts = items[(items.method == RAW) & items.kind.isna()]
    if (texts.status == OK).any() and texts.calibrated.isna().all():
        said.append("There are no calibrated scores: those need 16 distinct queries in a repeat.")
    return " ".join(said)


def one_label(items: pd.DataFrame, setting: str) -> str:
    """How often label bias leaves the raw answers constant."""
    keys = ["model", "dataset", "length", "demonstration"]
    items = complete(items, "length", "setting")
    rows = items[(items.setting == setting) & (items.method == "raw") & (items.status == "ok")]
    counts = rows.groupby(keys).prediction.agg(["size", "nunique"]).query("size >= 8")
    if counts.empty:
        return ""
    return (
        f"In {setting}, {(counts['nunique'] == 1).sum()} of {len(counts)} demonstrations with "
        "eight or more queries led the model to give every query the same raw answer."
    )


def examples_needed(ordinary: Scores) -> pd.DataFrame:
    """From the ordinary task's scores by length."""

    def last_gain(cells: dict[int, Cell]) -> Cell | None:
        found = [cell.estimate for cell in cells.values()]
        return Cell(found[-1] - found[-2]) if len(found) > 1 else None

    table = side_by_side(
        {"score at the longest L": ordinary.last(), "last gain": ordinary.reduce(last_gain, "")}
    )
    learned = (ordinary - ordinary.chance).table().query("low > 0").sort_values("length")
    lengths = learned.astype({"length": str}).groupby(list(Where._fields)).length.agg(", ".join)
    table = table.join(lengths.rename("above chance at L"), on=list(Where._fields))
    return table.fillna({"above chance at L": "not shown"})


def against_regression(scores: Scores) -> pd.DataFrame:
    """Ordinary ICL at its longest L, less each classifier, on the same queries."""
    icl, full = scores["ordinary"], scores["regression, full data"].last()
    gaps = {"ICL − regression on the same examples": (icl - scores["regression"]).last()}
    return side_by_side({"ICL": icl.last()} | gaps | {"ICL − regression on all": icl.last() - full})


def over_mappings(scores: Scores, against: Scores | None = None) -> pd.DataFrame:
    """Tables 1 and 2: each condition's mean and spread, and Welch's test `against` one of them."""
    tests = {} if against is None else scores.welch(against).cells
    rows = []
    for where, (condition,), found in scores:
        assert found.units is not None
        row = where._asdict() | {scores.by[0]: condition}
        row |= {"n": found.n} | with_interval("mean", found) | {"sd": found.units["value"].std()}
        if against is not None:
            test = tests.get((where, (condition,)))
            tested = test and condition != against.name
            row |= (
                {"t": format(Estimate(test.estimate.statistic), ".2f"), "p": _p(test.estimate)}
                if test and tested
                else {"t": None, "p": None}
            )
        theirs = published(scores.known_as(where), condition) if where.method != ONCE else None
        rows.append(row | {_PUBLISHED: theirs})
    return pd.DataFrame(rows)


def correlations(scores: Scores, other: Scores | None = None, quoted: bool = False) -> pd.DataFrame:
    """Pearson's and Spearman's, with the paper's table 1 if `quoted`."""
    return pd.DataFrame(
        where._asdict()
        | {"correlation": kind.title()}
        | with_interval("r", found)
        | {"p": _p(found), "n": found.n}
        | ({_PUBLISHED: published(scores.known_as(where), kind)} if quoted else {})
        for kind in CORRELATIONS
        for where, _, found in scores.correlation(other, kind)
    )


def on_hardest_labels(scores: Scores, main: str) -> Iterator[str]:
    """A sentence for each model, on the dataset where the `main` condition is hardest for it."""
    ranked = sorted(
        scores[main].keep(lambda where, _: where.method != ONCE), key=lambda cell: -cell[2].value
    )
    for where, _, found in {cell[0].model: cell for cell in ranked}.values():
        rest = ", ".join(f"{c} {e.value:.1f}" for w, (c,), e in scores if w == where and c != main)
        yield (
            f"On the labels of {where.dataset}, {where.model} scores {found} on τ_g over "
            f"{found.n} random mappings" + (f" (for comparison: {rest})." if rest else ".")
        )


def at_ceiling(tau_g: Scores) -> str:
    rows = [found.units["value"] for *_, found in tau_g if found.units is not None]
    total, perfect = sum(map(len, rows)), sum((found > 100 - 1e-9).sum() for found in rows)
    if perfect <= total / 2:
        return ""
    return (
        f"τ_g-ICL is perfect on {perfect} of {total} random mappings, which leaves little to "
        "correlate. More classes, a shorter demonstration or more demonstrations spread the scores."
    )


def rates(items: pd.DataFrame) -> Iterator[str]:
    items = items.reindex(columns=["model", "rate"]).dropna()
    for model, used in items.groupby("model", sort=False).rate:
        span = dict.fromkeys(f"{rate:,.4g}" for rate in (used.min(), used.max()))
        yield f"On the embeddings of {model}, the learning rate was {' to '.join(span)}."


def word_lists(notes: Sequence[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": note["model"], "dataset": note["dataset"]} | row
        for note in notes
        for row in note["rows"]
    )


def scores(summary: pd.DataFrame) -> pd.DataFrame:
    """The scores of a summary, without the columns that say nothing in this run."""
    rows = (
        summary[summary.metric.isin(["macro_f1", "auroc"])].drop(columns="metric").convert_dtypes()
    )
    counts = rows.columns.intersection(["does_not_fit", "invalid"])
    rows = rows.drop(columns=[name for name in counts if not rows[name].any()])
    return rows.dropna(axis="columns", how="all")


def _p(test: Estimate) -> str:
    return "undefined" if isnan(test.p) else "< 0.001" if test.p < 0.001 else f"{test.p:.3f}"
