"""Pick the fastest engine that agrees with a plain forward pass on this network."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from icl_utils.errors import UserError
from icl_utils.lm import NoDevice, progress
from icl_utils.lm.kernel import memory
from icl_utils.lm.kernel.engine import Engine
from icl_utils.lm.kernel.packed import ATTENTION, PackedEngine
from icl_utils.lm.kernel.precision import InFloat32
from icl_utils.lm.kernel.ranking import check_finite
from icl_utils.lm.kernel.stepwise import CacheEngine, PlainEngine

# Shares of the logits' spread. In half precision, rounding can move logits further than a wrong
# mask does, so the check runs in float32 wherever the network can.
_ROUNDING = {torch.float32: 1e-4, torch.float16: 0.03, torch.bfloat16: 0.2}
_WIDENED = 1e-3  # for half-precision weights run in float32
_NOISE = 4  # times a plain pass's own rounding: what an engine may add in half precision

_COSTS = {
    "cache": "Each query gets a copy of the demonstration's cache, and labels of several tokens "
    "repeat the query: expect 2 to 10 times the work of the `tree` path.",
    "plain": "Nothing is shared: the whole prompt runs again for each label and each generated "
    "token, so 100 queries with 2 labels cost up to 200 times the work of the `tree` path.",
}


def select_engine(network: Any) -> Engine:
    own = network.config._attn_implementation
    contexts, ending = _probe(network.get_input_embeddings().weight.shape[0])

    def plainly(attention: str) -> Tensor:
        """For each text, the logits at its first token and from its context's last."""
        _use_attention(network, attention)
        texts = [np.concatenate([context, ending]) for context in contexts]
        logits = [PlainEngine(network).logits(text, len(text)) for text in texts]
        return torch.stack([torch.cat([rows[:1], rows[-len(ending) - 1 :]]) for rows in logits])

    half = network.dtype != torch.float32
    precision: Callable[[], Any] = InFloat32 if half else nullcontext
    tolerance = _WIDENED if half else _ROUNDING[torch.float32]
    try:
        with precision():
            truth = plainly("eager")  # the fused kind leaves out Gemma 2's soft cap
    except Exception as error:  # kernels for half precision only, or no room to widen a weight
        _stop_if_device_failed(error)
        if not half:
            raise
        precision, tolerance, truth = nullcontext, _ROUNDING[network.dtype], plainly(own)
    rounded = check_finite(plainly(own) if half else truth)  # eager attention overflows float16
    # Both texts start alike, so their first rows differ only if a token sees what follows it.
    if _distance(truth[0, 0], truth[1, 0]) > max(tolerance / 20, 1e-4):
        raise UserError(
            f"{type(network).__name__} lets a token see later ones, so it cannot score "
            "continuations. Use a causal language model."
        )
    noise = _NOISE * max(_distance(rounded, truth), torch.finfo(network.dtype).eps)

    def agrees(engine: Engine, arithmetic: Callable[[], Any], most: float) -> bool:
        with arithmetic():
            found = [_walk(engine, contexts, ending)]
            if isinstance(engine, CacheEngine):  # it decodes in a way of its own
                found.append(_decode(engine, contexts, ending))
            else:  # in passes so small, every span gets a call of its own, as long ones will
                engine.forget()
                usual, engine.pass_size = engine.pass_size, 7
                found.append(_walk(engine, contexts, ending))
                engine.pass_size = usual
        whole = not isinstance(engine, PackedEngine) or _is_whole(engine)
        engine.forget()
        return whole and all(_distance(logits, truth[:, 1:]) <= most for logits in found)

    trials: list[tuple[str, Callable[[], Engine]]] = [
        (ATTENTION, lambda: PackedEngine(network)),
        (own, lambda: CacheEngine(network)),
        (own, lambda: CacheEngine(network, token_by_token=True)),
        (own, lambda: CacheEngine(network, batched=False)),
        (own, lambda: CacheEngine(network, batched=False, token_by_token=True)),
    ]
    for attention, make in trials:
        try:
            _use_attention(network, attention)
            engine = make()
            if agrees(engine, precision, tolerance) and (
                not half or agrees(engine, nullcontext, max(noise, tolerance))
            ):
                return engine
        except Exception as error:  # an unknown architecture may fail in any way
            _stop_if_device_failed(error)
            if memory.ran_out(error):
                raise
    return PlainEngine(network)


def announce(model: str, path: str, why: str = "as no faster one agrees with a plain pass") -> None:
    if path in _COSTS:
        progress.announce(f"{model} takes the slower `{path}` path, {why}. {_COSTS[path]}")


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


def _stop_if_device_failed(error: Exception) -> None:
    """Such an error says nothing of the path, and CUDA may be unusable after it."""
    named = re.match("(CUDA|cuDNN|HIP) (driver )?error", str(error))
    if (named or isinstance(error, torch.AcceleratorError)) and not memory.ran_out(error):
        cause = str(error).partition("\n")[0]
        raise NoDevice(
            f"The GPU failed while the model was being checked: {cause}. Try another card or "
            "another build of torch, in a new process."
        ) from error


def _distance(found: Tensor, reference: Tensor) -> float:
    found, reference = (logits - logits.mean(-1, keepdim=True) for logits in (found, reference))
    return float((found - reference).norm() / reference.norm().clamp(min=1e-30))


def _use_attention(network: Any, name: str) -> None:
    # Set directly: networks with attention of their own ignore it, and then fail the probe.
    network.config._attn_implementation = name


def _probe(vocabulary: int) -> tuple[list[np.ndarray], list[int]]:
    """Two contexts of unlike length with a common start, and tokens to continue both with."""
    ids = np.random.default_rng(0).permutation(min(vocabulary, 2000)).astype(np.int32)
    ids = np.resize(ids, 14)
    return [np.r_[ids[:4], ids[4:9]], np.r_[ids[:4], ids[9:12]]], ids[12:14].tolist()


def _walk(engine: Engine, contexts: Sequence[np.ndarray], ending: list[int]) -> Tensor:
    def read(rows: Sequence[int], logits: Tensor) -> list[Tensor]:
        return list(logits)

    states, firsts = engine.start(contexts, read)
    _, later = engine.extend([(state, ending) for state in states], read, every_token=True)
    return torch.cat([torch.stack(firsts)[:, None], torch.stack(later).unflatten(0, (2, -1))], 1)


def _decode(engine: Engine, contexts: Sequence[np.ndarray], ending: list[int]) -> Tensor:
    found: list[list[Tensor]] = [[] for _ in contexts]

    def read(rows: Sequence[int], logits: Tensor) -> list[list[int]]:
        for row, line in zip(rows, logits, strict=True):
            found[row].append(line)
        return [ending[len(found[row]) - 1 :][:1] for row in rows]

    engine.decode(contexts, 100, read)
    return torch.stack([torch.stack(lines) for lines in found])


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
