"""Build the HTML report from saved results: show each notebook again, then run jupyter-book."""

import re
import subprocess
import sys
from collections.abc import Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from os import cpu_count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import yaml

from icl_utils.errors import UserError
from icl_utils.report import browser, export, pages, site, texts
from icl_utils.report.scorecard import Page, scorecard
from icl_utils.results import find_results, read_results
from icl_utils.runner import kept_pages
from icl_utils.runner.execute import is_of_a_release, without_credentials
from icl_utils.runner.presets import Execution, is_chapter, is_optional, read_notebook
from icl_utils.runner.project import CHAPTERS, copy, notebooks
from icl_utils.written import Folder, earlier, files_in

_JUPYTER_BOOK = (
    "import gc, sys; gc.disable(); sys.modules['rfc3987_syntax'] = None; "  # see cli.main
    "from jupyter_book.cli.main import main; main()"
)
_READING = re.compile(
    r"\.([ct]sv|txt|jsonl?|parquet|xlsx?|nt|ttl)\b|\b(load|open|read)\w*\(|Chapter\("
)
_LINK = re.compile(r"\[([^\]]+)\]\((?:chapters/)?([^)/]+)\.ipynb[^)]*\)")
_OF_A_CHAPTER = re.compile(r"chapters/[^/]+\.html|items/[^/]+/(items|prompts)\.(parquet|zip)")


def check(project: Path, out: Path) -> None:
    """Refuse now if a file of the user's stands where a page would go."""
    html = Folder(out / "html")
    if not _is_of_a_release(html):
        book = [name for name in files_in(project / "book") if name.endswith(".md")]
        names = [f"{name.removesuffix('.md')}.html" for name in (*book, "search", "genindex")]
        names += [f"chapters/{chapter}.html" for chapter in notebooks(project)]
        html.check([*names, *html.recorded])
    Folder(out / texts.FOLDER).check(Folder(out / texts.FOLDER).recorded)


def build(
    project: Path,
    sources: Sequence[Path],
    out: Path,
    figures: bool = False,
    with_texts: bool = False,
) -> tuple[Path, dict[str, str]]:
    """The report's front page, and why any chapter could not be shown."""
    check(project, out)
    with TemporaryDirectory() as scratch:
        stage = Path(scratch)
        book = stage / "book"
        copy(project / "book", book)
        copy(project / "_config.yml", book / "_config.yml")
        site.add_static(book / "_static")
        for folder in (book / "chapters", stage / texts.FOLDER, stage / "figures"):
            folder.mkdir(exist_ok=True)
        chapters = notebooks(project)
        ran = {name for name in chapters if any(has_run(name, source) for source in sources)}
        # Whoever has run only chapters of their own gets a report about those.
        listed = {*chapters} - ({*CHAPTERS} if ran and ran.isdisjoint(CHAPTERS) else set())
        chapters = {
            name: path
            for name, path in chapters.items()
            if name in ran or (name in listed and not is_optional(path))
        }
        failed = Folder(out / "notebooks")
        with ThreadPoolExecutor(min(4, cpu_count() or 1)) as pool:
            page = partial(_page, sources, stage, failed, with_texts, chapters)
            made = list(pool.map(page, chapters, chapters.values()))
        (book / "_scorecard.html").write_text(scorecard(made), "utf-8")
        _list_chapters(book / "_toc.yml", list(chapters))
        for path in book.rglob("*.md"):
            path.write_text(unlinked(path.read_text("utf-8"), chapters), "utf-8")
        html = _jupyter_book(book)
        for results in (page.results for page in made if page.results):
            public = results if with_texts else texts.public(results)
            site.add_items(html / browser.FOLDER, public)
            if public is not results:
                site.add_items(stage / texts.FOLDER, results)
        _publish(files_in(html), files_in(stage / texts.FOLDER), out)
        if figures and (drawn := {name: f for page in made for name, f in page.drawn.items()}):
            export.write(drawn, stage / "figures")
            files, target = files_in(stage / "figures"), Folder(out / "figures")
            if not target.recorded:
                target.adopt(files, earlier(out) / "figures")
            target.write(files)
    return out / "html" / "index.html", {page.chapter: page.failed for page in made if page.failed}


def _page(
    sources: Sequence[Path],
    stage: Path,
    failures: Folder,
    with_texts: bool,
    chapters: Container[str],
    chapter: str,
    notebook: Path,
) -> Page:
    target = stage / "book" / "chapters" / f"{chapter}.ipynb"
    title, cause = pages.title(read_notebook(notebook)) or chapter, ""
    state = f"This chapter has not been run. To add it: `icl-book run {chapter}`."
    try:
        if shown := _shown(chapter, notebook, sources, stage, failures):
            results = read_results(saved) if (saved := find_results(stage, chapter)) else None
            private = texts.private_datasets(results) if results else _reads_files(shown)
            finder = texts.Finder(results) if results and private and not with_texts else None
            if results and finder:
                results.answer = "" if finder.finds(results.answer) else results.answer
                results.findings = [said for said in results.findings if not finder.finds(said)]
            contents = pages.make_page(shown, chapter, results.answer if results else "")
            if private and not with_texts and (script := texts.withhold(shown, chapter, finder)):
                (stage / texts.FOLDER / f"{chapter}.js").write_bytes(script)
            pages.drop_metadata(shown)
            for cell in (cell for cell in shown.cells if cell.cell_type == "markdown"):
                cell.source = unlinked(cell.source, chapters)
            nbformat.write(shown, target)
            return Page(chapter, title, results, figures=contents.claims, drawn=contents.figures)
    except UserError as error:
        cause = str(error)
        state = "This chapter's results could not be shown. `icl-book build` says why."
    cell = nbformat.v4.new_markdown_cell(f"# {title}\n\n{state}")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), target)
    return Page(chapter, title, failed=cause)


def unlinked(markdown: str, chapters: Container[str]) -> str:
    """Of a link to a chapter that the report leaves out, only its words stay."""
    return _LINK.sub(lambda link: link[0] if link[2] in chapters else link[1], markdown)


def _reads_files(notebook: Any) -> bool:
    """For a notebook that is no `Chapter`, and so does not say whose data it shows."""
    return any(_READING.search(cell.source) for cell in notebook.cells if cell.cell_type == "code")


def _jupyter_book(book: Path) -> Path:
    command = [sys.executable, "-c", _JUPYTER_BOOK, "build", str(book), "--quiet"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        cause = "\n".join(done.stderr.strip().splitlines()[-6:])
        raise UserError(f"jupyter-book failed, and the earlier report is kept:\n{cause}")
    print(done.stderr, end="", file=sys.stderr)
    site.finish(book / "_build" / "html")
    return book / "_build" / "html"


def _publish(report: dict[str, Path], private: dict[str, Path], out: Path) -> None:
    html, beside = Folder(out / "html"), Folder(out / texts.FOLDER)
    if _is_of_a_release(html):  # its chapters and items may hold private texts
        old = [name for name in files_in(html.path) if _OF_A_CHAPTER.fullmatch(name)]
        old = [
            n
            for n in old
            if n.startswith("items") or b"outputs.css" in (html.path / n).read_bytes()
        ]
        html.adopt([*report, *old], copies := earlier(out) / "html")
        print(f"The earlier report is kept in {copies}.", file=sys.stderr)
    html.check(report)
    beside.write(private, drop=beside.recorded)
    html.write(report, drop=html.recorded)


def _is_of_a_release(html: Folder) -> bool:
    """A report from before files were recorded."""
    return not html.recorded and (html.path / "_static/outputs.css").is_file()


def has_run(chapter: str, out: Path) -> bool:
    return bool(find_results(out, chapter)) or bool(_executed(chapter, out))


def _shown(
    chapter: str, notebook: Path, sources: Sequence[Path], stage: Path, failures: Folder
) -> Any:
    """The notebook with outputs, or None if it has not been run."""
    saved = [str(source) for source in sources if find_results(source, chapter)]
    if saved and is_chapter(read_notebook(notebook)):
        given = {"saved_results": saved, "out_dir": str(stage)}
        return kept_pages.executed(Execution(chapter, notebook, given), failures)
    # A notebook that cannot be shown from results appears as it was run.
    return next(filter(None, (_executed(chapter, source) for source in sources)), None)


def _executed(chapter: str, out: Path) -> Any:
    """A notebook of the user's may lie there under the chapter's name."""
    path = out / "notebooks" / f"{chapter}.ipynb"
    with suppress(OSError, UserError):
        notebook = read_notebook(path)
        if path.name in Folder(path.parent).recorded or is_of_a_release(notebook):
            return without_credentials(notebook)
    return None


def _list_chapters(path: Path, chapters: list[str]) -> None:
    """Put the notebooks where the table of contents has `glob: chapters/*`, in the book's order."""
    toc = yaml.safe_load(path.read_text("utf-8"))
    for part in toc.get("parts", [toc]):
        if (marker := {"glob": "chapters/*"}) in (pages := part.get("chapters", [])):
            at = pages.index(marker)
            pages[at : at + 1] = [{"file": f"chapters/{chapter}"} for chapter in chapters]
    path.write_text(yaml.safe_dump(toc), "utf-8")
