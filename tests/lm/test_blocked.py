"""Attention by oneDNN's products, against a softmax in float64."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from icl_utils.lm.kernel import attention, blocked, cpu
from icl_utils.lm.kernel.precision import float32_logits

pytestmark = pytest.mark.skipif(not cpu.HAS_ONEDNN, reason="needs oneDNN on x86")
# A processor that cannot multiply bfloat16 never takes this path for it.
NATIVE = cpu.HAS_ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported()
ROUNDING = {torch.float32: 1e-4} | ({torch.bfloat16: 0.02} if NATIVE else {})


@pytest.fixture(scope="module", autouse=True)
def _on_any_processor_and_in_small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "MKL_LAGS", True)
        for name, value in {
            "_FEWEST_SCORES": 1,
            "_SCORES_A_THREAD": 1,
            "_FEWEST_TOKENS": 7,
        }.items():
            patch.setattr(blocked, name, value)
        yield


@given(
    rows=st.integers(1, 30),
    keys=st.integers(1, 30),
    group=st.integers(1, 3),
    shared=st.booleans(),
    causal=st.booleans(),
    offset=st.sampled_from([0, 12, -12, 36, -60, 200, -200]),
    dtype=st.sampled_from(list(ROUNDING)),
)
def test_it_is_a_softmax_however_large_the_scores(rows, keys, group, shared, causal, offset, dtype):
    torch.manual_seed(0)
    query = torch.randn(2, group, rows, 16)
    key, value = torch.randn(2, 2, 1 if shared else group, rows if causal else keys, 16)
    query[..., 0], key[..., 0] = 4, offset  # which adds `offset` to every score
    query, key, value = (x.to(dtype).expand(-1, group, -1, -1) for x in (query, key, value))
    scores = query.double() @ key.double().mT / 4
    if causal:
        scores += torch.ones(rows, rows).tril().log()

    found = attention.attend(query, key, value, 0.25, causal=causal)

    assert (found.values - scores.softmax(-1) @ value.double()).abs().max() < ROUNDING[dtype]
    assert (found.logsumexp - scores.logsumexp(-1)).abs().max() < ROUNDING[dtype]
    if abs(offset) in (0, 200):
        assert (blocked.attend(query, key, value, 0.25, causal) is None) == bool(offset)


@pytest.mark.parametrize("name", ["llama", "gpt2", "gpt_oss"])
def test_a_network_scores_as_in_a_plain_pass(name, tiny, exact, plain):
    folder, random = tiny(name), np.random.default_rng(0)
    demonstration = random.integers(3, 300, 150).tolist()
    prompts = [demonstration + random.integers(3, 300, n).tolist() for n in range(1, 9)]
    lm, reference, labels = exact(folder), plain(folder), [[5], [6, 7]]
    lm._backend.engine.pass_size = 64
    expected = [reference.score(prompt, labels) for prompt in prompts]
    np.testing.assert_allclose(lm.score(prompts, labels), expected, atol=1e-3)
    assert lm.describe()["path"] == "tree"


@pytest.mark.parametrize("bias", [False, True])
@torch.inference_mode()
def test_large_logits_of_a_bfloat16_layer_keep_their_decimals(bias, monkeypatch):
    monkeypatch.setattr(cpu, "MKL_LAGS", NATIVE)
    torch.manual_seed(0)
    head = torch.nn.Linear(64, 300, bias, dtype=torch.bfloat16)
    hidden = 80 * torch.randn(1, 5, 64, dtype=torch.bfloat16)
    found, rounded = float32_logits(head, (hidden,), head(hidden)), head(hidden)
    exact = head.double()(hidden.double())
    assert (found - exact).abs().max() < 2e-3 < 0.2 < (rounded - exact).abs().max()
