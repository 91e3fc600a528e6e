"""What a GPU waits for, counted on any device: passes, and torch operations in a pass."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from icl_utils import WAIT_SETTINGS
from icl_utils.lm.base import Job
from icl_utils.lm.kernel import cpu, memory, threads
from icl_utils.lm.kernel.tree import Request

LABELS = [[5], [6]]


def reviews(seed, count):
    """As long as SST-2's, with their template: 31 tokens on average."""
    random = np.random.default_rng(seed)
    return [[3, 4, *random.integers(7, 300, random.integers(9, 50))] for _ in range(count)]


def prompts(demonstrations, lengths, queries=1):
    return [
        np.concatenate([*reviews(seed, length), query])
        for seed in range(demonstrations)
        for length in lengths
        for query in reviews([seed, 1], queries)
    ]


def passes(lm, call, *arguments, **options):
    before = lm.usage.passes
    lm._backend.engine.forget()
    call(*arguments, **options)
    return lm.usage.passes - before


@pytest.fixture(scope="module")
def lm(tiny, exact):
    lm = exact(tiny(num_hidden_layers=1, max_position_embeddings=4096))
    lm._backend.engine.pass_size, lm._backend._eos = 4096, set()
    return lm


def test_prompts_with_demonstrations_of_their_own_share_passes(lm):
    assert 50 <= passes(lm, lm.generate, prompts(100, [40]), 20) <= 120
    assert 32 <= passes(lm, lm.score, prompts(128, [32]), LABELS) <= 40
    assert 9 <= passes(lm, lm.score, prompts(32, [1, 2, 4, 8, 16, 32]), LABELS) <= 15


def test_a_wave_takes_at_most_half_of_the_free_memory(lm, monkeypatch):
    asked, engine = prompts(12, [8]), lm._backend.engine
    expected = lm.generate(asked, 3)
    engine.forget()
    monkeypatch.setattr(memory, "free_bytes", lambda device: 2000 * engine.slot_bytes.total())
    waves = list(engine.waves([Request(ids) for ids in asked], Job("generate", 3)))
    assert len(waves) > 3
    assert all(sum(map(len, asked[wave])) <= 1000 for wave in waves)
    assert lm.generate(asked, 3) == expected


@pytest.mark.parametrize(("gib", "size"), [(2, 4096), (30, 8192), (120, 16384)])
def test_a_pass_on_a_gpu_grows_with_its_free_memory(gib, size, monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: gib * 2**30)
    assert memory.pass_size(torch.device("cuda")) == size


@pytest.mark.parametrize("name", ["lfm2", "llama4", "qwen3_5", "qwen3_next", "mamba"])
def test_the_cache_path_batches_its_branches(name, tiny, exact):
    """One branch at a time takes a pass for each query and step, or, in Mamba, for each token."""
    lm, asked = exact(tiny(name)), prompts(1, [4], 100)
    lm._backend.engine.pass_size, lm._backend._eos = 4096, set()
    singly = 3100 if lm._backend.engine.token_by_token else 100
    assert passes(lm, lm.score, asked, LABELS) <= singly / 10
    assert passes(lm, lm.generate, asked, 20) <= (singly + 1900) / 10


def test_the_cache_path_feeds_a_long_branch_once(tiny, exact):
    lm, asked = exact(tiny("lfm2")), prompts(4, [8])
    lm.choose(asked, [[5, n, 7, m, 9] for n in range(3, 6) for m in range(3, 6)])
    assert lm.usage.computed_tokens < 1.5 * sum(map(len, asked))


class Counted(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.operations += 1
        return func(*args, **kwargs or {})


@pytest.mark.parametrize("demonstrations", [1, 20])
def test_a_decoding_step_takes_under_2000_operations_on_28_layers(demonstrations, tiny, exact):
    asked, steps = prompts(demonstrations, [60], 100 if demonstrations == 1 else 1), []
    for layers in (1, 2):
        lm = exact(tiny("qwen2", num_hidden_layers=layers, max_position_embeddings=4096))
        lm._backend.engine.pass_size, lm._backend._eos = 4096, set()
        for tokens in (2, 3):
            lm._backend.engine.forget()
            with Counted() as counted:
                lm.generate(asked, tokens)
            steps.append(counted.operations)
    one, two = np.diff(steps)[::2]
    assert 1000 < one + 27 * (two - one) < 2000


CROWDED = """
import os, time, torch
from icl_utils.lm.kernel import threads

def until(holds):
    while not holds(len(os.listdir("/proc/self/task"))):
        time.sleep(0.01)

torch.set_num_threads(2)
threads._seconds_waited = lambda: 0
threads.spin_only_on_free_cores()
usual = len(os.listdir("/proc/self/task"))
threads._seconds_waited = time.monotonic
until(lambda count: count > usual + len(os.sched_getaffinity(0)))
threads._seconds_waited = lambda: 0
until(lambda count: count <= usual)
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="needs Linux's schedstat")
def test_there_are_more_threads_than_cores_for_as_long_as_the_cores_are_shared():
    clean = {name: value for name, value in os.environ.items() if name not in WAIT_SETTINGS}
    assert subprocess.run([sys.executable, "-c", CROWDED], env=clean, timeout=120).returncode == 0
    assert threads._seconds_waited() > 0


@pytest.mark.parametrize(("given", "policy"), [({}, "passive"), ({"GOMP_SPINCOUNT": "9"}, "None")])
def test_elsewhere_idle_threads_sleep_unless_the_user_says_otherwise(given, policy):
    code = "import os, sys; os.path.exists = lambda path: False; import icl_utils; "
    code += "print(os.getenv('OMP_WAIT_POLICY'), 'torch' in sys.modules)"
    clean = {name: value for name, value in os.environ.items() if name not in WAIT_SETTINGS}
    found = subprocess.check_output([sys.executable, "-c", code], env=clean | given, text=True)
    assert found.split() == [policy, "False"]


@pytest.mark.skipif(not cpu.HAS_ONEDNN, reason="needs oneDNN on x86")
@pytest.mark.parametrize("only_avx2", [False, True])
@pytest.mark.parametrize("count", [1, 200])
def test_either_library_gives_the_product(only_avx2, count, monkeypatch):
    monkeypatch.setattr(cpu, "_ONLY_AVX2", only_avx2)
    torch.manual_seed(0)
    rows, weight, bias = torch.randn(1, count, 16), torch.randn(8, 16), torch.randn(8)
    expected = (rows.double() @ weight.double().T + bias).float()
    torch.testing.assert_close(cpu.product(rows, weight, bias), expected)


@pytest.mark.skipif(not cpu.HAS_ONEDNN, reason="needs oneDNN on x86")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_widened_layer_differs_from_torchs_own_only_by_rounding(dtype, monkeypatch):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.Linear(32, 8)).to(dtype)
    network.get_output_embeddings, rows = lambda: network[1], torch.randn(1, 20, 64).to(dtype)
    monkeypatch.setattr(cpu, "_emulated", lambda _: True)
    with torch.inference_mode():
        expected = network[0](rows)
        cpu.tune(network)
        torch.testing.assert_close(network[0](rows), expected)
    assert [type(layer) is torch.nn.Linear for layer in network] == [False, True]
