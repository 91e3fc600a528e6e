"""Slower engines, for networks that a packed tree would get wrong."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from inspect import signature
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_utils.lm.base import Job
from icl_utils.lm.kernel import memory, tree
from icl_utils.lm.kernel.engine import MOST_READ, Engine, Reader, Run, State, chunks
from icl_utils.lm.kernel.tree import Request

_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")
_REPEATED = 64  # tokens that a query may repeat of its neighbour, so as to share its batch
_SHORT = 128  # tokens of a branch that may be fed again, to save passes
_FEW_STEPS = 4


class PlainEngine(Engine):
    """A whole forward pass for every reading. A state is the tokens so far."""

    name = "plain"

    def forget(self) -> None:
        pass

    def waves(self, requests: Sequence[Request], job: Job) -> Iterator[slice]:
        return (slice(i, i + 1) for i in range(len(requests)))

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


class HookedEngine(PlainEngine):
    """Every reading is at the end of a pass, where a hook on "the last position" acts."""

    def logits(self, tokens: np.ndarray, count: int) -> Tensor:
        plain, ends = super().logits, range(len(tokens) - count + 1, len(tokens) + 1)
        return torch.cat([plain(tokens[:end], 1) for end in ends])


class CacheEngine(Engine):
    """Runs a wave's trunk once, then its branches in batches, on copies of the network's own cache.

    Padding would spoil a recurrent state, so a padded batch's cache is never used again.
    A state is a context's number and the tokens after that context.
    """

    name = "cache"

    def __init__(self, network: Any, batched: bool = True, token_by_token: bool = False) -> None:
        super().__init__(network)
        self.batched = batched  # some caches cannot be made into a batch
        self.token_by_token = token_by_token  # some recurrent models resume no other way
        accepted = signature(network.forward).parameters
        self.argument = next(name for name in _CACHE_NAMES if name in accepted)
        self.forget()

    def forget(self) -> None:
        self.forks: set[int] = set()  # lengths at which a later wave will leave this one's trunk
        self.saved: list[tuple[np.ndarray, Any]] = []  # starts of the trunk, and their caches
        self.cache: Any = None

    def waves(self, requests: Sequence[Request], job: Job) -> Iterator[slice]:
        shared = [*tree.overlaps([request.context for request in requests]), 0]
        # A search of labels feeds a branch again at each step, so a long one is made a trunk.
        searches = job.kind in ("score", "choose")
        ends = [len(r.context) if searches and r.room(job) else 0 for r in requests]
        start = 0
        while start < len(requests):
            stop, end = start + 1, ends[start]
            least = most = shared[stop]
            while stop < min(len(requests), start + self.pass_size // 4):
                least, most = min(least, shared[stop]), max(most, *shared[stop : stop + 2])
                end = max(end, ends[stop])
                if most - least > _REPEATED or end - least > _SHORT:
                    break
                stop += 1
            self.forks = set(np.minimum.accumulate(shared[stop:]).tolist())
            yield slice(start, stop)
            start = stop

    def start(self, contexts: Sequence[np.ndarray], read: Reader) -> tuple[list[State], list[Any]]:
        self._trunk(contexts)
        results = self._padded(self.cache, self.branches, [[i] for i in range(len(contexts))], read)
        return [(i, ()) for i in range(len(contexts))], [results[i] for i in range(len(contexts))]

    def extend(
        self, runs: Sequence[Run], read: Reader, every_token: bool = False
    ) -> tuple[list[State], list[Any]]:
        states = [(i, (*before, *tokens)) for (i, before), tokens in runs]
        counts = [len(tokens) if every_token else 1 for _, tokens in runs]
        rows = np.split(np.arange(sum(counts)), np.cumsum(counts))
        results: dict[int, Any] = {}
        texts, wanted = [], []
        for i, group in groupby(range(len(runs)), lambda run: states[run][0]):
            members, branch = list(group), self.branches[i]
            tails, read_rows = [states[run][1] for run in members], [rows[run] for run in members]
            if (len(members) - 1) * len(branch) > self.pass_size // 4:  # too much to repeat
                cache, _ = self._feed(deepcopy(self.cache), branch[None])
                results |= self._padded(cache, tails, read_rows, read)
            else:
                texts += [np.concatenate([branch, tail]) for tail in tails]
                wanted += read_rows
        results |= self._padded(self.cache, texts, wanted, read)
        return states, [results[row] for row in range(len(results))]

    def decode(self, contexts: Sequence[np.ndarray], steps: int, read: Reader) -> None:
        """The texts of a batch go on at one length: short ones decode while long ones are read."""
        self._trunk(contexts)
        longest = max(map(len, self.branches))
        if steps <= _FEW_STEPS and longest <= _SHORT and not self.token_by_token:
            return super().decode(contexts, steps, read)  # fewer passes, for more tokens
        order = sorted(range(len(contexts)), key=lambda i: len(contexts[i]))
        most = self._most_rows(self.cache, longest + steps)
        for start, stop in chunks(0, len(order), most):
            unfed = {i: self.branches[i].tolist() for i in order[start:stop]}
            cache = _copies(self.cache, len(unfed))
            while unfed:
                width = min(map(len, unfed.values()))
                ending = {i: row for row, i in enumerate(unfed) if len(unfed[i]) == width}
                batch = np.array([tokens[:width] for tokens in unfed.values()])
                cache, logits = self._feed(cache, batch, [(r, width - 1) for r in ending.values()])
                more = dict(zip(ending, read(list(ending), logits), strict=True))
                rest = {i: more.get(i, tokens[width:]) for i, tokens in unfed.items()}
                unfed = {i: tokens for i, tokens in rest.items() if tokens}
                if 0 < len(unfed) < len(rest):
                    cache = _select(cache, [row for row, i in enumerate(rest) if i in unfed])

    def _trunk(self, contexts: Sequence[np.ndarray]) -> None:
        """Compute what the wave shares, from the longest start of it that is saved."""
        length = min([*tree.overlaps(contexts)[1:], *(len(c) - 1 for c in contexts)])
        trunk, self.branches = contexts[0][:length], [context[length:] for context in contexts]
        self.saved = [(t, c) for t, c in self.saved if np.array_equal(trunk[: len(t)], t)]
        if self.token_by_token and length < max(map(len, self.branches)) // len(contexts):
            trunk, self.branches = trunk[:0], list(contexts)  # one whole pass beats many of a token
        usable = [(len(t), cache) for t, cache in self.saved if len(t) <= len(trunk)]
        done, self.cache = usable[-1] if usable else (0, None)
        for mark in sorted(f for f in {*self.forks, len(trunk)} if done < f <= len(trunk)):
            if self.token_by_token and mark - done > _REPEATED:
                done, self.cache = 0, None
            self.cache, _ = self._feed(deepcopy(self.cache), trunk[None, done:mark])
            self.saved.append((trunk[:mark], self.cache))
            done = mark

    def _padded(
        self, cache: Any, texts: Sequence[Any], rows: Sequence[Any], read: Reader
    ) -> dict[int, Any]:
        """Feed each text after `cache`. Its last tokens are read as its `rows`."""
        todo = sorted(range(len(texts)), key=lambda i: len(texts[i]))
        results: dict[int, Any] = {}
        while todo:
            width = len(texts[todo[-1]])
            # Those that fit a pass, unless they would be mostly padding.
            fed = 1 if self.token_by_token and cache is not None else width
            most = min(self._most_rows(cache, width), max(1, self.pass_size // fed))
            chosen = [i for i in todo[-most:] if len(texts[i]) >= width // 2 - _REPEATED]
            del todo[-len(chosen) :]
            batch = np.array([np.pad(texts[i], (0, width - len(texts[i])), "edge") for i in chosen])
            places = [
                (row, column)
                for row, i in enumerate(chosen)
                for column in range(len(texts[i]) - len(rows[i]), len(texts[i]))
            ]
            _, logits = self._feed(_copies(cache, len(chosen)), batch, places)
            wanted = [row for i in chosen for row in rows[i]]
            results.update(zip(wanted, read(wanted, logits), strict=True))
        return results

    def _feed(
        self, cache: Any, batch: np.ndarray, places: Sequence[tuple[int, int]] = ()
    ) -> tuple[Any, Tensor]:
        """The cache after `batch`, and the logits at `places`, each a row and a column."""
        most = max(1, self.pass_size // len(batch))
        if self.token_by_token:
            most = batch.shape[1] if cache is None else 1
        rows, columns = np.array(places, dtype=int).reshape(-1, 2).T
        logits, order = [], []
        for start, stop in chunks(0, batch.shape[1], most):
            order.append(np.flatnonzero((start <= columns) & (columns < stop)))
            wanted = (rows * (stop - start) + columns - start)[order[-1]]
            inputs = {self.argument: cache, "use_cache": True}
            output = self.forward(batch[:, start:stop], wanted, **inputs)
            cache = next(output[name] for name in _CACHE_NAMES if name in output)
            logits.append(output.logits[0])
        return cache, torch.cat(logits)[np.concatenate(order).argsort()]

    def _most_rows(self, cache: Any, width: int) -> int:
        """How many copies of `cache` fit, with `width` more tokens and the network's own copies."""
        if not self.batched:
            return 1
        config, parts = self.network.config.get_text_config(), dict[int, Any]()
        deepcopy(cache, parts)  # its memo lists the tensors of any kind of cache
        size = sum(part.nbytes for part in parts.values() if isinstance(part, Tensor))
        size += width * 4 * config.num_hidden_layers * config.hidden_size
        fits = memory.free_bytes(self.device) // (4 * size)
        return max(1, min(fits, self.pass_size // 4, MOST_READ // 4))


def _select(cache: Any, rows: list[int]) -> Any:
    """A batch of those rows of `cache`, which is used up."""
    if isinstance(cache, list):  # RWKV's
        return [state[rows] for state in cache]
    if cache is not None:
        cache.reorder_cache(torch.tensor(rows))
    return cache


def _copies(cache: Any, count: int) -> Any:
    return deepcopy(cache) if count == 1 else _select(deepcopy(cache), [0] * count)
