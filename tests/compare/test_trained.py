"""Regressions, calibration and chances, on made-up data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from icl_utils.data import Example
from icl_utils.fewshot.calibration import decided, label_bias
from icl_utils.fewshot.chances import chance_of_right, least_to_trust
from icl_utils.fewshot.regressions import Regressions


def regressions(share, balanced):
    """Texts say nothing. One view is noise. In the other, the classes are two deviations apart."""
    generator = np.random.default_rng(0)
    gold, texts = generator.random(1120) < share, list(map(str, range(1120)))
    vectors = generator.normal(size=(2, 1120, 8)) + 10
    vectors[0, :, 0] += 2 * gold
    views = {
        name: lambda texts, own=own: own[list(map(int, texts))]
        for name, own in zip(("encoder", "states"), vectors, strict=True)
    }
    labels = np.where(gold, "rare", "usual")
    examples = list(map(Example, texts[:120], labels))
    found = Regressions(examples, np.arange(120) % 4, ["rare", "usual"], views, {}, balanced)
    right = {n: found.answers(n, texts[120:]).prediction == labels[120:] for n in found.names}
    return pd.DataFrame(right), gold[120:]


def test_the_average_follows_the_view_that_knows():
    right = regressions(0.5, balanced=False)[0].mean()
    assert max(right["regression"], right["states"]) < 0.55
    assert right["average"] > right["encoder"] - 0.02 > 0.77  # no classifier can pass 0.84


def test_class_weights_find_the_rare_label():
    plain, weighted = (right[rare].mean() for right, rare in (regressions(0.1, b) for b in (0, 1)))
    assert weighted["encoder"] > plain["encoder"] + 0.1


@pytest.mark.parametrize("shares", [[0.85, 0.15], [0.6, 0.2, 0.15, 0.05]])
def test_calibration_names_labels_about_as_often_as_they_occur(shares):
    generator, labels = np.random.default_rng(0), list(range(len(shares)))
    gold = generator.choice(labels, 2000, p=shares)
    scores = generator.normal(size=(2000, len(labels))) + np.eye(len(labels))[gold]
    rows = pd.DataFrame({"scores": list(scores + 3 * np.array(labels))})  # it leans to the rarest

    def named(shares):
        return decided(rows, labels, label_bias(rows.scores, shares)).prediction

    found = named(np.array(shares))
    np.testing.assert_allclose(np.bincount(found) / 2000, shares, atol=0.06)
    assert (found == gold).mean() > (named(None) == gold).mean() + 0.1
    assert named(np.full(len(labels), 1 / len(labels))).equals(named(None))


def answers(generator, count):
    """Far too sure: each one's own probability, its true chance, and whether it is right."""
    sureness = generator.exponential(2, count)
    return expit(4 * sureness), expit(sureness), generator.random(count) < expit(sureness)


def test_a_probability_becomes_the_chance_of_being_right():
    generator = np.random.default_rng(0)
    (own, _, right), (new, truth, _) = answers(generator, 400), answers(generator, 2000)
    assert (
        np.abs(new - truth).mean()
        > 0.1
        > 0.03
        > np.abs(chance_of_right(own, right)(new) - truth).mean()
    )
    assert chance_of_right([np.nan] * 98, [True] * 98)([np.nan]) == pytest.approx(0.99, abs=1e-3)
    assert np.isnan(chance_of_right([], [])([0.9])).all() and least_to_trust([], [], 0.5) == np.inf


def test_the_rows_left_unreviewed_reach_the_promise():
    generator, kept = np.random.default_rng(0), []
    _, truth, _ = answers(generator, 20_000)
    for _ in range(300):
        _, chance, right = answers(generator, 300)
        least = least_to_trust(chance, right, 0.9)
        kept.append(truth[truth >= least])
    trusted = right[chance >= least]
    assert binomtest(trusted.sum(), len(trusted), 0.9, "greater").pvalue <= 0.05
    assert np.mean([len(own) > 0 and own.mean() < 0.9 for own in kept]) <= 0.08
    assert np.mean(list(map(len, kept))) > len(truth) / 3
    # 0.95 ** 59 is the first power under 0.05.
    assert [least_to_trust([0.9] * n, [True] * n, 0.95) for n in (58, 59)] == [np.inf, 0.9]
