"""Plotly figures of summary rows (`value`, `low`, `high`), in one colour-blind-safe theme."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import cycle
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from IPython.display import HTML, display

from icl_utils.evidence.estimate import interval
from icl_utils.report import downloads, export, markup, show

# Okabe and Ito's colours, less black and yellow, which vanish on one background or the other.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8C7AE6", "#A6761D"]
GREY = "#8A8F98"
_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "star", "cross"]
_WIDEST_TITLE = 46  # characters
_DASHES = ["solid", "dash", "dashdot", "longdash"]
_AXIS = {
    "gridcolor": "rgba(138,143,152,0.2)",
    "zerolinecolor": "rgba(138,143,152,0.5)",
    "automargin": True,
    "title": {"standoff": 8},
}
_CONFIG = {"responsive": True, "displaylogo": False, "displayModeBar": False}
THEME = go.layout.Template(
    layout={
        "colorway": COLOURS,
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#6B7280"},
        "title": {"x": 0, "xref": "paper", "font": {"size": 13}},
        "margin": {"l": 50, "r": 12, "t": 34, "b": 44},
        "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom", "x": 0},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


@dataclass
class Chart:
    """Panels under one title, with the table behind them. A notebook shows it as it is."""

    title: str
    panels: list[go.Figure]
    table: pd.DataFrame

    def show(self) -> None:
        if self.table.empty or not self.panels:
            return show.notice(f"{self.title}: this run has nothing to show here.")
        panels = self._styled()
        about = {"name": downloads.file_name(self.title, self.table), "figure": self._whole(panels)}
        display(HTML(markup.block(markup.caption(self.title, self.table))), metadata={"icl": about})
        for panel, spec in zip(self.panels, panels, strict=True):
            # JupyterLab draws the first form. In the book, page.js draws the second when near.
            box = f'<div class="plotly-graph-div" style="height:{panel.layout.height}px"></div>'
            page = box + markup.data(spec | {"config": _CONFIG})
            # There, a responsive figure that is drawn out of view gets no height.
            config = _CONFIG | {"responsive": False}
            bundle = {
                "application/vnd.plotly.v1+json": spec | {"config": config},
                "text/html": markup.block(page, "icl-panel"),
            }
            display(bundle, raw=True)

    _ipython_display_ = show

    def figure(self) -> go.Figure:
        """All the panels as one figure on white, to change or to save with `write_image`."""
        return go.Figure(self._whole(self._styled()))

    def _styled(self) -> list[export.Spec]:
        for panel in self.panels:
            # With a drag mode, a swipe would zoom the figure and not scroll the page.
            panel.update_layout(template=THEME, height=panel.layout.height or 380, dragmode=False)
            panel.update_xaxes(fixedrange=True).update_yaxes(fixedrange=True)
        return [json.loads(panel.to_json()) for panel in self.panels]

    def _whole(self, panels: list[export.Spec]) -> export.Spec:
        title = textwrap.wrap(self.title, export.width(len(panels)) // 10)
        source = " · ".join(downloads.source(self.table))
        title += textwrap.wrap(markup.calibration_note(self.table), export.width(len(panels)) // 10)
        return export.whole(list(map(label, title)), label(source), panels)


def label(value: Any) -> str:
    """Text for a figure, which plotly will read neither as markup nor as maths."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    plain = escape(str(value), quote=False).replace("$", "&#36;").replace("%{", "%&#123;")
    return plain.replace("τ_g", "τ<sub>g</sub>")


def lines(
    rows: pd.DataFrame,
    x: str,
    series: str,
    *,
    title: str,
    x_title: str,
    y_title: str,
    panel: str | Sequence[str] = (),
    dash: str | None = None,
    grey: Sequence[str] = ("chance",),
    log_x: bool = False,
) -> Chart:
    """A line with intervals for each `series`. Those named in `grey` are reference lines."""
    figures = []
    for figure, part, styles in _panels(rows, panel, series, grey, x_title, y_title):
        dashes = dict(zip(rows[dash].unique(), cycle(_DASHES))) if dash else {}
        for names, line in part.groupby([series, dash] if dash else [series], sort=False):
            line = line.sort_values(x)
            colour, symbol = styles[names[0]]
            reference = names[0] in grey
            figure.add_scatter(
                x=line[x].tolist(),
                mode="lines" if reference and len(line) > 1 else "lines+markers",
                line={"color": colour, "dash": "dot" if reference else dashes.get(names[-1])},
                marker={"symbol": symbol, "size": 7},
                **_values(line, ", ".join(map(label, names)), x, None if reference else colour),
            )
        ticks = sorted(part[x].dropna().unique().tolist())
        figure.update_xaxes(
            type="log" if log_x else None, tickvals=ticks if len(ticks) < 10 else None
        )
        figures.append(figure)
    return Chart(title, figures, rows)


def bars(
    rows: pd.DataFrame,
    x: str,
    series: str,
    *,
    title: str,
    x_title: str,
    y_title: str,
    panel: str | Sequence[str] = (),
    grey: Sequence[str] = (),
    chance: str = "chance",
) -> Chart:
    """Grouped bars with intervals. The series named by `chance` is drawn as a line."""
    figures = []
    for figure, part, styles in _panels(rows, panel, series, [*grey, chance], x_title, y_title):
        for name, group in part.groupby(series, sort=False):
            if name == chance:
                level = group["value"].mean()
                style = {"color": GREY, "dash": "dot"}
                figure.add_hline(level, line=style, name=label(name), showlegend=True)
                continue
            figure.add_bar(
                x=[label(value) for value in group[x]],
                marker_color=styles[name][0],
                **_values(group, label(name), x, GREY),
            )
        # On several lines, long names need not be slanted.
        ticks = {label(v): _wrapped(v) for v in part.loc[part[series] != chance, x]}
        figure.update_xaxes(type="category")
        if len(ticks) < 10:
            figure.update_xaxes(tickvals=list(ticks), ticktext=list(ticks.values()))
        figures.append(figure)
    return Chart(title, figures, rows)


def _wrapped(value: Any) -> str:
    words = textwrap.wrap(str(value), 12, break_long_words=False, break_on_hyphens=False)
    return "<br>".join(map(label, words)) if len(words) > 1 else label(value)


def _panels(
    rows: pd.DataFrame,
    panel: str | Sequence[str],
    series: str,
    grey: Sequence[str],
    x_title: str,
    y_title: str,
) -> Iterator[tuple[go.Figure, pd.DataFrame, dict[Any, tuple[str, str]]]]:
    """An empty figure and its rows for each panel, with styles that are the same in all."""
    if rows.empty:
        return
    coloured = [name for name in rows[series].unique() if name not in grey]
    styles = dict(zip(coloured, zip(cycle(COLOURS), cycle(_SYMBOLS)), strict=False))
    styles |= dict(zip(grey, zip(cycle([GREY]), cycle(_SYMBOLS)), strict=False))
    columns = [panel] if isinstance(panel, str) else list(panel)
    numbers = rows.reindex(columns=["value", "low", "high"]).astype(float).fillna(0).to_numpy()
    span = [1.04 * min(numbers.min(), 0), 1.04 * max(numbers.max(), 0) if numbers.any() else 1]
    for names, part in rows.groupby(columns, sort=False) if columns else [((), rows)]:
        layout = {
            **_heading([label(name) for name in names if name != ""]),
            "xaxis": {"title": {"text": label(x_title)}},
            "yaxis": {"title": {"text": label(y_title)}, "range": span},
            "showlegend": True,
            "meta": dict(zip(columns, map(str, names), strict=True)),  # for the page's filters
            "height": 340 + 10 * part[series].nunique(),
        }
        yield go.Figure(layout=layout), part, styles


def _heading(names: list[str]) -> dict[str, Any]:
    """A panel may have half of the page, and plotly would cut off a title that is wider."""
    if len(title := " · ".join(names)) <= _WIDEST_TITLE or len(names) < 2:
        return {"title": {"text": title}}
    half = len(names) - 1 if len(" · ".join(names[:-1])) <= _WIDEST_TITLE else 1
    two_lines = "<br>".join(map(" · ".join, (names[:half], names[half:])))
    return {"title": {"text": two_lines}, "margin": {"t": 56}}


def _values(rows: pd.DataFrame, name: str, x: str, bar_colour: str | None) -> dict[str, Any]:
    numbers = rows.reindex(columns=["value", "low", "high"]).astype(float)
    value, low, high = (numbers[column] for column in numbers)
    errors = {
        "array": (high - value).tolist(),
        "arrayminus": (value - low).tolist(),
        "color": bar_colour,
        "thickness": 1.2,
        "width": 3,
    }
    spec = ".1f" if numbers.abs().max(axis=None) >= 10 else ".3g"
    return {
        "name": name,
        "y": value.tolist(),
        "error_y": errors if bar_colour else None,
        "hoverinfo": "text",
        "hovertext": [
            f"{name}, {label(at)}: {interval(value, low, high, spec)}"
            for at, value, low, high in zip(rows[x], *(numbers[c] for c in numbers), strict=True)
        ],
    }
