"""What every model offers: `score`, `choose` and `generate`, and a look at its states."""

import re
from abc import ABC, abstractmethod
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.store import Store

Text = str | Sequence[int] | np.ndarray
Candidates = Sequence[Text] | Sequence[Sequence[Text]]

OK, DOES_NOT_FIT, NO_ANSWER = "ok", "does not fit", "no answer"
REFUSED, SERVER_ERROR, INVALID = "refused", "server error", "invalid"
LEAD_TOKENS = 24  # the room for what a chat model writes before its answer
_HEADINGS = ("Label:", "Answer:", "Category:")


@dataclass
class Usage:
    computed_tokens: int = 0  # token positions sent through the network
    passes: int = 0  # of the network, each for many tokens; a served model does not tell


@dataclass(frozen=True)
class Job:
    """What is asked of every prompt in a call."""

    kind: str  # "score", "choose", "hidden", "generate", or "constrain", which is held to choices
    max_new_tokens: int = 0
    stop: tuple[str, ...] = ()
    temperature: float = 0.0
    seed: int = 0
    keep_stop: bool = False  # in the text, which then shows whether it came
    layers: tuple[int, ...] = ()  # those that "hidden" reads, or that "score" patches in turn
    states: np.ndarray | None = None  # the patches [prompt, layer, width], until requests have them

    @property
    def key(self) -> list[Any]:
        """How the store knows this job."""
        fields = [self.kind, self.max_new_tokens, self.stop, self.temperature, self.seed]
        if self.kind == "hidden":
            return [*fields, self.layers]
        return [*fields, True] if self.keep_stop else fields

    def cut(self, text: str) -> str:
        return cut_at_stop(text, self.stop, self.keep_stop)


class Unanswered(UserError):
    """Some prompts got no answer. `statuses` says why, by the prompt's index."""

    def __init__(self, message: str, statuses: Mapping[int, str] | None = None) -> None:
        super().__init__(message)
        self.statuses = dict(statuses or {})


class DoesNotFit(Unanswered):
    """Some prompts are longer than the model's context; `indices` says which."""

    def __init__(self, message: str, indices: Sequence[int] = ()) -> None:
        super().__init__(message, dict.fromkeys(indices, DOES_NOT_FIT))

    @property
    def indices(self) -> list[int]:
        return list(self.statuses)


class LanguageModel(ABC):
    """Prompts and candidates are strings or sequences of token ids."""

    name: str
    usage: Usage
    # Of "generate", "score", "choices", "tokens", "embeddings", "states" and "top_logprobs".
    abilities: frozenset[str]
    notices: Sequence[str] = ()  # what a reader of its results must be told
    context_length: int | None = None
    tokenizer: Any = None
    layers: int = 0
    width: int = 0  # of a state
    parameters: int | None = None
    _store: Store | None = None

    @property
    def is_chat(self) -> bool:
        """Whether it replies to a prompt, where a base model continues one."""
        return bool(self.describe().get("chat"))

    def score(self, prompts: Sequence[Text], candidates: Candidates) -> Any:
        """Summed log-probabilities [prompt, candidate]; a list of arrays for a list a prompt."""
        return self._scores(Job("score"), prompts, candidates)

    def score_first_token(self, prompts: Sequence[Text], candidates: Candidates) -> Any:
        """As `score`, from the likeliest first tokens of the answer, where a server lists them."""
        if "top_logprobs" not in self.abilities:
            raise UserError(f"{self.name} does not list its likeliest tokens. Try `score`.")
        return self._scores(Job("first token"), prompts, candidates)

    def _scores(self, job: Job, prompts: Sequence[Text], candidates: Candidates) -> Any:
        lists, shared = _per_prompt(prompts, candidates)
        scores = self._answer(job, prompts, lists)
        if shared:
            return np.array(scores, dtype=float).reshape(len(prompts), len(candidates))
        return [np.array(row, dtype=float) for row in scores]

    def choose(self, prompts: Sequence[Text], candidates: Candidates) -> np.ndarray:
        """The index of each prompt's best score, without scoring what can no longer win."""
        lists, _ = _per_prompt(prompts, candidates)
        return np.array(self._answer(Job("choose"), prompts, lists), dtype=int)

    def hidden(self, prompts: Sequence[Text], layers: Iterable[int]) -> np.ndarray:
        """States [prompt, layer, width]: the residual stream at each prompt's last token, as it
        leaves each of these blocks. They count from 0, and no final norm is applied."""
        job = Job("hidden", layers=self._known_layers(layers))
        _check_prompts(prompts)
        found = b"".join(map(b64decode, self._answer(job, prompts, [()] * len(prompts))))
        states = np.frombuffer(found, "<f4").astype(np.float32)
        return states.reshape(len(prompts), len(job.layers), self.width)

    def score_patched(
        self, prompts: Sequence[Text], candidates: Candidates, states: Any, layers: Iterable[int]
    ) -> Any:
        """As `score`, but [prompt, layer, candidate], with `states[p, k]` in place of prompt p's
        own state after block `layers[k]`. One layer is patched at a time."""
        layers = self._known_layers(layers)
        lists, shared = _per_prompt(prompts, candidates)
        states = _checked_states(states, (len(prompts), len(layers), self.width))
        flat = self._answer(Job("score", layers=layers, states=states), prompts, lists)
        if shared:
            return np.array(flat, dtype=float).reshape(*states.shape[:2], len(candidates))
        return [np.array(flat[i : i + len(layers)]) for i in range(0, len(flat), len(layers))]

    def _known_layers(self, layers: Iterable[int]) -> tuple[int, ...]:
        if "states" not in self.abilities:
            raise UserError(f"{self.name} cannot show or change its states. Use a local model.")
        listed = list(layers) if np.iterable(layers) else []
        if not listed or not all(isinstance(n, Integral) and 0 <= n < self.layers for n in listed):
            raise UserError(
                f"layers must be a list of numbers from 0 to {self.layers - 1} for {self.name}."
            )
        return tuple(map(int, listed))

    def generate(
        self,
        prompts: Sequence[Text],
        max_new_tokens: int = 20,
        stop: str | Sequence[str] | None = (),
        *,
        choices: Sequence[str] | Sequence[Sequence[str]] | None = None,
        temperature: float = 0.0,
        seed: int = 0,
    ) -> list[str]:
        """Continue each prompt, up to but not including the first stop string.

        With `choices`, decoding is held to those strings and one of them is returned whole.
        A sample depends on the seed, the prompt, and how many times the prompt came before it.
        A line break stops a chat model only once its answer has begun.
        """
        stops = (stop,) if isinstance(stop, str) else tuple(stop or ())
        if max_new_tokens < 1 or not temperature >= 0 or "" in stops:
            raise UserError(
                "generate needs max_new_tokens of 1 or more, a temperature of 0 or more, "
                "and no empty stop string."
            )
        temperature, seed = float(temperature), int(seed or 0) if temperature else 0
        if choices is None:
            _check_prompts(prompts)
            job = Job("generate", int(max_new_tokens), stops, temperature, seed)
            texts = self._answer(job, prompts, [()] * len(prompts))
            by_line = any(map(str.isspace, stops)) and self.is_chat
            return self._past_lead_ins(job, prompts, texts) if by_line else texts
        lists, _ = _per_prompt(prompts, choices)
        picks = self._answer(Job("constrain", temperature=temperature, seed=seed), prompts, lists)
        return [str(options[pick]) for options, pick in zip(lists, picks, strict=True)]

    def _past_lead_ins(self, job: Job, prompts: Sequence[Text], texts: list[str]) -> list[str]:
        """Ask again, with no stop at white space, where the answer had not yet begun."""
        said = [prompt if isinstance(prompt, str) else "" for prompt in prompts]
        stuck = {p for p, text in zip(said, texts, strict=True) if only_leads(p, text)}
        # Every copy of such a prompt goes again, so that each sample keeps its number.
        again = [i for i, prompt in enumerate(said) if prompt in stuck]
        stop = tuple(s for s in job.stop if not s.isspace())
        longer = replace(job, max_new_tokens=job.max_new_tokens + LEAD_TOKENS, stop=stop)
        asked = [prompts[i] for i in again]
        try:
            found = self._answer(longer, asked, [()] * len(asked)) if asked else []
        except Unanswered as error:
            error.statuses = {again[i]: status for i, status in error.statuses.items()}
            raise
        for i, text in zip(again, found, strict=True):
            lead = lead_in(said[i], text)
            texts[i] = lead.lstrip() + job.cut(text[len(lead) :])
        return texts

    def bare(self, prompt: str, text: str) -> str:
        """A chat model's answer without its lead-in and closing marks. A base model's is kept."""
        return text[len(lead_in(prompt, text)) :].rstrip("*` ") if self.is_chat else text

    def count_tokens(self, prompts: Sequence[Text]) -> Sequence[int | None]:
        """Each prompt's length, or None where the model does not tell."""
        return [None] * len(prompts)

    def encode(self, prompts: Sequence[Text]) -> list[np.ndarray]:
        """Each prompt's token ids, which can be altered and passed back as a prompt."""
        raise UserError(f"{self.name} does not give token ids. Use a local model.")

    def embeddings(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        """The input embeddings [token, dimension]."""
        raise UserError(f"{self.name} does not give embeddings. Use a local model.")

    def doubt(self) -> None:  # noqa: B027
        """Told that the weights may have changed unseen, as a server's can."""

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """In here, no answer comes from the store."""
        store, self._store = self._store, None
        try:
            yield
        finally:
            self._store = store

    def describe(self) -> dict[str, Any]:
        """What a run records of this model."""
        return {"name": self.name, "computed_tokens": self.usage.computed_tokens}

    @abstractmethod
    def _answer(
        self, job: Job, prompts: Sequence[Text], candidates: Sequence[Sequence[Text]]
    ) -> list[Any]:
        """One result a prompt: a list of scores, a candidate's index, or a text."""


def where_answered(
    call: Callable[..., Any], prompts: Sequence[Any], *more: Sequence[Any]
) -> tuple[list[Any], list[str]]:
    """`call(prompts, *more)` with None for each prompt that got no answer, and every status."""
    statuses = [OK] * len(prompts)
    answers: dict[int, Any] = {}
    while not answers and (kept := [i for i, status in enumerate(statuses) if status == OK]):
        try:
            found = call(*([column[i] for i in kept] for column in (prompts, *more)))
            answers = dict(zip(kept, found, strict=True))
        except Unanswered as error:
            failed = error.statuses or dict.fromkeys(range(len(kept)), DOES_NOT_FIT)
            for index, status in failed.items():
                statuses[kept[index]] = status
    return [answers.get(i) for i in range(len(statuses))], statuses


def pack_states(states: np.ndarray) -> str:
    """As a result is stored. JSON's numbers would take four times the room."""
    return b64encode(states.astype("<f4").tobytes()).decode()


def same_scores(one: Any, other: Any) -> bool:
    """Up to what a server's half precision and batching do to log-probabilities."""
    return bool(np.abs(np.subtract(one, other)).mean() <= 0.1 + 0.005 * np.abs(one).mean())


def cut_at_stop(text: str, stop: Sequence[str], keep: bool = False) -> str:
    return text[: min((text.index(s) + keep * len(s) for s in stop if s in text), default=None)]


def lead_in(prompt: str, text: str) -> str:
    """What precedes a chat model's answer: white space, Markdown, and a heading like `Label:`."""
    heads = "|".join(rf"{re.escape(h[:-1])}\**{re.escape(h[-1])}" for h in _headings(prompt))
    marks = r"(?:```\w*(?:\n|$)|[\s*`])*"
    return found[0] if (found := re.match(rf"{marks}(?:(?:{heads}){marks})?", text, re.I)) else ""


def only_leads(prompt: str, text: str) -> bool:
    """Whether the text may be no more than a lead-in, or the start of one."""
    rest = text[len(lead_in(prompt, text)) :].casefold()
    return any(heading.casefold().startswith(rest) for heading in _headings(prompt))


def _headings(prompt: str) -> tuple[str, ...]:
    """The usual ones, and the prompt's last line if that ends in a mark, as `Team:` does."""
    cue = prompt.rpartition("\n")[2].strip()
    return (cue, *_HEADINGS) if cue and not cue[-1].isalnum() else _HEADINGS


def _is_text(value: Any) -> bool:
    if isinstance(value, str):
        return True
    return hasattr(value, "__len__") and len(value) > 0 and isinstance(value[0], Integral)


def _check_prompts(prompts: Sequence[Text]) -> None:
    if isinstance(prompts, str) or not all(_is_text(prompt) for prompt in prompts):
        raise UserError("prompts must be a list of strings, or of non-empty lists of token ids.")


def _checked_states(states: Any, shape: tuple[int, int, int]) -> np.ndarray:
    with suppress(TypeError, ValueError, RuntimeError):  # ragged, or a tensor that numpy refuses
        array = np.asarray(states, dtype="<f4")
        if array.shape == shape and np.isfinite(array).all():
            return array
    raise UserError(
        f"states must be an array of finite numbers [prompt, layer, width], here of shape {shape}, "
        "as `hidden` gives it."
    )


def _per_prompt(prompts: Sequence[Text], candidates: Any) -> tuple[list[Sequence[Text]], bool]:
    """A candidate list for each prompt, and whether they were given as one shared list."""
    _check_prompts(prompts)
    if isinstance(candidates, str):
        raise UserError(f"candidates must be a list: write [{candidates!r}].")
    candidates = list(candidates)
    if candidates and all(map(_is_text, candidates)):
        return [candidates] * len(prompts), True
    if len(candidates) != len(prompts) or not all(
        isinstance(row, Sequence | np.ndarray)
        and len(row)
        and not _is_text(row)
        and all(map(_is_text, row))
        for row in candidates
    ):
        raise UserError(
            "candidates must be one non-empty list of strings (or of token-id lists), "
            f"or one such list for each of the {len(prompts)} prompts."
        )
    return candidates, False
