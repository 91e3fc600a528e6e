"""The files that a report needs beside its pages, and repairs to what jupyter-book writes."""

import json
import re
import shutil
from html import escape
from importlib.resources import files
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from bs4 import BeautifulSoup, Tag

from icl_utils.report import browser
from icl_utils.results import Results, prompts
from icl_utils.results.spreadsheets import to_csv

_HERE = Path(__file__).parent
_THEBE = re.compile(
    r"<script>const THEBE_JS_URL[^<]*</script>|<script[^>]*thebe\.js[^>]*></script>"
)
# Of MathJax's 24 MB, what pages of TeX use. `input` has the extensions that it loads on demand.
_MATHJAX = ("tex-chtml.js", "input/tex/extensions", "output/chtml/fonts/woff-v2")


def add_static(static: Path) -> None:
    """jupyter-book links whatever is in this folder."""
    static.mkdir(exist_ok=True)
    plotly = Path(str(files("plotly"))) / "package_data/plotly.min.js"
    for path in (plotly, _HERE / "outputs.css", _HERE / "page.js"):
        shutil.copyfile(path, static / path.name)
    (static / "items.js").write_text(browser.script(), "utf-8")
    (static / "datatables.css").write_text(browser.style(), "utf-8")
    (static / "excerpts.js").touch()


def add_items(parent: Path, results: Results) -> None:
    """Every item of a chapter, which its browser links to."""
    folder = parent / results.chapter
    folder.mkdir(parents=True)
    results.items.to_parquet(folder / "items.parquet", index=False)
    prompts.as_table(results.prompts).to_parquet(folder / "prompts.parquet", index=False)
    with ZipFile(folder / "items.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr(f"{results.chapter}_items.csv", to_csv(results.items).encode("utf-8-sig"))


def finish(html: Path) -> None:
    excerpts = {}
    for page in [p for p in html.rglob("*.html") if "_static" not in p.relative_to(html).parts]:
        # No page uses Thebe, whose constants jupyter-book declares twice, which is an error.
        written = _THEBE.sub("", page.read_text("utf-8"))
        page.write_text(written, "utf-8")
        excerpts[page.relative_to(html).as_posix()] = _text_by_section(written)
    (html / "_static/excerpts.js").write_text(f"const iclExcerpts = {json.dumps(excerpts)};")
    mathjax = html / "_static/mathjax"
    kept = [mathjax / name for name in _MATHJAX]
    for path in sorted(mathjax.rglob("*"), reverse=True):
        if path.is_file() and not any(map(path.is_relative_to, kept)):
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    # Browsers take the fonts as WOFF2, and the theme's translations are read only by Sphinx.
    for unused in [*html.rglob("*.map"), *html.glob("_static/vendor/**/*.ttf")]:
        unused.unlink()
    shutil.rmtree(html / "_static/locales", ignore_errors=True)


def _text_by_section(page: str) -> str:
    """What search quotes from. It would fetch the page, which no browser allows from disk."""
    if not (article := BeautifulSoup(page, "html.parser").article):
        return ""
    for unread in article.select("script, style, .headerlink, .icl-downloads, .above-input"):
        unread.decompose()
    return f'<div role="main">{" ".join(_flattened(article).split())}</div>'


def _flattened(tag: Tag) -> str:
    """Its text, with no tags left but the sections."""
    text = "".join(
        _flattened(child) if isinstance(child, Tag) else escape(child.get_text(), quote=False)
        for child in tag.children
    )
    if tag.name == "section":
        return f'<section id="{escape(str(tag.get("id", "")))}">{text}</section>'
    return text + " " * (tag.name in ("td", "th", "p", "li"))
