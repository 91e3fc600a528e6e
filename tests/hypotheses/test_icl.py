from dataclasses import replace

import numpy as np
import pytest

from icl_utils import load_model
from icl_utils.data import Example
from icl_utils.hypotheses import Protocol, ResponseMap, Task, icl, permutation, tau
from icl_utils.hypotheses.answers import worked_example

G = ResponseMap({"negative": "Ne", "positive": "por"})


@pytest.fixture
def biased(reviews):
    """Knows every answer, but favours the first label by more than that knowledge is worth."""
    gold = {reviews.prompt([], example.text): example.label for example in reviews.test}

    def answer(prompt, candidates):
        positive = gold[prompt[prompt.rindex("\nReview:") :]] == "positive"
        return [-1.0, -4.0 if positive else -5.0]

    return answer


@pytest.mark.parametrize("sharing", [16, 1])
def test_calibration_removes_a_label_bias(scripted, biased, reviews, sharing):
    rows = icl(scripted(biased), G @ reviews, Protocol(32, sharing).draw(reviews, [2, 4]))
    assert len(rows) == 64 and set(rows.prediction) == {"negative"}
    assert (rows.calibrated == rows.gold).all()


def test_each_demonstration_is_calibrated_by_itself(scripted, biased, reviews):
    sample = Protocol(32, 16).draw(reviews, [2])
    first = reviews.format.demonstration(sample.episodes[0].pairs)

    def answer(prompt, candidates):
        return np.add(biased(prompt, candidates), [0, 9 * prompt.startswith(first)])

    rows = icl(scripted(answer), reviews, sample)
    assert (rows.calibrated == rows.gold).all()


def test_too_few_queries_and_tau_g_are_never_calibrated(lm, reviews):
    assert icl(lm, reviews, Protocol(15, 15).draw(reviews, [2])).calibrated.isna().all()
    task = tau(ResponseMap({f"a{i}": f"b{i}" for i in range(20)}))
    assert icl(lm, task, Protocol(20, 20).draw_pairs(task, 32, 2)).calibrated.isna().all()


def test_a_prompt_that_does_not_fit_is_a_status(scripted, reviews):
    rows = icl(scripted(longest=900), reviews, Protocol().draw(reviews, [1, 40]))
    assert rows.groupby("length").status.agg(set).to_dict() == {1: {"ok"}, 40: {"does not fit"}}
    assert rows[rows.length == 40].prediction.isna().all()


def test_a_model_that_cannot_score_writes_its_answers(scripted, reviews):
    replies = iter([" Por.", "ne", "portal", ""])
    lm = scripted(lambda *_: next(replies), abilities=["generate"])
    rows = icl(lm, G @ reviews, Protocol(4).draw(reviews, [2]))
    assert rows.prediction[:2].tolist() == ["positive", "negative"]
    assert rows.status.tolist() == ["ok", "ok", "invalid", "invalid"]
    assert set(rows.method) == {"generated"}


def test_a_written_answer_is_the_longest_label_that_it_starts_with():
    task = tau(ResponseMap({"a": "1", "b": "17", "c": "1 star"}))
    found = [task.format.read_start(text) for text in [" 17", "1", "**1 Star**", "170"]]
    assert found == ["b", "a", "c", None]


def test_the_worked_example_shows_what_the_model_saw(lm, reviews):
    task = reviews @ permutation(lm, reviews)
    example = worked_example(lm, task, Protocol(2).draw(task, [1, 4, 16]))
    assert example["prompt"] in map(lm.tokenizer.decode, lm.asked)
    assert list(example["scores"]) == ["negative", "positive"]


@pytest.fixture(scope="module")
def real():
    return load_model("HuggingFaceTB/SmolLM2-135M")


@pytest.mark.parametrize("labels", [["1", "17"], ["billing", "billing error"]])
def test_every_label_can_win_even_if_another_is_its_start(real, labels):
    for label in labels:
        examples = [Example(text, label) for text in "abcd"]
        task = Task("t", examples, examples[:1], {x: x for x in labels}, "{text}: {label}")
        for asked in (task, task @ permutation(real, task)):
            assert icl(real, asked, Protocol().draw(task, [4])).prediction.tolist() == [label]


def test_token_ids_score_as_the_text_does(real, reviews):
    task = replace(reviews, responses={"negative": "not good", "positive": "good"})
    sample = Protocol(2).draw(task, [1])
    as_text = icl(real, task, sample).scores.tolist()
    as_ids = icl(real, task @ permutation(real, task, share=0), sample).scores.tolist()
    np.testing.assert_allclose(as_ids, as_text, atol=1e-3)
