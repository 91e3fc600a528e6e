"""Against a server of our own that follows vLLM's documented replies, and a real one."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm import served, where_fits

KEY = "sk-test-0123456789"
PROMPTS = [f"Review: film {n}\nSentiment: " for n in range(6)]
LABELS = ["positive", "negative\n", "org:founded"]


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
        choices, used = [], 0
        for index, text in enumerate(texts):
            ids = reference.ids(text)
            choice = {"index": index, "finish_reason": "length", "logprobs": None}
            choice["text"] = reference.greedy(text, body["max_tokens"])  # `stop` is ignored
            if body.get("echo") and self.server.echoes:
                values = reference.logprobs(ids)[range(len(ids) - 1), ids[1:]].tolist()
                tokens = [reference.tokenizer.decode(token) for token in ids]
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
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.reference, server.lock, server.echoes = plain(llama), threading.Lock(), True
        server.seen, server.faults, server.busy, server.most_busy = [], [], 0, 0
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
    monkeypatch.setattr(served, "_TIMEOUT", 1.0)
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
        ([404], "refused the request"),
        (["half"], "cut short"),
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
    found = where_fits(lm.generate, [PROMPTS[0], "long " * 99, PROMPTS[1]])
    assert found[1] is None
    assert again.generate(PROMPTS[:2]) == [found[0], found[2]]
    assert len(server.seen) == 3


def test_a_server_that_ignores_echo_can_only_generate(server):
    server.echoes = False
    lm = server.model()
    assert lm.abilities == {"generate"}
    with pytest.raises(UserError, match="can only generate"):
        lm.score(PROMPTS, LABELS)


def test_a_server_that_fails_on_echo_can_still_generate(server):
    server.faults = [None] + [500] * 6
    assert server.model().abilities == {"generate"}


def test_each_sample_is_a_request_with_its_own_seed(server):
    lm = server.model()
    server.seen = []
    lm.generate(PROMPTS[:1] * 3, 2, temperature=0.5)
    assert len({body["seed"] for *_, body in server.seen}) == 3


def test_a_password_in_the_address_is_refused():
    with pytest.raises(UserError, match="no password") as caught:
        load_model("openai:tiny", base_url="http://me:hunter2@127.0.0.1:9/v1")
    assert "hunter2" not in str(caught.value)


def test_generation_through_transformers_serve(exact, monkeypatch, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    prompts = ["Count to five: one, two,", "The capital of France is"]
    expected = {chat: exact(name, chat=chat).generate(prompts, 5) for chat in (False, True)}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", name, "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=os.environ) as process,
    ):
        try:
            for _ in range(240):
                assert process.poll() is None, (tmp_path / "log").read_text()
                try:
                    urlopen(f"http://127.0.0.1:{port}/health", timeout=5).close()
                    break
                except OSError:
                    time.sleep(0.5)
            for chat, texts in expected.items():
                lm = load_model(f"openai:{name}", base_url=f"http://127.0.0.1:{port}/v1", chat=chat)
                assert lm.abilities == {"generate"}
                assert [t.strip() for t in lm.generate(prompts, 5)] == [t.strip() for t in texts]
        finally:
            process.kill()
