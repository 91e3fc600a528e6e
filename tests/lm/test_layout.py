"""The blocks of gathered keys, against the paths that they stand for."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from icl_utils.lm.layout import blocks


@given(st.lists(st.integers(1, 40), min_size=1, max_size=120), st.booleans())
def test_a_token_sees_its_path_and_a_block_gathers_no_more_than_it_needs(lengths, decoding):
    ends = np.cumsum(lengths)
    rows = [
        range(end - length, last + 1)
        for end, length in zip(ends, lengths, strict=True)
        for last in range(end - 1 if decoding else end - length, end)
    ]
    paths = np.full((len(rows), max(lengths)), -1)
    for path, row in zip(paths, rows, strict=True):
        path[: len(row)] = row

    slots, visible = blocks(paths)

    size = visible.shape[1]
    for i, row in enumerate(rows):
        assert sorted(slots[i // size, visible[i // size, i % size]]) == list(row)
    needed = max(len(set().union(*rows[i : i + size])) for i in range(0, len(rows), size))
    assert needed <= slots.shape[1] < needed + 16
