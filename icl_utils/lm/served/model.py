"""A model behind an OpenAI-compatible server: ask for what is not stored, and store no failure."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from os import PathLike
from typing import Any
from uuid import uuid4

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.base import (
    DOES_NOT_FIT,
    INVALID,
    NO_ANSWER,
    DoesNotFit,
    Job,
    LanguageModel,
    Text,
    Unanswered,
    Usage,
    same_scores,
)
from icl_utils.lm.chat import Chat
from icl_utils.lm.progress import announce, call_bar
from icl_utils.lm.served.dialect import Dialect
from icl_utils.lm.served.server import Crowded, Failure, Server
from icl_utils.lm.store import Store, digest

Asked = tuple[str, list[str], int]  # a prompt, its candidates, and which sample of it this is
_ASKED_AGAIN = 8


class ServedModel(LanguageModel):
    def __init__(
        self,
        name: str,
        base_url: str | None,
        chat: Chat | None,
        concurrency: int,
        store: str | PathLike[str] | None,
    ) -> None:
        self.name, self.usage, self._chat, self._concurrency = name, Usage(), chat, concurrency
        self._store = None if store is None else Store(store)
        self._kept: dict[bytes, Any] = {}  # of a call that failed, so that its retry is free
        self._told: set[str] = set()
        self._changed = False  # whether it was found to have other weights than the store's
        self._server = Server(name, base_url)
        self._dialect = Dialect(self._server, chat)
        self.abilities, self.notices = self._dialect.abilities, self._dialect.notices
        self.doubt()

    def doubt(self) -> None:
        """From here on, the server may have other weights under the same name.

        So a stored answer names its *sitting*, and is used only once a few answers of that sitting
        have been asked for again and come out the same.
        """
        self._sitting, self._kept = uuid4().hex, {}
        self._confirmed = Counter({self._sitting: _ASKED_AGAIN})
        self._outdated: set[str] = set()

    @property
    def is_chat(self) -> bool:
        return self._dialect.is_chat

    def describe(self) -> dict[str, Any]:
        return (
            super().describe()
            | (self._chat.describe(self._dialect.thinks) if self._chat else {"chat": False})
            | ({"template_options": {}} if self._chat and self._dialect.is_ollama else {})
            | {
                "path": "served",
                "revision": self._server.answering or None,
                "weights_changed": self._changed,
                "refused_options": sorted(self._dialect.refused),
            }
        )

    def _answer(
        self, job: Job, prompts: Sequence[Text], candidates: Sequence[Sequence[Text]]
    ) -> list[Any]:
        if job.kind == "constrain":
            raise UserError(f"{self.name} is served, and cannot be held to choices. Use `choose`.")
        if job.kind in ("score", "choose") and "score" not in self.abilities:
            raise UserError(
                f"The server of {self.name} does not return log-probabilities of a prompt, so it "
                "can only generate. To score, use a local model, or vLLM's or SGLang's completions."
            )
        texts: list[Any] = [[p, *options] for p, options in zip(prompts, candidates, strict=True)]
        if not all(isinstance(text, str) for row in texts for text in row):
            raise UserError(f"{self.name} is served, and takes text, not token ids.")
        if job.kind == "choose":
            return [row.index(max(row)) for row in self._results(Job("score"), texts)]
        if job.kind != "first token":
            return self._results(job, texts)
        listed = self._results(job, [row[:1] for row in texts])
        scores = [_by_first_token(top, row[1:]) for top, row in zip(listed, texts, strict=True)]
        if failed := {i: status for i, status in enumerate(scores) if isinstance(status, str)}:
            raise Unanswered(
                f"The first token that {self.name} would write after prompt {min(failed)} starts "
                "no candidate, or several. Use `generate`.",
                failed,
            )
        return scores

    def _results(self, job: Job, texts: list[list[str]]) -> list[Any]:
        """Each row of `texts` is a prompt and its candidates."""
        keys, requests = [], dict[bytes, Asked]()
        samples: Counter[str] = Counter()
        server, chat = self._server, self._chat
        call = digest(
            server.address, server.model, server.answering, job.key, chat and chat.options
        )
        for prompt, *options in texts:
            said = chat.messages(prompt) if chat else prompt
            keys.append(digest(call, said, options, samples[prompt]))
            requests[keys[-1]] = prompt, options, samples[prompt]
            samples[prompt] += job.temperature > 0
        answers = {key: self._kept[key] for key in requests.keys() & self._kept.keys()}
        answers |= self._stored(job, _without(requests, answers))
        with self._store.saving() if self._store else nullcontext(lambda results: None) as save:

            def keep(key: bytes, answer: Any) -> None:
                save({key: answer, _sitting_of(key): self._sitting})

            answers |= self._send(job, _without(requests, answers), keep)
        failed = {i: answers[k] for i, k in enumerate(keys) if isinstance(answers[k], Failure)}
        self._kept = {k: a for k, a in answers.items() if failed and not isinstance(a, Failure)}
        if failed:
            raise self._unanswered(failed, [prompt for prompt, *_ in texts])
        return [answers[key] for key in keys]

    def _stored(self, job: Job, requests: dict[bytes, Asked]) -> dict[bytes, Any]:
        """The stored answers that this server would still give."""
        if not self._store:
            return {}
        found = self._store.read(requests)
        found |= self._stored_by_name(job, _without(requests, found))
        named = self._store.read(map(_sitting_of, found))
        sittings = {key: named.get(_sitting_of(key), "") for key in sorted(found)}
        for sitting in set(sittings.values()) - self._outdated:
            owed = max(0, _ASKED_AGAIN - self._confirmed[sitting])
            some = {k: requests[k] for k in [k for k in sittings if sittings[k] == sitting][:owed]}
            now = self._send(job, some)
            differ = {key: some[key] for key in some if not _same(job, found[key], now[key])}
            # A server that does not agree with itself shows nothing by differing from the store.
            if any(_same(job, now[key], again) for key, again in self._send(job, differ).items()):
                self._outdated.add(sitting)
                self._changed = True
                announce(f"{self.name} no longer gives its stored answers, so it is asked again.")
            self._confirmed[sitting] += sum(not isinstance(a, Failure) for a in now.values())
        return {key: found[key] for key in found if sittings[key] not in self._outdated}

    def _stored_by_name(self, job: Job, requests: dict[bytes, Asked]) -> dict[bytes, Any]:
        """Stores of format 1 may hold answers by the model's name alone. Among those, an empty
        text may be a failure, a sample had the server's own top_p, and Ollama's may be cut."""
        chat, dialect = self._chat, self._dialect
        unlike = chat and (chat.turns or chat.options or dialect.thinks)
        if not self._store or job.temperature or dialect.is_ollama or unlike:
            return {}
        call = digest(self._server.address, self._server.model, bool(chat), job.key)
        keys = {digest(call, *asked): key for key, asked in requests.items()}
        return {keys[old]: answer for old, answer in self._store.read(keys).items() if answer}

    def _send(
        self,
        job: Job,
        requests: dict[bytes, Asked],
        keep: Callable[[bytes, Any], None] = lambda key, answer: None,
    ) -> dict[bytes, Any]:
        """Each request's answer, which goes to `keep` as it comes, or else its `Failure`."""
        answers, at_once = dict[bytes, Any](), self._concurrency
        with call_bar(len(requests), "requests") as advance:
            # Sorted, so that the server's prefix cache sees a demonstration's queries together.
            while order := sorted(_without(requests, answers), key=requests.__getitem__):
                pool, charged = ThreadPoolExecutor(at_once), self._dialect.charged
                try:
                    futures = {pool.submit(self._one, job, k, requests[k], keep): k for k in order}
                    for future in (done for done in as_completed(futures) if not done.cancelled()):
                        if isinstance(future.result(), Crowded) and at_once > 1:
                            for waiting in futures:  # they go again, half as many at once
                                waiting.cancel()
                        else:
                            answers[futures[future]] = future.result()
                            advance(1)
                finally:
                    pool.shutdown(wait=False, cancel_futures=True)
                    self.usage.computed_tokens += self._dialect.charged - charged
                at_once //= 2
        return answers

    def _one(self, job: Job, key: bytes, asked: Asked, keep: Callable[[bytes, Any], None]) -> Any:
        prompt, candidates, sample = asked
        answer: Any
        try:
            if job.kind == "score":
                answer = self._dialect.score(prompt, candidates)
            elif job.kind == "generate":
                answer = self._dialect.generate(job, prompt, sample)
            else:
                answer = self._dialect.first_tokens(prompt)
        except Failure as failure:
            # A fault is the prompt's only if the server does the same job for another.
            if failure.status in (DOES_NOT_FIT, NO_ANSWER) or self._dialect.is_well(job):
                return failure
            raise UserError(str(failure)) from None
        keep(key, answer)
        return answer

    def _unanswered(self, failed: dict[int, Failure], prompts: list[str]) -> Unanswered:
        def about(index: int) -> str:
            status, ending = failed[index].status, prompts[index][-80:]
            what = status if status == DOES_NOT_FIT else f"has the status `{status}`"
            return f"Prompt {index} {what}. {failed[index]} The prompt ends {ending!r}."

        for index, failure in failed.items():
            if failure.status not in self._told:  # a study keeps only the status, so say why
                self._told.add(failure.status)
                announce(about(index))
        if others := [i for i, failure in failed.items() if failure.status != DOES_NOT_FIT]:
            return Unanswered(about(others[0]), {i: f.status for i, f in failed.items()})
        return DoesNotFit(about(min(failed)), list(failed))


def _without(requests: dict[bytes, Asked], answered: Mapping[bytes, Any]) -> dict[bytes, Asked]:
    return {key: asked for key, asked in requests.items() if key not in answered}


def _sitting_of(key: bytes) -> bytes:
    return digest(key, "sitting")


def _same(job: Job, one: Any, other: Any) -> bool:
    """Whether two answers could be of the same weights."""
    if isinstance(one, Failure) or isinstance(other, Failure):
        return False
    if job.kind == "generate":
        return one == other
    if job.kind == "first token":  # the last of a list change places with those beyond it
        listed, least = dict(map(tuple, other)), min(value for _, value in other)
        one, other = zip(
            *((value, listed.get(token, least)) for token, value in one[:5]), strict=True
        )
    return same_scores(one, other)


def _by_first_token(listed: list[tuple[str, float]], candidates: list[str]) -> list[float] | str:
    """Each candidate's log-probability by the tokens that start it and no other, or a status.

    One that no listed token starts gets the last token's, which is the most that it could have.
    """
    words = [candidate.strip() for candidate in candidates]
    own, shared = np.full(len(words), -np.inf), -np.inf
    for token, value in listed:
        if not (token := token.strip()):
            continue
        started = [i for i, word in enumerate(words) if word.startswith(token)] or [
            i for i, word in enumerate(words) if word.casefold().startswith(token.casefold())
        ]
        if len(started) == 1:
            own[started] = np.logaddexp(own[started], value)
        elif started:
            shared = np.logaddexp(shared, value)
    if shared > own.max():
        return NO_ANSWER
    if own.max() == -np.inf:
        return INVALID
    floor = np.nextafter(min(value for _, value in listed), -np.inf)
    return np.maximum(own, floor).tolist()
