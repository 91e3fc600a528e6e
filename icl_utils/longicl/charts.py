"""The chapter's figures, with the thesis's models drawn in grey for reference."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from icl_utils.evidence import stats
from icl_utils.fewshot.baselines import BASELINES
from icl_utils.longicl.benchmark import SCATTERED
from icl_utils.longicl.scores import answered, groups, of_models, published, scored
from icl_utils.report import figures
from icl_utils.report.figures import GREY, Chart

_PANEL = ["model", "dataset"]
_MEDIAN, _BEST, _TRAINED = "published median", "published best", "best supervised (published)"
_MOST_BARS = 20  # labels, beyond which their intervals would hide them
_Datasets = Mapping[str, Mapping[str, Any]]


def by_length(summary: pd.DataFrame, datasets: _Datasets) -> Chart:
    """The thesis's figure 4.2. A model that does not count its tokens is plotted by rounds."""
    rows = scored(summary, SCATTERED, "thesis")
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
        _draw_published(panel, datasets[dataset].get("known_as"), x)
        panel.update_traces(line_dash="dash", selector=lambda line: line.name in BASELINES)
        if ours["mode"].isin(BASELINES).any():  # so an answer is one label, and can be guessed
            style = {"color": GREY, "dash": "dot"}
            labels = sum(train > 0 for train, _ in datasets[dataset]["counts"].values())
            panel.add_hline(100 / labels, line=style, name="chance", showlegend=True)
        panel.update_yaxes(range=[-2, 102])
        if x == "tokens":
            panel.update_xaxes(tickvals=None, rangemode="tozero")
    return chart


def _draw_published(panel: go.Figure, known_as: str | None, x: str) -> None:
    reference, trained = published(), published("supervised")
    for value in trained["value"][trained["dataset"] == known_as]:
        panel.add_hline(
            value, line={"color": GREY, "dash": "longdash"}, name=_TRAINED, showlegend=True
        )
    for i, ((model,), line) in enumerate(
        groups(reference[reference["dataset"] == known_as], "model")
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


def by_dataset(summary: pd.DataFrame, datasets: _Datasets) -> Chart:
    """The thesis's figure 4.1: one round of each dataset, from the shortest to the longest."""
    rows = of_models(scored(summary, SCATTERED))
    rows = rows[(rows["rounds"] == 1) & ~rows["capped"].astype(bool)]
    theirs = published().query("rounds == 1").groupby("dataset")["value"].agg(["median", "max"])
    theirs = theirs.set_axis([_MEDIAN, _BEST], axis=1).melt(var_name="mode", ignore_index=False)
    lengths = rows.groupby(_PANEL, as_index=False)["tokens"].mean()
    known = {name: data.get("known_as") for name, data in datasets.items()}
    keys = pd.Series([known.get(name, name) for name in lengths["dataset"]], dtype=object)
    theirs = lengths.assign(key=keys).join(theirs, on="key", how="inner").drop(columns="key")
    rows = pd.concat([rows, theirs], ignore_index=True)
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
    """The thesis's figure 4.3: a point for each label, by its place among the groups.

    Each repeat has another label in that place. A scattered point is of the same labels.
    """
    table = []
    for (model, dataset, mode, _), run in groups(of_models(items), *_PANEL, "mode", "rounds"):
        run, label = answered(run), ["demonstration", "gold"]
        places = run[run["variant"] == "grouped"].groupby(label)["position"].first().dropna()
        run = run[run["variant"].isin([SCATTERED, "grouped"])]
        run = run.join((100 * places).round(1).rename("place"), on=label).dropna(subset="place")
        table += [
            {"model": model, "dataset": dataset, "series": f"{order}, {mode}", "position": place}
            | stats.mean(rows, "correct").row()
            for (order, place), rows in groups(run, "variant", "place")
        ]
    chart = figures.lines(
        pd.DataFrame(table),
        "position",
        "series",
        title="Accuracy of each label, by where its examples stand when grouped",
        x_title="Position in the demonstration (%)",
        y_title="Accuracy (%)",
        panel=_PANEL,
    )
    for panel in chart.panels:
        panel.update_traces(mode="markers", error_y_visible=len(panel.data[0].x) <= _MOST_BARS)
        panel.update_xaxes(tickvals=list(range(0, 101, 20)), range=[-3, 103])
    return chart
