"""torch's threads spin while they wait. That is fastest on free cores, and ruinous on shared ones.

GNU OpenMP reads its settings once, but it all but stops spinning whenever it has more threads than
there are cores. So while ours are kept waiting for a core, it is given idle ones.
"""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Thread
from time import sleep

import torch

from icl_utils import WAIT_SETTINGS

_LOOK, _LONGEST_REST = 0.25, 8  # seconds
_CROWDED = 0.2  # threads that wait for a core, on average


@cache
def spin_only_on_free_cores() -> None:
    if torch.get_num_threads() > 1 and not os.environ.keys() & WAIT_SETTINGS:
        with suppress(AttributeError):  # torch was built without OpenMP
            Thread(target=_watch, args=[ctypes.CDLL(None).GOMP_parallel], daemon=True).start()


def _watch(parallel: Callable[..., int]) -> None:
    def hold_idle_threads(seconds: float) -> None:
        """They end when the thread that started them does."""
        parallel(ctypes.CDLL(None).getpid, None, len(os.sched_getaffinity(0)) + 1, 0)
        sleep(seconds)

    rest = 0.0
    while True:
        before = _seconds_waited()
        sleep(_LOOK)
        crowded = _seconds_waited() - before > _CROWDED * _LOOK
        if rest := crowded * min(2 * rest + _LOOK, _LONGEST_REST):
            (holder := Thread(target=hold_idle_threads, args=[rest], daemon=True)).start()
            holder.join()


def _seconds_waited() -> float:
    """By all the threads of this process, for a core."""
    total = 0
    for task in os.listdir("/proc/self/task"):
        with suppress(OSError):  # it has ended
            total += int(Path("/proc/self/task", task, "schedstat").read_bytes().split()[1])
    return total / 1e9
