"""One request to an OpenAI-compatible server: what is retried, and what each failure means."""

import json
import os
import re
import time
from dataclasses import dataclass
from typing import Any

import openai
import tenacity

from icl_utils.errors import UserError
from icl_utils.lm.base import DOES_NOT_FIT, REFUSED, SERVER_ERROR
from icl_utils.lm.names import SERVED

_ATTEMPTS = 6
_TIMEOUT = 600.0  # seconds for a reply, whether the server is silent or drips
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 120.0
# As OpenAI, vLLM, SGLang, llama-server and TGI word it.
_OVERFLOW = re.compile(
    r"context.{0,20}(length|size|window)|maximum (model|allowed|allowed input|prompt) length"
    r"|(prompt|input|message|string)s?( is| are)? too long"
    r"|must have less than \d+ tokens|tokens \+ `max_new_tokens` must be",
    re.I,
)
# llama-server's requests share one cache, and it ends them all when that is full.
_CROWDED = re.compile(r"Context size has been exceeded|too big compared to KV size")
_ABORTED = ("abort", "error", "insufficient_system_resource")
_SLOW = re.compile(r"(took|taking) too long|timed? ?out", re.I)
_UNSUPPORTED = re.compile(r"echo|logprobs|unsupported|not (supported|implemented)", re.I)


class Failure(UserError):
    """This request got no answer, and another may. `said` is in the server's own words."""

    def __init__(self, message: str, status: str, said: str = "", code: int = 200) -> None:
        super().__init__(message)
        self.status, self.said, self.code = status, said, code


class Crowded(Failure):
    """The request did not fit beside the others that were open, and may fit alone."""


class Misshapen(UserError):
    """A reply is whole, but is not what was asked for."""

    def __init__(self, name: str, fault: str) -> None:
        super().__init__(f"A reply from {name} {fault}. Check the server, then run again.")


class _Transient(Exception):
    """A fault that may pass, so the request is sent again."""

    def __init__(self, cause: str, code: int = 0, retry_after: str = "") -> None:
        self.cause, self.code, self.retry_after = cause, code, retry_after


def _seconds_to_wait(state: Any) -> float:
    """What the server asks for, or else twice as long each time, and not in step with others."""
    try:
        return min(max(0.0, float(state.outcome.exception().retry_after)), _LONGEST_WAIT)
    except ValueError:
        backoff = tenacity.wait_exponential(_FIRST_WAIT) + tenacity.wait_random(0, _FIRST_WAIT)
        return backoff(state)


@dataclass
class Reply:
    choices: list[dict[str, Any]]  # in the order of the prompts
    usage: dict[str, Any]
    fingerprint: str | None

    @property
    def prompt_tokens(self) -> int:
        return self.usage.get("prompt_tokens") or 0


class Server:
    def __init__(self, name: str, base_url: str | None) -> None:
        self.name, self.model = name, name.removeprefix(SERVED)
        self.answering: str | None = None  # the model that the replies name
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if base_url and not re.fullmatch(r"https?://[^@?\s]+", base_url):
            raise UserError(
                "`base_url` must look like http://HOST:PORT/v1, with no password or query. "
                "A key belongs in the variable OPENAI_API_KEY."
            )
        if not (base_url or self._key or os.environ.get("OPENAI_BASE_URL")):
            raise UserError(f"{name} needs a server: set `base_url`, or OPENAI_API_KEY for OpenAI.")
        self._client = openai.OpenAI(
            base_url=base_url, api_key=self._key or "none", max_retries=0, timeout=_TIMEOUT
        )
        self.address = str(self._client.base_url)

    def ask(self, body: dict[str, Any], attempts: int | None = None) -> Reply:
        """Chat if the body has `messages`, and completions if it has a `prompt`."""
        attempts = attempts or _ATTEMPTS
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_Transient),
            stop=tenacity.stop_after_attempt(attempts),
            wait=_seconds_to_wait,
            reraise=True,
        )
        try:
            return retrying(lambda: self._checked(body, self._post(body)))
        except _Transient as last:
            message = (
                f"The server of {self.name} failed {attempts} times ({last.cause}). Check it and "
                "`base_url`, or lower `concurrency`, then run again: finished work is kept."
            )
            if last.code == 429:  # about the account, and not this prompt
                raise UserError(message) from None
            raise Failure(message, SERVER_ERROR, last.cause, last.code) from None

    def redacted(self, text: str) -> str:
        # A short key is a placeholder, such as vLLM's "EMPTY", and may well be a word.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    def _post(self, body: dict[str, Any]) -> Any:
        chat = "messages" in body
        endpoint: Any = self._client.chat.completions if chat else self._client.completions
        asked = {name: body[name] for name in ("messages", "prompt") if name in body}
        deadline, data = time.monotonic() + _TIMEOUT, bytearray()
        try:
            with endpoint.with_streaming_response.create(
                model=self.model, **asked, extra_body=body
            ) as response:
                for chunk in response.iter_bytes():
                    data += chunk
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"no whole reply in {_TIMEOUT:g} seconds")
            return json.loads(data)
        except openai.APIStatusError as error:
            raise self._meaning(error) from None
        except json.JSONDecodeError:
            raise _Transient("the reply is cut short or is not JSON") from None
        except Exception as error:  # while it streams, the HTTP library's own errors come through
            raise _Transient(self.redacted(str(error))[:300] or type(error).__name__) from None

    def _meaning(self, error: openai.APIStatusError) -> Exception:
        code, whole = error.status_code, self.redacted(error.message)
        said = whole[:300]
        if code == 401 or (code == 403 and self.answering is None):
            return UserError(
                f"The server of {self.name} refused the key ({code}). Set OPENAI_API_KEY."
            )
        kind = Crowded if _CROWDED.search(whole) else Failure
        if kind is Crowded or code == 413 or (code in (400, 422, 500) and _OVERFLOW.search(whole)):
            return kind(f"Use fewer examples. The server said: {said}", DOES_NOT_FIT, said, code)
        # Some servers say with a 500 that they do not have an option.
        lasting = code == 501 or (code == 500 and _UNSUPPORTED.search(whole))
        if (code in (408, 409, 429) or code >= 500 or _SLOW.search(whole)) and not lasting:
            return _Transient(said, code, error.response.headers.get("Retry-After", ""))
        hint = " Check the model's name, `base_url` and `chat`." if code in (404, 405) else ""
        message = f"The server of {self.name} refused the request.{hint} It said: {said}"
        return Failure(message, REFUSED, whole, code)

    def _checked(self, body: dict[str, Any], reply: Any) -> Reply:
        if not isinstance(reply, dict):
            raise Misshapen(self.name, "is not a JSON object")
        if reply.get("error"):  # how some gateways fail once they have sent their 200
            raise _Transient(self.redacted(str(reply["error"]))[:300])
        count = len(body["prompt"]) if isinstance(body.get("prompt"), list) else 1
        by_index = {c.get("index"): c for c in reply.get("choices") or () if isinstance(c, dict)}
        if by_index.keys() != set(range(count)):
            raise Misshapen(self.name, f"has {len(by_index)} choices, not {count}")
        for choice in by_index.values():
            reason = choice.get("finish_reason")
            if reason == "content_filter" or (choice.get("message") or {}).get("refusal"):
                raise Failure(f"The content filter of {self.name} withheld the answer.", REFUSED)
            if reason in _ABORTED or not (reason or body.get("echo")):
                raise _Transient(f"the reply's finish_reason is {reason}")

        answering = self.redacted(str(reply.get("model") or self.answering or ""))
        self.answering = answering if self.answering is None else self.answering
        if answering != self.answering:
            raise UserError(
                f"The server of {self.name} answered as {self.answering!r}, and now answers as "
                f"{answering!r}. A run needs one model: serve that one, then run again."
            )
        choices = [by_index[index] for index in range(count)]
        return Reply(choices, reply.get("usage") or {}, reply.get("system_fingerprint"))
