import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats as scipy_stats
from scipy.special import softmax as scipy_softmax
from sklearn.metrics import f1_score, roc_auc_score

from icl_utils.evidence import stats, units
from icl_utils.evidence.scoring import score_rows
from icl_utils.evidence.verdicts import Check, decide
from icl_utils.report.claims import CLAIMS, claims_table, keys_of


def table(seed, demonstrations=6, items=30, skill=0.7, crossed=False):
    random = np.random.default_rng(seed)
    demonstration = np.repeat(range(demonstrations), items)
    item = np.tile(range(items), demonstrations) if crossed else np.arange(len(demonstration))
    chance = skill + random.uniform(-0.15, 0.15, demonstrations)[demonstration]
    chance += random.uniform(-0.15, 0.15, item.max() + 1)[item]
    gold, correct = random.integers(3, size=len(item)), random.random(len(item)) < chance
    prediction = np.where(correct, gold, (gold + 1) % 3)
    return pd.DataFrame(
        {"demonstration": demonstration, "item": item, "gold": gold}
        | {"prediction": prediction, "correct": correct}
    )


def over_mappings(values, names=None):
    numbers = range(len(values))
    rows = {"share": np.divide(values, 100), "mapping": names or numbers, "dataset": "d"}
    rows |= dict.fromkeys(["repeat", "demonstration", "item"], numbers)
    rows = pd.DataFrame(rows | ({"mapping_words": [n.split(", ") for n in names]} if names else {}))
    rows = rows.assign(_shown=0)
    whole = stats.mean(rows, "share")
    return units.mean_over(
        rows, "mapping", lambda some: 100 * some.set_index("mapping").share, whole
    )


def test_macro_f1_is_scikit_learns_averaged_over_demonstrations():
    rows = table(0, items=5)
    expected = [
        f1_score(g.gold, g.prediction, average="macro") for _, g in rows.groupby("demonstration")
    ]
    assert stats.macro_f1(rows).value == pytest.approx(100 * np.mean(expected))


def test_micro_f1_is_scikit_learns():
    gold, predicted = np.random.default_rng(0).random((2, 50, 4)) < 0.4
    rows = pd.DataFrame({"demonstration": 0, "item": range(50), "both": (gold & predicted).sum(1)})
    rows = rows.assign(gold=gold.sum(1), predicted=predicted.sum(1))
    found = stats.micro_f1(rows, "both", "predicted", "gold")
    assert found.value == pytest.approx(100 * f1_score(gold, predicted, average="micro"))
    assert found.low < found.value < found.high


def test_a_difference_is_the_paired_t_interval_over_demonstrations():
    a, b = table(1, items=400), table(2, items=400, skill=0.5)
    means = [100 * rows.groupby("demonstration").correct.mean() for rows in (a, b)]
    found = stats.mean(a, "correct") - stats.mean(b, "correct")
    assert (found.low, found.high) == pytest.approx(
        scipy_stats.ttest_rel(*means).confidence_interval()
    )


@pytest.mark.parametrize("crossed", [False, True])
def test_intervals_cover_the_truth(crossed):
    found = [stats.mean(table(seed, crossed=crossed), "correct") for seed in range(200)]
    assert 0.92 <= np.mean([estimate.low <= 70 <= estimate.high for estimate in found]) < 1


def test_no_variation_gives_wilsons_interval_not_a_point():
    rows = table(0, demonstrations=5, items=8).assign(correct=False)
    found = stats.mean(rows, "correct")
    wilson = scipy_stats.binomtest(0, 40).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx((0, 100 * wilson.high), abs=0.01)
    assert (found - found).high > 0


def test_slope_is_least_squares():
    found = [stats.mean(table(seed, skill=0.5 + seed / 10), "correct") for seed in range(3)]
    expected = np.polyfit([1, 2, 4], [estimate.value for estimate in found], 1)[0]
    assert stats.slope([1, 2, 4], found).value == pytest.approx(expected)


def test_correlations_and_welch_are_scipys():
    x, noise = np.random.default_rng(0).normal(size=(2, 40))
    y = x + 3 * noise + 1
    pearson, expected = stats.correlation(x, y), scipy_stats.pearsonr(x, y)
    assert (pearson.value, pearson.p) == pytest.approx(tuple(expected))
    assert (pearson.low, pearson.high) == pytest.approx(expected.confidence_interval(), abs=1e-4)
    assert stats.correlation(x, y, "spearman").value == pytest.approx(
        scipy_stats.spearmanr(x, y)[0]
    )
    assert str(stats.correlation(x, np.full(40, 100.0))) == "undefined"
    welch = units.welch(y, x[:30])
    one_sided = scipy_stats.ttest_ind(y, x[:30], equal_var=False, alternative="greater")
    two_sided = scipy_stats.ttest_ind(y, x[:30], equal_var=False)
    assert (welch.statistic, welch.p) == pytest.approx(tuple(one_sided))
    assert (welch.low, welch.high) == pytest.approx(two_sided.confidence_interval())


def judged(*intervals, demonstrations=5, dataset="SST-2", **options):
    checks = [
        Check("gain", stats.Estimate((low + high) / 2, low, high, 99, demonstrations), above=0)
        for low, high in intervals
    ]
    return (
        CLAIMS["ra_improves"]
        | {"model": "m", "dataset": dataset, "method": "raw"}
        | decide(checks, **options)
    )


def test_a_verdict_needs_an_interval_on_one_side_and_five_demonstrations():
    assert judged((1, 2))["verdict"] == "holds"
    assert judged((1, 2), (-1, 2), (-3, -1))["verdict"] == "fails"
    assert judged((1, 2), (-1, 2))["verdict"] == "inconclusive"
    assert judged((-3, -1), demonstrations=4)["verdict"] == "inconclusive"
    assert judged((1, 2), unless="ICL is at chance.")["verdict"] == "inconclusive"
    assert judged((np.nan, np.nan))["verdict"] == "not tested"


def test_every_claim_is_listed_and_a_sample_decides_none():
    rows = [judged((1, 2), dataset="sample-news")]
    claims = claims_table(keys_of("h1"), rows, {"sample-news"}, {"served": "It cannot score."})
    assert set(claims.key) == {key for key in CLAIMS if CLAIMS[key]["chapter"] == "h1"}
    assert set(claims.verdict) == {"not tested"}
    assert set(claims[claims.model == "served"].note) == {"It cannot score."}


def test_a_difference_of_scores_stays_within_what_is_possible():
    rows = pd.DataFrame({"demonstration": [0, 1], "item": [0, 1], "a": [1, 0], "b": [0, 1]})
    gap = stats.mean(rows, "a") - stats.mean(rows, "b")
    assert (gap.low, gap.value, gap.high) == (-100, 0, 100)
    high = over_mappings([100, 100, 100, 60, 100])
    assert stats.average([high, high]).high == 100


@pytest.mark.parametrize(
    ("found", "cause"),
    [(stats.Estimate(), "no items"), (stats.correlation(range(9), [1] * 9), "never varies")],
)
def test_an_undefined_check_says_why(found, cause):
    row = decide([Check("Gain", found)])
    assert row["verdict"] in ("inconclusive", "not tested") and cause in row["note"]


def test_auroc_is_scikit_learns():
    rows = table(0)
    logits = np.random.default_rng(0).normal(size=(len(rows), 3)).round() + np.eye(3)[rows.gold]
    shares = scipy_softmax(logits, axis=1)
    expected = [
        roc_auc_score(own.gold, shares[own.index].round(12), multi_class="ovr")
        for _, own in rows.groupby("demonstration")
    ]
    found = stats.auroc(rows.assign(scores=list(logits)), [0, 1, 2])
    assert found.value == pytest.approx(100 * np.mean(expected), abs=0.3)  # ties may round apart
    assert found.low < found.value < found.high


def test_a_mean_of_perfect_mappings_has_a_width():
    assert over_mappings([100] * 12).low == pytest.approx(75.7, abs=0.1)
    assert over_mappings([100] * 11 + [99]).low < 88


def test_mappings_that_share_words_do_not_count_as_independent():
    """Ten words a label, each with an effect of its own, and no true difference."""
    names = [
        [f"a → {kind}{i}, b → {kind}{j}" for i in range(10) for j in range(10)] for kind in "xy"
    ]
    clustered, naive = [], []
    for seed in range(100):
        random = np.random.default_rng(seed)
        words = random.normal(0, 6, (2, 2, 10))
        values = [70 + np.add.outer(*w).ravel() + random.normal(0, 5, 100) for w in words]
        first, second = map(over_mappings, values, names)
        for found, test in ((clustered, first - second), (naive, units.against(first, second))):
            found.append(test.low > 0 or test.high < 0)
    assert np.mean(clustered) <= 0.08 < 0.3 < np.mean(naive)


def test_more_mappings_are_not_advised_where_the_words_are_the_limit():
    names = [f"a → x{i}, b → y{j}" for i in range(10) for j in range(10)]
    found = over_mappings(70 + np.repeat(np.arange(-9, 10, 2), 10), names)
    row = decide([Check("score", found, above=68)])
    assert np.isnan(row["more"]) and "number of words" in row["note"]


def test_more_repeats_are_not_advised_where_they_reuse_too_few_items():
    def judged_on(repeats, reused):
        rows = pd.DataFrame({"demonstration": np.repeat(range(repeats), 10)})
        rows["item"] = rows.index % 10 if reused else rows.index
        found = stats.mean(rows.assign(correct=rows.index % 10 < 6), "correct")
        return decide([Check("score", found, above=50)])

    few = judged_on(6, reused=True)
    assert np.isnan(few["more"]) and "more labelled texts" in few["note"]
    assert judged_on(600, reused=True)["verdict"] == "inconclusive"
    more = judged_on(6, reused=False)["more"]
    assert judged_on(int(6 * more), reused=False)["verdict"] == "holds"


def test_the_level_of_chance_puts_no_word_among_numbers():
    rows = table(0).astype({"gold": str, "prediction": str})
    rows = rows.assign(model="m", dataset="d", method="raw", status="ok", calibrated=None)
    rows = rows.assign(repeat=rows.demonstration, length=rows.demonstration % 2, setting="RA")
    for by, column in ((("length",), "method"), (("length", "setting"), "setting")):
        _, summary = score_rows(rows, by, "macro_f1", {"d": ["0", "1", "2"]})
        assert summary[-1][column] == "chance"
        assert pd.DataFrame(summary).length.dtype == float


def test_a_mean_over_datasets_has_satterthwaites_degrees_of_freedom():
    a, b = table(1, 5, items=400), table(2, 9, items=400, skill=0.5)
    first, second = (stats.mean(r.assign(dataset=n), "correct") for n, r in enumerate((a, b)))
    means = [100 * rows.groupby("demonstration").correct.mean() for rows in (a, b)]
    expected = scipy_stats.ttest_ind(*means, equal_var=False).confidence_interval()
    assert ((first - second).low, (first - second).high) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("low", "high", "saturated", "expected"),
    [
        (1, 2, False, ("holds", "")),
        (-1, 4, False, ("fails", "negligible")),
        (-1, 6, False, ("inconclusive", "")),
        (-3, -1, False, ("fails", "reversed")),
        (-1, 1, True, ("not tested", "")),
    ],
)
def test_margins(low, high, saturated, expected):
    for sign, line in ((1, "above"), (-1, "below")):
        found = stats.Estimate(sign * (low + high) / 2, *sorted([sign * low, sign * high]), 99, 5)
        assert Check("gain", found, margin=5, saturated=saturated, **{line: 0}).ruling == expected


def test_an_inconclusive_check_says_how_much_more_would_settle_it():
    row = judged((1, 3), (-2, 6))
    assert row["more"] == pytest.approx(2 * (4 / 2) ** 2)
    assert [part["verdict"] for part in json.loads(row["parts"])] == ["holds", "inconclusive"]
