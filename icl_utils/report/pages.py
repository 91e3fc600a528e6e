"""An executed notebook as a page: its code folded, its figures numbered, its verdicts linked."""

import re
from collections import Counter
from dataclasses import dataclass, field
from html import escape
from typing import Any

import nbformat

from icl_utils.report import cards, markup
from icl_utils.report.export import Spec

_CARD = re.compile(r'class="icl-claim" id="([^"]+)"')


@dataclass
class Contents:
    figures: dict[str, Spec] = field(default_factory=dict)  # by the name of their files
    claims: dict[str, str] = field(default_factory=dict)  # the anchor of each card's figure


def title(notebook: Any) -> str | None:
    texts = (cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return next((line[2:] for t in texts for line in t.splitlines() if line.startswith("# ")), None)


def make_page(notebook: Any, chapter: str, answer: str = "") -> Contents:
    """Changes the notebook."""
    _fold(notebook)
    if not title(notebook):
        notebook.cells.insert(0, nbformat.v4.new_markdown_cell(f"# {chapter}"))
    if answer:
        heading = f"# {title(notebook)}"
        cell = next(c for c in notebook.cells if c.cell_type == "markdown" and heading in c.source)
        # On one line, since a blank one would hand the rest to Markdown.
        said = markup.block(f"<p>{markup.text(' '.join(answer.split()))}</p>", "icl-answer")
        cell.source = cell.source.replace(heading, f"{heading}\n\n{said}\n", 1)
    notebook.metadata.pop("papermill", None)
    return _number(notebook)


def _fold(notebook: Any) -> None:
    """Without this machine's parameters, and with each stretch of code under one fold."""
    cells, notebook.cells = notebook.cells, []
    for cell in cells:
        tags = cell.metadata.get("tags", [])
        if "injected-parameters" in tags:
            continue
        if cell.cell_type == "code":
            cell.outputs = [out for out in cell.outputs if not _about(out).get("lab_only")]
            tags = sorted({*tags, "hide-input"})
            if notebook.cells and notebook.cells[-1].get("outputs") == []:
                cell.source = f"{notebook.cells.pop().source}\n\n{cell.source}"
        cell.metadata = {"tags": tags}
        notebook.cells.append(cell)


def _number(notebook: Any) -> Contents:
    """A claim's figure is the last before it, or a table if its section has only that."""
    contents, counts = Contents(), Counter[str]()
    in_section: set[str] = set()
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and re.search(r"^## ", cell.source, re.MULTILINE):
            in_section = set()
        for output in cell.get("outputs", ()):
            if not (html := output.get("data", {}).get("text/html")):
                continue
            about = _about(output)
            if markup.NUMBER in html:
                kind = "figure" if "figure" in about else "table"
                counts[kind] += 1
                in_section.add(kind)
                label = f'<span id="{kind}-{counts[kind]}">{kind.title()} {counts[kind]}.</span> '
                html = html.replace(markup.NUMBER, label)
            if "figure" in about:
                name = f"{about['name']}_figure-{counts['figure']}"
                contents.figures[name] = about["figure"]
                html = html.replace(markup.MORE_DOWNLOADS, _image_links(name, about["figure"]))
            kind = "table" if in_section == {"table"} else "figure"
            # An output of several cards is a list of them, which stands by no one figure.
            if len(found := _CARD.findall(html)) == 1 and counts[kind]:
                contents.claims[found[0]] = target = f"{kind}-{counts[kind]}"
                link = f'See <a href="#{target}">{kind} {counts[kind]}</a>.'
                html = html.replace(cards.SEE, link)
            output.data["text/html"] = html
    return contents


def drop_metadata(notebook: Any) -> None:
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        output.get("metadata", {}).pop("icl", None)


def _image_links(name: str, figure: Spec) -> str:
    """page.js draws the file when it is asked for."""
    return markup.data(figure) + "".join(
        f'<button class="icl-download" data-name="{escape(name)}" data-format="{kind}">'
        f"{kind.upper()}</button>"
        for kind in ("svg", "png")
    )


def _about(output: Any) -> dict[str, Any]:
    return output.get("metadata", {}).get("icl", {})
