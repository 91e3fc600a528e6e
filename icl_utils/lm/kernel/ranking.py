"""Score candidates by walking their label tree: all of it, or only what can still win."""

import heapq
from collections.abc import Sequence
from itertools import count, islice

import numpy as np
import torch
from torch import Tensor

from icl_utils.errors import UserError
from icl_utils.lm.kernel.engine import Engine, Reader, State
from icl_utils.lm.kernel.stepwise import PlainEngine
from icl_utils.lm.kernel.tree import Node, Request, label_tree


def rank(engine: Engine, requests: Sequence[Request], prune: bool) -> list[np.ndarray]:
    """Each request's scores. With `prune`, those that cannot be the best are left at -inf."""
    walks = [_Walk(request, prune) for request in requests]
    roots = [walk.root for walk in walks]
    states, found = engine.start([request.context for request in requests], _children(roots))
    for walk, state, logprobs in zip(walks, states, found, strict=True):
        walk.visit(walk.root, 0.0, state, logprobs)

    while active := [walk for walk in walks if walk.is_open()]:
        # Best first does the least arithmetic, but a nearly empty pass is not much cheaper.
        tokens_a_pass = engine.pass_size // (16 if engine.device.type == "cpu" else 8)
        most = max(1, tokens_a_pass // len(active)) if prune else None
        steps = [(walk, *step) for walk in active for step in walk.next_steps(most)]
        runs = [(state, tokens) for _, _, state, tokens, _ in steps]
        nodes = [node for *_, chain in steps for node in chain]
        states, found = engine.extend(runs, _children(nodes), every_token=True)
        rows = iter(found)
        for (walk, score, _, _, chain), state in zip(steps, states, strict=True):
            for _ in chain[:-1]:
                score += next(rows)[0]
            walk.visit(chain[-1], score, state, next(rows))
    return [walk.scores for walk in walks]


def rank_plainly(engine: PlainEngine, request: Request) -> np.ndarray:
    """One whole pass for each candidate."""
    scores = []
    for tail in request.tails:
        tokens = np.concatenate([request.context, np.array(tail, dtype=np.int32)])
        logprobs = engine.logits(tokens, len(tail) + 1).log_softmax(-1)
        scores.append(check_finite(logprobs[range(len(tail)), list(tail)]).sum().item())
    return np.array(scores)


def child_logprobs(nodes: Sequence[Node], logits: Tensor) -> list[list[float]]:
    """For each row of logits, the log-probabilities of its node's children."""
    sizes = [len(node.children) for node in nodes]
    owners = torch.from_numpy(np.repeat(np.arange(len(sizes)), sizes))
    tokens = torch.tensor([token for node in nodes for token in node.children], dtype=torch.long)
    found = iter(check_finite(logits.log_softmax(-1)[owners, tokens].cpu()).tolist())
    return [list(islice(found, size)) for size in sizes]


def check_finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise UserError(
            "The model gave a score that is not finite. If it runs in float16, try "
            "dtype bfloat16 or float32; otherwise check its weights."
        )
    return values


class _Walk:
    """One request's search. A score only falls with each token, so it bounds all below it."""

    def __init__(self, request: Request, prune: bool) -> None:
        self.root, self.prune = label_tree(request.tails)[0], prune
        self.scores = np.full(len(request.tails), -np.inf)
        self.scores[self.root.ends] = 0.0
        self.best = self.scores.max()
        self.frontier: list[tuple[float, int, State, int, Node]] = []
        self.order = count()

    def visit(self, node: Node, score: float, state: State, logprobs: list[float]) -> None:
        for (token, child), logprob in zip(node.children.items(), logprobs, strict=True):
            if child.ends:
                self.scores[child.ends] = score + logprob
                self.best = max(self.best, score + logprob)
            if child.children:
                entry = (-(score + logprob), next(self.order), state, token, child)
                heapq.heappush(self.frontier, entry)

    def is_open(self) -> bool:
        return bool(self.frontier) and not (self.prune and -self.frontier[0][0] < self.best)

    def next_steps(self, most: int | None) -> list[tuple[float, State, list[int], list[Node]]]:
        """Take the best open nodes: for each its score, state, tokens to feed and their nodes."""
        steps: list[tuple[float, State, list[int], list[Node]]] = []
        while self.is_open() and len(steps) != most:
            cost, _, state, token, node = heapq.heappop(self.frontier)
            tokens, chain = [token], [node]
            # With nothing to prune, a stretch without forks goes in one step.
            while not self.prune and len(node.children) == 1:
                ((token, node),) = node.children.items()
                if node.ends:
                    break
                tokens.append(token)
                chain.append(node)
            steps.append((-cost, state, tokens, chain))
        return steps


def _children(nodes: Sequence[Node]) -> Reader:
    return lambda rows, logits: child_logprobs([nodes[row] for row in rows], logits)
