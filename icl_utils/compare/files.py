"""Label a file: read its texts, and write it again with two more columns."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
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
    table, column = _read(source, Columns(text_column), encoding)
    _refuse_to_replace(source, target)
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

    output.write(answers())
    announce(
        f"Labelled {len(by_status.pop(OK, ())):,} of {len(table.rows):,} rows: see the columns "
        f"{' and '.join(output.added)} of {target}."
    )
    for status, numbers in by_status.items():
        where = f"row {some(numbers)} of {source.name}"
        announce(f"{len(numbers):,} row(s) have no prediction ({status}): see {where}.")


def _read(path: Path, columns: Columns, encoding: str | None) -> tuple[Table, str]:
    """The table, and its column of texts."""
    table = _one_column(path, columns, encoding) or read_table(path, columns.headings, encoding)
    if len(table.rows.columns) == 1 and not (columns.text or table.named(*columns.headings)):
        raise UserError(
            f"{path.name} has one column, and its first cell, {table.rows.columns[0]!r:.60}, may "
            "be a heading or a text. Put the heading `text` above it, or give --text-column."
        )
    column = columns.find_text(table)
    if path.suffix.lower() in (*DELIMITED, ".xlsx", ".xls", ".ods"):
        # Empty rows stay, so that the new columns can be pasted beside the old ones.
        numbers = range(table.rows.index[0], table.rows.index[-1] + 1)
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
        cells = first.replace('"', "").translate(str.maketrans(",;|", "\t\t\t")).split("\t")
        if not headed and ("\t" in first or headings & set(map(plain, cells))):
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


def _new_headings(table: Table) -> list[str]:
    """A file that was labelled before keeps its columns, and gets `prediction_2`."""
    headings, number = ["prediction", "probability"], 1
    while table.named(*headings):
        number += 1
        headings = [f"prediction_{number}", f"probability_{number}"]
    return headings


def _refuse_to_replace(source: Path, target: Path) -> None:
    if not target.exists():
        return
    if target.samefile(source):
        raise UserError(f"{target} is the file to label. Give --to another name.")
    with suppress(UserError):
        if not target.stat().st_size or read_table(target, ["prediction"]).named("prediction"):
            return
    raise UserError(f"{target} exists and holds no predictions. Delete it, or use another name.")
