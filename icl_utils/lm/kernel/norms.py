"""RMSNorm as one operation. transformers spells it as eight, and a GPU waits for each."""

from copy import copy
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import rms_norm


def fuse(network: Any) -> None:
    for module in network.modules():
        # accelerate gives a module whose weights it moves a `forward` of its own.
        own = "forward" in vars(module)
        if type(module).__name__.endswith("RMSNorm") and not own and _is_plain(module):
            module.__class__ = _fused(module.__class__)


def _is_plain(module: Any) -> bool:
    """Whether it computes just that. Some add one to the weight, or normalise in groups."""
    try:
        twin = copy(module)
        twin._parameters = {"weight": (weight := torch.linspace(-1, 2, len(module.weight)))}
        hidden = torch.linspace(-3, 5, 2 * len(weight)).view(1, 2, -1)
        expected = rms_norm(hidden, weight.shape, weight, module.variance_epsilon)
        return torch.allclose(twin.forward(hidden), expected, atol=1e-6)
    except Exception:  # it takes other arguments, or keeps its epsilon elsewhere
        return False


@cache
def _fused(kind: Any) -> type:
    def forward(self: Any, hidden: Tensor, *more: Any, **named: Any) -> Tensor:
        if more or named or hidden.dtype != self.weight.dtype:
            return kind.forward(self, hidden, *more, **named)
        return rms_norm(hidden, self.weight.shape, self.weight, self.variance_epsilon)

    return type(f"{kind.__name__}Fused", (kind,), {"forward": forward})
