"""Text with a record a line: what divides its cells, and whether its quotation marks quote."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import fmean
from typing import Any

from clevercsv import Detector

from icl_utils.data.containers import Row, as_text
from icl_utils.data.files import MAX_BYTES
from icl_utils.errors import UserError

HEAD = 200  # rows that decide the delimiter and the header
UNDIVIDED = "\0"  # the delimiter of lines that have none
_SAMPLE = 20_000  # characters for CleverCSV, which parses them in every dialect
# Lines that can only be a label and a text: fastText's, TREC's, the Financial PhraseBank's.
_SURE_LINES = (
    r"(?P<label>(?:__label__\S+\s+)+)(?:[,:|-]\s)?(?P<text>.*)",
    r"(?P<text>.*?\S)(?P<label>(?:\s+__label__\S+)+)",
    r"(?P<label>[A-Z]+:[a-z]+) +(?P<text>[^\t]*)",
    r"(?P<text>.*[^\w\s] ?|[^\t,;|]*)@(?P<label>[^\W\d][\w-]*)",
    r"(?P<label>\S+) \|\|\| (?P<text>.*)",
    r"(?P<text>.*) \|\|\| (?P<label>\S+)",
)
_FIRST_WORD = r"(?P<label>\S+)(?:\s*[,:|-]\s)?(?P<text>.*)"
_MARKED = re.compile(r"[\w-]+:[\w-]*|[-+]?\d+")  # a first word such as `spam:` or `1`


def rows(
    text: str, name: str, expected: set[str], width: int, notices: list[str]
) -> tuple[Iterator[Row], dict[str, Any]]:
    """The rows, parsed as they are asked for, and their dialect for `reader`, if they have one."""
    csv.field_size_limit(MAX_BYTES)
    delimiters = "\t|,;" if width else "\t,;|" if ".tsv" in name.lower() else ",;\t|"
    if hint := re.match(r'"?sep=(.)"?[^\w\n]*\n', text, re.IGNORECASE):
        text, delimiters = text[hint.end() - 1 :], hint[1]
    delimiter, headed = _delimiter(text, delimiters, expected, width)
    if "label" in expected and not headed and (form := _form_of_lines(text, delimiter)):
        notices.append(f"{name}: Each line was read as a label and a text.")
        return _labelled_lines(text, form, name), {}
    bare = bool(width) or delimiter in "\t|"  # such files are often written with no quoting
    fault, broken = _quoting_fault(text, delimiter) if '"' in text else (0, False)
    spaced = re.compile(rf'" +(?={re.escape(delimiter)}|$)', re.MULTILINE)
    if broken and delimiter != "\t" and spaced.search(text):  # spaces typed after closing quotes
        text = spaced.sub('"', text)
        fault, broken = _quoting_fault(text, delimiter)
    if broken and not bare:
        raise UserError(
            f"{name}, row {fault}: a quotation mark is not closed, or text follows it. "
            'Put the whole cell in quotation marks and double those inside it ("").'
        )
    if fault and bare:
        notices.append(f"{name}: Quotation marks were read as plain text, because of row {fault}.")
    elif fault:
        notices.append(f"{name}: A quoted cell in row {fault} holds lines that look like rows.")
    quoting = csv.QUOTE_NONE if fault and bare else csv.QUOTE_MINIMAL
    cells = (list(map(str.strip, row)) for row in reader(text, delimiter, quoting=quoting))
    return enumerate(cells, start=1), {"delimiter": delimiter, "quoting": quoting}


def _lines(text: str) -> Iterator[str]:
    """In blocks, since one StringIO would copy the text at four bytes a character."""
    blocks = re.finditer(r"(?s:.{1,65536}).*\n?", text)
    return chain.from_iterable(io.StringIO(block[0]) for block in blocks)


def reader(text: str, delimiter: str, **dialect: Any) -> Any:
    return csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True, **dialect)


def _head(text: str, delimiter: str) -> list[list[str]]:
    return list(islice(filter(filled, reader(text[:1_000_000], delimiter)), HEAD))


def _delimiter(text: str, offered: str, expected: set[str], width: int) -> tuple[str, bool]:
    """The delimiter, and whether it sets a known heading apart. Failing that, CleverCSV decides."""

    def evidence(delimiter: str) -> tuple[int, int]:
        head = [row for row in _head(text, delimiter) if len(row) > 1]
        headings = max((found(row, expected) for row in head), default=0)
        of_width = sum(filled(row) == width for row in head)
        return headings >= width if width else min(headings, 2), of_width

    shown = {delimiter: evidence(delimiter) for delimiter in offered}
    headings, _ = best = max(shown.values())
    if headings < 2 and not width and any(found(r, expected) for r in _head(text, UNDIVIDED)[:1]):
        # One column. Its owner's program has quoted the cells that hold its own delimiter.
        unused = (d for d in offered[:2] if all(len(row) < 2 for row in reader(text, d)))
        return next(unused, UNDIVIDED), True
    left = [delimiter for delimiter in offered if shown[delimiter] == best]
    sample = text[:_SAMPLE].rpartition("\n")[0] if len(text) > _SAMPLE else text
    present = [delimiter for delimiter in left if delimiter in (sample or text)]
    dialect = Detector().detect(sample, present) if sample and len(present) > 1 else None
    return getattr(dialect, "delimiter", "") or (present or left)[0], bool(headings)


def _quoting_fault(text: str, delimiter: str) -> tuple[int, bool]:
    """The first row that CSV's quoting breaks (True) or runs into later rows (False), or 0."""
    counts = Counter(line.count(delimiter) for line in islice(_lines(text), HEAD) if line.strip())
    usual, number, suspect = max(counts, key=counts.__getitem__, default=0), 0, 0
    try:
        for number, row in enumerate(reader(text, delimiter, strict=True), start=1):
            if "\n" in (joined := delimiter.join(row)) and not suspect:
                first, *_, last = joined.split("\n")
                whole = first.count(delimiter) == last.count(delimiter) == usual
                if any("\n" in cell and delimiter in cell for cell in row):
                    suspect = number if whole or delimiter == "\t" else 0
    except csv.Error:
        return number + 1, True
    return suspect, False


def _form_of_lines(text: str, delimiter: str) -> str | None:
    """The pattern of lines that are no table, but hold a label and a text."""
    lines = list(islice(filter(None, map(str.strip, _lines(text))), 10 * HEAD))
    for form in _SURE_LINES if lines[1:] else ():
        if fmean(bool(re.fullmatch(form, line)) for line in lines[1:]) >= 0.9:
            return form
    words, head = [line.split()[0] for line in lines[1:]], _head(text, delimiter)
    regular = max(Counter(len(row) for row in head if len(row) > 1).values(), default=0)
    if words and all(map(_MARKED.fullmatch, words)):
        is_table = regular == len(head) and any(map(_recur, zip(*head, strict=True)))
        return _FIRST_WORD if regular < len(head) or (_recur(words) and not is_table) else None
    return _FIRST_WORD if regular < len(head) / 2 and _recur(words) else None


def _recur(values: Sequence[str]) -> bool:
    """As labels do."""
    counts = [*Counter(values).values()]
    return len(counts) > 1 and counts.count(1) <= len(values) / 100


def _labelled_lines(text: str, form: str, name: str) -> Iterator[Row]:
    yield 0, ["label", "text"]
    for number, line in enumerate(map(str.strip, _lines(text)), start=1):
        if sorted(re.findall(r"\w+", line[:20].lower())) == ["label", "text"] and number == 1:
            continue
        parts = re.fullmatch(form, line) or {"label": "", "text": line}
        labels = [word.removeprefix("__label__").rstrip(":") for word in parts["label"].split()]
        yield number, [as_text(labels, name), parts["text"].strip()]


def found(row: list[str], expected: set[str]) -> int:
    """How many of the expected headings a row holds."""
    return len(expected.intersection(plain(cell) for cell in row if len(cell) < 200))


def filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def plain(heading: str) -> str:
    return re.sub(r"[\s_*:#-]", "", heading).casefold()
