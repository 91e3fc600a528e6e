"""What a release stored opens whole.

Under `saved`, a folder here holds the results and the store that its commit wrote on the built-in
samples. Never edit one.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from icl_utils import load_model
from icl_utils.compare import load_labeller
from icl_utils.results import read_results
from icl_utils.runner.cli import main
from icl_utils.runner.project import CHAPTERS


@pytest.fixture(params=["882058a", "991b53a"])
def release(request, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).with_name(request.param), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("chapter", [*CHAPTERS, "compare"])
def test_todays_prompts_are_those_that_the_last_release_stored(chapter, run_notebook, tmp_path):
    saved = Path(__file__).with_name("991b53a") / "saved"
    shutil.copytree(saved / "store", tmp_path / "store")
    then = read_results(saved / "results" / chapter)
    # H3's RA now has two demonstrations where it had one. KB-BINDER has more baselines, and
    # compare more trained set-ups.
    added = {"encoder": None, "most_states": 0} if chapter == "compare" else {"ra_mappings": 0}
    now = run_notebook(chapter, **then.parameters | added | {"out_dir": str(tmp_path)})
    assert [model["computed_tokens"] for model in now.models.values()] == [0]
    columns = [column for column in then.items if column != "scores"]
    now = read_results(tmp_path / "results" / chapter).items[columns]
    now = now[now.method.isin(then.items.method)] if chapter == "kb-binder" else now
    kept = then.items.query("experiment != 'composed'")[columns]
    if chapter == "compare":
        now, kept = (rows.dropna(subset="prompt") for rows in (now, kept))
    pd.testing.assert_frame_equal(*(rows.reset_index(drop=True) for rows in (now, kept)))


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_released_results_open_whole(release, chapter):
    folder = release / "saved/results" / chapter
    results, run = read_results(folder), json.loads((folder / "run.json").read_bytes())
    items = pd.read_parquet(folder / "items.parquet")
    pd.testing.assert_frame_equal(results.items[list(items)], items)
    for name in ("summary", "claims"):
        written = pd.read_csv(folder / f"{name}.csv")
        read = getattr(results, name)
        assert set(written) <= set(read)
        pd.testing.assert_series_equal(read.high.astype(float), written.high.astype(float))
    assert (results.models, results.findings) == (run["models"], run["findings"])
    assert results.runs[0]["parameters"] == run["parameters"]
    assert len(results.noted) == len(json.loads((folder / "notes.json").read_bytes()))


def test_released_results_make_a_report_with_todays_notebooks(release):
    assert main(["build", "saved", "--out", "report"]) == 0
    for chapter in CHAPTERS:
        page = Path(f"report/html/chapters/{chapter}.html").read_text()
        assert "icl-panel" in page and "SmolLM2-135M" in page


def test_a_released_comparison_still_labels(tmp_path):
    shutil.copytree(Path(__file__).with_name("991b53a") / "saved", tmp_path, dirs_exist_ok=True)
    items = read_results(tmp_path / "results/compare").items.query("repeat == 0")
    best = load_labeller(tmp_path, demonstration=0).name.partition(",")[0]
    assert best.endswith("/raw")
    for name in (best, "regression"):
        then = items[items.setup == name]
        now = load_labeller(tmp_path, name, demonstration=0)(then["input"])
        assert now.prediction.tolist() == then.prediction.tolist()


def test_a_released_store_still_answers(release):
    lm = load_model("HuggingFaceTB/SmolLM2-135M", "cpu", store="saved/store")
    prompts, labels = ["Review: dull\nSentiment:"], [" negative", " positive"]
    assert lm.score(prompts, labels)[0] == pytest.approx([-4.2425, -5.0847], abs=1e-3)
    assert lm.choose(prompts, labels).tolist() == [0]
    assert lm.generate(prompts, choices=labels) == [" negative"]
    assert lm.generate(prompts, 3) == ["\xa0" * 3]
    assert lm.usage.computed_tokens == 0
