"""From a user's table to a dataset: tidy the labels, split the rows."""

import hashlib
import re
import unicodedata

import numpy as np
import pandas as pd

from icl_utils.data import exports
from icl_utils.data.columns import Columns
from icl_utils.data.files import some
from icl_utils.data.records import Dataset, Example
from icl_utils.data.tables import Table
from icl_utils.errors import UserError

TEST_SHARE = 0.25
MAX_LABELS = 5_000
HELD_OUT = f"{TEST_SHARE:.0%} of each label's texts are held out to test"


def dataset(tables: list[Table], columns: Columns, seed: int) -> Dataset:
    """A dataset from one table, which is split, or from a training table and a test table."""
    name = " + ".join(dict.fromkeys(table.name for table in tables))
    notices = [notice for table in tables for notice in table.notices]
    parts = [_usable(table, columns, notices) for table in tables]
    if len(parts) == 2:
        parts = [parts[0].assign(test=False), parts[1].assign(test=True)]
    rows = pd.concat(parts, ignore_index=True)
    rows["label"] = _one_spelling(rows["label"], notices)
    labels = _checked_labels(rows, name)
    rows["key"] = _text_keys(rows["text"], seed)
    came_split = "test" in rows
    rows = _without_overlap(rows, notices) if came_split else _split(rows, seed, notices)
    train, test = rows[~rows["test"]], rows[rows["test"]]
    if len(unseen := test[~test["label"].isin(train["label"].unique())]):
        raise UserError(
            f"{_place(unseen)}: the label {unseen['label'].iloc[0]!r:.60} has no training row of "
            "its own. Add one, or remove the label from the test rows."
        )
    notices = [notice.removeprefix(f"{name}: ") for notice in dict.fromkeys(notices)]
    heading = columns.find(tables[0])[0].strip()
    sides = _examples(train), _examples(test)
    return Dataset(
        name, *sides, labels, notices=notices, text_column=heading, came_split=came_split
    )


def _usable(table: Table, columns: Columns, notices: list[str]) -> pd.DataFrame:
    """The rows that have a text and a label: `text`, `label`, `file`, `row` and perhaps `test`."""
    text, label = columns.find(table)
    names = [f"{column!r:.60}" for column in (text, label)]
    if table.header == "assumed" and not columns.text:  # it may be a text, and notices are public
        names = [f"number {list(table.rows).index(column) + 1}" for column in (text, label)]
        notices.append(f"{table.name}: The first row was taken for a header.")
    notices.append(f"Texts are from the column {names[0]}, and labels from {names[1]}.")
    rows = table.rows[[text, label]].set_axis(["text", "label"], axis=1)
    rows = rows.assign(file=table.name, row=rows.index)
    for column in table.named("split"):
        side = table.rows[column].str.lower()
        if set(side.unique()) == {"train", "test"}:
            rows["test"] = (side == "test").to_numpy()
            notices.append(f"The column {column!r} says which rows are for testing.")
    rows = rows[_accepted(table, label, notices)]
    rows = rows.assign(label=_unlisted(rows))
    for column in ("text", "label"):
        blank = rows[column] == ""
        if blank.all():
            raise UserError(f"{table.name} has no row with both a text and a label.")
        if blank.any():
            numbers = some(rows["row"][blank].tolist())
            notices.append(
                f"{table.name}: Skipped {blank.sum():,} row(s) with no {column}: {numbers}."
            )
        rows = rows[~blank]
    texts = [unicodedata.normalize("NFC", t).replace("\xa0", " ") for t in rows["text"].tolist()]
    return rows.assign(text=np.array(texts, dtype=object))


def _accepted(table: Table, label: str, notices: list[str]) -> pd.Series:
    """Which rows were not turned down in the tool that they come from."""
    accepted = pd.Series(True, table.rows.index)
    for heading, (kept, refused) in exports.VERDICTS.items():
        for column in set(table.named(heading)) - {label}:
            verdicts = table.rows[column].str.lower()
            if verdicts[verdicts != ""].isin(kept | refused).mean() > 0.5:
                accepted &= verdicts.isin(kept | {""})
    if numbers := accepted.index[~accepted].tolist():
        count = f"{len(numbers):,} row(s) that were not accepted"
        notices.append(f"{table.name}: Skipped {count}: {some(numbers)}.")
    return accepted


def _unlisted(rows: pd.DataFrame) -> pd.Series:
    """A cell may spell a list of labels. One is allowed."""
    lists = exports.listed(rows["label"].unique().tolist())
    if several := next((cell for cell, items in lists.items() if len(items) > 1), None):
        place = _place(rows[rows["label"] == several])
        raise UserError(f"{place}: there are several labels, {several:.60}. Keep one a row.")
    return rows["label"].map(lambda cell: "".join(lists.get(cell, [cell])))


def _one_spelling(labels: pd.Series, notices: list[str]) -> pd.Series:
    """Labels that differ only in case, width or spacing take their most frequent spelling."""
    spellings: dict[str, list[str]] = {}
    for typed, _ in sorted(labels.value_counts().items(), key=lambda pair: (-pair[1], pair[0])):
        key = unicodedata.normalize("NFKC", _tidy(typed)).casefold()
        spellings.setdefault(key, []).append(typed)
    merged = [group for group in spellings.values() if len(group) > 1]
    notices += [f"{some(g)} were read as one label, {_tidy(g[0])!r:.60}." for g in merged[:10]]
    if merged[10:]:
        notices.append(f"So were the spellings of {len(merged) - 10:,} more labels.")
    return labels.map({typed: _tidy(group[0]) for group in spellings.values() for typed in group})


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).replace("\u200b", "").split()) or label


def _checked_labels(rows: pd.DataFrame, name: str) -> list[str]:
    """The labels in natural order, so that 2 comes before 10."""
    labels = rows["label"].unique().tolist()
    if len(labels) == 1:
        raise UserError(f"{name} has only one label, {labels[0]!r:.60}. It needs two or more.")
    if len(labels) > MAX_LABELS:
        raise UserError(
            f"{name} has {len(labels):,} different labels; the limit is {MAX_LABELS:,}. "
            "Check label_column."
        )
    if twins := [label for label in labels if label.endswith(".0") and label[:-2] in labels]:
        raise UserError(
            f"{_place(rows[rows['label'] == twins[0]])}: {twins[0]!r:.60} and "
            f"{twins[0][:-2]!r:.60} are both labels. Write them alike, or rename one of them."
        )
    return sorted(labels, key=lambda x: re.sub(r"\d+", lambda n: n[0].zfill(20), x.casefold()))


def _text_keys(texts: pd.Series, seed: int) -> np.ndarray:
    """A seeded random number for each text, the same where only case and spacing differ."""
    plain = np.array([" ".join(text.casefold().split()) for text in texts.tolist()], dtype=object)
    salt = hashlib.sha256(str(seed).encode()).hexdigest()[:16]
    return pd.util.hash_array(plain, hash_key=salt, categorize=False)


def _split(rows: pd.DataFrame, seed: int, notices: list[str]) -> pd.DataFrame:
    """Hold out a share of each label's texts. The order of the file does not decide which."""
    texts = rows.drop_duplicates(["key", "label"])
    if len(lone := texts[~texts["label"].duplicated(keep=False)]):
        more = f" The same goes for {some(lone['label'][1:])}." if len(lone) > 1 else ""
        raise UserError(
            f"{_place(lone)}: the label {lone['label'].iloc[0][:60]!r} has only one text, and "
            f"needs one to show and one to test. Add another, or correct or remove the row.{more}"
        )
    disputed = texts["key"].duplicated(keep=False)
    if disputed.any():
        numbers = some(texts["row"][disputed].tolist())
        notices.append(f"Texts with conflicting labels are kept out of the test: rows {numbers}.")
    keys = texts[~disputed].groupby("label")["key"]
    quota = (keys.transform("size") * TEST_SHARE).round().clip(lower=1)
    held_out = texts["key"][~disputed][keys.rank() <= quota]
    if held_out.empty:
        raise UserError(f"{_place(texts)}: every text has conflicting labels. Check text_column.")
    notices.append(f"{HELD_OUT} (seed {seed}).")
    if repeated := len(rows) - len(texts):
        notices.append(f"{repeated:,} row(s) repeat a text, and stay on its side of the split.")
    return rows.assign(test=rows["key"].isin(held_out))


def _without_overlap(rows: pd.DataFrame, notices: list[str]) -> pd.DataFrame:
    leaked = ~rows["test"] & rows["key"].isin(rows["key"][rows["test"]])
    if leaked.any():
        notices.append(
            f"Skipped {leaked.sum():,} training row(s) whose text is also tested: "
            f"{some(rows['row'][leaked].tolist())}."
        )
    return rows[~leaked]


def _examples(rows: pd.DataFrame) -> list[Example]:
    return list(map(Example, rows["text"].tolist(), rows["label"].tolist()))


def _place(rows: pd.DataFrame) -> str:
    return f"{rows['file'].iloc[0]}, row {rows['row'].iloc[0]}"
