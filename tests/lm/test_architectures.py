import re

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm.kernel import packed
from icl_utils.lm.kernel.precision import InFloat32, float32_logits
from tests.tiny_models import ARCHITECTURES

DEMONSTRATION = (
    "Review: a good film\nSentiment: positive\n\nReview: bad plot, 2017\nSentiment: negative\n\n"
)
QUERIES = ["the worst", "the year of the good film, and of a plot that is worse", "a", "the worst"]
PROMPTS = [f"{DEMONSTRATION * n}Review: {q}\nSentiment:" for n in (2, 0, 1) for q in QUERIES]
CACHED = [name for name, (_, _, path) in ARCHITECTURES.items() if path == "cache"]
LABELS = [" positive", " negative\n", " org:founded", " org:founded_by", " 1", " 17"]


@pytest.fixture(scope="module")
def pair(architecture, tiny, plain, exact):
    style = ("pieces", "bytes")[list(ARCHITECTURES).index(architecture[0]) % 2]
    folder = tiny(architecture[0], style)
    lm = exact(folder)
    assert lm.describe()["path"] == architecture[1]
    lm._backend.engine.pass_size = 24  # so that prompts are fed in several chunks
    return lm, plain(folder)


def test_score_and_choose_equal_plain_passes(pair):
    lm, reference = pair
    expected = np.array([reference.score(prompt, LABELS) for prompt in PROMPTS])
    np.testing.assert_allclose(lm.score(PROMPTS, LABELS), expected, atol=1e-3)
    assert lm.choose(PROMPTS, LABELS).tolist() == expected.argmax(1).tolist()
    np.testing.assert_allclose(lm.score(PROMPTS[:1], LABELS), expected[:1], atol=1e-3)


def test_generate_equals_plain_passes(pair):
    lm, reference = pair
    assert lm.generate(PROMPTS, 6) == [reference.greedy(prompt, 6) for prompt in PROMPTS]


@pytest.mark.parametrize("name", CACHED)
def test_slower_paths_run_the_demonstration_once(name, tiny, exact):
    lm = exact(tiny(name))
    prompts = [f"{DEMONSTRATION * 4}Review: {n}\nSentiment:" for n in range(8)]
    lm.score(prompts, [" positive", " negative"])
    assert lm.usage.computed_tokens < 2 * lm.count_tokens(prompts)[0]


def test_a_slower_path_is_announced_once_with_its_cost_and_recorded(tiny, exact, capsys):
    exact(tiny("bloom"))
    assert re.search("slower `cache` path.*times the work", capsys.readouterr().err)
    lm = exact(tiny("dynamic_rope"))
    assert "slower" not in capsys.readouterr().err
    for prompt in PROMPTS[:2]:
        lm.score([prompt], LABELS[:1])
    assert capsys.readouterr().err.count("slower `plain` path, past 32 tokens") == 1
    assert lm.describe()["path"] == "plain+tree"


def test_half_precision_keeps_the_path(architecture, tiny):
    name, path = architecture
    assert load_model(tiny(name), dtype="bfloat16").describe()["path"] == path


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("bias", [False, True])
def test_logits_are_not_rounded_to_half_precision(dtype, bias):
    torch.manual_seed(0)
    head, hidden = torch.nn.Linear(64, 300, bias, dtype=dtype), torch.randn(1, 9, 64) * 100
    with torch.inference_mode():
        rounded = head(hidden := hidden.to(dtype))
        found = float32_logits(head, (hidden,), rounded)
        expected = head.float()(hidden.float())
    assert (found - expected).abs().max() < (rounded - expected).abs().max() / 200


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_huge_attention_scores_keep_the_fast_path(dtype, tiny):
    """Qwen2.5's key biases make products that overflow float16 in eager attention."""
    network = AutoModelForCausalLM.from_pretrained(folder := tiny("qwen2"))
    attention = network.model.layers[0].self_attn
    attention.k_proj.bias.data[3::8] = attention.q_proj.bias.data[3::8] = 300
    network.save_pretrained(folder)
    assert load_model(folder, dtype=dtype).describe()["path"] == "tree"


def test_a_network_that_cannot_run_in_float32_is_checked_in_its_own_dtype(
    llama, monkeypatch, break_mask
):
    monkeypatch.setattr(InFloat32, "__torch_dispatch__", None)
    assert load_model(llama, dtype="bfloat16").describe()["path"] == "tree"
    break_mask()
    assert load_model(llama, dtype="bfloat16").describe()["path"] == "cache"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_the_load_check_catches_a_fast_path_that_disagrees(dtype, llama, break_mask):
    assert load_model(llama, dtype=dtype).describe()["path"] == "tree"
    break_mask()
    assert load_model(llama, dtype=dtype).describe()["path"] == "cache"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_encoder_is_refused_by_name(tiny, dtype):
    with pytest.raises(UserError, match=r"BertLMHeadModel.*causal"):
        load_model(tiny("bert"), dtype=dtype)


def test_running_out_of_memory_shrinks_the_batch(llama, exact, monkeypatch):
    expected = exact(llama).score(PROMPTS, LABELS)
    lm, real, room = exact(llama), packed.PackedEngine.attention, 40

    def cramped(engine, query, *rest):
        if query.shape[2] > room:
            raise torch.OutOfMemoryError
        return real(engine, query, *rest)

    monkeypatch.setattr(packed.PackedEngine, "attention", cramped)
    np.testing.assert_allclose(lm.score(PROMPTS, LABELS), expected, atol=1e-3)
    room = 0
    with pytest.raises(UserError, match="out of memory"):
        lm.score(PROMPTS, LABELS)
