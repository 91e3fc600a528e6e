"""Attention as oneDNN's products, for processors on which torch's fused kernel is far slower.

A softmax takes each row's largest score away first, only so that the exponentials stay in range.
In most networks they do anyway. That is checked afterwards, which saves two sweeps of the scores.
Pythia's do not, and it keeps the fused kernel.
"""

import math

import torch
from torch import Tensor

from icl_utils.lm.kernel import cpu

_FEWEST_SCORES = 2**16  # of a head; with fewer, the calls cost more than they gain
_SCORES_A_THREAD = 2**19  # in a block, so that they stay in the processor's cache
_FEWEST_TOKENS = 128  # in a block. Causal blocks have no more, as half their last square is wasted
# A product of bfloat16 is rounded, which would blur the scores. oneDNN can take their sigmoid
# before it rounds, and far below zero that is the exponential.
_SHIFT = 40
_EXACT_SUMS = {torch.float32: (1e-24, 1e30), torch.bfloat16: (1e-30, 1e-3)}


def attend(
    query: Tensor, key: Tensor, value: Tensor, scale: float, causal: bool
) -> tuple[Tensor, Tensor] | None:
    """The values and the log-sum-exp, or None where the fused kernel should do it."""
    if not cpu.MKL_LAGS or query.dtype not in _EXACT_SUMS:
        return None
    if query.shape[2] * key.shape[2] < _FEWEST_SCORES:
        return None
    # Heads that are views of one key head share its products.
    heads = query.shape[:2] if key.stride(1) else (len(query), 1)
    half = query.dtype == torch.bfloat16
    rows = query * (scale if half else scale * math.log2(math.e))
    rows = rows.reshape(math.prod(heads), -1, *rows.shape[2:]).transpose(1, 2).contiguous()
    keys, values = (x[:, : heads[1]].flatten(0, 1) for x in (key, value))
    if not (found := _in_blocks(rows, keys, values, causal)):
        return None
    result, logsumexp = (x.transpose(1, 2) for x in found)
    return result.reshape(query.shape), logsumexp.reshape(query.shape[:3])


def _in_blocks(
    rows: Tensor, keys: Tensor, values: Tensor, causal: bool
) -> tuple[Tensor, Tensor] | None:
    """`rows` is [key head, token, head, dimension]. None if the exponentials left their range."""
    (heads, tokens, group, _), count = rows.shape, keys.shape[1]
    fitting = 0 if causal else _SCORES_A_THREAD * torch.get_num_threads() // (count * group)
    step = math.ceil(tokens / math.ceil(tokens / max(fitting, _FEWEST_TOKENS)))
    earlier = rows.new_ones(step, step).tril_()[:, None] if causal else rows
    half, (least, most) = rows.dtype == torch.bfloat16, _EXACT_SUMS[rows.dtype]
    shift, result = rows.new_full((count,), -_SHIFT), torch.empty_like(rows)
    sums = rows.new_empty(heads, tokens, group, 1)
    for head in range(heads):
        for start in range(0, tokens, step):
            block = head, slice(start, stop := min(start + step, tokens))
            seen, size = stop if causal else count, stop - start
            if half:
                weights = cpu.onednn(rows[block], keys[head, :seen], shift[:seen], "sigmoid")
            else:
                weights = cpu.onednn(rows[block], keys[head, :seen]).exp2_()
            if causal:
                weights[..., start:].mul_(earlier[:size, :, :size])
            total = torch.sum(weights, -1, keepdim=True, out=sums[block])
            low, high = total.aminmax()
            if not least < low.item() <= high.item() < most:
                return None
            torch.div(cpu.onednn(weights, values[head, :seen].T), total, out=result[block])
    return result, sums[..., 0].float().log() + _SHIFT * half
