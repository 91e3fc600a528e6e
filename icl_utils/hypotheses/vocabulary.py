"""What the experiments need to know about a model's tokens."""

from functools import lru_cache
from typing import Any

from icl_utils.errors import UserError
from icl_utils.lm import LanguageModel

# Words are measured where they are used, after a colon and a space.
_BEFORE = "Label:"


def tokenizer(lm: LanguageModel) -> Any:
    if "tokens" not in lm.abilities:
        raise UserError(f"A map on tokens needs the tokenizer of {lm.name}. Use a local model.")
    return lm.tokenizer


@lru_cache(maxsize=1)
def token_texts(tokenizer: Any) -> list[str]:
    """The text of every token, by id."""
    return tokenizer.batch_decode([[token] for token in range(len(tokenizer))])


def special_tokens(tokenizer: Any) -> set[int]:
    return {*tokenizer.all_special_ids, *tokenizer.get_added_vocab().values()}


def tokens_after(lm: LanguageModel, before: str, text: str) -> list[int]:
    """The ids that `text` adds to `before`."""
    return list(_added(tokenizer(lm), before, text))


@lru_cache(maxsize=10_000)  # every repeat asks about the same words
def _added(tokenizer: Any, before: str, text: str) -> list[int]:
    alone, joined = tokenizer([before, before + text], add_special_tokens=False)["input_ids"]
    shared = next((i for i, (a, b) in enumerate(zip(alone, joined, strict=False)) if a != b), None)
    return joined[len(alone) if shared is None else shared :]


def word_tokens(lm: LanguageModel, word: str) -> list[int]:
    return tokens_after(lm, _BEFORE, " " + word)


def is_one_token(lm: LanguageModel, word: str) -> bool:
    """Taken on trust where the tokenizer is out of reach."""
    return "tokens" not in lm.abilities or len(word_tokens(lm, word)) == 1
