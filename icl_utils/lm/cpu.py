"""Two settings that make a network faster on a CPU, and leave its arithmetic as it is."""

import ctypes
import platform
from typing import Any

import torch
from torch import Tensor

HAS_ONEDNN = platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def tune(network: Any) -> None:
    if {(p.device.type, p.dtype) for p in network.parameters()} != {("cpu", torch.float32)}:
        return
    _keep_freed_memory()
    if HAS_ONEDNN:
        for module in network.modules():
            if type(module) is torch.nn.Linear:
                module.__class__ = _OneDnnLinear


def product(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """By oneDNN. torch's own choice for float32, MKL, is far slower for few rows and on AMD."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _OneDnnLinear(torch.nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or not input.numel():
            return super().forward(input)
        return product(input, self.weight, self.bias)


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and the next layer faults it in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**29)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # the most that it accepts
