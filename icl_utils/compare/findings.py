"""A ranking in words."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from icl_utils.compare.ranking import Ranking, Standing
from icl_utils.compare.setups import MAJORITY, Setup
from icl_utils.evidence.rows import CALIBRATED
from icl_utils.evidence.verdicts import FAILS, HOLDS, Check
from icl_utils.fewshot.regressions import AVERAGE, ENCODER, STATES, TFIDF

NOTHING = "Too early to say: no set-up answered enough of the items. Try shorter `lengths`."
_TRAINED = {
    TFIDF: "a regression on words and letters",
    ENCODER: "a regression on a sentence encoder",
    STATES: "a regression on the states of {}",
    AVERAGE: "the weighted average of the regressions",
}


def answer(rankings: Sequence[Ranking]) -> str:
    """The best set-up and whether a prompt was worth it, for the front page."""
    parts = [
        f"On {r.dataset}, the best set-up is {describe(r.best)}, with {r.metric} "
        f"{r.best.score:.0f} on {r.best.rows['item'].nunique():,} texts that played no part in "
        f"choosing it. {_worth(r)}"
        for r in rankings
    ]
    return " ".join(parts) or NOTHING


def _worth(ranking: Ranking) -> str:
    """By the test of the chapter's claim. It names the first rival that was not beaten."""
    if not ranking.leads:
        return "No prompt has a score to set beside that."
    outcomes = {name: Check(name, gap, above=0).outcome for name, gap in ranking.leads.items()}
    lead = ranking.leads[rival := min(outcomes, key=lambda name: outcomes[name] == HOLDS)]
    verdicts = {HOLDS: "worth it", FAILS: "not worth it"}
    verdict = verdicts.get(outcomes[rival], "not shown to be worth it")
    gap, side = (lead, "ahead of") if lead.value > 0 else (lead * -1, "behind")
    return f"A prompt was {verdict}: the best one is {gap:.0f} points {side} {rival}."


def describe(entry: Standing) -> str:
    if not entry.is_prompt:
        return _TRAINED[entry.setup].format(Path(entry.model).name)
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
    """What the answer leaves out: the cheapest of the tied set-ups, and the plainest baseline."""
    found, cheapest = [], ranking.cheapest
    if others := len(ranking.setups) - 1:
        tied = len(ranking.tied) or "none"
        found.append(f"Of the {others} other set-ups on {ranking.dataset}, {tied} may be as good.")
    if better := [entry.name for entry in ranking.tied if ranking.gap(entry).low > 0]:
        found.append(f"{better[0]} is even better here, so run more `repeats` before you choose.")
    if cheapest is not ranking.best:
        gap = ranking.gap(cheapest)
        found.append(f"The cheapest of them is {cheapest.name}, which differs by {gap} points.")
    if commonest := ranking.baseline(MAJORITY):
        found.append(f"Always naming the commonest label scores {commonest.score}.")
    return found
