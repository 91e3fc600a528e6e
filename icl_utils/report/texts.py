"""Keep the texts of users' own files off the pages, in a folder that is not published."""

import csv
import io
import json
import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from html import escape, unescape
from typing import Any
from urllib.parse import quote

import pandas as pd

from icl_utils.data.files import MAX_BYTES
from icl_utils.results import Results, prompts
from icl_utils.written import checksum

FOLDER = "texts"  # beside html/
LEFT_OUT = "Texts were left out here, so that this page can be published."

_PUBLIC_ORIGINS = ("published", "stand-in", "sample")
_LICENSED = ("TacRED",)
_KEYS = ("model", "dataset", "experiment", "method", "status")
_TEXTS = ("input", "question", "gold", "gold_answers", "answers")
_START = 20  # characters of a text by which it is recognised
_marked = False


def private_datasets(results: Results) -> list[str]:
    return [
        name
        for name, data in results.datasets.items()
        if data.get("origin") not in _PUBLIC_ORIGINS
        or data.get("known_as") in _LICENSED
        or data.get("own_graph")
    ]


def public(results: Results) -> Results:
    """Of a private dataset's rows, only numbers, labels and conditions remain."""
    items = results.items.copy()
    private = items["dataset"].isin(private_datasets(results))
    if not private.any():
        return results
    labels = _labels(results)

    def kept(value: Any) -> Any:
        is_public = all(text in labels or _is_number(text) for text in _strings(value))
        return value if is_public else None

    # An answer that is a number is the user's own too.
    free = [c for c in items if c in (*_TEXTS, "prediction", "output", *prompts.columns(items))]
    for column in items.columns.difference(
        [c for c in (*_KEYS, *results.summary) if c not in free]
    ):
        own = items.loc[private, column]
        if column in free:
            hidden = own.map(lambda v: v if isinstance(v, str) and v in labels else None)
        elif not pd.api.types.is_numeric_dtype(own):
            hidden = own.map(kept, na_action="ignore")
        else:
            continue
        items[column] = items[column].astype(object)
        items.loc[private, column] = hidden
    named = {p for c in prompts.columns(items) for p in items[c].dropna() if isinstance(p, str)}
    parts = {name for prompt in named for name in prompts.chain(prompt, results.prompts)}
    shown = {name: part for name, part in results.prompts.items() if name in parts}
    return replace(results, items=items, prompts=shown)


@contextmanager
def quoting() -> Iterator[None]:
    """What is shown in here quotes a dataset."""
    global _marked
    before, _marked = _marked, True
    try:
        yield
    finally:
        _marked = before


def mark() -> str:
    """The class of an output: it is ours, and may be known to quote a dataset."""
    return "icl icl-quote" if _marked else "icl"


class Finder:
    """Recognises a chapter's private texts in what its notebook shows."""

    def __init__(self, results: Results) -> None:
        private = private_datasets(results)
        rows = results.items[results.items["dataset"].isin(private)]
        labels = _labels(results)
        known = {t for c in rows if c in _TEXTS for t in _strings(rows[c].tolist())} - labels
        notes = [
            n for n in results.noted if n["dataset"] in private and "message" not in n["value"]
        ]
        others = [rows[c].tolist() for c in rows.select_dtypes(exclude="number") if c not in _KEYS]
        texts = {*_strings(others), *_strings([note["value"] for note in notes])}
        texts |= {text for _, text in results.prompts.values()}
        texts -= results.prompts.keys()
        # Wordings and the names of conditions are shown on purpose.
        settings = {
            k: v for k, v in results.parameters.items() if k not in ("datasets", "per_model")
        }
        conditions = results.summary.drop(columns=list(_TEXTS), errors="ignore")
        shown = "\n".join({*labels, *_strings([settings, conditions.to_numpy().tolist()])})
        starts = {line.strip()[:_START] for text in texts for line in text.split("\n")}
        self._starts = {start for start in starts if len(start) == _START and start not in shown}
        # A short number may well be one of our scores.
        self._whole = {t for t in known if re.search(r"[^\W\d]", t) or len(t) > 5}

    def finds(self, html: str) -> bool:
        """Every table and figure has its cells in a CSV file, which is searched too."""
        csv.field_size_limit(MAX_BYTES)
        files = [b64decode(f).decode() for f in re.findall(r"text/csv;base64,([\w+/=]+)", html)]
        cells = [cell for file in files for row in csv.reader(io.StringIO(file)) for cell in row]
        text = unescape(re.sub(r"base64,[\w+/=]+|<wbr>", "", html))
        pieces = {
            *cells,
            *(cell[1:] for cell in cells if cell[:1] == "'"),
            *re.split('[<>"“”]', text),
        }
        text = "\n".join([text, *cells])
        starts = (text[at : at + _START] for at in range(len(text)))
        return not (self._whole.isdisjoint(pieces) and self._starts.isdisjoint(starts))


def withhold(notebook: Any, chapter: str, finder: Finder | None) -> bytes:
    """Take the private outputs out of a page. Gives the script by which page.js puts them back.

    Only an output of ours can be searched. Any other, such as a picture, is taken for private.
    """
    taken: list[tuple[Any, str, str]] = []
    for cell in notebook.cells:
        private = follows = False
        for output in cell.get("outputs", ()):
            html = _as_html(output)
            instead = output.get("metadata", {}).get("icl", {}).get("public")
            if "icl-panel" not in html[:60]:  # a panel goes with its caption
                ours = html.startswith('<div class="icl ') and "icl-quote" not in html[:60]
                clean = not html or (ours and finder and not instead and not finder.finds(html))
                private = not clean
            if private:
                note = "" if follows else f"<p><small>{LEFT_OUT}</small></p>"
                html = html.replace('href="../items/', f'href="../../{FOLDER}/')
                taken.append((output, html, instead or note))
            follows = private
    whole = json.dumps([html for _, html, _ in taken])
    version = checksum(whole.encode())[:16]  # so that no page shows the texts of another build
    source = f"../../{FOLDER}/{quote(chapter)}.js"
    for output, _, instead in taken:
        slot = f'<div class="icl" data-texts="{version}" data-source="{source}">{instead}</div>'
        output.clear()
        output.update(output_type="display_data", data={"text/html": slot}, metadata={})
    return f'iclShowTexts("{version}", {whole});'.encode() if taken else b""


def _as_html(output: Any) -> str:
    data = output.get("data", {})
    if "text/html" in data:
        return data["text/html"]
    if kind := next((k for k in ("image/png", "image/jpeg") if k in data), None):
        return f'<img src="data:{kind};base64,{escape(data[kind])}">'
    if "image/svg+xml" in data:
        return data["image/svg+xml"]
    if output.get("name") == "stderr":  # no page shows it
        return ""
    text = data.get("text/markdown") or data.get("text/plain") or output.get("text")
    return f"<pre>{escape(text or output.get('evalue', ''))}</pre>"


def _labels(results: Results) -> set[str]:
    return {label for data in results.datasets.values() for label in data.get("counts") or ()}


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[\d.]{1,12}", text))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, Iterable) and getattr(value, "dtype", object) == object:  # noqa: E721
        for inner in value:
            yield from _strings(inner)
