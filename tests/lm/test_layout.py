"""The spans of a pass, and their division into calls, against each token's own ancestors."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from icl_utils.lm.kernel.forest import Forest, divide, gather

runs = st.lists(st.tuples(st.floats(0, 1), st.integers(1, 30)), min_size=1, max_size=40)


def grown(runs):
    forest = Forest()
    for where, size in runs:
        parent = round(where * len(forest)) - 1
        position = forest.positions[parent] + 1 if parent >= 0 else 0
        forest.grow(np.array([parent]), np.array([position]), np.array([size]))
    return forest


@given(runs, st.floats(0, 1), st.sampled_from([0, 100, 10**6]), st.sampled_from([None, 3, 16]))
def test_a_token_sees_each_ancestor_once_and_nothing_else(runs, cut, call_cost, window):
    forest = grown(runs)
    first = int(cut * (len(forest) - 1))
    tokens = len(forest) - first

    long, short, size = divide(forest.spans(first, len(forest), window), tokens, call_cost)

    seen = [Counter() for _ in range(tokens)]
    for low, high, start, stop, causal in zip(*long, strict=True):
        for token in range(low, high):
            seen[token].update(range(start, first + token + 1 if causal else stop))
    if len(short.low):
        slots, low, high = gather(short, tokens, size)
        for token, block in enumerate(np.arange(tokens) // size):
            seen[token].update(slots[block, (low[block] <= token) & (token < high[block])].tolist())
    for token, slots in enumerate(seen):
        path = [first + token]
        while forest.parents[path[-1]] >= 0:
            path.append(forest.parents[path[-1]])
        assert set(slots.values()) == {1}
        assert set(path[:window]) <= set(slots) <= set(path[: window and 2 * window])


def test_a_long_trunk_is_not_copied_and_many_trunks_share_one_call():
    one = grown([(0, 50_000)])
    one.grow(np.full(500, 49_999), np.full(500, 50_000), np.full(500, 15))
    long, _, _ = divide(one.spans(50_000, len(one), None), 7500, 2**18)
    assert np.transpose(long).tolist() == [[0, 7500, 0, 50_000, 0]]

    many = Forest()
    ends = many.grow(np.full(100, -1), np.zeros(100, dtype=int), np.full(100, 1300))
    many.grow(ends, np.full(100, 1300), np.full(100, 1))
    long, _, size = divide(many.spans(130_000, len(many), None), 100, 2**18)
    assert (len(long.low), size) == (0, 1)
