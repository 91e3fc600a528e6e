"""The chapters' computed sentences and tables."""

from collections.abc import Iterator, Sequence
from math import isnan
from typing import Any

import pandas as pd

from icl_utils.hypotheses.answers import DOES_NOT_FIT
from icl_utils.hypotheses.curves import FULL_REGRESSION, Curves, Panel
from icl_utils.hypotheses.mappings import ICL, LINEAR, NATURAL, MappingScores
from icl_utils.hypotheses.published import published
from icl_utils.report import show, stats
from icl_utils.report.results import Results
from icl_utils.report.stats import Estimate

_PUBLISHED = "published (LLaMA2-70B)"


def show_example(results: Results, name: str, title: str) -> None:
    """The first run's worked example: the prompt, and how the model answered it."""
    for example in results.notes(name)[:1]:
        answer, where = example["answer"], f"{example['model']}, {example['dataset']}"
        show.prompt(example["prompt"], f" {answer}" if answer else "", f"{title} ({where})")
        best = sorted(example["scores"].items(), key=lambda pair: -pair[1])[:4]
        scores = ", ".join(f"“{word}” {score:.2f}".replace(" -", " −") for word, score in best)
        show.say(
            scores and f"Log-probabilities: {scores}.",
            f"The model answers “{answer}”." if answer else "The model gives no valid answer.",
            f"The right answer is “{example['gold']}”.",
        )


def trouble(results: Results) -> str:
    """Whatever a score leaves out, or counts as wrong for want of an answer."""
    items = results.items.reindex(columns=["status", "method", "calibrated", "kind"])
    counts, asked = items.status.value_counts(), (items.method != "trained").sum()
    said = []
    if unfit := counts.get(DOES_NOT_FIT):
        said.append(
            f"{unfit:,} of {asked:,} prompts do not fit the context and are left out of the "
            "scores. A length at which more than a tenth do not fit is in the table of scores only."
        )
    if (items.method == "generated").any():
        said.append(
            "A model that cannot score labels wrote its answers (method “generated”); "
            f"{counts.get('invalid', 0):,} were no label and count as wrong."
        )
    texts = items[(items.method == "raw") & items.kind.isna()]
    if (texts.status == "ok").any() and texts.calibrated.isna().all():
        said.append("There are no calibrated scores: those need 16 distinct queries in a repeat.")
    return " ".join(said)


def one_label(results: Results, setting: str) -> str:
    """How often label bias leaves the raw answers constant."""
    keys = ["model", "dataset", "length", "demonstration"]
    items = results.items.reindex(columns=[*keys, "setting", "method", "prediction", "status"])
    rows = items[(items.setting == setting) & (items.method == "raw") & (items.status == "ok")]
    counts = rows.groupby(keys).prediction.agg(["size", "nunique"]).query("size >= 8")
    if counts.empty:
        return ""
    return (
        f"In {setting}, {(counts['nunique'] == 1).sum()} of {len(counts)} demonstrations with "
        "eight or more queries led the model to give every query the same raw answer."
    )


def at_longest(curves: Curves, *settings: str) -> Iterator[str]:
    """A sentence for each model and method: the settings at the longest L that they share."""
    for panel in curves.means():
        have = [setting for setting in settings if panel.scores.get(setting)]
        for length in panel.lengths(*have)[-1:] if have else ():
            scores = " and ".join(f"{panel.scores[s][length]} for {s}" for s in have)
            yield (
                f"At L = {length} on {panel.dataset}, the {panel.method} macro-F1 of {panel.model} "
                f"is {scores.replace('ordinary', 'ordinary ICL')}; chance is {panel.chance:.1f}."
            )


def examples_needed(curves: Curves) -> pd.DataFrame:
    return pd.DataFrame(
        panel.where | _needs(panel, lengths)
        for panel in curves.panels
        if (lengths := panel.lengths("ordinary"))
    )


def _needs(panel: Panel, lengths: list[int]) -> dict[str, Any]:
    scores, top = panel.scores["ordinary"], lengths[-1]
    learned = [length for length in lengths if panel.beats_chance("ordinary", length)]
    return {
        "above chance at L": ", ".join(map(str, learned)) or "not shown",
        "longest L": top,
        "score there": str(scores[top]),
        "last gain": str(scores[top] - scores[lengths[-2]]) if len(lengths) > 1 else None,
    }


def against_regression(curves: Curves) -> pd.DataFrame:
    """Ordinary ICL at its longest L, less each classifier, on the same queries."""
    rows = []
    for panel in curves.panels:
        for length in panel.lengths("ordinary", "regression")[-1:]:
            rivals = {length: panel.scores["regression"][length]}
            for size, rival in (rivals | panel.scores.get(FULL_REGRESSION, {})).items():
                gap = panel.scores["ordinary"][length] - rival
                winner = "ICL" if gap.low > 0 else "classifier" if gap.high < 0 else "not shown"
                rows.append(
                    panel.where
                    | {"L": length, "classifier": f"{rival.value:.1f} from {size:,} examples"}
                    | {"ICL − classifier": str(gap), "better": winner}
                )
    return pd.DataFrame(rows)


def linear_and_icl(mappings: Sequence[MappingScores]) -> pd.DataFrame:
    """Table 1's means and standard deviations."""
    return pd.DataFrame(
        _spread(scores, {"learner": setting}, found)
        | {_PUBLISHED: published(scores.dataset, setting)}
        for scores in mappings
        for setting in (LINEAR, ICL)
        if len(found := scores.of(setting).score)
    )


def natural_and_random(mappings: Sequence[MappingScores]) -> pd.DataFrame:
    """Table 2."""
    rows = []
    for scores in mappings:
        for kind in ("random", *NATURAL):
            if len(found := scores.of(kind=kind).score):
                test = scores.against_random(kind)
                welch = {} if kind == "random" else {"t": _number(test.statistic), "p": _p(test)}
                row = _spread(scores, {"g": kind}, found) | {"t": None, "p": None} | welch
                rows.append(row | {_PUBLISHED: published(scores.dataset, kind)})
    return pd.DataFrame(rows)


def correlations(mappings: Sequence[MappingScores], of: str) -> pd.DataFrame:
    """Of τ_g-ICL with a setting, or with the order of `HIGHER_ORDER` mappings."""
    return pd.DataFrame(
        {name: row[name] for name in ("model", "dataset", "method")}
        | {"correlation": row["metric"].title(), "r": f"{found:.2f}", "p": _p(found), "n": found.n}
        | ({_PUBLISHED: published(scores.dataset, row["metric"])} if of == LINEAR else {})
        for scores in mappings
        for row, found in scores.tests()
        if of in (row["setting"], row["kind"])
    )


def over_mappings(mappings: Sequence[MappingScores]) -> Iterator[str]:
    """A sentence for each model, on the dataset where τ_g is hardest for it."""
    ranked = sorted(mappings, key=lambda scores: -scores.of().score.mean())
    for scores in {scores.model: scores for scores in ranked if len(scores.of())}.values():
        random = scores.of().score
        others = {LINEAR: scores.of(LINEAR)} | {f"{k}s": scores.of(kind=k) for k in NATURAL}
        rest = ", ".join(f"{n} {rows.score.mean():.1f}" for n, rows in others.items() if len(rows))
        yield (
            f"On the labels of {scores.dataset}, {scores.model} scores "
            f"{stats.independent_mean(random)} on τ_g over {len(random)} random mappings"
            + (f" (for comparison: {rest})." if rest else ".")
        )


def at_ceiling(mappings: Sequence[MappingScores]) -> str:
    rows = [scores.of().score for scores in mappings]
    total, perfect = sum(map(len, rows)), sum((found > 100 - 1e-9).sum() for found in rows)
    if perfect <= total / 2:
        return ""
    return (
        f"τ_g-ICL is perfect on {perfect} of {total} random mappings, which leaves little to "
        "correlate. More classes, a shorter demonstration or more demonstrations spread the scores."
    )


def rates(results: Results) -> Iterator[str]:
    items = results.items.reindex(columns=["model", "rate"]).dropna()
    for model, used in items.groupby("model", sort=False).rate:
        span = dict.fromkeys(f"{rate:,.4g}" for rate in (used.min(), used.max()))
        yield f"On the embeddings of {model}, the learning rate was {' to '.join(span)}."


def word_lists(results: Results, name: str) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": note["model"], "dataset": note["dataset"]} | row
        for note in results.notes(name)
        for row in note["rows"]
    )


def scores(summary: pd.DataFrame) -> pd.DataFrame:
    """The macro-F1 rows of a summary, without the columns that say nothing in this run."""
    rows = summary[summary.metric == "macro_f1"].drop(columns="metric").convert_dtypes()
    counts = rows.columns.intersection(["does_not_fit", "invalid"])
    rows = rows.drop(columns=[name for name in counts if not rows[name].any()])
    return rows.dropna(axis="columns", how="all")


def _spread(scores: MappingScores, name: dict[str, str], found: pd.Series) -> dict[str, Any]:
    numbers = {
        "n": len(found),
        "mean": str(stats.independent_mean(found)),
        "sd": found.std(),
    }
    return {"model": scores.model, "dataset": scores.dataset} | name | numbers


def _number(value: float) -> str:
    return stats.interval(value, float("nan"), float("nan"), ".2f")


def _p(test: Estimate) -> str:
    return "undefined" if isnan(test.p) else "< 0.001" if test.p < 0.001 else f"{test.p:.3f}"
