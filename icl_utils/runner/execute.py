"""Execute a notebook with papermill, in this Python, and say briefly why if it fails."""

import json
import logging
import re
import sys
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

import nbformat
import papermill
from nbclient.exceptions import DeadKernelError
from papermill.iorw import papermill_io
from papermill.translators import translate_parameters

from icl_utils.addresses import redacted, redacted_text
from icl_utils.errors import UserError
from icl_utils.lm.progress import TERMINAL_VARIABLE, redraws
from icl_utils.runner import kernels
from icl_utils.runner.presets import Execution, read_notebook
from icl_utils.runner.project import NAME_VARIABLE
from icl_utils.written import Folder


class _Memory(dict[str, str]):
    """Where papermill writes, since its notebook holds the parameters with their credentials."""

    def write(self, content: str, path: str) -> None:
        self[path] = content

    def pretty_path(self, path: str) -> str:
        return path


class _Log:
    def write(self, text: str) -> None:
        sys.stderr.write(redacted_text(text))

    def flush(self) -> None:
        sys.stderr.flush()


_memory = _Memory()
papermill_io.register("memory:", _memory)


def notebook_files(execution: Execution) -> tuple[str, str]:
    """The names of its executed notebook, and of one that failed."""
    return f"{execution.chapter}.ipynb", f"{execution.chapter}.unfinished.ipynb"


def execute(
    execution: Execution,
    environment: Mapping[str, str] = {},
    quiet: bool = False,
    notebook: Any = None,
    failures: Folder | None = None,
) -> Any:
    """The notebook with its outputs, less the `live` cells. One that fails goes to `failures`."""
    notebook = notebook or read_notebook(execution.notebook)
    notebook.cells = [c for c in notebook.cells if "live" not in c.metadata.get("tags", ())]
    told = {NAME_VARIABLE: execution.chapter, TERMINAL_VARIABLE: "1" * redraws(), **environment}
    for name in ("papermill", "traitlets", "asyncio"):  # they would repeat what is raised below
        logging.getLogger(name).setLevel(logging.CRITICAL)
    parameters = json.loads(json.dumps(execution.parameters))  # papermill would make a tuple text
    path, cause, log = f"memory:{uuid4()}.ipynb", "", None if quiet else _Log()
    try:
        with kernels.kernel(told, kernels.is_as_shipped(read_notebook(execution.notebook))) as km:
            papermill.execute_notebook(
                notebook,
                path,
                parameters=parameters,
                kernel_name="python3",
                language="python",
                km=km,
                progress_bar=False,
                request_save_on_cell_execute=False,
                stdout_file=log,
                stderr_file=log,
                start_timeout=300,
            )
    except papermill.PapermillExecutionError as error:
        cause = _cause(error)
    except DeadKernelError:
        raise UserError(
            "The notebook's kernel died, perhaps for lack of memory. Run the same command "
            "again: finished work is kept."
        ) from None
    executed = without_credentials(nbformat.reads(_memory.pop(path), as_version=4))
    if not cause and any(cell.metadata.papermill.status != "completed" for cell in executed.cells):
        cause = "The notebook stopped before its end."
    if cause and failures:
        failures.write({(name := notebook_files(execution)[1]): nbformat.writes(executed).encode()})
        cause += f"\nThe notebook is in {failures.path / name}."
    if cause:
        raise UserError(cause)
    return executed


def is_of_a_release(notebook: Any) -> bool:
    """Before files were recorded, papermill wrote each notebook under this name."""
    written = notebook.metadata.get("papermill", {}).get("output_path")
    return str(written).endswith(".unfinished.ipynb")


def without_credentials(notebook: Any) -> Any:
    """Changes the notebook: its parameters, its code, and what that printed."""
    about = notebook.metadata.get("papermill", {})
    about.update(redacted(about))
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.source = translate_parameters("python3", "python", about.get("parameters", {}))
        cell.source = redacted_text(cell.source)
        for output in cell.outputs:
            for holder in (output, output.get("data", {})):
                said = holder.keys() & {"text", "evalue", "traceback", "text/plain"}
                holder.update({key: redacted(holder[key]) for key in said})
    return notebook


def _cause(error: papermill.PapermillExecutionError) -> str:
    lines = [re.sub(r"\x1b\[[0-9;]*m", "", line) for line in error.traceback]
    if lines == [f"Error: {error.evalue}"]:  # a UserError
        return error.evalue
    cell = redacted_text(error.source).strip().partition("\n")[0][:60]
    return f"{error.ename}: {redacted_text(error.evalue)[:400]}, in the cell that starts `{cell}`"
