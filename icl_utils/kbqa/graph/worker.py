"""The script that runs an embedded store's queries: pickled queries in, pickled replies out."""

import os
import pickle
import signal
import sys
import threading
from queue import SimpleQueue
from typing import Any

import pyoxigraph


def _listen(queries: SimpleQueue[str]) -> None:
    try:
        while True:
            queries.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)  # the parent is gone, so even a running query is of no use


def _serve(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    store, queries = pyoxigraph.Store.read_only(folder), SimpleQueue[str]()
    threading.Thread(target=_listen, args=(queries,), daemon=True).start()
    reply: Any = b""
    while True:
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        try:
            solutions: Any = store.query(queries.get())
            reply = solutions.serialize(format=pyoxigraph.QueryResultsFormat.JSON)
        except (SyntaxError, OSError, RuntimeError, ValueError) as error:
            reply = str(error)


if __name__ == "__main__":
    _serve(sys.argv[1])
