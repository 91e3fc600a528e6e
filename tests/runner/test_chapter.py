import shutil
import weakref
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.torch import load_file, save_file

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.results import find_results, read_results
from icl_utils.runner import Chapter, counting, models
from icl_utils.runner.project import SCRATCH_VARIABLE
from icl_utils.seeds import rng


@pytest.fixture
def start(llama):
    def start(out, **more):
        values = {"models": [llama], "datasets": ["sample-news"], "out_dir": str(out)} | more
        types = {name: type(value) for name, value in values.items()}
        return Chapter("mine", values | {"__annotations__": types})

    return start


def finish(chapter, value):
    @chapter.experiment(repeats=2)
    def values(run, repeat):
        if value is None and repeat:
            raise KeyboardInterrupt
        yield from [{"item": 0, "gold": "a", "prediction": "a", "value": value}] * (not repeat)

    chapter.save()


def saved(out):
    return read_results(find_results(out, "mine")).items.value.tolist()


def test_an_interrupted_experiment_is_not_saved(start, tmp_path):
    finish(start(tmp_path), 1)
    chapter = start(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        finish(chapter, None)
    with pytest.raises(UserError, match="part-way"):
        chapter.save()
    assert saved(tmp_path) == [1]


def test_showing_saved_results_replaces_none(start, tmp_path):
    finish(start(tmp_path / "a"), 1)
    finish(start(tmp_path / "b"), 2)
    shown = start(tmp_path / "a", saved_results=[str(tmp_path / "b")])
    finish(shown, 3)
    assert (shown.results.items.value.tolist(), saved(tmp_path / "a")) == ([2], [1])


def experiment(chapter, name="answers", check=lambda: None):
    def function(run, repeat):
        check()
        best = run.lm.choose(["a good"], [" film", " plot"])[0]
        yield {"item": 0, "gold": "0", "prediction": str(best), "value": 1}

    function.__name__ = name
    chapter.experiment(function, repeats=1)


def spoil(folder, how):
    path = Path(folder, "model.safetensors")
    if how == "cut":
        path.write_bytes(path.read_bytes()[:-999])
    elif how == "absent":
        shutil.rmtree(folder)
    else:
        weights = {name: value * float(how) for name, value in load_file(path).items()}
        save_file(weights, path, {"format": "pt"})


@pytest.mark.parametrize("how", ["cut", "nan", "absent"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_bad_model_is_named_and_the_good_one_is_saved(start, llama, tiny, tmp_path, how, order):
    spoil(bad := tiny(seed=1), how)
    chapter = start(tmp_path, models=[llama, bad][::order])
    experiment(chapter)
    with pytest.raises(UserError, match=f"{bad} failed"):
        chapter.save()
    results = read_results(find_results(tmp_path, "mine"))
    assert (results.items.model.tolist(), list(results.failed)) == ([llama], [bad])


def test_a_mistake_in_an_experiment_is_not_blamed_on_a_model(start, llama, tiny, tmp_path):
    with pytest.raises(ZeroDivisionError):
        experiment(start(tmp_path, models=[llama, tiny(seed=1)]), check=lambda: 1 / 0)


@pytest.mark.parametrize(("free", "loads"), [(10**12, 2), (0, 4)])
def test_models_stay_loaded_while_they_fit(start, tiny, tmp_path, monkeypatch, free, loads):
    alive, loaded = weakref.WeakSet(), []

    def load(name, **options):
        assert free or not alive
        alive.add(lm := load_model(name, **options))
        loaded.append(name)
        return lm

    monkeypatch.setattr(models, "load_model", load)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=free))
    chapter = start(tmp_path, models=[tiny(seed=1), tiny(seed=2)])
    for name in "abc":
        experiment(chapter, name)
    assert len(loaded) == loads
    assert chapter.items.model.tolist() == chapter.p.models * 3


def test_weights_that_change_during_a_run_are_refused(start, tiny, tmp_path, monkeypatch):
    monkeypatch.setenv(SCRATCH_VARIABLE, str(tmp_path))
    experiment(start(tmp_path, models=[model := tiny(seed=1)]))
    spoil(model, "0.5")
    models.release()  # as the next chapter's kernel starts with none
    with pytest.raises(UserError, match="changed during this run"):
        experiment(start(tmp_path, models=[model]))


def test_results_of_another_model_are_announced_and_kept(start, llama, tiny, tmp_path, capsys):
    for model in (llama, llama, tiny(seed=1)):
        assert not (tmp_path / "earlier").exists()
        experiment(chapter := start(tmp_path, models=[model]))
        assert ("will move to" in capsys.readouterr().err) == (model != llama)
        chapter.save()
    (earlier,) = (tmp_path / "earlier").iterdir()
    assert list(read_results(find_results(earlier, "mine")).models) == [llama]


def test_a_missing_dataset_is_not_tested_and_the_rest_runs(start, tmp_path, capsys):
    chapter = start(tmp_path, datasets=["tacred", "sample-news"])
    experiment(chapter, check=lambda: "TacRED" in capsys.readouterr().err or pytest.fail())
    chapter.claim("ra_improves", chapter.scores(), above=0)
    chapter.save()
    assert chapter.results.claims.set_index("dataset").verdict["tacred"] == "not tested"


@pytest.mark.parametrize(
    ("seconds_a_unit", "too_long", "visited"), [(0.01, 0, 50), (2, 0, 3), (2, 1, 50)]
)
def test_a_plan_scales_a_slow_loop_up(seconds_a_unit, too_long, visited, monkeypatch, tmp_path):
    lm, seen = SimpleNamespace(name="m", counts={"prompts": 7, "too_long": 0}, stored=0), []
    monkeypatch.setattr(counting, "monotonic", lambda: len(seen) * seconds_a_unit)
    plan = counting.Plan(tmp_path)
    for unit in plan.sample(lm, 50):
        seen.append(unit)
        lm.counts["prompts"] += 10
        lm.counts["too_long"] += too_long
    assert (len(seen), lm.counts["prompts"], bool(plan.scaled)) == (visited, 507, visited < 50)


@pytest.mark.parametrize("test_size", [None, 300])
def test_a_plan_of_some_items_is_near_the_run_of_all(test_size, start, monkeypatch, tmp_path):
    def work():
        chapter, seen = start(tmp_path / "out", test_size=test_size), []
        chapter.read(lambda *args, **options: data)

        @chapter.experiment(repeats=1, by_item=True)
        def own_examples(run, repeat):
            seen[:] = size, lm = run.p.test_size or len(data.test), run.lm
            shown = [rng(0, i).integers(5, 200, 60) for i in range(size)]
            lm.score([[*s, *data.test[i]] for i, s in enumerate(shown)], [[5], [6]])

        return seen

    test = rng(0, "items").integers(5, 200, (300, 8))
    data = SimpleNamespace(name="d", test=test, describe=lambda: {"name": "d"})
    with monkeypatch.context() as patch:
        patch.setenv(counting.PLAN_VARIABLE, str(tmp_path))
        counted, planned = work()
    asked, real = work()
    assert counted < asked == planned.counts["prompts"]
    assert planned.counts["to_compute"] == pytest.approx(real.usage.computed_tokens, rel=0.1)


@pytest.mark.parametrize(("repeats", "test_size"), [(6, 60), (3, 200), (6, 200)])
def test_a_plan_after_a_smaller_run_counts_what_is_left(
    repeats, test_size, start, monkeypatch, tmp_path
):
    def work(repeats, test_size):
        models.release()
        chapter = start(tmp_path / "out", test_size=test_size)
        chapter.read(lambda *args, **options: data)

        @chapter.experiment(repeats=repeats, by_item=True)
        def items(run, repeat):
            run.lm.score([[5 + repeat, *item] for item in data.test[: run.p.test_size]], [[5], [6]])

        return chapter.first()[0]

    test = rng(0, "items").integers(5, 200, (200, 20))
    data = SimpleNamespace(name="d", test=test, describe=lambda: {"name": "d"})
    work(repeats, test_size)
    with monkeypatch.context() as patch:
        patch.setenv(counting.PLAN_VARIABLE, str(tmp_path))
        patch.setattr(counting, "_SECONDS_A_LOOP", -1)  # every loop is slow
        planned = work(6, 200).counts
    assert planned["prompts"] == 1200
    assert planned["to_compute"] == pytest.approx(work(6, 200).usage.computed_tokens, rel=0.05)


@pytest.mark.parametrize(("items", "counted"), [(1000, 1000), (1001, 50)])
def test_a_plan_counts_a_whole_test_set_unless_it_is_large(items, counted, tmp_path):
    plan, lm, p = (
        counting.Plan(tmp_path),
        SimpleNamespace(name="m"),
        SimpleNamespace(test_size=None),
    )
    with plan.counting(lm, SimpleNamespace(test=range(items)), p, by_item=False):
        assert (p.test_size or items, bool(plan.bounded)) == (counted, counted < items)
