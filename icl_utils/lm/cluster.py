"""Send requests to a Dask cluster with one loaded model a worker. Workers never touch the store."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import Any

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.base import Job
from icl_utils.lm.checkpoint import Checkpoint, open_checkpoint
from icl_utils.lm.kernel import selection
from icl_utils.lm.kernel.kernel import Kernel
from icl_utils.lm.kernel.tree import Request, overlaps
from icl_utils.lm.progress import announce

_TASKS_A_WORKER = 4
_LEAST_DEMONSTRATION = 32  # tokens: a shorter common start is only the template

_kernels: dict["_Recipe", Kernel] = {}  # in a worker: at most one
_lock = Lock()


@dataclass(frozen=True)
class _Recipe:
    name: str
    revision: str | None
    trust_remote_code: bool
    device: str | None
    dtype: str | None
    settings: str  # what tells one set of `options` from another
    options: dict[str, Any] = field(compare=False)


class Cluster:
    def __init__(
        self,
        scheduler: str,
        checkpoint: Checkpoint,
        device: str | None,
        dtype: str | None,
        worker_timeout: float,
    ) -> None:
        if checkpoint.other_tokenizer:
            raise UserError("Workers load a model's own tokenizer. Save it beside the weights.")
        try:
            from distributed import Client
        except ImportError:
            raise UserError('`scheduler` needs Dask: pip install "dask[distributed]".') from None
        where = {"scheduler_file" if scheduler.endswith(".json") else "address": scheduler}
        if scheduler.endswith(".json") and not Path(scheduler).is_file():  # Dask would wait for it
            raise UserError(f"There is no scheduler file {scheduler}. Start the scheduler first.")
        try:
            self._client = Client(**where, timeout=10, set_as_default=False)
        except (OSError, ValueError):
            raise UserError(f"No Dask scheduler answers at {scheduler}. Start one.") from None
        self._timeout = worker_timeout
        self._unmanned_since: float | None = None
        self._recipe = _Recipe(
            checkpoint.pinned_name,
            checkpoint.revision,
            checkpoint.trust_remote_code,
            device,
            dtype,
            str(checkpoint.settings),
            checkpoint.options,
        )
        self._description = self._result(self._submit(_describe))
        selection.announce(checkpoint.name, self._description["path"])
        # Workers with other devices must not pick other dtypes.
        self._recipe = replace(self._recipe, dtype=self._description["dtype"])

    def describe(self) -> dict[str, Any]:
        return self._description

    def embeddings(self, ids: np.ndarray) -> np.ndarray:
        return self._result(self._submit(_embeddings, ids))

    def run(
        self, job: Job, requests: Sequence[Request], count: Callable[[int], None]
    ) -> Iterator[dict[int, Any]]:
        from distributed import Queue

        if not requests:
            return
        # Each wave comes back as it ends. If a worker dies, Dask runs its task again elsewhere.
        queue = Queue(client=self._client)
        tasks = _TASKS_A_WORKER * max(1, len(self._client.nthreads()))
        futures = [
            self._submit(_work, job, _Parcel(requests[group], group.start), queue)
            for group in groups([request.context for request in requests], tasks)
        ]
        waiting = set(range(len(requests)))
        try:
            while waiting:
                with suppress(TimeoutError):
                    pairs, passes, path = queue.get(timeout=1)
                    for tokens in passes:
                        count(tokens)
                    self._description["path"] = max(self._description["path"], path, key=len)
                    yield {index: result for index, result in pairs if index in waiting}
                    waiting -= {index for index, _ in pairs}
                self._check_workers()
                for future in futures:
                    if future.status in ("error", "cancelled"):
                        self._result(future)
        except OSError:
            raise UserError("The Dask scheduler went away. Run again: work is kept.") from None
        finally:
            with suppress(OSError):
                self._client.cancel(futures)
                queue.close()

    def _check_workers(self) -> None:
        if self._client.nthreads():
            self._unmanned_since = None
        elif self._unmanned_since is None:
            self._unmanned_since = monotonic()
            announce(f"Waiting up to {self._timeout:,g} seconds for a Dask worker to join.")
        elif monotonic() - self._unmanned_since > self._timeout:
            self._unmanned_since = None
            raise UserError(
                f"The Dask scheduler has had no worker for {self._timeout:,g} seconds. See whether "
                "their jobs are queued, failed or past their walltime. Then run again, with a "
                "longer `worker_timeout` if the queue is slow: finished work is kept."
            )

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(function, self._recipe, *arguments, pure=False)

    def _result(self, future: Any) -> Any:
        from distributed import CancelledError, KilledWorker

        try:
            while not future.done():
                self._check_workers()
                with suppress(TimeoutError):
                    future.exception(timeout=1)
            return future.result()
        except (KilledWorker, CancelledError, OSError):
            raise UserError(
                "Dask gave up on a task: its workers kept dying, or the scheduler went away. "
                "Give the workers more memory, then run again: finished work is kept."
            ) from None


def groups(contexts: Sequence[np.ndarray], about: int) -> list[slice]:
    """About so many runs of contexts in tree order, cut only between demonstrations."""
    shared = overlaps(contexts)
    costs = [len(context) - common for context, common in zip(contexts, shared, strict=True)]
    # What every context shares is an instruction, if there are long stretches beyond it.
    floor = min(shared[1:], default=0)
    floor = floor if max(shared) > 2 * floor else 0
    starts, cost, share = [0], 0, sum(costs) / about
    for index, common in enumerate(shared):
        if cost >= share and common < floor + _LEAST_DEMONSTRATION:
            starts.append(index)
            cost = 0
        cost += costs[index]
    return [slice(a, b) for a, b in zip(starts, [*starts[1:], len(contexts)], strict=True)]


class _Parcel:
    """Opaque to Dask, which would search a list, item by item, for futures."""

    def __init__(self, requests: Sequence[Request], first: int) -> None:
        self.requests, self.first = requests, first


def _kernel(recipe: _Recipe) -> Kernel:
    if recipe not in _kernels:
        _kernels.clear()
        checkpoint = open_checkpoint(recipe.name, recipe.trust_remote_code, recipe.options)
        if checkpoint.revision != recipe.revision:
            raise UserError(f"A worker has other weights for {recipe.name}. Give all the same.")
        kernel = Kernel(checkpoint.load_network(recipe.device, recipe.dtype), checkpoint.tokenizer)
        _kernels[recipe] = _kernels[replace(recipe, dtype=kernel.describe()["dtype"])] = kernel
    return _kernels[recipe]


def _describe(recipe: _Recipe) -> dict[str, Any]:
    with _lock:
        return _kernel(recipe).describe()


def _embeddings(recipe: _Recipe, ids: np.ndarray) -> np.ndarray:
    with _lock:
        return _kernel(recipe).embeddings(ids)


def _work(recipe: _Recipe, job: Job, parcel: _Parcel, queue: Any) -> None:
    with _lock:
        kernel, tokens = _kernel(recipe), list[int]()
        for wave in kernel.run(job, parcel.requests, tokens.append):
            pairs = [(parcel.first + index, result) for index, result in wave.items()]
            queue.put((pairs, tokens.copy(), kernel.describe()["path"]))
            tokens.clear()
