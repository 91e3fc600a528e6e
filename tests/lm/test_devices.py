"""Devices that cannot do what is asked, with stand-ins for `torch.cuda` and NVIDIA's driver."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks import speed
from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm import NoDevice, devices, load_encoder
from icl_utils.lm.checkpoint import open_checkpoint
from icl_utils.lm.devices import pick_device
from icl_utils.lm.kernel import packed, selection
from icl_utils.runner import Chapter, sizing
from icl_utils.runner.presets import Execution
from tests.virtual_device import pretend_card, virtual_device

VERSION = torch.__version__.partition("+")[0]
PROMPTS = [[5] * 60 + [n] for n in range(6, 9)]


def install(build):
    index = f"https://download.pytorch.org/whl/{build}"
    return f"pip install torch=={VERSION}+{build} --index-url {index}"


@pytest.fixture
def driver(monkeypatch):
    """Say what nvidia-smi lists, and torch's CUDA, on a machine where torch finds no GPU."""

    def pretend(listed, cuda=None):
        def ask(command, **_):
            if not listed:
                raise FileNotFoundError(command[0])
            return listed + "\n"

        monkeypatch.setattr(subprocess, "check_output", ask)
        monkeypatch.setattr(torch.version, "cuda", cuda)

    for backend in (torch.cuda, torch.mps):
        monkeypatch.setattr(backend, "is_available", lambda: False)
    devices._announce_unused_card.cache_clear()
    return pretend


@pytest.mark.parametrize(
    ("listed", "cuda", "words"),
    [
        ("NVIDIA L4, 580.65.06, 8.9", None, ["L4: it has no CUDA", install("cu130")]),
        ("Tesla V100, 580.65.06, 7.0", None, [install("cu126")]),
        ("NVIDIA A100, 550.54.15, 8.0", "13.0", ["driver 580, not 550.54.15", install("cu126")]),
        ("NVIDIA B200, 570.86.10, 10.0", "13.0", ["Update the driver to 580", install("cu130")]),
        ("Tesla T4, 515.48.07, 7.5", "12.6", ["Update the driver to 525", install("cu126")]),
        ("NVIDIA A100, 580.65.06, 8.0", "13.0", ["CUDA_VISIBLE_DEVICES"]),
        ("No devices were found", "13.0", ["finds no GPU"]),
        (None, None, ["finds no GPU"]),
    ],
)
def test_a_gpu_that_torch_cannot_use_stops_with_the_cure(listed, cuda, words, driver):
    driver(listed, cuda)
    for device in ("gpu", "cuda", "cuda:0"):
        with pytest.raises(NoDevice) as error:
            pick_device(device)
        assert all(word in str(error.value) for word in [*words, "-p device cpu"])
    assert pick_device("cpu").type == "cpu"


def test_with_no_device_named_an_unused_card_is_announced_once(driver, capsys):
    driver("NVIDIA L4, 580.65.06, 8.9")
    assert pick_device(None).type == pick_device("auto").type == "cpu"
    assert capsys.readouterr().err.count(install("cu130")) == 1


def test_a_chapter_stops_once_and_runs_when_told_the_cpu(driver, tiny, tmp_path, monkeypatch):
    def run(device):
        values = {"models": names, "datasets": ["sample-news"], "device": device}
        values["out_dir"] = str(tmp_path)
        types = {name: type(value) for name, value in values.items()}
        used = []

        @Chapter("mine", values | {"__annotations__": types}).experiment(repeats=1)
        def where(run, repeat):
            used.append(run.lm.describe()["device"])

        return used

    names = [tiny(), tiny()]
    driver("NVIDIA L4, 580.65.06, 8.9")
    with pytest.raises(NoDevice, match=r"^torch .* cannot use the NVIDIA L4"):
        run("gpu")
    assert run("cpu") == ["cpu", "cpu"]
    monkeypatch.setattr(sizing, "count", lambda *_: {"models": [{"seconds": None}]})
    with pytest.raises(NoDevice):
        sizing._seconds([Execution("mine", Path(), {"device": "gpu"})])


def test_a_card_that_the_build_has_dropped_is_refused(monkeypatch, llama):
    pretend_card(monkeypatch, "V100")
    for device in (None, "gpu", "cuda:0"):
        with pytest.raises(NoDevice, match="no code for the V100") as error:
            load_model(llama, device)
        assert install("cu126") in str(error.value)
    assert load_model(llama, "cpu").describe()["device"] == "cpu"
    assert load_encoder(llama).device.type == "cpu"
    with pytest.raises(NoDevice):
        load_encoder(llama, "cuda")


@pytest.mark.parametrize(
    ("card", "built"), [("L4", ["sm_86"]), ("H100", ["compute_80"]), ("H100", ["gfx942"])]
)
def test_a_card_runs_the_code_of_an_earlier_one(card, built, monkeypatch):
    pretend_card(monkeypatch, card)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)
    assert pick_device("gpu").type == "cuda"
    with pytest.raises(NoDevice, match="Use one of: cuda:0"):
        pick_device("cuda:1")


def test_a_gpu_keeps_the_checkpoints_own_dtype_if_it_has_it(tiny, plain, monkeypatch):
    cuda = torch.device("cuda")
    pretend_card(monkeypatch, "A100")
    for saved in (torch.float32, torch.float16, torch.bfloat16):
        plain(tiny()).network.to(saved).save_pretrained(folder := tiny())
        checkpoint = open_checkpoint(folder)
        assert checkpoint.dtype(None, cuda) == saved
        assert checkpoint.dtype(None, torch.device("cpu")) == torch.float32
    pretend_card(monkeypatch, "T4")
    assert checkpoint.dtype(None, cuda) == torch.float16
    with pytest.raises(UserError, match="T4 has no bfloat16"):
        load_model(folder, dtype="bfloat16")


def test_weights_that_are_left_in_main_memory_are_announced(llama, monkeypatch, capsys):
    placed = {"model": 0, "lm_head": "cpu"}
    monkeypatch.setattr("transformers.LlamaForCausalLM.hf_device_map", placed, raising=False)
    with virtual_device(1):
        load_model(llama)
    assert "does not fit the GPUs here" in capsys.readouterr().err


@pytest.mark.parametrize("where", [(packed, "Layout"), (selection, "InFloat32")])
@pytest.mark.parametrize(
    "error",
    [
        torch.AcceleratorError("CUDA error: an illegal memory access was encountered"),
        RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx`"),
    ],
)
def test_a_cuda_error_in_the_probe_is_not_taken_for_an_unsuited_path(
    error, where, llama, monkeypatch
):
    def fail(*_):
        raise error

    monkeypatch.setattr(*where, fail)
    with pytest.raises(NoDevice, match=r"The GPU failed .* CUDA error"):
        load_model(llama, "cpu", "bfloat16")


def test_running_out_of_memory_is_known_by_the_words_of_mps(llama, exact, monkeypatch):
    lm, real = exact(llama), packed.PackedEngine.attention
    expected, room = exact(llama).score(PROMPTS, [[5]]), 20
    message = "MPS backend out of memory (MPS allocated: 8.23 GiB, max allowed: 8.00 GiB)"

    def cramped(engine, query, *rest):
        if query.shape[2] > room:
            raise RuntimeError(message)
        return real(engine, query, *rest)

    monkeypatch.setattr(packed.PackedEngine, "attention", cramped)
    np.testing.assert_allclose(lm.score(PROMPTS, [[5]]), expected, atol=1e-3)
    room = 0
    with pytest.raises(RuntimeError, match="MPS"):
        exact(llama)
    message = "another fault"
    with pytest.raises(RuntimeError, match=message):
        lm.score(PROMPTS, [[5]])


def test_few_logits_a_pass_give_the_same_scores(llama, plain, exact, monkeypatch):
    monkeypatch.setattr(packed, "MOST_READ", 2)
    lm, reference, labels = exact(llama), plain(llama), [[5, 6, 7], [5, 8, 9, 3], [4]]
    expected = [reference.score(prompt, labels) for prompt in PROMPTS]
    np.testing.assert_allclose(lm.score(PROMPTS, labels), expected, atol=1e-3)
    assert lm.usage.passes == 2 + 2 + 5  # 3, 3 and 9 rows are read


@pytest.mark.parametrize("allowed", ["high", "medium"])
def test_float32_is_exact_whatever_the_process_allows(allowed, llama, exact):
    backends = torch.backends
    libraries = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
    lm, seen = exact(llama), set()
    lm._backend.network.model.register_forward_hook(
        lambda *_: seen.update(library.fp32_precision for library in libraries)
    )
    torch.set_float32_matmul_precision(allowed)
    try:
        lm.score(PROMPTS, [[5]])
        load_model(llama, dtype="bfloat16")
        assert (seen, torch.get_float32_matmul_precision()) == ({"ieee"}, allowed)
        assert backends.cuda.matmul.allow_tf32 and backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")


def test_vllm_is_installed_apart_from_the_other_peers(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(speed, "HERE", tmp_path / "benchmarks")
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command))
    (tmp_path / ".venv-vllm").mkdir()
    python = speed.install_peers("vllm")
    assert python == commands[1][0] == str(tmp_path / ".venv-vllm/bin/python")
    assert commands[1][-1].endswith("vllm.txt")
