"""Draws, prompts and baselines."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from icl_utils import load_dataset, load_model
from icl_utils.compare import Comparison, experiment
from icl_utils.compare.setups import Setup, ask, candidates
from icl_utils.compare.sizes import default_sizes
from icl_utils.data import Example
from icl_utils.errors import UserError
from icl_utils.fewshot.prompts import telling_starts

DEFAULTS = {
    **{"seed": 0, "lengths": [0, 3, 9], "test_size": 16, "most_retrieved": 3},
    **{"templates": [], "instructions": [], "label_wordings": [], "whole_labels": False},
    **{"metric": "accuracy", "most_states": 0, "repeats": 6},
    "selections": ["random", "balanced", "retrieved"],
}


def comparison(source, data=None, **changes):
    return Comparison(load_dataset(source, **data or {}), SimpleNamespace(**DEFAULTS | changes))


def drawn(found):
    (shown,) = found.shown("balanced", 9, 2, ["x"])
    return found.items(2)[["input", "part"]].values.tolist(), [e.text for e in found.pool.at(shown)]


def test_a_draw_depends_on_the_data_and_the_seed_alone(tickets, tmp_path):
    tickets.sample(frac=1, random_state=1).to_csv(tmp_path / "other.csv", index=False)
    reworded = {"template": "{text} => {label}", "label_words": {"17": "delivery"}}
    first = drawn(comparison(tickets))
    assert drawn(comparison(tmp_path / "other.csv", reworded, lengths=[9, 50])) == first
    assert drawn(comparison(tickets, seed=1)) != first


def test_repeats_use_up_the_test_set_and_an_item_keeps_its_half(tickets):
    found = comparison((tickets[:39], tickets[39:]))  # of 105 test items
    items = [row for repeat in range(20) for row in found.items(repeat).itertuples()]
    assert len({row.item for row in items[:105]}) == 105
    assert len({(row.input, row.part) for row in items}) == 105
    assert Counter(row.part for row in items[:16]) == {"choosing": 8, "reporting": 8}


def test_a_small_file_is_all_tested_and_no_text_meets_itself(tickets):
    copies = tickets[:30].assign(text=tickets.text[:30].str.upper())
    found, tested = comparison(pd.concat([tickets, copies])), []
    for repeat in range(6):
        items = found.items(repeat, whole_fold=True)
        known = {e.text.lower() for e in found.pool.at(found.training.places(repeat))}
        assert known == set(tickets.text) - set(items["input"].str.lower())
        assert items.value_counts(["gold", "part"]).tolist() == [4] * 6
        tested += items["input"].str.lower().tolist()
    assert sorted(tested) == sorted(tickets.text)


def test_a_large_file_is_split_once_and_the_winner_learns_from_both_sides(tickets, monkeypatch):
    monkeypatch.setattr(experiment, "SMALL", 100)
    found = comparison(tickets, test_size=500)
    known = {e.text for e in found.pool.at(found.training.places(3))}
    assert (len(known), len(found.pool.records)) == (108, 144)
    assert set(found.items(3)["input"]) == set(tickets.text) - known


def test_ways_to_choose_examples(tickets):
    found = comparison(tickets)
    for selection in ("random", "balanced"):
        (short,), (long,) = (found.shown(selection, n, 1, ["x"]) for n in (3, 9))
        assert long[:3] == short and len(set(long)) == 9
    assert set(Counter(e.label for e in found.pool.at(long)).values()) == {3}
    wanted = found.pool.records[place := found.training.places(0)[5]]
    (shown,) = found.shown("retrieved", 3, 0, [wanted.text])
    assert shown[-1] == place and {e.label for e in found.pool.at(shown)} == {wanted.label}


def test_names_number_only_the_wordings_that_vary(tickets):
    found = comparison(tickets, instructions=["", "Pick.", ""], selections=["retrieved"])
    examples = ["0-examples", "3-retrieved"]
    assert list(found.setups) == [f"instruction{n}/{e}" for n in (1, 2) for e in examples]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"templates": ["{label}: {text}"]}, "end with {label}"),
        ({"label_wordings": [{"bills": "x"}]}, "names 'bills'"),
        ({"label_wordings": [{"17": "Billing"}]}, "a word of its own"),
        ({"selections": []}, "at least one value"),
        ({"instructions": list(map(str, range(200)))}, "over 1,000 set-ups"),
    ],
)
def test_bad_factors_are_refused(tickets, changes, message):
    with pytest.raises(UserError, match=message):
        comparison(tickets, **changes)


def test_the_prompt(scripted):
    setup = Setup("Q: {text}\nA: {label}", "One of {labels}. {other}", '{"1": "good"}')
    form = setup.format(["0", "1"])
    (prompt,) = form.prompts([[Example("a {b}", "1"), Example("c", "0")]], ["{label}"])
    assert prompt == "One of 0, good. {other}\n\nQ: a {b}\nA: good\n\nQ: c\nA: 0\n\nQ: {label}\nA:"
    assert prompt.parts[1::2] == (" good\n\n", " 0\n\n")
    assert candidates(scripted(), form, False) == [" 0", " good"]


@given(st.sets(st.text("ab1_ é", min_size=1, max_size=6), min_size=2, max_size=30))
def test_a_telling_start_begins_its_own_label_and_no_other(words):
    labels = [f" {word}\n" for word in sorted(words)]
    for label, start in zip(labels, telling_starts(labels), strict=True):
        assert [other for other in labels if other.startswith(start)] == [label]


def test_many_labels_are_scored_by_their_telling_starts(scripted):
    labels = ["card", "card_not_working", "card_arrival_date", *(f"x{n} y" for n in range(20))]
    setup = Setup("{text}: {label}")
    found = candidates(scripted(), setup.format(labels), False)
    assert found[:5] == [" card\n\n", " card_not", " card_arrival", " x0", " x1 y"]
    assert candidates(scripted(), setup.format(labels), True)[1] == " card_not_working\n\n"


def test_probabilities_are_those_of_the_models_scores(llama):
    lm = load_model(llama, dtype="float32")
    form = Setup("{text}: {label}").format(["1", "17"])
    prompts, scored = form.prompts([[Example("a", "17")]], ["b"]), candidates(lm, form, False)
    (row,) = ask(lm, form, prompts, False).itertuples()
    assert [c.strip() for c in scored] == ["1", "17"] and scored[0].endswith("\n")
    shares = np.exp(lm.score([str(prompts[0])], scored)[0])
    assert row.probability == pytest.approx(shares.max() / shares.sum(), abs=1e-4)


def test_a_model_that_only_writes(scripted):
    lm = scripted(lambda prompt: prompt.removesuffix(":"), longest=20, abilities={"generate"})
    form = Setup("{text}: {label}", label_words='{"1": "good"}').format(["0", "1"])
    rows = ask(lm, form, form.prompts([[]] * 3, [" **Good**.\nx", "goodish", "x" * 30]), False)
    assert rows.status.tolist() == ["ok", "invalid", "does not fit"]
    assert rows.prediction[0] == "1" and rows.prediction[1:].isna().all()


def test_default_sizes_shrink_with_long_texts_and_many_labels():
    def sizes(words, labels):
        names = [f"{n}intent_of_many" for n in range(labels)]
        return default_sizes([Example("word " * words, names[0])], names)

    assert sizes(10, 2)[0] == [0, 8, 32] and sizes(10, 150)[0] == [0, 4, 16]
    assert sizes(10, 2)[1] > sizes(10, 150)[1] >= 16
    assert sizes(300, 2) == ([0, 1, 2], 16)


def test_the_regression_is_a_strong_baseline(data_dir):
    found = comparison("cr", {"data_dir": data_dir}, lengths=[0], test_size=300)
    commonest, nearest = ((r.gold == r.prediction).mean() for r in found.baselines(0))
    items, trained = found.items(0), found.training.regressions({})
    answers = trained.answers("regression", items["input"].tolist())
    assert commonest < nearest < 0.77 < (items.gold == answers.prediction).mean()
