"""How a verdict is reached: each part of a claim sets an interval against a line."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan, nan
from typing import Any

import numpy as np

from icl_utils.evidence.estimate import Estimate, in_words, share_of_items, share_of_words

HOLDS, FAILS, INCONCLUSIVE, NOT_TESTED = "holds", "fails", "inconclusive", "not tested"
NEGLIGIBLE, REVERSED = "negligible", "reversed"
LEAST_DEMONSTRATIONS = 5
MARGIN = 5.0  # points
_POWER = 2  # four chances in five take twice the data that an even chance does


@dataclass(frozen=True)
class Check:
    """That a quantity lies above one line, below another, or between them."""

    quantity: str
    estimate: Estimate
    above: float = -inf
    below: float = inf
    spec: str = ".1f"
    margin: float = 0.0  # the least effect that would matter, beyond a single line
    saturated: bool = False  # all that is compared is at the ceiling, or at the floor
    at_floor: bool = False  # where two scores are alike because nothing was learned

    @property
    def outcome(self) -> str:
        return self.ruling[0]

    @property
    def ruling(self) -> tuple[str, str]:
        """The verdict, and for `fails` its reason."""
        found = self.estimate
        if found.demonstrations < LEAST_DEMONSTRATIONS:
            return INCONCLUSIVE, ""
        if self.at_floor and found.low <= 0 <= found.high:
            return NOT_TESTED, ""
        if self.above < found.low and found.high < self.below:
            return HOLDS, ""
        if found.high < self.above or found.low > self.below:
            return FAILS, REVERSED
        if isnan(found.value) or (self.margin and self.saturated):
            return NOT_TESTED, ""
        if found.high < self.above + self.margin or found.low > self.below - self.margin:
            return FAILS, NEGLIGIBLE
        return INCONCLUSIVE, ""

    @property
    def p(self) -> float:
        """For `holds` or `fails`, the least level at which it would still be the verdict."""
        found, (verdict, reason) = self.estimate, self.ruling
        if verdict == HOLDS:
            return max(found.p_beyond(x) for x in (self.above, self.below) if abs(x) < inf)
        margin = 0 if self.saturated and reason == REVERSED else self.margin
        lines = self.above + margin, self.below - margin
        return found.p_beyond(lines[0] if found.high < lines[0] else lines[1])

    def growth(self) -> tuple[float, float]:
        """How many times the data it would take to hold, and to fail, if the value stayed."""
        found = self.estimate
        down, up = found.value - found.low, found.high - found.value
        least = LEAST_DEMONSTRATIONS / max(found.demonstrations, 1)
        fixed = min(share_of_words(found) + share_of_items(found), 1)

        def times(width: float, room: float) -> float:
            left = room**2 / _POWER - fixed * width**2
            return max((1 - fixed) * width**2 / left, least) if room > 0 and left > 0 else inf

        return (
            max(times(down, found.value - self.above), times(up, self.below - found.value)),
            min(
                times(up, self.above + self.margin - found.value),
                times(down, found.value - self.below + self.margin),
            ),
        )


def decide(checks: Sequence[Check], unless: str = "", met: Sequence[Check] = ()) -> dict[str, Any]:
    """The claim holds if every check does, and fails if any does.

    `unless` is a reason why this run cannot decide the claim, whatever the checks say. `met` are
    the checks that had to hold first.
    """
    order = [FAILS, NOT_TESTED, INCONCLUSIVE, HOLDS]
    deciding = min(checks, key=lambda check: order.index(check.outcome))
    unless *= deciding.outcome != NOT_TESTED
    verdict, reason = (INCONCLUSIVE, "") if unless else deciding.ruling
    more, leans, p = nan, HOLDS, nan
    if verdict in (HOLDS, FAILS):
        levels = [check.p for check in checks if check.outcome == verdict]
        # Each check is a further chance to fail.
        p = max(levels) if verdict == HOLDS else min(min(levels) * len(checks), 1)
        p = max([p, *(check.p for check in met)])
    if verdict == INCONCLUSIVE and not unless:
        growths = [check.growth() for check in checks if check.outcome == INCONCLUSIVE]
        to_hold, to_fail = zip(*growths, strict=True)
        more, leans = min((max(to_hold), HOLDS), (min(to_fail), FAILS))
    parts = [
        {"part": check.quantity}
        | {name: None if isnan(x) else float(x) for name, x in _numbers(check).items()}
        | dict(
            zip(("verdict", "reason"), (INCONCLUSIVE, "") if unless else check.ruling, strict=True)
        )
        for check in checks
    ]
    return _numbers(deciding) | {
        "verdict": verdict,
        "reason": reason,
        "evidence": "; ".join(
            f"{c.quantity}: {c.estimate:{c.spec}}{in_words(c.estimate.unit)}" for c in checks
        ),
        "unit": deciding.estimate.unit,
        "p": p,
        "note": unless or _why(deciding),
        "parts": json.dumps(parts, ensure_ascii=False),
        "more": more if more < inf else nan,
        "leans": leans,
        "demonstrations": min(check.estimate.demonstrations for check in checks),
    }


def survive_holm(p: np.ndarray) -> np.ndarray:
    """Which of a page's tests stay decided at 5% for all together. An undecided one has no p."""
    order = np.argsort(p)
    passed = np.logical_and.accumulate(p[order] <= 0.05 / np.arange(len(p), 0, -1))
    return passed[np.argsort(order)]


def _numbers(check: Check) -> dict[str, float]:
    found = check.estimate
    return {"measured": found.value, "low": found.low, "high": found.high}


def _why(check: Check) -> str:
    found = check.estimate
    if 0 < found.demonstrations < LEAST_DEMONSTRATIONS:
        return (
            f"A verdict needs {LEAST_DEMONSTRATIONS} independent demonstrations; "
            f"this has {found.demonstrations}."
        )
    if isnan(found.value):
        return f"“{check.quantity}” is undefined: {found.why or 'this run has no items for it'}."
    if check.outcome == NOT_TESTED:
        return (
            f"In “{check.quantity}” the scores are at the ceiling or the floor, so no effect "
            "could have shown. A harder or an easier task would test it."
        )
    if check.ruling[1] == NEGLIGIBLE:
        margin = f"the margin, {check.margin:.3g}"
        return f"If “{check.quantity}” goes the claim's way at all, it is by less than {margin}."
    if check.outcome == INCONCLUSIVE and min(check.growth()) == inf:
        if share_of_items(found) > share_of_words(found):
            return (
                f"“{check.quantity}” is limited by the number of test items, which the repeats "
                "already reuse. It needs more labelled texts, and not more repeats."
            )
        if share_of_words(found):
            return f"“{check.quantity}” is limited by the number of words, and not of mappings."
    return ""
