import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ICL_BOOK_OFFLINE"] = "1"  # no test downloads a dataset, except from its own server

pytest_plugins = ["tests.scripted", "tests.servers", "tests.tiny_models"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["ICL_BOOK_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def _need(found, reason):
    """Skip on a user's machine; in CI everything is installed, so its absence is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return found


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    _need(folder.is_dir(), "needs the real datasets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def program():
    """Find a program by any of its names: program("chromium", "chromium-browser")."""

    def find(*names):
        return _need(next(filter(None, map(shutil.which, names)), None), f"needs {names[0]}")

    return find
