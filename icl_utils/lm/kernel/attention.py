"""Attention in parts: each part returns its log-sum-exp, so that parts can be merged exactly."""

from typing import NamedTuple

import torch
from torch import Tensor

from icl_utils.lm.kernel import blocked

_MOST_SCORES = 2**25  # held at once where no fused kernel applies


class Attended(NamedTuple):
    values: Tensor  # [batch, heads, rows, dimension]
    logsumexp: Tensor  # [batch, heads, rows]


def as_bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    # Finite, so that a row which sees nothing in one part gets no weight there, rather than NaN.
    hidden = max(torch.finfo(dtype).min / 2, -1e30)
    return torch.full(visible.shape, hidden, dtype=dtype, device=visible.device).masked_fill_(
        visible, 0
    )


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    softcap: float | None = None,
    bias: Tensor | None = None,
    causal: bool = False,
) -> Attended:
    """All tensors are [batch, heads, rows or keys, dimension]; `bias` broadcasts over batch."""
    size = query.shape[-1]
    aten = torch.ops.aten
    if not softcap and size == value.shape[-1]:
        # The public scaled_dot_product_attention runs these kernels, but drops the log-sum-exp.
        if query.device.type == "cpu":
            if bias is None and (found := blocked.attend(query, key, value, scale, causal)):
                return Attended(*found)
            return Attended(
                *aten._scaled_dot_product_flash_attention_for_cpu(
                    query, key, value, is_causal=causal, attn_mask=bias, scale=scale
                )
            )
        if query.is_cuda and size % 8 == 0:
            return _attend_cuda(query, key, value, scale, bias, causal)
    return _attend_plainly(query, key, value, scale, softcap, bias, causal)


def merge(total: Attended, part: Attended, last: bool = False) -> None:
    """Add `part` to `total` in place. After the `last`, nobody needs the log-sum-exp."""
    weight = (part.logsumexp - total.logsumexp).sigmoid_().unsqueeze(-1)
    total.values.lerp_(part.values, weight.to(part.values.dtype))
    if not last:
        torch.logaddexp(total.logsumexp, part.logsumexp, out=total.logsumexp)


def _attend_cuda(
    query: Tensor, key: Tensor, value: Tensor, scale: float, bias: Tensor | None, causal: bool
) -> Attended:
    rows, keys = query.shape[2], key.shape[2]
    flash = query.dtype != torch.float32 and torch.cuda.get_device_capability(query.device)[0] >= 8
    if bias is None and flash and query.shape[-1] <= 256:
        values, logsumexp, *_ = torch.ops.aten._scaled_dot_product_flash_attention(
            query, key, value, is_causal=causal, scale=scale
        )
        return Attended(values, logsumexp)
    if bias is not None:
        if keys % 16:  # the kernel wants aligned rows
            bias = torch.nn.functional.pad(bias, (0, -keys % 16))[..., :keys]
        bias = bias.expand(*query.shape[:3], keys)
    values, logsumexp, *_ = torch.ops.aten._scaled_dot_product_efficient_attention(
        query, key, value, bias, True, is_causal=causal, scale=scale
    )
    return Attended(values, logsumexp[..., :rows])


def _attend_plainly(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    softcap: float | None,
    bias: Tensor | None,
    causal: bool,
) -> Attended:
    batch, heads, rows, _ = query.shape
    if causal:
        square = torch.ones(1, 1, rows, rows, dtype=torch.bool, device=query.device)
        bias = as_bias(square.tril(), query.dtype)
    step = max(1, _MOST_SCORES // (batch * heads * key.shape[2]))
    parts = []
    for start in range(0, rows, step):
        scores = (query[:, :, start : start + step] @ key.transpose(-1, -2)).float() * scale
        if softcap:
            scores = torch.tanh(scores / softcap) * softcap
        if bias is not None:
            scores += bias[:, :, start : start + step]
        parts.append((scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)))
    return Attended(*(torch.cat(pieces, dim=2) for pieces in zip(*parts, strict=True)))
