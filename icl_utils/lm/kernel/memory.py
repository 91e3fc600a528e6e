"""How much a device has free, the size of pass that follows, and what to do when it runs out."""

import re
from collections.abc import Callable

import psutil  # comes with accelerate
import torch

_GIB_FOR_4096_TOKENS = 12  # activations and logits of a 7B network, and a wave's cache beside them
_RAN_OUT = re.compile("out of memory|ALLOC_FAILED|can't allocate memory|Invalid buffer size")

# Whoever keeps idle models sets this to let go of them, and to say whether there were any.
give_way: Callable[[], bool] = bool


def ran_out(error: Exception) -> bool:
    """Only CUDA's allocator has a class for it. MPS, cuBLAS and the CPU have only words."""
    in_words = isinstance(error, RuntimeError) and bool(_RAN_OUT.search(str(error)))
    return in_words or isinstance(error, torch.OutOfMemoryError)


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def has_room(weights: int, device: torch.device) -> bool:
    """Weights may take half of the free bytes, which leaves the rest to the cache."""
    return 2 * weights <= free_bytes(device)


def pass_size(device: torch.device) -> int:
    """The most tokens in a pass. A GPU waits for Python once a pass, so there larger is faster."""
    if device.type != "cuda":
        return 1024
    return 4096 * min(max(free_bytes(device) // (_GIB_FOR_4096_TOKENS * 2**30), 1), 4)
