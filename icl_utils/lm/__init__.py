"""Language models behind one interface. Importing this loads neither torch nor transformers."""

from collections.abc import Callable, Sequence
from os import PathLike

import numpy as np

from icl_utils.lm.base import DoesNotFit, LanguageModel, where_fits

__all__ = ["DoesNotFit", "LanguageModel", "load_encoder", "load_model", "where_fits"]

SERVED = "openai:"


def load_model(
    name: str | PathLike[str],
    device: str | None = None,
    dtype: str | None = None,
    store: str | PathLike[str] | None = None,
    *,
    chat: bool = False,
    trust_remote_code: bool = False,
    base_url: str | None = None,
    concurrency: int = 8,
    scheduler: str | None = None,
) -> LanguageModel:
    """Load a causal model by hub id or folder, or reach a served one as `openai:MODEL`.

    With `store`, a folder, finished calls are saved there and never computed again.
    `chat` sends each prompt as one user message. `scheduler` is a Dask cluster's address.
    """
    name = str(name)
    if name.startswith(SERVED):
        from icl_utils.lm.served import ServedModel

        return ServedModel(name, base_url, chat=chat, concurrency=concurrency, store=store)

    from icl_utils.lm.checkpoint import open_checkpoint
    from icl_utils.lm.kernel import Kernel
    from icl_utils.lm.local import Backend, LocalModel

    checkpoint = open_checkpoint(name, trust_remote_code, chat)
    backend: Backend
    if scheduler:
        from icl_utils.lm.cluster import Cluster

        backend = Cluster(scheduler, checkpoint, device, dtype)
    else:
        backend = Kernel(checkpoint.load_network(device, dtype), checkpoint.tokenizer)
    return LocalModel(checkpoint, backend, chat=chat, store=store)


def load_encoder(name: str, device: str | None = None) -> Callable[[Sequence[str]], np.ndarray]:
    """Load a text encoder for dense retrieval: texts to mean-pooled vectors, not normalised."""
    from icl_utils.lm.dense import DenseEncoder

    return DenseEncoder(name, device)
