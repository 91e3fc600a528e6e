"""Weights that are loaded only once they are asked something, so that a stored run needs none."""

from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.base import Job, pack_states
from icl_utils.lm.checkpoint import Checkpoint
from icl_utils.lm.devices import pick_device
from icl_utils.lm.kernel import memory
from icl_utils.lm.kernel.kernel import Kernel
from icl_utils.lm.kernel.tree import Request
from icl_utils.lm.store import Store, digest

_MOST_KEPT = 8  # tokens whose embeddings are stored: those of a word


class Deferred:
    """Weights that the store has not seen on this device load at once, and so fail at once."""

    def __init__(
        self, checkpoint: Checkpoint, device: str | None, dtype: str | None, store: Store
    ) -> None:
        self._checkpoint, self._asked = checkpoint, (device, dtype)
        self._device = pick_device(device)
        self._dtype = checkpoint.dtype(dtype, self._device)
        how = checkpoint.revision, checkpoint.settings, str(self._device), str(self._dtype)
        self._store, self._key = store, digest("has loaded", how)
        self._described = store.read([self._key]).get(self._key)
        if not self._described or checkpoint.adapter:  # which may change the vocabulary
            self._keep(self._key, self._kernel.describe())

    @cached_property
    def _kernel(self) -> Kernel:
        checkpoint = self._checkpoint
        # Other models may have been loaded since room was made for this one.
        size = checkpoint.parameters * self._dtype.itemsize
        if self._described and not memory.has_room(size, self._device):
            memory.give_way()
        kernel = Kernel(checkpoint.load_network(*self._asked), checkpoint.tokenizer)
        self._described = None
        return kernel

    def run(
        self, job: Job, requests: Sequence[Request], count: Callable[[int], None]
    ) -> Iterator[dict[int, Any]]:
        return self._kernel.run(job, requests, count) if requests else iter(())

    def embeddings(self, ids: np.ndarray) -> np.ndarray:
        if not 0 < ids.size <= _MOST_KEPT:
            return self._kernel.embeddings(ids)
        key = digest(self._key, ids.tolist())
        if not (found := self._store.read([key]).get(key)):
            self._keep(key, found := pack_states(self._kernel.embeddings(ids)))
        return np.frombuffer(b64decode(found), "<f4").reshape(*ids.shape, -1).copy()

    def describe(self) -> dict[str, Any]:
        return self._described or self._kernel.describe()

    def _keep(self, key: bytes, value: Any) -> None:
        with suppress(UserError):  # a store that cannot be written may still be read
            self._store.write({key: value})
