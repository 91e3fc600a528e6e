"""Run a network that its user loaded, and leave it as it was after every call."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from torch.nn.modules import module
from transformers import PreTrainedModel

from icl_utils.errors import UserError
from icl_utils.lm.base import Job
from icl_utils.lm.checkpoint import Checkpoint, check_adapter, check_tokenizer
from icl_utils.lm.kernel.kernel import Kernel
from icl_utils.lm.kernel.tree import Request

Setting = tuple[Any, str, Any]  # an object, the name of its attribute, and the value
_LIBRARIES = {"transformers", "accelerate", "peft"}  # their hooks treat all positions alike


def borrow(network: Any, tokenizer: Any) -> tuple[Checkpoint, "Borrowed"]:
    network = getattr(network, "_orig_mod", network)  # under torch.compile
    if hasattr(network, "get_base_model"):  # PEFT has put its layers inside this one
        check_adapter(type(network).__name__, network.active_peft_config.to_dict())
        network = network.get_base_model()
    if not isinstance(network, PreTrainedModel):
        raise UserError(
            f"A model is a hub id, a folder or a transformers model, not {type(network).__name__}."
        )
    name = f"{network.name_or_path or type(network).__name__} (in memory)"
    if network.config.is_encoder_decoder or network.get_output_embeddings() is None:
        raise UserError(f"{name} is no causal language model. Load it with AutoModelForCausalLM.")
    check_tokenizer(name, tokenizer)
    checkpoint = Checkpoint(name, network.config, tokenizer)
    checkpoint.parameters = network.num_parameters()
    return checkpoint, Borrowed(network, tokenizer)


class Borrowed:
    """Its weights and hooks may change between calls, so no call relies on an earlier one."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        self.network, self._tokenizer = network, tokenizer
        self._probed: list[Any] = []  # the structure for which the kernel chose its path
        self._ours: list[Setting] = []
        with self._in_use():  # so that a network that cannot be used is refused now
            pass

    def run(
        self, job: Job, requests: Sequence[Request], count: Callable[[int], None]
    ) -> Iterator[dict[int, Any]]:
        with self._in_use():
            yield from self._kernel.run(job, requests, count)

    def embeddings(self, ids: np.ndarray) -> np.ndarray:
        with self._in_use():
            return self._kernel.embeddings(ids)

    def describe(self) -> dict[str, Any]:
        return self._kernel.describe()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        theirs, structure = _settings(self.network), _structure(self.network)
        try:
            if structure != self._probed:
                self._kernel = Kernel(self.network.eval(), self._tokenizer, structure[0])
                self._ours, self._probed = _settings(self.network), structure
            _apply(self._ours)
            try:
                yield
            finally:
                self._kernel.engine.forget()
        finally:
            _apply(theirs)


def _structure(network: Any) -> list[Any]:
    """What the kernel's path depends on. First comes whether the user has hooks."""
    modules = list(network.modules())
    tables = [table for m in modules for table in (m._forward_pre_hooks, m._forward_hooks)]
    tables += [module._global_forward_pre_hooks, module._global_forward_hooks]
    hooks = [hook for table in tables for hook in table.values()]
    hooks += [vars(m)["forward"] for m in modules if "forward" in vars(m)]
    homes = {str(getattr(hook, "__module__", "")).partition(".")[0] for hook in hooks}
    return [bool(homes - _LIBRARIES), network.device, network.dtype, *modules]


def _settings(network: Any) -> list[Setting]:
    """All that the kernel changes."""
    modules = list(network.modules())
    configs = {id(m.config): m.config for m in modules if isinstance(m, PreTrainedModel)}
    attention = "_attn_implementation"  # set on a configuration, it goes to those inside it too
    return [(m, name, getattr(m, name)) for m in modules for name in ("__class__", "training")] + [
        (config, attention, getattr(config, attention)) for config in configs.values()
    ]


def _apply(settings: list[Setting]) -> None:
    for owner, name, value in settings:
        if getattr(owner, name) != value:
            setattr(owner, name, value)
