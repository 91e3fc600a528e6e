"""Prompts, parsers and metrics, against gold answers and scikit-learn."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline

from icl_utils import load_dataset, load_model
from icl_utils.data import Dataset, Example, Passage
from icl_utils.lm import Unanswered
from icl_utils.longicl import Benchmark, baselines, evaluate, scores, tables
from icl_utils.longicl.formats import format_for

MODES = ["free", "constrained", "likelihood"]
NESTED = ["org:founded", "org:founded_by", "1", "17", "late", "late post", "so,", "{x}"]


def gold_reply(name, items, words):
    """Read the query off the end of the prompt, and answer in the published format."""

    def reply(prompt):
        item = max(
            items, key=lambda item: (prompt.rfind(item.text) + len(item.text), len(item.text))
        )
        if name == "few_nerd":
            lines = "".join(f"{part.text}: {words[part.label]}\n" for part in item.parts)
            return f"{lines}Sentence: And so on.\nAnd: person-other\n"
        if name == "dialogre":
            asked = prompt.rsplit("entity pairs are ", 1)[1]
            parts = [part for part in item.parts if part.text in asked]
            return " " + ", ".join(words[part.label] for part in parts) + "\nDialogue:"
        return f" {words[item.label]}\nand so on"

    return reply


@pytest.mark.parametrize("variant", ["scattered", "numbered"])
@pytest.mark.parametrize(
    "name", ["goemotions", "banking77", "semeval2010", "few_nerd", "dialogre", "discovery_metaicl"]
)
def test_gold_answers_score_100_on_all_six(data_dir, scripted, name, variant):
    trial = Benchmark(load_dataset(name, data_dir), 100).trial(1, variant=variant)
    lm = scripted(gold_reply(name, trial.items.values(), trial.format.words))
    for mode in MODES[:1] if name == "few_nerd" else MODES:
        rows = pd.DataFrame(evaluate(lm, trial, mode))
        assert set(rows["item"]) == set(trial.items)
        assert scores.score(rows).value == 100
        assert set(rows["status"]) == {"ok"}


@pytest.mark.parametrize("variant", ["scattered", "numbered"])
@pytest.mark.parametrize("mode", MODES)
def test_every_label_can_win(data_dir, toy, scripted, mode, variant):
    lists = ("tacred/relations.txt", "discovery/markers_list.txt")
    labels = NESTED + [word for path in lists for word in (data_dir / path).read_text().split()]
    data = toy(dict.fromkeys(labels, 1), tested=1)
    trial = Benchmark(data, len(labels)).trial(1, variant=variant)

    def copy_from_the_example(prompt):
        tag = re.findall("<.*>", prompt)[-1]
        return re.search(re.escape(tag) + " shown 0\nLabel:(.*\n)", prompt)[1]

    rows = evaluate(scripted(copy_from_the_example), trial, mode)
    assert {row["prediction"] for row in rows if row["correct"]} == set(labels)


def task(name, *labels):
    return format_for(Dataset("any", [], [], [], known_as=name), labels)


@pytest.mark.parametrize(
    ("name", "output", "prediction"),
    [
        ("BANKING77", " Top_Up \nservice query", "top_up"),
        ("BANKING77", " top_up failed", None),
        ("BANKING77", "\ntop_up", None),
        ("TacRED", " Top_Up", None),
        ("Discovery", ' "So."', "so,"),
        (None, " so", None),
    ],
)
def test_each_benchmark_matches_labels_its_own_way(name, output, prediction):
    [mark] = task(name, "top_up", "so,").mark(Example("text", "top_up"), output)
    assert (mark.prediction, mark.valid) == (prediction, prediction is not None)


def counts(marks):
    return [sum(getattr(m, name) for m in marks) for name in ("correct", "predicted", "expected")]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        (" per:boss, per:boss_of.", [2, 2, 2]),
        (" per:boss_of, per:boss", [0, 2, 2]),
        (" it is per:boss", [1, 1, 2]),
        (" unsure, per:boss_of, per:boss, what\nper:boss", [1, 2, 2]),
    ],
)
def test_dialogre_aligns_by_position(output, expected):
    passage = Passage("talk", (Example("(a, b)", "per:boss"), Example("(b, a)", "per:boss_of")))
    assert counts(task("DialogRE", "per:boss", "per:boss_of").mark(passage, output)) == expected


@pytest.mark.parametrize(
    ("output", "expected", "valid"),
    [
        ("Ada: person\nDune: Two: film", [2, 2, 2], True),
        ("Ada: film\nAda: person\nada: person", [1, 2, 2], True),
        ("Ada: person\nno colon\nDune: Two: film", [1, 1, 2], True),
        ("Ada: person\nDune: planet", [1, 2, 2], False),
        ("Sentence: Ada: person", [0, 0, 2], False),
    ],
)
def test_few_nerd_needs_string_and_type(output, expected, valid):
    passage = Passage("text", (Example("Ada", "person"), Example("Dune: Two", "film")))
    marks = task("Few-NERD", "person", "film").mark(passage, output)
    assert (counts(marks), marks[0].valid) == (expected, valid)


@given(st.sampled_from(["Few-NERD", "DialogRE"]), st.text("ab:, \n(*"))
def test_any_output_can_be_marked(name, output):
    passage = Passage("text", (Example("a", "b"), Example("b", "(*")))
    correct, predicted, expected = counts(task(name, "b", "(*").mark(passage, output))
    assert correct <= predicted and correct <= expected == 2


def test_tacred_f1_leaves_invalid_answers_out_of_precision(toy, scripted):
    trial = Benchmark(toy(dict.fromkeys("abc", 1), 20, known_as="TacRED"), 60).trial(1)
    draws = np.random.default_rng(0)
    lm = scripted(lambda prompt: draws.choice([" a", " b", " c", " what?"]))
    rows = pd.DataFrame(evaluate(lm, trial, "free"))
    theirs = f1_score(rows["gold"], rows["output"].str.strip(), labels=[*"abc"], average="micro")
    assert scores.score(rows).value == pytest.approx(100 * theirs)
    assert scores.score(rows).value > 100 * rows["correct"].mean()


def test_a_trailing_space_changes_only_the_end_of_a_free_prompt(toy, scripted):
    benchmark, seen = Benchmark(toy({"a": 1, "b": 1}), 1), []
    lm = scripted(lambda prompt: seen.append(prompt) or "a")
    for variant in ("scattered", "trailing space"):
        evaluate(lm, benchmark.trial(1, variant=variant), "free")
    assert seen[0].endswith("Label:") and seen[1] == seen[0] + " "
    assert evaluate(lm, benchmark.trial(1, variant="trailing space"), "likelihood") == []


@pytest.mark.parametrize("variant", ["scattered", "numbered", "retrieved"])
def test_the_classifiers_learn_an_easy_task_from_the_same_examples(toy, variant):
    data = toy(dict.fromkeys(["parcel", "invoice", "login", "refund", "stock"], 3))
    rows = pd.DataFrame(baselines(Benchmark(data, 10, retrieved_examples=3).trial(1, 0, variant)))
    assert rows.groupby("mode")["correct"].agg(["size", "mean"]).values.tolist() == [[10, 1]] * 2
    capped = pd.DataFrame(baselines(Benchmark(data, 10, max_examples=2).trial(1)))
    assert capped["prediction"].nunique() == 2


def test_logistic_regression_equals_a_plain_fit_on_the_n_grams():
    trial = Benchmark(load_dataset("sample-intents"), 72).trial(3)
    shown = next(iter(trial.examples.values()))
    plain = make_pipeline(
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
        LogisticRegression(C=10, tol=1e-6),
    ).fit([e.text for e in shown], [e.label for e in shown])
    ours = [row["prediction"] for row in baselines(trial) if row["mode"] == "logistic regression"]
    assert ours == plain.predict([item.text for item in trial.items.values()]).tolist()


def test_past_the_regressions_limit_the_nearest_centroid_stands_in(toy):
    data = toy({f"{label:04}x": 2 for label in range(2000)}, tested=1)
    benchmark = Benchmark(data, 300)
    trial = benchmark.trial(2)
    shown, rows = next(iter(trial.examples.values())), pd.DataFrame(baselines(trial))
    assert set(rows["mode"]) == {"nearest neighbour", "nearest centroid"}
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    vectors = features.fit_transform(e.text for e in sorted(shown, key=lambda e: e.label))
    alike = cosine_similarity(features.transform(rows["input"][:300]), vectors[::2] + vectors[1::2])
    assert rows["prediction"][300:].tolist() == [data.labels[i] for i in alike.argmax(axis=1)]
    assert "nearest centroid" in benchmark.notices(2)[0]


def test_calibration_takes_away_a_liking_for_one_label(toy, scripted):
    def score(prompt, candidates):
        label = re.findall("<(.*)>", prompt)[-1]
        return [(word == f" {label}\n") + 5.0 * (word == " a\n") for word in candidates]

    lm, data = scripted(score=score), toy(dict.fromkeys("abcd", 1), 5)
    rows = pd.DataFrame(evaluate(lm, Benchmark(data, 20).trial(1), ["likelihood", "calibrated"]))
    assert rows.groupby("mode")["correct"].mean().to_dict() == {"likelihood": 0.25, "calibrated": 1}
    assert evaluate(lm, Benchmark(data, 15).trial(1), "calibrated") == []
    long = evaluate(scripted(longest=5), Benchmark(data, 20).trial(1), "calibrated")
    assert [row["status"] for row in long] == ["does not fit"] * 20


def test_a_refused_prompt_is_counted_and_not_scored(toy, scripted):
    class Prudish(scripted):
        def _answer(self, job, prompts, candidates):
            if refused := [i for i, p in enumerate(prompts) if "<b> asked" in p]:
                raise Unanswered("no", dict.fromkeys(refused, "refused"))
            return super()._answer(job, prompts, candidates)

    trial = Benchmark(toy({"a": 1, "b": 1}), 8).trial(1)
    rows = pd.DataFrame(evaluate(Prudish(lambda _: " a\n"), trial, MODES)).assign(
        model="m", dataset="toy"
    )
    summary = scores.summary(rows)
    assert summary.groupby("metric")["value"].unique().map(list).to_dict() == {
        "accuracy": [100],
        "invalid": [0],
        "does not fit": [0],
        "refused": [50],
    }
    assert set(tables.scoreboard(summary)["refused %"]) == {50}


def test_a_prompt_knows_its_turns_and_is_counted_once(toy, scripted):
    trial, lm, counted = Benchmark(toy({"a": 1}), 1, instruction="Go.").trial(1), scripted(), []
    lm.count_tokens = lambda texts: counted.extend(texts) or [1] * len(texts)
    evaluate(lm, trial, MODES)
    [query] = trial.items.values()
    assert [prompt.parts for prompt in lm.asked] == 3 * [
        ("Go.\nText: <a> shown 0\nLabel:", " a\n", f"Text: {query.text}\nLabel:")
    ]
    assert counted.count(lm.asked[0]) == 1


def test_discovery_at_174_labels_and_50k_tokens(tmp_path, monkeypatch):
    """Generated rows in the hub's layout, through the real kernel with a tiny random network."""
    import datasets
    import torch
    import transformers
    from tokenizers import ByteLevelBPETokenizer

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    draws, folder = np.random.default_rng(0), tmp_path / "sileod/discovery"
    folder.mkdir(parents=True)
    for split, each in (("train", 5), ("test", 1)):
        rows = [
            {f"sentence{i}": " ".join(draws.choice([*"abcdefg"], 22)) for i in (1, 2)}
            | {"label": f"marker_{label},"}
            for label in range(174)
            for _ in range(each)
        ]
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    trial = Benchmark(load_dataset("discovery", tmp_path), 2).trial(5)

    pieces = ByteLevelBPETokenizer()
    prompts = trial.prompts(list(trial.items.items()))
    pieces.train_from_iterator(prompts, 400, special_tokens=["</s>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, eos_token="</s>"
    )
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=400, num_hidden_layers=1, max_position_embeddings=2**16, **sizes
    )
    torch.manual_seed(0)
    for part in (tokenizer, transformers.LlamaForCausalLM(config)):
        part.save_pretrained(tmp_path / "model")

    lm = load_model(tmp_path / "model", device="cpu")
    rows = pd.DataFrame([row for mode in MODES for row in evaluate(lm, trial, mode, 4)])
    assert set(rows["examples"]) == {5 * 174} and rows["tokens"].min() > 50_000
    assert rows["status"].tolist() == ["invalid"] * 2 + ["ok"] * 4
    assert lm.usage.computed_tokens < 1.05 * rows["tokens"].max()  # the demonstration ran once
