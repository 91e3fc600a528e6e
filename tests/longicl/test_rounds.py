"""Which examples and items are drawn."""

from collections import Counter

import pytest

from icl_utils import load_dataset
from icl_utils.data.records import count_labels
from icl_utils.longicl import Benchmark, conditions

LABELS = dict.fromkeys("abcdef", 6)


def shown(trial):
    return next(iter(trial.examples.values()))


def order(trial):
    return "".join(example.label for example in shown(trial))


def test_each_round_shows_each_label_once_and_extends_the_last(toy):
    benchmark = Benchmark(toy(LABELS), 6)
    long = benchmark.trial(3)
    rounds = [order(long)[i : i + 6] for i in (0, 6, 12)]
    assert [sorted(labels) for labels in rounds] == [list("abcdef")] * 3
    assert len(set(rounds)) == 3 and len(set(shown(long))) == 18
    assert shown(benchmark.trial(2)) == shown(long)[:12]
    assert shown(benchmark.trial(3, repeat=1)) != shown(long)
    assert shown(Benchmark(toy(LABELS), 6, seed=1).trial(3)) != shown(long)
    assert shown(Benchmark(toy(LABELS), 20).trial(3)) == shown(long)


def test_items_are_spread_evenly_and_shared_by_a_repeats_trials(toy):
    benchmark = Benchmark(toy(LABELS), 15)
    items = benchmark.trial(1).items
    assert sorted(count_labels(items.values()).values()) == [2, 2, 2, 3, 3, 3]
    assert all(benchmark.trial(2, 0, v).items == items for v in ("grouped", "retrieved", "thesis"))
    assert len(Benchmark(toy(LABELS), 10**9).trial(1).items) == 24


def test_rare_and_unseen_labels_are_handled_and_reported(toy):
    benchmark = Benchmark(toy({"a": 5, "b": 1, "c": 0}), 100)
    trial = benchmark.trial(3)
    assert Counter(order(trial)) == {"a": 3, "b": 1}
    assert set(count_labels(trial.items.values())) == {"a", "b"}
    rare, unseen = benchmark.notices(3)
    assert rare.endswith(": 'b'.") and unseen.endswith(": 'c'.")


def test_grouping_moves_the_same_examples_into_blocks_that_change_places(toy):
    benchmark = Benchmark(toy(LABELS), 6)
    last = set()
    for repeat in range(30):
        trial = benchmark.trial(3, repeat, "grouped")
        assert set(shown(trial)) == set(shown(benchmark.trial(3, repeat)))
        assert all(label * 3 in order(trial) for label in LABELS)
        last.add(order(trial)[-1])
    assert last == set(LABELS)


def test_the_thesis_variant_cycles_in_file_order_and_ends_in_a_space(toy):
    benchmark = Benchmark(toy({"b": 2, "a": 2}), 1, instruction="Sort {these}.")
    trial = benchmark.trial(2, variant="thesis")
    [(item, query)] = trial.items.items()
    examples = "".join(f"Text: <{k}> shown {i}\nLabel: {k}\n" for i in (0, 1) for k in "ba")
    assert trial.prompts([(item, query)]) == [
        f"Sort {{these}}.\n{examples}Text: {query.text}\nLabel: "
    ]
    steps = [benchmark.trials([("scattered", 1), ("thesis", 1)], repeat) for repeat in (0, 1)]
    assert [[t.variant for t in step] for step in steps] == [["scattered", "thesis"], ["scattered"]]


def test_retrieval_puts_the_most_similar_example_last(toy):
    data = toy(dict.fromkeys(["post", "bill", "login", "包", "tax"], 2))
    trial = Benchmark(data, 10, retrieved_examples=3).trial(0, variant="retrieved")
    for item, query in trial.items.items():
        assert [e.label for e in trial.examples[item]][1:] == [query.label] * 2


def test_a_cap_is_stated(toy):
    benchmark = Benchmark(toy(LABELS), 6, max_examples=8)
    assert not benchmark.trial(1).capped and not benchmark.notices(1)
    assert benchmark.trial(2).capped and len(shown(benchmark.trial(2))) == 8
    assert "capped at 8 examples" in benchmark.notices(2)[0]


def test_every_variant_gets_the_scattered_trial_that_it_is_compared_with():
    assert conditions([2, 2], ["grouped", "retrieved", "trailing space"], 1, 3) == [
        *[("scattered", n) for n in (1, 2, 3)],
        *[("trailing space", 1), ("grouped", 3), ("retrieved", 0)],
    ]


@pytest.mark.parametrize("name", ["few_nerd", "dialogre"])
def test_rounds_of_passages_cover_every_label(data_dir, name):
    data = load_dataset(name, data_dir)

    def passages_with(records):
        return Counter(label for record in records for label in {p.label for p in record.parts})

    assert not list(Benchmark(data, 1).trials([("grouped", 2)], 0))
    available = passages_with(data.train)
    for rounds in (1, 5):
        found = passages_with(shown(Benchmark(data, 1).trial(rounds)))
        assert all(found[label] >= min(rounds, available[label]) for label in data.labels)


def test_the_first_round_of_few_nerd_is_the_published_one(data_dir):
    data = load_dataset("few_nerd", data_dir)
    assert set(shown(Benchmark(data, 1).trial(1, variant="thesis"))) == set(data.train[:57])
