"""A chat model that knows the answer, and does not give it as a base model would."""

import json
import re
from functools import partial

import pandas as pd
import pytest

from icl_utils import load_model
from icl_utils.compare.setups import Setup, ask
from icl_utils.data import Dataset, Example
from icl_utils.lm import where_answered
from icl_utils.lm.base import cut_at_stop
from icl_utils.longicl import Benchmark, evaluate
from tests.servers import serving

TEAMS = ["billing", "shipping"]
STYLES = [
    "Team: {}",
    "Label: {}",
    "\n{}",
    "\n\n**Team:** {}\n\nIt says so.",
    "**Answer**: **{}**",
    "team:\n{}",
    "```text\n{}\n```",
]


@pytest.fixture
def chat(monkeypatch):
    """A chat server whose model wants to say `write(prompt)`. It lists tokens if it `lists`."""

    def answer(server, request, body):
        server.seen.append(asked := json.loads(body))
        wanted = server.write(asked["messages"][-1]["content"])
        tokens = re.findall(r" ?\w+|\W", wanted)[: asked["max_tokens"]]
        text = cut_at_stop("".join(tokens), asked.get("stop", ()))
        choice = {"index": 0, "finish_reason": "stop", "message": {"content": text}}
        if server.lists and asked.get("logprobs"):
            steps = [{"token": token, "logprob": -0.1} for token in tokens]
            rest = [{"token": "Well", "logprob": -5.0}, {"token": "Never", "logprob": None}]
            choice["logprobs"] = {"content": [s | {"top_logprobs": [s, *rest]} for s in steps]}
        return 200, json.dumps({"choices": [choice]}).encode()

    def model(write, lists=False, **options):
        server.write, server.lists, server.seen = lambda prompt: "Hi", lists, []
        lm = load_model("openai:m", base_url=f"http://{server.host}/v1", chat=True, **options)
        server.write, lm.seen = write, server.seen
        lm.seen.clear()
        return lm

    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with serving(answer) as server:
        yield model


def last_team(prompt):
    return re.findall("|".join(TEAMS), prompt)[-1]


@pytest.mark.parametrize("lists", [False, True])
@pytest.mark.parametrize("style", STYLES)
def test_the_label_is_read_past_a_lead_in(chat, style, lists):
    lm = chat(lambda prompt: style.format(last_team(prompt)), lists)
    form = Setup("Ticket: {text}\nTeam: {label}").format(TEAMS)
    rows = ask(lm, form, form.prompts([[], []], TEAMS), False)
    assert rows.prediction.tolist() == TEAMS and ("scores" in rows) == lists


def test_a_long_cue_does_not_use_up_the_room_for_a_short_label(chat):
    cue = "Say if the writer of this text is in any hurry:"
    form = Setup("{text}\n" + cue + " {label}").format(["0", "1"])
    rows = ask(chat(lambda prompt: f"{cue} 1"), form, form.prompts([[]], ["now"]), False)
    assert (rows.prediction[0], rows.output[0]) == ("1", f"{cue} 1")


def test_only_an_answer_that_has_not_begun_is_asked_again(chat):
    lm = chat({"a": "one\nmore", "b": "\ntwo\nmore", "c": "Label: three"}.get)
    assert lm.generate(["a", "b", "c"], stop="\n") == ["one", "two", "Label: three"]
    assert sorted(asked["messages"][0]["content"] for asked in lm.seen) == list("abbc")


def test_samples_that_are_asked_again_keep_their_seeds(chat):
    lm = chat(lambda prompt: "\n" * (len(lm.seen) == 3) + "one", concurrency=1)
    assert lm.generate(["a"] * 3, stop="\n", temperature=1) == ["one"] * 3
    seeds = [asked["seed"] for asked in lm.seen]
    assert seeds[:3] == seeds[3:] and len(set(seeds)) == 3


def as_chat(lm):
    lm.describe = lambda: {"name": lm.name, "chat": True}
    return lm


def test_a_failure_at_the_second_asking_is_that_of_its_own_prompt(scripted):
    def write(prompt):
        lm.longest = 3 if prompt == "long" else lm.longest
        return "\nlate" if prompt == "long" else "soon"

    lm = as_chat(scripted(write))
    found = where_answered(partial(lm.generate, stop="\n"), ["a", "long"])
    assert found == (["soon", None], ["ok", "does not fit"])


@pytest.mark.parametrize("style", ["Label: {}", "\n{}"])
def test_the_thesis_and_base_models_keep_the_thesis_parser(scripted, style):
    examples = [Example(f"{team} {n}", team) for team in TEAMS for n in range(2)]
    benchmark = Benchmark(Dataset("toy", examples, examples, TEAMS), 2)
    ours, thesis = benchmark.trials([("scattered", 1), ("thesis", 1)], 0)
    base, tuned = (scripted(lambda prompt: style.format(last_team(prompt))) for _ in range(2))
    rows = evaluate(as_chat(tuned), ours, "free")
    assert [(row["correct"], row["output"]) for row in rows] == [
        (1, style.format(row["gold"]).strip()) for row in rows
    ]
    assert [row["status"] for row in evaluate(base, ours, "free")] == ["invalid"] * 2
    strict = "invalid" if "Label" in style else "ok"
    assert [row["status"] for row in evaluate(tuned, thesis, "free")] == [strict] * 2


@pytest.mark.parametrize("lists", [False, True])
def test_only_a_model_that_follows_the_format_somewhere_gets_a_verdict(
    chat, run_notebook, tmp_path, lists
):
    labels = TEAMS * 100
    texts = [f"{label} {n}" for n, label in enumerate(labels)]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(path := tmp_path / "t.csv", index=False)
    sizes = {"datasets": [str(path)], "lengths": [4], "repeats": 5, "test_size": 8}

    def claims(write):
        found = run_notebook("h1", chat(write, lists), **sizes).claims
        return found[(found.key == "ra_above_chance") & (found.method != "calibrated")]

    (talker,) = claims(lambda prompt: "Certainly! Here is").itertuples()
    assert talker.verdict == "not tested" and "100% of its answers are no label" in talker.note
    # This one ignores the renamed labels, which is just what the claim is about.
    assert claims(last_team).verdict.tolist() == ["fails"]
