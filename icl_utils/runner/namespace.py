"""Which variables of a notebook are parameters, and which of its cells are gone.

A chapter takes the variables of the parameters cell when `Chapter(...)` runs, and again whenever
that cell runs. A kernel is not told a cell's tags, so that is the cell which sets `models`.
"""

import ast
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import Any

from IPython.core.getipython import get_ipython

from icl_utils.runner.parameters import SHARED, check_parameters, refuse_unknown

_PLAIN = str | int | float | list | tuple | range | dict | PathLike | None


@dataclass
class Cells:
    """What the cells that have run said. It is kept in the namespace, and so goes with `%reset`."""

    parameters: dict[str, Any] = field(default_factory=dict)  # as they were last taken
    injected: list[str] = field(default_factory=list)  # the names that papermill was given
    deleted: set[str] = field(default_factory=set)  # by id


def cells(space: dict[str, Any]) -> Cells:
    return space.setdefault("_icl_cells", Cells())


def take(space: dict[str, Any]) -> list[str]:
    """Take the parameters as they are now. Gives those that another cell has changed."""
    known = cells(space)
    names = list(known.parameters) or _settings(space, space)  # as from a plain dict
    refuse_unknown(known.injected, {*names, *SHARED})
    now = {name: space[name] for name in (*names, *SHARED) if name in space}
    changed = [name for name, was in known.parameters.items() if now.get(name) is not was]
    known.parameters = now
    return changed


def current(space: dict[str, Any]) -> dict[str, Any]:
    """The parameters, checked against their types. One with no type may be anything."""
    values, annotations = cells(space).parameters, space.get("__annotations__", {})
    kinds = {name: kind for name, (kind, _) in SHARED.items()} | annotations
    return check_parameters(values, {name: kinds.get(name, Any) for name in {*values, *SHARED}})


@contextmanager
def restored(space: dict[str, Any], values: Mapping[str, Any]) -> Iterator[None]:
    """In here, a parameter's name has the parameter's value, whatever a scratch cell did to it."""
    scratch = {name: space[name] for name in values if name in space}
    space.update(values)
    try:
        yield
    finally:
        space.update(scratch)


def running_cell() -> str | None:
    """The id of the cell, which JupyterLab keeps through edits."""
    return _request().get("cellId")


def _request() -> dict[str, Any]:
    return (getattr(get_ipython(), "parent_header", None) or {}).get("metadata", {})


def _settings(names: Any, space: Mapping[str, Any]) -> list[str]:
    """Those of these variables that could be parameters: no function, module or loaded network."""
    typed = {*space.get("__annotations__", ()), *SHARED}
    public = (name for name in names if name in space and name[0].islower())
    return [name for name in public if name in typed or isinstance(space[name], _PLAIN)]


def _before_cell(shell: Any, _: object) -> None:
    cells(shell.user_ns).deleted.update(_request().get("deletedCells", ()))


def _after_cell(shell: Any, result: Any) -> None:
    if not (result and result.success):
        return
    space, source = shell.user_ns, shell.transform_cell(result.info.raw_cell)
    names, known = [], cells(space)
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign(targets=[ast.Name(name)], value=ast.Call() | ast.Subscript()) if (
                isinstance(space.get(name), str) and name not in SHARED
            ):
                continue  # a text that is looked up may be a key, and parameters are published
            case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
                names.append(name)
    if source.startswith("# Parameters\n") and known.parameters and not running_cell():
        known.injected = names
    elif "models" not in names:
        return
    kept = [n for n in _settings(names, space) if n not in known.injected or n in known.parameters]
    known.parameters |= {name: space[name] for name in kept}


if shell := get_ipython():
    shell.events.register("pre_run_cell", partial(_before_cell, shell))
    shell.events.register("post_run_cell", partial(_after_cell, shell))
    if "models" in shell.user_ns:  # the parameters cell stands above the imports
        above = [name for name in shell.user_ns if name not in shell.user_ns_hidden]
        cells(shell.user_ns).parameters = {
            n: shell.user_ns[n] for n in _settings(above, shell.user_ns)
        }
