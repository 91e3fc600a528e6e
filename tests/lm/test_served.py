"""Against a server of our own that follows vLLM's documented replies, and a real one."""

import json
import os
import runpy
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from transformers import AutoTokenizer

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm import where_answered
from icl_utils.lm.served import server as transport

KEY = "sk-test-0123456789"
PROMPTS = [f"Review: film {n}\nSentiment: " for n in range(6)]
LABELS = ["positive", "negative\n", "org:founded"]
TUNED = "HuggingFaceTB/SmolLM2-135M-Instruct"
ASKED = ["Count to five: one, two,", "The capital of France is"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.seen.append((time.monotonic(), self.headers["Authorization"], body))
            fault = server.faults.pop(0) if server.faults else None
            server.busy += 1
            server.most_busy = max(server.most_busy, server.busy)
        time.sleep(1.5 if fault == "slow" else 0.02)
        with server.lock:
            status, reply = self.answer(body, fault)
            server.busy -= 1
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data) // 2 if fault == "half" else len(data)))
        self.send_header("Retry-After", "1" if fault == 429 else "0.01")
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if fault in ("cut", "half") else data)

    def answer(self, body, fault):
        reference = self.server.reference
        if isinstance(fault, int):
            return fault, {"error": {"message": f"no luck with {self.headers['Authorization']}"}}
        texts = body["prompt"] if isinstance(body["prompt"], list) else [body["prompt"]]
        if max(map(len, texts)) > 200:
            return 400, {"error": {"message": "This model's maximum context length is 64 tokens."}}
        if body["max_tokens"] < self.server.least:
            return 400, {"message": "max_tokens must be positive"}
        choices, used = [], 0
        for index, text in enumerate(texts):
            ids = reference.ids(text)
            choice = {"index": index, "finish_reason": "length", "logprobs": None}
            choice["text"] = reference.greedy(text, body["max_tokens"])  # `stop` is ignored
            if body.get("echo") and self.server.echoes:
                values = reference.logprobs(ids)[range(len(ids) - 1), ids[1:]].tolist()
                tokens = [reference.tokenizer.decode(token) for token in ids]
                tokens += ["generated"] * body["max_tokens"]
                values += [-9.0] * body["max_tokens"]
                logprobs = {"tokens": tokens, "token_logprobs": [None, *values]}
                if fault == "short":
                    logprobs = {name: column[1:] for name, column in logprobs.items()}
                choice |= {"text": text + choice["text"], "logprobs": logprobs}
            choices.append(choice)
            used += len(ids)
        choices = choices[:1] if fault == "one choice" else choices[::-1]
        total = used + len(texts) * max(1, body["max_tokens"])
        return 200, {"choices": choices, "usage": {"prompt_tokens": used, "total_tokens": total}}

    def log_message(self, *args):
        pass


@pytest.fixture
def server(llama, plain, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(transport, "_FIRST_WAIT", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reference, server.lock, server.echoes = plain(llama), threading.Lock(), True
        server.seen, server.faults, server.busy, server.most_busy = [], [], 0, 0
        server.least = 0
        server.handle_error = lambda *args: None  # a client that timed out has hung up
        url = f"http://127.0.0.1:{server.server_port}/v1"
        server.model = lambda **options: load_model("openai:tiny", base_url=url, **options)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_served_results_equal_the_kernels(server, llama, exact):
    lm, local = server.model(concurrency=3), exact(llama)
    np.testing.assert_allclose(lm.score(PROMPTS, LABELS), local.score(PROMPTS, LABELS), atol=1e-3)
    assert lm.choose(PROMPTS, LABELS).tolist() == local.choose(PROMPTS, LABELS).tolist()
    assert lm.generate(PROMPTS, 6, stop=["e", "a"]) == local.generate(PROMPTS, 6, stop=["e", "a"])
    assert 1 < server.most_busy <= 3
    assert {authorization for _, authorization, _ in server.seen} == {f"Bearer {KEY}"}


def test_passing_faults_are_retried_and_retry_after_is_honoured(server, monkeypatch):
    monkeypatch.setattr(transport, "_TIMEOUT", 1.0)
    lm = server.model()
    server.seen, server.faults = [], [429, 500, "slow", "cut"]
    found = lm.score(PROMPTS[:1], LABELS)[0]
    np.testing.assert_allclose(found, server.reference.score(PROMPTS[0], LABELS), atol=1e-3)
    assert len(server.seen) >= 5
    assert server.seen[1][0] - server.seen[0][0] >= 1


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ([500] * 9, "failed 6 times"),
        ([401], "refused the key"),
        ([404] * 2, "refused the request.*name"),
        (["half"] * 9, "cut short"),
        (["one choice"], "1 choices, not 4"),
        (["short"], "each token"),
    ],
)
def test_lasting_faults_are_named_without_the_key(server, faults, message, tmp_path):
    lm = server.model(store=tmp_path)
    server.faults = list(faults)
    with pytest.raises(UserError, match=message) as caught:
        lm.score(PROMPTS[:1], LABELS)
    assert KEY not in str(caught.value) + str(lm.describe())
    assert KEY.encode() not in (tmp_path / "calls.sqlite").read_bytes()


def test_overflow_is_a_status_and_the_rest_is_asked_once(server, tmp_path):
    lm, again = server.model(store=tmp_path), server.model(store=tmp_path)
    server.seen = []
    found, statuses = where_answered(lm.generate, [PROMPTS[0], "long " * 99, PROMPTS[1]])
    assert (found[1], statuses) == (None, ["ok", "does not fit", "ok"])
    assert len(server.seen) == 3
    assert again.generate(PROMPTS[:2]) == [found[0], found[2]]
    assert len(server.seen) == 3 + 2  # another sitting checks the stored answers


def test_a_server_that_ignores_echo_can_only_generate(server):
    server.echoes = False
    lm = server.model()
    assert lm.abilities == {"generate"}
    with pytest.raises(UserError, match="can only generate"):
        lm.score(PROMPTS, LABELS)


def test_a_served_model_says_that_it_has_no_states(server):
    lm = server.model()
    with pytest.raises(UserError, match="cannot show or change its states"):
        lm.hidden(PROMPTS, [0])
    with pytest.raises(UserError, match="cannot show or change its states"):
        lm.score_patched(PROMPTS, LABELS, None, [0])


def test_a_server_that_refuses_a_limit_of_0_tokens_scores_with_1(server):
    server.least = 1  # as SGLang
    found = server.model().score(PROMPTS[:1], LABELS)[0]
    np.testing.assert_allclose(found, server.reference.score(PROMPTS[0], LABELS), atol=1e-3)


def test_a_fault_during_the_probe_does_not_cost_an_ability(server):
    server.faults = [None] + [500] * 6
    assert "score" in server.model().abilities
    server.faults = [None] + [503] * 6
    with pytest.raises(UserError, match="failed 6 times"):
        server.model()


def test_each_sample_is_a_request_with_its_own_seed(server):
    lm = server.model()
    server.seen = []
    lm.generate(PROMPTS[:1] * 3, 2, temperature=0.5)
    assert len({body["seed"] for *_, body in server.seen}) == 3


def test_a_password_in_the_address_is_refused():
    with pytest.raises(UserError, match="no password") as caught:
        load_model("openai:tiny", base_url="http://me:hunter2@127.0.0.1:9/v1")
    assert "hunter2" not in str(caught.value)


@contextmanager
def serving(command, log_path):
    """Run a real server on a free port, and give its `base_url`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ) as process,
    ):
        try:
            for _ in range(240):
                assert process.poll() is None, log_path.read_text()
                try:
                    urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def tuned(exact):
    """What a server of the tuned model should answer: texts by `chat`, and one token's score."""
    lm = exact(TUNED)
    texts = {False: lm.generate(ASKED, 5), True: exact(TUNED, chat=True).generate(ASKED, 5)}
    return texts, lm.score(ASKED[:1], [" three"])[0, 0]


def test_generation_through_transformers_serve(tuned, monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    command = [Path(sys.executable).with_name("transformers"), "serve", TUNED, "--dtype", "float32"]
    with serving(command, tmp_path / "log") as url:
        for chat, texts in tuned[0].items():
            lm = load_model(f"openai:{TUNED}", base_url=url, chat=chat)
            assert lm.abilities == {"generate"}
            assert [t.strip() for t in lm.generate(ASKED, 5)] == [t.strip() for t in texts]


def test_llama_server(tuned, program, data_dir, monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    command = [program("llama-server"), "-m", tmp_path / "tuned.gguf", "-c", "256", "-t", "1"]
    monkeypatch.setattr(sys, "argv", ["", TUNED, str(command[2])])
    runpy.run_path(str(data_dir.parent / "tools" / "to_gguf.py"))
    (template := tmp_path / "template").write_text(
        AutoTokenizer.from_pretrained(TUNED).chat_template
    )
    with serving([*command, "--jinja", "--chat-template-file", template], tmp_path / "log") as url:
        for chat in (True, False):
            lm = load_model("openai:tuned", base_url=url, chat=chat)
            assert lm.abilities == {"generate", "top_logprobs"}
            found, statuses = where_answered(
                lambda p, lm=lm: lm.generate(p, 5), [*ASKED, "a " * 300]
            )
            assert statuses == ["ok", "ok", "does not fit"]
            assert [t.strip() for t in found[:2]] == [t.strip() for t in tuned[0][chat]]
        scores = lm.score_first_token(ASKED[:1], [" three", " zebra"])[0]
        assert scores[0] == pytest.approx(tuned[1], abs=0.05)  # its weights are float16
        assert scores[0] > scores[1]
        # Together, these overfill the cache that the server's slots share.
        found = where_answered(lambda p: lm.generate(p, 9), [f"{n}" + " word" * 130 for n in "ab"])
        assert found[1] == ["ok", "ok"]
        # This one fits, but its answer does not.
        assert where_answered(lm.generate, ["b" + " word" * 250])[1] == ["does not fit"]
