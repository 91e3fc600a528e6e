"""The chapter's figures, with the thesis's models drawn in grey for reference."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go

from icl_utils.longicl.answers import BASELINES
from icl_utils.longicl.benchmark import SCATTERED
from icl_utils.longicl.scores import chance, groups, of_models, position_table, published, wide
from icl_utils.report import figures
from icl_utils.report.figures import GREY, Chart

_PANEL = ["model", "dataset"]
_MEDIAN, _BEST = "published median", "published best"


def by_length(summary: pd.DataFrame, datasets: dict[str, dict[str, Any]]) -> Chart:
    """The thesis's figure 4.2. A model that does not count its tokens is plotted by rounds."""
    rows = _scored(summary, SCATTERED, "thesis")
    rows = rows[(rows["variant"] == SCATTERED) | ~rows["mode"].isin(BASELINES)]
    rows = rows.assign(series=rows["mode"].where(rows["variant"] == SCATTERED, "thesis's protocol"))
    x = "tokens" if rows["tokens"].notna().all() else "rounds"
    chart = figures.lines(
        rows,
        x,
        "series",
        title="Score against the length of the prompt",
        x_title="Prompt length (tokens)" if x == "tokens" else "Rounds",
        y_title="Accuracy or F1 (%)",
        panel=_PANEL,
    )
    for panel, ((_, dataset), ours) in zip(chart.panels, groups(rows, *_PANEL), strict=True):
        _draw_published(panel, dataset, x)
        panel.update_traces(line_dash="dash", selector=lambda line: line.name in BASELINES)
        if ours["mode"].isin(BASELINES).any():  # so an answer is one label, and can be guessed
            style = {"color": GREY, "dash": "dot"}
            panel.add_hline(chance(datasets[dataset]), line=style, name="chance", showlegend=True)
        panel.update_yaxes(range=[-2, 102])
        if x == "tokens":
            panel.update_xaxes(tickvals=None, rangemode="tozero")
    return chart


def _draw_published(panel: go.Figure, dataset: str, x: str) -> None:
    reference = published()
    for i, ((model,), line) in enumerate(
        groups(reference[reference["dataset"] == dataset], "model")
    ):
        panel.add_scatter(
            x=line[x].tolist(),
            y=line["value"].tolist(),
            mode="lines",
            line={"color": GREY, "width": 1},
            opacity=0.5,
            name="published models",
            legendgroup="published",
            showlegend=i == 0,
            hoverinfo="text",
            hovertext=[f"{model} (published): {value:g}" for value in line["value"]],
            zorder=-1,
        )


def by_dataset(summary: pd.DataFrame) -> Chart:
    """The thesis's figure 4.1: one round of each dataset, from the shortest to the longest."""
    rows = of_models(_scored(summary, SCATTERED))
    rows = rows[(rows["rounds"] == 1) & ~rows["capped"].astype(bool)]
    theirs = published().query("rounds == 1").groupby("dataset")["value"].agg(["median", "max"])
    theirs = theirs.set_axis([_MEDIAN, _BEST], axis=1).melt(var_name="mode", ignore_index=False)
    lengths = rows.groupby(_PANEL, as_index=False)["tokens"].mean()
    rows = pd.concat([rows, lengths.merge(theirs.reset_index(), on="dataset")], ignore_index=True)
    order = rows.groupby("dataset")["tokens"].transform("mean").sort_values(kind="stable").index
    chart = figures.bars(
        rows.loc[order],
        "dataset",
        "mode",
        title="Score with one round, by dataset",
        x_title="Dataset, shortest prompt first",
        y_title="Accuracy or F1 (%)",
        panel="model",
        grey=[_MEDIAN, _BEST],
    )
    for panel in chart.panels:
        panel.update_traces(opacity=0.45, selector={"name": _MEDIAN})
    return chart


def by_position(items: pd.DataFrame) -> Chart:
    """The thesis's figure 4.3."""
    chart = figures.lines(
        position_table(items),
        "position",
        "order",
        title="Accuracy by where a label's examples stand",
        x_title="Position in the demonstration (%)",
        y_title="Accuracy (%)",
        panel=_PANEL,
        dash="mode",
    )
    for panel in chart.panels:
        panel.update_xaxes(tickvals=list(range(0, 101, 20)), range=[0, 100])
    return chart


def _scored(summary: pd.DataFrame, *variants: str) -> pd.DataFrame:
    """The conditions that have a score: one that does not fit is left out, not drawn at zero."""
    rows = wide(summary)
    return rows[rows["variant"].isin(variants) & (rows["n"] > 0)]
