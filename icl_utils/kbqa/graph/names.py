"""Search over entity names, on disk in SQLite, so that millions need no memory."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import regex

from icl_utils.errors import UserError

VERSION = 2
MAX_HOMONYMS = 1_000
NEAREST_NAMES = 5
_MAX_WORDS = 30
# Where no space shows the end of a name, each character counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
WORD = rf"{_UNSPACED}\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+"
_WORDS = regex.compile(WORD, regex.VERSION1)
_WORDS_AND_SYMBOLS = regex.compile(rf"{WORD}|[[\p{{S}}#]--\p{{Sk}}]", regex.VERSION1)


class Entry(NamedTuple):
    name: str
    id: str
    popularity: float | None = None


def folded(text: str) -> str:
    """In lower case, with no accents, and with single spaces for spaces and underscores."""
    if not text.isascii():
        # Only the accents of alphabets go: in other scripts, a mark is a vowel or a sound.
        bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
        text = unicodedata.normalize("NFC", bare)
    return " ".join(text.casefold().replace("_", " ").split())


def words(text: str) -> list[str]:
    """Folded words; punctuation only divides them."""
    return _WORDS.findall(folded(text))


def name_key(text: str) -> str:
    """Symbols tell names apart, as in C, C++ and C#. Punctuation does not."""
    return " ".join(_WORDS_AND_SYMBOLS.findall(folded(text))) or text.strip()


def build(path: Path, entries: Iterable[Entry]) -> None:
    with closing(sqlite3.connect(path)) as db:
        db.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE names (key, name, id, popularity);"
        )
        db.executemany(
            "INSERT INTO names VALUES (?,?,?,?)", ((name_key(e.name), *e) for e in entries)
        )
        db.executescript(
            """CREATE INDEX by_key ON names (key);
            CREATE VIRTUAL TABLE search USING fts5 (key, tokenize = 'porter unicode61');
            INSERT INTO search SELECT DISTINCT key FROM names ORDER BY key;"""
        )


def read_facc1(path: Path) -> Iterator[Entry]:
    """GrailQA's FACC1 surface map, a line at a time: surface form, score and id, with tabs."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, start=1):
            try:
                if line.strip():
                    name, score, id = line.rstrip().split("\t")
                    yield Entry(name, id, float(score))
            except ValueError:
                raise UserError(
                    f"{path.name}, line {number}: expected a name, a score and an id, with tabs."
                ) from None


class NameIndex:
    def __init__(self, path: Path) -> None:
        address = path.resolve().as_uri() + "?immutable=1"
        self.db = sqlite3.connect(address, uri=True, check_same_thread=False)

    def exact(self, text: str) -> list[Entry]:
        """The entities of this name, whatever its case, accents and punctuation."""
        rows = self.db.execute(
            "SELECT name, id, popularity FROM names WHERE key = ? "
            "ORDER BY popularity DESC, name = ? DESC, id LIMIT ?",
            (name_key(text), text, MAX_HOMONYMS),
        )
        return [Entry(*row) for row in rows]

    def nearest(self, text: str) -> list[list[Entry]]:
        """The entities of this name, or else of each of the best few names by BM25."""
        if exact := self.exact(text):
            return [exact]
        terms = [f'"{word}"' for word in words(text)[:_MAX_WORDS]]
        query = "SELECT key FROM search WHERE search MATCH ? ORDER BY rank, rowid LIMIT ?"
        # Names with every word are few, and are found without ranking all that have "the".
        for joiner in (" AND ", " OR ") if terms else ():
            if best := self.db.execute(query, (joiner.join(terms), NEAREST_NAMES)).fetchall():
                return [self.exact(key) for (key,) in best]
        return []
