"""A ranking in words."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from icl_utils.compare.ranking import Ranking, Standing
from icl_utils.compare.setups import MAJORITY, REGRESSION, RETRIEVED, Setup
from icl_utils.evidence.rows import CALIBRATED

NOTHING = "Too early to say: no set-up answered enough of the items. Try shorter `lengths`."
_NAMED = 6  # tied set-ups in a sentence


def answer(rankings: Sequence[Ranking]) -> str:
    """One plain sentence, for the front page."""
    parts = []
    for ranking in rankings:
        best, regression = ranking.best, ranking.regression
        parts.append(
            f"{ranking.dataset}, the best set-up is {describe(best)} ({ranking.metric} "
            f"{best.score.value:.0f}% on {best.rows['item'].nunique():,} items)"
        )
        if regression:
            gap = ranking.gap(regression)
            verb = "wins with" if gap.low > 0 else "gets"
            parts[-1] += f", and a plain regression {verb} {regression.score.value:.0f}%"
            if not (gap.low > 0 or gap.high < 0):
                parts[-1] += ", though these items cannot tell the two apart"
    return f"On {'; on '.join(parts)}." if parts else NOTHING


def describe(entry: Standing) -> str:
    row = entry.rows.iloc[0]
    length, wordings = int(row["length"]), entry.setup.split("/")[:-2]
    examples = f"{length} {row['selection']} example{'s' * (length > 1)}"
    named = [
        *(re.sub(r"\d+", r" \g<0>", w) for w in wordings),
        examples if length else "no examples",
    ]
    calibrated = ", calibrated" * (row["method"] == CALIBRATED)
    return f"{Path(entry.model).name} with {', '.join(named)}{calibrated}"


def written(row: pd.Series) -> str:
    """A row's prediction as it continues its prompt."""
    if pd.isna(label := row["prediction"]):
        return ""
    return Setup.of(row).format([label]).candidates()[0]


def sentences(ranking: Ranking) -> list[str]:
    """The best set-up, those that cannot be told from it, the cheapest, and the baselines."""
    best = ranking.best
    return [
        f"On {ranking.dataset}, the best set-up is {best.name}, which is {describe(best)}. Its "
        f"{ranking.metric} is {best.score} on {best.rows['item'].nunique():,} items that played no "
        "part in choosing it.",
        *_ties(ranking),
        _regression(ranking, ranking.regression) if ranking.regression else "",
        *_other_baselines(ranking),
    ]


def _ties(ranking: Ranking) -> list[str]:
    tied, cheapest, others = ranking.tied, ranking.cheapest, len(ranking.setups) - 1
    if not tied:
        return ["Every other set-up is worse."] if others else []
    more = f" and {len(tied) - _NAMED} more" if len(tied) > _NAMED else ""
    better = [entry.name for entry in tied if ranking.gap(entry).low > 0]
    how = f"show {len(tied)} to be worse" if better else f"tell {len(tied)} from it"
    found = (
        f"Of the {others} other{'s' * (others > 1)}, these items cannot {how}: "
        f"{', '.join(entry.name for entry in tied[:_NAMED])}{more}."
    )
    if better:
        found += f" {better[0]} is even better here, so run more `repeats` before you choose."
    if cheapest is ranking.best:
        return [found, "None of them is cheaper."]
    return [
        found,
        f"The cheapest of them is {cheapest.name}, at {cheapest.rows['tokens'].mean():,.0f} tokens "
        f"a query against {ranking.best.rows['tokens'].mean():,.0f}; it differs from the best by "
        f"{ranking.gap(cheapest)} points.",
    ]


def _regression(ranking: Ranking, regression: Standing) -> str:
    score, gap = regression.score, ranking.gap(regression)
    what = f"A regression on all the training examples, with no language model, scores {score}"
    if gap.low > 0:
        return f"The regression wins. {what}: {gap} points more."
    if gap.high < 0:
        return f"{what}. The best set-up beats it by {ranking.best.score - score} points."
    return f"{what}, which cannot be told from the best set-up: the difference is {gap}."


def _other_baselines(ranking: Ranking) -> list[str]:
    selection = ranking.best.rows["selection"].iloc[0]
    same = f"{REGRESSION}-on-{ranking.best.setup.split('/')[-2]}"
    examples = "examples retrieved for each text" if selection == RETRIEVED else "same examples"
    words = {
        same: f"A regression on only the {examples} scores",
        MAJORITY: "Always naming the commonest label scores",
    }
    scores = {entry.setup: entry.score for entry in ranking.baselines}
    return [f"{start} {scores[name]}." for name, start in words.items() if name in scores]
