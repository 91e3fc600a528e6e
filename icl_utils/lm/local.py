"""A model whose tokenizer we hold: tokenise, look in the store, compute what is left."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from typing import Any, Protocol

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.base import NO_ANSWER, DoesNotFit, Job, LanguageModel, Text, Unanswered, Usage
from icl_utils.lm.checkpoint import Checkpoint
from icl_utils.lm.kernel.tree import Request, distinct_tokens, tree_order
from icl_utils.lm.names import place_in_series
from icl_utils.lm.progress import call_bar
from icl_utils.lm.prompts import Prompts
from icl_utils.lm.store import Store, digest

_RULE = 1  # part of every key: raise it when the same tokens would get another result


class Backend(Protocol):
    """Where the weights are: in this process, or on a cluster. `count` hears of each pass."""

    def run(
        self, job: Job, requests: Sequence[Request], count: Callable[[int], None]
    ) -> Iterator[dict[int, Any]]: ...

    def embeddings(self, ids: np.ndarray) -> np.ndarray: ...

    def describe(self) -> dict[str, Any]: ...


class LocalModel(LanguageModel):
    abilities = frozenset({"generate", "score", "choices", "tokens", "embeddings", "states"})

    def __init__(
        self,
        checkpoint: Checkpoint,
        backend: Backend,
        prompts: Prompts,
        store: str | PathLike[str] | None = None,
    ) -> None:
        self._config = checkpoint.config.get_text_config()
        self.name, self.tokenizer = checkpoint.name, checkpoint.tokenizer
        self.context_length, self.layers = checkpoint.context_length, self._config.num_hidden_layers
        self.parameters, self.usage = checkpoint.parameters, Usage()
        self.width = getattr(self._config, "hidden_size", 0)
        self._checkpoint, self._backend, self._prompts = checkpoint, backend, prompts
        self._vocabulary = checkpoint.vocabulary
        self._store = None if store is None else Store(store)
        self._identity: list[Any] = [checkpoint.revision, backend.describe()["dtype"], _RULE]
        if checkpoint.options:
            self._identity.append(checkpoint.settings)
        if checkpoint.other_tokenizer:
            self._identity.append(digest(sorted(self.tokenizer.get_vocab().items())).hex())
        self._mark = digest("has run", self._identity)  # a row by which a plan knows this model
        self._has_byte_tokens = self.tokenizer.convert_tokens_to_ids("<0x80>") not in (
            None,
            self.tokenizer.unk_token_id,
        )
        self._thoughts: dict[bytes, Any] = {}  # so that a call repeated without failures is free

    def encode(self, prompts: Sequence[Text]) -> list[np.ndarray]:
        literal = self._prompts.literal
        return self._prompts.encoder.encode(
            [literal(p) if isinstance(p, str) else p for p in prompts]
        )

    def count_tokens(self, prompts: Sequence[Text]) -> list[int]:
        templated = list(map(self._prompts.templated, prompts))
        return [len(ids) for ids in self._prompts.encoder.encode(templated)]

    def embeddings(self, ids: Sequence[int] | np.ndarray) -> np.ndarray:
        return self._backend.embeddings(self._known(np.asarray(ids, dtype=np.int64)))

    def describe(self) -> dict[str, Any]:
        checkpoint = self._checkpoint
        return (
            super().describe()
            | self._backend.describe()
            | self._prompts.describe()
            | place_in_series(self.name)
            | {
                "revision": checkpoint.revision,
                "base": checkpoint.files.source
                if checkpoint.adapter and checkpoint.files
                else None,
                "model_options": checkpoint.settings,
                "architecture": self._config.model_type,
                "recurrent": not getattr(self._config, "num_attention_heads", None),
                "parameters": self.parameters,
                "context_length": self.context_length,
            }
        )

    def _answer(
        self, job: Job, prompts: Sequence[Text], candidates: Sequence[Sequence[Text]]
    ) -> list[Any]:
        templated = list(map(self._prompts.templated, prompts))
        if self._prompts.thought:
            templated = self._think(job, templated)
        if job.kind == "generate":
            job = replace(job, stop=job.stop + self._prompts.stop)
        lists = {id(options): options for options in candidates}  # mostly there is one
        answers = {key: self._prompts.answers(options) for key, options in lists.items()}
        results = self._results(
            job, templated, [answers[id(options)] for options in candidates], {}
        )
        self._thoughts = {}
        return results

    def _think(self, job: Job, templated: list[Text]) -> list[Text]:
        """Each prompt, followed by the model's thought about it."""
        assert self._prompts.chat and self._prompts.thought
        room, (opening, closing) = self._prompts.chat.room, self._prompts.thought
        # Either mark may be a special token, which is written only if a stop string names it.
        stop = (closing, closing + opening, *self._prompts.stop)
        thinking = Job("generate", room, stop, job.temperature, job.seed, keep_stop=True)
        thoughts = self._results(thinking, templated, [()] * len(templated), self._thoughts)
        found: list[Any] = list(map(self._prompts.after, templated, thoughts))
        if endless := [index for index, prompt in enumerate(found) if prompt is None]:
            raise Unanswered(
                f"{self.name} did not finish thinking about prompt {endless[0]} in {room:,} "
                "tokens. Raise `thinking_tokens`.",
                dict.fromkeys(endless, NO_ANSWER),
            )
        return found

    def _results(
        self,
        job: Job,
        prompts: Sequence[Text],
        candidates: Sequence[Sequence[Text]],
        results: dict[bytes, Any],
    ) -> list[Any]:
        """For prompts that are templated. `results` holds those at hand, and gains the others."""
        keys, requests = self._requests(job, prompts, candidates)
        if self._store:
            results |= self._store.read(requests)
        missing = [key for key in requests if key not in results]
        missing = [missing[i] for i in tree_order([requests[key] for key in missing])]
        todo = [requests[key] for key in missing]
        expected = distinct_tokens([r.context for r in todo]) + sum(r.room(job) for r in todo)

        def count(tokens: int) -> None:
            self.usage.computed_tokens += tokens
            self.usage.passes += 1
            advance(tokens)

        with (
            call_bar(expected, "tokens") as advance,
            self._store.saving() if self._store and todo else nullcontext() as save,
        ):
            for finished in self._backend.run(replace(job, states=None), todo, count):
                found = {missing[index]: result for index, result in finished.items()}
                if save:
                    save(found | {self._mark: True})
                results.update(found)
        return [results[key] for key in keys]

    def _requests(
        self, job: Job, prompts: Sequence[Text], candidates: Sequence[Sequence[Text]]
    ) -> tuple[list[bytes], dict[bytes, Request]]:
        """Each prompt's key, or each patch's, and the distinct requests by key."""
        requests = self._prompts.encoder.requests(prompts, candidates)
        self._check_lengths([request.length(job) for request in requests])
        call = digest(self._identity, job.key)
        # Where `continuation` has a special case, stores of format 1 may hold a wrong text.
        if any(map(self._prompts.encoder.specials.search, job.stop)):
            call = digest(call, "stops at a special token")
        after_bytes = job.kind == "generate" and self._has_byte_tokens
        keys, distinct, endings = [], {}, dict[int, bytes]()
        samples: Counter[bytes] = Counter()
        for request in requests:
            if id(request.tails) not in endings:
                self._known(np.array([token for tail in request.tails for token in tail]))
                endings[id(request.tails)] = digest(request.tails)
            key = digest(call, self._known(request.context).tobytes(), endings[id(request.tails)])
            if after_bytes and self.tokenizer.decode(request.context[-4:]).endswith("\ufffd"):
                key = digest(key, "continues a run of bytes")
            if job.temperature:
                request = replace(request, sample=samples[key])
                samples[key] += 1
                key = digest(key, request.sample)
            keys.append(key)
            distinct[key] = request
        if job.states is None:
            return keys, distinct
        return self._patched(job, prompts, [(key, distinct[key]) for key in keys])

    def _patched(
        self, job: Job, prompts: Sequence[Text], plain: list[tuple[bytes, Request]]
    ) -> tuple[list[bytes], dict[bytes, Request]]:
        """A request for each prompt and layer."""
        assert job.states is not None
        found, whole = [], self._prompts.encoder.encode(prompts)
        for index, (key, request) in enumerate(plain):
            if len(request.context) < len(whole[index]):
                raise UserError(
                    f"A candidate would merge with the last token of prompt {index}, which is the "
                    "one to patch. End the prompt before the space, and start candidates with it."
                )
            for layer, state in zip(job.layers, job.states[index], strict=True):
                patched = replace(request, patch=(layer, state))
                found.append((digest(key, layer, state.tobytes()), patched))
        return [key for key, _ in found], dict(found)

    def _check_lengths(self, lengths: list[int]) -> None:
        limit = self.context_length
        if limit and (long := [i for i, length in enumerate(lengths) if length > limit]):
            raise DoesNotFit(
                f"Prompt {long[0]} does not fit: with its answer it needs {lengths[long[0]]:,} "
                f"tokens, and the context of {self.name} is {limit:,}. Use fewer or shorter "
                "examples, or a model with a longer context.",
                long,
            )

    def _known(self, ids: np.ndarray) -> np.ndarray:
        # Read as unsigned, a negative id is a large one, so one pass finds both.
        if ids.size and ids.view(f"u{ids.itemsize}").max() >= self._vocabulary:
            raise UserError(f"Token ids for {self.name} must be from 0 to {self._vocabulary - 1}.")
        return ids
