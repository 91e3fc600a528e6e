"""The front page: each chapter's answer, beside one picture of every claim and model."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from icl_utils.evidence.rows import CALIBRATED, RAW
from icl_utils.evidence.verdicts import FAILS, HOLDS, INCONCLUSIVE, NOT_TESTED
from icl_utils.report import cards, markup, reference
from icl_utils.report.claims import keys_of, not_tested
from icl_utils.report.markup import text
from icl_utils.results import Results
from icl_utils.results.record import COLUMNS

# Each published claim, and its published result, for a reader who knows none of the papers' terms.
with Path(__file__).with_name("glosses.csv").open(encoding="utf-8") as _file:
    GLOSSES = {row["key"]: row for row in csv.DictReader(_file)}

_MEANINGS = {
    HOLDS: "shown true",
    FAILS: "shown false",
    INCONCLUSIVE: "too little data",
    NOT_TESTED: "not in this run",
}
_METHODS = {RAW: "by the paper's method", CALIBRATED: "after calibration"}
_CALIBRATION = (
    "Calibration is our addition. It takes away a model's bias towards one label. "
    "Where it changes a verdict, the paper's method is measuring that bias as well as learning."
)
_WORDED = 2  # models for which there is room to spell a verdict out


@dataclass
class Page:
    """A chapter, as the front page needs it."""

    chapter: str
    title: str
    results: Results | None = None
    failed: str = ""  # why it could not be shown
    figures: Mapping[str, str] = field(default_factory=dict)  # the anchor of each claim's figure
    drawn: Mapping[str, Any] = field(default_factory=dict)  # each figure, by the name of its files

    @property
    def address(self) -> str:
        return f"chapters/{quote(self.chapter)}.html"

    @property
    def answer(self) -> str:
        if self.results is None:
            return "The results could not be shown." if self.failed else "Chapter not run."
        return self.results.answer or "".join(self.results.findings[:1])

    @property
    def claims(self) -> pd.DataFrame:
        if self.results is not None:
            return self.results.claims
        rows = [not_tested(key, self.answer) for key in keys_of(self.chapter)]
        return pd.DataFrame(rows, columns=COLUMNS)


def scorecard(pages: Sequence[Page]) -> str:
    runs = [page.results for page in pages if page.results]
    pages = [page for page in pages if len(page.claims) or (page.results and page.answer)]
    models = list(dict.fromkeys(name for run in runs for name in run.models))
    claims = pd.concat([page.claims for page in pages] or [pd.DataFrame(columns=COLUMNS)])
    key = "".join(f"<span>{cards.badge(v)} {words}</span>" for v, words in _MEANINGS.items())
    if disagreements := _disagreements(pages):
        key += '<span>Two signs: <a href="#disagreements">the methods disagree</a></span>'
    shown = claims[["claim", "model", "dataset", "method", "verdict", "measured", "low", "high"]]
    shown = markup.with_intervals(shown.rename(columns={"measured": "value"}), ".2f")
    return markup.sample_banner({name for run in runs for name in run.samples}) + markup.block(
        f"<p class=icl-key>{key}</p>{_picture(pages, models)}"
        f"<p><small>A verdict links to its figure. {text(_made_by(runs))}</small></p>"
        + disagreements
        + markup.caption("Every claim, with our 95% intervals", claims, shown)
        + _reference(pages),
        "icl-front",
    )


def _picture(pages: Sequence[Page], models: list[str], linked: bool = True) -> str:
    heads = "".join(f"<th class=icl-model>{text(model)}</th>" for model in models or ["This run"])
    bodies = []
    for page in pages:
        claims = [
            _claim(page if linked else None, rows, models)
            for _, rows in page.claims.groupby("key", sort=False)
        ]
        state = "" if page.results or page.failed else cards.badge("not run")
        span = f"rowspan={len(claims) + 1}" if claims else f"colspan={len(models) + 3}"
        bodies.append(
            f'<tbody><tr><th class=icl-question {span}><a href="{page.address}">'
            f"{text(page.title)}</a><p>{state or text(page.answer)}</p></th></tr>"
            f"{''.join(claims)}</tbody>"
        )
    return (
        f'<div class="icl-picture{" icl-signs" * (len(models) > _WORDED)}"><table><thead><tr>'
        f"<th class=icl-question>Question</th><th class=icl-words>Claim</th>{heads}"
        f"<th class=icl-published>Published</th></tr></thead>{''.join(bodies)}</table></div>"
    )


def _claim(page: Page | None, rows: pd.DataFrame, models: list[str]) -> str:
    """A row of the picture. A verdict that compares models, or concerns none, spans them all."""
    claim, rows = rows.iloc[0], cards.headlines(rows)
    gloss = GLOSSES.get(claim.key, claim)
    if rows.model.isin(models).any():
        cells = [f"<td class=icl-model>{_cell(page, rows[rows.model == m])}</td>" for m in models]
    else:
        cells = [f"<td class=icl-model colspan={len(models) or 1}>{_cell(page, rows)}</td>"]
    return (
        f'<tr class=icl-claim><td class=icl-words title="{escape(claim.claim)}">'
        f"{text(gloss['claim'])}</td>{''.join(cells)}<td class=icl-published "
        f'title="{escape(claim.published)}">{text(gloss["published"])}</td></tr>'
    )


def _cell(page: Page | None, rows: pd.DataFrame) -> str:
    """Each different verdict once, the paper's method first."""
    tested = _papers_first(rows[rows.verdict != NOT_TESTED])
    badges = []
    for verdict, own in (tested if len(tested) else rows).groupby("verdict", sort=False):
        details = escape("\n".join(map(_detail, own.to_dict("records"))))
        if page is None:
            badges.append(f'<span title="{details}">{cards.badge(verdict)}</span>')
            continue
        card = cards.anchor(own.key.iloc[0])
        target = page.figures.get(card, card) if len(tested) else card
        badges.append(
            f'<a href="{page.address}#{target}" title="{details}">{cards.badge(verdict)}</a>'
        )
    link = ""
    if page and len(tested):
        link = cards.rows_link(page.address, tested.key.iloc[0], model=tested.model.iloc[0])
    shown = "".join(badges) or cards.badge(NOT_TESTED)
    return f"<div{' class=icl-signs' * (len(badges) > 1)}><span>{shown}</span>{link}</div>"


def _papers_first(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values("method", key=lambda methods: methods != RAW, kind="stable")


def _detail(row: dict[str, str]) -> str:
    place = ", ".join(filter(None, [row["model"], row["dataset"], row["method"]]))
    return " ".join(filter(None, [place and f"{place}:", row["evidence"], row["note"]]))


def _disagreements(pages: Sequence[Page]) -> str:
    """In words, wherever the methods or datasets give one model different verdicts."""
    lines, calibrated = [], False
    for page in pages:
        tested = page.claims[page.claims.verdict != NOT_TESTED]
        for key, claim in tested.groupby("key", sort=False):
            splits: dict[str, list[str]] = {}
            for model, rows in cards.headlines(claim).groupby("model", sort=False):
                if rows.verdict.nunique() > 1:
                    calibrated |= CALIBRATED in set(rows.method)
                    splits.setdefault(_split(_papers_first(rows)), []).append(model)
            if said := " ".join(f"For {_listed(who)}, this {how}." for how, who in splits.items()):
                words = GLOSSES.get(key, claim.iloc[0])["claim"]
                link = f'<a href="{page.address}#{cards.anchor(key)}">{text(words)}</a>'
                lines.append(f"<li>{link}. {text(said)}</li>")
    why = f"<p>{_CALIBRATION}</p>" * calibrated
    return (
        f"<h2 id=disagreements>Where the methods disagree</h2><ul>{''.join(lines)}</ul>{why}"
        * bool(lines)
    )


def _split(rows: pd.DataFrame) -> str:
    def how(row: dict[str, str]) -> str:
        method = _METHODS.get(row["method"], f"with {row['method']}")
        dataset = f"on {row['dataset']}" * (rows.dataset.nunique() > 1)
        return f"{method * (rows.method.nunique() > 1)} {dataset}".strip()

    ways = {v: map(how, own.to_dict("records")) for v, own in rows.groupby("verdict", sort=False)}
    return ", but ".join(f"{'is ' * (v == INCONCLUSIVE)}{v} {_listed([*ways[v]])}" for v in ways)


def _reference(pages: Sequence[Page]) -> str:
    theirs = [Page(p.chapter, p.title, run) for p in pages if (run := reference.run(p.chapter))]
    models = list(dict.fromkeys(m for p in theirs if p.results for m in p.results.models))
    return (
        "<details><summary>The same claims in the project's reference run, which has more data "
        "than a quick one</summary>"
        "<p>It also has other datasets and numbers of examples, so its verdict on the same model "
        "can differ.</p>"
        f"{_picture(theirs, models, linked=False)}</details>"
    ) * bool(theirs)


def _made_by(runs: Sequence[Results]) -> str:
    if not runs:
        return "No chapter of the five has been run."
    datasets = [name for found in runs for name in found.datasets]
    presets = [run["preset"] for found in runs for run in found.runs]
    return f"Made on {_listed(datasets)}, with preset {_listed(presets)}."


def _listed(names: list[str]) -> str:
    *first, last = dict.fromkeys(names or ["none"])
    return f"{', '.join(first)} and {last}" if first else last
