"""Each chapter's last page, kept in the user's cache so that it is not made again for nothing.

That is only for a notebook as it was shipped, which is known to read nothing but its results.
"""

import json
import os
import sysconfig
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import nbformat

from icl_utils.report.texts import private_datasets
from icl_utils.results import Results, find_results
from icl_utils.runner.execute import execute
from icl_utils.runner.kernels import is_as_shipped
from icl_utils.runner.presets import Execution, read_notebook
from icl_utils.written import Folder, cache_folder, checksum, files_in, put

_PAGE = "page.ipynb"
_OF_NO_PAGE = ("finished", "seconds", "computed_tokens")  # in run.json


def executed(execution: Execution, failures: Folder) -> Any:
    """The notebook as it shows saved results, which it judges again and saves in its `out_dir`."""
    chapter, notebook = execution.chapter, read_notebook(execution.notebook)
    stage, kept = Path(execution.parameters["out_dir"]), cache_folder() / "pages" / f"{chapter}.zip"
    inputs = is_as_shipped(notebook) and _inputs(execution)
    with suppress(OSError, BadZipFile), ZipFile(kept) as archive:
        if archive.comment == inputs and not archive.testzip():
            archive.extractall(stage / "results" / chapter)
            return read_notebook(stage / "results" / chapter / _PAGE)
    page = execute(execution, quiet=True, failures=failures)
    if inputs and (folder := find_results(stage, chapter)):
        with ZipFile(content := BytesIO(), "w") as archive:
            archive.comment = inputs
            archive.writestr(_PAGE, nbformat.writes(page))
            for name, path in files_in(folder).items():
                archive.write(path, name)
        with suppress(OSError):
            put(kept, content.getvalue())
    return page


def _inputs(execution: Execution) -> bytes | None:
    """A checksum of all that a page depends on. None if it may hold private texts."""
    library = files_in(Path(__file__).parents[1])
    found: list[Any] = [(n, p.stat().st_ctime_ns) for n, p in library.items() if ".pyc" not in n]
    found += [checksum(execution.notebook), *sorted(os.listdir(sysconfig.get_path("purelib")))]
    for out in execution.parameters["saved_results"]:
        files = files_in(find_results(Path(out), execution.chapter) or Path(out))
        try:
            run = json.loads(files["run.json"].read_bytes(), object_hook=_shown)
            if private_datasets(Results("", datasets=run["datasets"])):
                return None
        except (ValueError, KeyError, TypeError):  # the notebook will say what is amiss
            return None
        found += [run, *(checksum(p) for n, p in files.items() if n[0] != "." and n != "run.json")]
    return checksum(repr(found).encode()).encode()


def _shown(entry: dict[str, Any]) -> dict[str, Any]:
    day = {"started": str(entry["started"])[:10]} if "started" in entry else {}
    return {name: value for name, value in entry.items() if name not in _OF_NO_PAGE} | day
