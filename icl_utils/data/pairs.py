"""Pairs such as countries and their capitals, whose answers are free and make no set of labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.data.downloads import data_folder
from icl_utils.data.load import checked_template
from icl_utils.data.records import Dataset, Example
from icl_utils.data.tables import frame_table, read_table
from icl_utils.errors import UserError
from icl_utils.seeds import rng

_LEAST = 4


@dataclass(frozen=True, repr=False)
class Pairs(Dataset[Example]):
    def describe(self) -> dict[str, Any]:
        return super().describe() | {"counts": {}}  # labels are published, and answers are private


def load_pairs(
    source: Any,
    data_dir: str | Path | None = None,
    *,
    seed: int = 0,
    text_column: str | None = None,
    label_column: str | None = None,
    template: str | None = None,
    encoding: str | None = None,
    **_: Any,
) -> Pairs:
    """A file or DataFrame of two columns, or of more if two are named. Half of it is the test."""
    named = list(filter(None, [text_column, label_column]))
    if isinstance(source, pd.DataFrame):
        table = frame_table(source, "DataFrame")
    else:
        path, folder = Path(str(source)).expanduser(), data_folder(data_dir)
        table = read_table(folder / path if folder and not path.exists() else path, named, encoding)
    columns = [column for name in named for column in table.named(name)]
    if len(columns) == len(named) == 1:
        rest = [column for column in table.rows if column not in columns]
        columns = columns + rest if text_column else rest + columns
    if len(columns := columns if named else list(table.rows)) != 2:
        raise UserError(
            f"{table.name} has the columns {', '.join(table.rows)}. Pairs need two: name them "
            "with `text_column` and `label_column`."
        )
    rows = table.rows[columns].set_axis(["text", "label"], axis="columns")
    whole = rows[rows.ne("").all(axis="columns")].drop_duplicates()
    if len(twice := whole[whole["text"].duplicated()]):
        raise UserError(f"{table.name}, row {twice.index[0]}: its text has two answers. Keep one.")
    if len(whole) < _LEAST:
        raise UserError(f"{table.name} has {len(whole)} whole pairs, and needs at least {_LEAST}.")
    notices = [*table.notices, f"Texts are from '{columns[0]}', and answers from '{columns[1]}'."]
    notices += [f"{len(rows) - len(whole)} empty or repeated rows were skipped."] * (
        len(rows) > len(whole)
    )
    pairs = [Example(*pair) for pair in sorted(whole.itertuples(index=False))]
    pairs = [pairs[i] for i in rng(seed, "pairs").permutation(len(pairs))]
    labels, template = sorted({*whole["label"]}), checked_template(template or "{text}: {label}")
    return Pairs(table.name, pairs[::2], pairs[1::2], labels, template, notices=notices)
