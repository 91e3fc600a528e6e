"""The fast engine: many trunks and branches in one pass, over one cache.

The network runs unchanged but for its attention function, which is ours and owns the cache.
A state is the slot of a text's last token.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from icl_utils.lm.base import Job
from icl_utils.lm.kernel import memory, tree
from icl_utils.lm.kernel.engine import MOST_READ, Engine, Reader, Run, State, chunks
from icl_utils.lm.kernel.forest import Forest
from icl_utils.lm.kernel.layout import Layout
from icl_utils.lm.kernel.tree import Request

ATTENTION = "icl_prefix_tree"

_MOST_PASSES = 16  # in a wave, before decoding; results are stored only after each wave
_CPU_WAVE_FLOPS = 3e12  # half a minute on a laptop, at its pass size of 1,024
_LOGIT_BYTES = 16  # in float32, with the copies that reading one makes
_NONE = np.zeros(0, dtype=np.int64)
_active: ContextVar["PackedEngine"] = ContextVar("engine")


class _CacheFilled(Exception):
    """Ends a pass at the last layer's keys when no logit is wanted."""


class PackedEngine(Engine):
    name = "tree"

    def __init__(self, network: Any) -> None:
        super().__init__(network)
        self.config = network.config.get_text_config()
        self.windows: set[int | None] = set()  # those that the layers have asked for
        self.slot_bytes: Counter[torch.device] = Counter()  # of cache, for one token
        self.most_read = MOST_READ
        self.parameters = network.num_parameters()
        # Leaving a pass early would skip accelerate's hooks, which put offloaded weights away.
        self.stops_early = len(getattr(network, "hf_device_map", None) or ()) <= 1
        self.forget()

    def forget(self) -> None:
        self.cache: list[tuple[Tensor, Tensor]] = []  # a layer: [1, key heads, slot, dimension]
        self.capacity = 0  # slots
        self.layouts: dict[Any, Layout] = {}
        self.last, self.last_slots = _NONE, _NONE

    def waves(self, requests: Sequence[Request], job: Job) -> Iterator[slice]:
        contexts, rooms = [r.context for r in requests], [r.room(job) for r in requests]
        longest = max(map(len, contexts))
        passes: float = _MOST_PASSES
        if self.device.type != "cuda":
            width = self.config.num_hidden_layers * self.config.hidden_size
            flops = 2 * self.parameters + 4 * width * longest
            passes = min(passes, _CPU_WAVE_FLOPS / (1024 * flops))
        if self._free_slots(longest) < 2 * self.pass_size:
            memory.give_way()
        # Beside the longest text, a wave takes half of the memory, and logits a quarter.
        free = self._free_slots(longest)
        size = min(self.slot_bytes.values(), default=0)
        rows = free * size // (4 * _LOGIT_BYTES * self.config.vocab_size)
        self.most_read = min(max(rows, 16), MOST_READ)
        return tree.waves(contexts, rooms, min(int(passes * self.pass_size), free // 2))

    def _free_slots(self, used: int) -> int:
        """How many more tokens the cache could hold than `used`, on its fullest device."""
        fits = [memory.free_bytes(device) // size for device, size in self.slot_bytes.items()]
        return max(0, min(fits, default=0) + self.capacity - used)

    def start(self, contexts: Sequence[np.ndarray], read: Reader) -> tuple[list[State], list[Any]]:
        shared = tree.overlaps(contexts)
        shared[0] = free = self._keep(tree.common_prefix(self.last, contexts[0][:-1]))
        self.forest = Forest(free)
        slots = np.arange(max(map(len, contexts)))  # those of the context in hand
        parents, firsts, pieces, states = [], [], [], []
        for context, known in zip(contexts, shared, strict=True):
            if known < len(context):  # else its last token is in the wave already
                parents.append(slots[known - 1] if known else -1)
                firsts.append(known)
                pieces.append(context[known:])
                slots[known : len(context)] = np.arange(free, free + len(pieces[-1]))
                free += len(pieces[-1])
            states.append(int(slots[len(context) - 1]))
        self.forest.grow(np.array(parents), np.array(firsts), np.array([len(p) for p in pieces]))
        results = self._feed(np.concatenate(pieces), np.array(states), read)
        self.last, self.last_slots = contexts[-1], slots
        return states, results

    def extend(
        self, runs: Sequence[Run], read: Reader, every_token: bool = False
    ) -> tuple[list[State], list[Any]]:
        parents = np.array([state for state, _ in runs])
        sizes, first = np.array([len(tokens) for _, tokens in runs]), len(self.forest)
        states = self.forest.grow(parents, self.forest.positions[parents] + 1, sizes)
        wanted = np.arange(first, len(self.forest)) if every_token else states
        tokens = np.array([token for _, tokens in runs for token in tokens])
        return states.tolist(), self._feed(tokens, wanted, read)

    def _keep(self, length: int) -> int:
        """Make the last context's first `length` tokens the first slots."""
        self.last = _NONE  # until the wave is in, in case it is interrupted
        moved = np.flatnonzero(self.last_slots[:length] != np.arange(length))
        if len(moved):
            slots = torch.from_numpy(self.last_slots[moved[0] : length])
            for buffer in (buffer for pair in self.cache for buffer in pair):
                buffer[:, :, moved[0] : length] = buffer[:, :, slots.to(buffer.device)]
        return length

    def _feed(self, tokens: np.ndarray, wanted: np.ndarray, read: Reader) -> list[Any]:
        """Feed the forest's newest slots in as few passes as may be, and read the `wanted` ones."""
        first = len(self.forest) - len(tokens)
        most = min(self.most_read, self.pass_size)
        read_slots, cuts = np.unique(wanted), []
        for start, stop in chunks(first, len(self.forest), self.pass_size):
            low, high = np.searchsorted(read_slots, (start, stop))
            cuts += [start, *(int(read_slots[a]) for a, _ in chunks(low, high, most) if a > low)]
        results: list[Any] = []
        for start, stop in pairwise([*cuts, len(self.forest)]):
            # Samples of one prompt all read one slot.
            slots, rows = np.unique(
                wanted[(start <= wanted) & (wanted < stop)], return_inverse=True
            )
            logits = self._pass(tokens[start - first : stop - first], start, slots - start)
            for a, b in chunks(0, len(rows), most):
                some = logits if len(slots) == len(rows) else logits[rows[a:b]]
                results += read(range(len(results), len(results) + b - a), some)
        return results

    def _pass(self, tokens: np.ndarray, first: int, rows: np.ndarray) -> Tensor:
        self.first, self.end = first, first + len(tokens)
        if self.capacity < self.end:  # room to grow saves copies, but must not crowd out the pass
            used = len(self.forest)
            spare = max(used // 4, min(2 * self.pass_size, 4096))
            self.capacity = used + min(spare, self._free_slots(used) // 4)
        self.layouts, self.layer, self.reads = {}, 0, bool(len(rows))
        positions = torch.from_numpy(self.forest.positions[None, first : self.end]).to(self.device)
        outer = _active.set(self)
        try:
            logits = self.forward(tokens, rows, position_ids=positions, use_cache=False).logits[0]
        except _CacheFilled:
            logits = torch.empty(0)
            self.count(len(tokens))
        finally:
            _active.reset(outer)
        return logits

    def attention(
        self, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]
    ) -> Tensor:
        keys, values = self._buffers(key, value)
        layout = self._layout(options.get("sliding_window"), query, keys)
        keys.index_copy_(2, layout.slots, key)
        values.index_copy_(2, layout.slots, value)
        self.layer += 1
        if self.layer == self.config.num_hidden_layers and self.stops_early and not self.reads:
            raise _CacheFilled
        scale = options.get("scaling") or query.shape[-1] ** -0.5
        return layout.attention(
            query, keys, values, scale, options.get("softcap"), options.get("s_aux")
        )

    def _buffers(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """This layer's cache, with room for the whole forest."""
        if self.layer == len(self.cache):
            self.cache.append((key[:, :, :0], value[:, :, :0]))
            if len(self.cache) == self.config.num_hidden_layers:
                self.slot_bytes.clear()
                for x in (x for pair in self.cache for x in pair):
                    self.slot_bytes[x.device] += x.shape[1] * x.shape[3] * x.itemsize
        keys, values = self.cache[self.layer]
        if keys.shape[2] < self.capacity:
            keys, values = (_enlarged(x, self.first, self.capacity) for x in (keys, values))
            self.cache[self.layer] = keys, values
        return keys, values

    def _layout(self, window: int | None, query: Tensor, keys: Tensor) -> Layout:
        name = (window, query.shape, keys.shape, keys.device)
        if name not in self.layouts:
            self.windows.add(window)
            positions = self.forest.positions[: self.end]
            window = window if window and window <= positions.max() else None
            spans = self.forest.spans(self.first, self.end, window)
            # One more call costs the host what this many pairs of token and key cost the device.
            call_cost = min(self.pass_size, 8192) ** 2 // 64
            self.layouts[name] = Layout(spans, positions, window, call_cost, query, keys)
        return self.layouts[name]


def _enlarged(buffer: Tensor, used: int, slots: int) -> Tensor:
    larger = buffer.new_empty(*buffer.shape[:2], slots, buffer.shape[3])
    larger[:, :, :used] = buffer[:, :, :used]
    return larger


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    # A mask or a position bias would change the result, and we would not know how.
    extras = {name for name, option in options.items() if isinstance(option, Tensor)}
    if attention_mask is not None or extras - {"position_ids", "cache_position", "s_aux"}:
        raise NotImplementedError("this attention takes more than queries, keys and values")
    return _active.get().attention(query, key, value, options), None


AttentionInterface.register(ATTENTION, _attention)
