"""Tokenise as if every text were encoded whole, while encoding each line only once."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.base import Text
from icl_utils.lm.kernel.tree import Request, Tails
from icl_utils.lm.splicing import Splicer, shared_characters

# A line, here, starts at a newline that follows a letter or a digit: for most tokenizers nothing
# on one side of that point changes a token on the other. Without the letter, it is not so.
_NEWLINE = re.compile(r"\n(?<=[A-Za-z0-9]\n)")
_ANCHOR = "a"  # stands in for the line before
_TRIAL = "Review: it's\n\n good 17\n2017\nA\n \nb\n\n\n#c.\nd\n\tcafé e\n"
_ESCAPE = "\ufdd0"  # a noncharacter, which Unicode keeps for a program's own use
_CACHED = 2**24  # characters of lines, or tokens of candidates, before a cache is emptied


class Encoder:
    """With `special_tokens`, a text such as `</s>` is that token, unless it was escaped."""

    def __init__(self, tokenizer: Any, special_tokens: bool = False, start: bool = True) -> None:
        self.tokenizer, self._special_tokens = tokenizer, special_tokens
        self.specials = re.compile(
            "|".join(map(re.escape, sorted(_specials(tokenizer), key=len, reverse=True))) or "(?!)"
        )
        self._splicer = Splicer(self._ids)
        # The tokenizer's own rule, without any end token that it would append.
        (self._anchor,), templated = self._ids([_ANCHOR]), list(tokenizer(_ANCHOR)["input_ids"])
        adds = start and self._anchor[0] in templated
        self.start = templated[: templated.index(self._anchor[0])] if adds else []
        self._start_text = tokenizer.bos_token if start else None
        self._lines: dict[str, bytes] = {}
        self._endings: dict[tuple[str, tuple[str, ...]], tuple[int, Tails]] = {}
        self._size = 0
        self._by_lines = self._lines_are_independent()

    def escape(self, text: str) -> str:
        return self.specials.sub(lambda found: found[0][0] + _ESCAPE + found[0][1:], text)

    def pieces(self, texts: list[str]) -> list[np.ndarray]:
        """Texts that are no whole prompts, and so get no start token."""
        return [np.array(ids, dtype=np.int32) for ids in self._ids(texts)]

    def encode(self, prompts: Sequence[Text]) -> list[np.ndarray]:
        return [ids for ids, _ in self._encode(prompts)]

    def requests(
        self, prompts: Sequence[Text], candidates: Sequence[Sequence[Text]]
    ) -> list[Request]:
        """Split each prompt and its candidates where their encodings stop agreeing."""
        requests = []
        last, texts, apart = None, None, None
        for prompt, (ids, line), options in zip(
            prompts, self._encode(prompts), candidates, strict=True
        ):
            if options is not last:  # mostly, all prompts have one list
                words = tuple(option for option in options if isinstance(option, str))
                last, texts, apart = options, words if len(words) == len(options) else None, None
            if line is not None and texts:
                dropped, tails = self._ending(line, texts)
                ids = ids[: len(ids) - dropped]
            else:
                tails = apart = apart or tuple(
                    tuple(self._ids([o])[0] if isinstance(o, str) else map(int, o)) for o in options
                )
            if not len(ids):
                raise UserError(
                    f"The prompt {prompt!r} leaves no token to predict from, and this model adds "
                    "no start token. Give a longer prompt."
                )
            requests.append(Request(ids, tails))
        return requests

    def _encode(self, prompts: Sequence[Text]) -> list[tuple[np.ndarray, str | None]]:
        """Each prompt's ids and, for a string, its last line."""
        if self._size > _CACHED:
            self._lines, self._endings, self._size = {}, {}, 0
        found: list[Any] = [None] * len(prompts)
        texts, starts = {}, {}
        usual = np.array(self.start, dtype=np.int32).tobytes()
        for index, prompt in enumerate(prompts):
            if not isinstance(prompt, str):
                found[index] = np.array(prompt, dtype=np.int32), None  # the caller's may change
            elif self._start_text and prompt.startswith(self._start_text):
                texts[index] = prompt.removeprefix(self._start_text)
                starts[index] = usual or np.int32(self.tokenizer.bos_token_id).tobytes()
            else:
                texts[index] = prompt

        order = sorted(texts, key=texts.__getitem__)
        plans = self._divide([texts[index] for index in order])
        self._learn({line for _, lines in plans for line in lines})
        data, ends = b"", [0]  # the last text's ids, and where each of its lines ends in them
        for index, (kept, lines) in zip(order, plans, strict=True):
            new = [self._lines[line] for line in lines]
            data = b"".join([data[: ends[kept]], *new])
            ends[kept:] = accumulate(map(len, new), initial=ends[kept])
            whole = bytearray(starts.get(index, usual))
            whole += data
            found[index] = np.frombuffer(whole, dtype=np.int32), lines[-1]
        return found

    def _divide(self, texts: list[str]) -> list[tuple[int, list[str]]]:
        """For each text, how many lines it shares with the one before, and its other lines.

        A text's first line is written after the escape mark, as it is encoded with no anchor.
        """
        if not self._by_lines:
            return [(0, [_ESCAPE + text]) for text in texts]
        plans, before, starts, head = [], "", [0], ""
        for text in texts:
            # Mostly a text shares as many lines as the last did, so the search starts from there.
            known = len(head) if text.startswith(head) else 0
            shared = known + shared_characters(before[known:], text[known:])
            kept = max(bisect_left(starts, shared) - 1, 0)
            head = text[: starts[kept]]
            starts[kept + 1 :] = [m.start() for m in _NEWLINE.finditer(text, starts[kept] + 1)]
            cuts = starts[kept:]
            lines = [text[a:b] for a, b in zip(cuts, [*cuts[1:], len(text)], strict=True)]
            if not kept:
                lines[0] = _ESCAPE + lines[0]
            plans.append((kept, lines))
            before = text
        return plans

    def _learn(self, lines: set[str]) -> None:
        new = [line for line in lines if line not in self._lines]
        for line, ids in zip(new, self._splicer.encode(list(map(_alone, new))), strict=True):
            self._lines[line] = ids[0 if line[0] == _ESCAPE else len(self._anchor) :].tobytes()
            self._size += len(line)

    def _ending(self, line: str, options: tuple[str, ...]) -> tuple[int, Tails]:
        """How many of the last line's tokens the candidates change, and the tokens from there."""
        if (line, options) not in self._endings:
            own = np.frombuffer(self._lines[line], dtype=np.int32)
            if line[0] != _ESCAPE:
                own = np.concatenate([np.array(self._anchor, dtype=np.int32), own])
            self._endings[line, options] = self._splicer.tails(_alone(line), own, options)
            self._size += 8 * len(options)
        return self._endings[line, options]

    def _lines_are_independent(self) -> bool:
        """They are if BPE keeps newlines, and no token of its own reaches over into one."""
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        if backend is None or type(backend.model).__name__ != "BPE":
            return False
        spanning = re.compile("[A-Za-z0-9][\nĊ]")  # Ċ is how byte-level vocabularies write it
        added = self.tokenizer.added_tokens_decoder.values()
        if (
            spanning.search("\0".join(backend.get_vocab()))
            or any(token.rstrip and token.content[-1].isalnum() for token in added)
            or "\n" not in self.tokenizer.decode(self._ids(["a\nb"])[0])
        ):
            return False
        first, *others = _NEWLINE.sub("\0\n", _TRIAL).split("\0")
        whole, joined, *rest = self._ids([_TRIAL, first, *(_ANCHOR + line for line in others)])
        return whole == joined + [token for ids in rest for token in ids[len(self._anchor) :]]

    def _ids(self, texts: list[str]) -> list[list[int]]:
        found = self._tokenise(texts, self._special_tokens)
        if self._special_tokens:
            return [
                self._unescaped(text) if _ESCAPE in text else ids
                for text, ids in zip(texts, found, strict=True)
            ]
        return found

    def _unescaped(self, text: str) -> list[int]:
        """Only the stretches that hold an escape are encoded apart, and as plain text."""
        stretches = re.split(f"({self.specials.pattern})", text)
        ids, run = [], ""
        for stretch in stretches:
            if _ESCAPE in stretch:
                ids += self._tokenise([run], True)[0]
                ids += self._tokenise([stretch.replace(_ESCAPE, "")], False)[0]
            run = "" if _ESCAPE in stretch else run + stretch
        return ids + self._tokenise([run], True)[0]

    def _tokenise(self, texts: list[str], special_tokens: bool) -> list[list[int]]:
        return self.tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=not special_tokens,
            return_attention_mask=False,
            verbose=False,
        )["input_ids"]


def continuation(
    tokenizer: Any, context: np.ndarray, new: Sequence[int], stop: Sequence[str] = ()
) -> str:
    """The text of `new` as it reads after `context`: alone, SentencePiece drops a first space.

    Special tokens are left out, but for those that a stop string names.
    """
    skip = (hidden := _hidden(tokenizer, tuple(stop))) is None
    stem = _decode(tokenizer, before := context[-4:].tolist(), skip)
    for more in range(5, 8):  # the bytes of half a character would spoil all that follow them
        if not stem.endswith("\ufffd"):
            break
        stem = _decode(tokenizer, before := context[-more:].tolist(), skip)
    if hidden:
        new = [token for token in new if token not in hidden]
    whole = _decode(tokenizer, [*before, *new], skip)
    return whole[len(stem) :] if whole.startswith(stem) else _decode(tokenizer, new, skip)


@lru_cache(maxsize=4)
def _hidden(tokenizer: Any, stop: tuple[str, ...]) -> set[int] | None:
    """The special tokens that no stop string names, or None if that is all of them."""
    specials = _specials(tokenizer)
    named = {token for text, token in specials.items() if any(text in s for s in stop)}
    return set(specials.values()) - named if named else None


def _decode(tokenizer: Any, ids: Sequence[int], skip: bool) -> str:
    return tokenizer.decode(ids, skip_special_tokens=skip, clean_up_tokenization_spaces=False)


def _specials(tokenizer: Any) -> dict[str, int]:
    return {t.content: i for i, t in tokenizer.added_tokens_decoder.items() if t.special}


def _alone(line: str) -> str:
    """The text to encode for a line."""
    return line[1:] if line[0] == _ESCAPE else _ANCHOR + line
