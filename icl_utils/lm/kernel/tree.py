"""The prefix tree of a call's requests.

Prompts need no nodes: once sorted, each shares with its predecessor all that it shares with any
earlier one. Labels, which are searched, get an explicit tree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from icl_utils.lm.base import Job

Tails = tuple[tuple[int, ...], ...]

_EXPANDED_BY_CHOOSE = 24  # typical; only sizes waves and estimates
_FED_WHEN_CONSTRAINED = 3


@dataclass(frozen=True, eq=False)
class Request:
    context: np.ndarray  # int32: the tokens before the first one scored
    tails: Tails = ()  # each candidate's tokens after the context
    sample: int = 0  # tells apart samples of one prompt
    patch: tuple[int, np.ndarray] | None = None  # a layer, and the last token's state after it

    def length(self, job: Job) -> int:
        return len(self.context) + max(map(len, self.tails), default=job.max_new_tokens)

    def room(self, job: Job) -> int:
        """About how many tokens will be computed after the context."""
        if job.kind == "generate":
            return job.max_new_tokens - 1
        inner = label_tree(self.tails)[1]
        limits = {"choose": _EXPANDED_BY_CHOOSE, "constrain": _FED_WHEN_CONSTRAINED}
        return min(inner, limits.get(job.kind, inner))


@dataclass(eq=False)
class Node:
    children: dict[int, "Node"] = field(default_factory=dict)
    ends: list[int] = field(default_factory=list)  # candidates that end here
    below: list[int] = field(default_factory=list)  # candidates that end here or deeper


@lru_cache(maxsize=256)
def label_tree(tails: Tails) -> tuple[Node, int]:
    """The root, and the number of inner nodes: the tokens that scoring every label computes."""
    root = Node(below=list(range(len(tails))))
    inner = set()
    for index, tail in enumerate(tails):
        node = root
        for token in tail:
            inner.add(node)
            node = node.children.setdefault(token, Node())
            node.below.append(index)
        node.ends.append(index)
    return root, len(inner - {root})


def common_prefix(a: np.ndarray, b: np.ndarray) -> int:
    size = min(len(a), len(b))
    differs = a[:size] != b[:size]
    return first if size and differs[first := int(differs.argmax())] else size


def tree_order(requests: Sequence[Request]) -> list[int]:
    """The requests' indices, depth first."""
    return sorted(range(len(requests)), key=lambda i: requests[i].context.tobytes())


def overlaps(contexts: Sequence[np.ndarray]) -> list[int]:
    """How many tokens each context shares with the one before it."""
    return [common_prefix(c, contexts[i - 1]) if i else 0 for i, c in enumerate(contexts)]


def distinct_tokens(contexts: Sequence[np.ndarray]) -> int:
    """The size of the tree of `contexts`, which are in tree order."""
    return sum(map(len, contexts)) - sum(overlaps(contexts))


def waves(contexts: Sequence[np.ndarray], rooms: Sequence[int], size: int) -> Iterator[slice]:
    """Cut contexts in tree order into runs that go through the network together.

    A wave holds at most `size` tokens besides those that all of it shares.
    """
    shared = overlaps(contexts)
    start = 0
    while start < len(contexts):
        common = len(contexts[start])
        total = common + rooms[start]
        stop = start + 1
        while stop < len(contexts):
            common = min(common, shared[stop])
            total += len(contexts[stop]) - shared[stop] + rooms[stop]
            if total - common > size:
                break
            stop += 1
        yield slice(start, stop)
        start = stop
