"""Finished model calls on disk, so that a stopped run resumes."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from threading import Event, Lock
from typing import Any

from icl_utils.errors import UserError

FORMAT = 1
_COMMIT_EVERY = 0.5  # seconds
_KEYS_A_QUERY = 500


def digest(*parts: Any) -> bytes:
    """A key for `parts`, each either bytes or JSON-able."""
    sha = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else json.dumps(part).encode()
        sha.update(len(data).to_bytes(8))
        sha.update(data)
    return sha.digest()


class Store:
    """One SQLite file. Each write is a transaction, and each row carries its own checksum."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.path = Path(folder).expanduser().absolute() / "calls.sqlite"
        with self._transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise UserError(
                    f"The store {self.path} has format {version}, and this icl-book reads up to "
                    f"{FORMAT}. Upgrade icl-book, or use another output folder."
                )
            if version == 0:
                if db.execute("SELECT 1 FROM sqlite_master WHERE tbl_name != 'calls'").fetchone():
                    raise UserError(f"{self.path} is not a store. Use another output folder.")
                db.execute(
                    "CREATE TABLE IF NOT EXISTS calls "
                    "(key BLOB PRIMARY KEY, value BLOB, checksum BLOB) WITHOUT ROWID"
                )
                db.execute(f"PRAGMA user_version = {FORMAT}")

    def read(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        found, keys = {}, list(keys)
        with self._transaction() as db:
            db.execute("BEGIN")
            for start in range(0, len(keys), _KEYS_A_QUERY):
                some = keys[start : start + _KEYS_A_QUERY]
                query = f"SELECT * FROM calls WHERE key IN ({','.join('?' * len(some))})"
                for key, value, checksum in db.execute(query, some):
                    if not isinstance(value, bytes) or checksum != digest(key, value)[:8]:
                        raise sqlite3.DatabaseError("a row fails its checksum")
                    found[key] = json.loads(value)
        return found

    def write(self, results: Mapping[bytes, Any]) -> None:
        encoded = {key: json.dumps(value).encode() for key, value in results.items()}
        with self._transaction() as db:
            db.executemany(
                "INSERT OR REPLACE INTO calls VALUES (?, ?, ?)",
                [(key, value, digest(key, value)[:8]) for key, value in encoded.items()],
            )

    @contextmanager
    def saving(self) -> Iterator[Callable[[Mapping[bytes, Any]], None]]:
        """Yield a function that any thread may call with results. They are written by the clock,
        while the model works on, and at the end however it comes."""
        pending: dict[bytes, Any] = {}
        lock, ended = Lock(), Event()

        def write_until_ended() -> None:
            last = False
            while not last:
                last = ended.wait(_COMMIT_EVERY)
                with lock:
                    results = pending.copy()
                    pending.clear()
                if results:
                    self.write(results)

        def save(results: Mapping[bytes, Any]) -> None:
            if writer.done():
                writer.result()  # its error, such as a full disk
                return self.write(results)  # a reply that came after the call was given up
            with lock:
                pending.update(results)

        with ThreadPoolExecutor(1) as pool:
            writer = pool.submit(write_until_ended)
            try:
                yield save
            finally:
                ended.set()
        writer.result()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                yield db
        except (OSError, sqlite3.OperationalError) as error:
            raise UserError(
                f"Cannot use the store {self.path} ({error}). Check that the disk has room and "
                "the folder can be written, then run again: finished work is kept."
            ) from None
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The store {self.path} is damaged ({error}). Delete that file and run again: "
                "saved results are not affected."
            ) from None
