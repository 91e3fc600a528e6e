"""Float32 where half precision would mislead, with no float32 copy of the weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from icl_utils.lm.kernel import cpu

_HALVES = (torch.float16, torch.bfloat16)
_WIDENED_AT_ONCE = 16384  # rows of the output layer
_CUBLAS = torch.backends.cuda.matmul
_LIBRARIES = _CUBLAS, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]


@contextmanager
def products(precision: str, libraries: Sequence[Any] = _LIBRARIES) -> Iterator[None]:
    """How float32 is multiplied in here, whatever the process has set. Only `ieee` is exact."""
    changed = [(lib, lib.fp32_precision) for lib in libraries if lib.fp32_precision != precision]
    for library, _ in changed:
        library.fp32_precision = precision
    try:
        yield
    finally:
        for library, before in changed:
            library.fp32_precision = before


def float32_logits(head: Any, inputs: tuple[Tensor, ...], logits: Tensor) -> Tensor:
    """A hook for the output layer. In bfloat16, logits near 100 are half a nat apart."""
    weight = head.weight if type(head) is torch.nn.Linear else None
    if logits.dtype not in _HALVES or weight is None or weight.device != logits.device:
        return logits.float()  # float32 already, quantised or offloaded
    if cpu.MKL_LAGS and logits.is_cpu and logits.dtype == torch.bfloat16 and logits.numel():
        # oneDNN subtracts before it rounds, so this is what the first rounding lost.
        lost = torch.ops.mkldnn._linear_pointwise.binary(
            inputs[0], logits, weight, head.bias, "sub"
        )
        return logits.float().add_(lost)
    hidden = inputs[0].to(weight.device).float()
    # TF32 holds any half-precision number exactly, and a GPU multiplies it several times faster.
    with products("tf32", [_CUBLAS]):
        parts = [hidden @ part.float().T for part in weight.split(_WIDENED_AT_ONCE)]
    return torch.cat(parts, -1).add_(0 if head.bias is None else head.bias)


class InFloat32(TorchDispatchMode):
    """Runs a half-precision network in float32, widening each weight as it is used."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widen(value: Any) -> Any:
            if isinstance(value, torch.dtype) and value in _HALVES:
                return torch.float32
            narrow = isinstance(value, Tensor) and value.dtype in _HALVES
            return value.float() if narrow and not func.is_view else value

        return func(*tree_map(widen, args), **tree_map(widen, kwargs or {}))
