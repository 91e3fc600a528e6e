"""Put prompts and their answers as a local model expects them: bare, or in its chat template."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.base import Text
from icl_utils.lm.chat import THOUGHT_MARKS, Chat
from icl_utils.lm.checkpoint import Checkpoint
from icl_utils.lm.tokens import Encoder

# Some templates write today's date, which would change every result overnight.
TEMPLATE_DATE = datetime(2026, 1, 1)
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_PLACE = "\ue000"  # stands for a message, to see what the template writes around it


class Prompts:
    def __init__(
        self, checkpoint: Checkpoint, chat: Chat | None = None, special_tokens: bool = False
    ) -> None:
        self.name, self.tokenizer, self.chat = checkpoint.name, checkpoint.tokenizer, chat
        self._special_tokens = special_tokens
        self.encoder = Encoder(self.tokenizer, special_tokens or bool(chat), start=not chat)
        self.stop: tuple[str, ...] = ()  # the end of a turn, if the model would write on past it
        self.thought: tuple[str, str] | None = None  # the marks around it, if the model thinks
        self._opening = self._space = self._ending = ""  # what the template puts round an answer
        if chat:
            if not self.tokenizer.chat_template:
                raise UserError(
                    f"{self.name} has no chat template. Turn `chat` off, or use a tuned model."
                )
            self._template = _TODAY.sub(
                lambda call: repr(TEMPLATE_DATE.strftime(call[2])),
                self.tokenizer.get_chat_template(),
            )
            self._read_template(checkpoint.end_tokens)

    def describe(self) -> dict[str, Any]:
        start = self.tokenizer.decode(self.encoder.start)
        rule = f"{start}, once" if start else "none is added"
        found = {"chat": False, "start_token": rule, "special_tokens": self._special_tokens}
        if not self.chat:
            return found
        date = TEMPLATE_DATE.date().isoformat()
        own = {"start_token": "the chat template's", "template_date": date}
        return found | own | self.chat.describe(bool(self.thought))

    def literal(self, text: str) -> str:
        """Text that is to stay text beside the template's special tokens."""
        return self.encoder.escape(text) if self.chat and not self._special_tokens else text

    def templated(self, prompt: Text) -> Text:
        """The prompt, up to where the model's answer or thought begins."""
        if not self.chat:
            return prompt
        if not isinstance(prompt, str):
            head, foot = self.encoder.pieces(str(self.templated(_PLACE)).split(_PLACE))
            return np.concatenate([head, prompt, foot]).astype(np.int32)
        messages = self.chat.messages(prompt)
        for message in messages:
            message["content"] = self.literal(message["content"])
        return self._render(messages) + self._opening

    def untemplated(self, templated: str) -> str:
        """A templated prompt, up to the end of what the user says."""
        foot = str(self.templated(_PLACE)).rpartition(_PLACE)[2]
        return templated.rpartition(foot)[0] if foot else templated

    def answers(self, candidates: Sequence[Text]) -> Sequence[Text]:
        """Each candidate as the model would write it, ended as it would end it."""
        if not self.chat:
            return candidates
        return [
            self._space + self.literal(c.strip()) + self._ending if isinstance(c, str) else c
            for c in candidates
        ]

    def after(self, templated: Text, written: str) -> Text | None:
        """A templated prompt and the model's thought. None if the thought has not ended."""
        assert self.thought
        opening, closing = self.thought
        if not written.endswith(closing):
            return None if self._opens_thought or opening in written else templated
        more = written + "\n\n" * (closing == "</think>")
        if isinstance(templated, str):
            return templated + more
        return np.concatenate([templated, *self.encoder.pieces([more])])

    def _read_template(self, end_tokens: list[int]) -> None:
        asked = [{"role": "user", "content": "a"}]
        prompt = self._render(asked)
        whole = self._render([*asked, {"role": "assistant", "content": _PLACE}], finished=True)
        before, _, after = whole.partition(_PLACE)
        end = self.encoder.specials.search(after)
        self._ending = after[: end.end()] if end else after or self.tokenizer.eos_token or ""
        if end and self.tokenizer.convert_tokens_to_ids(end[0]) not in end_tokens:
            self.stop = (end[0],)

        self._opens_thought = prompt.rstrip().endswith(tuple(THOUGHT_MARKS))
        for opening, closing in THOUGHT_MARKS.items():
            known = opening in self._template or closing in self._template
            if known and not prompt.rstrip().endswith(closing):
                self.thought = opening, closing
        if not self.thought and before.startswith(prompt):
            # A space, or the header of the channel that holds the final answer.
            lead = before[len(prompt) :]
            self._opening = lead.rstrip(" ")
            self._space = lead[len(self._opening) :]

    def _render(self, messages: list[dict[str, str]], finished: bool = False) -> str:
        assert self.chat
        options = {"chat_template": self._template} | self.chat.template_options
        try:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=not finished, **options
            )
        except Exception as error:  # a template is a program, and may fail in any way
            raise UserError(
                f"The chat template of {self.name} failed ({error}). Check `template_options`."
            ) from None
