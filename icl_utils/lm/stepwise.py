"""Slower engines, one branch at a time, for networks that a packed tree would get wrong."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_utils.lm import tree
from icl_utils.lm.engine import Engine, Reader, Run, State, chunks

_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")


class PlainEngine(Engine):
    """A whole forward pass for every reading. A state is the tokens so far."""

    name = "plain"

    def forget(self) -> None:
        pass

    def waves(self, contexts: Sequence[np.ndarray], rooms: Sequence[int]) -> Iterator[slice]:
        return (slice(i, i + 1) for i in range(len(contexts)))

    def start(self, contexts: Sequence[np.ndarray], read: Reader) -> tuple[list[State], list[Any]]:
        return self.extend([(context[:-1], context[-1:].tolist()) for context in contexts], read)

    def extend(
        self, runs: Sequence[Run], read: Reader, every_token: bool = False
    ) -> tuple[list[State], list[Any]]:
        states = [np.concatenate([state, tokens]) for state, tokens in runs]
        results: list[Any] = []
        for state, (_, tokens) in zip(states, runs, strict=True):
            count = len(tokens) if every_token else 1
            results += read(range(len(results), len(results) + count), self.logits(state, count))
        return states, results

    def logits(self, tokens: np.ndarray, count: int) -> Tensor:
        """The logits after each of the last `count` tokens."""
        self.settle()
        rows = range(len(tokens) - count, len(tokens))
        return self.forward(tokens, rows, use_cache=False).logits[0]

    def settle(self) -> None:
        """Dynamic RoPE remembers the longest text that it has seen, until it sees a short one."""
        for module in self.network.modules():
            if "dynamic" in str(getattr(module, "rope_type", "")):
                ids = torch.zeros(1, 1, dtype=torch.long, device=self.device)
                self.network(input_ids=ids, use_cache=False)
                return


class CacheEngine(PlainEngine):
    """Walks the tree with the network's own cache or recurrent state, copied at each fork."""

    name = "cache"

    def __init__(self, network: Any, token_by_token: bool = False) -> None:
        super().__init__(network)
        self.token_by_token = token_by_token  # some recurrent models resume no other way
        accepted = signature(network.forward).parameters
        self.argument = next(name for name in _CACHE_NAMES if name in accepted)
        self.forget()

    def forget(self) -> None:
        self.forks: set[int] = set()  # lengths at which a later branch will leave this context
        self.saved: list[tuple[np.ndarray, Any]] = []
        self.latest: tuple[np.ndarray, Any] | None = None

    def waves(self, contexts: Sequence[np.ndarray], rooms: Sequence[int]) -> Iterator[slice]:
        shared = np.array(tree.overlaps(contexts))
        for i, context in enumerate(contexts):
            self.saved = [(t, cache) for t, cache in self.saved if _starts(context, t)]
            self.forks = {len(context), *np.minimum.accumulate(shared[i + 1 :]).tolist()}
            if self.token_by_token:  # reading a prompt afresh in one pass beats most of it singly
                self.saved = [pair for pair in self.saved if 2 * len(pair[0]) >= len(context)]
                self.forks, self.latest = {f for f in self.forks if 2 * f >= len(context)}, None
            yield slice(i, i + 1)

    def logits(self, tokens: np.ndarray, count: int) -> Tensor:
        first = len(tokens) - count
        done, cache = self._resume(tokens[:first])
        logits = []
        for mark in sorted({len(tokens), *(f for f in self.forks if done < f < len(tokens))}):
            most = self.pass_size
            if self.token_by_token:
                most = 1 if done else mark
            for start, stop in chunks(done, mark, most):
                rows = range(max(first, start) - start, stop - start)
                inputs = {self.argument: cache, "use_cache": True}
                output = self.forward(tokens[start:stop], rows, **inputs)
                cache = next(output[name] for name in _CACHE_NAMES if name in output)
                logits.append(output.logits[0])
            done = mark
            if done in self.forks and all(len(t) != done for t, _ in self.saved):
                self.saved.append((tokens[:done], deepcopy(cache)))
        self.latest = tokens, cache
        return torch.cat(logits)

    def _resume(self, tokens: np.ndarray) -> tuple[int, Any]:
        """The longest start of `tokens` that is already computed, and a cache to go on with."""
        latest, self.latest = self.latest, None
        usable = [(len(t), cache) for t, cache in self.saved if _starts(tokens, t)]
        length, cache = max(usable, key=lambda pair: pair[0], default=(0, None))
        if latest and len(latest[0]) >= length and _starts(tokens, latest[0]):
            return len(latest[0]), latest[1]
        return length, deepcopy(cache)


def _starts(tokens: np.ndarray, start: np.ndarray) -> bool:
    return np.array_equal(tokens[: len(start)], start)
