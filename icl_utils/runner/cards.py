"""What `plan --card` estimates from its counts. docs/scaling.md gives the method."""

from math import ceil
from typing import Any, NamedTuple

_SHARE = 1 / 3  # of the data sheet's rate
_SECONDS_A_PASS = 0.05  # for which a card waits for Python
_WORKING_GIB = 2  # activations and logits of a pass of 4,096 tokens


class Card(NamedTuple):
    gib: float  # that a process can use
    half: float  # TFLOP/s by the data sheet, with no sparsity
    single: float


CARDS = {
    "T4": Card(14.5, 65, 8),
    "L4": Card(21.6, 121, 30),
    "A10": Card(21.6, 125, 31),
    "L40S": Card(44, 362, 92),
    "A100-40": Card(39, 312, 19),
    "A100-80": Card(78, 312, 19),
    "H100": Card(78, 989, 67),
    "H200": Card(139, 989, 67),
}


def peak_gib(model: dict[str, Any]) -> float:
    return model["bytes"] / 2**30 + _WORKING_GIB


def seconds_on(card: str, model: dict[str, Any]) -> float:
    rate = CARDS[card].single if model["float32"] else CARDS[card].half
    return model["flops"] / (_SHARE * rate * 1e12) + _SECONDS_A_PASS * model["passes"]


def memory_on(card: str, model: dict[str, Any]) -> str:
    count = ceil(peak_gib(model) / CARDS[card].gib)
    fits = f"fits one {card}" if count == 1 else f"needs {count} cards like the {card}"
    return f"about {peak_gib(model):,.1f} GiB, which {fits} ({CARDS[card].gib:g} GiB usable)"
