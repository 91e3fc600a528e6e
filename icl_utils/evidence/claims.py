"""A claim's verdict for each model, dataset and method."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, isnan, sqrt
from typing import Any

from icl_utils.evidence.cells import Where
from icl_utils.evidence.estimate import CORRELATION, Estimate, Z
from icl_utils.evidence.rows import FIRST_TOKEN, GENERATED, INVALID, TRAINED
from icl_utils.evidence.scores import POOLED, Part, Scores
from icl_utils.evidence.verdicts import (
    FAILS,
    HOLDS,
    LEAST_DEMONSTRATIONS,
    NOT_TESTED,
    Check,
    decide,
)


def pooled(part: Part, needs: Sequence[Part]) -> Part:
    """With the mean over datasets beside each dataset. An undefined score is in no mean."""
    cells = dict(part.scores.cells)
    for key, cell in cells.items() if part.scores.unit == CORRELATION else ():
        # Noise correlates with nothing, and would pull the mean to 0.
        if unmet := [need for need in needs if not _met(need, key[0], cell.origins)]:
            why = cell.estimate.why or f"it means nothing unless {unmet[0]}, which is not shown"
            blank = Estimate(
                n=cell.estimate.n, demonstrations=cell.estimate.demonstrations, why=why
            )
            cells[key] = replace(cell, estimate=blank)
    defined = {key: cell for key, cell in cells.items() if not isnan(cell.estimate.value)}
    means = replace(part.scores, cells=defined).pooled().cells
    return replace(part, scores=replace(part.scores, cells={**means, **cells}))


def judge(parts: Sequence[Part], needs: Sequence[Part] = ()) -> dict[Where, dict[str, Any]]:
    """`needs` is what must hold before the parts can show anything."""
    by_part, verdicts, unlearned = [part.checks() for part in parts], {}, set()
    for where in dict.fromkeys(where for checks in by_part for where in checks):
        cells = [c for part in parts for (w, _), c in part.scores.cells.items() if w == where]
        origins = frozenset([where]).union(*(cell.origins for cell in cells))
        met = [_met(need, where, origins) for need in needs]
        unmet = [
            f"This shows nothing unless {need}, which the run does not establish."
            for need, checks in zip(needs, met, strict=True)
            if not checks
        ]
        astray = next(filter(None, (_off_format(part.scores, where) for part in parts)), "")
        own = [check for checks in by_part for check in checks.get(where, ())]
        found = decide(own, astray or " ".join(unmet), [c for checks in met for c in checks])
        unlearned |= {where} if unmet else set()
        absent = [part for part, checks in zip(parts, by_part, strict=True) if where not in checks]
        if astray:
            found |= {"verdict": NOT_TESTED, "note": astray}
        elif absent and found["verdict"] != FAILS:
            found |= {"verdict": NOT_TESTED, "note": f"“{absent[0].scores.name}” was not measured."}
        verdicts[where] = found
    for where, found in verdicts.items():
        if where.dataset.startswith(POOLED) and found["verdict"] in (HOLDS, FAILS):
            singles = {w: v["verdict"] for w, v in verdicts.items() if w[::2] == where[::2]}
            del singles[where]
            if why := _misleading_mean(parts, found["verdict"], singles, unlearned):
                verdicts[where] = decide([c for own in by_part for c in own.get(where, ())], why)
    return verdicts


def _misleading_mean(
    parts: Sequence[Part], verdict: str, singles: dict[Where, str], unlearned: set[Where]
) -> str:
    """Why a verdict on the mean of some datasets cannot stand, if that is so."""
    two_sided = any(max(-part.above, part.below) < inf for part in parts)
    if two_sided and verdict == HOLDS and FAILS in singles.values():
        return "It fails on one dataset, and another makes up for that in the mean."
    if not (sound := singles.keys() - unlearned) or sound == singles.keys():
        return ""
    checks = []
    for part in parts:
        cells = {key: cell for key, cell in part.scores.cells.items() if key[0] in sound}
        mean = replace(part, scores=replace(part.scores, cells=cells).pooled())
        checks += [check for own in mean.checks().values() for check in own]
    names = " and ".join(where.dataset for where in singles if where in unlearned)
    same = checks and decide(checks)["verdict"] == verdict
    return "" if same else f"It rests on {names}, where the model is not shown to learn the task."


def _met(need: Part, where: Where, origins: frozenset[Where]) -> list[Check]:
    """A need's checks, if they hold on the mean of the datasets that a verdict rests on.

    Where the verdict compares models, one of them is enough.
    """
    places = origins | {origin._replace(method="") for origin in origins}
    cells = {key: cell for key, cell in need.scores.cells.items() if key[0] in places}
    cells = {key: cell for key, cell in cells.items() if key[0] == where} or cells
    checks = replace(need, scores=replace(need.scores, cells=cells).pooled()).checks().values()
    return next((own for own in checks if all(check.outcome == HOLDS for check in own)), [])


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
            {model, dataset, where.method} <= {*row.values()} and row["asked"] >= 2 * row[INVALID]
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
    finest = Z / sqrt(count - 3) if found.unit == CORRELATION else found.finest / times
    least, most = found.possible
    low = check.above + finest if check.above >= least else -inf
    high = check.below - finest if check.below <= most else inf
    if max(low, least) < min(high, most):
        return ""
    return f"it can fail but not hold, as no interval of “{check.quantity}” can be narrow enough"
