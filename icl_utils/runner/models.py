"""The models that a kernel holds: each is loaded once, and kept while there is room."""

import gc
import json
import os
from collections.abc import Mapping
from pathlib import Path
from traceback import walk_tb
from typing import Any

from icl_utils.errors import UserError
from icl_utils.lm import SERVED, LanguageModel, NoDevice, inspect_model, load_model
from icl_utils.runner.parameters import MODEL_OPTIONS
from icl_utils.runner.project import SCRATCH_VARIABLE

ABILITIES = {
    "generate": "generation",
    "score": "log-probabilities of given text",
    "choices": "decoding held to a list",
    "tokens": "token ids",
    "embeddings": "embeddings",
    "states": "hidden states",
}

# By name, with how it was loaded. This outlives a Chapter, whose cell may be run again.
_resident: dict[str, tuple[str, LanguageModel]] = {}


def name_of(model: Any) -> str:
    return model if isinstance(model, str) else model.name


def options_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in MODEL_OPTIONS if settings.get(name) is not None}


def is_resident(model: Any) -> bool:
    return name_of(model) in _resident or not isinstance(model, str)


def check(model: Any, options: Mapping[str, Any]) -> None:
    """Find out now, not hours in, that a model is missing or cannot run as asked."""
    if isinstance(model, str) and not model.startswith(SERVED):
        inspect_model(model, **options)


def get(
    model: Any, options: Mapping[str, Any], store: Path, revisions: dict[str, Any]
) -> LanguageModel:
    """`revisions` holds what this run has used, by name, and gains this model's."""
    if not isinstance(model, str):
        return model
    local = not model.startswith(SERVED)
    files = inspect_model(model, **options) if local and model not in revisions else None
    if files:
        revisions[model] = _pinned(model, files.revision)
    how = repr((sorted(options.items()), store.resolve(), revisions.get(model)))
    if model not in _resident or _resident[model][0] != how:
        release(keep=_resident.keys() - {model})
        if local:
            files = files or inspect_model(model, **options)
            if files.revision != revisions[model]:
                raise UserError(
                    f"The weights of {model} changed during this run, and two sets cannot share a "
                    "name. Run again from the start, with a folder that nothing is writing to."
                )
            _make_room(files.size, "cpu" if options.get("scheduler") else options.get("device"))
        _resident[model] = how, load_model(model, store=store, **options)
    _resident[model] = _resident.pop(model)  # the last is the one in use
    return _resident[model][1]


def release(keep: set[str] | frozenset[str] = frozenset()) -> None:
    """Let go of all the models but these."""
    if dropped := _resident.keys() - keep:
        for name in dropped:
            del _resident[name]
        gc.collect()


def at_fault(error: BaseException) -> bool:
    """Whether an error arose in a model, and not in the experiment that was using it."""
    if isinstance(error, NoDevice):
        return False
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    return any(name == __name__ or name.startswith("icl_utils.lm.") for name in modules)


def _make_room(size: int, device: str | None) -> None:
    from icl_utils.lm.devices import pick_device
    from icl_utils.lm.kernel import memory

    memory.give_way = _release_idle
    if _resident and not memory.has_room(size, pick_device(device)):
        release()


def _release_idle() -> bool:
    """Whether there were models besides the one in use."""
    names = list(_resident)
    release(keep=set(names[-1:]))
    return len(names) > 1


def _pinned(model: str, revision: str) -> str:
    """The revision that the first chapter of this `icl-book run` found."""
    if SCRATCH_VARIABLE not in os.environ:
        return revision
    path = Path(os.environ[SCRATCH_VARIABLE], "revisions.json")
    found = {model: revision} | (json.loads(path.read_bytes()) if path.exists() else {})
    path.write_text(json.dumps(found), "utf-8")
    return found[model]
