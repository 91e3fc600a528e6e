"""Runs chapters and builds the report. A notebook needs `Chapter` and the parameter types."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from icl_utils.runner.chapter import Chapter
    from icl_utils.runner.parameters import Count, Model, Repeats, Share, Source

__all__ = ["Chapter", "Count", "Model", "Repeats", "Share", "Source"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `icl-book --help` answers at once.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        import_module(f"{__name__}.chapter" if name == "Chapter" else f"{__name__}.parameters"),
        name,
    )
