from types import SimpleNamespace

import pytest

from icl_utils.errors import UserError
from icl_utils.report.results import find_results, read_results
from icl_utils.runner import Chapter, tally


@pytest.fixture
def start(llama):
    def start(out, **more):
        values = {"models": [llama], "datasets": ["sample-news"], "out_dir": str(out)} | more
        types = {name: type(value) for name, value in values.items()}
        return Chapter("mine", values | {"__annotations__": types})

    return start


def finish(chapter, value):
    for run in chapter.runs():
        run.add([{"value": value}])
    chapter.save()


def saved(out):
    return read_results(find_results(out, "mine")).items.value.tolist()


def test_an_interrupted_experiment_is_not_saved(start, tmp_path):
    finish(start(tmp_path), 1)
    chapter = start(tmp_path)
    for run in chapter.runs():
        run.add([{"value": 2}])
        break
    with pytest.raises(UserError, match="part-way"):
        chapter.save()
    assert saved(tmp_path) == [1]


def test_showing_saved_results_replaces_none(start, tmp_path):
    finish(start(tmp_path / "a"), 1)
    finish(start(tmp_path / "b"), 2)
    shown = start(tmp_path / "a", saved_results=[str(tmp_path / "b")])
    finish(shown, 3)
    assert (shown.results.items.value.tolist(), saved(tmp_path / "a")) == ([2], [1])


def test_a_later_models_mistake_is_found_before_the_first_runs(start, llama, tmp_path):
    chapter = start(tmp_path, models=[llama, str(tmp_path / "absent")])
    with pytest.raises(UserError, match="Cannot load the model"):
        next(chapter.runs())
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(("seconds_a_unit", "visited"), [(0.01, 50), (2, 3)])
def test_a_plan_scales_a_slow_loop_up(seconds_a_unit, visited, monkeypatch, tmp_path):
    lm, seen = SimpleNamespace(name="m", tally={"prompts": 7}), []
    monkeypatch.setattr(tally, "monotonic", lambda: len(seen) * seconds_a_unit)
    plan = tally.Plan(tmp_path)
    for unit in plan.sample(lm, list(range(50))):
        seen.append(unit)
        lm.tally["prompts"] += 10
    assert (len(seen), lm.tally["prompts"], bool(plan.scaled)) == (visited, 507, visited < 50)


def test_a_plan_counts_a_whole_test_set_on_a_part(tmp_path):
    lm, p = SimpleNamespace(name="m", tally={"prompts": 7}), SimpleNamespace(test_size=None)
    with tally.Plan(tmp_path).counting(lm, SimpleNamespace(test=range(5000)), p):
        lm.tally["prompts"] += p.test_size
    assert p.test_size < 5000
    assert lm.tally["prompts"] == 5007
