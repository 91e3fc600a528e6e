"""The three notebooks, run in this process on models whose behaviour is known."""

import json
import re
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from icl_utils.hypotheses import natural_words, synonym_orders

ROOT = Path(__file__).parents[2]
TEAMS = {"billing": "invoice", "billing error": "overcharged", "17": "parcel"}


@pytest.fixture
def run(run_notebook):
    small = {"once_mappings": 2, "regression_demonstrations": 2, "repeats": 5, "test_size": 16}
    return lambda *arguments, **given: run_notebook(*arguments, **small | given)


@pytest.fixture
def tickets(tmp_path):
    """Unbalanced, with a number and a phrase for labels. One word gives each class away."""
    labels = ["billing"] * 150 + ["billing error"] * 90 + ["17"] * 60
    texts = [f"about the {TEAMS[label]} no {i}" for i, label in enumerate(labels)]
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "tickets.csv", index=False)
    return {"datasets": [str(tmp_path / "tickets.csv")]}


def noise(prompt, count):
    return np.random.default_rng(zlib.crc32(str(prompt).encode())).random(count)


def learner(prompt, candidates):
    """Copies the response that went with the query's telling word. Token ids defeat it."""
    scores = noise(prompt, len(candidates))
    if isinstance(prompt, str):
        if pairs := re.findall(r"about the (\w+).*\n.*?:(.*)", prompt):
            *shown, (word, _) = pairs
        else:
            *shown, (word, _) = re.findall(r"\n(.*):(.*)", prompt)
        votes = Counter(response for seen, response in shown if seen == word)
        scores += [3 * votes[candidate.rstrip("\n")] for candidate in candidates]
    return scores


def selector(prompt, candidates):
    """Knows the ordinary task, ignores the demonstration, and names one label otherwise."""
    word = re.findall(r"about the (\w+)", prompt)[-1]
    return [float(TEAMS.get(candidate.strip()) == word) for candidate in candidates]


def verdicts(results, method="raw"):
    claims = results.claims[results.claims.method.isin([method, ""])]
    return dict(zip(claims.key, claims.verdict, strict=True))


def test_h1_tells_a_learner_from_a_selector(run, scripted, tickets):
    small, large = scripted(selector), scripted(learner)
    small.parameters, large.parameters = 1, 2
    results = run(
        "h1", large, small, lengths=[1, 24], test_size=64, repeats=6, control_repeats=4, **tickets
    )
    raw = results.claims[results.claims.method == "raw"].set_index(["model", "key"]).verdict
    assert set(raw["model 0"]) == {"holds"}
    assert raw["model 1"].tolist() == ["fails", "fails"]  # the third claim is of other datasets
    assert raw["model 0 − model 1", "size_helps"] == "not tested"  # ordinary ICL is perfect
    assert raw["model 0 − model 1", "size_helps_ra"] == "holds"
    headline = results.claims.query("headline and verdict != 'not tested'")
    assert (
        set(headline.method) == {"calibrated"} and not headline.duplicated(["key", "model"]).any()
    )
    summary = results.summary.query("method == 'raw' and length == 24")
    scores = summary.set_index(["model", "setting"]).value
    assert scores["model 0", "flipped labels"] == scores["model 1", "random labels"] == 100
    assert scores["model 1", "flipped labels"] == 0 and scores["model 0", "random labels"] < 60


def test_size_is_compared_within_a_family(run, scripted, tickets):
    sizes = {"a-70m": 70, "B2-135M": 135, "B2-135M-Instruct": 135, "a-410m": 410, "B2-1.7B": 1700}
    sizes |= {"c-7b": 7000, "gpt": 124, "gpt-xl": 1500}
    models = [scripted(selector) for _ in sizes]
    for lm, (name, size) in zip(models, sizes.items(), strict=True):
        lm.own_name, lm.parameters = name, size
    claims = run("h1", *models, lengths=[4], repeats=1, control_repeats=0, **tickets).claims
    compared = set(claims.query("key == 'size_helps'").model)
    assert compared == {"a-410m − a-70m", "B2-1.7B − B2-135M", "gpt-xl − gpt"}
    for row in claims.query("key == 'size_helps' and evidence.str.len() > 0").itertuples():
        assert row.evidence.startswith("ordinary at length = 4")
    assert "AUROC" in set(claims.query("key == 'size_helps'").method)


def test_h2_finds_pa_unlearned_only_if_the_ordinary_task_is_learned(run, scripted, tickets):
    options = {"lengths": [24], "test_size": 60, "queries_per_demonstration": 60, "repeats": 12}
    options |= {"control_repeats": 0, "mappings": 0} | tickets
    found = verdicts(run("h2", scripted(learner), **options))
    assert [found[k] for k in ("pa_near_chance", "pa_below_ra", "regression_learns_pa")] == [
        "holds"
    ] * 3
    assert (
        verdicts(run("h2", scripted(), **options | {"repeats": 5}))["pa_near_chance"]
        == "inconclusive"
    )


def test_h3_finds_an_effect_that_was_planted(run, scripted):
    """This model copies a response the less surely the harder the word, in τ_g and in RA."""
    lm, labels = scripted(), ["negative", "positive"]
    lists = [natural_words(lm, labels, kind) for kind in ("synonym", "antonym", "keyword")]
    levels = [*enumerate(synonym_orders(lm, labels, 3)), *((0, found) for found in lists)]
    hardness = {w: 4 * m for m, found in levels for words in found.words.values() for w in words}

    def answer(prompt, candidates):
        words = [candidate.strip() for candidate in candidates]
        spread = sum(hardness.get(word, 40 * noise(word, 1)[0] ** 2) for word in words)
        right = np.sign(learner(prompt, candidates) // 3)
        return right * 10 + 2 * spread * noise(prompt, 2)

    lm.scores = answer
    rows = [(f"about the {label} no {i}", label) for i in range(150) for label in labels]
    data = pd.DataFrame(rows, columns=["text", "label"])
    options = {"mappings": 40, "mapping_demonstrations": 16, "test_size": 48, "orders": 3}
    options |= {"natural_mappings": 12}
    claims = run("h3", lm, datasets=[data], **options).claims.query("method == 'raw'")
    parts = {part["part"]: part["verdict"] for row in claims.parts for part in json.loads(row)}
    # The model was not made to score 90 at every order.
    assert {verdict for part, verdict in parts.items() if "F1 at" not in part} == {"holds"}


def test_a_model_that_only_writes_runs_what_it_can(run, scripted, tickets):
    lm = scripted(lambda prompt, _: prompt.split("\n")[-3].partition(":")[2], ["generate"])
    results = run("h2", lm, repeats=2, mappings=2, **tickets)
    of_the_model = results.claims.query("model != 'no model'")
    assert set(of_the_model.verdict) == {"not tested"}
    assert of_the_model.note.str.contains("PA was not run: it needs").sum() == 6
    assert {"ordinary", "RA", "regression", "τ_g-ICL"} < set(results.summary.setting)
    assert verdicts(run("h1", lm, **tickets), "generated")["ra_above_chance"] != "not tested"


@pytest.mark.parametrize("name", ["h1", "h2", "h3"])
@pytest.mark.parametrize("longest", [0, 10**6])
def test_few_rows_and_prompts_that_never_fit_still_give_a_page(run, scripted, name, longest):
    data = pd.DataFrame({"text": list("abcdefgh"), "label": ["x_1", "y_2"] * 4})
    results = run(name, scripted(longest=longest), datasets=[data], repeats=2, mappings=3)
    asked = results.items.dropna(subset="prompt")
    assert set(asked.status) == {"ok" if longest else "does not fit"}
    assert "holds" not in set(results.claims.query("key != 'linear_beats_icl'").verdict)


@pytest.mark.parametrize("name", ["h1", "h2", "h3"])
def test_saved_results_give_the_same_summary_and_verdicts(run, scripted, tmp_path, name):
    small = {"lengths": [2], "repeats": 2, "control_repeats": 1, "mappings": 3, "orders": 2}
    first = run(name, scripted(), datasets=["sample-reviews", "sample-news"], **small)
    again = run(name, saved_results=[str(tmp_path)])
    pd.testing.assert_frame_equal(again.summary, first.summary)
    pd.testing.assert_frame_equal(again.claims, first.claims)


def test_later_chapters_ask_what_earlier_ones_stored(run, scripted, tickets):
    asked, small = {}, {"repeats": 2, "control_repeats": 0, "mappings": 3, "orders": 0}
    for name in ("h1", "h2", "h3"):
        run(name, lm := scripted(), lengths=[8, 16], **small, **tickets)
        texts = {prompt for prompt in lm.asked if isinstance(prompt, str)}
        asked[name] = {p for p in texts if "about" in p}, {p for p in texts if "about" not in p}
    assert asked["h2"][0] <= asked["h1"][0] and asked["h2"][1] <= asked["h3"][1]
    assert len(asked["h3"][0] & asked["h1"][0]) == 2 * 8  # RA's first demonstration, of two


@pytest.mark.parametrize("preset", ["smoke", "quick", "cpu", "gpu", "paper"])
def test_presets_agree_on_whatever_decides_a_shared_prompt(preset):
    files = [ROOT / "parameters" / preset / f"h{i}.yml" for i in (1, 2, 3)]
    h1, h2, h3 = (yaml.safe_load(file.read_text()) for file in files)
    for model in h2["models"]:
        a, b, c = (p | p.get("per_model", {}).get(model, {}) for p in (h1, h2, h3))
        for name in ("test_size", "queries_per_demonstration", "altered_labels", "repeats"):
            assert a.get(name) == b.get(name)
        for name in ("queries_per_demonstration", "mapping_demonstrations", "tau_g_template"):
            assert b.get(name) == c.get(name)
        assert len({(p.get("seed"), p.get("dtype")) for p in (a, b, c)}) == 1
        assert set(b["lengths"]) <= set(a["lengths"])
        assert b.get("length", max(b["lengths"])) == c["length"]
