"""A chart as one figure for a paper: every panel, the title and one legend, on white."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from math import ceil
from pathlib import Path
from typing import Any

from icl_utils.errors import UserError

Spec = dict[str, Any]  # a plotly figure as JSON

FORMATS = ("svg", "png", "pdf")
# In pixels.
_ALONE, _PANEL_WIDTH, _GAP_ACROSS, _GAP_DOWN = 680, 470, 80, 115
_SIDES, _LINE, _LETTER = 30, 22, 7


def whole(title: Sequence[str], source: str, panels: Sequence[Spec]) -> Spec:
    """`title` is given line by line. plotly's make_subplots moves no shapes or annotations."""
    panels = deepcopy(panels)
    across = columns(len(panels))
    down = ceil(len(panels) / across)
    tall = max(panel["layout"]["height"] for panel in panels) - 100
    inner = width(len(panels)) - _GAP_ACROSS - _SIDES, down * (tall + _GAP_DOWN) - _GAP_DOWN
    wide = (inner[0] + _GAP_ACROSS) / across - _GAP_ACROSS
    layout: Spec = {"shapes": [], "annotations": []}
    data, named = [], set()
    for at, panel in enumerate(panels):
        own, n = panel["layout"], str(at + 1) * bool(at)
        left, top = at % across * (wide + _GAP_ACROSS), at // across * (tall + _GAP_DOWN)
        domains = {
            "x": [left / inner[0], min(1, (left + wide) / inner[0])],
            "y": [max(0, 1 - (top + tall) / inner[1]), 1 - top / inner[1]],
        }
        for axis, other in ("xy", "yx"):
            placed = {"domain": domains[axis], "anchor": other + n}
            layout[f"{axis}axis{n}"] = own.get(f"{axis}axis", {}) | placed
        layout |= {name: own[name] for name in ("barmode", "coloraxis") if name in own}
        heading = {"text": own.get("title", {}).get("text", ""), "showarrow": False}
        heading |= {"xref": "paper", "yref": "paper", "x": 0, "y": 1}
        heading |= {"xanchor": "left", "yanchor": "bottom"}
        marks = {"shapes": own.get("shapes", []), "annotations": own.get("annotations", [])}
        marks["annotations"] += [heading] * bool(heading["text"])
        for kind, found in marks.items():
            layout[kind] += [mark | _references(mark, n) for mark in found]
        data += [trace | {"xaxis": f"x{n}", "yaxis": f"y{n}"} for trace in panel["data"]]
    for entry in (*data, *layout["shapes"]):
        colour = (entry.get("marker", {}) | entry.get("line", {})).get("color")
        if (look := (entry.get("name"), str(colour))) in named or not entry.get("name"):
            entry["showlegend"] = False
        elif entry.get("showlegend", "xaxis" in entry):
            named.add(look)
    above = 76 + _LINE * len(title)
    longest = max((len(name) for name, _ in named), default=0)
    entries = max(1, inner[0] // (_LETTER * longest + 50))
    below = 64 + _LINE * ceil(len(named) / entries)
    layout |= {
        "template": panels[0]["layout"]["template"],
        "title": {"text": "<br>".join(title), "subtitle": {"text": source}, "font": {"size": 16}},
        "font": {"family": "Helvetica, Arial, sans-serif", "color": "#222"},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "showlegend": True,
        "width": width(len(panels)),
        "height": inner[1] + above + below,
        "margin": {"l": _GAP_ACROSS, "r": _SIDES, "t": above, "b": below},
    }
    layout["legend"] = {"y": 10 / layout["height"]}
    layout["title"] |= {"yref": "container", "y": 1 - 28 / layout["height"]}
    return {"data": data, "layout": layout}


def columns(panels: int) -> int:
    return 2 if panels == 4 else min(panels, 3)


def width(panels: int) -> int:
    return _ALONE if panels == 1 else _PANEL_WIDTH * columns(panels) + _SIDES


def write(figures: Mapping[str, Spec], folder: Path) -> None:
    """Each figure in each of the formats, named by its key."""
    import kaleido
    from kaleido.errors import ChromeNotFoundError

    folder.mkdir(parents=True, exist_ok=True)
    jobs = [
        {"fig": spec, "path": folder / f"{name}.{kind}", "opts": _options(spec, kind)}
        for name, spec in figures.items()
        for kind in FORMATS
    ]
    try:
        # Left to itself, it asks the internet for MathJax.
        kaleido.write_fig_from_object_sync(jobs, kopts={"mathjax": False}, cancel_on_error=True)
    except ChromeNotFoundError:
        raise UserError(
            "The report is built, but writing its figures as files needs Chrome or Chromium. "
            "Install one (`plotly_get_chrome` does), or save each figure from the report."
        ) from None


def _options(spec: Spec, kind: str) -> dict[str, Any]:
    size = {side: spec["layout"][side] for side in ("width", "height")}
    return size | {"format": kind, "scale": 3 if kind == "png" else 1}


def _references(mark: Spec, n: str) -> dict[str, str]:
    """A shape's or annotation's axes, as those of panel `n`."""
    found = {axis: mark.get(f"{axis}ref", axis).replace("paper", f"{axis} domain") for axis in "xy"}
    return {f"{axis}ref": re.sub(r"^[xy]", axis + n, ref) for axis, ref in found.items()}
