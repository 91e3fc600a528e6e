"""The fast engine: many branches of the tree in one pass, over one cache that is never copied.

The network runs unchanged but for its attention function, which is ours and owns the cache.
Slots `0..trunk` hold what the whole wave shares. A state is the array of a branch's later slots.
"""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from icl_utils.lm import tree
from icl_utils.lm.engine import Engine, Reader, Run, State, chunks
from icl_utils.lm.layout import Layout

ATTENTION = "icl_prefix_tree"

_DEPTH = 512  # longer branches are cheaper as a trunk of their own
_CPU_WAVE_FLOPS = 3e12  # half a minute on a laptop; results are stored after each wave
_NONE = np.zeros(0, dtype=np.int32)
_active: ContextVar["PackedEngine"] = ContextVar("engine")


class _CacheFilled(Exception):
    """Ends a pass at the last layer's keys when no logit is wanted."""


class PackedEngine(Engine):
    name = "tree"

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self.config = network.config.get_text_config()
        self.windows: set[int | None] = set()  # those that the layers have asked for
        self.parameters = network.num_parameters()
        # Leaving a pass early would skip accelerate's hooks, which put offloaded weights away.
        self.stops_early = len(getattr(network, "hf_device_map", None) or ()) <= 1
        self.forget()

    def forget(self) -> None:
        self.cache: list[tuple[Tensor, Tensor]] = []  # a layer: [key heads, slot, dimension]
        self.trunk = self.free = self.layer = 0
        self.last, self.last_path = _NONE, _NONE

    def waves(self, contexts: Sequence[np.ndarray], rooms: Sequence[int]) -> Iterator[slice]:
        size = 8 * self.pass_size
        if self.device.type != "cuda":
            width = self.config.num_hidden_layers * self.config.hidden_size
            flops = 2 * self.parameters + 4 * width * max(map(len, contexts))
            size = min(2 * size, int(_CPU_WAVE_FLOPS / flops))
        return tree.waves(contexts, rooms, size, _DEPTH)

    def start(self, contexts: Sequence[np.ndarray], read: Reader) -> tuple[list[State], list[Any]]:
        first, shared = contexts[0], tree.overlaps(contexts)
        kept = self._keep(min(tree.common_prefix(self.last, first), len(first) - 1))
        self.trunk, self.free = min([len(first), *shared[1:]]), kept
        # Contexts that are the trunk itself come first, and are read as it ends.
        whole = sum(len(context) == self.trunk for context in contexts)
        results = []
        for start, stop in chunks(kept, self.trunk, self.pass_size):
            rows = [stop - start - 1] if whole and stop == self.trunk else []
            logits = self._pass(first[start:stop], rows, Layout(start, np.arange(start, stop)))
            if logits is not None:
                results = read(range(whole), logits.expand(whole, -1))

        shared[0] = max(kept, self.trunk)
        path = np.arange(self.trunk, shared[0], dtype=np.int32)
        paths, pieces, free = [], [], self.free
        for context, known in zip(contexts[whole:], shared[whole:], strict=True):
            known = min(known, len(context) - 1)  # the last token is fed for its logits
            pieces.append(context[known:])
            path = _grow(path[: known - self.trunk], free, len(pieces[-1]))
            paths.append(path)
            free += len(pieces[-1])
        results += self._branches(paths, pieces, read, every_token=False, first_row=whole)
        self.last, self.last_path = contexts[-1], path
        return [_NONE] * whole + paths, results

    def extend(
        self, runs: Sequence[Run], read: Reader, every_token: bool = False
    ) -> tuple[list[State], list[Any]]:
        paths, free = [], self.free
        for state, tokens in runs:
            paths.append(_grow(state, free, len(tokens)))
            free += len(tokens)
        return paths, self._branches(paths, [tokens for _, tokens in runs], read, every_token)

    def _keep(self, length: int) -> int:
        """Make the last context's first `length` tokens the first slots."""
        self.last = _NONE  # until the wave is in, in case it is interrupted
        if length > self.trunk:
            slots = torch.from_numpy(self.last_path[: length - self.trunk].astype(np.int64))
            for buffer in (buffer for pair in self.cache for buffer in pair):
                buffer[:, self.trunk : length] = buffer[:, slots.to(buffer.device)]
        return length

    def _branches(
        self,
        paths: Sequence[np.ndarray],
        pieces: Sequence[Any],
        read: Reader,
        every_token: bool,
        first_row: int = 0,
    ) -> list[Any]:
        """Feed each piece into the last slots of its path, packed into as few passes as may be."""
        if not pieces:
            return []
        tokens = np.concatenate(pieces)
        sizes = np.array([len(piece) for piece in pieces])
        ends = sizes.cumsum()
        owner = np.repeat(np.arange(len(paths)), sizes)
        depth = np.arange(len(tokens)) + (np.array([len(p) for p in paths]) - ends)[owner]
        wanted = np.arange(len(tokens)) if every_token else ends - 1
        results: list[Any] = []
        for start, stop in chunks(0, len(tokens), self.pass_size):
            width = depth[start:stop].max() + 1
            present = paths[owner[start] : owner[stop - 1] + 1]
            table = np.full((len(present), width), -1, dtype=np.int32)
            for row, path in zip(table, present, strict=True):
                row[: len(path)] = path[:width]
            visible = np.arange(width) <= depth[start:stop, None]
            seen = np.where(visible, table[owner[start:stop] - owner[start]], -1)
            rows = wanted[(start <= wanted) & (wanted < stop)] - start
            layout = Layout(self.trunk, self.trunk + depth[start:stop], seen)
            logits = self._pass(tokens[start:stop], rows.tolist(), layout)
            if logits is not None:
                done = first_row + len(results)
                results += read(range(done, done + len(rows)), logits)
        return results

    def _pass(self, tokens: np.ndarray, rows: list[int], layout: Layout) -> Tensor | None:
        self.layout, self.layer, self.reads = layout, 0, bool(rows)
        positions = torch.from_numpy(layout.positions)[None].to(self.device)
        outer = _active.set(self)
        try:
            logits = self.forward(tokens, rows, position_ids=positions, use_cache=False).logits[0]
        except _CacheFilled:
            self.count(len(tokens))
        finally:
            _active.reset(outer)
        self.free += len(tokens)
        return logits if rows else None

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]
    ) -> Tensor:
        end = self.free + key.shape[1]
        if self.layer == len(self.cache):
            self.cache.append((key[:, :0], value[:, :0]))
        keys, values = self.cache[self.layer]
        if keys.shape[1] < end:
            slots = end + max(end // 4, 2 * self.pass_size)
            keys, values = (_enlarged(x, self.free, slots) for x in (keys, values))
            self.cache[self.layer] = keys, values
        keys[:, self.free : end], values[:, self.free : end] = key, value
        self.layer += 1
        if self.layer == self.config.num_hidden_layers and self.stops_early and not self.reads:
            raise _CacheFilled
        scale = options.get("scaling") or query.shape[-1] ** -0.5
        window = options.get("sliding_window")
        self.windows.add(window)
        return self.layout.attention(query, keys, values, scale, options.get("softcap"), window)


def _grow(path: np.ndarray, first_slot: int, count: int) -> np.ndarray:
    return np.concatenate([path, np.arange(first_slot, first_slot + count, dtype=np.int32)])


def _enlarged(buffer: Tensor, used: int, slots: int) -> Tensor:
    larger = buffer.new_empty(buffer.shape[0], slots, buffer.shape[2])
    larger[:, :used] = buffer[:, :used]
    return larger


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    # A mask, sinks or a position bias would change the result, and we would not know how.
    extras = {name for name, option in options.items() if isinstance(option, Tensor)}
    if attention_mask is not None or extras - {"position_ids", "cache_position"}:
        raise NotImplementedError("this attention takes more than queries, keys and values")
    return _active.get().attention(query[0], key[0], value[0], options)[None], None


AttentionInterface.register(ATTENTION, _attention)
