"""A GPU that holds no numbers, on which the real loader and kernel run at real shapes.

Its tensors are meta tensors that say that they are on `cuda:0`. It counts their live bytes, and
raises `torch.OutOfMemoryError` past its size. It knows neither fragmentation nor the workspaces of
CUDA's kernels. The stand-ins are for the weights, the probe, reads of values and `torch.cuda`.
"""

import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM

from icl_utils.lm.kernel import kernel, packed, stepwise

GIB = 2**30
CUDA, META = torch.device("cuda:0"), torch.device("meta")
# Those of torch's builds for CUDA 13.
ARCHITECTURES = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CAPABILITIES = {"V100": (7, 0), "T4": (7, 5), "A100": (8, 0), "L4": (8, 9), "H100": (9, 0)}


def pretend_card(patch, name):
    """Have `torch.cuda` say that this card is here."""
    for function, value in {
        "is_available": True,
        "device_count": 1,
        "get_device_name": name,
        "get_device_capability": CAPABILITIES[name],
        "get_arch_list": ARCHITECTURES,
    }.items():
        patch.setattr(torch.cuda, function, lambda *_, value=value: value)


class Memory(TorchDispatchMode):
    def __init__(self, gib):
        super().__init__()
        self.size = int(gib * GIB)
        self.live = self.peak = self.reserved = self.failures = 0
        self.operations = Counter()
        self._storages, self._shapes = set(), {}

    def take(self, tensor):
        storage = tensor.untyped_storage()
        if (key := storage._cdata) in self._storages:
            return
        size = -(-storage.nbytes() // 512) * 512  # as CUDA's allocator rounds
        if self.live + size > self.size:
            self.failures += 1
            raise torch.OutOfMemoryError("The virtual device is out of memory.")
        self._storages.add(key)
        self.live += size
        self.peak, self.reserved = max(self.peak, self.live), max(self.reserved, self.live)
        weakref.finalize(storage, self._free, key, size)

    def _free(self, key, size):
        self._storages.remove(key)
        self.live -= size

    def empty_cache(self):
        self.reserved = self.live

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operations[func] += 1
        result = self._result(func, args, kwargs or {})
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, Tensor) and tensor.is_meta:
                self.take(tensor)
        return result

    def _result(self, func, args, kwargs):
        """Many meta kernels are slow Python, and every layer asks them the same."""
        if func.is_view or not (args and isinstance(args[0], Tensor) and args[0].is_meta):
            return func(*args, **kwargs)
        key = func, _signature(args), _signature(tuple(kwargs.items()))
        if key in self._shapes:
            return self._shapes[key](args)
        result = func(*args, **kwargs)
        if result is args[0]:
            self._shapes[key] = lambda args: args[0]
        elif isinstance(result, Tensor) and result.is_meta and not func._schema.is_mutable:
            shape, stride, dtype = result.shape, result.stride(), result.dtype
            self._shapes[key] = lambda _: torch.empty_strided(
                shape, stride, dtype=dtype, device=META
            )
        return result


def _signature(value):
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype
    return (
        tuple(map(_signature, value)) if isinstance(value, tuple | list) else (type(value), value)
    )


class AsCuda(TorchFunctionMode):
    """Puts on `meta` what is meant for `cuda`, and makes up the values that are read back."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if args and isinstance(args[0], Tensor) and name in _READS and args[0].is_meta:
            return _READS[name](args[0])
        kwargs = {key: _on_meta(value) for key, value in (kwargs or {}).items()}
        return func(*(map(_on_meta, args) if name == "to" else args), **kwargs)


def _on_meta(value):
    return META if isinstance(value, torch.device) and value.type == "cuda" else value


def _made_up(tensor):
    """Log-probabilities, or a token that ends no text."""
    if tensor.is_floating_point():
        return torch.from_numpy(-np.random.default_rng(0).exponential(size=tuple(tensor.shape)))
    return torch.full(tensor.shape, 50)


_READS = {
    "device": lambda _: CUDA,
    "is_cuda": lambda _: True,
    "__bool__": lambda _: True,
    "cpu": _made_up,
    "tolist": lambda tensor: _made_up(tensor).tolist(),
}


@contextmanager
def virtual_device(gib, card="A100"):
    """In here, `load_model(folder)` needs only a configuration and a tokenizer."""
    memory = Memory(gib)
    memory.placements = []

    def from_pretrained(folder, config, dtype, device_map, **_):
        memory.placements.append(str(device_map))
        return AutoModelForCausalLM.from_config(config, dtype=dtype), {"missing_keys": []}

    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        pretend_card(patch, card)
        for function, answer in {
            "mem_get_info": lambda _: (memory.size - memory.reserved, memory.size),
            "memory_reserved": lambda _: memory.reserved,
            "memory_allocated": lambda _: memory.live,
            "empty_cache": memory.empty_cache,
            "is_current_stream_capturing": bool,
        }.items():
            patch.setattr(torch.cuda, function, answer)

        def select_engine(network):
            """The network comes on to the device only here, so that counting it takes no room."""
            for tensor in (*network.parameters(), *network.buffers()):
                memory.take(tensor)
            return _engine(network)

        def from_config(config, build=AutoModelForCausalLM.from_config, **options):
            with torch._C._DisableTorchDispatch(), torch.device("meta"):
                return build(config, **options)

        patch.setattr(AutoModelForCausalLM, "from_config", from_config)
        patch.setattr(AutoModelForCausalLM, "from_pretrained", from_pretrained)
        patch.setattr(kernel, "select_engine", select_engine)
        stack.enter_context(AsCuda())
        stack.enter_context(memory)
        yield memory


def _engine(network):
    """What the probe picks for the real weights, after the one pass that shows a token's size."""
    if network.config.model_type == "mamba":
        return stepwise.CacheEngine(network, token_by_token=True)
    network.config._attn_implementation = packed.ATTENTION
    engine = packed.PackedEngine(network)
    engine.start([np.arange(4)], lambda rows, logits: list(rows))
    engine.forget()
    return engine
