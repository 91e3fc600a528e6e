"""What a notebook displays. Whatever is passed in appears as typed."""

from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, display

from icl_utils.addresses import redacted
from icl_utils.report import cards, downloads, markup, reference
from icl_utils.report.markup import text
from icl_utils.results import Results

STYLE = Path(__file__).with_name("outputs.css")
FOR_LAB = {"icl": {"lab_only": True}}  # marks an output that the book has as a file

_PROMPT_HEAD, _PROMPT_TAIL = 400, 500  # characters shown of a long prompt
_LONGEST_PARAGRAPH = 500


def say(*sentences: str) -> None:
    """A paragraph of computed sentences or, where that would be a wall, a paragraph each."""
    said = list(filter(None, sentences))
    paragraphs = said if len(whole := " ".join(said)) > _LONGEST_PARAGRAPH else [whole]
    if said:
        _html("".join(f"<p>{text(each)}</p>" for each in paragraphs), "icl-finding")


def notice(message: str) -> None:
    _html(f"<p>{text(message)}</p>", "icl-notice")


def table(
    rows: pd.DataFrame, title: str, spec: str = ".1f", most: int = 500, folded_by: str = ""
) -> None:
    """The first `most` rows, with all of them to download. Intervals are shown as one column.

    If the column `folded_by` has several values, each gets a table that the reader opens.
    """
    if rows.empty:
        return notice(f"{title}: this run has nothing to show here.")
    if folded_by and rows[folded_by].nunique() > 1:
        shown = markup.with_intervals(rows.groupby(folded_by).head(most), spec)
        folds = "".join(
            f"<details><summary>{text(name)}</summary>{markup.grid(own.drop(columns=folded_by))}"
            "</details>"
            for name, own in shown.groupby(folded_by, sort=False)
        )
        return _html(markup.caption(title, rows, shown) + folds)
    rest = f"<p><small>First {most} of {len(rows):,} rows.</small></p>" if len(rows) > most else ""
    shown = markup.with_intervals(rows.head(most), spec)
    # What all rows share is said once, which leaves the page's width to what differs.
    same = [c for c in ("model", "dataset") if c in rows and rows[c].nunique(dropna=False) == 1]
    same = same if len(same) < shown.shape[1] else []
    shared = " · ".join(str(rows[c].iloc[0]) for c in same if pd.notna(rows[c].iloc[0]))
    shown = shown.drop(columns=same)
    under = f"<p class=icl-under><small>{text(shared)}</small></p>" * bool(shared)
    _html(markup.caption(title, rows, shown) + under + markup.grid(shown) + rest)


def prompt(content: str, answer: str = "", title: str = "") -> None:
    """A prompt with its answer marked. The middle of a long one is folded away."""
    body = escape(content)
    start, stop = content.find("\n", _PROMPT_HEAD) + 1, content.rfind("\n", 0, -_PROMPT_TAIL) + 1
    if start and stop - start > _PROMPT_HEAD:
        head, middle, tail = map(escape, (content[:start], content[start:stop], content[stop:]))
        body = (
            f"{head}<details><summary>{middle.count(chr(10)):,} more lines</summary>"
            f"{middle}</details>{tail}"
        )
    marked = f"<mark>{escape(answer)}</mark>" if answer else ""
    heading = f'<p class="icl-caption"><strong>{text(title)}</strong></p>' if title else ""
    _html(f'{heading}<div class="icl-prompt">{body}{marked}</div>', "icl-quote")


def provenance(results: Results) -> None:
    """What was read: rows, labels, counts, and whatever was skipped."""
    if results.samples:
        display(HTML(markup.sample_banner(results.samples)))
    for name, data in results.datasets.items():
        counts = data.get("counts") or {}
        origin = _ORIGINS.get(data.get("origin", ""), "")
        labels = f", {len(counts)} labels" if counts else ""
        train, test, sides = data.get("train", 0), data.get("test", 0), ["train", "test"]
        sizes = f"{train:,} examples to demonstrate with, {test:,} to test on"
        if data.get("cross_validated"):
            sizes, sides = f"{train + test:,} examples", ["rows"]
            counts = {label: [sum(pair)] for label, pair in counts.items()}
        inner = (
            f"<p><strong>{text(name)}</strong>{origin}: {sizes}{labels}. "
            f"{text(' '.join(data.get('notices', [])))}</p>"
        )
        if counts:
            rows = pd.DataFrame(
                [(label, *pair) for label, pair in counts.items()], columns=["label", *sides]
            )
            state = " open" if data.get("origin") == "user" and len(counts) <= 20 else ""
            inner += (
                f"<details{state}><summary>Rows by label</summary>{markup.grid(rows)}</details>"
            )
        _html(inner)


def claims(rows: pd.DataFrame) -> None:
    """Each claim with its test and its verdicts."""
    _html("".join(cards.card(own) for _, own in rows.groupby("key", sort=False)))


def tests_made(rows: pd.DataFrame) -> None:
    if said := cards.tests_made(rows):
        _html(said)


def begin(results: Results) -> None:
    """Style JupyterLab, and name downloads after this chapter."""
    downloads.name_after(results)
    display(HTML(f"<style>{STYLE.read_text('utf-8')}</style>"), metadata=FOR_LAB)


def beside_reference(results: Results, study: str) -> None:
    rows = reference.beside(results, study)
    pairs = [rows.reindex(columns=[m, f"{m} (reference)"]).dropna(subset=m) for m in results.models]
    # The reference's own rows, which it keeps to four places, are not set beside themselves.
    if len(rows) and not all((p.iloc[:, 0] - p.iloc[:, 1]).abs().lt(1e-3).all() for p in pairs):
        same = ["metric"] * (rows["metric"].nunique() == 1)
        title = "Scores beside the reference run's, which drew its own test items"
        title += f" ({', '.join(rows[same].iloc[0])})" if same else ""
        table(rows.drop(columns=same), title)


def colophon(results: Results) -> None:
    """Which models and parameters made these results, and what the runs had to say."""
    remarks = [
        f"{note['model']}, {note['dataset']}: {note['message']}"
        for note in results.notes("notice") + results.notes("unable")
    ]
    # The cause may name folders of the machine, so it stays in run.json.
    remarks += [
        f"{model} failed, and some or all of its results are missing." for model in results.failed
    ]
    remarks += [f"The dataset {name} could not be had." for name in results.unavailable]
    inner = "".join(f"<p>{text(remark)}</p>" for remark in dict.fromkeys(remarks))
    if results.models:
        inner += markup.grid(models_table(results.models))
    for run in results.runs:
        shown = {k: _shown(v) for k, v in run["parameters"].items() if k not in _PRIVATE}
        rows = pd.DataFrame(shown.items(), columns=["parameter", "value"])
        inner += (
            f"<details><summary>Parameters: preset {text(run['preset'])}, run on "
            f"{text(run['started'][:10])}</summary>{markup.grid(rows)}</details>"
        )
    _html(inner)


def models_table(models: dict[str, dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "model": name,
            "revision": (model.get("revision") or "")[:8] or None,
            "dtype": model.get("dtype"),
            "device": model.get("device"),
            "kernel path": model.get("path"),
            "context": model.get("context_length"),
        }
        for name, model in models.items()
    )


_ORIGINS = {"sample": " (built-in sample)", "stand-in": " (a stand-in)", "user": " (your data)"}
# Shown elsewhere by name, or of this machine only.
_PRIVATE = {
    *("models", "datasets", "preset", "data_dir", "out_dir"),
    *("saved_results", "base_url", "scheduler"),
}


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        pairs = ((key, inner) for key, inner in value.items() if key not in _PRIVATE)
        return "; ".join(f"{_shown(key)}: {_shown(inner)}" for key, inner in pairs)
    if isinstance(value, list):
        return ", ".join(map(_shown, value))
    shown = "" if value is None else redacted(str(value))
    return shown.rsplit("/", 1)[-1] if shown.startswith(("/", "~")) else shown.replace("\n", "\\n")


def _html(inner: str, kind: str = "") -> None:
    display(HTML(markup.block(inner, kind)))
