"""Files are replaced only if icl-book wrote them, and nobody has changed them since."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from icl_utils.errors import UserError

RECORD, LOCK = ".icl-book.json", ".icl-book.lock"


def cache_folder() -> Path:
    return Path(os.environ.get("ICL_BOOK_CACHE") or user_cache_path("icl-book"))


def checksum(content: Path | bytes) -> str:
    if isinstance(content, bytes):
        return hashlib.sha256(content).hexdigest()
    with content.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Folder:
    """A folder of output, which keeps the checksums of our files in it. Others may lie there."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def recorded(self) -> dict[str, list[str]]:
        """A file has two checksums while it is being replaced."""
        with suppress(OSError, ValueError):
            return json.loads((self.path / RECORD).read_bytes())
        return {}

    def check(self, names: Iterable[str]) -> None:
        """Refuse if writing these files would destroy anything."""
        recorded = self.recorded
        for name in names:
            if os.path.lexists(self.path / name) and not self._is_ours(name, recorded):
                why = "changed after icl-book wrote it" if name in recorded else "is not icl-book's"
                raise UserError(
                    f"{self.path / name} {why}, and would be replaced. Move it, or use another "
                    "--out."
                )

    def write(self, files: Mapping[str, Path | bytes], drop: Iterable[str] = ()) -> None:
        """Each file appears whole. Those in `drop` are deleted, if they are still ours."""
        self.check(files)
        recorded, new = self.recorded, {name: [checksum(c)] for name, c in files.items()}
        dropped = (set(drop) & recorded.keys()) - files.keys()
        if files or dropped:
            self._record(recorded | {name: recorded.get(name, []) + new[name] for name in new})
            for name, content in files.items():
                put(self.path / name, content)
            for name in dropped:
                if self._is_ours(name, recorded):
                    (self.path / name).unlink()
            self._record({n: sums for n, sums in (recorded | new).items() if n not in dropped})

    def adopt(self, names: Iterable[str], copies: Path) -> None:
        """Take over files of a release that kept no record. They may have been edited, so each
        is first copied to `copies`."""
        found = [name for name in set(names) - self.recorded.keys() if (self.path / name).is_file()]
        for name in found:
            put(copies / name, self.path / name)
        if found:
            self._record(self.recorded | {name: [checksum(copies / name)] for name in found})

    def _is_ours(self, name: str, recorded: dict[str, list[str]]) -> bool:
        path = self.path / name
        inside = path.resolve() == self.path.resolve() / name  # neither a link, nor "../"
        return inside and path.is_file() and checksum(path) in recorded.get(name, ())

    def _record(self, recorded: dict[str, list[str]]) -> None:
        put(self.path / RECORD, json.dumps(recorded, indent=1, sort_keys=True).encode())


def earlier(out: Path, when: datetime = datetime.now()) -> Path:  # noqa: B008
    """A place for what is about to be replaced. By default, one for all of this command."""
    return out / "earlier" / f"{when:%Y-%m-%d-%H%M%S-%f}"


def files_in(folder: Path) -> dict[str, Path]:
    return {p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()}


def put(path: Path, content: Path | bytes) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".icl-book-", dir=path.parent) as scratch:
        with Path(scratch, "new").open("wb") as file:
            if isinstance(content, bytes):
                file.write(content)
            else:
                with content.open("rb") as source:
                    shutil.copyfileobj(source, file)
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(path)


def remember(path: Path, *checksums: str) -> None:
    """Note in the user's cache that they made this file here, which no other folder can claim."""
    with suppress(OSError):  # it is then taken for someone else's, which is safe
        put(_note_of(path), " ".join(checksums or [checksum(path)]).encode())


def is_remembered(path: Path) -> bool:
    with suppress(OSError):
        return checksum(path) in _note_of(path).read_text()
    return False


def check_target(path: Path) -> None:
    """Refuse a file that the user has named, if writing it would fail or destroy anything."""
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}. Make it first.")
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write {path}. Name a file in a folder that can be written.")
    if path.exists() and path.stat().st_size and not is_remembered(path):
        raise UserError(
            f"{path} exists, and is not as icl-book wrote it. Use another name, or move it."
        )


@contextmanager
def growing(target: Path) -> Iterator[Path]:
    """A file NAME.partial to write to, which becomes `target` once it is complete."""
    check_target(target)
    target, earlier = target.resolve(), []
    for number in count(1):
        partial = target.with_name(f"{target.name}{f'.{number}' * (number > 1)}.partial")
        with suppress(FileExistsError):
            partial.touch(exist_ok=False)
            break
        earlier.append(partial)
    try:
        if target.exists():
            shutil.copymode(target, partial)  # a private file stays private
        yield partial
    except BaseException:
        if partial.exists() and not partial.stat().st_size:
            partial.unlink()
        raise
    try:
        check_target(target)
    except UserError:
        raise UserError(f"{target} changed meanwhile, so the result is in {partial}.") from None
    remember(target, *map(checksum, filter(Path.exists, (target, partial))))
    partial.replace(target)
    # What a stopped attempt left goes only if the finished file has all of it.
    for left in filter(Path.is_file, earlier):
        with target.open("rb") as file:
            if (start := left.read_bytes()) == file.read(len(start)):
                left.unlink()


def _note_of(path: Path) -> Path:
    return cache_folder() / "written" / checksum(os.fsencode(path.resolve()))
