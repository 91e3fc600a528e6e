"""How much a device has free, and the size of pass that follows from it."""

import psutil  # comes with accelerate
import torch

_GIB_FOR_4096_TOKENS = 12  # activations and logits of a 7B network, and a wave's cache beside them


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return psutil.virtual_memory().available
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def pass_size(device: torch.device) -> int:
    """The most tokens in a pass. A GPU waits for Python once a pass, so there larger is faster."""
    if device.type != "cuda":
        return 512
    return 4096 * min(max(free_bytes(device) // (_GIB_FOR_4096_TOKENS * 2**30), 1), 4)
