"""Settings that make a network faster on a CPU, and leave its arithmetic as it is."""

import ctypes
import platform
from typing import Any

import torch
from torch import Tensor

from icl_utils.lm.kernel.threads import spin_only_on_free_cores

HAS_ONEDNN = platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()

# MKL, through which torch's fused attention multiplies, uses no AVX-512 on AMD's processors.
_CAPABILITIES = torch.cpu.get_capabilities()
MKL_LAGS = bool(
    HAS_ONEDNN and _CAPABILITIES.get("avx512_bf16") and "AMD" in _CAPABILITIES["cpu_name"]
)

_ONLY_AVX2 = torch.backends.cpu.get_cpu_capability() == "AVX2"
_ROWS_FOR_MKL = 128  # from here on it beats oneDNN's AVX2 code, by a tenth to a fifth
_ROWS_TO_WIDEN = 8  # for fewer, copying the weights costs more than it saves
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def tune(network: Any) -> None:
    if {p.device.type for p in network.parameters()} != {"cpu"}:
        return
    _keep_freed_memory()
    spin_only_on_free_cores()
    if not HAS_ONEDNN:
        return
    head = network.get_output_embeddings()  # in half precision, `float32_logits` widens that one
    for module in network.modules():
        if type(module) is not torch.nn.Linear:
            continue
        if module.weight.dtype == torch.float32:
            module.__class__ = _OneDnnLinear
        elif module is not head and _emulated(module.weight.dtype):
            module.__class__ = _WidenedLinear


def _emulated(dtype: torch.dtype) -> bool:
    if dtype == torch.bfloat16:
        return not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return dtype == torch.float16 and not torch.ops.mkldnn._is_mkldnn_fp16_supported()


def product(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """torch's own choice for float32, MKL, is slow for few rows, and uses no AVX-512 on AMD."""
    if _ONLY_AVX2 and rows.numel() >= _ROWS_FOR_MKL * rows.shape[-1]:
        return torch.nn.functional.linear(rows, weight, bias)
    return onednn(rows, weight, bias)


def onednn(rows: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, then, [], "")


class _OneDnnLinear(torch.nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not input.numel():
            return super().forward(input)
        return product(input, self.weight, self.bias)


class _WidenedLinear(torch.nn.Linear):
    """torch's own half-precision product sums in float32 too, but is six times slower on AVX2."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or input.numel() < _ROWS_TO_WIDEN * self.in_features:
            return super().forward(input)
        bias = None if self.bias is None else self.bias.float()
        return product(input.float(), self.weight.float(), bias).to(input.dtype)


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the next layer faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**29)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # the most that it accepts
