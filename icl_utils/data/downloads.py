"""Where data is kept, and the datasets that are downloaded file by file from pinned addresses."""

import csv
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from icl_utils.errors import UserError
from icl_utils.written import cache_folder

PATIENCE = 4.0  # seconds that a host has to take a connection
# Each dataset's name, its place in the data folder and its licence. `pinned.csv` has its files.
PINNED = {
    "metaqa": ("MetaQA", "kbqa/metaqa", "CC BY 3.0"),
    "pathquestion": ("PathQuestion", "kbqa/pathquestion", "none is stated"),
    "dialogre": ("DialogRE", "dialogre", "non-commercial research only"),
    "semeval2010": ("SemEval-2010", "semeval2010_task8_tacred_format", "CC BY 3.0"),
}
with Path(__file__).with_name("pinned.csv").open(encoding="utf-8") as _file:
    PINS = list(csv.DictReader(_file))


class Unavailable(UserError):
    """A dataset cannot be had, as opposed to being there and faulty."""


def data_folder(data_dir: str | Path | None) -> Path | None:
    if not (named := data_dir or os.environ.get("ICL_BOOK_DATA")):
        return None
    if not (folder := Path(os.path.expanduser(named))).is_dir():
        raise UserError(f"The data folder {folder} does not exist. Check --data or ICL_BOOK_DATA.")
    return folder


def places(root: Path | None, relative: str) -> list[Path]:
    """Where a dataset may be. A download goes to the last: the data folder, if it can."""
    if root and os.access(root, os.W_OK):
        return [root / relative]
    cache = cache_folder() / "data"
    return [folder / relative for folder in (root, cache) if folder]


def offline() -> bool:
    from huggingface_hub import constants

    return constants.HF_HUB_OFFLINE or os.environ.get("ICL_BOOK_OFFLINE", "") not in ("", "0")


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move to `folder` at the end, so that no part passes for all."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            yield Path(scratch)
            for file in [path for path in Path(scratch).rglob("*") if path.is_file()]:
                target = folder / file.relative_to(scratch)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target).chmod(0o644)  # colleagues may share the data folder
    except OSError as error:
        raise Unavailable(f"Cannot write to {folder}: {error.strerror or error}.") from None


def pinned_folder(key: str, data_dir: str | Path | None = None) -> Path:
    """The folder of a dataset in `PINNED`: the user's own copy, or else a checked download."""
    name, relative, licence = PINNED[key]
    pins = [pin for pin in PINS if pin["dataset"] == key]
    folders = places(data_folder(data_dir), relative)
    for folder in folders:
        if any((folder / pin["file"]).is_file() for pin in pins):
            return folder
    try:
        if offline():
            raise Unavailable("Downloads are turned off.")
        print(f"Downloading {name} to {folder}. Licence: {licence}.", file=sys.stderr)
        with staged(folder) as scratch:
            for pin in pins:
                _download(pin["url"], pin["sha256"], scratch / pin["file"])
    except Unavailable as error:
        homes = " and ".join(dict.fromkeys(_home(pin["url"]) for pin in pins))
        raise Unavailable(
            f"{name} was not found. {error} Run `icl-book fetch` on a machine with a network, or "
            f"get its files from {homes} and put them in {folders[0]} (see docs/data.md)."
        ) from None
    return folder


def _home(url: str) -> str:
    parts = url.replace("raw.githubusercontent", "github").split("/")[2:]
    return "/".join(parts[: 4 if parts[1] == "datasets" else 3])


def _download(url: str, sha256: str, path: Path) -> None:
    import pooch
    import requests

    mirrors = {"raw.githubusercontent.com": "ICL_BOOK_MIRROR", "huggingface.co": "HF_ENDPOINT"}
    host, rest = url.removeprefix("https://").split("/", 1)
    base = (os.environ.get(mirrors[host]) or f"https://{host}").rstrip("/")
    # Someone who is watching gets a bar, and a batch log gets a line a file.
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    pooch.get_logger().setLevel("WARNING")  # it would log a mirror's password
    if not watched:
        print(f"Downloading {path.name}", file=sys.stderr)
    get = pooch.HTTPDownloader(progressbar=watched, timeout=(PATIENCE, 60))
    try:
        pooch.retrieve(f"{base}/{rest}", sha256 or None, path.name, path.parent, downloader=get)
    except requests.HTTPError as error:
        raise Unavailable(f"{base} answered {error.response.status_code} for {rest}.") from None
    except requests.exceptions.ChunkedEncodingError:
        raise Unavailable(f"The download of {path.name} was cut short. Try again.") from None
    except requests.RequestException:
        raise Unavailable(f"{base} cannot be reached.") from None
    except ValueError:
        raise Unavailable(f"{path.name} from {base} has the wrong checksum.") from None
