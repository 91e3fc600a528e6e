"""The attention of one pass: a call for each long span, one for all the rest, and their merge.

Query heads that share a key head become more rows of it, so rows are [token, group] flattened.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from icl_utils.lm.kernel import forest
from icl_utils.lm.kernel.attention import Attended, as_bias, attend, merge


class Layout:
    """Made once a pass, for all the layers that have the same window, heads and device."""

    def __init__(
        self,
        spans: forest.Spans,
        positions: np.ndarray,  # of all slots, up to the pass's own
        window: int | None,
        call_cost: int,
        query: Tensor,
        keys: Tensor,
    ) -> None:
        (_, heads, capacity, _), device = keys.shape, keys.device
        self.tokens, self.group = query.shape[2], query.shape[1] // heads
        first = len(positions) - self.tokens
        long, short, size = forest.divide(spans, self.tokens, call_cost)
        self.padding = -self.tokens % size
        self.slots = torch.arange(first, len(positions), device=device)
        at = torch.from_numpy(positions).to(device) if window else self.slots

        def bias(visible: Tensor) -> Tensor:
            return as_bias(visible, query.dtype).repeat_interleave(self.group, 1)[None]

        self.calls = []
        for low, high, start, stop, causal in np.transpose(long).tolist():
            mask = None
            farthest = positions[first + low : first + high].max() - positions[start:stop].min()
            if window and farthest >= window:
                mask = bias(at[None, first + low : first + high, None] - at[start:stop] < window)
            self.calls.append((low * self.group, high * self.group, start, stop, causal, mask))

        self.gathered = None
        if len(short.low):
            slots, low, high = torch.from_numpy(forest.gather(short, self.tokens, size)).to(device)
            token = torch.arange(self.tokens + self.padding, device=device).view(-1, size, 1)
            visible = (low[:, None] <= token) & (token < high[:, None])
            if window:
                own = pad(at[first:], (0, self.padding)).view_as(token)
                visible &= at[slots][:, None] > own - window
            # Rows of the flattened cache: selecting along the first axis is several times faster.
            index = slots + capacity * torch.arange(heads, device=device)[:, None, None]
            self.gathered = index, bias(visible)

    def attention(
        self,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        softcap: float | None,
        sinks: Tensor | None,
    ) -> Tensor:
        """[1, heads, token, D] and the cache [1, key heads, slot, D] to [1, token, heads, D]."""
        heads, size = keys.shape[1], query.shape[3]
        rows = query.view(heads, self.group, -1, size).transpose(1, 2)
        if self.padding:
            rows = pad(rows, (0, 0, 0, 0, 0, self.padding))
        rows = rows.reshape(1, heads, -1, size)
        shape = rows.shape[:3]

        if self.gathered:
            index, bias = self.gathered
            key, value = (embedding(index, x.flatten(0, 2)) for x in (keys, values))
            part = attend(rows.view(*index.shape[:2], -1, size), key, value, scale, softcap, bias)
            total = Attended(part.values.reshape(*shape, -1), part.logsumexp.reshape(shape))
        else:
            nothing = torch.full(shape, -torch.inf, dtype=torch.float32, device=rows.device)
            total = Attended(rows.new_zeros(*shape, values.shape[3]), nothing)

        for call in self.calls:
            low, high, start, stop, causal, mask = call
            key, value = keys.narrow(2, start, stop - start), values.narrow(2, start, stop - start)
            some, *so_far = (
                x if high - low == shape[2] else x.narrow(2, low, high - low)
                for x in (rows, *total)
            )
            if causal:
                part = self._causal(some, key, value, scale, softcap)
            else:
                part = attend(some, key, value, scale, softcap, mask)
            merge(Attended(*so_far), part, last=call is self.calls[-1] and sinks is None)

        result = total.values.view(heads, -1, self.group, values.shape[3])
        if sinks is not None:  # a sink takes a share of the attention, and gives nothing
            rest = total.logsumexp.view(heads, -1, self.group, 1) - sinks.view(heads, 1, -1, 1)
            result.mul_(rest.sigmoid_())
        if self.padding:
            result = result.narrow(1, 0, self.tokens)
        return result.transpose(0, 1).reshape(1, self.tokens, -1, values.shape[3])

    def _causal(
        self, rows: Tensor, key: Tensor, value: Tensor, scale: float, softcap: float | None
    ) -> Attended:
        """The fused kernels' own mask wants a row for each token, so the group becomes heads."""
        heads, tokens = key.shape[1:3]
        grouped = rows.view(heads, tokens, self.group, -1).transpose(1, 2)
        key, value = (x.transpose(0, 1).expand(-1, self.group, -1, -1) for x in (key, value))
        part = attend(grouped, key, value, scale, softcap, causal=True)
        return Attended(*(x.transpose(1, 2).reshape(1, heads, -1, *x.shape[3:]) for x in part))
