"""Pick the fastest engine that agrees with a plain forward pass on this network."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_utils.errors import UserError
from icl_utils.lm.engine import Engine
from icl_utils.lm.packed import ATTENTION, PackedEngine
from icl_utils.lm.ranking import check_finite
from icl_utils.lm.stepwise import CacheEngine, PlainEngine

# Of the logits' spread. Rounding moves them by less, and a wrong mask by far more.
_ROUNDING = {torch.float32: 1e-4, torch.float16: 0.02, torch.bfloat16: 0.1}


def select_engine(network: Any) -> Engine:
    own = network.config._attn_implementation
    plain = PlainEngine(network)
    contexts, ending = _probe(network.get_input_embeddings().weight.shape[0])
    # Eager attention is the reference: the fused kind leaves out Gemma 2's soft cap.
    _use_attention(network, "eager")
    passes = [plain.logits(np.concatenate([c, ending]), len(c) + len(ending)) for c in contexts]
    reference = [logits[-len(ending) - 1 :].float() for logits in passes]
    check_finite(torch.stack(reference))
    # Both passes start alike, so their first rows differ only if a token sees what follows it.
    if not _agree(passes[0][0].float(), passes[1][0].float(), torch.finfo(network.dtype).eps):
        raise UserError(
            f"{type(network).__name__} lets a token see later ones, so it cannot score "
            "continuations. Use a causal language model."
        )

    trials: list[tuple[str, Callable[[], Engine]]] = [
        (ATTENTION, lambda: PackedEngine(network)),
        (own, lambda: CacheEngine(network)),
        (own, lambda: CacheEngine(network, token_by_token=True)),
    ]
    for attention, make in trials:
        try:
            _use_attention(network, attention)
            engine = make()
            found = _walk(engine, contexts, ending)
        except torch.OutOfMemoryError:
            raise
        except Exception:  # an unknown architecture may fail in any way; the next engine is tried
            continue
        agrees = _agree(torch.stack(found), torch.stack(reference), _ROUNDING[network.dtype])
        if agrees and (not isinstance(engine, PackedEngine) or _is_whole(engine)):
            engine.forget()
            return engine
    return plain


def fixed_length(config: Any) -> float:
    """The longest text whose positions are encoded alike at any length.

    Past it, dynamic RoPE and LongRoPE encode a prefix anew for each length, so nothing is shared.
    """
    lengths = [
        rope.get("original_max_position_embeddings") or config.max_position_embeddings
        if rope["rope_type"] == "longrope"
        else config.max_position_embeddings
        for rope in rope_settings(config)
        if rope["rope_type"] in ("dynamic", "longrope")
    ]
    return min(lengths, default=float("inf"))


def rope_settings(config: Any) -> list[dict[str, Any]]:
    rope = getattr(config, "rope_parameters", None) or {}
    return [r for r in (rope, *rope.values()) if isinstance(r, dict) and "rope_type" in r]


def _agree(found: Tensor, reference: Tensor, share: float) -> bool:
    found, reference = (logits - logits.mean(-1, keepdim=True) for logits in (found, reference))
    return bool((found - reference).norm() <= max(share, 1e-4) * reference.norm())


def _use_attention(network: Any, name: str) -> None:
    # Set directly: networks with attention of their own ignore it, and then fail the probe.
    network.config._attn_implementation = name


def _probe(vocabulary: int) -> tuple[list[np.ndarray], list[int]]:
    """Two contexts with a common start, and tokens to continue both with."""
    ids = np.random.default_rng(0).permutation(min(vocabulary, 2000)).astype(np.int32)
    ids = np.resize(ids, 16)
    return [np.r_[ids[:4], ids[4:9]], np.r_[ids[:4], ids[9:14]]], ids[14:].tolist()


def _walk(engine: Engine, contexts: Sequence[np.ndarray], ending: list[int]) -> list[Tensor]:
    def read(rows: Sequence[int], logits: Tensor) -> list[Tensor]:
        return list(logits.float())

    found = []
    for wave in engine.waves(contexts, [len(ending)] * len(contexts)):
        states, firsts = engine.start(contexts[wave], read)
        _, later = engine.extend([(state, ending) for state in states], read, every_token=True)
        for i, first in enumerate(firsts):
            found.append(torch.stack([first, *later[i * len(ending) : (i + 1) * len(ending)]]))
    return found


def _is_whole(engine: PackedEngine) -> bool:
    """Whether the tree accounts for every layer, also at lengths that a probe does not reach."""
    config = engine.config
    kinds = set(getattr(config, "layer_types", None) or ())
    slides = "sliding_attention" in kinds or (not kinds and getattr(config, "sliding_window", None))
    return (
        len(engine.cache) == config.num_hidden_layers
        and kinds <= {"full_attention", "sliding_attention"}
        and bool(slides) == any(engine.windows)
    )
