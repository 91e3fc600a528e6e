"""What one server takes and can do, found by trying, and how its replies are read."""

import math
import re
from collections.abc import Callable
from itertools import accumulate, takewhile
from threading import Lock
from typing import Any

from icl_utils.lm import base
from icl_utils.lm.base import DOES_NOT_FIT, NO_ANSWER, REFUSED, SERVER_ERROR, Job
from icl_utils.lm.chat import THOUGHT_MARKS, Chat, Turns
from icl_utils.lm.served.server import Crowded, Failure, Misshapen, Reply, Server
from icl_utils.lm.store import digest

HELLO = "Hello"  # a prompt that a server in good health answers
# Left unset, vLLM and SGLang take these from the checkpoint, and llama-server has its own.
_NEUTRAL = {"top_p": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
_EXTRA = {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
_TEMPLATE = "chat_template_kwargs"
_TEXTS_A_REQUEST = 16
_LEAST_CUT = 64  # tokens: no server cuts a prompt to fewer
_NOTICES = {
    "ollama": "Ollama puts every prompt in the model's chat template, with `chat` or without.",
    "ignored": "Ollama ignores `template_options`, and keeps its own top_k, min_p and repeat "
    "penalty. To set those three, use a Modelfile.",
    "temperature": "The server takes no temperature, so every answer is a sample at its own.",
}


class Dialect:
    def __init__(self, server: Server, chat: Chat | None) -> None:
        self.server, self._chat = server, chat
        self.refused: set[str] = set()  # options, which are then left out
        self.thinks = bool(chat and (chat.thinking_tokens or chat.options.get("enable_thinking")))
        self._leads = False  # whether an answer was seen to start with a lead-in
        self.charged = 0  # tokens
        self._counting, self._checking = Lock(), Lock()
        self._whole: float = 0  # bytes: no prompt up to this size is cut
        self._cut_to: set[int] = set()

        first = self._agree_on_options()
        self._overhead = first.prompt_tokens
        self.is_ollama = first.fingerprint == "fp_ollama"
        self.is_chat = bool(chat) or self.is_ollama
        if self.is_ollama:  # it drops these without a word
            self.refused |= {*_EXTRA, _TEMPLATE} if chat else {*_EXTRA}
        self._echo_limit = next((n for n in (0, 1) if not chat and self._can_echo(n)), None)
        listing = () if self.thinks or self._echo_limit is not None else (20, 5)
        self._listed = next((n for n in listing if self._can(self.first_tokens, HELLO, n)), None)

    @property
    def abilities(self) -> frozenset[str]:
        found = {"score": self._echo_limit, "top_logprobs": self._listed}
        return frozenset({"generate", *(name for name in found if found[name] is not None)})

    @property
    def notices(self) -> list[str]:
        applies = {"ollama": self.is_ollama and not self._chat, "ignored": self.is_ollama}
        return [text for key, text in _NOTICES.items() if applies.get(key, key in self.refused)]

    def generate(self, job: Job, prompt: str, sample: int) -> str:
        thinks = self.thinks
        reply = self._whole_reply(prompt, body := self._body(job, prompt, sample))
        text, thought = self._text(reply)
        if _met_the_end(reply, body) and not any(stop in text.lstrip() for stop in job.stop):
            raise Failure(
                f"The server of {self.server.name} cut the answer short. Give it a longer context, "
                "or use fewer examples.",
                DOES_NOT_FIT,
            )
        if thought and not thinks:  # it had no room, and a stop string may have cut it short
            self.thinks = True
            return self.generate(job, prompt, sample)
        # Where the template opens the thought, one that never ends has no mark at all.
        ran_out = thinks and reply.choices[0]["finish_reason"] == "length"
        if not text.strip() if thought else ran_out:
            raise Failure(
                f"{self.server.name} thought, and gave no answer. Raise `thinking_tokens`.",
                NO_ANSWER,
            )
        return job.cut(self.server.redacted(text.lstrip() if thinks else text))

    def first_tokens(self, prompt: str, count: int | None = None) -> list[tuple[str, float]]:
        """The likeliest first tokens of the answer past any lead-in, with log-probabilities."""
        count, leads = count or self._listed, self._leads
        asked = {"logprobs": True, "top_logprobs": count} if self._chat else {"logprobs": count}
        job = Job("generate", 1 + base.LEAD_TOKENS * leads)
        reply = self._whole_reply(prompt, self._body(job, prompt, 0) | asked)
        try:
            steps = reply.choices[0]["logprobs"]["content"]
            written = list(accumulate(step.get("token", "") for step in steps))
            lead = len(base.lead_in(prompt, written[-1])) * leads
            first = next((i for i, text in enumerate(written) if len(text) > lead), 0)
            listed = [e for e in steps[first]["top_logprobs"] if e["logprob"] is not None]
            found = [(str(entry["token"]), float(entry["logprob"])) for entry in listed]
        except (LookupError, TypeError, ValueError):
            found = []
        if not found or not all(math.isfinite(value) for _, value in found):
            raise Failure(f"{self.server.name} listed no likeliest tokens.", NO_ANSWER)
        if self.is_chat and not leads and written[0] and base.only_leads(prompt, written[0]):
            self._leads = True
            return self.first_tokens(prompt, count)
        return found

    def score(self, prompt: str, candidates: list[str]) -> list[float]:
        """The same rule as the kernel's: sum after what all encodings share with the prompt's."""
        texts, echoed = [prompt + ending for ending in ("", *candidates)], []
        for start in range(0, len(texts), _TEXTS_A_REQUEST):
            echoed += self._echo(texts[start : start + _TEXTS_A_REQUEST], self._echo_limit or 0)
        columns = zip(*(pieces for pieces, _ in echoed), strict=False)
        boundary = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
        tails = [values[boundary:] for _, values in echoed[1:]]
        if not all(value is not None and math.isfinite(value) for tail in tails for value in tail):
            raise Misshapen(self.server.name, "has a score that is missing or not finite")
        return [float(sum(tail)) for tail in tails]

    def is_well(self, job: Job) -> bool:
        """Whether the server does this job for a harmless prompt."""
        body = self._body(job, HELLO, 0)
        if job.kind == "score":
            body = {"prompt": [HELLO], "echo": True, "logprobs": 1, "max_tokens": self._echo_limit}
        try:
            self._ask(body, attempts=2)
        except Failure as failure:
            return isinstance(failure, Crowded)
        return True

    def _body(self, job: Job, prompt: str, sample: int) -> dict[str, Any]:
        """One request a sample: some servers ignore `n`."""
        room = self._chat.room if self._chat and self.thinks else 0
        # The newer name, which some insist on.
        limit = "max_completion_tokens" if "max_tokens" in self.refused else "max_tokens"
        body: dict[str, Any] = {limit: max(job.max_new_tokens, 1) + room}
        body |= {"temperature": job.temperature} | _NEUTRAL | _EXTRA
        if job.stop and not room:
            body["stop"] = list(job.stop[:4])  # the API's limit; all are applied to the reply
        if job.temperature:
            body["seed"] = int.from_bytes(digest(job.seed, prompt, sample)[:4]) >> 1
        if self._chat:
            body |= {
                "messages": self._chat.messages(prompt),
                _TEMPLATE: self._chat.template_options,
            }
        else:
            body["prompt"] = str(prompt)
        return {name: value for name, value in body.items() if name not in self.refused}

    def _agree_on_options(self) -> Reply:
        """Leave out each option that the server refuses, until it answers."""
        job = Job("generate", 16, ("\n\n",), temperature=0.5)
        while True:
            body = self._body(job, HELLO, 0)
            try:
                reply = self._ask(body)
            except Failure as failure:
                if self._chat and not self.thinks and "output limit was reached" in failure.said:
                    self.thinks = True  # OpenAI's word for a thought that used up every token
                elif failure.status == REFUSED and (names := self._blamed(body, failure)):
                    self.refused |= names
                else:
                    raise
            else:
                self.thinks |= self._text(reply)[1]
                return reply

    def _blamed(self, body: dict[str, Any], failure: Failure) -> set[str]:
        """The least needed options first: an error may quote the whole request."""
        unusual, usual = set(_EXTRA), {*_NEUTRAL, "temperature", "stop", "seed"}
        if self._chat and not self._chat.options:  # the user's own are never dropped in silence
            unusual.add(_TEMPLATE)
        if self._chat and "max_completion_tokens" in failure.said:
            unusual.add("max_tokens")
        named = body.keys() & re.findall(r"\w+", failure.said)
        unnamed = body.keys() & unusual if failure.code in (400, 422) else set()
        return (named & unusual) or (named & usual) or unnamed

    def _can_echo(self, limit: int) -> bool:
        """SGLang refuses a limit of 0 tokens."""
        return self._can(self._echo, ["One, two,", "One, two, three"], limit)

    def _can(self, call: Callable[..., Any], *arguments: Any) -> bool:
        """A server that is unwell has not said no. Only one that keeps failing at this has."""
        for _ in range(2):
            try:
                return bool(call(*arguments))
            except Misshapen:
                break
            except Failure as failure:
                if failure.status != SERVER_ERROR:
                    break
                if failure.code != 500 or not self.is_well(Job("generate")):
                    raise
        return False

    def _echo(self, texts: list[str], limit: int) -> list[tuple[list[str], list[Any]]]:
        """Each text's tokens and their log-probabilities, without any that was generated."""
        reply = self._ask({"prompt": texts, "echo": True, "logprobs": 1, "max_tokens": limit})
        echoed = []
        for text, choice in zip(texts, reply.choices, strict=True):
            found, said = choice.get("logprobs") or {}, str(choice.get("text"))
            pieces, values = found.get("tokens"), found.get("token_logprobs")
            if not (said.startswith(text) if limit else said == text) or not pieces or not values:
                fault = "does not echo the prompt with its log-probabilities"
                raise Misshapen(self.server.name, fault)
            echoed.append((pieces[: len(pieces) - limit], values[: len(values) - limit]))
        count = sum(len(pieces) for pieces, _ in echoed)
        if reply.prompt_tokens not in (0, count) or any(len(p) != len(v) for p, v in echoed):
            raise Misshapen(self.server.name, "does not score each token of the prompt")
        return echoed

    def _text(self, reply: Reply) -> tuple[str, bool]:
        """The answer, and whether the model thought before it."""
        (choice,) = reply.choices
        message = choice.get("message") if self._chat else {"content": choice.get("text")}
        text = message.get("content") if isinstance(message, dict) else 0
        if isinstance(text, list) and all(isinstance(part, dict) for part in text):  # Mistral's
            mark = "</think>" * any(part.get("type") == "thinking" for part in text)
            text = mark + "".join(part.get("text") or "" for part in text)
        if not (isinstance(text, str) or (text is None and self._chat)):
            raise Misshapen(self.server.name, "has no text")
        if not self._chat:
            return str(text), False
        assert isinstance(message, dict)
        hidden = (reply.usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        shown = str(message.get("reasoning_content") or message.get("reasoning") or "").strip()
        thought = bool(hidden or shown or (not text and choice["finish_reason"] == "length"))
        text = text or ""
        for opening, closing in THOUGHT_MARKS.items():
            if closing in text or text.lstrip().startswith(opening):
                return text.partition(closing)[2], True
        return text, thought

    def _whole_reply(self, prompt: str, body: dict[str, Any]) -> Reply:
        reply = self._ask(body)
        with self._checking:
            if self._was_cut(prompt, reply.prompt_tokens):
                raise Failure(
                    f"The server of {self.server.name} cut it to {reply.prompt_tokens:,} tokens. "
                    "Give the server a longer context (for Ollama, OLLAMA_CONTEXT_LENGTH).",
                    DOES_NOT_FIT,
                )
        return reply

    def _was_cut(self, prompt: str, tokens: int) -> bool:
        """Ollama cuts a long prompt without a word. We have no tokenizer to count with, but a
        prompt that was cut counts no more tokens when it is sent at twice the length."""
        size, own = len(prompt.encode()), tokens - self._overhead
        if tokens in self._cut_to:
            return True
        if size <= self._whole or own < _LEAST_CUT:
            return False
        turns = self._chat and self._chat.turns and isinstance(prompt, Turns)
        first, *others = prompt.parts if isinstance(prompt, Turns) else (prompt,)
        twice = Turns([f"* {prompt}\n{first}", *others])  # a new start, which no cache holds
        try:
            again = self._ask(self._body(Job("generate"), twice, 0)).prompt_tokens
        except Failure as failure:
            if failure.status == DOES_NOT_FIT:  # this server says when a prompt is too long
                self._whole = math.inf
            return False
        grown = (again - self._overhead) / own
        if again != tokens:
            self._whole = size * max(1, 0.75 * grown)  # a margin for text with shorter tokens
        if grown < 1.25 and not turns:  # whole turns are dropped, which leaves any count
            self._cut_to.add(again)
        return again == tokens

    def _ask(self, body: dict[str, Any], attempts: int | None = None) -> Reply:
        reply = self.server.ask(body, attempts)
        # With max_tokens=0, vLLM still counts one generated token in the total.
        tokens = reply.usage.get("prompt_tokens" if body.get("echo") else "total_tokens")
        with self._counting:
            self.charged += tokens or 0
        return reply


def _met_the_end(reply: Reply, body: dict[str, Any]) -> bool:
    """Most servers say `length` at the end of the context too, but have written less than asked."""
    reason, total = reply.choices[0]["finish_reason"], reply.usage.get("total_tokens") or math.inf
    limit = body.get("max_tokens") or body["max_completion_tokens"]
    return reason == "model_length" or (reason == "length" and total - reply.prompt_tokens < limit)
