"""The notebook on models whose behaviour is known, and labelling with what it measured."""

from argparse import ArgumentParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from icl_utils import compare, load_model
from icl_utils.compare import load_labeller, tables
from icl_utils.errors import UserError
from icl_utils.report.scores import Scores
from icl_utils.runner import predict

SMALL = {"lengths": [0, 3], "selections": ["balanced"], "repeats": 5, "test_size": 20}


def main(arguments):
    predict.add_arguments((parser := ArgumentParser()).add_argument)
    return predict.run(parser.parse_args(arguments))


def ranking_of(results):
    return compare.rank(Scores.of(results, ["part", "setup"], "accuracy"))[0]


def test_a_comparison_finds_the_learner(run_notebook, models, tickets, tmp_path):
    guesser, learner = models()
    templates = ["Text: {text}\nLabel: {label}", "{text} => {label}"]
    results = run_notebook(
        "compare", guesser, learner, datasets=[tickets], templates=templates, live=True, **SMALL
    )
    items, ranking = results.items, ranking_of(results)
    asked = items.groupby(["model", "setup"])["input"].agg(tuple)
    assert asked.nunique() == 1 and len(asked) == 2 * (8 + 3)
    assert (
        items.query("length == 3")
        .groupby("repeat")
        .examples.agg(lambda shown: len(set(map(tuple, shown))))
        .eq(1)
        .all()
    )

    # Both templates are perfect, so the shorter wins.
    assert ranking.best.name == "model 1/template2/3-balanced/calibrated"
    assert [e.name for e in ranking.tied] == ["model 1/template1/3-balanced/calibrated"]
    assert "model 1 with template 2, 3 balanced examples, calibrated" in results.answer
    assert "None of them is cheaper." in results.findings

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

    again = run_notebook("compare", saved_results=[str(tmp_path)])
    assert again.findings == results.findings


def test_the_choice_does_not_flatter_and_a_regression_may_win(run_notebook, models, tickets):
    wordings = {"instructions": list("abc"), "lengths": [0]}
    results = run_notebook("compare", models()[0], datasets=[tickets], **SMALL | wordings)
    own = results.items.dropna(subset="template")
    right = (own.gold == own.prediction).groupby([own.part, own.setup]).mean() * 100
    best = ranking_of(results).best
    assert right["choosing"][best.setup] == right["choosing"].max()
    assert best.score.value == pytest.approx(right["reporting"][best.setup])
    assert not set(best.rows.item) & set(own.item[own.part == "choosing"])
    assert any(sentence.startswith("The regression wins.") for sentence in results.findings)
    assert f"on {best.rows.item.nunique()} items" in results.answer
    assert results.answer.endswith("regression wins with 100%.")
    assert results.claims.verdict.tolist() == ["fails"]


def test_a_labeller_repeats_what_was_measured(run_notebook, models, tickets, tmp_path):
    lm = models()[1]
    factors = {"selections": ["random", "retrieved"], "label_wordings": [{"17": "delivery"}]}
    sizes = SMALL | factors | {"repeats": 2, "instructions": ["Pick one of {labels}."]}
    results = run_notebook("compare", lm, datasets=[tickets], **sizes)
    rows = results.items.query("repeat == 1 and (template.notna() or setup == 'regression')")
    assert rows.setup.nunique() == 7
    for name, own in rows.groupby("setup"):
        labeller = load_labeller(tmp_path, name, demonstration=1, model=lm)
        labeller(["about the parcel"])
        lm.asked.clear()
        found = labeller(own["input"])
        assert found.prediction.equals(own.prediction.astype(object))
        np.testing.assert_allclose(found.probability, own.probability)
        assert lm.asked == [results.prompt(prompt) for prompt in own.prompt.dropna()]
        alone = labeller([None, f" {own['input'].iloc[3]} ".replace(" ", "\xa0")])
        assert alone.status.tolist() == ["no text", "ok"]
        assert alone.probability[1] == pytest.approx(own.probability.iloc[3])

    for options, message in [
        ({"setup": "3-random"}, "Try '3-random/raw'"),
        ({"setup": "raw"}, "No one set-up"),
        ({"demonstration": 2}, "has 0, 1"),
        ({"dataset": "other"}, "is of 'DataFrame'"),
        ({}, "as model="),
    ]:
        with pytest.raises(UserError, match=message):
            load_labeller(tmp_path, **options)(["about the parcel"])


def test_when_nothing_fits_the_page_says_so(run_notebook, scripted, tickets, tmp_path):
    results = run_notebook("compare", scripted(longest=5), datasets=[tickets], **SMALL)
    assert results.answer.startswith("Too early to say")
    with pytest.raises(UserError, match="No set-up answered enough"):
        load_labeller(tmp_path)


def test_from_a_spreadsheet_to_a_labelled_file(run_notebook, tiny, llama, tickets, tmp_path):
    """With a network: its options are kept, its answers stored, and other weights refused."""
    tickets.to_csv(train := tmp_path / "tickets.csv", index=False)
    sizes = {"lengths": [1], "selections": ["random"], "repeats": 1, "test_size": 16}
    given = {"models": [str(llama)], "datasets": [str(train)], "dtype": "float32"}
    items = run_notebook("compare", **given, **sizes).items
    train.unlink()
    measured = items[items.setup == "1-random/calibrated"][::-1]
    measured[["input"]].to_csv(new := tmp_path / "new.csv", index=False)
    (tmp_path / "store/calls.sqlite").unlink()
    target = tmp_path / "labelled.csv"
    command = [str(new), "--to", str(target), "--out", str(tmp_path)]
    assert main([*command, "--setup", "calibrated"]) == 0
    found = pd.read_csv(target, dtype={"prediction": str})
    assert found.prediction.tolist() == measured.prediction.tolist()
    np.testing.assert_allclose(found.probability, measured.probability, atol=1e-3)

    lm = load_model(llama, dtype="float32", store=tmp_path / "store")
    load_labeller(tmp_path, model=lm)(measured["input"])
    assert lm.usage.computed_tokens == 0

    with pytest.raises(UserError, match="does not have the weights that were measured"):
        main([*command, "--model", str(tiny(seed=1))])
    with pytest.raises(UserError, match="holds no comparison"):
        main([*command[:-1], str(tmp_path / "none")])
