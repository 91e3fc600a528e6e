"""Label a file: read its texts, and write it again with our columns."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain, count, pairwise
from os import PathLike
from pathlib import Path

import pandas as pd

from icl_utils.compare.labeller import NO_TEXT, Labeller
from icl_utils.compare.writers import Answers, Output
from icl_utils.data.columns import Columns
from icl_utils.data.delimited import plain
from icl_utils.data.files import read_text, some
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
    accuracy: float | None = None,
) -> None:
    """Write `source` to `target`, with each row's `prediction` and `probability`.

    With `accuracy`, the column `review` marks the rows to check, so that the rest reach it.
    """
    source, target = Path(source).expanduser(), Path(target).expanduser()
    if target.exists() and source.exists() and target.samefile(source):
        raise UserError(f"{target} is the file to label. Give --to another name.")
    least = 0 if accuracy is None else labeller.least_probability(accuracy)
    table, column = _read(source, labeller, text_column, encoding)
    added = _new_headings(table, ["prediction", "probability", *["review"] * bool(accuracy)])
    output = Output(source, target, table, added, labeller.labels)
    for notice in (*table.notices, f"Texts are from the column {column!r:.60}."):
        announce(notice)
    by_status, marks = defaultdict(list), Counter[str | None]()

    def answers() -> Answers:
        numbers = iter(table.rows.index)
        with loop_bar(len(table.rows), f"Labelling {source.name}") as bar:
            for batch in labeller.batches(table.rows[column].tolist()):
                for label, chance, status in batch.itertuples(index=False):
                    by_status[status].append(int(next(numbers)))
                    review = None if status == NO_TEXT else "no" if chance >= least else "yes"
                    marks[review] += 1
                    found = (label, round(chance, 4)) if status == OK else (None, None)
                    yield (*found, review)[: len(added)]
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
        f"{some(added)} of {target}."
    )
    for status, numbers in by_status.items():
        where = f"row {some(numbers)} of {source.name}"
        announce(f"{len(numbers):,} row(s) have no prediction ({status}): see {where}.")
    if accuracy:
        tested, goal = f"{len(labeller.held_out[0]):,} tested texts", f"{100 * accuracy:g}%"
        announce(
            f"Review the {marks['yes']:,} row(s) marked yes. Going by the {tested}, the other "
            f"{marks['no']:,} should be at least {goal} right."
            if least <= 1
            else f"There is too little data to promise {goal}: of the {tested}, not even the "
            f"surest show it. So all {marks['yes']:,} row(s) are marked for review. Ask for less, "
            "or label more texts."
        )


def _read(
    path: Path, labeller: Labeller, named: str | None, encoding: str | None
) -> tuple[Table, str]:
    """The table, and its column of texts: the one that is named, or else the one measured."""
    wanted = named or labeller.text_column
    # Numbers name the columns of a table with no header.
    columns = Columns(None if str(wanted).isdigit() else wanted)
    table = _lines(path, columns, encoding) or read_table(path, columns.headings, encoding)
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
    if table.layout.get("dialect") or "sheet" in table.layout:
        # Empty rows stay, so that the new columns can be pasted beside the old ones.
        filled = table.rows.index.tolist()
        spans = (range(a, b if b - a <= _MOST_EMPTY else a + 1) for a, b in pairwise(filled))
        numbers = [*chain.from_iterable(spans), filled[-1]]
        table = replace(table, rows=table.rows.reindex(numbers, fill_value=""))
    return table, column


def _lines(path: Path, columns: Columns, encoding: str | None) -> Table | None:
    """A .txt file with a text a line."""
    lines = (
        read_text(path, encoding).strip("\n").split("\n") if path.suffix.lower() == ".txt" else []
    )
    headings = set(map(plain, columns.headings))
    if not lines or _is_table(lines, headings):
        return None
    texts = pd.Series([line.strip() for line in lines], range(1, len(lines) + 1), dtype=object)
    heading = texts.pop(1).strip('"') if plain(texts[1].strip('"')) in headings else "text"
    if not any(texts):
        raise UserError(f"{path.name} has no texts. Check that it is the right file.")
    return Table(path.name, texts.to_frame(heading))


def _is_table(lines: list[str], headings: set[str]) -> bool:
    """Whether a .txt file has a header and rows below it, or a tab in every line."""
    first, *rest = [line for line in lines if line.strip()] or [""]
    for mark in filter(first.__contains__, "\t,;|" if rest else ""):
        cells = first.replace('"', "").split(mark)
        short = all(len(cell.split()) <= 3 for cell in cells)
        if short and mark in rest[0] and headings & set(map(plain, cells)):
            return True
    return bool(rest) and all("\t" in line.strip() for line in (first, *rest))


def _new_headings(table: Table, wanted: list[str]) -> list[str]:
    """A file that was labelled before keeps its columns, and gets `prediction_2`."""
    numbered = ([f"{heading}_{number}" for heading in wanted] for number in count(2))
    taken = {plain(column.partition(".")[0]) for column in table.rows}  # JSON may nest keys
    return next(own for own in chain([wanted], numbered) if taken.isdisjoint(map(plain, own)))
