"""The figures of a comparison."""

import pandas as pd
import plotly.graph_objects as go

from icl_utils.compare.ranking import Ranking, entries, metric_words
from icl_utils.compare.setups import MAJORITY, NONE, RANDOM, REGRESSION
from icl_utils.evidence.scores import Scores
from icl_utils.fewshot.regressions import AVERAGE
from icl_utils.report import figures
from icl_utils.report.figures import COLOURS, Chart, label

_MOST_LABELS = 20  # in a drawn confusion matrix
_OTHER, _NO_LABEL = "(any other)", "(no label)"


def against_tokens(scores: Scores) -> Chart:
    """A line for each way of choosing examples, and a panel for each model and wording."""
    points = []
    for dataset in scores.datasets:
        found = entries(scores, dataset)
        trained = AVERAGE if any(setup == AVERAGE for _, setup in found) else REGRESSION
        for entry in (e for e in found.values() if e.is_prompt):
            row, panel = entry.rows.iloc[0], " · ".join([dataset, *entry.name.split("/")[:-2]])
            place = {"panel": panel, "tokens": round(entry.rows["tokens"].mean())}
            # Having no examples starts the line of random ones.
            series = RANDOM if row["selection"] == NONE else row["selection"]
            own = {"set-up": entry.name, "series": series, "method": row["method"]}
            points.append(place | own | entry.score.row())
            points += [
                place | {"series": name, "method": "no prompt", "value": baseline.score.value}
                for name in (trained, MAJORITY)
                if (baseline := found.get((entry.model, name)))
            ]
    metric = metric_words(scores)
    metric = metric[0].upper() + metric[1:]
    chart = figures.lines(
        pd.DataFrame(points).drop_duplicates(),
        "tokens",
        "series",
        title=f"{metric} against tokens a query",
        x_title="Tokens a query",
        y_title=f"{metric} (%)",
        panel="panel",
        dash="method",
        grey=(AVERAGE, REGRESSION, MAJORITY),
        log_x=True,
    )
    for panel in chart.panels:  # a tick for each set-up would overprint its neighbours'
        panel.update_xaxes(tickvals=[step * 10**power for power in range(7) for step in (1, 2, 5)])
    return chart


def confusion(ranking: Ranking) -> Chart:
    """Of the best set-up. The figure keeps to the labels most in error, and its table has all."""
    rows = ranking.answers(ranking.best)[["gold", "prediction"]].replace("", _NO_LABEL)
    table = rows.value_counts().reset_index(name="items")
    wrong = rows[rows["gold"] != rows["prediction"]]
    by_errors = dict.fromkeys([*wrong.stack().value_counts().index, *rows.stack().unique()])
    names = sorted(list(by_errors)[:_MOST_LABELS]) + [_OTHER] * (len(by_errors) > _MOST_LABELS)
    rows = rows.where(rows.isin(names), _OTHER)
    counts = pd.crosstab(rows["gold"], rows["prediction"]).reindex(index=names, columns=names)
    counts.loc[counts.index == _OTHER, counts.columns == _OTHER] = 0  # right and wrong alike
    cells = [[int(n) if n > 0 else None for n in row] for row in counts.to_numpy(float)]
    ticks = [label(name) for name in names]
    heatmap = go.Heatmap(
        z=cells,
        x=ticks,
        y=ticks,
        zmin=0,
        text=[[n or "" for n in row] for row in cells],
        texttemplate="%{text}",
        colorscale=[[0, "#DCECF5"], [1, COLOURS[0]]],
        showscale=False,
        hoverongaps=False,
        hovertemplate="%{y}, predicted as %{x}: %{z}<extra></extra>",
    )
    axis = {"type": "category", "dtick": 1, "tickson": "boundaries"}
    layout = {
        "xaxis": axis | {"title": {"text": "Prediction"}},
        "yaxis": axis | {"title": {"text": "Your label"}, "autorange": "reversed"},
        "height": 200 + 20 * len(names) + 5 * min(max(map(len, names)), 50),
    }
    title = f"Confusion matrix of {ranking.best.name} on {ranking.dataset}"
    title += f", for the {_MOST_LABELS} labels most in error" * (_OTHER in names)
    return Chart(title, [go.Figure(heatmap, layout)], table)
