"""Language models behind one interface. Importing this loads neither torch nor transformers."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, NamedTuple

import numpy as np

from icl_utils.errors import UserError
from icl_utils.lm.base import DoesNotFit, LanguageModel, Unanswered, where_answered
from icl_utils.lm.chat import Chat, Turns
from icl_utils.lm.names import SERVED, split_revision

__all__ = [
    "SERVED",
    "DoesNotFit",
    "LanguageModel",
    "NoDevice",
    "Turns",
    "Unanswered",
    "fetch_model",
    "inspect_model",
    "load_encoder",
    "load_model",
    "where_answered",
]


class NoDevice(UserError):
    """The machine is at fault, so another model would fare no better."""


def load_model(
    name: Any,
    device: str | None = None,
    dtype: str | None = None,
    store: str | PathLike[str] | None = None,
    *,
    revision: str | None = None,
    tokenizer: Any = None,
    model_options: Mapping[str, Any] | None = None,
    trust_remote_code: bool = False,
    special_tokens: bool = False,
    chat: bool | Literal["turns"] = False,
    template_options: Mapping[str, Any] | None = None,
    thinking_tokens: int | None = None,
    base_url: str | None = None,
    concurrency: int = 8,
    scheduler: str | None = None,
    worker_timeout: float = 1800,
) -> LanguageModel:
    """Load a causal model or an adapter by hub id or folder, take one that is already loaded
    (with its `tokenizer`), or reach a served one as `openai:MODEL`.

    With `store`, a folder, finished calls are saved there and never computed again.
    `chat` puts each prompt in the chat template. `scheduler` is a Dask cluster's address.
    docs/models.md describes every option.
    """
    manner = Chat.of(chat, template_options, thinking_tokens)
    if isinstance(name, str) and name.startswith(SERVED):
        from icl_utils.lm.served.model import ServedModel

        _refuse("a served model", revision=revision, model_options=model_options)
        return ServedModel(name, base_url, manner, concurrency, store)

    from icl_utils.lm.borrowed import borrow
    from icl_utils.lm.checkpoint import open_checkpoint
    from icl_utils.lm.deferred import Deferred
    from icl_utils.lm.kernel.kernel import Kernel
    from icl_utils.lm.local import Backend, LocalModel
    from icl_utils.lm.prompts import Prompts
    from icl_utils.lm.store import Store

    backend: Backend
    if not isinstance(name, str | PathLike):
        given = {"device": device, "dtype": dtype, "revision": revision, "scheduler": scheduler}
        _refuse("a model that is already loaded", **given, model_options=model_options)
        checkpoint, backend = borrow(name, tokenizer)
        # No store: nothing would tell it that the weights or the hooks have changed.
        return LocalModel(checkpoint, backend, Prompts(checkpoint, manner, special_tokens))
    checkpoint = open_checkpoint(
        _named(name, revision), trust_remote_code, model_options, tokenizer
    )
    prompts = Prompts(checkpoint, manner, special_tokens)
    if scheduler:
        from icl_utils.lm.cluster import Cluster

        backend = Cluster(scheduler, checkpoint, device, dtype, worker_timeout)
    elif store is not None:
        backend = Deferred(checkpoint, device, dtype, Store(store))
    else:
        backend = Kernel(checkpoint.load_network(device, dtype), checkpoint.tokenizer)
    return LocalModel(checkpoint, backend, prompts, store)


def load_encoder(name: str, device: str | None = None) -> Callable[[Sequence[str]], np.ndarray]:
    """Load a text encoder for dense retrieval: texts to mean-pooled vectors, not normalised."""
    from icl_utils.lm.dense import DenseEncoder

    return DenseEncoder(name, device)


def fetch_model(name: str | PathLike[str], *, encoder: bool = False, **options: Any) -> None:
    """Download what `load_model(name, **options)` or `load_encoder(name)` needs, so that they
    work with no network. Only this moves a model that is in the cache to a newer commit."""
    if str(name).startswith(SERVED):
        return
    from icl_utils.lm.checkpoint import loading, open_checkpoint
    from icl_utils.lm.files import find_files

    name = _named(name, options.get("revision"))
    if encoder:
        with loading(name):
            find_files(name, update=True)
    else:
        trust = bool(options.get("trust_remote_code"))
        open_checkpoint(name, trust, tokenizer=options.get("tokenizer"), update=True)


class Weights(NamedTuple):
    revision: str
    size: int  # bytes, once loaded and if not quantised


def inspect_model(name: str | PathLike[str], **options: Any) -> Weights:
    """What `load_model(name, **options)` would load, or its error. No weights are loaded."""
    from icl_utils.lm.checkpoint import open_checkpoint
    from icl_utils.lm.devices import pick_device
    from icl_utils.lm.prompts import Prompts

    get = options.get
    device = pick_device("cpu" if get("scheduler") else get("device"))  # workers have their own
    trust = bool(get("trust_remote_code"))
    name = _named(name, get("revision"))
    checkpoint = open_checkpoint(name, trust, get("model_options"), get("tokenizer"))
    if chat := Chat.of(get("chat"), get("template_options"), get("thinking_tokens")):
        Prompts(checkpoint, chat)
    size = checkpoint.parameters * checkpoint.dtype(get("dtype"), device).itemsize
    return Weights(str(checkpoint.revision), size)


def _named(name: str | PathLike[str], revision: str | None) -> str:
    model, own = split_revision(str(name))
    if revision and own not in (None, revision):
        raise UserError(f"{name} names a revision, and revision={revision!r} another. Give one.")
    return f"{model}@{revision}" if revision else str(name)


def _refuse(what: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value]:
        raise UserError(f"`{given[0]}` does not apply to {what}. Leave it out.")
