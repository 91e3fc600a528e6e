"""The rows of claims.csv, for the published claims (which claims.csv here lists) and users' own."""

import csv
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.errors import UserError
from icl_utils.evidence.claims import judge
from icl_utils.evidence.scores import NO_MODEL, Part
from icl_utils.evidence.verdicts import INCONCLUSIVE, NOT_TESTED
from icl_utils.results.record import completed

Row = dict[str, Any]
_MOST_ADVISED = 5000

# A gloss words a claim for a reader who knows none of the papers' terms.
with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as _file:
    CLAIMS = {row["key"]: row for row in csv.DictReader(_file)}


def claim_rows(
    name: str,
    parts: Sequence[Part],
    needs: Sequence[Part] = (),
    method: str = "",
    published: Callable[[str | None], str | None] | None = None,
    counted_by: str | Callable[[str], str] = "repeats",
    primary: Sequence[str] = (),
) -> list[Row]:
    """`name` is a published claim's key, or the words of one's own.

    A model's primary method is the first of `primary` that it was scored by.
    """
    test = "; ".join(map(str, parts))
    claim = CLAIMS.get(
        name, {"key": name, "claim": name, "source": "", "published": "", "test": test}
    )
    if needs:
        claim = claim | {"test": f"{claim['test']}, given that {' and '.join(map(str, needs))}"}
    rows, verdicts = [], judge(parts, needs)
    run = list({where.method for where in verdicts})
    if (
        primary
        and not {*primary} & {*run}
        and (meant := get_close_matches(primary[0], run, 1, 0.88))
    ):
        raise UserError(f"There is no method {primary[0]!r}. Did you mean {meant[0]!r}?")
    for where, found in verdicts.items():
        methods = {other.method for other in verdicts if other.model == where.model}
        found["headline"] = where.method == next(filter(methods.__contains__, primary), None)
        quoted = published and published(parts[0].scores.known_as(where))
        place = where._asdict() | {"method": method or where.method}
        if found["verdict"] == INCONCLUSIVE and found["more"] > 0:
            parameter = counted_by if isinstance(counted_by, str) else counted_by(where.method)
            found["note"] = f"{found['note']} {_advice(found, parameter)}".strip()
        rows.append(claim | place | found | {"published": quoted or claim["published"]})
    why = next((part.scores.missing for part in parts if not part.scores), "")
    return rows or [claim | _untested(why)]


def _advice(found: Row, parameter: str) -> str:
    count = ceil(found["more"] * found["demonstrations"])
    unit = parameter.split("_")[-1]
    if count > _MOST_ADVISED:
        return f"If the effect is as measured, {_MOST_ADVISED:,} {unit} would not settle it."
    count = int(float(f"{count:.2g}"))
    return (
        f"If the effect is as measured, about {count:,} {unit} would show that it "
        f"{found['leans']}: add `-p {parameter} {count}` to the command. A run that is extended "
        "after a look is no longer at the 95% level, unless it has a new `seed`."
    )


def not_tested(key: str, reason: str, **where: str) -> Row:
    return CLAIMS[key] | _untested(reason) | where


def _untested(reason: str) -> Row:
    blank = dict.fromkeys(["model", "dataset", "method", "evidence"], "")
    return blank | {"verdict": NOT_TESTED, "note": reason}


def claims_table(
    keys: Iterable[str],
    rows: Iterable[Row],
    samples: set[str],
    reasons: dict[str, str],
    unavailable: Sequence[str] = (),
) -> pd.DataFrame:
    """The claims of `keys` and then any others, with `not tested` where `rows` give no verdict.

    `samples` names the built-in datasets, and `reasons` says, by model, what it could not run.
    """
    table = []
    for row in rows:
        stands_in = row["key"] in CLAIMS and any(name in row["dataset"] for name in samples)
        if stands_in and row["verdict"] != NOT_TESTED:
            row = row | {"verdict": NOT_TESTED, "note": "A built-in sample cannot decide a claim."}
            row |= {"reason": "", "parts": "", "more": None}
        table.append(row)
    order = list(dict.fromkeys([*keys, *(row["key"] for row in table)]))
    for key in filter(CLAIMS.__contains__, order):
        judged = {row["model"] for row in table if row["key"] == key}
        judged |= set(reasons) if NO_MODEL in judged else set()
        if not judged and not reasons:
            table.append(not_tested(key, "This run does not include the experiment."))
        table += [not_tested(key, why, model=m) for m, why in reasons.items() if m not in judged]
        table += [not_tested(key, "The data is not here.", dataset=name) for name in unavailable]
    return completed(pd.DataFrame(sorted(table, key=lambda row: order.index(row["key"]))))


def gloss(key: str) -> str:
    return CLAIMS[key]["gloss"] if key in CLAIMS else key


def keys_of(chapter: str) -> list[str]:
    return [key for key, claim in CLAIMS.items() if claim["chapter"] == chapter]
