"""Where the notebooks, presets and book are: the user's own copies, or the packaged ones."""

import shutil
from pathlib import Path

from icl_utils.errors import UserError

CHAPTERS = ("h1", "h2", "h3", "kb-binder", "longiclbench")
NAME_VARIABLE = "_ICL_BOOK_CHAPTER"  # tells a notebook the name that it is run under
SCRATCH_VARIABLE = "_ICL_BOOK_SCRATCH"  # a folder that one command shares with its notebooks

_PARTS = ("notebooks", "parameters", "book", "_config.yml")


def packaged() -> Path:
    package = Path(__file__).resolve().parents[1]
    return package / "project" if (package / "project").is_dir() else package.parent


def find_project() -> Path:
    """The nearest folder, from here upwards, that is laid out as `init` lays it out."""
    here = Path.cwd()
    complete = (f for f in (here, *here.parents) if all((f / part).exists() for part in _PARTS))
    return next(complete, packaged())


def default_out() -> Path:
    """A kernel starts in its notebook's folder, and `icl-book build` looks in the project's."""
    here = Path.cwd()
    project = find_project()
    return project / "out" if here.is_relative_to(project / "notebooks") else Path("out")


def notebooks(project: Path) -> dict[str, Path]:
    """Each chapter's notebook: the five in the book's order, then the examples and the user's."""
    folders = project / "notebooks/examples", project / "notebooks"
    found = {path.stem: path for f in folders for path in sorted(f.glob("[!.]*.ipynb"))}
    return {name: found[name] for name in (*CHAPTERS, *found) if name in found}


def find_preset(project: Path, preset: str) -> Path:
    for folder in (project / "parameters" / preset, Path(preset).expanduser()):
        if folder.is_dir():
            return folder
    names = sorted(f.name for f in (project / "parameters").iterdir() if f.is_dir())
    raise UserError(
        f"There is no preset {preset!r}. Use {', '.join(names)}, or a folder of CHAPTER.yml files."
    )


def init(folder: Path) -> None:
    if taken := [part for part in _PARTS if (folder / part).exists()]:
        raise UserError(f"{folder / taken[0]} exists, and is left as it is. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for part in _PARTS:
        copy(packaged() / part, folder / part)


def copy(source: Path, target: Path) -> None:
    """Contents only: a copy of a read-only install must be writable."""
    if source.is_file():
        shutil.copyfile(source, target)
        return
    target.mkdir(exist_ok=True)
    for child in source.iterdir():
        if not child.name.startswith((".", "__pycache__", "_build")):
            copy(child, target / child.name)
