"""Tiny random networks of many architectures, and the plain forward pass to hold them to."""

import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from icl_utils import load_model

CORPUS = [
    "Review: a good film, and a bad plot\nSentiment: positive\n\n",
    "Review: the worst of the year 2017\nSentiment: negative\n\n",
    "org:founded org:founded_by card_arrival card_linking 1 17 170 café\n",
] * 20
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 512,
    "initializer_range": 0.3,  # large, so that a wrong mask shows
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 8}
LAYERED = {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 1}
LINEAR = {
    "layer_types": ["linear_attention", "full_attention"],
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.3}
# name: model type, configuration, the path that the kernel must take
ARCHITECTURES = {
    "llama": ("llama", GROUPED, "tree"),
    "qwen2": ("qwen2", GROUPED, "tree"),
    "gpt2": ("gpt2", SMALL | {"n_head": 4, "n_positions": 512}, "tree"),
    "gpt_neox": ("gpt_neox", SIZES, "tree"),
    "mistral": ("mistral", GROUPED | {"sliding_window": 8}, "tree"),
    "gemma2": ("gemma2", GROUPED | LAYERED | {"attn_logit_softcapping": 1.0}, "tree"),
    "gemma3": ("gemma3_text", GROUPED | LAYERED, "tree"),
    "dynamic_rope": (
        "llama",
        GROUPED
        | {
            "max_position_embeddings": 32,
            "rope_parameters": {"rope_type": "dynamic", "factor": 16.0, "rope_theta": 1e4},
        },
        "tree",
    ),
    "gpt_oss": ("gpt_oss", GROUPED | LAYERED | EXPERTS, "tree"),
    "gpt_neo": (
        "gpt_neo",
        GROUPED | {"attention_types": [[["global", "local"], 1]], "window_size": 8},
        "cache",
    ),
    "lfm2": ("lfm2", GROUPED | {"layer_types": ["conv", "full_attention"]}, "cache"),
    "llama4": (
        "llama4_text",
        GROUPED
        | EXPERTS
        | {"intermediate_size_mlp": 48, "attention_chunk_size": 16, "no_rope_layers": [1, 0]},
        "cache",
    ),
    "qwen3_5": ("qwen3_5_text", GROUPED | LINEAR, "cache"),
    "qwen3_next": ("qwen3_next", GROUPED | LINEAR | {"mlp_only_layers": [0, 1]}, "cache"),
    "bloom": ("bloom", SMALL | {"n_head": 4}, "cache"),
    "mamba": ("mamba", SMALL | {"state_size": 4}, "cache"),
    "rwkv": ("rwkv", {"hidden_size": 32, "num_hidden_layers": 2}, "cache"),
}


def train_tokenizer(style):
    if style == "bytes":
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:  # as LLaMA 2's: a start token, a dummy first space, and merges across words
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
        tokenizer.decoder = decoders.Metaspace(prepend_scheme="first", split=False)
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", 1)]
        )
        alphabet = [chr(code) for code in range(33, 127)]
    trainer = trainers.BpeTrainer(
        vocab_size=len(alphabet) + 60,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", unk_token="<unk>"
    )


class Plain:
    """The independent answer: every pair tokenised whole and run alone, in float32 on the CPU."""

    def __init__(self, name):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.network = transformers.AutoModelForCausalLM.from_pretrained(
            name, dtype=torch.float32, attn_implementation="eager"
        ).eval()

    def ids(self, text):
        return self.tokenizer(text)["input_ids"] if isinstance(text, str) else list(text)

    @torch.inference_mode()
    def logprobs(self, ids):
        if "dynamic" in str(getattr(self.network.config, "rope_parameters", "")):
            self.network(torch.tensor([[0]]))  # forget the last text's length
        return self.network(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)

    def split(self, prompt, candidates):
        own, whole = self.ids(prompt), [self.ids(prompt + c) for c in candidates]
        boundary = len(own)
        while any(ids[:boundary] != own[:boundary] for ids in whole):
            boundary -= 1
        return boundary, whole

    def score(self, prompt, candidates):
        boundary, whole = self.split(prompt, candidates)
        return np.array(
            [
                self.logprobs(ids)[range(boundary - 1, len(ids) - 1), ids[boundary:]].sum().item()
                for ids in whole
            ]
        )

    def greedy(self, prompt, count):
        ids = self.ids(prompt)
        start = len(self.tokenizer.decode(ids, skip_special_tokens=True))
        for _ in range(count):
            ids = [*ids, int(self.logprobs(ids)[-1].argmax())]
            if ids[-1] == self.tokenizer.eos_token_id:
                break
        return self.tokenizer.decode(ids, skip_special_tokens=True)[start:]


@pytest.fixture
def break_mask(monkeypatch):
    """After this is called, the fast path lets a token see the other branches."""
    return lambda: monkeypatch.setattr(
        "icl_utils.lm.kernel.layout.as_bias",
        lambda visible, dtype: torch.zeros_like(visible, dtype=dtype),
    )


@pytest.fixture(scope="session")
def plain():
    return Plain


@pytest.fixture(scope="session")
def tokenizers_by_style():
    return {style: train_tokenizer(style) for style in ("bytes", "pieces")}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, tokenizers_by_style):
    """Save a tiny random model, and give its folder."""

    def save(architecture="llama", style="bytes", seed=0, **changes):
        folder = tmp_path_factory.mktemp(architecture)
        kind, settings, _ = ARCHITECTURES.get(architecture, (architecture, GROUPED, None))
        tokenizer = tokenizers_by_style[style]
        special = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
        config = transformers.AutoConfig.for_model(
            kind, vocab_size=len(tokenizer), **special, **(settings | changes)
        )
        torch.manual_seed(seed)
        network = transformers.AutoModelForCausalLM.from_config(config)
        if kind == "rwkv":  # it starts with some matrices at zero, and would ignore its past
            for weight in (p for p in network.parameters() if p.ndim == 2):
                torch.nn.init.normal_(weight, std=0.3)
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return save


@pytest.fixture(scope="session")
def llama(tiny):
    return tiny()


@pytest.fixture(scope="module", params=ARCHITECTURES)
def architecture(request):
    return request.param, ARCHITECTURES[request.param][2]


@pytest.fixture(scope="session")
def exact():
    """Load in float32 on the best device here, so that a GPU checks its own kernels."""
    return lambda name, **options: load_model(name, dtype="float32", **options)
