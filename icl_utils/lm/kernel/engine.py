"""What the searches need of a network, however it keeps its past."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_utils.lm.base import Job
from icl_utils.lm.kernel import memory
from icl_utils.lm.kernel.precision import float32_logits, products
from icl_utils.lm.kernel.states import Taps
from icl_utils.lm.kernel.tree import Request

State = Any  # a point in the tree, meaningful to the engine that made it
Run = tuple[State, Sequence[int]]  # tokens to feed after a state
Reader = Callable[[Sequence[int], Tensor], list[Any]]  # row numbers and their logits to results

MOST_READ = 4096  # rows of logits in a pass: each takes far more memory than its token does


class Engine(ABC):
    name: str

    def __init__(self, network: Any) -> None:
        self.network = network
        self.device = network.get_input_embeddings().weight.device
        if self.device.type == "meta":  # offloaded: accelerate moves the inputs
            self.device = torch.device("cpu")
        self.pass_size = memory.pass_size(self.device)
        self.count: Callable[[int], None] = lambda tokens: None
        self.taps: Taps | None = None

    @abstractmethod
    def waves(self, requests: Sequence[Request], job: Job) -> Iterator[slice]:
        """Runs of `requests`, which are in tree order, each to be fed as one wave."""

    @abstractmethod
    def start(self, contexts: Sequence[np.ndarray], read: Reader) -> tuple[list[State], list[Any]]:
        """Feed a wave, reading after each context's last token. Earlier states become void."""

    @abstractmethod
    def extend(
        self, runs: Sequence[Run], read: Reader, every_token: bool = False
    ) -> tuple[list[State], list[Any]]:
        """Feed each run, reading after its last token or after every one."""

    @abstractmethod
    def forget(self) -> None:
        """Drop all that is cached."""

    def decode(self, contexts: Sequence[np.ndarray], steps: int, read: Reader) -> None:
        """Feed a wave, then what `read` gives for each context, until it gives no tokens.

        The rows that `read` gets are the contexts' numbers. It reads each about `steps` times.
        """
        active = list(range(len(contexts)))

        def read_active(rows: Sequence[int], logits: Tensor) -> list[Any]:
            return read([active[row] for row in rows], logits)

        states, more = self.start(contexts, read)
        while going := [row for row, tokens in enumerate(more) if tokens]:
            active = [active[row] for row in going]
            states, more = self.extend([(states[row], more[row]) for row in going], read_active)

    def forward(self, tokens: np.ndarray, rows: Sequence[int] | np.ndarray, **inputs: Any) -> Any:
        """One pass of a text or a batch, with float32 logits [1, row] for `rows` of it, flat."""
        if self.taps:
            return self.taps.run(self._forward, tokens, rows, **inputs)
        return self._forward(tokens, rows, **inputs)

    def _forward(self, tokens: np.ndarray, rows: Sequence[int] | np.ndarray, **inputs: Any) -> Any:
        index = torch.as_tensor(rows, dtype=torch.long).to(self.device)

        def pick(_: Any, args: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return args[0].flatten(0, 1)[None, index.to(args[0].device)], *args[1:]

        head = self.network.get_output_embeddings()
        with (
            products("ieee"),
            head.register_forward_pre_hook(pick),
            head.register_forward_hook(float32_logits, prepend=True),
        ):
            ids = torch.from_numpy(np.atleast_2d(tokens).astype(np.int64)).to(self.device)
            output = self.network(input_ids=ids, **inputs)
        self.count(tokens.size)
        return output


def chunks(start: int, stop: int, most: int) -> Iterator[tuple[int, int]]:
    """Even pieces of a range: a small last pass would cost nearly as much as a full one."""
    count = -(-(stop - start) // most)
    for i in range(count):
        yield start + (stop - start) * i // count, start + (stop - start) * (i + 1) // count
