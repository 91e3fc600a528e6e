"""Open a model or an adapter, identify it, and load its weights."""

import gc
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pickle import UnpicklingError
from typing import Any

import torch
import transformers
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, GenerationConfig
from transformers.utils import logging

from icl_utils.errors import UserError
from icl_utils.lm.configuration import context_length, override
from icl_utils.lm.devices import pick_device
from icl_utils.lm.files import GATED, Files, find_files
from icl_utils.lm.kernel.memory import free_bytes
from icl_utils.lm.progress import announce
from icl_utils.lm.store import digest

_RANDOM = "@random"  # ends the name of a model that keeps its shape and tokenizer, and is untrained
_DTYPES = ("float32", "bfloat16", "float16")
# The ends of transformers' class names, and PEFT's tasks.
_CLASSIFIER = re.compile(r"(Classification|MultipleChoice|QuestionAnswering|_CLS|QUESTION_ANS)$")


@dataclass
class Checkpoint:
    """All of a model but its weights. One that was loaded by its user has no files."""

    name: str
    config: Any
    tokenizer: Any
    files: Files | None = None
    adapter: Files | None = None
    trust_remote_code: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # as given
    arguments: dict[str, Any] = field(default_factory=dict)  # those that `config` did not take
    other_tokenizer: bool = False  # one that is not in its files

    def __post_init__(self) -> None:
        self.revision = self._revision_now()

    @property
    def context_length(self) -> int | None:
        return context_length(self.config.get_text_config())

    @property
    def pinned_name(self) -> str:
        """A name that stands for these files on another machine too."""
        files = self._parts[-1]
        pinned = f"{files.source}@{files.commit}" if files.commit else files.source
        return pinned + _RANDOM * self.name.endswith(_RANDOM)

    @property
    def has_weights(self) -> bool:
        return all(files.has_weights for files in self._parts)

    @cached_property
    def vocabulary(self) -> int:
        """How many token ids there are. An adapter may have been trained with added ones."""
        added = len(self.tokenizer) if self.adapter and self.adapter.has_tokenizer else 0
        return max(self.config.get_text_config().vocab_size, added)

    @cached_property
    def parameters(self) -> int:
        with torch.device("meta"):
            return self._untrained().num_parameters()

    @cached_property
    def end_tokens(self) -> list[int]:
        """The tokens at which generation stops by itself."""
        ends = getattr(self.config.get_text_config(), "eos_token_id", None)
        if self.files:
            with suppress(OSError):
                settings = GenerationConfig.from_pretrained(self.files.folder)
                ends = settings.eos_token_id
        ends = self.tokenizer.eos_token_id if ends is None else ends
        return ends if isinstance(ends, list) else [ends]

    @property
    def settings(self) -> dict[str, Any]:
        """`options`, as JSON can hold them."""
        return json.loads(json.dumps(self.options, sort_keys=True, default=_plainly))

    def dtype(self, dtype: str | None, device: torch.device) -> torch.dtype:
        """By default, on a GPU, the dtype that the weights were saved in. In a plan, the device
        `meta` stands for another machine's GPU."""
        old = device.type == "cuda" and torch.cuda.get_device_capability(device)[0] < 8
        if dtype not in (None, "auto"):
            if (name := str(dtype).removeprefix("torch.")) not in _DTYPES:
                raise UserError(f"Unknown dtype {dtype!r}. Use one of: {', '.join(_DTYPES)}.")
            if old and name == "bfloat16":
                raise UserError(
                    f"The {torch.cuda.get_device_name(device)} has no bfloat16. Set `dtype` to "
                    "float16 or float32, or leave it out."
                )
            return getattr(torch, name)
        saved = self.config.dtype or self.config.get_text_config().dtype
        # Most CPUs multiply float32 several times faster than either half.
        if device.type not in ("cuda", "meta") or saved not in (torch.bfloat16, torch.float16):
            return torch.float32
        return torch.float16 if old else saved

    def load_network(self, device: str | None = None, dtype: str | None = None) -> Any:
        assert self.files
        place = pick_device(device)
        precision = self.dtype(dtype, place)
        if self.name.endswith(_RANDOM):
            return self._untrained(dtype=precision).to(place)
        # With no device named, accelerate spreads a model that one GPU cannot hold.
        spread = place.type == "cuda" and device in (None, "auto", "gpu")
        where = {"device_map": self._spreading(precision) if spread else place}
        with loading(self.name):
            for files in self._parts:
                files.fetch_weights()
            network, report = self._kind.from_pretrained(
                self.files.folder,
                config=deepcopy(self.config),
                dtype=precision,
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
                **where | self.arguments,
            )
            if missing := sorted(report["missing_keys"]):
                raise UserError(
                    f"{self.name} lacks weights that a causal language model needs, such as "
                    f"{missing[0]}. Use a checkpoint that was saved with its language-model head."
                )
            if self.adapter:
                network = _adapted(network, self.adapter, self.vocabulary)
                self.vocabulary = network.config.get_text_config().vocab_size
            _take_over_weights(network, self.name)
        if self._revision_now() != self.revision:
            raise UserError(f"The files of {self.name} changed after it was opened. Run again.")
        if spread and {"cpu", "disk"} & set(getattr(network, "hf_device_map", {}).values()):
            announce(
                f"{self.name} does not fit the GPUs here, so every pass will copy weights to "
                "them, which is many times slower. Use more GPUs, or a smaller model."
            )
        network.name_or_path = self.name  # for messages, in place of the cache's folder
        return network.eval()

    def _untrained(self, **options: Any) -> Any:
        with loading(self.name), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return self._kind.from_config(
                deepcopy(self.config), trust_remote_code=self.trust_remote_code, **options
            ).eval()

    @property
    def _parts(self) -> list[Files]:
        return [files for files in (self.files, self.adapter) if files]

    @property
    def _kind(self) -> Any:
        """A model that also takes images is loaded whole, and given text alone."""
        kind = type(self.config)
        causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        if not causal and kind in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return transformers.AutoModelForImageTextToText
        return transformers.AutoModelForCausalLM  # an unknown kind has its own code, or is refused

    def _revision_now(self) -> str | None:
        revisions = [files.revision() for files in self._parts]
        if self.name.endswith(_RANDOM):
            return f"random-{digest(revisions).hex()[:33]}"
        return digest(revisions).hex()[:40] if self.adapter else next(iter(revisions), None)

    def _spreading(self, dtype: torch.dtype) -> str:
        # accelerate asks the driver, to which all that torch has ever used still looks taken.
        gc.collect()
        torch.cuda.empty_cache()
        weights = self.parameters * dtype.itemsize
        return "cuda:0" if weights < 0.7 * free_bytes(torch.device("cuda:0")) else "auto"


def open_checkpoint(
    name: str,
    trust_remote_code: bool = False,
    model_options: Mapping[str, Any] | None = None,
    tokenizer: Any = None,
    update: bool = False,
) -> Checkpoint:
    """With `update`, the hub's present commit is downloaded whole."""
    with loading(name):
        files, adapter = find_files(name.removesuffix(_RANDOM), update), None
        if settings := files.adapter:
            files, adapter = _base(name, settings, update), files
        trust = {"trust_remote_code": trust_remote_code}
        config = AutoConfig.from_pretrained(files.folder, **trust)
        config.name_or_path = files.source  # by which transformers picks some tokenizers
        if config.is_encoder_decoder:
            raise UserError(f"{name} is an encoder-decoder ({config.model_type}), not causal.")
        _refuse_classifier(name, *config.architectures or ())
        arguments = override(config, model_options or {})
        if not (other := tokenizer is not None):
            home = adapter if adapter and adapter.has_tokenizer else files
            tokenizer = AutoTokenizer.from_pretrained(home.folder, config=config, **trust)
        check_tokenizer(name, tokenizer)
        options = dict(model_options or {})
        return Checkpoint(
            name, config, tokenizer, files, adapter, trust_remote_code, options, arguments, other
        )


def check_tokenizer(name: str, tokenizer: Any) -> None:
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise UserError(f"{name} needs `tokenizer=`, as AutoTokenizer.from_pretrained gives it.")
    if not tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise UserError(f"{name} has no tokenizer files. Save its tokenizer beside the weights.")


def _refuse_classifier(name: str, *kinds: Any) -> None:
    """With tied embeddings it would load as a language model, and lack no weight."""
    if found := [kind for kind in kinds if _CLASSIFIER.search(kind or "")]:
        raise UserError(
            f"{name} is a classifier ({found[0]}), which was not trained to continue text. "
            "Use a causal language model, such as the one that it was made from."
        )


def check_adapter(name: str, settings: Mapping[str, Any]) -> None:
    trained_on = (settings.get("auto_mapping") or {}).get("base_model_class")
    _refuse_classifier(name, settings.get("task_type"), trained_on)
    if settings.get("num_virtual_tokens") or settings.get("alora_invocation_tokens"):
        raise UserError(
            f"The adapter {name} ({settings.get('peft_type')}) acts on the prompt, which is not "
            "supported. Use an adapter that changes the weights, such as LoRA."
        )


def _base(name: str, settings: dict[str, Any], update: bool) -> Files:
    check_adapter(name, settings)
    base, revision = settings.get("base_model_name_or_path"), settings.get("revision")
    advice = "Its adapter_config.json must name the base model, as base_model_name_or_path."
    if not base:
        raise UserError(f"The adapter {name} has no base. {advice}")
    try:
        with loading(base):
            return find_files(f"{base}@{revision}" if revision else base, update)
    except UserError as error:
        raise UserError(f"The adapter {name} needs its base. {error} {advice}") from None


def _adapted(network: Any, adapter: Files, vocabulary: int) -> Any:
    """The adapter is not merged in: in half precision, that would round its changes away."""
    try:
        from peft import PeftModel, load_peft_weights
    except ImportError:
        raise UserError(f"The adapter {adapter.source} needs PEFT: pip install peft.") from None
    # Training may have padded the embeddings past the tokenizer's length, or cut them to it.
    ends = network.get_input_embeddings(), network.get_output_embeddings()
    paths = "|".join(re.escape(path) for path, module in network.named_modules() if module in ends)
    by_token = rf"\.({paths})\.((base_layer\.|lora_B\.)?weight|lora_embedding_A)$"
    for key, saved in load_peft_weights(str(adapter.folder), device="cpu").items():
        if re.search(by_token, key):
            vocabulary = saved.shape[key.endswith("_A")]
    if vocabulary != network.get_input_embeddings().weight.shape[0]:
        with torch.random.fork_rng(devices=[]):  # alike at every load, if it saved no rows
            torch.manual_seed(0)
            network.resize_token_embeddings(vocabulary, mean_resizing=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*missing adapter keys")
        return PeftModel.from_pretrained(network, adapter.folder).get_base_model()


def _take_over_weights(network: Any, name: str) -> None:
    """Weights on a CPU may be mapped from their files, and would change with them."""
    for path, tensor in chain(network.named_parameters(), network.named_buffers()):
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_meta:
            continue  # quantised or offloaded
        if tensor.is_cpu:
            tensor.data = tensor.data.clone()
        plain = str(tensor.dtype).removeprefix("torch.") in _DTYPES
        if plain and tensor.numel() and tensor.amax().isnan():
            raise UserError(
                f"{name} has weights that are not numbers (NaN), in {path}. Its training "
                "diverged or its files are damaged: use another checkpoint."
            )


def _plainly(value: Any) -> Any:
    return value.to_dict() if hasattr(value, "to_dict") else str(value)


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
        return GATED
    if isinstance(error, HFValidationError):
        return "it is neither a folder here nor an id on the hub. Check the name."
    if isinstance(error, SafetensorError | EOFError | UnpicklingError) or "PytorchStream" in text:
        return "its weights are cut short or damaged. Copy or download them again."
    return (text.strip().splitlines() or [type(error).__name__])[0][:300]
