"""Graph files, read into an index that is kept in the user's cache and reused."""

import gzip
import hashlib
import json
import re
import shutil
import time
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyoxigraph as ox
from filelock import FileLock

from icl_utils.data.files import read_text
from icl_utils.data.tables import read_rows
from icl_utils.errors import UserError
from icl_utils.kbqa.forms.conventions import BLANK, TABLE, VALUE
from icl_utils.kbqa.forms.tree import DATE, XSD
from icl_utils.lm.progress import announce
from icl_utils.written import cache_folder, checksum

INDEX_VERSION = 2
_RDF = {".nt": ox.RdfFormat.N_TRIPLES, ".ttl": ox.RdfFormat.TURTLE}
_HEADINGS = (
    {"subject", "head", "source", "from", "entity", "s", "h"},
    {"relation", "predicate", "property", "rel", "p", "r"},
    {"object", "tail", "target", "to", "value", "o", "t"},
)
_QUANTITY = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")  # 007 stays text
_GROUPED = re.compile(r"-?[0-9][0-9.]*(,[0-9]+)+(\.[0-9]+)?")
_BATCH = 200_000  # facts that are in memory at once
_TITLE_ROWS = 5


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    try:
        return checksum(path)
    except FileNotFoundError:
        raise UserError(f"There is no file {path}. Check its name and folder.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def build_once(target: Path, build: Callable[[Path], None]) -> None:
    """Unless the folder `target` is there, `build` fills it. It appears whole or not at all."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.parent / "lock"):
            if not target.exists():
                draft = target.parent / "unfinished"
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir()
                build(draft)
                draft.rename(target)
    except OSError as error:
        raise UserError(
            f"Cannot write the graph's index in {target.parent} ({error}). "
            "Free some space, or set ICL_BOOK_CACHE to another folder."
        ) from None


def index(paths: Sequence[Path], encoding: str | None = None) -> tuple[Path, list[str]]:
    """The folder that holds these files' store, and what was skipped in reading them."""
    home = cache_folder() / "graphs" / digest(*(str(path.resolve()) for path in paths))
    folder = home / digest(INDEX_VERSION, encoding, *map(file_digest, paths))

    def build(draft: Path) -> None:
        (draft / "notices.json").write_text(json.dumps(_load(paths, draft / "store", encoding)))
        for outdated in home.iterdir():
            if outdated.is_dir() and outdated != draft:
                shutil.rmtree(outdated, ignore_errors=True)

    build_once(folder, build)
    return folder, json.loads((folder / "notices.json").read_text())


def _load(paths: Sequence[Path], folder: Path, encoding: str | None) -> list[str]:
    formats = [_rdf_format(path) for path in paths]
    if any(formats) and not all(formats):
        raise UserError("The graph mixes RDF files and tables. Convert them to one kind.")
    store, notices = ox.Store(str(folder)), list[str]()
    for number, (path, rdf) in enumerate(zip(paths, formats, strict=True)):
        if rdf:
            quads = _with_iris(_read_rdf(path, rdf, encoding), f"{BLANK}{number}-")
            batches: Iterator[Iterable[ox.Quad]] = _batches(quads, path)
        else:
            batches = map(table_quads, _batches(read_triples(path, notices, encoding), path))
        for batch in batches:
            store.bulk_extend(batch)
    if next(iter(store), None) is None:
        raise UserError(f"{paths[0].name} has no facts. Check that it is the right file.")
    store.optimize()
    return notices


def _batches(facts: Iterator[Any], path: Path) -> Iterator[list[Any]]:
    done, told = 0, time.monotonic()
    while batch := list(islice(facts, _BATCH)):
        yield batch
        done += len(batch)
        if time.monotonic() - told > 10:
            told = time.monotonic()
            announce(f"Indexing {path.name}, which is done once: {done:,} facts so far.")


def _rdf_format(path: Path) -> ox.RdfFormat | None:
    return _RDF.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def _read_rdf(path: Path, rdf: ox.RdfFormat, encoding: str | None) -> Iterator[ox.Quad]:
    def parse(source: Any) -> Iterator[ox.Quad]:
        return ox.parse(source, rdf, base_iri="http://localhost/")

    with path.open("rb") as file:
        source: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:  # streamed, so a well-formed UTF-8 file may have any size
            for _ in parse(source):
                pass
            source.seek(0)
        except (SyntaxError, EOFError, zlib.error, gzip.BadGzipFile):
            source = read_text(path, encoding).encode()
        try:
            yield from parse(source)
        except SyntaxError as error:
            raise UserError(f"{path.name} is not valid {rdf.name}: {error.msg}") from None


def _with_iris(quads: Iterator[ox.Quad], prefix: str) -> Iterator[ox.Quad]:
    """A query cannot refer to a blank node, so each gets an IRI."""
    numbers: dict[str, int] = {}

    def named(node: Any) -> Any:
        if not isinstance(node, ox.BlankNode):
            return node
        return ox.NamedNode(f"{prefix}{numbers.setdefault(node.value, len(numbers))}")

    for quad in quads:
        if isinstance(quad.subject, ox.BlankNode) or isinstance(quad.object, ox.BlankNode):
            quad = ox.Quad(named(quad.subject), quad.predicate, named(quad.object))
        yield quad


def read_triples(
    path: Path, notices: list[str], encoding: str | None = None
) -> Iterator[list[str]]:
    """The rows of a table of subject, relation and object. What is skipped joins the `notices`."""
    lines, found = read_rows(path, set().union(*_HEADINGS), encoding=encoding, width=3)
    notices += found
    rows = _filled(lines)
    if not (head := list(islice(rows, _TITLE_ROWS + 1))):
        raise UserError(f"{path.name} is empty. Check that it is the right file.")
    start, order = _find_start([row for _, row in head])
    if head[0][0] == 0 and not order:  # the file's own names for three columns
        start = 1
    elif start:
        notices.append(f"{path.name}: {start} row(s) above the facts were skipped.")
    header, grouped = head[start][1] if order else None, ""
    for number, row in chain(head[start:], rows):
        if row == header:
            continue
        cells = [row[i] if i < len(row) else "" for i in order] if order else row
        if len(cells) != 3 or not all(cells) or len(row) > len(header or cells):
            raise UserError(
                f"{path.name}, row {number}: expected subject, relation and object, but found "
                f"{str(row)[:80]}. Give all three, and put quotation marks around a name that "
                "holds the delimiter. Further columns need the header subject, relation, object. "
                "RDF files must end in .nt or .ttl."
            )
        if not grouped and "," in cells[2] and _GROUPED.fullmatch(cells[2]):
            grouped = f"{path.name}, row {number}: the object"
        yield cells
    if grouped:
        notices.append(
            f"{grouped} and any cells like it are text, since a comma may mark thousands or "
            "decimals. To compare them as numbers, write them as 1200 or 1.5."
        )


def plain(text: str) -> str:
    """What looks the same is the same: accents are composed, and no-break spaces are spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Each row that is no comment, less its empty cells at the end."""
    for number, row in rows:
        cells = [cell if cell.isascii() else plain(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (len(cells) == 1 and cells[0].startswith("#")):
            yield number, cells


def _find_start(head: list[list[str]]) -> tuple[int, list[int]]:
    """Where the table starts and, if it starts with a header, which columns hold the triple."""
    for position, row in enumerate(head):
        words = [cell.casefold().strip("*:# ") for cell in row]
        order = [i for known in _HEADINGS for i, word in enumerate(words) if word in known]
        if len(order) == 3 and all(known & {*words} for known in _HEADINGS):
            return position, order
    return next((i for i, row in enumerate(head) if len(row) >= 3), 0), []


def table_quads(triples: Sequence[Sequence[str]]) -> Iterator[ox.Quad]:
    cells = {cell for triple in triples for cell in triple}
    nodes = {cell: ox.NamedNode(TABLE.iri(cell)[1:-1]) for cell in cells}
    for subject, relation, value in triples:
        yield ox.Quad(nodes[subject], nodes[relation], nodes[value])
    for cell, node in nodes.items():
        if _QUANTITY.fullmatch(cell):
            kind = "double" if "e" in cell.lower() else "decimal" if "." in cell else "integer"
            datatype = ox.NamedNode(XSD + kind)
            yield ox.Quad(node, ox.NamedNode(VALUE), ox.Literal(cell, datatype=datatype))
        elif DATE.fullmatch(cell) and "-" in cell:
            yield ox.Quad(node, ox.NamedNode(VALUE), ox.Literal(cell))
