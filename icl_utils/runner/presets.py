"""What each chapter will be run with: its preset and the command line, checked before any runs."""

import logging
import re
import sys
import typing
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat
import papermill
import pydantic.types

from icl_utils.data.files import read_text
from icl_utils.errors import UserError
from icl_utils.runner import parameters
from icl_utils.runner.parameters import SHARED, check_parameters, read_yaml, refuse_unknown
from icl_utils.runner.project import find_preset, notebooks


@dataclass(frozen=True)
class Execution:
    """A notebook, and the parameters to execute it with."""

    chapter: str
    notebook: Path
    parameters: dict[str, Any]


def prepare(
    project: Path,
    chapters: Sequence[str],
    preset: str,
    overrides: Sequence[Sequence[str]],
    data: Path | None,
    out: Path,
) -> list[Execution]:
    known = notebooks(project)
    for chapter in chapters:
        if chapter not in known:
            raise UserError(f"There is no chapter {chapter!r}. Use: {', '.join(known)}.")
    if data and not data.is_dir():
        raise UserError(f"--data {data} is not a folder. Name the folder that holds the datasets.")
    folder = find_preset(project, preset)
    usual = [chapter for chapter, path in known.items() if not is_optional(path)]
    types = {chapter: parameter_types(known[chapter]) for chapter in chapters or usual}
    refuse_unknown([name for name, _ in overrides], {n for kinds in types.values() for n in kinds})

    executions = []
    for chapter, kinds in types.items():
        values = _read_preset(folder, chapter, kinds)
        places = {"preset": folder.resolve().name, "out_dir": str(out)}
        places |= {"data_dir": str(data)} if data else {}
        given = {name: _from_text(name, text, kinds) for name, text in overrides if name in kinds}
        # What the user asks for holds for every model.
        for changes in values.get("per_model", {}).values():
            for name in given.keys() & changes.keys():
                del changes[name]
        values |= {name: value for name, value in places.items() if name in kinds} | given
        executions.append(Execution(chapter, known[chapter], values))
    return executions


def read_notebook(path: Path) -> Any:
    try:
        return nbformat.read(path, as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise UserError(f"{path} is not a notebook. Save it again from JupyterLab.") from None


def is_optional(path: Path) -> bool:
    """Whether a notebook runs only when it is named."""
    return bool(read_notebook(path).metadata.get("icl_book", {}).get("optional"))


def is_chapter(notebook: Any) -> bool:
    """Whether all its model work is left to `Chapter`, so that it can be counted or replayed."""
    return bool(re.search(r"^@\w+\.experiment\b", _code(notebook), re.M))


def declared(path: Path) -> dict[str, dict[str, str]]:
    """What papermill finds in the parameters cell: each name's type and default, as text."""
    notebook = read_notebook(path)
    notebook.metadata.kernelspec = {"name": "python3", "language": "python", "display_name": ""}
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # it would repeat what we report
    cells = [c.source for c in notebook.cells if "parameters" in c.metadata.get("tags", ())]
    # It skips a line with two `=`, or with `|` in its type. Those are checked as the chapter runs.
    skipped: dict[str, Any] = {n: {} for n in re.findall(r"^(\w+) *[:=]", "".join(cells[:1]), re.M)}
    return skipped | papermill.inspect_notebook(notebook)


def parameter_types(path: Path) -> dict[str, Any]:
    notebook = read_notebook(path)
    scope = vars(pydantic.types) | vars(typing) | vars(parameters)
    exec("\n".join(re.findall(r"^\w+ = Literal\[[^\]]*\]", _code(notebook), re.M)), scope)
    types = {name: kind for name, (kind, _) in SHARED.items() if is_chapter(notebook)}
    for name, found in declared(path).items():
        written, start = found.get("inferred_type_name", "None"), found.get("default", "")[:1]
        types.setdefault(name, {"[": list[Any], '"': str, "'": str}.get(start, Any))
        with suppress(NameError):  # a type of the notebook's own is checked as it runs
            types[name] = eval(written, scope) or types[name]
    return types


def _code(notebook: Any) -> str:
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code")


def _read_preset(folder: Path, chapter: str, types: dict[str, Any]) -> dict[str, Any]:
    names = {f"{chapter}.{suffix}".lower() for suffix in ("yml", "yaml")}
    path = next((path for path in sorted(folder.iterdir()) if path.name.lower() in names), None)
    if not path:
        print(
            f"The preset {folder.name} has no {chapter}.yml: using the notebook's defaults.",
            file=sys.stderr,
        )
        return {}
    values = (read_yaml(read_text(path), str(path)) if path.stat().st_size else None) or {}
    if not isinstance(values, dict):
        raise UserError(f"{path} must have one `name: value` on each line.")
    try:
        return check_parameters(values, types)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _from_text(name: str, text: str, types: dict[str, Any]) -> Any:
    """A `-p` value: YAML, unless it is plain text that YAML would cut at a `#` or `: `."""

    def as_yaml() -> Any:
        return check_parameters({name: read_yaml(text, f"-p {name}")}, types)[name]

    def as_typed() -> Any:
        # In a template, `\n` is a line break; in a Windows path it is not.
        typed = text.replace("\\n", "\n") if "{" in text or not text.strip("\\n") else text
        return check_parameters({name: typed}, types)[name]

    marked = text.startswith(("[", "{", '"', "'", "- ")) or text in ("", "~", "null")
    marked |= types[name] in (Any, list[Any]) and not re.search(r" #|: ", text)
    first, second = (as_yaml, as_typed) if marked else (as_typed, as_yaml)
    try:
        return first()
    except UserError:
        # A template may start with a brace, as a YAML mapping does.
        if not marked or types[name] in (str, str | None, Any) or re.match(r"\{\w+\}", text):
            with suppress(UserError):
                return second()
        raise
