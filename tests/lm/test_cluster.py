import os
import signal

import numpy as np
import pytest
from distributed import Client, LocalCluster

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm.cluster import groups

random = np.random.default_rng(0)
INSTRUCTION = [4] * 40
DEMONSTRATIONS = [INSTRUCTION + random.integers(3, 300, 200).tolist() for _ in range(24)]
PROMPTS = [d + random.integers(3, 300, 9).tolist() for d in DEMONSTRATIONS for _ in range(8)]
LABELS = [[5], [6, 7], [6, 8, 9]]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    options["worker_dashboard_address"] = "127.0.0.1:0"
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def test_a_demonstration_stays_in_one_task():
    contexts = [np.array(prompt) for prompt in sorted(PROMPTS)]
    found = groups(contexts, 8)
    assert len(found) >= 6
    assert all(group.start % 8 == 0 for group in found)
    assert groups(contexts[:8], 8) == [slice(0, 8)]


def test_results_equal_one_process_even_when_a_worker_is_killed(client, llama, exact, tmp_path):
    local = exact(llama)
    lm = exact(llama, scheduler=client.scheduler.address, store=tmp_path)
    assert lm.generate(PROMPTS, 3, temperature=1) == local.generate(PROMPTS, 3, temperature=1)
    np.testing.assert_array_equal(lm.embeddings([3, 4]), local.embeddings([3, 4]))
    states = lm.hidden(PROMPTS[:9], [0])[::-1]
    np.testing.assert_allclose(states[::-1], local.hidden(PROMPTS[:9], [0]), atol=1e-3)
    patched = [model.score_patched(PROMPTS[:9], LABELS, states, [0]) for model in (lm, local)]
    np.testing.assert_allclose(*patched, atol=1e-3)

    before, run = client.run(os.getpid), lm._backend.run
    victims = list(before.values())[:1]

    def run_and_kill(*arguments):
        for wave in run(*arguments):
            yield wave
            while victims:
                os.kill(victims.pop(), signal.SIGKILL)

    lm._backend.run = run_and_kill
    np.testing.assert_allclose(lm.score(PROMPTS, LABELS), local.score(PROMPTS, LABELS), atol=1e-3)
    client.wait_for_workers(2, timeout=60)
    assert not victims

    alone = exact(llama, store=tmp_path)
    alone.score(PROMPTS, LABELS)
    assert alone.usage.computed_tokens == 0


def test_a_workers_error_reaches_the_user(client, llama):
    with pytest.raises(UserError, match="no device 'abacus'"):
        load_model(llama, device="abacus", scheduler=client.scheduler.address)


def test_no_worker_is_an_error_after_a_while(llama):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False}
    with (
        LocalCluster(n_workers=0, protocol="tcp://", **options) as cluster,
        pytest.raises(UserError, match=r"no worker for 0\.1 seconds.*walltime"),
    ):
        load_model(llama, scheduler=cluster.scheduler_address, worker_timeout=0.1)
