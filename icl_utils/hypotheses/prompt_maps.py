"""Prompt maps h on a model's vocabulary."""

import numpy as np

from icl_utils.data import Example
from icl_utils.errors import UserError
from icl_utils.hypotheses import vocabulary
from icl_utils.hypotheses.tasks import PromptMap, Task
from icl_utils.lm import LanguageModel
from icl_utils.seeds import rng

_FILLER = "x"


def permutation(
    lm: LanguageModel,
    task: Task,
    repeat: int = 0,
    seed: int = 0,
    *,
    share: float = 1.0,
    keep_template: bool = False,
) -> PromptMap:
    """An invertible h that moves `share` of the tokens. A larger share moves those and more."""
    if not 0 <= share <= 1:
        raise UserError(f"A share of the vocabulary lies between 0 and 1, not at {share}.")
    table, movable = _shuffled(lm, task, repeat, seed, keep_template)
    moved = movable[: round(share * len(movable))]
    table[moved] = np.roll(moved, -1)
    return PromptMap(table)


def merging(
    lm: LanguageModel, task: Task, repeat: int = 0, seed: int = 0, *, into: int = 4
) -> PromptMap:
    """A non-invertible h that sends the vocabulary to a few tokens. The template is kept."""
    table, movable = _shuffled(lm, task, repeat, seed, keep_template=True)
    table[movable] = np.resize(movable[:into], len(movable))
    return PromptMap(table)


def _shuffled(
    lm: LanguageModel, task: Task, repeat: int, seed: int, keep_template: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The identity table, and the ids that h may move in a random order."""
    size = len(vocabulary.tokenizer(lm))
    order = rng(seed, "h", repeat).permutation(size)
    return np.arange(size), order[~np.isin(order, list(_exempt(lm, task, keep_template)))]


def _exempt(lm: LanguageModel, task: Task, keep_template: bool) -> set[int]:
    """The responses, line breaks, special tokens and the template's punctuation, or all of it."""
    texts = vocabulary.token_texts(lm.tokenizer)
    exempt = vocabulary.special_tokens(lm.tokenizer)
    exempt |= {token for token, text in enumerate(texts) if task.format.separator in text}
    for response in task.format.candidates():
        exempt |= set(vocabulary.tokens_after(lm, task.prompt([], _FILLER), response))
    examples = [Example(task.edited(_FILLER), label) for label in task.labels]
    frame = task.format.demonstration(examples).removesuffix(task.format.separator)
    template = {int(t) for t in lm.encode([frame])[0] if texts[t].strip() != _FILLER}
    return exempt | {t for t in template if keep_template or not any(map(str.isalnum, texts[t]))}
