"""A query's rows and failures, and the triple store that is embedded for files."""

import json
import pickle
import sys
import threading
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import PIPE, Popen
from typing import Any, NamedTuple

import pyoxigraph

from icl_utils.errors import UserError
from icl_utils.kbqa.forms.values import canonical

_ENDED = "its process ended, perhaps for lack of memory."


class QueryFailed(UserError):
    """The graph gave no complete reply. That is never the same as "no answer"."""

    status = "query failed"


class QueryTimedOut(QueryFailed):
    status = "query timed out"


class ReplyCut(QueryFailed):
    status = "reply cut"


class EndpointDown(QueryFailed):
    """Nothing answers at the address."""


class Term(NamedTuple):
    kind: str  # "uri", "bnode" or "literal"
    value: str
    language: str = ""


def read_results(reply: bytes) -> list[tuple[Term, ...]]:
    """The rows of SPARQL results in JSON."""

    def term(cell: dict[str, str] | None) -> Term:
        if cell is None or cell["type"] == "triple":
            return Term("bnode", "")
        if cell["type"] in ("uri", "bnode"):
            return Term(cell["type"], ("_:" if cell["type"] == "bnode" else "") + cell["value"])
        value = canonical(cell["value"], cell.get("datatype", ""))
        return Term("literal", value, cell.get("xml:lang", "").lower())

    results = json.loads(reply)
    columns = results["head"]["vars"]
    return [tuple(map(term, map(row.get, columns))) for row in results["results"]["bindings"]]


class Embedded:
    """Oxigraph cannot be interrupted, so queries run in a process that can be ended."""

    def __init__(self, folder: Path, timeout: float) -> None:
        self.folder, self.timeout = folder, timeout
        self.store = pyoxigraph.Store.read_only(str(folder))
        self._turn = threading.Lock()
        self._worker: _Worker | None = None

    def select(self, query: str) -> list[tuple[Term, ...]]:
        """Every row of a SELECT query, or `QueryFailed`."""
        with self._turn:
            worker, self._worker = self._worker or _Worker(self.folder), None
            try:
                reply = worker.ask(query, self.timeout)
            except BaseException:  # Ctrl-C too
                worker.stop()
                raise
            self._worker = worker
        return read_results(reply)

    def stream(self, query: str) -> Iterator[list[str]]:
        """The IRIs and texts in each row of a result that is too long to hold."""
        solutions: Any = self.store.query(query)
        return ([node.value for node in solution] for solution in solutions)

    def edges(
        self, relations: Mapping[str, str], languages: Collection[str]
    ) -> Iterator[tuple[str, str, str]]:
        """The facts of these relations, given by IRI and id, less the texts in other languages."""
        for iri, id in relations.items():
            for fact in self.store.quads_for_pattern(None, pyoxigraph.NamedNode(iri), None):
                tag = getattr(value := fact.object, "language", None)
                if not tag or not languages or tag.partition("-")[0] in languages:
                    yield str(fact.subject), id, str(value)


class _Worker:
    def __init__(self, folder: Path) -> None:
        # -P keeps the script's own folder, and so its neighbours' names, off the import path.
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py")), str(folder)]
        self.process = Popen(command, stdin=PIPE, stdout=PIPE)
        self.replies: SimpleQueue[bytes | str] = SimpleQueue()
        self.stop = weakref.finalize(self, _end, self.process)
        threading.Thread(target=_relay, args=(self.process, self.replies), daemon=True).start()
        self.replies.get()  # starting is not on a query's clock

    def ask(self, query: str, timeout: float) -> bytes:
        assert self.process.stdin
        try:
            self.process.stdin.write(pickle.dumps(query))
            self.process.stdin.flush()
            reply = self.replies.get(timeout=timeout)
        except Empty:
            raise QueryTimedOut(f"A query took over {timeout:g} s. Raise `timeout`.") from None
        except OSError:
            reply = _ENDED
        if isinstance(reply, str):
            raise QueryFailed(f"A query on the graph failed: {reply[:300]}")
        return reply


def _relay(process: Popen[bytes], replies: SimpleQueue[bytes | str]) -> None:
    assert process.stdout
    with process.stdout, suppress(EOFError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(process.stdout))
    replies.put(_ENDED)


def _end(process: Popen[bytes]) -> None:
    assert process.stdin
    process.kill()
    process.wait()
    with suppress(OSError):
        process.stdin.close()
