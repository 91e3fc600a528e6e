"""Who sees whom in one pass of the network, and the attention that follows from it.

Every token sees the whole trunk, so that part needs no mask and no copy. What else a token sees
is its own short path, and those keys are gathered for blocks of neighbouring tokens.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_utils.lm.attention import Part, as_bias, attend, merge

_BLOCKS = (1, 4, 16, 64)
_GATHER_COST = 12  # copying a key costs about as much as this many tokens attending to it


@dataclass
class Layout:
    trunk: int  # slots that every token of the pass sees
    positions: np.ndarray  # [token]
    paths: np.ndarray | None = None  # [token, depth]: slots after the trunk, padded with -1
    _made: dict[Any, Any] = field(default_factory=dict)  # shared by the layers

    def attention(
        self,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        softcap: float | None,
        window: int | None,
    ) -> Tensor:
        """[heads, token, dimension] and [key heads, slot, dimension] to [token, heads, dimension].

        Without paths, the tokens are the trunk's own continuation.
        """
        if window and window > self.positions.max():
            window = None
        heads, tokens = len(keys), query.shape[1]
        # Query heads that share a key head become more rows of it: [key heads, token, group, D].
        rows = query.unflatten(0, (heads, -1)).transpose(1, 2).contiguous()
        if self.paths is not None:
            near = self._along_paths(rows, keys, values, scale, softcap, window)
        elif window:
            end = self.trunk + tokens
            return _by_token(self._span(rows, keys, values, end, scale, softcap, window).values)
        else:
            own = slice(self.trunk, self.trunk + tokens)
            grouped = rows.transpose(1, 2)
            key, value = (x[:, None, own].expand(-1, rows.shape[2], -1, -1) for x in (keys, values))
            part = attend(grouped, key, value, scale, softcap, causal=True)
            near = Part(*(x.transpose(1, 2) for x in part))
        if self._first_visible(window) >= self.trunk:
            return _by_token(near.values)
        return _by_token(
            merge(self._span(rows, keys, values, self.trunk, scale, softcap, window), near)
        )

    def _first_visible(self, window: int | None) -> int:
        return max(0, int(self.positions.min()) - window + 1) if window else 0

    def _span(
        self,
        rows: Tensor,
        keys: Tensor,
        values: Tensor,
        end: int,
        scale: float,
        softcap: float | None,
        window: int | None,
    ) -> Part:
        """Attend to the slots before `end`, where a slot's number is its position."""
        start, bias = self._first_visible(window), None
        if window:
            name = ("span", window, rows.device)
            if name not in self._made:
                positions = torch.from_numpy(self.positions).to(rows.device)
                behind = positions[:, None] - torch.arange(start, end, device=rows.device)
                visible = ((behind >= 0) & (behind < window)).repeat_interleave(rows.shape[2], 0)
                self._made[name] = as_bias(visible[None, None], rows.dtype)
            bias = self._made[name]
        key, value = keys[None, :, start:end], values[None, :, start:end]
        part = attend(rows.flatten(1, 2)[None], key, value, scale, softcap, bias)
        return Part(*(x[0].unflatten(1, rows.shape[1:3]) for x in part))

    def _along_paths(
        self,
        rows: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        softcap: float | None,
        window: int | None,
    ) -> Part:
        heads, tokens, group, size = rows.shape
        name = ("paths", window, group, keys.shape[:2], rows.device)
        if name not in self._made:
            assert self.paths is not None
            paths = self.paths
            if window:
                behind = self.positions[:, None] - self.trunk - np.arange(paths.shape[1])
                paths = np.where(behind < window, paths, -1)
            slots, visible = (torch.from_numpy(x).to(rows.device) for x in blocks(paths))
            bias = as_bias(visible.repeat_interleave(group, 1)[None], rows.dtype)
            # Rows of the flattened cache: selecting along the first axis is several times faster.
            firsts = torch.arange(heads, device=rows.device)[:, None] * keys.shape[1]
            self._made[name] = (firsts + slots.flatten()).flatten(), bias
        slots, bias = self._made[name]
        count, block = bias.shape[1], bias.shape[2] // group
        if count * block > tokens:
            rows = torch.nn.functional.pad(rows, (0, 0, 0, 0, 0, count * block - tokens))
        key, value = (
            x.flatten(0, 1).index_select(0, slots).unflatten(0, (heads, count, -1))
            for x in (keys, values)
        )
        part = attend(rows.view(heads, count, -1, size), key, value, scale, softcap, bias)
        return Part(*(x.flatten(1, 2).unflatten(1, (-1, group))[:, :tokens] for x in part))


def blocks(paths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slots that each block of tokens needs [block, key], and who sees them [block, row, key].

    Neighbours in tree order share most of a path, so a block lists a slot only where a row
    differs from the row above. The block size is the one that makes the least work.
    """
    used = paths >= 0
    differs = used & (paths != np.roll(paths, 1, axis=0))
    lengths, added = used.sum(1), differs.sum(1)

    def width(size: int) -> int:
        starts = np.arange(0, len(added), size)
        return int((np.add.reduceat(added, starts) - added[starts] + lengths[starts]).max())

    size = min(_BLOCKS, key=lambda s: -(-len(added) // s) * width(s) * (s + _GATHER_COST))
    differs[::size] = used[::size]
    paths, used, differs = (
        np.pad(x, ((0, -len(paths) % size), (0, 0))).reshape(-1, size, x.shape[1])
        for x in (paths, used, differs)
    )
    count = len(paths)
    rank = differs.reshape(count, -1).cumsum(1, dtype=np.int32).reshape(paths.shape) - 1
    column = np.maximum.accumulate(np.where(differs, rank, 0), axis=1)
    keys = -(-width(size) // 16) * 16
    slots = np.zeros((count, keys), dtype=np.int64)
    slots[differs.nonzero()[0], rank[differs]] = paths[differs]
    visible = np.zeros((count, size, keys), dtype=bool)
    visible[(*used.nonzero()[:2], column[used])] = True
    return slots, visible


def _by_token(values: Tensor) -> Tensor:
    return values.transpose(0, 1).flatten(1, 2)
