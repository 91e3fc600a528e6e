"""Tokenise as if every text were encoded whole, while encoding shared text once."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.base import Text
from icl_utils.lm.tree import Request, Tails, common_prefix

_WINDOW = 48  # characters encoded again before a join; widened until the overlap agrees
_OVERLAP = 3  # tokens that must agree before two encodings are spliced
_WORTH_SPLICING = 256  # shared characters


class Encoder:
    def __init__(self, tokenizer: Any, chat: bool = False) -> None:
        self.tokenizer = tokenizer
        self.chat = chat
        # The tokenizer's own BOS rule, without any EOS that it would append.
        bare, dressed = self._ids(["a"])[0], list(tokenizer("a")["input_ids"])
        self.bos = [] if chat or bare[0] not in dressed else dressed[: dressed.index(bare[0])]

    def encode(self, prompts: Sequence[Text]) -> list[np.ndarray]:
        encoded = {i: _array(p) for i, p in enumerate(prompts) if not isinstance(p, str)}
        texts = {i: p for i, p in enumerate(prompts) if isinstance(p, str)}
        before, ids = "", _array([])
        for index in sorted(texts, key=texts.__getitem__):
            text = texts[index]
            shared = _shared_characters(before, text)
            if shared < _WORTH_SPLICING:
                ids = _array(self.bos + self._ids([text])[0])
            else:
                kept, (rest,) = self._splice(before, ids, shared, [text[shared:]], {})
                ids = np.concatenate([ids[:kept], _array(rest)])
            encoded[index], before = ids, text
        return [encoded[index] for index in range(len(prompts))]

    def requests(
        self, prompts: Sequence[Text], candidates: Sequence[Sequence[Text]]
    ) -> list[Request]:
        """Split each prompt and its candidates where their encodings stop agreeing."""
        prompts = [self.dress(prompt) for prompt in prompts]
        seen: dict[tuple[str, ...], list[list[int]]] = {}
        interned: dict[Tails, Tails] = {}
        requests = []
        for prompt, ids, options in zip(prompts, self.encode(prompts), candidates, strict=True):
            if (
                isinstance(prompt, str)
                and len(options)
                and all(isinstance(o, str) for o in options)
            ):
                kept, rests = self._splice(prompt, ids, len(prompt), list(map(str, options)), seen)
                own = ids[kept:].tolist()
                agreed = min(_agreeing(own, rest) for rest in rests)
                ids, tails = ids[: kept + agreed], tuple(tuple(rest[agreed:]) for rest in rests)
            else:
                tails = tuple(
                    tuple(self._ids([o])[0] if isinstance(o, str) else _array(o).tolist())
                    for o in options
                )
            if not len(ids):
                raise UserError(
                    f"The prompt {prompt!r} leaves no token to predict from, and this model adds "
                    "no start token. Give a longer prompt."
                )
            requests.append(Request(ids, interned.setdefault(tails, tails)))
        return requests

    def dress(self, prompt: Text) -> Text:
        """The prompt as one user message, if this is a chat."""
        if not self.chat:
            return prompt
        if not isinstance(prompt, str):
            head, foot = self._ids(str(self.dress("\ue000")).split("\ue000"))
            return _array([*head, *prompt, *foot])
        message = {"role": "user", "content": prompt}
        return self.tokenizer.apply_chat_template(
            [message], tokenize=False, add_generation_prompt=True
        )

    def _splice(
        self,
        known: str,
        ids: np.ndarray,
        shared: int,
        endings: list[str],
        seen: dict[tuple[str, ...], list[list[int]]],
    ) -> tuple[int, list[list[int]]]:
        """Encode `known[:shared] + ending` for each ending, as `ids[:kept] + rest`.

        A window cut from the middle of a text starts with wrong tokens. It is trusted only from
        where it falls in step with `ids`, and only if every ending leaves that stretch alone.
        """
        for window in _windows(known, shared):
            stem = known[shared - window : shared]
            key = (stem, known[shared:], *endings)
            if key not in seen:
                if len(seen) > 64:
                    seen.clear()
                seen[key] = self._ids([stem + ending for ending in key[1:]])
            own, *others = seen[key]
            in_step = common_prefix(ids[::-1], _array(own[::-1]))
            cut = len(own) - in_step + _OVERLAP
            if in_step >= _OVERLAP and all(other[:cut] == own[:cut] for other in others):
                return len(ids) - in_step + _OVERLAP, [other[cut:] for other in others]
        whole = self._ids([known[:shared] + ending for ending in endings])
        return len(self.bos), whole

    def _ids(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(
            texts, add_special_tokens=False, return_attention_mask=False, verbose=False
        )["input_ids"]


def continuation(tokenizer: Any, context: np.ndarray, new: Sequence[int]) -> str:
    """The text of `new` as it reads after `context`: alone, SentencePiece drops a first space."""
    before = context[-4:].tolist()
    stem, whole, alone = (
        tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        for ids in (before, [*before, *new], list(new))
    )
    return whole[len(stem) :] if whole.startswith(stem) else alone


def _windows(text: str, join: int) -> Iterator[int]:
    """How many characters before the join to encode again, fewest first."""
    # Prompts mostly end in one same line, so their labels need encoding only once.
    if join == len(text) and (line := text.rfind("\n", max(join - _WINDOW, 0))) > 0:
        yield join - line
    window = _WINDOW
    while window < join:
        yield window
        window *= 4


def _array(ids: Any) -> np.ndarray:
    return np.array(ids, dtype=np.int32)  # a copy: the caller may go on to alter its own


def _agreeing(a: list[int], b: list[int]) -> int:
    if b[: len(a)] == a:
        return len(a)
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), len(b))


def _shared_characters(a: str, b: str) -> int:
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low
