"""Readers for the publishers' own file formats and for their layouts on the hub."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import groupby, starmap
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.data.files import read_json, read_text
from icl_utils.data.records import Example, Passage

# Each class's name in the release, and its label word in Li, Hou, Sachan and Cotterell (2024).
SENTIMENT = {"negative": "negative", "positive": "positive"}
AG_NEWS = {"World": "world", "Sports": "sports", "Business": "business", "Sci/Tech": "science"}
DBPEDIA = {
    "Company": "company",
    "EducationalInstitution": "school",
    "Artist": "artist",
    "Athlete": "player",
    "OfficeHolder": "politics",
    "MeanOfTransportation": "transport",
    "Building": "building",
    "NaturalPlace": "nature",
    "Village": "village",
    "Animal": "animal",
    "Plant": "plant",
    "Album": "album",
    "Film": "film",
    "WrittenWork": "book",
}
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def cr(path: Path) -> list[Example]:
    return [_example(row["text"], SENTIMENT[row["label"]]) for row in read_json(path)]


def sst2(path: Path) -> list[Example]:
    word = _numbered(SENTIMENT.values())
    rows = (line.split(" ", 1) for line in _lines(path))
    return [_example(text, word[number]) for number, text in rows]


def ag_news(path: Path) -> list[Example]:
    word = _numbered(AG_NEWS.values(), start=1)
    return [_example(f"{title} {body}", word[number]) for number, title, body in _rows(path)]


def dbpedia(path: Path) -> list[Example]:
    """The abstract alone, as in the paper. A `meta.txt` beside the file renumbers the classes."""
    word = _numbered(DBPEDIA.values(), start=1)
    if (meta := path.with_name("meta.txt")).is_file():
        classes = (line.split(": ") for line in _lines(meta) if not line.startswith("#"))
        word = {number: DBPEDIA[name] for number, name in classes}
    return [_example(row[-1], word[row[0]]) for row in _rows(path)]


def banking77(path: Path) -> list[Example]:
    return [_example(text, label) for text, label in _rows(path)[1:]]


def goemotions(path: Path) -> list[Example]:
    """Only the comments with one label, as in LongICLBench."""
    name = _numbered(_lines(path.with_name("emotions.txt")))
    rows = _rows(path, "\t")
    return [_example(text, name[numbers]) for text, numbers, _ in rows if "," not in numbers]


def tacred(path: Path) -> list[Example]:
    """Sentences that state a relation, with their subject and object on a second line."""
    from sacremoses import MosesDetokenizer

    detokenise = MosesDetokenizer(lang="en").detokenize
    examples = []
    for row in read_json(path):
        if row["relation"] in ("no_relation", "Other"):
            continue
        tokens = [_BRACKETS.get(token, token) for token in row["token"]]
        subject = detokenise(tokens[row["subj_start"] : row["subj_end"] + 1])
        object_ = detokenise(tokens[row["obj_start"] : row["obj_end"] + 1])
        text = f"{detokenise(tokens)}\nthe subject is {subject} and the object is {object_}"
        examples.append(Example(text, row["relation"]))
    return examples


def few_nerd(path: Path) -> list[Passage]:
    """LongICLBench's prepared JSON, or the publisher's token-a-line text."""
    if path.suffix == ".json":
        return _sentences((row["sentence"], row["entities"]) for row in read_json(path))
    blocks = groupby(read_text(path).split("\n"), key=lambda line: bool(line.strip()))
    sentences = ([line.split("\t") for line in lines] for filled, lines in blocks if filled)
    return _sentences(_entities(*zip(*rows, strict=True)) for rows in sentences)


def dialogre(path: Path) -> list[Passage]:
    """Each answerable pair with its first relation, as in LongICLBench."""
    passages = []
    for turns, pairs in read_json(path):
        first: dict[str, str] = {}  # a pair can also be listed twice
        for pair in pairs:
            if pair["r"][0] != "unanswerable":
                first.setdefault(f"('{pair['x']}', '{pair['y']}')", pair["r"][0])
        if first:
            passages.append(Passage("\n".join(turns), tuple(starmap(Example, first.items()))))
    return passages


def discovery_metaicl(path: Path) -> list[Example]:
    examples = []
    for row in read_json(path):
        first, second = row["input"].removeprefix("sentence 1: ").split(" [SEP] sentence 2: ")
        examples.append(_gap(first, second, row["output"]))
    return examples


def hub_words(frame: pd.DataFrame, words: dict[str, str], text: str = "text") -> list[Example]:
    word = words | _numbered(words.values())
    return [_example(body, word[str(label)]) for body, label in _columns(frame, text, "label")]


def hub_banking77(frame: pd.DataFrame) -> list[Example]:
    return [_example(text, label) for text, label in _columns(frame, "text", "label")]


def hub_goemotions(frame: pd.DataFrame) -> list[Example]:
    rows = _columns(frame, "text", "labels")
    return [_example(text, labels[0]) for text, labels in rows if len(labels) == 1]


def hub_few_nerd(frame: pd.DataFrame) -> list[Passage]:
    return _sentences(_entities(*row) for row in _columns(frame, "tokens", "fine_ner_tags"))


def hub_discovery(frame: pd.DataFrame) -> list[Example]:
    return [_gap(*row) for row in _columns(frame, "sentence1", "sentence2", "label")]


def _example(text: str, label: str) -> Example:
    return Example(text.strip(), label.strip())


def _gap(first: str, second: str, marker: str) -> Example:
    return _example(f"{first.strip()} ( ) {second.strip()}", marker)


def _entities(tokens: Sequence[str], tags: Sequence[str]) -> tuple[str, dict[str, str]]:
    """Few-NERD's tags have no B- or I- prefix: an entity is a run of equal tags."""
    runs = groupby(zip(tokens, tags, strict=True), key=lambda pair: pair[1])
    entities = {" ".join(token for token, _ in run): tag for tag, run in runs if tag != "O"}
    return " ".join(tokens), entities


def _sentences(rows: Iterable[tuple[str, dict[str, str]]]) -> list[Passage]:
    return [
        Passage(text.strip(), tuple(_example(*entity) for entity in entities.items()))
        for text, entities in rows
        if entities
    ]


def _numbered(names: Iterable[str], start: int = 0) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(names, start)}


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).split("\n") if line.strip()]


def _rows(path: Path, delimiter: str = ",") -> list[list[str]]:
    return [row for row in csv.reader(io.StringIO(read_text(path)), delimiter=delimiter) if row]


def _columns(frame: pd.DataFrame, *names: str) -> Iterable[tuple[Any, ...]]:
    return zip(*(frame[name].tolist() for name in names), strict=True)
