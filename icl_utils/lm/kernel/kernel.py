"""Answers tokenised requests with a network in this process."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from icl_utils.errors import UserError
from icl_utils.lm.base import Job, pack_states
from icl_utils.lm.kernel import cpu, memory, norms
from icl_utils.lm.kernel.decoding import constrain, generate
from icl_utils.lm.kernel.engine import Engine
from icl_utils.lm.kernel.ranking import check_finite, rank, rank_plainly
from icl_utils.lm.kernel.selection import announce, fixed_length, select_engine
from icl_utils.lm.kernel.states import Taps
from icl_utils.lm.kernel.stepwise import HookedEngine, PlainEngine
from icl_utils.lm.kernel.tree import Request

_SMALLEST_PASS = 16


class Kernel:
    def __init__(self, network: Any, tokenizer: Any, hooked: bool = False) -> None:
        """A `hooked` network gets plain passes, since a hook may count on each token's place."""
        self.network, self.tokenizer = network, tokenizer
        self._own_attention = network.config._attn_implementation
        cpu.tune(network)
        norms.fuse(network)
        self._plain = (HookedEngine if hooked else PlainEngine)(network)
        with torch.inference_mode():
            self.engine = self._plain if hooked else select_engine(network)
        self._attention = network.config._attn_implementation
        self._fixed_length = fixed_length(network.config.get_text_config())
        self._paths = {self.engine.name}
        self._name = network.name_or_path or type(network).__name__
        announce(self._name, self.engine.name, *["as it has hooks of its own"] * hooked)
        eos = getattr(network.generation_config, "eos_token_id", None)
        eos = tokenizer.eos_token_id if eos is None else eos
        self._eos = set(eos) if isinstance(eos, list) else {eos}

    def describe(self) -> dict[str, Any]:
        device = self.engine.device
        name = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
        return {
            "dtype": str(self.network.dtype).removeprefix("torch."),
            "device": device.type + name,
            "path": "+".join(sorted(self._paths)),
        }

    def embeddings(self, ids: np.ndarray) -> np.ndarray:
        layer = self.network.get_input_embeddings()
        with torch.inference_mode():
            return layer(torch.from_numpy(ids).long().to(self.engine.device)).float().cpu().numpy()

    def run(
        self, job: Job, requests: Sequence[Request], count: Callable[[int], None]
    ) -> Iterator[dict[int, Any]]:
        """Yield results by index, a wave at a time. The requests come in tree order."""
        taps = None
        if job.layers:
            taps = Taps(self.network, requests, job.layers if job.kind == "hidden" else ())
            requests = taps.marked()
        rescaled = [request.length(job) > self._fixed_length for request in requests]
        for engine, wanted in ((self.engine, False), (self._plain, True)):
            todo = {i: r for i, r in enumerate(requests) if rescaled[i] == wanted}
            if not todo:
                continue
            if engine.name not in self._paths:
                why = f"past {self._fixed_length:,} tokens, where it rescales its positions"
                announce(self._name, engine.name, why)
                self._paths.add(engine.name)
            engine.count, engine.taps = count, taps
            attention = self._own_attention if wanted else self._attention
            self.network.config._attn_implementation = attention
            yield from self._within_memory(engine, job, todo)
            if wanted:
                with torch.inference_mode():
                    self._plain.settle()

    def _within_memory(
        self, engine: Engine, job: Job, todo: dict[int, Request]
    ) -> Iterator[dict[int, Any]]:
        """If memory runs out, idle models go first. Then passes are halved, for this call only."""
        usual = engine.pass_size
        try:
            while todo:
                try:
                    yield from self._waves(engine, job, todo)
                except RuntimeError as error:
                    if not memory.ran_out(error):
                        raise
                    engine.forget()
                    if memory.give_way():
                        continue
                    if engine.pass_size <= _SMALLEST_PASS:
                        raise UserError(
                            "The device is out of memory even for the smallest batch. Use shorter "
                            "demonstrations, a smaller model, or more GPUs."
                        ) from None
                    engine.pass_size //= 2
        finally:
            engine.pass_size = usual

    def _waves(
        self, engine: Engine, job: Job, todo: dict[int, Request]
    ) -> Iterator[dict[int, Any]]:
        """Takes each request out of `todo` once it is answered."""
        indices, requests = list(todo), list(todo.values())
        for wave in engine.waves(requests, job):
            with torch.inference_mode():
                results = self._wave(engine, job, requests[wave])
            for index in indices[wave]:
                del todo[index]
            yield dict(zip(indices[wave], results, strict=True))

    def _wave(self, engine: Engine, job: Job, requests: Sequence[Request]) -> Sequence[Any]:
        if job.kind == "generate":
            return generate(engine, requests, job, self.tokenizer, self._eos)
        if job.kind == "constrain":
            return constrain(engine, requests, job)
        if job.kind == "hidden":
            contexts = [request.context for request in requests]
            _, states = engine.start(contexts, lambda _, found: list(check_finite(found).numpy()))
            return list(map(pack_states, states))
        if type(engine) is PlainEngine:
            scores = [rank_plainly(engine, request) for request in requests]
        else:
            scores = rank(engine, requests, prune=job.kind == "choose")
        return [int(row.argmax()) if job.kind == "choose" else row.tolist() for row in scores]
