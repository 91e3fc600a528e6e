"""The paper's figures 3 to 9, and our sweep over the altered share of the vocabulary."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from icl_utils.hypotheses.curves import Curves, Panel
from icl_utils.hypotheses.mappings import HIGHER_ORDER, NATURAL, MappingScores, eight_bins
from icl_utils.report import figures, stats
from icl_utils.report.figures import Chart

_SCORE = "Macro-F1 (%)"
_PANEL = ["model", "dataset", "method"]
_RINGS_A_DATASET = 2
_lines = partial(figures.lines, y_title=_SCORE)
_bars = partial(figures.bars, y_title=_SCORE)


def by_length(panels: Sequence[Panel], settings: Sequence[str], title: str) -> Chart:
    rows = pd.DataFrame(row for p in panels for row in p.rows(settings, p.lengths(settings[0])))
    x_title = "Examples in the demonstration, L"
    return _lines(rows, "length", "setting", title=title, x_title=x_title, panel=_PANEL, log_x=True)


def by_model(curves: Curves, settings: Sequence[str]) -> Chart:
    panels, length = curves.by_model()
    rows = pd.DataFrame(row for p in panels if length for row in p.rows(settings, [length]))
    title = f"Score by model at L = {length}" if length else "Score by model"
    return _bars(rows, "model", "setting", title=title, x_title="Model", panel=_PANEL[1:])


def controls(curves: Curves) -> Chart:
    settings = ["ordinary", "RA", "random labels", "flipped labels"]
    rows = pd.DataFrame(
        row for p in curves.panels for row in p.rows(settings, p.lengths(*settings))
    )
    title = "True, altered, random and flipped labels"
    return _bars(rows, "method", "setting", title=title, x_title="Method", panel=_PANEL[:2])


def by_share(curves: Curves) -> Chart:
    summary = pd.DataFrame(curves.summary).reindex(
        columns=[*_PANEL, "setting", "share", "value", "low", "high", "n"]
    )
    rows = summary[summary.share.notna()].assign(share=lambda table: 100 * table.share)
    chance = summary[summary.setting == "chance"].drop(columns=["method", "share"])
    chance = rows[[*_PANEL, "share"]].drop_duplicates().merge(chance)
    return _lines(
        pd.concat([rows, chance]),
        "share",
        "setting",
        title="Score by the share of the vocabulary that h alters (our addition)",
        x_title="Tokens altered (%)",
        panel=_PANEL,
    )


def ra_by_tau_g(mappings: Sequence[MappingScores]) -> Chart:
    """Figure 6, with the mappings themselves behind the bins."""
    panels, tables = [], []
    for scores in mappings:
        for method, both in scores.beside_icl("RA"):
            bins = eight_bins(both).assign(**scores.where | {"method": method})
            panels.append(_binned(bins, both, scores.chance))
            tables.append(bins)
    table = pd.concat(tables) if tables else pd.DataFrame()
    return Chart("RA against τ_g on the same mappings, in up to eight bins", panels, table)


def _binned(bins: pd.DataFrame, both: pd.DataFrame, chance: float) -> go.Figure:
    rows = bins.assign(low=bins.value - bins.sd, high=bins.value + bins.sd, series="bin mean ± sd")
    x_title = "τ_g macro-F1 (%)"
    chart = _lines(rows.round(1), "tau_g", "series", title="", x_title=x_title, panel=_PANEL)
    figure = chart.panels[0]
    figure.add_scatter(
        x=both.icl.tolist(),
        y=both.other.tolist(),
        mode="markers",
        name="one mapping",
        marker={"color": figures.GREY, "size": 5, "opacity": 0.5},
        hovertext=[figures.label(mapping) for mapping in both.index],
        hoverinfo="text",
    )
    figure.add_hline(
        chance, line={"color": figures.GREY, "dash": "dot"}, name="chance", showlegend=True
    )
    figure.update_xaxes(tickvals=None)
    return figure.update_yaxes(title_text="RA macro-F1 (%)", range=[0, 104])


def by_kind(mappings: Sequence[MappingScores]) -> Chart:
    rows = []
    for scores in mappings:
        for kind in ("random", *NATURAL):
            if len(found := scores.of(kind=kind).score):
                mean = stats.independent_mean(found).row()
                rows.append(scores.where | {"kind": kind, "setting": "τ_g-ICL"} | mean)
        rows.append(scores.where | {"setting": "chance", "value": scores.chance})
    title = "τ_g by kind of mapping"
    return _bars(pd.DataFrame(rows), "kind", "setting", title=title, x_title="g", panel=_PANEL[:2])


def by_order(mappings: Sequence[MappingScores]) -> Chart:
    rows = []
    for scores in mappings:
        random = scores.random_beside(HIGHER_ORDER).mean()
        for order, found in scores.of(kind=HIGHER_ORDER).groupby("order"):
            row = scores.where | {"order": order}
            rows.append(row | {"kind": "synonym"} | stats.independent_mean(found.score).row())
            rows.append(row | {"kind": "random mappings", "value": random})
            rows.append(row | {"kind": "chance", "value": scores.chance})
    return _lines(
        pd.DataFrame(rows),
        "order",
        "kind",
        title="τ_g by synonym order",
        x_title="Steps from the label, m",
        panel=_PANEL[:2],
        grey=["chance"],
    )


def word_rings(table: pd.DataFrame) -> Chart:
    """Figure 7 for the first labels of each dataset. The table holds every label and model."""
    panels = {}
    for _, rows in table[table.words != ""].groupby("dataset", sort=False) if len(table) else ():
        rows = rows[rows.model == rows.model.iloc[0]]
        for label in rows.label.unique()[:_RINGS_A_DATASET]:
            panels[label] = _rings(label, rows[rows.label == label])
    return Chart("Synonyms of each order, on a ring around their label", [*panels.values()], table)


def _rings(label: str, rows: pd.DataFrame) -> go.Figure:
    figure = go.Figure()
    figure.add_annotation(x=0, y=0, text=f"<b>{figures.label(label)}</b>", showarrow=False)
    taken = [-0.3j]  # words stand above their points, and the label is centred on its own
    for order, joined in zip(rows.order, rows.words, strict=True):
        words, radius = joined.split(", "), order + 1
        colour = figures.COLOURS[(order - 1) % len(figures.COLOURS)]
        for _ in words:
            taken.append(_clearest(radius, taken))
        box = {"x0": -radius, "x1": radius, "y0": -radius, "y1": radius}
        figure.add_shape(type="circle", line_color=colour, opacity=0.3, **box)
        figure.add_scatter(
            x=[place.real for place in taken[-len(words) :]],
            y=[place.imag for place in taken[-len(words) :]],
            text=[figures.label(word) for word in words],
            mode="markers+text",
            textposition="top center",
            textfont_size=11,
            marker={"color": colour, "size": 6},
            name=f"m = {order}",
            hoverinfo="text+name",
            cliponaxis=False,
        )
    reach = rows.order.max() + 1.7
    axis = {"visible": False, "range": [-reach, reach]}
    margin = {"l": 8, "r": 8, "t": 8, "b": 30}
    return figure.update_layout(xaxis=axis, yaxis=axis, height=500, margin=margin)


def _clearest(radius: float, taken: list[complex]) -> complex:
    """The point of a ring that is furthest from every word so far. Words are wide and low."""
    places = radius * np.exp(2j * np.pi * np.arange(120) / 120)
    gaps = places[:, None] - np.array(taken)
    return complex(places[np.maximum(abs(gaps.real) / 6, abs(gaps.imag)).min(axis=1).argmax()])
