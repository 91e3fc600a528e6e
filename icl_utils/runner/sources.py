"""A chapter's datasets: found from the project's folder, read once, and again if they change."""

import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from icl_utils.data import Unavailable, load_dataset, published
from icl_utils.runner.parameters import DATA_OPTIONS, SHARED
from icl_utils.runner.project import NAME_VARIABLE, default_out, find_project

_WORDS = {"name", *DATA_OPTIONS}  # options of a dataset that name no file


class Sources:
    def __init__(self) -> None:
        self.loader: Callable[..., Any] = load_dataset
        self._read: dict[str, tuple[str, Any]] = {}  # by source: how it was read, and the result

    def read(self, source: Any, settings: Mapping[str, Any]) -> Any:
        """The dataset, or the `Unavailable` that says why there is none."""
        options = {name: settings[name] for name in DATA_OPTIONS if settings[name] is not None}
        # A loader also gets the chapter's own parameters that it has a keyword for.
        own = {
            p.name: settings[p.name]
            for p in inspect.signature(self.loader).parameters.values()
            if p.kind is p.KEYWORD_ONLY and p.name in settings.keys() - SHARED
        }
        key, how = fingerprint(source), fingerprint([settings["data_dir"], options, own])
        if NAME_VARIABLE not in os.environ:  # one command keeps to the files as it found them
            how += repr(list(_stamps([source, own], settings["data_dir"])))
        if key not in self._read or self._read[key][0] != how:
            try:
                self._read[key] = how, self.loader(source, settings["data_dir"], **options | own)
            except Unavailable as error:
                self._read[key] = how, error
        return self._read[key][1]


def located(value: Any) -> Any:
    """With each name of a file made whole, if the file lies in the project's folder and not here.

    A kernel starts in its notebook's folder, and a command in the project's.
    """
    if isinstance(value, dict):
        return {key: inner if key in _WORDS else located(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(located, value))
    if isinstance(value, str) and value and not os.path.exists(value):
        # The examples name a file of theirs, also where they run from the installed package.
        path = (find_project() if value.startswith("notebooks/") else default_out().parent) / value
        if os.path.exists(path) and not published.find(value):  # whose folder may lie there
            return str(path)
    return value


def fingerprint(value: Any) -> str:
    def identity(other: Any) -> Any:
        if isinstance(other, pd.DataFrame):  # it may be edited in place
            return int(pd.util.hash_pandas_object(other.astype(str)).sum())
        return str(other) if isinstance(other, Path) else id(other)

    return json.dumps(value, default=identity, skipkeys=True)


def _stamps(source: Any, data_dir: str | None) -> Iterator[tuple[int, int]]:
    """The size and time of change of each file that a source names."""
    if isinstance(source, dict | list | tuple):
        for inner in source.values() if isinstance(source, dict) else source:
            yield from _stamps(inner, data_dir)
    elif isinstance(source, str | Path) and source:
        for root in filter(None, (".", data_dir or os.environ.get("ICL_BOOK_DATA"))):
            path = Path(os.path.expanduser(root), os.path.expanduser(source))
            for file in filter(os.path.isfile, path.rglob("*") if os.path.isdir(path) else [path]):
                yield file.stat().st_size, file.stat().st_ctime_ns
