"""Summaries, figures and verdicts, on scripted models whose behaviour is known."""

import re
import zlib

import pandas as pd
import pytest

from benchmarks.power.simulate import all_verdicts, claims_of
from icl_utils.errors import UserError
from icl_utils.longicl import (
    Benchmark,
    baselines,
    charts,
    conditions,
    evaluate,
    scores,
    tables,
)
from icl_utils.report.scores import Scores
from icl_utils.results import Results

LABELS = {f"l{i}": 4 for i in range(20)}
(HEAD, CLAIMS), SPACE = claims_of("longiclbench"), {}
exec(HEAD, SPACE)


def reader(knows):
    """A reply that is right where `knows(label, labels shown, luck from 0 to 1)`."""

    def reply(prompt):
        *shown, label = re.findall("<(.*)>", prompt)
        luck = zlib.crc32(prompt.encode()) / 2**32
        return f" {label}\n" if knows(label, shown, luck) else " pass\n"

    return reply


@pytest.fixture
def study(scripted):
    def run(models, datasets, rounds=(1,), variants=(), repeats=5, context=None, cap=None):
        results, rows = Results("longiclbench"), []
        for model, knows in models.items():
            lm = scripted(reader(knows), context)
            results.models[model] = {"recurrent": model == "mamba"}
            for data in datasets:
                results.datasets[data.name] = data.describe() | {"known_as": data.known_as}
                benchmark = Benchmark(data, 100, max_examples=cap)
                for repeat in range(repeats):
                    for variant, n in conditions(rounds, variants, 1, 3):
                        trial = benchmark.trial(n, repeat, variant)
                        found = evaluate(lm, trial, "free") + (
                            baselines(trial) if repeats < 5 else []
                        )
                        rows += [row | {"model": model, "dataset": data.name} for row in found]
        results.items = pd.DataFrame(rows)
        return results

    return run


def verdict(results, key):
    return next(row["verdict"] for row in all_verdicts(CLAIMS, SPACE, results) if row["key"] == key)


def every_score(results):
    return Scores.of(results, ["variant", "rounds"], scores.score, for_each="mode")


def always(*_):
    return True


def never(*_):
    return False


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [((0.2, 0.8, 0.7), "holds"), ((0.1, 0.3, 1), "fails"), ((0.1, 0.7, 1), "fails")],
)
def test_rounds(study, toy, accuracy, expected):
    model = {"m": lambda label, shown, luck: luck < accuracy[len(shown) // 20 - 1]}
    results = study(model, [toy(LABELS, 20)], rounds=(1, 2, 3))
    assert verdict(results, "rounds_level_off") == expected
    results.items = results.items.query("demonstration < 4")
    assert verdict(results, "rounds_level_off") == "inconclusive"


def test_a_model_that_reads_only_the_end_is_hurt_by_grouping(study, toy):
    recent = {"m": lambda label, shown, luck: label in shown[-20:]}
    results = study(recent, [toy(LABELS, 20)], variants=["grouped"])
    assert verdict(results, "grouping_hurts") == verdict(results, "late_labels_win") == "holds"
    grouped = charts.by_position(results.items).table.query("series == 'grouped, free'")
    assert grouped.sort_values("position")["value"].tolist() == [0] * 13 + [100] * 7
    table = tables.variants(every_score(results))
    assert table["change"].item() == pytest.approx(-65)
    steady = study({"m": always}, [toy(LABELS, 20)], variants=["grouped"])
    assert verdict(steady, "grouping_hurts") == "not tested"  # both are at the ceiling


def test_late_labels_do_not_win_by_being_given_to_every_query(study, toy):
    """This model reads a scattered prompt well, and answers a grouped one with its last label."""
    results = study({"m": always}, [toy(LABELS, 20)], variants=["grouped"])
    items, grouped = results.items, results.items.variant == "grouped"
    last = items.gold[items[grouped].groupby("demonstration").position.transform("idxmax")]
    items.loc[grouped, "prediction"] = last.to_numpy()
    items["correct"] = 1.0 * (items.gold == items.prediction)
    assert verdict(results, "grouping_hurts") == "holds" != verdict(results, "late_labels_win")


def test_length(study, toy):
    sets = [toy({f"l{i}": 1 for i in range(n)}, 20, name=f"n{n}") for n in range(5, 35, 5)]
    tiring = {"m": lambda label, shown, luck: luck > len(shown) / 32}
    assert verdict(study(tiring, sets), "longer_is_harder") == "holds"
    assert verdict(study(tiring, sets[:2]), "longer_is_harder") == "not tested"
    waking = {"m": lambda label, shown, luck: luck < len(shown) / 32}
    assert verdict(study(waking, sets[::2]), "longer_is_harder") == "fails"


def test_discovery_needs_a_model_that_learns_something(study, toy):
    sets = [toy(LABELS, 50, name="mine", known_as="Discovery"), toy({"a": 1, "b": 1}, 20)]
    easy_only = {"m": lambda label, *_: label in "ab"}
    assert verdict(study(easy_only, sets), "discovery_defeats") == "holds"
    assert verdict(study({"m": always}, sets), "discovery_defeats") == "fails"
    assert verdict(study({"m": never}, sets), "discovery_defeats") == "inconclusive"


def test_architectures(study, toy):
    key, sets = "transformers_beat_recurrent", [toy(LABELS)]
    assert verdict(study({"llama": always, "mamba": never}, sets), key) == "holds"
    fair = {"llama": lambda label, shown, luck: luck < 0.5, "mamba": always}
    assert verdict(study(fair, sets), key) == "fails"
    assert verdict(study({"llama": always, "gpt": never}, sets), key) == "not tested"


def test_overflow_and_invalid_answers_are_told_apart_from_wrong_ones(study, toy):
    results = study({"m": never}, [toy(LABELS)], rounds=(1, 3), repeats=1, context=1000)
    summary = scores.summary(results.items)
    short, long = tables.scoreboard(summary).to_dict("records")
    assert short["score"] == 0 < short["score high"] and short["invalid %"] == 100
    assert pd.isna(long["score"]) and long["does not fit %"] == 100 and long["tokens"] > 1000
    values = summary.query("mode == 'free' and rounds == 3").set_index("metric")["value"]
    assert pd.isna(values["accuracy"]) and values["does not fit"] == 100
    [free] = [
        line
        for line in charts.by_length(summary, results.datasets).panels[0].data
        if line.name == "free"
    ]
    assert list(free.x) == [short["tokens"]]


@pytest.mark.parametrize("limit", [{"context": 1000}, {"cap": 30}, {"context": 10}])
def test_a_demonstration_that_is_not_whole_decides_nothing(study, toy, limit):
    results = study({"m": always}, [toy(LABELS)], (1, 2, 3), ["grouped"], **limit)
    assert {row["verdict"] for row in all_verdicts(CLAIMS, SPACE, results)} == {"not tested"}


def test_published_models_are_drawn_only_beside_their_own_dataset(study, toy):
    sets = [toy(LABELS, name="mine", known_as="BANKING77"), toy(LABELS, name="BANKING77")]
    results = study({"m": always}, sets, repeats=1)
    summary = scores.summary(results.items)
    panels = charts.by_length(summary, results.datasets).panels
    assert [sum(t.name == "published models" for t in p.data) for p in panels] == [13, 0]
    bars = {
        bar.name: list(bar.x) for bar in charts.by_dataset(summary, results.datasets).panels[0].data
    }
    assert bars["published best"] == ["mine"] and len(bars["free"]) == 2
    values = scores.published()["value"]
    assert (len(values), (values == 0).sum()) == (385, 157)  # as the chapter says


def test_a_model_that_does_not_count_tokens_is_plotted_by_rounds(study, toy):
    results = study({"served": always}, [toy(LABELS, name="BANKING77")], (1, 2), repeats=1)
    summary = scores.summary(results.items.assign(tokens=float("nan")))
    assert list(charts.by_length(summary, results.datasets).panels[0].data[0].x) == [1, 2]
    assert charts.by_dataset(summary, {}).table["value"].iloc[0] == 100
    assert tables.scoreboard(summary)["tokens"].isna().all()
    assert tables.lengths(summary, results.datasets)["examples"].item() == "20–40"


def test_a_run_with_no_items_has_empty_tables_and_no_verdict():
    results = Results("longiclbench", models={"m": {}})
    items, summary = results.items, scores.summary(results.items)
    shown = [
        *(tables.scoreboard(summary), tables.variants(every_score(results))),
        *(tables.lengths(summary, {}), tables.confusions(items)),
        *(charts.by_length(summary, {}).table, charts.by_dataset(summary, {}).table),
        charts.by_position(items).table,
    ]
    assert all(table.empty for table in shown)
    assert {row["verdict"] for row in all_verdicts(CLAIMS, SPACE, results)} == {"not tested"}


@pytest.fixture
def sources():
    def frame(labels):
        rows = [(f"<l{k}> number {i}", f"l{k}") for k in range(labels) for i in range(12)]
        return pd.DataFrame(rows, columns=["text", "label"])

    return [frame(10)]


def test_the_notebook_finds_what_a_model_that_reads_the_end_does(run_notebook, scripted, sources):
    def knows(label, shown, luck):
        return label in shown[-10:] and (len(shown) > 10 or luck < 0.3)

    sizes = {"rounds": [1, 2, 3], "repeats": 5, "test_size": 20, "grouped_rounds": 3}
    results = run_notebook(
        "longiclbench",
        scripted(reader(knows)),
        **sizes | {"datasets": sources, "modes": ["free"], "variants": ["grouped"], "live": True},
    )
    assert results.claims.set_index("key").verdict["grouping_hurts"] == "holds"
    assert results.answer.startswith("Yes, at first: model 0")


def test_one_dataset_can_have_its_own_sizes(run_notebook, scripted):
    def run(**own):
        parameters = {"datasets": ["sample-intents"], "per_dataset": {"sample-intents": own}}
        return run_notebook("longiclbench", scripted(), test_size=2, **parameters).items

    items = run(least_repeats=2, rounds=[3], modes=["likelihood"], variants=[])
    assert set(items["repeat"]) == {0, 1} and set(items["rounds"]) == {3}
    assert set(scores.of_models(items)["mode"]) == {"likelihood"}
    with pytest.raises(UserError, match="per_dataset"):
        run(round=[3])
