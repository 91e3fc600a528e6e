"""The wheel, from an empty folder, through every chapter on a real model, to Chromium."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml

from icl_utils.report.claims import CLAIMS
from icl_utils.runner.project import CHAPTERS, packaged


@pytest.fixture(scope="module")
def out(tmp_path_factory, icl_book):
    root = tmp_path_factory.mktemp("installed")
    environment, empty = root / "environment", root / "mon étude {1}"
    venv.create(environment)
    python = environment / "bin" / "python"
    for step in (
        ["build", "--wheel", "--outdir", root, packaged()],
        ["pip", "--python", python, "install", "--no-deps", "--no-index", "-f", root, "icl-book"],
    ):
        subprocess.run([sys.executable, "-m", *step], check=True, cwd=root, capture_output=True)
    # The dependencies are borrowed. The editable install is not: its .pth file is not read.
    site = next(environment.glob("lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    empty.mkdir()
    printed = icl_book("run", "--preset", "smoke", cwd=empty, scripts=python.parent)
    assert printed.splitlines()[-1] == f"Report: {empty / 'out/html/index.html'}"
    assert "WARNING" not in printed
    return empty / "out"


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_each_page_draws_its_figures_and_shows_no_debris(out, chapter, visit):
    path = out / f"html/chapters/{chapter}.html"
    page = visit(path, width=390, drawn=True)
    panels = page.locator(".icl-panel").count()
    assert 0 < panels == page.locator(".icl-panel .main-svg:first-child").count()
    assert page.locator(".icl-claim[id]").count() == sum(
        claim["chapter"] == chapter for claim in CLAIMS.values()
    )
    assert page.locator(".cell_input:visible, .output.stream, .output.text_plain").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert str(out.parents[1]) not in path.read_text()
    assert "SmolLM2-135M" in page.inner_text("article")
    page.locator(".icl-item").first.click()
    assert page.locator(".icl-opened").is_visible()
    page.set_viewport_size({"width": 1280, "height": 900})
    overflow = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    assert page.locator(".icl-scroll").evaluate_all(overflow) == 0


def test_the_other_pages_draw_maths_and_list_every_claim(out, visit):
    assert visit(out / "html/background.html").locator("mjx-container").count() > 5
    front = visit(out / "html/index.html")
    assert front.locator(".icl-front > .icl-picture .icl-claim").count() == len(CLAIMS)
    assert "preset smoke" in front.inner_text("article")


def test_the_report_is_small_and_every_claim_fits_one_picture(out, visit):
    assert sum(path.stat().st_size for path in (out / "html").rglob("*")) < 20e6
    front = visit(out / "html/index.html")
    assert front.locator(".icl-picture").first.bounding_box()["height"] < 1000


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_real_data_gives_the_documented_result_files(
    chapter, run_notebook, tiny, data_dir, tmp_path
):
    smoke = yaml.safe_load((packaged() / f"parameters/smoke/{chapter}.yml").read_bytes())
    own = {"models": [tiny(max_position_embeddings=16384)], "data_dir": str(data_dir)}
    run_notebook(chapter, **smoke | own)
    folder = tmp_path / "results" / chapter
    assert "status" in pd.read_parquet(folder / "items.parquet")
    summary, claims = (pd.read_csv(folder / f"{name}.csv") for name in ("summary", "claims"))
    assert {"model", "dataset", "metric", "value", "low", "high", "n"} <= set(summary)
    assert summary.value.notna().any() and not summary.duplicated().any()
    assert set(claims.verdict) <= {"inconclusive", "not tested"}  # smoke has too little data
    run = json.loads((folder / "run.json").read_text())
    assert {data["origin"] for data in run["datasets"].values()} == {"published"}


def test_a_run_records_its_model(out):
    run = json.loads((out / "results/h1/run.json").read_text())
    (model,) = run["models"].values()
    assert (run["format_version"], model["path"], len(model["revision"])) == (1, "tree", 40)


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_notebooks_are_committed_without_outputs(chapter):
    notebook = nbformat.read(Path(packaged(), "notebooks", f"{chapter}.ipynb"), as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
