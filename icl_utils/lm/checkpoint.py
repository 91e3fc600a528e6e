"""Find a model on the hub or in a folder, identify it, and load its weights."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file, logging

from icl_utils.errors import UserError
from icl_utils.lm.selection import rope_settings
from icl_utils.lm.store import digest

_DTYPES = ("float32", "bfloat16", "float16")
_MODEL_FILES = {".safetensors", ".bin", ".json", ".model", ".txt", ".py", ".jinja"}
_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "max_sequence_length", "seq_length")


@dataclass
class Checkpoint:
    """All of a model but its weights."""

    name: str
    config: Any
    tokenizer: Any
    trust_remote_code: bool = False

    @cached_property
    def revision(self) -> str:
        """The hub's commit, or a hash of the folder's contents: dates and sizes can mislead."""
        folder = Path(self.name)
        if not folder.is_dir():
            return Path(str(cached_file(self.name, "config.json"))).parent.name
        files = sorted(f for f in folder.iterdir() if f.suffix in _MODEL_FILES and f.is_file())
        with ThreadPoolExecutor() as pool:
            hashes = list(pool.map(_hash_file, files))
        return digest([file.name for file in files], *hashes).hex()[:40]

    @property
    def context_length(self) -> int | None:
        """None for recurrent and ALiBi models, which have no limit."""
        config = self.config.get_text_config()
        if config.model_type == "rwkv":  # its `context_length` only sizes a CUDA kernel
            return None
        length = next(filter(None, (getattr(config, name, None) for name in _CONTEXT_NAMES)), None)
        stretch = [r["factor"] for r in rope_settings(config) if r["rope_type"] == "dynamic"]
        return int(length * min(stretch, default=1)) if length else None

    def load_network(self, device: str | None = None, dtype: str | None = None) -> Any:
        place = pick_device(device)
        # With no device named, accelerate spreads a model that one GPU cannot hold.
        precision = pick_dtype(dtype, place)
        spread = place.type == "cuda" and device in (None, "auto")
        with loading(self.name):
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                self.name,
                dtype=precision,
                device_map=self._spreading(precision) if spread else place,
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
            )
        network, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise UserError(
                f"{self.name} lacks weights that a causal language model needs, such as "
                f"{missing[0]}. Use a checkpoint that was saved with its language-model head."
            )
        return network.eval()

    @cached_property
    def parameters(self) -> int:
        with torch.device("meta"), loading(self.name):
            return AutoModelForCausalLM.from_config(
                deepcopy(self.config), trust_remote_code=self.trust_remote_code
            ).num_parameters()

    def _spreading(self, dtype: torch.dtype) -> str:
        weights = self.parameters * dtype.itemsize
        return "cuda:0" if weights < 0.7 * torch.cuda.mem_get_info(0)[0] else "auto"


def open_checkpoint(name: str, trust_remote_code: bool = False, chat: bool = False) -> Checkpoint:
    if Path(name).expanduser().is_dir():
        name = str(Path(name).expanduser())
        if not Path(name, "config.json").is_file():
            raise UserError(f"{name} has no config.json. Name a folder made by save_pretrained.")
    with loading(name):
        config = AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
        if config.is_encoder_decoder:
            raise UserError(f"{name} is an encoder-decoder ({config.model_type}), not causal.")
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
    if not tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise UserError(f"{name} has no tokenizer files. Save its tokenizer beside the weights.")
    if chat and not tokenizer.chat_template:
        raise UserError(f"{name} has no chat template. Turn `chat` off, or use a tuned model.")
    return Checkpoint(name, config, tokenizer, trust_remote_code)


def pick_device(device: str | None) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if device in (None, "auto"):
        return torch.device(next(kind for kind, found in present.items() if found))
    kind, _, index = str(device).partition(":")
    if not present.get(kind) or not (index or "0").isdigit():
        found = ", ".join(kind for kind in present if present[kind])
        raise UserError(f"There is no device {device!r} here. Use one of: {found}.")
    return torch.device(str(device))


def pick_dtype(dtype: str | None, device: torch.device) -> torch.dtype:
    if dtype in (None, "auto"):
        # Most CPUs multiply float32 several times faster than either half.
        if device.type != "cuda":
            return torch.float32
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if (name := str(dtype).removeprefix("torch.")) not in _DTYPES:
        raise UserError(f"Unknown dtype {dtype!r}. Use one of: {', '.join(_DTYPES)}.")
    return getattr(torch, name)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn the many ways in which loading fails into one short message."""
    level = logging.get_verbosity()
    logging.set_verbosity_error()
    # Its bar for reading weights is noise unless that is slow. Downloads keep their own.
    hook = logging.set_tqdm_hook(lambda make, args, options: make(*args, **options | {"delay": 10}))
    try:
        yield
    except (UserError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise UserError(f"Cannot load the model {name}: {_advice(error)}") from None
    finally:
        logging.set_verbosity(level)
        logging.set_tqdm_hook(hook)


def _advice(error: Exception) -> str:
    text = str(error)
    if "trust_remote_code" in text:
        return "it runs code of its own. If you trust that code, turn `trust_remote_code` on."
    if "gated" in text.lower():
        return "it is gated. Accept its licence on the hub, then log in with `hf auth login`."
    if isinstance(error, OSError) and not error.errno and "no file named" not in text:
        return (
            "it is neither a folder here nor a model that the hub will serve. Check the name and "
            "the connection; for a gated or private model, log in with `hf auth login`."
        )
    return (text.strip().splitlines() or [type(error).__name__])[0][:300]


def _hash_file(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
