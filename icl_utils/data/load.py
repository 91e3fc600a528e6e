"""`load_dataset`: work out what kind of source was named, and read it."""

import difflib
import gc
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.addresses import redacted
from icl_utils.data import hub, labelled, published
from icl_utils.data.columns import Columns
from icl_utils.data.downloads import Unavailable, data_folder
from icl_utils.data.files import some
from icl_utils.data.records import Dataset, Example, Passage
from icl_utils.data.tables import Table, frame_table, read_table
from icl_utils.errors import UserError

SAMPLES = {
    "sample-reviews": published.KNOWN["sst2"],
    "sample-news": published.KNOWN["ag_news"],
    "sample-intents": published.KNOWN["banking77"],
}
_OPTIONS = ("text_column", "label_column", "template", "label_words", "seed", "encoding")
_FILE = re.compile(r"\.([ct]sv|txt|jsonl?|ndjson|parquet|xlsx?|ods|gz)$", re.IGNORECASE)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A million new rows hold no garbage, yet searching them for it takes a third of the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_collector_paused()
def load_dataset(
    source: Any,
    data_dir: str | Path | None = None,
    *,
    samples: bool = False,
    seed: int = 0,
    text_column: str | None = None,
    label_column: str | None = None,
    template: str | None = None,
    label_words: Mapping[Any, Any] | Sequence[Any] | None = None,
    encoding: str | None = None,
) -> Dataset:
    """Read labelled texts.

    `source` is a known name, a hub id, a file, a DataFrame, a (train, test) pair of files or
    frames, or a mapping of `path` (or `train` and `test`), `name` and this function's options.
    Known names are looked for in `data_dir` (default: $ICL_BOOK_DATA) and then downloaded; with
    `samples`, a built-in sample takes the place of one that cannot be had. `seed` fixes the
    split of a single table. `label_words` renames the labels: old to new, or a list in order.
    `encoding` is that of the user's text files, where it is not to be guessed.
    """
    if isinstance(source, Mapping):
        given = (text_column, label_column, template, label_words, seed, encoding)
        return _from_mapping(source, data_dir, samples, dict(zip(_OPTIONS, given, strict=True)))
    if template is not None:
        template = checked_template(template)
    folder = data_folder(data_dir)
    if isinstance(source, str) and source.lower() in SAMPLES:
        data = _sample(source.lower())
    elif isinstance(source, str) and (entry := published.find(source)):
        try:
            data = published.load(entry, folder)
        except Unavailable:
            if not samples:
                raise
            data = _sample(entry.sample)
            data.notices.insert(0, f"{entry.name} was not found, so this sample takes its place.")
    else:
        columns = Columns(text_column, label_column)
        data = labelled.dataset(_tables(source, folder, columns, encoding), columns, seed)
    if label_words is not None:
        data = _relabelled(data, label_words)
    return replace(data, template=template or data.template)


def _from_mapping(
    source: Mapping, data_dir: str | Path | None, samples: bool, options: dict[str, Any]
) -> Dataset:
    keys = ("path", "train", "test", "name", *_OPTIONS)
    if unknown := [key for key in source if key not in keys]:
        raise UserError(
            f"A dataset has no option {unknown[0]!r:.60}. Choose from: {', '.join(keys)}."
        )
    places = [source[key] for key in ("path", "train", "test") if key in source]
    if len(places) != (1 if "path" in source else 2) or isinstance(places[0], Mapping):
        raise UserError("A dataset needs either `path`, or both `train` and `test`.")
    options |= {key: source[key] for key in _OPTIONS if key in source}
    place = places[0] if "path" in source else places
    data = load_dataset(place, data_dir, samples=samples, **options)
    # A sample keeps its own name, so that it never passes for the real thing.
    renamed = "name" in source and data.origin != "sample"
    return replace(data, name=str(source["name"])) if renamed else data


def _sample(name: str) -> Dataset:
    table = read_table(Path(__file__).with_name("samples") / f"{name}.tsv")
    data, model = labelled.dataset([table], Columns(), seed=0), SAMPLES[name]
    notice = "A small built-in sample of model-written texts: it decides no published claim."
    labels = list(model.labels) or data.labels
    return Dataset(name, data.train, data.test, labels, model.template, "sample", [notice])


def _tables(
    source: Any, folder: Path | None, columns: Columns, encoding: str | None
) -> list[Table]:
    """One table to split, or a training table and a test table."""
    if isinstance(source, pd.DataFrame):
        return [frame_table(source, "DataFrame")]
    if isinstance(source, list | tuple) and len(source) == 2:
        pair = [table for part in source for table in _tables(part, folder, columns, encoding)]
        if len(pair) == 2:
            return pair
    if not isinstance(source, str | os.PathLike) or source == "":
        raise UserError(
            "A dataset is a known name, a hub id, a file, a DataFrame or a (train, test) pair, "
            f"not {repr(redacted(source))[:60]}."
        )
    if re.match(r"\w+://", str(source)):
        raise UserError(f"{redacted(source)} is an address. Download the file, and name that.")
    path = Path(os.path.expanduser(source))
    for place in [path, *([folder / path] if folder else [])]:
        if os.path.isfile(place):
            return [read_table(place, columns.headings, encoding)]
    if _FILE.search(path.name) or (path.is_absolute() and not os.path.isdir(path)):
        raise UserError(f"There is no file {path!s:.500}. Check its name and folder.")
    if os.path.isdir(path):
        return _hub_tables(str(path), path.resolve().name, None, columns)
    if match := re.fullmatch(r"([\w.-]+/[\w.-]+)(?::([\w.-]+))?", str(source)):
        return _hub_tables(match[1], match[0], folder, columns, config=match[2])
    names = [*published.KNOWN, *SAMPLES]
    close = difflib.get_close_matches(str(source).lower(), names, n=1)
    if close == [source]:
        raise UserError(f"{source} has its own split, so it cannot be one side of a pair.")
    hint = f"Did you mean {close[0]}?" if close else f"Known names: {', '.join(names)}."
    raise UserError(
        f"{source!s:.200} is not a file, a hub id (owner/name) or a known dataset. {hint}"
    )


def _hub_tables(
    hub_id: str, name: str, folder: Path | None, columns: Columns, config: str | None = None
) -> list[Table]:
    """The training split, and the first other split whose labels are not hidden."""
    tables: list[Table] = []
    for split, frame in hub.read_splits(hub_id, (config,), folder).items():
        table = frame_table(frame, name)
        if tables and table.rows[columns.find(tables[0])[1]].isin(["", "-1"]).all():
            continue
        tables.append(replace(table, notices=[f"The split '{split}' was read."]))
    if not tables:
        raise UserError(f"{name} has no split called train, test, validation or dev.")
    return tables[:2]


def checked_template(template: Any) -> str:
    template = str(template).replace("\\n", "\n").rstrip()  # a shell leaves \n as it is typed
    if not re.fullmatch(r"(?:[^{}]|{{|}})*{text}(?:[^{}]|{{|}})*{label}", template):
        raise UserError(
            f"The template {template!r:.200} must hold {{text}} once and end with {{label}}, as in "
            "'Ticket: {text}\\nTeam: {label}'. Double any other brace."
        )
    return template


def _relabelled(data: Dataset, words: Mapping[Any, Any] | Sequence[Any]) -> Dataset:
    listed = some(data.labels)
    if not isinstance(words, Mapping):
        if not isinstance(words, list | tuple) or len(words) != len(data.labels):
            raise UserError(f"label_words needs one word for each label of {data.name}: {listed}.")
        words = dict(zip(data.labels, words, strict=True))
    word = {label: label for label in data.labels}
    spelling = {label.casefold(): label for label in data.labels}
    for old, new in words.items():
        if (label := spelling.get(str(old).strip().casefold())) is None:
            raise UserError(
                f"label_words names {old!r:.60}, but {data.name} has the labels {listed}."
            )
        word[label] = " ".join(str(new).split())
    if len({new.casefold() for new in word.values() if new}) < len(word):
        raise UserError("label_words must give each label a word of its own.")

    def rename(record: Any) -> Any:
        if isinstance(record, Passage):
            return Passage(record.text, tuple(map(rename, record.parts)))
        return Example(record.text, word[record.label])

    train, test = list(map(rename, data.train)), list(map(rename, data.test))
    return replace(data, train=train, test=test, labels=list(word.values()))
