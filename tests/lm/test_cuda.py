"""The fused half-precision kernels. The other tests check float32 on whatever device there is."""

import numpy as np
import pytest
import torch

from icl_utils import load_model

if not torch.cuda.is_available():
    __test__ = False  # there is nothing to skip to: no CI machine has a GPU


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["llama", "mistral", "gemma2", "gpt2"])
def test_half_precision_is_as_close_as_a_plain_pass(name, dtype, tiny, plain):
    folder = tiny(name)
    random = np.random.default_rng(0)
    demonstration = random.integers(3, 300, 300).tolist()
    prompts = [demonstration + random.integers(3, 300, n).tolist() for n in range(1, 30)]
    labels = [[5], [6, 7], [6, 8, 9]]
    reference = plain(folder)
    exact = np.array([reference.score(prompt, labels) for prompt in prompts])
    reference.network.to(getattr(torch, dtype))
    rounded = np.array([reference.score(prompt, labels) for prompt in prompts])
    lm = load_model(folder, dtype=dtype)
    assert lm.describe()["path"] == "tree"
    assert np.abs(lm.score(prompts, labels) - exact).mean() < 2 * np.abs(rounded - exact).mean()


def test_the_shared_prefix_runs_in_the_flash_kernel(llama):
    lm = load_model(llama, dtype="float16")
    lm._backend.engine.pass_size = 256
    with torch.profiler.profile() as profile:
        lm.score([[5] * 500 + [n] for n in range(3, 9)], [[6]])
    assert "aten::_scaled_dot_product_flash_attention" in {event.name for event in profile.events()}


def test_a_real_lack_of_memory_shrinks_the_batch(tiny):
    lm = load_model(tiny(intermediate_size=65536), dtype="float32")
    prompts = np.random.default_rng(0).integers(3, 300, (64, 100))
    expected, passes = lm.score(prompts, [[5]]), lm.usage.passes
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e9 / torch.cuda.mem_get_info()[1])
    try:
        np.testing.assert_allclose(lm.score(prompts, [[5]]), expected, atol=1e-3)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert lm.usage.passes > 2 * passes
