"""The example studies that `init` copies, from the command to the page."""

import shutil

import nbformat
import pandas as pd
import pytest

from icl_utils.runner.project import packaged
from icl_utils.seeds import rng

EXAMPLES = {
    "confidence": "nats",
    "word-pairs": "%",
    "order": "%",
    "loss": "nats",
    "training": "nats",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory, icl_book, tiny):
    folder = tmp_path_factory.mktemp("examples")
    icl_book("init", ".", cwd=folder)
    steps = [f"run/checkpoint-{step}" for step in (100, 800)]
    for seed, step in enumerate(steps):
        shutil.copytree(tiny(seed=seed, max_position_embeddings=8192), folder / step)
    sizes = ["-p", "repeats", 5, "-p", "test_size", 4, "-p", "models", steps]
    assert "WARNING" not in icl_book("run", *EXAMPLES, *sizes, cwd=folder)
    return folder


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_reaches_the_files_a_figure_and_a_verdict(project, name, visit):
    claims = pd.read_csv(project / f"out/results/{name}/claims.csv")
    assert claims["measured"].notna().all() and EXAMPLES[name] in set(claims["unit"])
    assert pd.read_csv(project / f"out/results/{name}/summary.csv")["value"].notna().any()
    page = visit(project / f"out/html/chapters/{name}.html", drawn=True)
    assert page.locator(".icl-claim[id]").count() == claims["key"].nunique()
    assert any(
        f"({EXAMPLES[name]})" in t for t in page.locator(".main-svg text").all_text_contents()
    )


def test_the_front_page_is_about_the_chapters_that_ran(project, visit):
    shown = visit(project / "out/html/index.html").inner_text("article")
    assert "The loss falls along a text" in shown and "renamed" not in shown


def test_losses_are_those_of_a_plain_pass(project, plain):
    rows = pd.read_parquet(project / "out/results/loss/items.parquet")
    rows = rows[rows["model"].str.endswith("-100") & rows["repeat"].eq(0)]
    network = plain(str(project / "run/checkpoint-100"))
    ids = network.ids("".join(f" {n}" for n in rng(0, "text", 0).integers(10, 100, 6)) * 4)
    wanted = -network.logprobs(ids)[range(len(ids) - 1), ids[1:]]
    assert rows["loss"].tolist() == pytest.approx(wanted.tolist(), abs=1e-3)


def test_the_manual_shows_an_example_as_it_is():
    cells = nbformat.read(packaged() / "notebooks/examples/loss.ipynb", 4).cells
    manual = (packaged() / "docs/chapters.md").read_text()
    assert all(cell.source in manual for cell in cells if cell.cell_type == "code")
