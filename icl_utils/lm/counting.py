"""A model that counts what it is asked, and makes up its answers. It needs no weights."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch

from icl_utils.errors import UserError
from icl_utils.lm import NoDevice
from icl_utils.lm.base import DoesNotFit, Job, Text, pack_states
from icl_utils.lm.chat import Chat
from icl_utils.lm.checkpoint import open_checkpoint
from icl_utils.lm.devices import pick_device
from icl_utils.lm.kernel.kernel import Kernel
from icl_utils.lm.kernel.tree import Request, common_prefix, tree_order
from icl_utils.lm.local import LocalModel
from icl_utils.lm.names import SERVED
from icl_utils.lm.prompts import Prompts
from icl_utils.lm.store import Store, digest
from icl_utils.seeds import rng

STAND_IN = "HuggingFaceTB/SmolLM2-135M"
COUNTS = ("prompts", "too_long", "unshared", "shared", "to_compute", "flops", "passes")


@dataclass
class _NoWeights:
    dtype: str

    def run(
        self, job: Job, requests: Sequence[Request], count: Callable[[int], None]
    ) -> Iterator[dict[int, Any]]:
        return iter(())

    def embeddings(self, ids: np.ndarray) -> np.ndarray:
        return np.array([rng(0, token).normal(size=64) for token in ids])

    def describe(self) -> dict[str, Any]:
        return {"dtype": self.dtype}


class CountingModel(LocalModel):
    """`store` is only read. `scratch` remembers what this plan has counted, across chapters."""

    def __init__(self, name: str, store: Path, scratch: Path, options: dict[str, Any]) -> None:
        self.options, self.remark, get = options, "", options.get
        try:
            if name.startswith(SERVED):
                raise UserError("The model is served, so what is stored is not counted.")
            checkpoint = open_checkpoint(name, bool(get("trust_remote_code")), get("model_options"))
        except UserError as error:
            checkpoint = open_checkpoint(STAND_IN)
            self.remark = f"{error} Counted with the tokenizer of {STAND_IN}."
        try:
            device, self._here = pick_device(get("device")), True
        except NoDevice:  # the run is meant for another machine
            device, self._here = torch.device("meta"), False
        dtype = str(checkpoint.dtype(get("dtype"), device)).removeprefix("torch.")
        chat = Chat.of(get("chat"), get("template_options"), get("thinking_tokens"))
        prompts = Prompts(checkpoint, chat if checkpoint.tokenizer.chat_template else None)
        super().__init__(checkpoint, _NoWeights(dtype), prompts, scratch)
        self._real = Store(store) if store.is_dir() and not self.remark else None
        if self.remark:
            self.name, self.context_length, self._identity = name, None, [name]
        self.counts = dict.fromkeys(COUNTS, 0.0)
        self.weight = 1.0  # how many prompts each one stands for
        self.stored = 0  # requests found in the real store
        self.longest = 0
        self._last: dict[str, np.ndarray] = {}

    @property
    def has_run(self) -> bool:
        """Whether the real store holds answers of this model."""
        return bool(self.stored or (self._real and self._real.read([self._mark])))

    def seconds(self) -> float | None:
        """The time for the tokens to compute, if the weights are at hand to measure."""
        elsewhere = self.remark or self.options.get("scheduler") or not self._here
        if elsewhere or not self._checkpoint.has_weights:
            return None
        if not self.counts["flops"]:
            return 0.0
        assert self._store
        key = digest("rate", self._identity, self.options.get("device"))
        # Once for all the chapters of a plan: loading a large model takes a while.
        known = self._store.read([key]) or {key: self._rate()}
        self._store.write(known)
        return self.counts["flops"] / known[key]

    def on_a_card(self) -> dict[str, Any]:
        """The bytes of the weights and of the longest prompt's past, if the shape is known."""
        if self.remark:
            return {}
        config = self._config
        size = self._checkpoint.dtype(self.options.get("dtype"), torch.device("meta")).itemsize
        if heads := getattr(config, "num_attention_heads", None):
            width = getattr(config, "head_dim", None) or config.hidden_size // heads
            heads = getattr(config, "num_key_value_heads", None) or heads
            token = 2 * self.layers * heads * width * size
        else:  # Mamba's scan holds several float32 states for each token, a layer at a time
            token = 16 * getattr(config, "state_size", 1) * 2 * config.hidden_size
        longest = min(self.longest, self.context_length or self.longest)
        return {"bytes": (self.parameters or 0) * size + longest * token, "float32": size == 4}

    def _rate(self) -> float:
        network = self._checkpoint.load_network(
            self.options.get("device"), self.options.get("dtype")
        )
        kernel = Kernel(network, self.tokenizer)
        length = min(kernel.engine.pass_size // 2, (self.context_length or 10**6) - 1)
        for token in (1, 2):  # the first is a warm-up
            start = perf_counter()
            request = Request(np.full(length, token, dtype=np.int32), ((1,),))
            list(kernel.run(Job("score"), [request], lambda tokens: None))
        return self._flops(0, length) / (perf_counter() - start)

    def _results(
        self,
        job: Job,
        prompts: Sequence[Text],
        candidates: Sequence[Sequence[Text]],
        results: dict[bytes, Any],
    ) -> list[Any]:
        try:
            keys, requests = self._requests(job, prompts, candidates)
        except DoesNotFit as error:
            self.counts["prompts"] += self.weight * len(error.indices)
            self.counts["too_long"] += self.weight * len(error.indices)
            raise
        assert self._store
        counted = self._store.read(requests)
        # That a prompt is stored says nothing of the others that it stands for.
        stored = self._real.read(requests) if self._real and self.weight == 1 else {}
        self.stored += len(stored)
        if job.states is not None:
            prompts = [prompt for prompt in prompts for _ in job.layers]
        new = {
            key: self._made_up(job, prompt, requests[key], key)
            for key, prompt in zip(keys, prompts, strict=True)
            if key not in counted
        }
        new |= {key: stored[key] for key in new.keys() & stored.keys()}
        self._store.write(new)
        answers = counted | new
        rooms = {key: self._room(job, requests[key], answers[key]) for key in requests}
        self.counts["prompts"] += self.weight * len(keys)
        self.counts["unshared"] += self.weight * sum(
            len(requests[key].context)
            * max(1, len(requests[key].tails) * (job.kind != "constrain"))
            + rooms[key]
            for key in keys
        )
        self._count("shared", [(requests[key], rooms[key]) for key in new])
        todo = [(requests[key], rooms[key]) for key in new if key not in stored]
        self._count("to_compute", todo)
        # A pass for the prompts, and one for each token of the longest answer.
        steps = [min(room, r.length(job) - len(r.context)) for r, room in todo]
        self.counts["passes"] += 1 + max(steps, default=-1)
        return [answers[key] for key in keys]

    def _check_lengths(self, lengths: list[int]) -> None:
        self.longest = max([self.longest, *lengths])
        super()._check_lengths(lengths)

    def _count(self, counts: str, work: list[tuple[Request, int]]) -> None:
        work = [work[i] for i in tree_order([request for request, _ in work])]
        # What all the prompts share is computed once, however many they stand for.
        trunk = common_prefix(work[0][0].context, work[-1][0].context) if work else 0
        for request, room in work:
            context, end = request.context, len(request.context)
            known = common_prefix(self._last.get(counts, context[:0]), context[:-1])
            self._last[counts], own = context, max(known, trunk)
            self.counts[counts] += own - known + self.weight * (end - own + room)
            if counts == "to_compute":
                branch = self._flops(own, end) + room * self._flops(end, end + 1)
                self.counts["flops"] += self._flops(known, own) + self.weight * branch

    def _flops(self, start: int, stop: int) -> float:
        width = self.layers * self._config.hidden_size
        return (stop - start) * (2.0 * (self.parameters or 0) + 2 * width * (start + stop))

    def _room(self, job: Job, request: Request, answer: Any) -> int:
        if job.kind != "generate" or not job.stop or job.keep_stop or not answer:
            return request.room(job)
        return min(len(self.tokenizer.tokenize(answer)), request.room(job))

    def _made_up(self, job: Job, prompt: Text, request: Request, key: bytes) -> Any:
        if job.keep_stop:  # a thought, which is counted at its full length
            return job.stop[0]
        if job.kind == "generate":
            return job.cut(_last_answer(self._prompts.untemplated(str(prompt))))
        if job.kind == "hidden":
            return pack_states(rng(0, key.hex()).normal(size=(len(job.layers), self.width)))
        scores = -rng(0, key.hex()).exponential(size=len(request.tails))
        return scores.tolist() if job.kind == "score" else int(scores.argmax())


def _last_answer(prompt: str) -> str:
    """A model answers at about the length of the last example's answer."""
    examples, _, cue = prompt.rstrip(" ").rpartition("\n")
    _, found, answer = examples.rpartition("\n" + cue)
    return answer if found and cue else ""
