"""The ways in which real servers fail or differ, scripted in their own words.

The model behind this server is perfect: it answers with the last word of the prompt.
"""

import json
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm import Turns, Unanswered, where_answered
from icl_utils.lm.served import server as transport
from icl_utils.lm.store import Store, digest

PROMPTS = ["say one", "say two", "say three"]
WORDS = ["one", "two", "three"]


def said(body):
    return body.get("prompt") or " ".join(message["content"] for message in body["messages"])


def reply(body, finish="stop", tokens=None, model="perfect", **changes):
    word = said(body).split()[-1]
    message = {"content": word} | changes
    choice = {"index": 0, "finish_reason": finish, "message": message, "text": message["content"]}
    usage = {"prompt_tokens": tokens or len(said(body).split())}
    return {"model": model, "choices": [choice], "usage": usage}


def error(code, message):
    return code, {"error": {"message": message}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.seen.append(body)
        found = error(500, "Only no echo is supported") if body.get("echo") else None
        found = found or self.server.script(body) or reply(body)
        code, answer = found if isinstance(found, tuple) else (200, found)
        self.send_response(code)
        self.end_headers()
        while answer == "drip":
            self.wfile.write(b" ")
            time.sleep(0.01)
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setattr(transport, "_FIRST_WAIT", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.script = [], lambda body: None
        server.handle_error = lambda *args: None  # a client that timed out has hung up
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.model = lambda chat=True, **options: load_model(
            "openai:m", base_url=server.url, store=tmp_path, chat=chat, **options
        )
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def cut(body, written, **changes):
    usage = {"prompt_tokens": 9, "completion_tokens": written, "total_tokens": 9 + written}
    return reply(body, "length", **changes) | {"usage": usage}


FULL = error(500, "Context size has been exceeded.")
SGLANG = "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens)."
TGI = "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens"
FAULTS = {
    "abort": (lambda body: reply(body, "abort", content="tw"), "server error"),
    "error": (lambda body: reply(body, "error", content=""), "server error"),
    "error in a 200": (lambda body: error(200, "upstream failed"), "server error"),
    "500": (lambda body: error(500, "invalid UTF-8"), "server error"),
    "slow": (lambda body: error(400, "The request took too long"), "server error"),
    "drip": (lambda body: "drip", "server error"),
    "filter": (lambda body: reply(body, "content_filter", content=None), "refused"),
    "policy": (lambda body: error(400, "flagged as violating our usage policy"), "refused"),
    "thought": (lambda body: reply(body, "length", content=None, reasoning="hm"), "no answer"),
    "busy": (lambda body: reply(body, "insufficient_system_resource"), "server error"),
    "cut answer": (lambda body: cut(body, 1, content="tw"), "does not fit"),
    "cut thought": (lambda body: cut(body, 3, content=None, reasoning="hm"), "does not fit"),
    "Mistral's cut": (lambda body: reply(body, "model_length", content="tw"), "does not fit"),
    "full when alone": (lambda body: FULL, "does not fit"),
    "SGLang": (lambda body: error(400, SGLANG), "does not fit"),
    "TGI": (lambda body: error(422, TGI), "does not fit"),
    "TGI's input": (lambda b: error(422, "`inputs` must have less than 9 tokens"), "does not fit"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_failure_has_a_status_is_named_and_is_not_stored(server, name, monkeypatch, capsys):
    fault, status = FAULTS[name]
    if name == "drip":
        monkeypatch.setattr(transport, "_TIMEOUT", 0.5)
        monkeypatch.setattr(transport, "_ATTEMPTS", 2)
    server.script = lambda body: "two" in said(body) and fault(body)
    found = where_answered(server.model().generate, PROMPTS)
    assert found == (["one", None, "three"], ["ok", status, "ok"])
    assert "say two" in capsys.readouterr().err

    server.script = lambda body: None
    lm, server.seen = server.model(), []
    assert lm.generate(PROMPTS) == WORDS
    assert sorted(map(said, server.seen)) == sorted(PROMPTS)  # two of them to check the store


def test_an_answer_that_met_our_own_limit_or_a_stop_string_is_whole(server):
    lm = server.model()
    server.script = lambda body: cut(body, 3, content="one\ntw")
    assert lm.generate(["a"], 3) == ["one\ntw"]
    assert lm.generate(["a"], 9, stop="\n") == ["one"]


def test_requests_that_overfill_a_shared_cache_go_again_fewer_at_once(server, monkeypatch):
    lm, widths = server.model(), []

    def pool(width):
        widths.append(width)
        return ThreadPoolExecutor(width)

    monkeypatch.setattr("icl_utils.lm.served.model.ThreadPoolExecutor", pool)
    server.script = lambda body: widths[-1] > 2 and FULL
    words = [f"w{n}" for n in range(24)]
    assert lm.generate(words) == words and widths == [8, 4, 2]


@pytest.mark.parametrize("thought", [[], [{"type": "thinking", "thinking": [{"text": "hm"}]}]])
def test_a_message_may_be_a_list_of_parts(server, thought):
    parts = [*thought, {"type": "text", "text": "go"}, {"type": "text", "text": "od"}]
    server.script = lambda body: reply(body, content=parts)
    lm = server.model()
    assert lm.generate(["a"]) == ["good"]
    assert bool(lm.describe()["thinking_tokens"]) == bool(thought)


def test_what_ollama_ignores_is_recorded_as_not_applied(server):
    server.script = lambda body: reply(body) | {"system_fingerprint": "fp_ollama"}
    lm = server.model(template_options={"reasoning_effort": "low"})
    record, ignored = lm.describe(), {"top_k", "min_p", "repeat_penalty", "chat_template_kwargs"}
    assert ignored <= set(record["refused_options"]) and record["template_options"] == {}
    assert "template_options" in lm.notices[0]
    assert server.model(chat=False).is_chat


def test_a_passing_abort_is_retried_and_a_refusal_is_no_overflow(server):
    lm, faults = server.model(), ["abort", "error"]
    server.script = lambda body: faults and reply(body, faults.pop(), content="")
    assert lm.generate(PROMPTS[:1]) == WORDS[:1]
    server.script = lambda body: "two" in said(body) and error(400, "no")
    with pytest.raises(Unanswered, match="Prompt 1 has the status `refused`"):
        lm.generate(PROMPTS)


@pytest.mark.parametrize("fault", [error(503, "loading"), error(400, "no"), error(429, "quota")])
def test_a_server_that_fails_every_prompt_stops_the_run(server, fault):
    lm = server.model()
    server.script = lambda body: fault
    with pytest.raises(UserError, match=fault[1]["error"]["message"]):
        where_answered(lm.generate, PROMPTS)


def test_another_model_is_noticed_and_is_not_answered_from_the_store(server):
    lm = server.model()
    lm.generate(PROMPTS[:1])
    server.script = lambda body: reply(body, model="other", content="else")
    with pytest.raises(UserError, match="answered as 'perfect', and now answers as 'other'"):
        lm.generate(PROMPTS)
    assert server.model().generate(PROMPTS) == ["else"] * 3


@pytest.mark.parametrize("kept", [200, 102])  # newer versions cut to half of the context
@pytest.mark.parametrize("step", [1, -1])
def test_a_prompt_that_ollama_cut_does_not_fit(server, kept, step):
    def ollama(body):
        count = len(said(body).split())
        return reply(body, tokens=kept if count > 200 else count) | {
            "system_fingerprint": "fp_ollama"
        }

    server.script = ollama
    lm, sizes = server.model(chat=False), [10, 70, 99, 150, 195, 201, 210, 500, 5000][::step]
    assert "chat template" in lm.notices[0]
    found = [where_answered(lm.generate, ["word " * size]) for size in sizes]
    fits, cut = (["word"], ["ok"]), ([None], ["does not fit"])
    assert found == [fits if size <= 200 else cut for size in sizes]


def test_a_server_that_cuts_nothing_is_checked_a_few_times(server):
    lm, server.seen = server.model(), []
    assert lm.generate(["word " * size for size in range(100, 400, 5)]) == ["word"] * 60
    assert len(server.seen) <= 64


def test_sampling_is_neutral_thinking_is_off_and_turns_are_messages(server):
    server.model(chat="turns").generate([Turns(["a:", " b\n"]) + "c:"], temperature=0.7)
    body = server.seen[-1]
    assert [body[name] for name in ("top_p", "top_k", "min_p", "repetition_penalty")] == [
        1,
        -1,
        0,
        1,
    ]
    assert body["chat_template_kwargs"]["enable_thinking"] is False
    assert [tuple(message.values()) for message in body["messages"]] == [
        ("user", "a:"),
        ("assistant", "b"),
        ("user", "c:"),
    ]


def test_a_reasoning_model_gets_room_and_only_the_options_that_it_takes(server):
    def reasoning(body):
        if "max_tokens" in body:
            return error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
        for name in body.keys() - {"model", "messages", "max_completion_tokens", "seed"}:
            return error(400, f"Unsupported parameter: '{name}' is not supported with this model.")
        enough = body["max_completion_tokens"] > 500
        found = reply(body, content="two\nmore") if enough else reply(body, "length", content="")
        return found | {"usage": {"completion_tokens_details": {"reasoning_tokens": 16}}}

    server.script = reasoning
    lm = server.model()
    assert lm.generate(["say two"], 5, stop="\n") == ["two"]
    assert "temperature" in lm.notices[0]
    assert {"temperature", "stop"} <= set(lm.describe()["refused_options"])
    with pytest.raises(UserError, match="chat_template_kwargs"):
        server.model(template_options={"enable_thinking": True})


def test_an_error_that_quotes_the_request_does_not_cost_the_temperature(server):
    server.script = lambda body: "top_k" in body and error(422, f"Extra inputs in {body}")
    server.model().generate(PROMPTS, stop="\n")
    assert (server.seen[-1]["temperature"], server.seen[-1]["stop"]) == (0, ["\n"])


def test_a_thought_in_the_text_is_passed_over(server):
    lm = server.model()
    server.script = lambda body: reply(
        body, content="<think>" if "stop" in body else "<think>\nhm\n</think>\n\ngood\nmore"
    )
    assert lm.generate(["a"], stop="\n") == ["good"]


def test_the_likeliest_first_tokens_classify(server):
    listed = {
        "clear": {"pos": 0.3, " Positive": 0.2, "negative": 0.4, "The": 0.01},
        "shared": {"ne": 0.9, "pos": 0.05},
        "neither": {"The": 0.9, " ": 0.05},
    }

    def listing(body):
        found, top = reply(body), listed.get(said(body), listed["clear"])
        top = [{"token": token, "logprob": math.log(p)} for token, p in top.items()]
        found["choices"][0]["logprobs"] = {"content": [{"top_logprobs": top}]}
        return found

    server.script = listing
    lm, labels = server.model(), [" positive\n", " negative\n", " neutral\n"]
    assert lm.abilities == {"generate", "top_logprobs"}
    scores, statuses = where_answered(lambda p: lm.score_first_token(p, labels), list(listed))
    assert list(map(math.exp, scores[0])) == pytest.approx([0.5, 0.4, 0.01])
    assert statuses == ["ok", "no answer", "invalid"]


def test_replies_are_stored_while_others_are_still_awaited(server, tmp_path):
    lm, stored = server.model(), []

    def last_waits(body):
        for _ in range(600 * (said(body) == "say z")):
            with Store(tmp_path)._transaction() as db:
                stored[:] = db.execute("SELECT count(*) FROM calls").fetchone()
            if stored == [200]:
                return
            time.sleep(0.05)

    server.script = last_waits
    lm.generate([f"say {n}" for n in range(100)] + ["say z"])
    assert stored == [200]  # each with the sitting that it is of


def test_answers_that_were_stored_by_name_are_kept_unless_empty(server, tmp_path):
    call = digest(server.url + "/", "m", True, ("generate", 20, (), 0.0, 0))
    prompts, words = [f"say w{n}" for n in range(20)], [f"w{n}" for n in range(20)]
    stored = dict(zip(prompts, ["", *words[1:]], strict=True))
    Store(tmp_path).write({digest(call, prompt, [], 0): word for prompt, word in stored.items()})
    lm, server.seen = server.model(), []
    assert lm.generate(prompts) == words and len(server.seen) == 1 + 8


def test_stored_answers_are_used_only_while_the_weights_give_them(server, capsys):
    prompts = [f"say w{n}" for n in range(40)]
    old, new = [f"w{n}" for n in range(40)], ["new"] * 40
    assert server.model().generate(prompts) == old
    lm, server.seen = server.model(), []
    assert lm.generate(prompts) == old and len(server.seen) == 8

    server.script = lambda body: reply(body, content="new")
    assert server.model().generate(prompts[:9]) == new[:9]
    assert "no longer gives its stored answers" in capsys.readouterr().err
    assert server.model().generate(prompts) == new  # from a store that now holds both kinds
    lm.doubt()
    assert lm.generate(prompts) == new


def test_a_server_that_only_samples_keeps_its_stored_answers(server):
    server.script = lambda body: reply(body, content=str(len(server.seen)))
    first = server.model(concurrency=1).generate(PROMPTS)
    assert server.model(concurrency=1).generate(PROMPTS) == first
