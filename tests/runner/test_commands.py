"""The command line with a tiny model: users' text, failures, crashes, plans and own notebooks."""

import csv
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from icl_utils.runner.cli import main
from icl_utils.runner.project import packaged

LABELS = ["<script>alert(1)</script>", "$x$ {braces}", "=1+1 *a* {ref}`b`"]
NAME = "<b>$y$ {z} *w*"


def h1(model, *more):
    return [
        "h1",
        "--preset",
        "smoke",
        "-p",
        "models",
        model,
        "-p",
        "datasets",
        "sample-reviews",
        *more,
    ]


def items(out):
    return pd.read_parquet(out / "results/h1/items.parquet")


@pytest.fixture(scope="module")
def model(tiny):
    return tiny(max_position_embeddings=8192)


def test_users_text_stays_text(model, icl_book, visit, tmp_path):
    with (tmp_path / f"{NAME}.csv").open("w", newline="") as file:
        rows = [(f"<img src=x onerror=alert({n})> $z$ {{text}}", LABELS[n % 3]) for n in range(30)]
        csv.writer(file).writerows([("text", "label"), *rows])
    chapters = ["h1", "h3", "longiclbench"]
    parameters = ["-p", "models", model, "-p", "datasets", f"{NAME}.csv"]
    icl_book("run", *chapters, "--preset", "smoke", *parameters, cwd=tmp_path)
    for chapter in chapters:
        path = tmp_path / f"out/html/chapters/{chapter}.html"
        page = visit(path, drawn=True)
        shown = page.inner_text("article")
        assert all(text in shown for text in [NAME, *LABELS])
        assert page.locator(".icl img, .icl b, .icl em, .icl mjx-container").count() == 0
        assert str(tmp_path.parent) not in path.read_text()
        assert any(NAME in text for text in page.locator(".main-svg text").all_text_contents())
    front = visit(tmp_path / "out/html/index.html")
    assert NAME in front.inner_text("article")
    assert front.locator(".icl-not-run").count() == 2
    for table in (tmp_path / "out/results").glob("*/*.csv"):
        with table.open(newline="") as file:
            assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


def test_a_killed_run_resumes_and_its_plan_is_near(model, icl_book, command, tmp_path):
    arguments = h1(model, "-p", "repeats", 40, "-p", "lengths", "[4, 16]")
    planned = icl_book("plan", *arguments, cwd=tmp_path)
    icl_book("run", *arguments, "--out", "calm", "--no-book", cwd=tmp_path)

    def computed(out):
        run = json.loads((tmp_path / out / "results/h1/run.json").read_text())
        return run["models"][model]["computed_tokens"]

    def stored():
        path = (tmp_path / "out/store/calls.sqlite").as_uri()
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{path}?mode=ro", uri=True)) as db:
            return db.execute("SELECT count(*) FROM calls").fetchone()[0]
        return 0

    tokens = int(re.search(r"In all: ([\d,]+)", planned)[1].replace(",", ""))
    assert tokens == pytest.approx(computed("calm"), rel=0.2)

    for stop, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        before, process = stored(), command("run", *arguments, "--no-book", cwd=tmp_path)
        while stored() <= max(before, 1):  # the first row describes the model
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.02)
        os.killpg(process.pid, stop)
        printed, _ = process.communicate(timeout=120)
        assert (process.returncode, "Traceback" in printed) == (status, False), printed
        assert not (tmp_path / "out/results/h1").exists()
    icl_book("run", *arguments, "--no-book", cwd=tmp_path)
    assert computed("out") < computed("calm")
    assert items(tmp_path / "out").prediction.equals(items(tmp_path / "calm").prediction)


def test_plain_papermill_runs_combine_with_no_model(tiny, icl_book, visit, tmp_path):
    for out, width in (("a", 48), ("b", 96)):
        folder = tiny(intermediate_size=width)
        files = [packaged() / "notebooks/h1.ipynb", "h1.ipynb"]
        options = ["-f", packaged() / "parameters/smoke/h1.yml", "-p", "models", folder]
        options += ["-p", "datasets", "[sample-reviews, sample-news]", "-p", "out_dir", out]
        papermill = [sys.executable, "-m", "papermill"]
        subprocess.run([*papermill, *files, *options], cwd=tmp_path, check=True)
        os.rename(folder, f"{folder}-gone")
    icl_book("build", "a", "b", "--out", "both", cwd=tmp_path)
    page = visit(tmp_path / "both/html/chapters/h1.html")
    assert "model-written" in page.inner_text(".icl-notice >> nth=0")
    assert page.locator("table:has-text('kernel path') tbody tr").count() == 2


def test_own_notebooks_are_chapters_and_a_failure_harms_no_other(icl_book, tmp_path):
    icl_book("init", "mine", cwd=tmp_path)
    project = tmp_path / "mine"

    def write(name, code):
        cells = [new_markdown_cell(f"# Title of {name}"), new_code_cell(code)]
        nbformat.write(new_notebook(cells=cells), project / f"notebooks/{name}.ipynb")

    write("flaky", "print('first', 'result')")
    icl_book("run", "flaky", "--no-book", cwd=project)
    write("flaky", "1 / 0")
    write("dies", "import os; os._exit(1)")
    write("leaves", "import sys; sys.exit(0)")
    write("works", "print(6 * 7)")
    printed = icl_book("run", "flaky", "dies", "leaves", "works", cwd=project, status=1)
    assert "flaky failed: ZeroDivisionError" in printed
    assert "kernel died" in printed
    assert "Failed: flaky, dies, leaves." in printed
    assert "first result" in (project / "out/html/chapters/flaky.html").read_text()
    assert "42" in (project / "out/html/chapters/works.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run h9", "no chapter 'h9'"),
        ("run --preset fast", "no preset 'fast'"),
        ("run -p repeat 3", "Did you mean `repeats`"),
        ("run -p test_size -1", "`test_size` cannot be"),
        ("run --data nowhere", "not a folder"),
        ("build", "holds no results"),
        ("ask --kb none.txt --examples none.csv why", "none."),
    ],
)
def test_mistakes_are_refused_before_any_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_second_run_into_one_folder_is_refused(tmp_path, capsys):
    from filelock import FileLock

    with FileLock(tmp_path / ".icl-book.lock"):
        assert main(["run", "h1", "--out", str(tmp_path)]) == 1
    assert "Another run" in capsys.readouterr().err


def test_a_folder_of_the_users_own_is_never_replaced(tmp_path, monkeypatch, capsys):
    assert main(["init", str(tmp_path)]) == 0
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site/html").mkdir(parents=True)
    (tmp_path / "site/html/index.html").touch()
    assert [main(["run", "h1", "--out", out]) for out in (".", "site")] == [1, 1]
    assert capsys.readouterr().err.count("se another --out") == 2


def test_ask_prints_answers_form_and_sparql(icl_book, tmp_path):
    (tmp_path / "kb.txt").write_text(
        "Emma|written_by|Jane Austen\nUlysses|written_by|James Joyce\n"
    )
    (tmp_path / "q.csv").write_text(
        "question,logical_form\nwho wrote Emma,(JOIN (R written_by) [Emma])\n"
    )
    files = ["--kb", "kb.txt", "--examples", "q.csv", "--model", "HuggingFaceTB/SmolLM2-135M"]
    printed = icl_book("ask", *files, "who wrote Ulysses", cwd=tmp_path)
    assert all(part in printed for part in ("James Joyce", "(R written_by)", "SELECT"))


def test_help_imports_nothing_heavy():
    code = "import sys, icl_utils.runner.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
