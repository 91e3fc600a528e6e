"""The front page: each chapter's answer, beside one picture of every claim and model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any
from urllib.parse import quote, urlencode

import pandas as pd

from icl_utils.evidence.estimate import PERCENT, Estimate
from icl_utils.evidence.verdicts import FAILS, HOLDS, INCONCLUSIVE, NOT_TESTED, survive_holm
from icl_utils.report import cards, markup, reference
from icl_utils.report.claims import CLAIMS, gloss, keys_of, not_tested
from icl_utils.report.markup import text
from icl_utils.results import Results
from icl_utils.results.record import by_the_paper, completed

_MEANINGS = {
    HOLDS: "shown true",
    FAILS: "shown false",
    INCONCLUSIVE: "not shown either way",
    NOT_TESTED: "not in this run",
}
_STUDIES = (
    'Three <a href="background.html">studies</a> of how models learn from examples in a prompt, '
    'run again, with a <a href="evidence.html">verdict</a> on each of their claims.'
)
_OWN = (
    'What this project\'s chapters found, with a <a href="evidence.html">verdict</a> on each claim.'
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
        return completed(pd.DataFrame(not_tested(k, self.answer) for k in keys_of(self.chapter)))


def scorecard(pages: Sequence[Page]) -> str:
    runs = [page.results for page in pages if page.results]
    pages = [page for page in pages if len(page.claims) or page.results or page.failed]
    models = list(dict.fromkeys(name for run in runs for name in run.models))
    tables = {page.chapter: page.claims for page in pages} or {"": completed(pd.DataFrame())}
    claims = (
        pd.concat(tables, names=["chapter", None]).reset_index("chapter").reset_index(drop=True)
    )
    tests = claims[claims.headline & claims.verdict.ne(NOT_TESTED)]
    claims["holm"] = claims.index.isin(tests.index[survive_holm(tests.p.to_numpy(float))])
    key = "".join(f"<span>{cards.badge(v)} {words}</span>" for v, words in _MEANINGS.items())
    if not by_the_paper(claims).headline.all():
        key += "<label><input type=checkbox id=icl-paper> Show the papers' own methods</label>"
    said = [cards.how_many(claims.loc[tests.index]) * bool(len(tests)), _made_by(runs)]
    said.insert(
        1, "A chapter's page makes fewer, and may keep more." * (tests.chapter.nunique() > 1)
    )
    said.append(markup.calibration_note(tests[["method"]]))
    shown = claims[["claim", "model", "dataset", "method", "verdict", "measured", "low", "high"]]
    shown = markup.with_intervals(shown.rename(columns={"measured": "value"}), ".2f")
    return markup.sample_banner({name for run in runs for name in run.samples}) + markup.block(
        f"<p>{_STUDIES if claims.key.isin(CLAIMS).any() else _OWN}</p>"
        f"<p class=icl-key>{key}</p>{_picture(pages, claims, models)}"
        f"<p><small>A verdict links to its figure. {text(' '.join(filter(None, said)))}</small></p>"
        + _disagreements(pages)
        + markup.caption("Every claim, with our 95% intervals", claims, shown)
        + _reference(pages),
        "icl-front",
    )


def _picture(
    pages: Sequence[Page], claims: pd.DataFrame, models: list[str], linked: bool = True
) -> str:
    heads = "".join(f"<th class=icl-model>{text(model)}</th>" for model in models or ["This run"])
    bodies, published = [], "Published" * bool(claims.key.isin(CLAIMS).any())
    for page in pages:
        own = claims[claims.chapter == page.chapter].groupby("key", sort=False)
        lines = [_claim(page if linked else None, rows, models) for _, rows in own]
        state = "" if page.results or page.failed else cards.badge("not run")
        span = f"rowspan={len(lines) + 1}" if lines else f"colspan={len(models) + 3}"
        bodies.append(
            f'<tbody><tr><th class=icl-question {span}><a href="{page.address}">'
            f"{text(page.title)}</a><p>{state or text(page.answer)}</p>"
            f"{_main_result(page) * linked}</th></tr>{''.join(lines)}</tbody>"
        )
    return (
        f'<div class="icl-picture{" icl-signs" * (len(models) > _WORDED)}"><table><thead><tr>'
        f"<th class=icl-question>Question</th><th class=icl-words>Claim</th>{heads}"
        f"<th class=icl-published>{published}</th></tr></thead>{''.join(bodies)}</table></div>"
    )


def _main_result(page: Page) -> str:
    """A small figure of what the answer rests on: one claim's interval for each model."""
    claims = page.claims.dropna(subset=["low", "high"])
    rows = claims[claims.headline & claims.key.isin(page.results.rests_on if page.results else ())]
    if rows.empty:
        return ""
    rows = rows[rows.key == rows.key.iloc[0]]
    least, most = min(rows.low.min(), 0), max(rows.high.max(), 0)

    def x(value: float) -> float:
        return round(125 + 105 * (value - least) / (most - least or 1), 1)

    marks = [f'<path class="icl-zero" d="M{x(0)} 0v{13 * len(rows)}"/>']
    for n, row in enumerate(rows.itertuples()):
        y, value = 13 * n + 7, f"{Estimate(row.measured):{'.1f' if row.unit == PERCENT else '.3g'}}"
        marks.append(
            f'<text y="{y + 3}">{escape(row.model[-22:])}</text><g class="icl-bar">'
            f'<path d="M{x(row.low)} {y}H{x(row.high)}"/><circle cx="{x(row.measured)}" cy="{y}" '
            f'r="2"/></g><text x="270" y="{y + 3}" text-anchor="end">{value}</text>'
        )
    about = rows.test.iloc[0].partition(", given that")[0]
    return (
        f'<svg class="icl-main" role="img" viewBox="0 0 270 {13 * len(rows)}">{"".join(marks)}'
        f"</svg><p class=icl-about>Test: {text(about)}. Bars are 95% intervals; dashes mark 0.</p>"
    )


def _claim(page: Page | None, rows: pd.DataFrame, models: list[str]) -> str:
    """A row of the picture. A verdict that compares models, or concerns none, spans them all."""
    claim = rows.iloc[0]
    if len(others := rows[~rows.model.isin([*models, ""]) & rows.verdict.ne(NOT_TESTED)]):
        each = others.groupby("model", sort=False)
        inner = "".join(f"{_cell(page, own)}<small>{text(who)}</small>" for who, own in each)
        cells = [f"<td class=icl-model colspan={len(models) or 1}>{inner}</td>"]
    elif rows.model.isin(models).any():
        signs = {escape(m): _cell(page, rows[rows.model == m]) for m in models}
        cells = [f'<td class=icl-model data-model="{m}">{sign}</td>' for m, sign in signs.items()]
    else:
        cells = [f"<td class=icl-model colspan={len(models) or 1}>{_cell(page, rows)}</td>"]
    published = CLAIMS.get(claim.key, {}).get("published_gloss", claim.published)
    return (
        f'<tr class=icl-claim><td class=icl-words title="{escape(claim.claim)}">'
        f"{text(gloss(claim.key))}</td>{''.join(cells)}<td class=icl-published "
        f'title="{escape(claim.published)}">{text(published)}</td></tr>'
    )


def _cell(page: Page | None, rows: pd.DataFrame) -> str:
    """The primary method's verdict, and the paper's for when the reader asks for that."""
    if rows.empty:
        return f"<div><span>{cards.badge(NOT_TESTED)}</span></div>"
    ours, theirs = rows[rows.headline].iloc[0], by_the_paper(rows).iloc[0]
    signs = {"": ours} if theirs.headline else {"icl-primary": ours, "icl-paper": theirs}
    inner = "".join(
        f'<span class="{kind}">{_sign(page, row)}</span>' for kind, row in signs.items()
    )
    if page and ours.verdict != NOT_TESTED:
        inner += cards.rows_link(page.address, ours.key, model=ours.model)
    return f"<div>{inner}</div>"


def _sign(page: Page | None, row: pd.Series) -> str:
    place = ", ".join(filter(None, [row.model, row.dataset, row.method]))
    details = escape(" ".join(filter(None, [place and f"{place}:", row.evidence, row.note])))
    if page is None:
        return f'<span title="{details}">{cards.badge(row.verdict)}</span>'
    card = cards.anchor(row.key)
    target = card if row.verdict == NOT_TESTED else page.figures.get(card, card)
    badge = cards.badge(row.verdict, bool(row.holm))
    address = f"{page.address}?{urlencode({'model': row.model})}#{target}"
    return f'<a href="{address}" title="{details}">{badge}</a>'


def _disagreements(pages: Sequence[Page]) -> str:
    """In words, wherever the paper's method gives another verdict than the primary one."""
    lines = []
    for page in pages:
        ours = page.claims[page.claims.headline]
        both = ours.merge(by_the_paper(page.claims), on=["key", "model"], suffixes=("", "_paper"))
        for key, claim in both[both.verdict != both.verdict_paper].groupby("key", sort=False):
            said = " ".join(
                f"For {_listed([*rows.model])}: {theirs} by the paper's method, {own} by “{way}”."
                for (theirs, own, way), rows in claim.groupby(
                    ["verdict_paper", "verdict", "method"], sort=False
                )
            )
            link = f'<a href="{page.address}#{cards.anchor(str(key))}">{text(gloss(str(key)))}</a>'
            lines.append(f"<li>{link}. {text(said)}</li>")
    heading = "<h2 id=disagreements>Where the paper's method differs</h2>"
    return f"{heading}<ul>{''.join(lines)}</ul>" * bool(lines)


def _reference(pages: Sequence[Page]) -> str:
    theirs = [Page(p.chapter, p.title, run) for p in pages if (run := reference.run(p.chapter))]
    models = list(dict.fromkeys(m for p in theirs if p.results for m in p.results.models))
    if not theirs:
        return ""
    claims = pd.concat([p.claims.assign(chapter=p.chapter) for p in theirs], ignore_index=True)
    return (
        "<details><summary>The same claims in the project's reference run, which has more data "
        "than a quick one</summary>"
        "<p>It also has other datasets and numbers of examples, so its verdict on the same model "
        "can differ.</p>"
        f"{_picture(theirs, claims, models, linked=False)}</details>"
    )


def _made_by(runs: Sequence[Results]) -> str:
    if not runs:
        return "No chapter has been run."
    datasets = [name for found in runs for name in found.datasets]
    presets = [run["preset"] for found in runs for run in found.runs]
    return f"Made {f'on {_listed(datasets)}, ' * bool(datasets)}with preset {_listed(presets)}."


def _listed(names: list[str]) -> str:
    *first, last = dict.fromkeys(names or [""])
    return f"{', '.join(first)} and {last}" if first else last
