"""How many examples and items to use when the user names none: what ten minutes on a CPU buy.

They depend on the data alone, so that adding a model or a wording changes no one's sample.
"""

from collections.abc import Sequence
from statistics import fmean

from icl_utils.compare.setups import FEW_LABELS
from icl_utils.data import Example
from icl_utils.evidence.rows import MIN_BATCH
from icl_utils.fewshot.prompts import telling_starts

TOKENS = 100_000  # for the prompts; the states of a thousand texts take the rest
BYTES_A_TOKEN = 4
_REPEATS, _MOST_ITEMS = 6, 64
_TEMPLATE = 8  # tokens round a text
_LENGTHS = ((8, 32), (4, 16), (2, 8), (1, 4), (1, 2))


def default_sizes(examples: Sequence[Example], labels: Sequence[str]) -> tuple[list[int], int]:
    """`lengths` and `test_size`. Long texts get fewer examples, since calibration needs items."""
    text = fmean(len(e.text.encode()) for e in examples) / BYTES_A_TOKEN + _TEMPLATE
    example = text + fmean(len(label.encode()) for label in labels) / 3
    query = text + _label_tokens([f" {label}\n" for label in labels])
    for short, long in _LENGTHS:
        # A repeat has four demonstrations. An item has six queries, one with its own examples.
        room = TOKENS / _REPEATS - 2 * (long + short) * example
        if (items := int(room / (6 * query + short * example))) >= MIN_BATCH:
            break
    return [0, short, long], min(max(items - items % 2, MIN_BATCH), _MOST_ITEMS)


def _label_tokens(labels: list[str]) -> float:
    """What scoring every label adds to a query: labels share the tokens that they start with."""
    scored = telling_starts(labels) if len(labels) > FEW_LABELS else labels
    starts = {text[: n + 1] for text in map(str.encode, scored) for n in range(len(text))}
    return max(len(starts) / BYTES_A_TOKEN - len(labels), 0)  # a last token costs nothing
