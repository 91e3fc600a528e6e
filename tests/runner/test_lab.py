"""What people do in JupyterLab, through a real kernel that is told of cells in the same way."""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import papermill
import pytest
from jupyter_client.manager import start_new_kernel

from icl_utils import hypotheses
from icl_utils.runner import Chapter
from icl_utils.runner.cli import main
from icl_utils.runner.project import init, packaged

MANUAL = Path(__file__).parents[2] / "docs/chapters.md"
SCRATCH = """
@chapter.experiment
def scratch(run, repeat):
    yield {"item": 1, "gold": "a", "prediction": "a", "setting": "mine"}
    if repeat:
        raise KeyboardInterrupt
"""


class Lab:
    def __init__(self, client, project, model):
        self.client, self.project, self.model, self.deleted = client, project, model, []

    def run(self, source, cell="scratch"):
        """What the cell shows, with any error as "Error: ..."."""
        content = {"code": source, "silent": False, "store_history": True, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content)
        request["metadata"], self.deleted = {"cellId": cell, "deletedCells": self.deleted}, []
        self.client.shell_channel.send(request)
        shown = []
        while (reply := self.client.get_iopub_msg(timeout=300)) and not (
            reply["parent_header"].get("msg_id") == request["header"]["msg_id"]
            and reply["content"].get("execution_state") == "idle"
        ):
            found = reply["content"]
            if reply["msg_type"] == "error":
                shown.append(f"Error: {found['ename']}: {found['evalue']}")
            elif reply["msg_type"] == "stream":
                shown.append(f"[{found['name']}] {found['text']}")
            elif data := found.get("data"):
                text = data.get("text/html", data.get("text/plain"))
                shown.append(re.sub(r"<script.*?</script>", "", text, flags=re.S))
        return "\n".join(shown)

    def open(self, path):
        """Run a notebook from the top, small."""
        self.run("%reset -f")
        shutil.rmtree(self.project / "out/results", ignore_errors=True)
        self.cells = {c.id: c for c in nbformat.read(path, 4).cells if c.cell_type == "code"}
        small = f"k = 3; models = [{self.model!r}]; datasets = ['sample-reviews']; repeats = 2"
        for cell in self.cells.values():
            if "lengths: " in cell.source:
                cell.source += f"\n{small}; lengths = [1, 2]; test_size = 4; control_repeats = 1"
        return self.again("")

    def again(self, *marks):
        """Run the cells that hold any of these words."""
        cells = [cell for cell in self.cells.values() if any(m in cell.source for m in marks)]
        return "\n".join(self.run(cell.source, cell.id) for cell in cells)

    def source(self, mark):
        return next(cell.source for cell in self.cells.values() if mark in cell.source)

    def saved(self, name="items.parquet", chapter="h1"):
        path = self.project / "out/results" / chapter / name
        read = {".parquet": pd.read_parquet, ".csv": pd.read_csv}.get(path.suffix)
        return read(path) if read else json.loads(path.read_text())


@pytest.fixture(scope="module")
def kernel(tmp_path_factory, tiny):
    init(project := tmp_path_factory.mktemp("lab") / "project")
    manager, client = start_new_kernel(cwd=project / "notebooks", startup_timeout=300)
    yield Lab(client, project, tiny(max_position_embeddings=8192))
    manager.shutdown_kernel(now=True)


@pytest.fixture
def lab(kernel):
    shown = kernel.open(packaged() / "notebooks/h1.ipynb")
    assert "Error:" not in shown and "[stderr]" not in shown, shown
    assert "<style>" in shown and "[stdout]" in shown
    return kernel


def test_a_new_chapter_saves_nothing_over_finished_results(lab):
    before = lab.saved()
    lab.again("Chapter(")
    assert "No experiment has run" in lab.run("chapter.save()")
    assert lab.saved().equals(before)


def test_a_duplicated_experiment_counts_once(lab):
    before = lab.saved()
    lab.run(lab.source("def ordinary_and_ra"), "copy")
    lab.deleted = ["copy"]
    assert "Error" not in lab.run("chapter.save()")
    assert len(lab.saved()) == len(before)

    lab.run(lab.source("def ordinary_and_ra").replace("ordinary_and_ra", "renamed"))
    assert "would count twice" in lab.again("scores = chapter.scores")


def test_an_edited_parameter_is_used_or_refused(lab):
    lab.run(lab.source("lengths: ").replace("lengths = [1, 2]", "lengths = [3]"))
    assert "`lengths` changed after" in lab.again("scores = chapter.scores")
    lab.again("def ordinary_and_ra")
    assert "earlier rows" in lab.run("chapter.claim('Mine', ra - ordinary, above=0)")
    assert "`controls`" in lab.run("chapter.save()")
    lab.again("def worked_example", "def controls")
    assert "have since changed" in lab.run("chapter.save()")
    assert "Error" not in lab.again("scores = chapter.scores", "chapter.claim", "chapter.save")
    assert set(lab.saved().length) == set(lab.saved("summary.csv").length.dropna()) == {3}


def test_an_interrupted_experiment_is_never_taken_for_finished(lab):
    assert "KeyboardInterrupt" in lab.run(SCRATCH, "mine")
    for below in ("chapter.scores(by='setting')", "chapter.items", "chapter.save()"):
        assert "`scratch` was stopped part-way" in lab.run(below)
    lab.deleted = ["mine"]
    assert "Error" not in lab.run("chapter.save()")
    assert "mine" not in set(lab.saved().setting)


def test_a_model_is_loaded_once_and_scratch_names_are_not_saved(lab):
    lab.run('note: str = "secret"; first = lm')
    lab.run(lab.source("lengths: ") + "\nkey = 'SECRET'.lower()")
    lab.again("Chapter(", "lm, data", "@chapter.experiment", "chapter.save")
    assert lab.run("lm is first") == "True"
    assert "secret" not in json.dumps(lab.saved("run.json"))
    assert lab.saved("run.json")["parameters"]["lengths"] == [1, 2]


MINE = """
@chapter.experiment(repeats=2)
def mine(run, repeat):
    for setting, n in [("x", 4), ("y", 4), ("x", 16), ("y", 16)]:
        row = {"item": repeat, "gold": "a", "prediction": "a" if setting == "x" else "b"}
        yield row | {"setting": setting, "length": n, "k": run.p.k, "bare": k}
"""


def test_a_parameter_needs_no_type_and_a_scratch_cell_does_not_change_it(lab):
    lab.run("for k in range(9): pass\ntest_size = 1")
    assert "Error" not in lab.run(MINE, "mine") + lab.run("chapter.save()")
    assert lab.saved()[["k", "bare"]].dropna().eq(3).all(axis=None) and lab.run("k") == "8"
    parameters = lab.saved("run.json")["parameters"]
    assert (parameters["k"], parameters["test_size"]) == (3, 4)
    assert "`k` is not as the parameters cell set it" in lab.again("Chapter(")


def test_after_a_changed_parameter_the_notebook_runs_on_with_no_new_chapter(lab):
    lab.run(lab.source("lengths: ").replace("test_size = 4", "test_size = 6"))
    cells = list(lab.cells.values())
    first = next(n for n, cell in enumerate(cells) if "@chapter.experiment" in cell.source)
    assert "Error" not in "".join(lab.run(cell.source, cell.id) for cell in cells[first:])
    assert set(lab.saved().groupby(["setting", "length", "repeat"]).size()) == {6}


def test_what_was_forgotten_or_deleted_leaves_the_saved_files(lab):
    lab.run("chapter = Chapter('mine', globals())")
    (
        lab.run(MINE, "one"),
        lab.run(MINE.replace("mine", "other").replace('"x"', '"z"').replace('"y"', '"w"'), "two"),
    )
    lab.run("s = chapter.scores(['setting', 'length'], experiment='mine')", "scores")
    lab.run("chapter.claim('Mine', s['x'] - s['y'], above=0)", "claim")
    for n in (4, 16):
        lab.run(f"chapter.summarise(s['x', {n}] - s['y', {n}], metric='gap')")
    assert "Error" not in lab.run("chapter.save()")
    assert lab.saved("summary.csv", "mine").query("metric == 'gap'").length.tolist() == [4, 16]
    assert len(lab.saved("claims.csv", "mine")) == 1
    lab.deleted = ["two"]
    assert "Error" not in lab.run("chapter.forget('Mine'); chapter.save()")
    assert lab.saved("claims.csv", "mine").empty
    assert set(lab.saved("items.parquet", "mine").experiment) == {"mine"}


def test_a_file_at_the_root_of_the_project_is_found(lab):
    rows = "".join(f"text {n},{n % 2}\n" for n in range(16))
    (lab.project / "t.csv").write_text(f"text,label\n{rows}")
    lab.run(lab.source("lengths: ").replace("'sample-reviews'", "'t.csv'"))
    assert "t.csv" in lab.again("Chapter(") and lab.run("len(chapter.first()[1].train)") == "12"


def test_a_name_that_papermill_was_given_by_mistake_is_refused(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean `repeats`"):
        papermill.execute_notebook(
            packaged() / "notebooks/h1.ipynb", None, {"repeat": 3}, cwd=tmp_path
        )


def test_the_manuals_example_reaches_the_files_the_report_and_the_plan(lab, monkeypatch, capsys):
    example = re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.S)[1]
    assert len(example.splitlines()) <= 15
    assert "Error" not in lab.run(example) + lab.run("chapter.save()")
    assert {"clean", "noisy"} < set(lab.saved().setting) & set(lab.saved("summary.csv").setting)
    assert "Noise hurts" in set(lab.saved("claims.csv").claim)

    monkeypatch.chdir(lab.project)
    for other in Path("notebooks").glob("*.ipynb"):
        if other.stem != "h1":
            other.unlink()
    notebook = nbformat.read("notebooks/h1.ipynb", 4)
    cells = [example, "print('longest', max(lengths))"]
    notebook.cells[-1:-1] = map(nbformat.v4.new_code_cell, cells)
    nbformat.write(notebook, "notebooks/h1.ipynb")
    assert main(["build"]) == 0
    assert "Noise hurts" in Path("out/html/index.html").read_text()
    page = Path("out/html/chapters/h1.html").read_text()
    assert "longest 2" in page and "Try a prompt" not in page

    capsys.readouterr()
    small = ["-p", "models", lab.model, "-p", "datasets", "sample-reviews", "-p", "lengths", "2"]
    assert main(["plan", "h1", "--preset", "smoke", *small, "-p", "control_repeats", "0"]) == 0
    # Two repeats of two items in four settings, and the worked example's two.
    assert re.search(r"prompts +18\n", capsys.readouterr().out)


def test_the_manuals_cells_make_a_chapter(scripted, tmp_path):
    example, *_ = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)
    space = {"models": [scripted()], "datasets": ["sample-reviews"], "out_dir": tmp_path}
    space |= {"lengths": [16], "repeats": 5, "test_size": 20, "queries_per_demonstration": 20}
    space["__annotations__"] = {name: type(value) for name, value in space.items()}
    space |= {"hy": hypotheses, "chapter": Chapter("noise", space)}
    exec(example + "chapter.save()", space)
    assert "Noise hurts" in (tmp_path / "results/noise/claims.csv").read_text()
