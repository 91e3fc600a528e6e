"""Kernels and pages are used again, but only where nothing could tell."""

import json
import os
import shutil
import signal

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from icl_utils.errors import UserError
from icl_utils.runner import kept_pages, kernels
from icl_utils.runner.execute import execute
from icl_utils.runner.presets import Execution, read_notebook
from icl_utils.runner.project import notebooks, packaged

LOOK = "import os; print(os.getpid(), 'left' in globals(), os.getenv('TOLD')); left = 1"


def shipped(path, code, since=""):
    notebook = new_notebook(cells=[new_code_cell(code)])
    notebook.metadata.icl_book = {"shipped": kernels.code_checksum(notebook)}
    notebook.cells[0].source += since
    nbformat.write(notebook, path)
    return path


@pytest.mark.parametrize("path", notebooks(packaged()).values(), ids=lambda path: path.stem)
def test_each_notebook_records_the_checksum_of_its_code(path):
    notebook = read_notebook(path)
    assert notebook.metadata.icl_book.shipped == kernels.code_checksum(notebook)


def test_only_unchanged_notebooks_that_succeed_hand_on_their_kernel(tmp_path):
    def run(code=LOOK, since="", **told):
        execution = Execution("c", shipped(tmp_path / "c.ipynb", code, since), {})
        return execute(execution, told, quiet=True).cells[-1].outputs[0].text.split()

    with kernels.taking_turns():
        first, second = run(TOLD="once"), run()
        assert (first[1:], second) == (["False", "once"], [first[0], "False", "None"])
        edited, after = run(since="  # mine"), run()
        with pytest.raises(UserError, match="ZeroDivisionError"):
            run("1 / 0")
        killed = run()
        os.kill(int(killed[0]), signal.SIGKILL)
        last = run()
    processes = {int(found[0]) for found in (first, edited, after, killed, last)}
    assert len(processes) == 5
    for process in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


def test_a_page_is_made_again_if_anything_on_it_could_differ(tmp_path, monkeypatch):
    monkeypatch.setenv("ICL_BOOK_CACHE", str(tmp_path / "cache"))
    shutil.copytree(packaged() / "tests/release/991b53a/saved", out := tmp_path / "out")
    saved, stage, made = out / "results/h1", tmp_path / "stage", []
    notebook, kept = shipped(tmp_path / "h1.ipynb", "1"), tmp_path / "cache/pages/h1.zip"

    def make(execution, **options):
        shutil.copytree(saved, stage / "results/h1")
        made.append(new_notebook(cells=[new_code_cell(str(len(made)))]))
        return made[-1]

    def is_made(**changes):
        run, before = json.loads((saved / "run.json").read_text()), len(made)
        (saved / "run.json").write_text(json.dumps(run | changes))
        shutil.rmtree(stage, ignore_errors=True)
        given = {"saved_results": [str(out)], "out_dir": str(stage)}
        assert kept_pages.executed(Execution("h1", notebook, given), None) == made[-1]
        assert (stage / "results/h1/notes.json").read_text() == (saved / "notes.json").read_text()
        return len(made) > before

    monkeypatch.setattr(kept_pages, "execute", make)
    assert is_made() and not is_made() and not is_made(seconds=1, finished="later")
    assert is_made(parameters={"seed": 5}) and is_made(started="2030-01-01T00:00:00")
    (saved / "notes.json").write_text("[ ]")
    assert is_made()
    kept.write_bytes(kept.read_bytes().replace(b"[ ]", b"[1]"))
    assert is_made() and not is_made()
    shipped(notebook, "1", since="  # mine")
    assert is_made() and is_made()
    shipped(notebook, "1"), kept.unlink()
    assert is_made(datasets={"mine": {"origin": "user"}}) and not kept.exists()
