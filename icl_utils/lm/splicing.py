"""Encode the shared start of texts once, and again only a tail whose overlap is checked."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from icl_utils.lm.kernel.tree import Tails, common_prefix

_WINDOW = 48  # characters encoded again before a join; widened until the overlap agrees
_OVERLAP = 3  # tokens that must agree before two encodings are spliced
_WORTH_SPLICING = 256  # shared characters
_BATCH = 1024  # texts


class Splicer:
    def __init__(self, tokenise: Callable[[list[str]], list[list[int]]]) -> None:
        self._tokenise = tokenise
        self._window = lru_cache(maxsize=256)(self._encode_window)

    def encode(self, texts: Sequence[str]) -> list[np.ndarray]:
        order = sorted(range(len(texts)), key=texts.__getitem__)
        joins = {
            index: (before, shared_characters(texts[before], texts[index]))
            for before, index in pairwise(order)
            if texts[before][:_WORTH_SPLICING] == texts[index][:_WORTH_SPLICING]
        }
        found: list[Any] = [None] * len(texts)
        apart = [index for index in order if index not in joins]
        for start in range(0, len(apart), _BATCH):
            batch = apart[start : start + _BATCH]
            for index, ids in zip(batch, self._tokenise([texts[i] for i in batch]), strict=True):
                found[index] = _array(ids)
        for index, (before, shared) in joins.items():
            ending = (texts[index][shared:],)
            kept, (rest,) = self._splice(texts[before], found[before], shared, ending)
            found[index] = np.concatenate([found[before][:kept], _array(rest)])
        return found

    def tails(self, text: str, ids: np.ndarray, endings: tuple[str, ...]) -> tuple[int, Tails]:
        """How many of a text's last `ids` some ending changes, and each one's tokens from there."""
        kept, rests = self._splice(text, ids, len(text), endings)
        return len(ids) - kept, rests

    def _splice(
        self, known: str, ids: np.ndarray, shared: int, endings: tuple[str, ...]
    ) -> tuple[int, Tails]:
        """Encode `known[:shared] + ending` for each ending, as `ids[:kept] + rest`.

        A window cut from the middle of a text starts with wrong tokens. It is trusted only from
        where it falls in step with `ids`, and only if every ending leaves that stretch alone.
        """
        for window in _windows(known, shared):
            stem = known[shared - window : shared]
            own, agreed, others = self._window(stem, known[shared:], endings)
            in_step = common_prefix(ids[::-1], own[::-1])
            if in_step >= _OVERLAP and agreed >= len(own) - in_step + _OVERLAP:
                return len(ids) - len(own) + agreed, others
        _, agreed, others = self._window(known[:shared], known[shared:], endings)
        return agreed, others

    def _encode_window(
        self, stem: str, own_ending: str, endings: tuple[str, ...]
    ) -> tuple[np.ndarray, int, Tails]:
        """The ids with the text's own ending, how many the others share, and the others' rest."""
        own, *others = self._tokenise([stem + ending for ending in (own_ending, *endings)])
        agreed = min(_agreeing(own, other) for other in others)
        return _array(own), agreed, tuple(tuple(other[agreed:]) for other in others)


def shared_characters(a: str, b: str) -> int:
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if b.startswith(a[low:middle], low) else (low, middle - 1)
    return low


def _windows(text: str, join: int) -> Iterator[int]:
    """How many characters before the join to encode again, fewest first."""
    # Prompts mostly end in one same line, so their labels need encoding only once.
    if join == len(text) and (line := text.rfind("\n", max(join - _WINDOW, 0))) > 0:
        yield join - line
    window = _WINDOW
    while window < join:
        yield window
        window *= 4


def _array(ids: Sequence[int]) -> np.ndarray:
    return np.array(ids, dtype=np.int32)


def _agreeing(a: list[int], b: list[int]) -> int:
    if b[: len(a)] == a:
        return len(a)
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(b))
