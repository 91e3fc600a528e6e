"""A claim's verdict for each model, dataset and method."""

from collections.abc import Sequence
from math import inf, sqrt
from typing import Any

from icl_utils.evidence.estimate import Z
from icl_utils.evidence.rows import FIRST_TOKEN, GENERATED, INVALID, TRAINED
from icl_utils.evidence.scores import Part, Scores, Where
from icl_utils.evidence.verdicts import (
    FAILS,
    HOLDS,
    LEAST_DEMONSTRATIONS,
    NOT_TESTED,
    Check,
    decide,
)


def judge(parts: Sequence[Part], needs: Sequence[Part] = ()) -> dict[Where, dict[str, Any]]:
    """`needs` is what must hold before the parts can show anything."""
    by_part, needed = ([part.checks() for part in some] for some in (parts, needs))
    verdicts = {}
    for where in dict.fromkeys(where for checks in by_part for where in checks):
        unmet = [
            f"This shows nothing unless {part}, which the run does not establish."
            for part, checks in zip(needs, needed, strict=True)
            if where not in checks or any(check.outcome != HOLDS for check in checks[where])
        ]
        astray = next(filter(None, (_off_format(part.scores, where) for part in parts)), "")
        own = [check for checks in by_part for check in checks.get(where, ())]
        found = decide(own, astray or " ".join(unmet))
        absent = [
            part
            for part, checks in zip(parts, by_part, strict=True)
            if where not in checks and where.method not in part.excused
        ]
        if astray:
            found["verdict"] = NOT_TESTED
        elif absent and found["verdict"] != FAILS:
            found |= {"verdict": NOT_TESTED, "note": f"“{absent[0].scores.name}” was not measured."}
        verdicts[where] = found
    return verdicts


def _off_format(scores: Scores, where: Where) -> str:
    """Why these scores only show that a model does not answer with a label, if that is so.

    One that does answer so under another condition has had its chance, and keeps its verdict.
    """
    if not any(row.get(INVALID) for row in scores.summary):
        return ""
    rows = scores.keep(lambda own, _: own == where).rows
    for (model, dataset), own in rows[rows["method"] != TRAINED].groupby(["model", "dataset"]):
        share = own["status"].eq(INVALID).mean()
        replies = scores.models.get(model, {}).get("chat")
        follows = any(
            {model, dataset, where.method} <= {*row.values()} and row["n"] >= 2 * row[INVALID]
            for row in scores.summary
            if row.get("n") and INVALID in row
        )
        if share > 0.5 and not follows and (replies or {FIRST_TOKEN, GENERATED} & {*own["method"]}):
            return (
                f"{model} does not follow the format on {dataset}: {share:.0%} of its answers are "
                "no label. Try an `instruction` that asks for the label alone, or `chat: turns`."
            )
    return ""


def out_of_reach(check: Check, times: float = 1.0) -> str:
    """Why a check cannot hold whatever the model does, with `times` as many demonstrations."""
    found = check.estimate
    count = round(found.demonstrations * times)
    if count < LEAST_DEMONSTRATIONS:
        return (
            f"a verdict needs {LEAST_DEMONSTRATIONS} independent demonstrations, and it has {count}"
        )
    finest = found.finest / times if found.sources else Z / sqrt(count - 3)
    least, most = found.possible
    low = check.above + finest if check.above >= least else -inf
    high = check.below - finest if check.below <= most else inf
    if max(low, least) < min(high, most):
        return ""
    return f"it can fail but not hold, as no interval of “{check.quantity}” can be narrow enough"
