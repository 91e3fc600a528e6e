"""HTML for sentences and tables. All text is escaped here, and hidden from MathJax."""

import json
import re
from html import escape
from numbers import Integral, Real
from typing import Any

import pandas as pd

from icl_utils.evidence.rows import CALIBRATED
from icl_utils.evidence.stats import interval
from icl_utils.report import downloads, latex, texts
from icl_utils.results.spreadsheets import to_csv

# The book fills these in, since only a finished page knows the order of its outputs.
NUMBER, MORE_DOWNLOADS = "<!--icl-number-->", "<!--icl-downloads-->"

CALIBRATION = "Calibration is our addition, and uses the unlabelled test queries."
_UNBROKEN = 14  # characters of a cell that are kept on one line
_TALL = 40  # rows, beyond which a table scrolls in a box


def text(value: Any) -> str:
    return escape(str(value)).replace("τ_g", "τ<sub>g</sub>")


def block(inner: str, kind: str = "") -> str:
    return f'<div class="{texts.mark()} {kind} tex2jax_ignore mathjax_ignore">{inner}</div>'


def data(value: Any) -> str:
    """JSON for a script of the page, in which no text can end the element."""
    written = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False)
    safe = written.replace("<", r"\u003c")
    return f'<script type="application/json">{safe}</script>'


def worded(value: Any) -> str:
    """A value as a table shows it."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        spec = ",.0f" if number.is_integer() else ",.1f" if abs(number) >= 1 else ".2g"
        return f"{number:{spec}}".replace("-", "−")
    return str(value)


def grid(table: pd.DataFrame) -> str:
    cells = table.astype(object).map(_cell).set_axis(list(map(text, table.columns)), axis="columns")
    inner = cells.to_html(index=False, escape=False, border=0, justify="left")
    # Jupyter and the book both restyle this class, and give it a white ground in the dark.
    inner = inner.replace(' class="dataframe"', "", 1)
    return f'<div class="icl-scroll{" icl-tall" * (len(table) > _TALL)}">{inner}</div>'


def with_intervals(table: pd.DataFrame, spec: str) -> pd.DataFrame:
    """`value`, `low` and `high` as one column, and likewise any `X`, `X low` and `X high`."""
    for name in list(table):
        ends = ["low", "high"] if name == "value" else [f"{name} low", f"{name} high"]
        if not {name, *ends} <= set(table):
            continue
        numbers = table[[name, *ends]].astype(float)
        joined = [
            None if pd.isna(value) and name != "value" else interval(value, low, high, spec)
            for value, low, high in numbers.itertuples(index=False)
        ]
        table = table.drop(columns=ends)
        table[name] = joined
        if name == "value" and numbers["low"].notna().any():
            some = ", if any" * bool(numbers["low"].isna().any())
            table = table.rename(columns={name: f"value [95% interval{some}]"})
    return table


def caption(title: str, table: pd.DataFrame, shown: pd.DataFrame | None = None) -> str:
    """With `table` to download as numbers, and what is `shown` of it as LaTeX."""
    name = downloads.file_name(title, table)
    links = [downloads.link("CSV", f"{name}.csv", "text/csv", to_csv(table).encode("utf-8-sig"))]
    note = calibration_note(table)
    if shown is not None:
        source = "; ".join(downloads.source(table))
        tex = latex.booktabs(
            shown.astype(object).map(worded),
            title + f" ({source})" * bool(source) + f". {note}" * bool(note),
        )
        links.append(downloads.link("LaTeX", f"{name}.tex", "application/x-tex", tex.encode()))
    return (
        f'<p class="icl-caption"><strong>{NUMBER}{text(title)}</strong> '
        f'<span class="icl-downloads">{MORE_DOWNLOADS}{"".join(links)}</span>'
        f"{f'<br><small>{note}</small>' * bool(note)}</p>"
    )


def calibration_note(table: pd.DataFrame) -> str:
    words = {*table.columns, *table.select_dtypes(exclude="number").astype(str).to_numpy().flat}
    return CALIBRATION * any(CALIBRATED in str(word) for word in words)


def sample_banner(names: set[str]) -> str:
    if not names:
        return ""
    return block(
        f"<p><strong>Built-in samples.</strong> {text(', '.join(sorted(names)))}: small, "
        "model-written data that stands in because the published data was not found. Such scores "
        "show that the method runs, and decide no published claim.</p>",
        "icl-notice",
    )


def _cell(value: Any) -> str:
    """Long text wraps, an interval may go under its value, and a number never breaks."""
    words = worded(value)
    if found := re.fullmatch(r"(\S+) (\[\S+, \S+\])", words):
        return " ".join(f"<span>{text(part)}</span>" for part in found.groups())
    # to_html would write a line break as a backslash and a letter.
    marked = text(words).replace("\n", "&#10;").replace("\t", "&#9;").replace("\r", "&#13;")
    if len(words) <= _UNBROKEN:
        return f"<span>{marked}</span>"
    return f"<div{' class=icl-long' * (len(words) > 40)}>{marked.replace('_', '_<wbr>')}</div>"
