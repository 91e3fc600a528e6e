"""`icl-book run`: say what is amiss before any model loads, then execute each chapter."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic

import nbformat

from icl_utils.errors import UserError
from icl_utils.results import find_results
from icl_utils.results.files import check_results, replacement_notice
from icl_utils.runner.execute import execute, is_of_a_release, notebook_files
from icl_utils.runner.fetch import needs
from icl_utils.runner.presets import Execution, read_notebook
from icl_utils.runner.project import SCRATCH_VARIABLE
from icl_utils.written import Folder, earlier


def check(executions: Sequence[Execution], out: Path) -> None:
    """Refuse now if a file of the user's stands where one of the run's would go."""
    folder = Folder(out / "notebooks")
    for execution in executions:
        for name in notebook_files(execution):
            with suppress(OSError, UserError):
                if is_of_a_release(read_notebook(folder.path / name)):
                    folder.adopt([name], earlier(out) / "notebooks")
            folder.check([name])
        check_results(out, execution.chapter)


def run(executions: Sequence[Execution], out: Path) -> tuple[list[str], bool]:
    """The chapters that failed, and whether any left something new to show."""
    for notice in _notices(executions, out):
        print(notice, file=sys.stderr, flush=True)
    failed, saved = [], False
    with TemporaryDirectory() as scratch:
        for number, execution in enumerate(executions, 1):
            chapter, start = execution.chapter, monotonic()
            print(f"[{number}/{len(executions)}] {chapter}", flush=True)
            before = _saved_at(out, chapter)
            try:
                folder, (name, unfinished) = Folder(out / "notebooks"), notebook_files(execution)
                executed = execute(execution, {SCRATCH_VARIABLE: scratch}, failures=folder)
                folder.write({name: nbformat.writes(executed).encode()}, drop=[unfinished])
                print(f"{chapter} finished in {monotonic() - start:.0f} s", flush=True)
            except UserError as error:
                failed.append(chapter)
                print(f"\n{chapter} failed: {error}", file=sys.stderr, flush=True)
            saved |= chapter not in failed or _saved_at(out, chapter) != before
    return failed, saved


def _notices(executions: Sequence[Execution], out: Path) -> list[str]:
    notices = [replacement_notice(out, e.chapter, e.parameters.get("models")) for e in executions]
    # The first chapter speaks for itself, and one that allows samples lacks nothing.
    for execution in executions[1:]:
        if execution.parameters.get("samples") is False:
            print(f"Checking the data of {execution.chapter}", flush=True)
            try:
                missing = needs(execution, quiet=True)["missing"]
            except UserError as error:
                notices.append(f"{execution.chapter} will fail: {error}")
            else:
                notices += [f"{execution.chapter} goes on without a dataset: {m}" for m in missing]
    return list(filter(None, notices))


def _saved_at(out: Path, chapter: str) -> int | None:
    with suppress(OSError):
        if folder := find_results(out, chapter):
            return (folder / "run.json").stat().st_mtime_ns
    return None
