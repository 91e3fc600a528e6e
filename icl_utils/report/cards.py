"""HTML for verdicts: a badge, and a card for each claim."""

import json
import re
from html import escape
from urllib.parse import urlencode

import pandas as pd

from icl_utils.evidence.rows import RAW
from icl_utils.evidence.verdicts import FAILS, HOLDS, INCONCLUSIVE, NOT_TESTED
from icl_utils.report import reference
from icl_utils.report.markup import calibration_note, text
from icl_utils.results.record import leading

SIGNS = {HOLDS: "✓", FAILS: "✗", INCONCLUSIVE: "?", NOT_TESTED: "–"}
HOLM = "*"
SEE = "<!--icl-see-->"  # the book puts a link to the claim's figure here


def badge(verdict: str, holm: bool = False) -> str:
    """A sign as well as a colour, so that neither is needed."""
    kind = verdict.replace(" ", "-")
    sign = f'<i aria-hidden="true">{SIGNS.get(verdict, "–")}</i>'
    return f'<span class="icl-verdict icl-{kind}">{sign}<span>{verdict}</span>{HOLM * holm}</span>'


def anchor(key: str) -> str:
    return "claim-" + re.sub(r"\W+", "-", key.lower())


def rows_link(page: str, key: str, **where: str) -> str:
    """To the item browser, filtered to the rows that a verdict was judged on."""
    query = urlencode({"claim": key} | {name: value for name, value in where.items() if value})
    return f'<a class="icl-rows" href="{page}?{escape(query)}#items">rows</a>'


def card(rows: pd.DataFrame) -> str:
    """One claim: what was published, our test, this run's verdicts, and the reference run's."""
    claim, main = rows.iloc[0], leading(rows)
    quoted = (
        f"Published: {text(claim.published)}; {text(claim.source)}.<br>" if claim.source else ""
    )
    shown = _verdicts(main[main.headline], claim)
    if len(
        checks := main[~main.headline].sort_values("method", key=lambda m: m != RAW, kind="stable")
    ):
        shown += f"<p><small>As checks, by other methods:</small></p>{_verdicts(checks, claim)}"
    if len(others := rows.drop(main.index)):
        shown += _folded(f"By dataset: {_counted(others)}", _verdicts(others, claim))
    return (
        f'<div class="icl-claim" id="{anchor(claim.key)}">'
        f"<p><strong>{text(claim.claim)}</strong></p><p><small>{quoted}Our test: "
        f"{text(claim.test)}. {calibration_note(rows[['method']])} {SEE}</small></p>{shown}"
        f"{_reference(claim.key)}</div>"
    )


def tests_made(claims: pd.DataFrame) -> str:
    """How many tests a chapter's page makes, and which verdicts survive their number."""
    tested = claims[claims.verdict != NOT_TESTED]
    if (main := tested[tested.headline]).empty:
        return ""
    lines = [
        f'<li>{badge(row["verdict"], row["holm"])}<div><a href="#{anchor(row["key"])}">'
        f"{text(row['claim'])}</a> <small>{text(row['model'])}</small></div></li>"
        for row in main[main.verdict != INCONCLUSIVE].to_dict("records")
    ]
    checks = len(tested) - len(main)
    beside = f" Checks by other methods and on single datasets add {checks}." * bool(checks)
    return f"<div class=icl-claim><p>{how_many(main)}{beside}</p><ul>{''.join(lines)}</ul></div>"


def how_many(tests: pd.DataFrame) -> str:
    decided, holm = tests.verdict.ne(INCONCLUSIVE).sum(), tests.holm.sum()
    said = (
        f"This page makes {len(tests)} test{'s' * (len(tests) != 1)}, one for each claim and "
        f"model, and decides {decided or 'none'}."
    )
    kept = f"{holm}, marked {HOLM}" if holm else "none"
    return said + f" Holm's correction, which allows for their number, keeps {kept}." * bool(
        decided
    )


def _reference(key: str) -> str:
    if (rows := reference.claims(key)).empty:
        return ""
    counts = [
        _counted(own) + (f" for {model}" if model else "")
        for model, own in rows[rows.headline].groupby("model", sort=False)
    ]
    return _folded(f"Reference run: {'; '.join(counts)}", _verdicts(rows, rows.iloc[0], False))


def _counted(rows: pd.DataFrame) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in rows.verdict.value_counts().items())


def _folded(summary: str, inner: str) -> str:
    return f"<details><summary>{text(summary)}</summary>{inner}</details>"


def _verdicts(rows: pd.DataFrame, claim: pd.Series, own_run: bool = True) -> str:
    """A line for each model, dataset and method."""
    lines = []
    for row in rows.astype(object).fillna("").to_dict("records"):
        where = {name: row[name] for name in ("model", "dataset", "method")}
        place = " · ".join(filter(None, where.values()))
        place += " (the paper's)" * bool(row["method"] == RAW and claim.source)
        why = f"{row['reason'].capitalize()}." if row.get("reason") else ""
        quoted = f"Published: {row['published']}." if row["published"] != claim.published else ""
        remarks = text(" ".join(filter(None, [why, row["note"], quoted])))
        remarks = re.sub(r"`([^`]+)`", r"<code>\1</code>", remarks)
        link = rows_link("", row["key"], **where) if own_run and row["evidence"] else ""
        lines.append(
            f"<li>{badge(row['verdict'])}<div>"
            + (f"<span><strong>{text(place)}</strong> {link}</span>" if place else "")
            + f"{_evidence(row)} <small>{remarks}</small></div></li>"
        )
    return f"<ul>{''.join(lines)}</ul>"


def _evidence(row: dict[str, str]) -> str:
    """Of several parts, each has a line with its own verdict."""
    parts = json.loads(row.get("parts") or "[]")
    if len(parts) < 2:
        return f"<span>{text(row['evidence'])}</span>"
    lines, rest = [], row["evidence"]
    for part in parts:
        measured, _, rest = rest.removeprefix(f"{part['part']}: ").partition("; ")
        lines.append(
            f"<span>{text(part['part'])}: {text(measured)}, <i>{part['verdict']}</i></span>"
        )
    return "".join(lines)
