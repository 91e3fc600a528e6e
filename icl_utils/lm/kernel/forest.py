"""Who sees whom in a wave, and the cheapest way to attend to it. No tensors here.

Each token fed has a slot in the cache, and sees itself and its ancestors. In one pass, that makes
*spans*: a range of tokens that see a range of slots. A long span gets an attention call of its
own, with no mask and no copy. The short ones are gathered into blocks, and share one masked call.
"""

from typing import NamedTuple

import numpy as np

_BLOCKS = (1, 4, 16, 64)  # tokens in a block
_GATHER_COST = 12  # copying a key costs about as much as this many tokens attending to it


class Spans(NamedTuple):
    """Tokens `low:high` of the pass see slots `start:stop`. One entry a span."""

    low: np.ndarray
    high: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    causal: np.ndarray  # the slots are those tokens' own, so each sees only up to itself

    def take(self, index: np.ndarray) -> "Spans":
        return Spans(*(column[index] for column in self))


class Forest:
    def __init__(self, kept: int = 0) -> None:
        """Begins with one text of `kept` tokens."""
        self.positions = np.arange(kept)
        self.parents = self.positions - 1  # the slot of the token before, or -1

    def __len__(self) -> int:
        return len(self.parents)

    def grow(self, parents: np.ndarray, positions: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Add runs of tokens, each with its parent and first position. Gives their last slots."""
        first, ends = len(self), len(self) + sizes.cumsum()
        self.parents = np.concatenate([self.parents, np.arange(first, ends[-1]) - 1])
        self.parents[ends - sizes] = parents
        self.positions = np.concatenate([self.positions, _ranges(positions, sizes)])
        return ends - 1

    def spans(self, first: int, end: int, window: int | None) -> Spans:
        """What the tokens in slots `first:end` see. Some of it may lie outside their `window`."""
        parents, positions = self.parents[:end], self.positions[:end]
        # An edge is a stretch of slots with no fork, so a later token sees all of it or none.
        opens = parents != np.arange(end) - 1
        opens[parents[opens] + 1] = opens[0] = opens[first] = True
        if window:
            opens |= positions % window == 0
        starts = np.flatnonzero(opens)
        stops = np.append(starts[1:], end)
        above = np.searchsorted(starts, parents[starts], "right") - 1

        own = edge = np.flatnonzero(starts >= first)
        found = [(own, edge)]
        while len(own):  # all the pass's edges climb to their roots together
            edge = above[edge]
            seen = edge >= 0
            if window:
                seen &= positions[starts[own]] - positions[stops[edge] - 1] < window
            own, edge = own[seen], edge[seen]
            found.append((own, edge))
        own, edge = np.concatenate(found, axis=1)
        causal = (own == edge) & (stops - starts > 1)[edge]
        spans = Spans(starts[own] - first, stops[own] - first, starts[edge], stops[edge], causal)
        spans = _join(spans.take(np.lexsort((own, edge))), "low", "high", alike="start")
        return _join(spans, "start", "stop", alike="low high")


def divide(spans: Spans, tokens: int, call_cost: int) -> tuple[Spans, Spans, int]:
    """The spans that get a call each, those that are gathered, and the tokens in a block.

    It is the division that costs least, counted in pairs of a token and a key.
    """
    spans = spans.take(np.argsort(spans.start - spans.stop, kind="stable"))
    keys = spans.stop - spans.start
    alone = np.append(
        0, np.cumsum(call_cost + keys * (spans.high - spans.low) / (1 + spans.causal))
    )
    best = (alone[-1], len(keys), 1)
    count = 0
    while count < len(keys) and alone[count] < best[0]:
        for size in _BLOCKS:
            blocks = -(-tokens // size)
            comes = np.bincount(spans.low[count:] // size, keys[count:], blocks + 1)
            goes = np.bincount(-(-spans.high[count:] // size), keys[count:], blocks + 1)
            gathered = call_cost + blocks * (comes - goes).cumsum().max() * (size + _GATHER_COST)
            best = min(best, (alone[count] + gathered, count, size))
        count += 1 + count // 2
    index = np.arange(len(keys))
    return spans.take(index[: best[1]]), spans.take(index[best[1] :]), best[2]


def gather(spans: Spans, tokens: int, size: int) -> np.ndarray:
    """Three tables [block, key]: the key's slot, and the `low` and `high` of those who see it."""
    counts = -(-spans.high // size) - spans.low // size
    block = _ranges(spans.low // size, counts)
    order = np.argsort(block, kind="stable")
    block, spans = block[order], spans.take(np.repeat(np.arange(len(counts)), counts)[order])
    keys = spans.stop - spans.start
    keys = np.where(spans.causal, np.minimum(keys, (block + 1) * size - spans.low), keys)
    widths = np.bincount(block, keys, -(-tokens // size)).astype(int)
    low, high, start, _, causal = (np.repeat(column, keys) for column in spans)
    along = _ranges(np.zeros_like(keys), keys)
    tables = np.zeros((3, len(widths), -(-widths.max() // 16) * 16), dtype=np.int64)
    filled = np.arange(tables.shape[2]) < widths[:, None]
    for table, column in zip(tables, (start + along, low + along * causal, high), strict=True):
        table[filled] = column
    return tables


def _join(spans: Spans, begins: str, ends: str, alike: str) -> Spans:
    """Make one span of neighbours that are `alike`, where one `ends` as the next `begins`."""
    column = spans._asdict()
    joins = (column[ends][:-1] == column[begins][1:]) & ~spans.causal[:-1] & ~spans.causal[1:]
    for name in alike.split():
        joins &= column[name][:-1] == column[name][1:]
    last = column[ends][np.append(~joins, True)]
    return spans.take(np.append(True, ~joins))._replace(**{ends: last})


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`range(start, start + size)` for each pair, end to end."""
    return np.arange(sizes.sum()) + np.repeat(starts - sizes.cumsum() + sizes, sizes)
