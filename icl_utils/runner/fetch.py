"""`icl-book fetch`: download what a run needs, so that it then needs no network."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import nbformat

from icl_utils.addresses import redacted
from icl_utils.data import Unavailable
from icl_utils.errors import UserError
from icl_utils.runner.execute import execute
from icl_utils.runner.parameters import Model
from icl_utils.runner.presets import Execution, is_chapter, read_notebook
from icl_utils.runner.project import SCRATCH_VARIABLE


def needs(execution: Execution, quiet: bool = False) -> dict[str, Any]:
    """Have a chapter read its datasets, which downloads them, and say what else it needs."""
    notebook = read_notebook(execution.notebook)
    if not is_chapter(notebook):
        return {"datasets": [], "missing": [], "models": []}
    code = [(i, cell.source) for i, cell in enumerate(notebook.cells) if cell.cell_type == "code"]
    made = next((i for i, source in code if "Chapter(" in source), len(notebook.cells))
    last = next((i for i, source in code if i >= made and "chapter.read(" in source), made)
    ask = nbformat.v4.new_code_cell(f"import {__name__}\n{__name__}.report(globals())")
    notebook.cells[last + 1 :] = [ask]
    with TemporaryDirectory() as scratch:
        execute(execution, {SCRATCH_VARIABLE: scratch}, quiet, notebook)
        return json.loads(Path(scratch, "needs.json").read_bytes())


def report(space: dict[str, Any]) -> None:
    """The notebook's side of `needs`."""
    from icl_utils.runner import models
    from icl_utils.runner.chapter import Chapter

    experiments = next(value for value in space.values() if isinstance(value, Chapter))._experiments
    with suppress(Unavailable):
        experiments.pairs()
    wanted = []
    for model in filter(lambda model: isinstance(model, str), experiments.settings()["models"]):
        settings = experiments.settings(model)
        wanted.append([model, redacted(models.options_of(settings))])
        for name, kind in space.get("__annotations__", {}).items():
            if name != "models" and Model in (kind, *get_args(kind)) and settings.get(name):
                wanted.append([settings[name], {"encoder": True}])
    found = {
        "datasets": list(experiments.results.datasets.values()),
        "missing": experiments.missing,
    }
    path = Path(os.environ[SCRATCH_VARIABLE], "needs.json")
    path.write_text(json.dumps(found | {"models": wanted}), "utf-8")


def fetch(executions: Sequence[Execution]) -> bool:
    """Whether all that can be downloaded was."""
    from icl_utils.lm import SERVED, fetch_model
    from icl_utils.lm.files import GATED, locked

    names = dict.fromkeys(name for e in executions for name in e.parameters.get("models", ()))
    if gated := [*filter(None, (locked(name) for name in names if not name.startswith(SERVED)))]:
        lines = [f"  {name}: {GATED}" for name in dict.fromkeys(gated)]
        print("Nothing was downloaded, since the hub would refuse:", *lines, sep="\n")
        return False
    bring, failures = [], []
    wanted: dict[str, dict[str, Any]] = {}
    for execution in executions:
        print(execution.chapter, flush=True)
        try:
            found = needs(execution)
        except UserError as error:
            failures.append(f"{execution.chapter}: {error}")
            continue
        for data in found["datasets"]:
            state = "a built-in sample stands in" if data.get("origin") == "sample" else "ready"
            print(f"  {data['name']}: {state}", flush=True)
        bring += found["missing"]
        wanted |= dict(found["models"])
    for name, options in wanted.items():
        try:
            fetch_model(name, **options)
            print(f"{name}: ready", flush=True)
        except UserError as error:
            failures.append(f"{name}: {error}")
    for title, lines in (("You must bring:", bring), ("Not fetched:", failures)):
        if lines:
            print(title, *(f"  {line}" for line in dict.fromkeys(lines)), sep="\n")
    if not bring and not failures:
        print("Everything is here. The same arguments to `icl-book run` need no network.")
    return not failures
