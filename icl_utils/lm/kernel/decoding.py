"""Decode all the requests of a wave together, freely or held to a list of choices."""

from collections.abc import Collection, Sequence
from functools import cache
from math import isqrt
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_utils.lm.base import Job
from icl_utils.lm.kernel.engine import Engine
from icl_utils.lm.kernel.ranking import check_finite, child_logprobs
from icl_utils.lm.kernel.tree import Node, Request, label_tree
from icl_utils.lm.store import digest
from icl_utils.lm.tokens import continuation
from icl_utils.seeds import rng


def generate(
    engine: Engine, requests: Sequence[Request], job: Job, tokenizer: Any, eos: Collection[int]
) -> list[str]:
    streams = _streams(requests, job)
    written: list[list[int]] = [[] for _ in requests]

    def text(i: int) -> str:
        return continuation(tokenizer, requests[i].context, written[i], job.stop)

    @cache
    def may_stop(token: int) -> bool:
        """Decoding every text at every step would keep a GPU waiting."""
        piece = " " + tokenizer.decode([token])  # alone, a piece may lose its space
        return any(stop[-1] in piece or "\ufffd" in piece for stop in job.stop)

    def write(i: int, token: int) -> list[int]:
        if token in eos:
            return []
        written[i].append(token)
        stopped = job.stop and may_stop(token) and any(map(text(i).__contains__, job.stop))
        return [] if stopped or len(written[i]) == job.max_new_tokens else [token]

    def read(rows: Sequence[int], logits: Tensor) -> list[list[int]]:
        highest, tokens = logits.max(-1)
        check_finite(highest)
        if job.temperature:
            tokens = sample(logits, job.temperature, [streams[i] for i in rows])
        return list(map(write, rows, tokens.tolist()))

    engine.decode([request.context for request in requests], job.max_new_tokens, read)
    return [job.cut(text(i)) for i in range(len(requests))]


def constrain(engine: Engine, requests: Sequence[Request], job: Job) -> list[int]:
    """Each request's choice. The network is asked only where the label tree forks."""
    streams = _streams(requests, job)
    nodes = [label_tree(request.tails)[0] for request in requests]

    def follow(i: int, logprobs: list[float], best: int) -> list[int]:
        token, fed = _allowed(nodes[i], logprobs, best, streams[i]), []
        while token is not None:
            fed.append(token)
            node = nodes[i] = nodes[i].children[token]
            forced = len(node.children) == 1 and not node.ends
            token = next(iter(node.children)) if forced else None
        return fed if nodes[i].children else []

    def read(rows: Sequence[int], logits: Tensor) -> list[list[int]]:
        logprobs = child_logprobs([nodes[i] for i in rows], logits / (job.temperature or 1))
        return list(map(follow, rows, logprobs, logits.argmax(-1).tolist()))

    steps = 1 + max(request.room(job) for request in requests)
    engine.decode([request.context for request in requests], steps, read)
    return [node.ends[0] for node in nodes]


def sample(logits: Tensor, temperature: float, streams: Sequence[np.random.Generator]) -> Tensor:
    """A token a row, by the Gumbel trick, which rounding rarely flips.

    It draws a block of the vocabulary and then a token in it. That takes 800 random numbers,
    where one draw among 150,000 tokens would take as many.
    """
    rows, size = len(logits), isqrt(logits.shape[1] - 1) + 1
    uniform = np.stack([stream.random((2, size), dtype=np.float32) for stream in streams])
    noise = -torch.from_numpy(uniform).to(logits.device).clamp(min=1e-10).log().neg().log()
    padded = torch.nn.functional.pad(logits, (0, -logits.shape[1] % size), value=-torch.inf)
    padded.sub_(logits.amax(-1, keepdim=True)).div_(temperature)
    weights = padded.exp_().view(rows, -1, size)
    block = (weights.sum(-1).log() + noise[:, 0, : weights.shape[1]]).argmax(-1)
    return block * size + (weights[range(rows), block].log() + noise[:, 1]).argmax(-1)


def _allowed(node: Node, logprobs: list[float], best: int, stream: Any) -> int | None:
    """The token that continues a choice; None if one ends here and the model would stop."""
    if stream:
        goes_on = stream.random() < np.exp(logprobs).sum()
        logprobs = logprobs + stream.gumbel(size=len(logprobs))
    else:
        goes_on = best in node.children
    return list(node.children)[np.argmax(logprobs)] if goes_on or not node.ends else None


def _streams(requests: Sequence[Request], job: Job) -> list[Any]:
    """A random stream of its own for each request, so that batching cannot change a sample."""
    if not job.temperature:
        return [None] * len(requests)
    return [rng(job.seed, digest(r.context.tobytes()).hex(), r.sample) for r in requests]
