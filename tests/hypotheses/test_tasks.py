from dataclasses import replace

import numpy as np
import pytest

from icl_utils.data import Dataset, Example, Passage
from icl_utils.errors import UserError
from icl_utils.hypotheses import PromptMap, Protocol, ResponseMap, Task, flipped, tau

G = ResponseMap({"negative": "Ne", "positive": "por"})


def test_ra_changes_the_responses_and_nothing_else(reviews):
    pairs = [Example("dull {x} $1", "negative"), Example("fun", "positive")]
    ra = G @ reviews
    assert ra.prompt(pairs, "ok") == (
        "\nReview: dull {x} $1\nSentiment: Ne\nReview: fun\nSentiment: por\nReview: ok\nSentiment:"
    )
    assert ra.format.candidates() == [" Ne", " por"]


def test_a_template_with_no_space_before_the_label_gets_none(reviews):
    task = replace(reviews, template="{{{text}}}\n{label}")
    assert task.prompt([Example("a", "positive")], "b") == "\n{a}\npositive\n{b}\n"


def test_response_maps_compose_associatively(reviews):
    second = ResponseMap({"Ne": "left", "por": "right"})
    flip = flipped(reviews.labels)
    assert ((second @ G) @ flip) @ reviews == second @ (G @ (flip @ reviews))
    assert (second @ G @ flip @ reviews).responses == {"negative": "right", "positive": "left"}


def test_prompt_maps_compose_associatively_and_commute_with_g(reviews):
    h1, h2 = PromptMap(np.array([1, 2, 0])), PromptMap(np.array([0, 0, 2]))
    for task in (reviews @ (h2 @ h1), (reviews @ h2) @ h1):
        assert task.h([0, 1, 2]).tolist() == [0, 2, 0]
    assert (G @ reviews) @ h1 == G @ (reviews @ h1)


def test_any_function_of_the_text_is_a_prompt_map(reviews):
    assert (
        (reviews @ str.upper @ (lambda text: text + "z"))
        .prompt([], "a")
        .startswith("\nReview: AZ\n")
    )


def test_bad_maps_and_datasets_are_refused(news):
    with pytest.raises(UserError, match="two labels one word"):
        ResponseMap({"a": "x", "b": "x"})
    with pytest.raises(UserError, match="no word for 'world'"):
        G @ news
    passages = [Passage("a b", (Example("a", "x"),))]
    with pytest.raises(UserError, match="several labels a text"):
        Task.of(Dataset("entities", passages, passages, ["x"]))


def test_a_draw_does_not_depend_on_the_other_lengths_or_on_g(reviews):
    short = Protocol().draw(reviews, [4], repeat=3).episodes[0]
    long = Protocol().draw(G @ reviews, [2, 30], repeat=3).episodes[0]
    assert long.pairs[:4] == short.pairs and long.queries == short.queries
    assert len(set(long.pairs)) == 30
    assert Protocol().draw(reviews, [4], repeat=4).episodes[0].pairs != short.pairs


def test_the_papers_protocol_gives_each_query_its_own_demonstration(reviews):
    episodes = Protocol(20, 1).draw(reviews, [8]).episodes
    assert len({tuple(episode.pairs) for episode in episodes}) == 20
    assert len({item for episode in episodes for item in episode.queries}) == 20


def test_a_draw_stops_at_the_rows_that_there_are(reviews):
    few = replace(reviews, train=reviews.train[:5], test=reviews.test[:3])
    sample = Protocol().draw(few, [2, 8, 16])
    assert sample.lengths == [2, 5] and sample.at(16).lengths == [5]
    assert set(sample.episodes[0].pairs) == set(few.train)
    assert len(sample.episodes[0].queries) == 3


def test_every_example_is_equally_likely_in_every_place(reviews):
    few = replace(reviews, train=reviews.train[:4])
    counts = np.zeros((4, 4))
    for repeat in range(2000):
        for place, pair in enumerate(Protocol(1).draw(few, [4], repeat).episodes[0].pairs):
            counts[place, few.train.index(pair)] += 1
    assert counts / 2000 == pytest.approx(0.25, abs=0.035)


def test_random_labels_keep_the_texts_and_lose_the_truth(news):
    sample = Protocol(48, 1).draw(news, [32])
    control = Protocol().with_random_labels(news, sample)
    true, random = ([p for e in s.episodes for p in e.pairs] for s in (sample, control))
    assert [p.text for p in true] == [p.text for p in random]
    assert np.mean([a == b for a, b in zip(true, random, strict=True)]) == pytest.approx(0.25, 0.15)


@pytest.mark.parametrize(("classes", "length", "queries"), [(2, 1, 16), (14, 14, 16), (77, 8, 1)])
def test_tau_g_always_shows_the_pair_that_it_asks_about(classes, length, queries):
    task = tau(ResponseMap({f"label {i}": f"word {i}" for i in range(classes)}))
    episodes = Protocol(16, queries).draw_pairs(task, length, demonstrations=80).episodes
    for episode in episodes:
        assert len(episode.pairs) == length
        assert set(episode.queries.values()) <= set(episode.pairs)
    assert {q.label for e in episodes for q in e.queries.values()} == set(task.labels)
