"""The library behind icl-book: a scoring kernel, datasets and three studies."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icl_utils.data import load_dataset
    from icl_utils.lm import load_model

__version__ = "0.1.0"
__all__ = ["load_dataset", "load_model"]

# Where lm/kernel/threads.py cannot tell whether the cores are free, torch's threads must not spin.
# torch reads this as it is imported.
WAIT_SETTINGS = {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME"}
if not (os.environ.keys() & WAIT_SETTINGS or os.path.exists("/proc/self/schedstat")):
    os.environ["OMP_WAIT_POLICY"] = "passive"

_HOMES = {"load_dataset": "icl_utils.data", "load_model": "icl_utils.lm"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the kernel needs no pandas and `--help` needs no torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'icl_utils' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
