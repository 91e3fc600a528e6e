"""Scores in any unit: each gives the right number, or refuses and says why."""

from math import isnan

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import log_softmax, softmax
from sklearn.metrics import brier_score_loss, f1_score, log_loss

from icl_utils.errors import UserError
from icl_utils.evidence import Mean, metrics
from icl_utils.evidence.claims import judge, pooled
from icl_utils.evidence.rows import as_table, joined
from icl_utils.evidence.verdicts import survive_holm
from icl_utils.report.scores import Scores
from icl_utils.results import Results

NATS = Mean("loss", unit="nats")


def study(labels="abc", repeats=6, models=("runs/tiny0", "runs/tiny1")):
    """Four demonstrations a repeat, each in an order that all repeats share."""
    draws = np.random.default_rng(0)
    levels = {"model": models, "length": [1, 4], "repeat": range(repeats), "order": range(4)}
    levels["place"] = range(6)
    rows = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    gold, names = (rows["place"] % len(labels)).to_numpy(), np.array([*labels])
    skill = 0.2 * rows["length"] + 0.3 * rows["order"]
    logits = draws.normal(size=(len(rows), len(labels)))
    logits[np.arange(len(rows)), gold] += skill
    rows = rows.assign(
        dataset="d",
        status="ok",
        demonstration=rows["order"],
        item=24 * rows["repeat"] + 6 * rows["order"] + rows["place"],
        gold=names[gold],
        prediction=names[logits.argmax(axis=1)],
        calibrated=names[gold],
        scores=list(log_softmax(logits, axis=1) - 1),
        loss=4 - 0.1 * rows["length"] + draws.normal(0, 0.1, len(rows)),
        share=draws.random(len(rows)),
    )
    known = {name: {"parameters": n + 1} for n, name in enumerate(models)}
    return Results("x", rows, models=known, datasets={"d": {"counts": dict.fromkeys(labels)}})


ONE = study(models=["m"])


def only(scores):
    return next(found for where, _, found in scores if where.method == "raw")


def test_a_mean_keeps_its_unit_and_is_clustered_by_repeat():
    scores = Scores.of(ONE, "length", NATS)
    means = ONE.items.groupby(["length", "repeat"])["loss"].mean()
    found, gap = only(scores[1]), only(scores[1] - scores[4])
    assert found.value == pytest.approx(means[1].mean())
    least = stats.ttest_rel(means[1], means[4]).confidence_interval()
    assert gap.low <= least.low + 1e-9 < least.high - 1e-9 <= gap.high < 0.4
    assert "nats" in scores.sentences()[0] and not scores.chance
    assert scores._axis() == "Loss (nats)"


def test_a_claim_in_nats_has_no_floor_and_a_margin_only_if_it_names_one():
    def verdict(part):
        return next((found["verdict"], found["reason"]) for found in judge([part]).values())

    scores = Scores.of(ONE, "length", NATS)
    assert verdict((scores[1] - scores[4]).above(0)) == ("holds", "")
    nothing = scores[1] - scores[4] - only(scores[1] - scores[4]).value
    assert verdict(nothing.above(0)) == ("inconclusive", "")
    assert verdict(nothing.above(0, margin=0.2)) == ("fails", "negligible")


@pytest.mark.parametrize("labels", ["ab", "abc"])
def test_metrics_of_probabilities_equal_independent_ones(labels):
    results = study(labels, models=["m"])
    rows = results.items
    shares = softmax(np.stack(rows["scores"]), axis=1)
    right, sure = rows["gold"] == rows["prediction"], pd.Series(shares.max(axis=1))
    gaps = (right - sure).groupby(pd.cut(sure, np.linspace(0, 1, 11)), observed=True).sum()
    wanted = {
        "log_loss": log_loss(rows["gold"], shares),
        "brier": brier_score_loss(rows["gold"], shares, labels=[*labels]),
        "ece": gaps.abs().sum() / len(rows),
    }
    assert {m: only(Scores.of(results, (), m)).value for m in wanted} == pytest.approx(wanted)


def test_pooled_macro_f1_is_that_of_all_repeats_at_once():
    rows = ONE.items.query("length == 1")
    biased = Results("x", rows.assign(prediction=np.array([*"abc"])[rows["repeat"] % 3]))
    whole = 100 * f1_score(biased.items["gold"], biased.items["prediction"], average="macro")
    assert only(Scores.of(biased, (), metrics.POOLED_F1)).value == pytest.approx(whole)
    assert only(Scores.of(biased)).value == pytest.approx(whole / 2)


def test_a_function_is_calibrated_too_and_may_give_a_number():
    scores = Scores.of(ONE, (), lambda rows: rows["gold"].eq(rows["prediction"]).mean())
    assert scores.table().set_index("method")["value"]["calibrated"] == 1
    assert only(scores).low < only(scores).value < only(scores).high < 1


def test_units_in_nats_are_not_clipped():
    found = only(Scores.of(ONE, (), lambda rows: -rows["loss"].mean(), over="order"))
    assert -4 < found.low < found.value < found.high < -3.5


def test_orders_that_all_repeats_share_are_units():
    scores = Scores.of(ONE, (), "accuracy", over="order")
    by_order = 100 * ONE.items.eval("gold == prediction").groupby(ONE.items["order"]).mean()
    found, spread = only(scores), only(scores.spread())
    assert (found.value, spread.value) == pytest.approx((by_order.mean(), by_order.std()))
    assert found.high - found.low < 50 and spread.low < spread.value < spread.high


def test_demonstrations_are_units_also_if_their_ids_start_again_in_each_repeat():
    scores = Scores.of(ONE, (), NATS, over="demonstration")
    each = ONE.items.groupby(["repeat", "demonstration"])["loss"].mean()
    assert (only(scores).n, only(scores.spread()).value) == (24, pytest.approx(each.std()))


def test_n_counts_an_item_once():
    reused = Results("x", ONE.items.assign(item=ONE.items["place"]))
    assert only(Scores.of(reused, (), "accuracy")).n == 6


def test_whole_numbers_stay_whole_beside_text():
    numbers = pd.DataFrame({"gold": [37, 5], "prediction": [37, None]})
    rows = joined([numbers, pd.DataFrame({"gold": ["a"], "prediction": ["a"]})])
    assert rows["gold"].eq(rows["prediction"]).tolist() == [True, False, True]


def test_models_go_by_their_short_names_too():
    scores = Scores.of(study(), (), NATS)
    whole = scores.between("runs/tiny0", "runs/tiny1")
    assert only(scores.between("tiny0", "tiny1")) == only(whole)
    with pytest.raises(UserError, match="runs/tiny0, runs/tiny1"):
        scores.between("tiny0", "tiny2")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Scores.of(ONE, (), "loss"), 'Mean."loss"'),
        (lambda: Scores.of(ONE, (), "accuracy") - Scores.of(ONE, (), NATS), "different units"),
        (lambda: Scores.of(ONE, (), NATS) - Scores.of(ONE).chance, "different units"),
        (lambda: Scores.of(ONE, "n", NATS), "another name"),
        (lambda: Scores.of(ONE, (), "accuracy").spread(), "an `over`"),
        (lambda: Scores.of(ONE, (), lambda rows: "high"), "one number"),
    ],
)
def test_what_would_be_a_wrong_number_is_refused(make, message):
    with pytest.raises(UserError, match=message):
        make()


def test_each_condition_has_its_own_chance_if_they_differ():
    rows = ONE.items.assign(ways=ONE.items["length"].map({1: 2, 4: 6}))
    guess = np.random.default_rng(0).integers(rows["ways"])
    rows = rows.assign(gold=rows["place"] % rows["ways"], prediction=guess, calibrated=None)
    scores = Scores.of(Results("x", rows), "ways", "accuracy")
    assert scores.chance.table()["value"].tolist() == pytest.approx([50, 100 / 6])
    assert "holds" not in {v["verdict"] for v in judge([scores[2].above(scores.chance)]).values()}
    assert scores.plot().table.query("method == 'chance'")["value"].nunique() == 2


def test_a_status_may_be_given_for_some_rows_and_one_that_did_not_fit_is_never_scored():
    rows = [{"item": n, "gold": "a", "prediction": "a", "loss": 1.0} for n in range(20)]
    rows[0] |= {"status": "does not fit", "prediction": "b", "loss": 999.0}
    rows[1]["prediction"] = None
    results = Results("x", as_table(rows).assign(model="m", dataset="d", repeat=0, demonstration=0))
    assert only(Scores.of(results, (), "accuracy")).value == pytest.approx(100 * 18 / 19)
    assert only(Scores.of(results, (), NATS)).value == 1


def two_datasets(**accuracies):
    """Each setting's accuracy on the datasets A and B."""
    draws, frames = np.random.default_rng(0), []
    for setting, both in accuracies.items():
        for dataset, share in zip("AB", both, strict=True):
            rows = pd.DataFrame({"item": range(4000), "right": draws.random(4000) < share})
            frames.append(rows.assign(dataset=dataset, setting=setting, repeat=rows["item"] % 10))
    return Scores.of(
        Results("x", pd.concat(frames, ignore_index=True).assign(model="m")), "setting", "right"
    )


def on_the_mean(part, *needs):
    return next(v for w, v in judge([pooled(part, needs)], needs).items() if "mean" in w.dataset)


def test_a_mean_decides_nothing_that_rests_on_an_unlearned_dataset():
    for on_a, verdict in ((0.9, "inconclusive"), (1.0, "holds")):
        scores = two_datasets(icl=(0.9, 0.5), linear=(on_a, 1.0))
        found = on_the_mean(scores["linear"].above(scores["icl"]), scores["icl"].above(55))
        assert found["verdict"] == verdict


def test_scores_do_not_match_because_differences_cancel_or_both_are_zero():
    scores = two_datasets(a=(0.5, 0.9), b=(0.7, 0.7), c=(0, 0), d=(0, 0))
    assert on_the_mean((scores["a"] - scores["b"]).within(5))["verdict"] == "inconclusive"
    assert on_the_mean((scores["c"] - scores["d"]).below(5))["verdict"] == "not tested"


def test_holm():
    # Of five tests, the lines are 0.01, 0.0125 and 0.0167. The first miss ends it.
    p = np.array([0.02, 0.009, np.nan, 0.012, 0.021])
    assert survive_holm(p).tolist() == [False, True, False, True, False]


METRICS = [*metrics.NAMED, "share", NATS, lambda rows: rows["loss"].median()]
STEPS = {
    "100 - a": lambda a, b: 100 - a,
    "-a": lambda a, b: -a,
    "2 * a": lambda a, b: np.float64(2) * a,
    "a / -3": lambda a, b: a / -3,
    "2 / a": lambda a, b: 2 / a,
    "a + 1": lambda a, b: a + 1,
    "a - b": lambda a, b: a - b,
    "a + b": lambda a, b: a + b,
    "a * b": lambda a, b: a * b,
    "chance": lambda a, b: a - a.chance,
    "pick": lambda a, b: a[4],
    "slope": lambda a, b: a.slope(log=True),
    "correlation": lambda a, b: a.correlation(b),
    "true correlation": lambda a, b: a.correlation(b, true=True),
    "trend": lambda a, b: a.correlation(),
    "welch": lambda a, b: a.welch(b),
    "between": lambda a, b: a.between("tiny0", "tiny1"),
} | {
    name: lambda a, b, name=name: getattr(a, name)()
    for name in ("last", "mean", "spread", "pooled", "shared", "gain_with_size", "by_step")
}


@pytest.fixture(scope="module")
def every_kind():
    results = study(repeats=5)
    results.items = results.items.drop(columns="calibrated").query("place < 3")
    return [Scores.of(results, "length", m, over) for m in METRICS for over in (None, "repeat")]


@settings(max_examples=300)
@given(st.data(), st.lists(st.sampled_from(list(STEPS)), min_size=1, max_size=3))
def test_every_operation_works_with_every_metric_or_says_why(every_kind, data, steps):
    a, b = (every_kind[data.draw(st.integers(0, len(every_kind) - 1))] for _ in range(2))
    try:
        for step in steps:
            a = STEPS[step](a, b)
    except UserError:
        return
    assert a.cells or a.missing
    for *_, found in a:
        assert isnan(found.value) or found.exact or found.low <= found.value <= found.high
    assert len(a.table()) == len(a) and len(a.sentences()) <= len(a)
    assert judge([a.above(0)]).keys() == {where for where, *_ in a}


@pytest.mark.parametrize("step", ["100 - a", "slope", "spread"])
def test_every_metric_is_drawn(every_kind, step):
    for scores in every_kind[1::2]:
        assert STEPS[step](scores, scores).plot().panels


def test_a_difference_knows_the_rows_of_both_sides():
    results = study()
    short, long = (Scores.of(results, length=length) for length in (1, 4))
    assert (long - short).rows.index.equals(results.items.index)
