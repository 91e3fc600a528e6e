"""Jobs at their real shapes, on the virtual device."""

import numpy as np
import pytest
import torch
import transformers

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm.counting import CountingModel
from icl_utils.lm.kernel import memory
from icl_utils.runner import cards, models
from scripts import rehearse
from tests.virtual_device import GIB, virtual_device

SMALL, MEDIUM, LARGE = rehearse.SHAPES
CONFIGURATIONS = {name: rehearse.configuration(name) for name in rehearse.SHAPES} | {
    "LLaMA-7B": transformers.LlamaConfig(max_position_embeddings=102_400),
    "LLaMA-2-70B": transformers.LlamaConfig(
        hidden_size=8192,
        intermediate_size=28_672,
        num_hidden_layers=80,
        num_attention_heads=64,
        num_key_value_heads=8,
    ),
    "wide": transformers.LlamaConfig(
        vocab_size=400,
        hidden_size=1024,
        intermediate_size=65_536,
        num_hidden_layers=2,
        max_position_embeddings=102_400,
    ),
    # As wide as the 2.8B model. Its scan takes a Python step for each token and layer.
    "Mamba": transformers.MambaConfig(hidden_size=2560, num_hidden_layers=2),
}


@pytest.fixture(scope="module")
def shape(tmp_path_factory, tokenizers_by_style):
    def save(name):
        folder = tmp_path_factory.mktemp("shape")
        CONFIGURATIONS[name].dtype = torch.bfloat16
        CONFIGURATIONS[name].save_pretrained(folder)
        tokenizers_by_style["bytes"].save_pretrained(folder)
        return str(folder)

    return save


@pytest.fixture(autouse=True)
def _no_resident_models(monkeypatch):
    monkeypatch.setattr(models, "_resident", {})
    monkeypatch.setattr(memory, "give_way", bool)


def prompts(shared, queries, each=20):
    random = np.random.default_rng(0)
    demonstration = random.integers(3, 300, shared)
    return [np.r_[demonstration, random.integers(3, 300, each)] for _ in range(queries)]


def passes(lm):
    """A list that gains the size of each pass."""
    engine = getattr(lm._backend, "_kernel", lm._backend).engine
    sizes, forward = [], engine._pass
    engine._pass = lambda tokens, *rest: sizes.append(len(tokens)) or forward(tokens, *rest)
    return sizes


def test_the_device_counts_live_bytes_and_runs_out():
    with virtual_device(1) as device:
        half = torch.empty(GIB // 8, device=torch.device("cuda"))
        view = half[::2]
        del half
        assert (device.live, view.is_cuda) == (GIB // 2, True)
        with pytest.raises(torch.OutOfMemoryError):
            torch.cat([view, view, view])
        del view
        assert (device.live, device.peak) == (0, GIB // 2)


def test_llama_7b_with_43000_tokens_fits_a_40_gb_card(shape):
    with virtual_device(39) as device:
        lm = load_model(shape("LLaMA-7B"))
        lm.generate(prompts(43_000, 50), 2)
    assert 33.6 < device.peak / GIB < 37
    assert not device.failures
    assert device.operations[torch.ops.aten._scaled_dot_product_flash_attention.default]


@pytest.mark.parametrize(
    ("preset", "card", "name"), [("gpu", "L4", LARGE), ("gpu-hour", "T4", SMALL)]
)
def test_a_presets_largest_model_keeps_whole_passes_on_the_least_card(preset, card, name, shape):
    for chapter in rehearse.CHAPTERS:
        assert [m for m in rehearse.preset_of(preset, chapter)["models"] if m in rehearse.SHAPES][
            -1
        ] == name
    asked = prompts(31_000, 200)
    with virtual_device(cards.CARDS[card].gib, card) as device:
        lm = load_model(shape(name), "gpu")
        sizes = passes(lm)
        lm.generate(asked, 2, temperature=1)
        lm.score(asked[:60], [[n, 5] for n in range(10)])
        assert lm.describe()["dtype"] == ("float16" if card == "T4" else "bfloat16")
    assert min(sizes[:8]) > 3500
    assert not device.failures


def test_many_demonstrations_and_their_logits_fit_beside_the_weights(shape):
    asked = list(np.random.default_rng(0).integers(3, 300, (1500, 12)))
    with virtual_device(6, "T4") as device:
        lm = load_model(shape(SMALL))
        lm.generate(asked, 1, temperature=1)
    assert not device.failures
    assert lm.usage.passes < 10


def test_a_pass_grows_back_and_too_long_a_prompt_is_named(shape):
    with virtual_device(1.5) as device:
        lm = load_model(shape("wide"))
        sizes = passes(lm)
        lm.score(prompts(3980, 1), [[5]])
        assert sizes == [4000, 2000, 1000, 1000, 1000, 1000]
        with pytest.raises(UserError, match="out of memory even for the smallest"):
            lm.score(prompts(100_000, 1), [[5]])
        device.size *= 2  # another program has left
        lm.score(prompts(3980, 1), [[5]])
    assert sizes[-1] == 4000


def test_an_idle_model_gives_way_before_a_pass_is_halved(shape, tmp_path):
    first, second = shape(SMALL), shape(SMALL)
    with virtual_device(11) as device:
        models.get(first, {}, tmp_path, {}).score(prompts(8000, 1), [[5]])
        lm = models.get(second, {}, tmp_path, {})
        sizes = passes(lm)
        lm.score(prompts(100, 1), [[5]])
        assert models.is_resident(first)
        lm.score(prompts(32_000, 1), [[5]])
    assert (models.is_resident(first), models.is_resident(second)) == (False, True)
    assert min(sizes[1:]) > 3500
    assert not device.failures


def test_an_idle_model_gives_way_to_a_lack_that_was_not_foreseen(shape, tmp_path, monkeypatch):
    first, second = shape(SMALL), shape(SMALL)
    with virtual_device(10) as device:
        models.get(first, {}, tmp_path, {})
        lm = models.get(second, {}, tmp_path, {})
        sizes, device.size = passes(lm), device.live + GIB // 10
        monkeypatch.setattr(memory, "free_bytes", lambda _: 5 * GIB)
        lm.score(prompts(3980, 1), [[5]])
    assert (sizes, device.failures, models.is_resident(first)) == ([4000, 4000], 1, False)


def test_what_torch_has_freed_is_free_when_a_model_is_placed(shape, tmp_path):
    with virtual_device(24) as device:
        for name in (MEDIUM, LARGE):
            models.get(shape(name), {"device": "gpu"}, tmp_path, {})
        assert device.reserved / GIB == pytest.approx(15.3, abs=0.4)
    assert device.placements == ["cuda:0", "cuda:0"]


def test_a_model_that_one_card_cannot_hold_is_spread(shape):
    with virtual_device(78) as device, pytest.raises(torch.OutOfMemoryError):  # there is no other
        load_model(shape("LLaMA-2-70B"), "gpu")
    assert device.placements == ["auto"]


@pytest.mark.parametrize(("name", "length"), [(SMALL, 11_000), ("Mamba", 300)])
def test_a_job_fits_the_memory_that_its_plan_names(name, length, shape, tmp_path):
    folder, asked = shape(name), prompts(length, 20, 3)
    counted = CountingModel(folder, tmp_path / "store", tmp_path, {"device": "gpu"})
    counted.score(asked, [[5]])
    planned = counted.on_a_card()
    with virtual_device(cards.peak_gib(planned)) as device:
        load_model(folder).score(asked, [[5]])
    assert device.peak > 0.9 * planned["bytes"]
    assert not device.failures
