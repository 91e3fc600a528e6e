"""The tests of the paper's claims. Each function gives the rows of one chapter's claims.csv."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from icl_utils.hypotheses.curves import Curves, Panel, shared_length
from icl_utils.hypotheses.mappings import HIGHER_ORDER, ICL, LINEAR, NATURAL, MappingScores
from icl_utils.hypotheses.published import published
from icl_utils.report import stats
from icl_utils.report.claims import Check, not_tested, verdict

Rows = Iterator[dict[str, Any]]

MARGIN = 5  # points of macro-F1
UNCORRELATED = 0.2


def h1(curves: Curves) -> Rows:
    for panel in curves.panels:
        yield from _ra_is_learned(panel)
    yield from _size_helps(curves)


def h2(curves: Curves, mappings: Sequence[MappingScores]) -> Rows:
    for panel in curves.panels:
        yield from _pa_is_not_learned(panel)
    for scores in mappings:
        yield from _linear_differs(scores)


def h3(mappings: Sequence[MappingScores]) -> Rows:
    for scores in mappings:
        for method, both in scores.beside_icl("RA"):
            r = Check("Pearson r", stats.correlation(both.icl, both.other), above=0, spec=".2f")
            yield verdict("ra_follows_tau_g", r, **scores.where | {"method": method})
        yield _natural_beats_random(scores)
        yield _higher_orders(scores)


def _ra_is_learned(panel: Panel) -> Rows:
    lengths = panel.lengths("RA", "ordinary")
    if not lengths:
        return
    ra, top = panel.scores["RA"], lengths[-1]
    above = Check(f"RA − chance at L = {top}", ra[top] - panel.chance, above=0)
    yield verdict("ra_above_chance", above, **panel.where)
    if len(lengths) > 1:
        slope = stats.slope(np.log2(lengths), [ra[length] for length in lengths])
        yield verdict(
            "ra_improves", Check("Gain for each doubling of L", slope, above=0), **panel.where
        )
    else:
        yield not_tested("ra_improves", "It needs two or more lengths.", **panel.where)
    if panel.dataset == "CR":
        yield not_tested("ra_matches_icl", "The paper does not claim this of CR.", **panel.where)
        return
    gap = ra[top] - panel.scores["ordinary"][top]
    near = Check(f"RA − ordinary ICL at L = {top}", gap, above=-MARGIN, below=MARGIN)
    yield verdict("ra_matches_icl", near, unless=_no_learning(panel, top), **panel.where)


def _size_helps(curves: Curves) -> Rows:
    groups = defaultdict(list)
    for panel in curves.panels:
        if curves.sizes[panel.model]:
            groups[panel.dataset, panel.method].append(panel)
    rows = []
    for (dataset, method), panels in groups.items():
        small, large = (pick(panels, key=lambda p: curves.sizes[p.model]) for pick in (min, max))
        at = shared_length([small, large], "ordinary", "RA")
        if small is not large and at:
            gains = {s: large.scores[s][at] - small.scores[s][at] for s in ("ordinary", "RA")}
            checks = [Check(f"Gain in {s} at L = {at}", gain, above=0) for s, gain in gains.items()]
            model = f"{large.model} − {small.model}"
            rows.append(verdict("size_helps", *checks, model=model, dataset=dataset, method=method))
    reason = "It needs two local models of different sizes, run at the same L."
    yield from rows or [not_tested("size_helps", reason)]


def _pa_is_not_learned(panel: Panel) -> Rows:
    lengths = panel.lengths("PA", "RA", "regression")
    if not lengths:
        return
    top = lengths[-1]
    pa, ra, regression = (panel.scores[s][top] for s in ("PA", "RA", "regression"))
    near = Check(f"PA − chance at L = {top}", pa - panel.chance, below=MARGIN)
    yield verdict("pa_near_chance", near, unless=_no_learning(panel, top), **panel.where)
    yield verdict("pa_below_ra", Check(f"RA − PA at L = {top}", ra - pa, above=0), **panel.where)
    yield verdict(
        "regression_learns_pa",
        Check(f"Regression − chance at L = {top}", regression - panel.chance, above=0),
        Check("regression − PA", regression - pa, above=0),
        **panel.where,
    )


def _no_learning(panel: Panel, length: int) -> str:
    if panel.beats_chance("ordinary", length):
        return ""
    return "Ordinary ICL does not clearly beat chance here, so this comparison shows nothing."


def _linear_differs(scores: MappingScores) -> Rows:
    linear, icl, r = (published(scores.dataset, name) for name in (LINEAR, ICL, "pearson"))
    for _, both in scores.beside_icl(LINEAR):
        gap = stats.independent_mean(both.other - both.icl, percent=False)
        spread = " (sd {other:.1f} against {icl:.1f})".format(**both.std()) if len(both) > 1 else ""
        yield verdict(
            "linear_beats_icl",
            Check(f"{LINEAR} − {ICL}{spread}", gap, above=0),
            published=linear and f"{linear} against {icl} (LLaMA2-70B)",
            **scores.where,
        )
        found = stats.correlation(both.icl, both.other)
        yield verdict(
            "linear_uncorrelated",
            Check("Pearson r", found, above=-UNCORRELATED, below=UNCORRELATED, spec=".2f"),
            published=r and f"Pearson {r} (LLaMA2-70B)",
            **scores.where,
        )


def _natural_beats_random(scores: MappingScores) -> dict[str, Any]:
    key = "natural_beats_random"
    if not any(len(scores.of(kind=kind)) for kind in NATURAL):
        return not_tested(key, "No natural mapping was run for these labels.", **scores.where)
    checks = [Check(f"{k} − random", scores.against_random(k), above=0) for k in NATURAL]
    theirs = {kind: published(scores.dataset, kind) for kind in ("random", *NATURAL)}
    text = "; ".join(f"{kind} {value}" for kind, value in theirs.items() if value)
    return verdict(key, *checks, published=text and f"{text} (LLaMA2-70B)", **scores.where)


def _higher_orders(scores: MappingScores) -> dict[str, Any]:
    key, rows = "higher_order_synonyms", scores.of(kind=HIGHER_ORDER)
    if rows.order.nunique() < 2:
        return not_tested(key, "It needs synonyms of two or more orders.", **scores.where)
    top = rows.order.max()
    learned = stats.independent_mean(rows.score[rows.order == top]) - scores.chance
    return verdict(
        key,
        Check(f"Order {top:.0f} − chance", learned, above=0),
        Check(
            "Pearson r with order", stats.correlation(rows.order, rows.score), below=0, spec=".2f"
        ),
        **scores.where,
    )
