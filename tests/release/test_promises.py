"""The two promises, for each release that has a folder here.

A folder holds that release's notebooks and `smoke` preset, frozen, and under `saved` the results
and the store that they wrote on the built-in samples. Never edit one.
"""

import json
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from icl_utils import load_model
from icl_utils.results import read_results
from icl_utils.runner.cli import main
from icl_utils.runner.project import CHAPTERS, packaged

SAMPLES = {"kb-binder": "sample-books", "longiclbench": "sample-intents"}


@pytest.fixture(params=["882058a"])
def release(request, tmp_path, monkeypatch):
    """A user's project as that release laid it out, as the working folder."""
    shutil.copytree(Path(__file__).with_name(request.param), tmp_path, dirs_exist_ok=True)
    shutil.copytree(packaged() / "book", tmp_path / "book")
    shutil.copy(packaged() / "_config.yml", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_a_copy_of_a_released_notebook_gives_what_it_gave(release, chapter):
    shutil.copytree("saved/store", "out/store")
    data = SAMPLES.get(chapter, "sample-reviews")
    options = ["--preset", "smoke", "-p", "datasets", data, "-p", "device", "cpu", "--no-book"]
    assert main(["run", chapter, *options]) == 0
    then, now = (read_results(Path(out, "results", chapter)) for out in ("saved", "out"))
    assert set(then.items) <= set(now.items) and set(then.summary) <= set(now.summary)
    assert set(now.claims.key) == set(then.claims.key)
    assert now.items.gold.tolist() == then.items.gold.tolist()
    # A sampled draft is random, and the baselines of KB-BINDER may be corrected.
    same = then.items.method == "KB-BINDER(1)" if chapter == "kb-binder" else then.items.index
    assert now.items.prediction[same].equals(then.items.prediction[same])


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
    shutil.rmtree("notebooks")
    assert main(["build", "saved", "--out", "report"]) == 0
    for chapter in CHAPTERS:
        page = Path(f"report/html/chapters/{chapter}.html").read_text()
        assert "icl-panel" in page and "SmolLM2-135M" in page


def test_a_released_notebook_shows_saved_results(release):
    for notebook in Path("notebooks").iterdir():
        if notebook.stem != "h1":
            nbformat.write(nbformat.v4.new_notebook(), notebook)
    assert main(["build", "saved", "--out", "report"]) == 0
    assert "icl-panel" in Path("report/html/chapters/h1.html").read_text()


def test_a_released_store_still_answers(release):
    lm = load_model("HuggingFaceTB/SmolLM2-135M", "cpu", store="saved/store")
    prompts, labels = ["Review: dull\nSentiment:"], [" negative", " positive"]
    assert lm.score(prompts, labels)[0] == pytest.approx([-4.2425, -5.0847], abs=1e-3)
    assert lm.choose(prompts, labels).tolist() == [0]
    assert lm.generate(prompts, choices=labels) == [" negative"]
    assert lm.generate(prompts, 3) == ["\xa0" * 3]
    assert lm.usage.computed_tokens == 0
