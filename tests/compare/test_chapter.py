"""The notebook on models whose behaviour is known, and labelling with what it measured."""

import re
from argparse import ArgumentParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, recall_score

from icl_utils import compare, load_model
from icl_utils.compare import charts, load_labeller, tables
from icl_utils.errors import UserError
from icl_utils.report.scores import Scores
from icl_utils.runner import predict

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SMALL = {"lengths": [0, 3], "selections": ["balanced"], "repeats": 5, "test_size": 20}


def main(arguments):
    predict.add_arguments((parser := ArgumentParser()).add_argument)
    return predict.run(parser.parse_args(arguments))


def ranking_of(results):
    return compare.rank(Scores.of(results, ["part", "setup"], "accuracy"))[0]


def test_a_comparison_finds_the_learner(compared, models, tickets, tmp_path):
    guesser, learner = models()
    templates = ["Text: {text}\nLabel: {label}", "{text} => {label}"]
    results = compared(
        guesser, learner, datasets=[tickets], templates=templates, live=True, **SMALL
    )
    items, ranking = results.items, ranking_of(results)
    asked = items[~items.setup.isin(["regression", "majority", "nearest"])]
    asked = asked.groupby(["model", "setup"])["input"].agg(tuple)
    assert asked.nunique() == 1 and len(asked) == 2 * (8 + 1)
    assert (
        items.query("length == 3")
        .groupby("repeat")
        .examples.agg(lambda shown: len(set(map(tuple, shown))))
        .eq(1)
        .all()
    )

    # Both templates are perfect, so the shorter leads. So is the regression, which costs less.
    assert ranking.prompt.name == "model 1/template2/3-balanced/calibrated"
    assert ranking.best.name == "regression"
    assert [e.name for e in ranking.tied] == [
        f"model 1/template{number}/3-balanced/calibrated" for number in (2, 1)
    ]
    assert "A prompt was not shown to be worth it" in results.answer

    scores = Scores.of(results, "setup", "accuracy")
    effects = tables.effects(scores, "DataFrame").set_index("factor")
    own = items.dropna(subset="template")
    right = 100 * (own.gold == own.prediction)
    for factor, column in {"model": "model", "examples": "length", "method": "method"}.items():
        first, second = right.groupby(own[column], sort=False).mean()
        assert effects.difference[factor] == pytest.approx(second - first)
        assert effects["difference low"][factor] > 0
    assert effects["difference low"]["template"] < 0 < effects["difference high"]["template"]

    rows = items.query("model == 'model 0' and setup == 'template1/0-examples/raw'")
    saved = results.summary.query("model == 'model 0' and metric == 'pooled_macro_f1'")
    found = saved.set_index("setup").value["template1/0-examples/raw"]
    assert found == pytest.approx(100 * f1_score(rows.gold, rows.prediction, average="macro"))

    again = compared(saved_results=[str(tmp_path)])
    assert again.findings == results.findings


def test_the_choice_does_not_flatter_and_a_regression_may_win(compared, models, tickets):
    wordings = {"instructions": list("abc"), "lengths": [0]}
    results = compared(models()[0], datasets=[tickets], **SMALL | wordings)
    own = results.items.dropna(subset="template")
    right = (own.gold == own.prediction).groupby([own.part, own.setup]).mean() * 100
    prompt = ranking_of(results).prompt
    assert right["choosing"][prompt.setup] == right["choosing"].max()
    assert prompt.score.value == pytest.approx(right["reporting"][prompt.setup])
    assert not set(prompt.rows.item) & set(own.item[own.part == "choosing"])
    assert "is a regression on words and letters, with accuracy 100" in results.answer
    assert f"not worth it: the best one is {100 - prompt.score.value:.0f} [" in results.answer
    assert results.claims.verdict.tolist() == ["fails"]


def test_a_prompt_wins_where_only_the_model_knows_and_texts_count_once(
    compared, scripted, tmp_path
):
    def knows(prompt, candidates):
        return np.eye(2)[int(re.findall(r"\d+", prompt)[-1]) % 7 % 2]

    numbers = np.random.default_rng(0).choice(10**6, 60, replace=False)
    table = pd.DataFrame({"text": numbers, "label": np.array(["a", "b"])[numbers % 7 % 2]})
    lm, sizes = scripted(score=knows), {"lengths": [1], "selections": ["retrieved"], "repeats": 12}
    results = compared(lm, datasets=[table], **sizes)
    assert "is model 0 with 1 retrieved example," in results.answer
    assert "A prompt was worth it" in results.answer
    assert results.claims[["verdict", "method"]].values.tolist() == [["holds", ""]]

    ranking, summary = ranking_of(results), results.summary.dropna(subset="n")
    assert len(ranking.rows(ranking.best)) == 3 * 60
    assert set(summary.n[summary.part.isna()]) == {60}
    assert charts.confusion(ranking).table["items"].sum() == 60
    assert tables.recalls(ranking).texts.sum() == 60

    lm.asked.clear()
    assert load_labeller(tmp_path, model=lm)(table.text).prediction.tolist() == list(table.label)
    # Every row can be retrieved now, so each is its own nearest example.
    assert all(len(set(re.findall(r"\d+", prompt))) == 1 for prompt in lm.asked[-60:])


def test_the_winner_is_fitted_on_all_rows_and_scored_on_unseen_ones(compared, llama, tmp_path):
    """Labels at random can only be remembered."""
    generator = np.random.default_rng(0)
    texts = ["".join(generator.choice(list("abcdefghijklmnop"), 12)) for _ in range(96)]
    table = pd.DataFrame({"text": texts, "label": generator.choice(["x", "y"], 96, p=[0.7, 0.3])})
    options = {"models": [str(llama)], "encoder": ENCODER, "lengths": [], "metric": "macro_f1"}
    results = compared(datasets=[table], dtype="float32", **options)
    assert results.claims.verdict.tolist() == ["not tested"]
    assert "cross-validated" in str(results.datasets) and "25%" not in str(results.datasets)
    for name in ("regression", "encoder", "states", "average"):
        rows = results.items[results.items.setup == name]
        assert sorted(rows["input"]) == sorted(texts)
        assert f1_score(rows.gold, rows.prediction, average="macro") < 0.65
    own = rows[rows.repeat == 2]
    again = load_labeller(tmp_path, "average", demonstration=2)(own["input"])
    assert again.prediction.tolist() == own.prediction.tolist()
    labeller = load_labeller(tmp_path, "regression")
    assert labeller(texts).prediction.tolist() == table.label.tolist()
    chance = labeller([text[::-1] for text in texts]).probability.mean()
    assert chance == pytest.approx(table.label.eq("x").mean(), abs=0.1)
    assert labeller.least_probability(0.95) == np.inf

    ranking = ranking_of(results)
    rows = ranking.rows(ranking.best)
    recalls = tables.recalls(ranking).set_index("label").recall[["x", "y"]] / 100
    np.testing.assert_allclose(recalls, recall_score(rows.gold, rows.prediction, average=None))

    other = load_model(llama, dtype="float32")
    other.hidden = lambda *asked, hidden=other.hidden: -hidden(*asked)
    with pytest.raises(UserError, match="`states` is not the model that was measured"):
        load_labeller(tmp_path, "states", model=other)(texts)


def test_a_labeller_repeats_what_was_measured(compared, models, tickets, tmp_path):
    lm = models()[1]
    factors = {"selections": ["random", "retrieved"], "label_wordings": [{"17": "delivery"}]}
    sizes = SMALL | factors | {"repeats": 2, "instructions": ["Pick one of {labels}."]}
    results = compared(lm, datasets=[tickets], **sizes)
    rows = results.items.query("repeat == 1 and (template.notna() or setup == 'regression')")
    assert rows.setup.nunique() == 7
    for name, own in rows.groupby("setup"):
        labeller = load_labeller(tmp_path, name, demonstration=1, model=lm)
        labeller(["about the parcel"])
        lm.asked.clear()
        found = labeller(own["input"])
        assert found.prediction.equals(own.prediction.astype(object))
        assert (np.diff(found.probability[own.probability.sort_values().index]) > -1e-9).all()
        assert lm.asked == [results.prompt(prompt) for prompt in own.prompt.dropna()]
        alone = labeller([None, f" {own['input'].iloc[3]} ".replace(" ", "\xa0")])
        assert alone.status.tolist() == ["no text", "ok"]
        assert alone.probability[1] == pytest.approx(found.probability.iloc[3])

    for options, message in [
        ({"setup": "3-random"}, "Try '3-random/raw'"),
        ({"setup": "raw"}, "No one set-up"),
        ({"demonstration": 2}, "has 0, 1"),
        ({"dataset": "other"}, "is of 'DataFrame'"),
        ({"setup": "prompt"}, "as model="),
    ]:
        with pytest.raises(UserError, match=message):
            load_labeller(tmp_path, **options)(["about the parcel"])


def test_with_no_prompt_that_fits_and_no_encoder_a_regression_labels(
    compared, scripted, tickets, tmp_path
):
    results = compared(scripted(longest=5), datasets=[tickets], encoder="./absent", **SMALL)
    assert results.answer.endswith("No prompt has a score to set beside that.")
    assert "`encoder` could not be loaded" in str(results.notes("notice"))
    assert load_labeller(tmp_path)(["about the parcel"]).prediction[0] == "17"


def test_from_a_spreadsheet_to_a_labelled_file(compared, tiny, llama, tickets, tmp_path):
    """With a network: its options are kept, its answers stored, and other weights refused."""
    tickets.to_csv(train := tmp_path / "tickets.csv", index=False)
    sizes = {"lengths": [1], "selections": ["random"], "repeats": 1, "test_size": 16}
    given = {"models": [str(llama)], "datasets": [str(train)], "dtype": "float32", "most_states": 0}
    items = compared(**given, **sizes).items
    train.unlink()
    measured = items[items.setup == "1-random/calibrated"][::-1]
    measured[["input"]].to_csv(new := tmp_path / "new.csv", index=False)
    (tmp_path / "store/calls.sqlite").unlink()
    target = tmp_path / "labelled.csv"
    command = [str(new), "--to", str(target), "--setup", "calibrated", "--out", str(tmp_path)]
    assert main([*command, "--accuracy", "0.95"]) == 0
    found = pd.read_csv(target, dtype={"prediction": str})
    assert found.prediction.tolist() == measured.prediction.tolist()
    assert found.review.eq("yes").all()

    lm = load_model(llama, dtype="float32", store=tmp_path / "store")
    load_labeller(tmp_path, "prompt", model=lm)(measured["input"])
    assert lm.usage.computed_tokens == 0

    with pytest.raises(UserError, match="does not have the weights that were measured"):
        main([*command, "--model", str(tiny(seed=1))])
    with pytest.raises(UserError, match="holds no comparison"):
        main([*command[:-1], str(tmp_path / "none")])
