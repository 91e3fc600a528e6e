"""Jupyter kernels of this Python. To start one and load a model takes longer than many a chapter.

So a command's notebooks take turns in one kernel, but only those whose code is as it was shipped:
any other might leave something changed for the next, or count on being the first to import.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from queue import Empty
from tempfile import TemporaryDirectory
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from icl_utils.written import checksum

_ARGUMENTS = [
    "--log-level=CRITICAL",  # or it reports its own shutdown as an error
    "--HistoryManager.enabled=False",
    # Collecting garbage at the usual pace takes a quarter of the time that imports do.
    "--IPKernelApp.exec_lines=__import__('gc').set_threshold(100_000)",
    # And at exit it would go through everything once more, for two seconds.
    "--IPKernelApp.exec_lines=__import__('atexit').register(__import__('gc').freeze)",
]
_AFRESH = """
import os
for name in {before!r}: del os.environ[name]
os.environ.update({told!r})
get_ipython().reset()
"""
_idle: list["_Kernel"] | None = None  # outside `taking_turns`, none is kept


class _Kernel(KernelManager):
    def __init__(self, told: Mapping[str, str]) -> None:
        self.told, self.sockets, self.clients = told, TemporaryDirectory(), list[Any]()
        short = os.name == "posix" and len(os.fsencode(self.sockets.name)) < 80  # as sockets' are
        super().__init__(
            # With no kernel folders, a user's own "python3" cannot shadow this environment's.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
            **{"transport": "ipc", "ip": f"{self.sockets.name}/kernel"} if short else {},
        )
        self.start_kernel(extra_arguments=_ARGUMENTS, env=os.environ | told)

    def client(self, **options: Any) -> Any:
        self.clients.append(super().client(**options))  # papermill leaves them open
        return self.clients[-1]

    def start_afresh(self, told: Mapping[str, str]) -> bool:
        code, self.told = _AFRESH.format(before=list(self.told), told=dict(told)), told
        client = self.blocking_client()
        try:
            client.execute(code, silent=True)
            while self.is_alive():
                with suppress(Empty):
                    return client.get_shell_msg(timeout=0.2)["content"]["status"] == "ok"
            return False
        finally:
            client.stop_channels()

    def close(self, now: bool = True) -> None:
        with self.sockets:
            self.shutdown_kernel(now=now)


def code_checksum(notebook: Any) -> str:
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    return checksum("\0".join(code).encode())[:16]


def is_as_shipped(notebook: Any) -> bool:
    return notebook.metadata.get("icl_book", {}).get("shipped") == code_checksum(notebook)


@contextmanager
def taking_turns() -> Iterator[None]:
    global _idle
    _idle = []
    try:
        yield
    finally:
        while idle := _take():
            idle.close()
        _idle = None


@contextmanager
def kernel(told: Mapping[str, str], shared: bool) -> Iterator[KernelManager]:
    """One with no variables, and `told` in its environment. After an error it is not used again."""
    while (found := _take()) and not (shared and found.start_afresh(told)):
        found.close()  # it may hold a GPU
    found, kept = found or _Kernel(told), False
    try:
        yield found
        kept = shared
    finally:
        while found.clients:
            found.clients.pop().stop_channels()
        if kept and _idle is not None:
            _idle.append(found)
        else:
            found.close(now=kept)  # a user's code, or one that was stopped, may have files to close


def _take() -> _Kernel | None:
    with suppress(IndexError):  # pages are made in several threads
        return (_idle or []).pop()
    return None
