"""A model's configuration: the user's changes to it, and the context that it allows."""

from collections.abc import Mapping
from typing import Any

from icl_utils.errors import UserError
from icl_utils.lm.kernel.selection import rope_settings

_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "max_sequence_length", "seq_length")
_ROPE_NAMES = ("rope_parameters", "rope_scaling", "rope_theta")
_SET_ELSEWHERE = {
    "dtype": "use `dtype`",
    "torch_dtype": "use `dtype`",
    "revision": "write the model as NAME@REVISION",
    "trust_remote_code": "use `trust_remote_code`",
    "token": "results would record it, so log in with `hf auth login`",
    "cache_dir": "set the variable HF_HUB_CACHE",
    "subfolder": "download that folder, and name it as the model",
}


def override(config: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Set the options that `config` knows. Returns the others, which are `from_pretrained`'s."""
    if not isinstance(options, Mapping):
        raise UserError("`model_options` must map names to values, as {sliding_window: 4096} does.")
    text, others = config.get_text_config(), {}
    for name, value in options.items():
        if name in _SET_ELSEWHERE:
            raise UserError(f"`model_options` cannot hold `{name}`: {_SET_ELSEWHERE[name]}.")
        owner = next((owner for owner in (text, config) if hasattr(owner, name)), None)
        if name in _ROPE_NAMES:
            _override_rope(text, {name: value} if name == "rope_theta" else value)
        elif owner and name != "quantization_config":
            setattr(owner, name, value)
        else:
            others[name] = value
    return others


def _override_rope(config: Any, changes: Any) -> None:
    """Merged in, since a replacement would lose the model's own `rope_theta`."""
    own = getattr(config, "rope_parameters", None)
    if not own or not isinstance(changes, Mapping):
        raise UserError(
            "`rope_parameters` is for a model with rotary positions, and looks like "
            "{rope_type: yarn, factor: 4.0}."
        )
    by_layer, context = "rope_type" not in own, context_length(config) or 0
    if by_layer and not changes.keys() <= own.keys():
        raise UserError(f"This model takes `rope_parameters` for each of: {', '.join(own)}.")
    pairs = [(own[kind], changes[kind]) for kind in changes] if by_layer else [(own, changes)]
    for rope, change in pairs:
        before = rope.get("factor", 1) if rope["rope_type"] == "linear" else 1
        rope.update({"rope_type" if key == "type" else key: v for key, v in change.items()})
        if rope["rope_type"] == "linear" and not by_layer:
            config.max_position_embeddings = int(context * rope.get("factor", 1) / before)
    config.standardize_rope_params()


def context_length(config: Any) -> int | None:
    """None for recurrent and ALiBi models, which have no limit."""
    length = next(filter(None, (getattr(config, name, None) for name in _CONTEXT_NAMES)), None)
    if not length or config.model_type == "rwkv":  # its length only sizes a CUDA kernel
        return None
    return int(min((_stretched(length, rope) for rope in rope_settings(config)), default=length))


def _stretched(length: int, rope: dict[str, Any]) -> float:
    factor = rope.get("factor") or 1
    if rope["rope_type"] == "dynamic":
        return length * factor
    # Checkpoints with a linear factor mostly state the stretched length, as LLaMA-2-7B-32K does.
    if rope["rope_type"] == "yarn" or (
        rope["rope_type"] == "linear" and rope.get("original_max_position_embeddings")
    ):
        return max(length, (rope.get("original_max_position_embeddings") or length) * factor)
    return length
