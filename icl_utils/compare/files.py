"""Label a file: read its texts, and write it again with two more columns."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise
from os import PathLike
from pathlib import Path

import pandas as pd

from icl_utils.compare.labeller import Labeller
from icl_utils.compare.writers import DELIMITED, Answer, Output
from icl_utils.data.columns import Columns
from icl_utils.data.delimited import plain
from icl_utils.data.files import MAX_BYTES, read_text, some
from icl_utils.data.tables import Table, read_table
from icl_utils.errors import UserError
from icl_utils.evidence.rows import OK
from icl_utils.lm.progress import announce, loop_bar

_MOST_EMPTY = 10_000  # rows in a run; past that, what follows is a stray cell


def label_file(
    labeller: Labeller,
    source: str | PathLike[str],
    target: str | PathLike[str],
    *,
    text_column: str | None = None,
    encoding: str | None = None,
) -> None:
    """Write `source` to `target`, with each row's `prediction` and `probability`."""
    source, target = Path(source).expanduser(), Path(target).expanduser()
    if target.exists() and source.exists() and target.samefile(source):
        raise UserError(f"{target} is the file to label. Give --to another name.")
    table, column = _read(source, labeller, text_column, encoding)
    output = Output(source, target, table.rows, _new_headings(table), encoding)
    for notice in (*table.notices, f"Texts are from the column {column!r:.60}."):
        announce(notice)
    by_status = defaultdict(list)

    def answers() -> Iterator[Answer]:
        numbers = iter(table.rows.index)
        with loop_bar(len(table.rows), f"Labelling {source.name}") as bar:
            for batch in labeller.batches(table.rows[column].tolist()):
                for label, share, status in batch.itertuples(index=False):
                    by_status[status].append(int(next(numbers)))
                    rounded = None if pd.isna(share) else round(share, 4)
                    yield (label, rounded) if status == OK else (None, None)
                bar.update(len(batch))
        if OK not in by_status:
            causes = ", ".join(f"{status}: {len(rows):,}" for status, rows in by_status.items())
            raise UserError(
                f"No row of {source.name} got a label ({causes}), so {target} was not written. "
                "Check --text-column and the model, or try another --setup."
            )

    output.write(answers())
    announce(
        f"Labelled {len(by_status.pop(OK, ())):,} of {len(table.rows):,} rows: see the columns "
        f"{' and '.join(output.added)} of {target}."
    )
    for status, numbers in by_status.items():
        where = f"row {some(numbers)} of {source.name}"
        announce(f"{len(numbers):,} row(s) have no prediction ({status}): see {where}.")


def _read(
    path: Path, labeller: Labeller, named: str | None, encoding: str | None
) -> tuple[Table, str]:
    """The table, and its column of texts: the one that is named, or else the one measured."""
    wanted = named or labeller.text_column
    # Numbers name the columns of a table with no header.
    columns = Columns(None if str(wanted).isdigit() else wanted)
    table = _one_column(path, columns, encoding) or read_table(path, columns.headings, encoding)
    headed = table.named(columns.text or "text")
    if not headed and (table.header == "assumed" or (table.header == "absent" and table.skipped)):
        raise UserError(
            f"The first row of {path.name} may be a heading or a text. If it is a header, name the "
            "column of texts with --text-column. If not, add a header with `text` above the texts."
        )
    if named or (columns.text and table.named(columns.text)):
        column = Columns(wanted).find_text(table)
    else:
        column = Columns().find_text(table)
        unnamed = table.header == "absent" or list(map(plain, table.rows)) == ["text"]
        if labeller.column_was_named and not unnamed:
            raise UserError(
                f"The comparison was of the column {wanted!r:.60}, which {path.name} lacks. If "
                f"such texts are in one of {some(table.rows)}, name it with --text-column."
            )
    if path.suffix.lower() in (*DELIMITED, ".xlsx", ".xls", ".ods"):
        # Empty rows stay, so that the new columns can be pasted beside the old ones.
        filled = table.rows.index.tolist()
        spans = (range(a, b if b - a <= _MOST_EMPTY else a + 1) for a, b in pairwise(filled))
        numbers = [*chain.from_iterable(spans), filled[-1]]
        table = replace(table, rows=table.rows.reindex(numbers, fill_value=""))
    return table, column


def _one_column(path: Path, columns: Columns, encoding: str | None) -> Table | None:
    """A file of texts alone, in which no comma or semicolon divides anything."""
    if path.suffix.lower() not in DELIMITED:
        return None
    text = read_text(path, encoding).strip("\n")
    first, headings = text.partition("\n")[0], set(map(plain, columns.headings))
    headed = plain(first.strip().strip('"')) in headings
    if path.suffix.lower() == ".txt":
        if not headed and _is_table(text.split("\n"), headings):
            return None
        lines = text.split("\n") if headed else ["text", *text.split("\n")]
    elif not headed:
        return None
    else:
        csv.field_size_limit(MAX_BYTES)
        reader = csv.reader(io.StringIO(text), delimiter="\0", strict=True)
        try:
            lines = ["".join(row) for row in reader]
        except csv.Error:
            raise UserError(
                f"{path.name}, line {reader.line_num}: a quotation mark is not closed, or text "
                "follows it. If each line is one text, rename the file to end in .txt."
            ) from None
    heading, *texts = (line.strip() for line in lines)
    if not any(texts):
        raise UserError(f"{path.name} has no texts. Check that it is the right file.")
    numbers = range(1 + headed, 1 + headed + len(texts))
    return Table(path.name, pd.DataFrame({heading.strip('"'): texts}, numbers, dtype=object))


def _is_table(lines: list[str], headings: set[str]) -> bool:
    """Whether a .txt file has a header and rows below it, or a tab in every line."""
    first, *rest = [line for line in lines if line.strip()] or [""]
    for mark in filter(first.__contains__, "\t,;|" if rest else ""):
        cells = first.replace('"', "").split(mark)
        short = all(len(cell.split()) <= 3 for cell in cells)
        if short and mark in rest[0] and headings & set(map(plain, cells)):
            return True
    return bool(rest) and all("\t" in line.strip() for line in (first, *rest))


def _new_headings(table: Table) -> list[str]:
    """A file that was labelled before keeps its columns, and gets `prediction_2`."""
    headings, number = ["prediction", "probability"], 1
    while table.named(*headings):
        number += 1
        headings = [f"prediction_{number}", f"probability_{number}"]
    return headings
