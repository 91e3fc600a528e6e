import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from icl_utils.evidence import metrics
from icl_utils.evidence.stats import macro_f1_by
from icl_utils.hypotheses.plots import eight_bins
from icl_utils.report.scores import Scores
from icl_utils.results import Results

CLASSES = list("abc")


def answers(seed, accuracy, repeats=8, size=20, shares=None, **columns):
    generator = np.random.default_rng(seed)
    gold = generator.choice(CLASSES, repeats * size, p=shares)
    guess = generator.choice(CLASSES, len(gold))
    repeat = np.arange(len(gold)) // size
    rows = {
        "prediction": np.where(generator.random(len(gold)) < accuracy, gold, guess),
        "gold": gold,
        "repeat": repeat,
        "demonstration": repeat,
        "mapping": repeat.astype(str),
        "item": np.arange(len(gold)).astype(str),
    }
    same = {"model": "m", "dataset": "d", "method": "raw", "status": "ok", "length": 4}
    return pd.DataFrame(rows | same | columns)


def results(*frames):
    datasets = {"d": {"counts": dict.fromkeys(CLASSES)}}
    return Results("h", pd.concat(frames, ignore_index=True), models={"m": {}}, datasets=datasets)


def sklearn_f1(rows, **options):
    return [
        100 * f1_score(some.gold, some.prediction, average="macro", **options)
        for _, some in rows.groupby("repeat")
    ]


def test_macro_f1_is_scikit_learns_in_each_repeat():
    rows = answers(0, 0.5, size=4)
    assert macro_f1_by(rows, "repeat").tolist() == pytest.approx(sklearn_f1(rows))
    assert metrics.score(rows, "macro_f1").value == pytest.approx(np.mean(sklearn_f1(rows)))


def test_an_invalid_answer_is_wrong_and_an_unfit_prompt_is_left_out():
    rows = answers(0, 1.0, setting="ordinary")
    rows.loc[::7, ["prediction", "status"]] = [None, "invalid"]
    rows.loc[1:2, ["prediction", "status"]] = [None, "does not fit"]
    summary = Scores.of(results(rows), "setting").summary[0]
    expected = sklearn_f1(rows.drop([1, 2]).fillna("none"), labels=CLASSES)
    assert summary["value"] == pytest.approx(np.mean(expected))
    assert (summary["n"], summary["invalid"], summary["does_not_fit"]) == (158, 23, 2)


def test_chance_is_one_in_k_on_balanced_classes():
    assert metrics.chance(answers(0, 0, size=64), "macro_f1", 3) == pytest.approx(100 / 3)


@pytest.mark.parametrize("shares", [[0.9, 0.07, 0.03], [0.5, 0.48, 0.02]])
def test_no_blind_guesser_beats_chance_on_unbalanced_classes(shares):
    rows = answers(0, 0, repeats=300, size=16, shares=shares)
    guessers = [rows.prediction, "a", np.random.default_rng(1).permutation(rows.gold)]
    best = max(macro_f1_by(rows.assign(prediction=g), "repeat").mean() for g in guessers)
    assert best > 40 and metrics.chance(rows, "macro_f1", 3) == pytest.approx(best, abs=2)


def test_the_mapping_statistics_are_scipys():
    tau_g = answers(0, 0.6, setting="τ_g-ICL", kind="random")
    ra = answers(1, 0.4, setting="RA", kind="random")
    synonym = answers(2, 0.8, repeats=6, setting="τ_g-ICL", kind="synonym")
    synonym["mapping"] += " other words"
    found = Scores.of(results(tau_g, ra.iloc[::-1], synonym), ["setting", "kind"], over="mapping")
    alone = found["τ_g-ICL", "random"]
    x, y, z = map(sklearn_f1, (tau_g, ra, synonym))
    for name, test in [("pearson", stats.pearsonr(x, y)), ("spearman", stats.spearmanr(x, y))]:
        ((*_, r),) = found["RA", "random"].correlation(alone, name)
        assert (r.value, r.p) == pytest.approx((test.statistic, test.pvalue))
    welch = stats.ttest_ind(z, x[:6], equal_var=False, alternative="greater")  # same repeats
    ((*_, gain),) = found["τ_g-ICL", "synonym"].welch(alone)
    assert gain.p == pytest.approx(welch.pvalue)
    assert alone.spread().table().value.item() == pytest.approx(np.std(x, ddof=1))


def test_a_mapping_that_is_drawn_twice_counts_once():
    rows = answers(0, 0.6, setting="τ_g-ICL", kind="random")
    rows["mapping"] = (rows["repeat"] % 3).astype(str)
    assert Scores.of(results(rows), over="mapping").table().n.item() == 3


def test_eight_bins_are_the_perfect_scores_and_seven_of_equal_count():
    icl = np.random.default_rng(0).permutation([*range(21), *[100] * 5])
    bins = eight_bins(pd.DataFrame({"icl": icl, "other": icl / 2}))
    assert bins.n.tolist() == [3] * 7 + [5]
    assert bins.value.tolist() == [0.5, 2, 3.5, 5, 6.5, 8, 9.5, 50]
    tied = eight_bins(pd.DataFrame({"icl": [50] * 9 + [70], "other": 1}))
    assert tied.n.tolist() == [9, 1]
