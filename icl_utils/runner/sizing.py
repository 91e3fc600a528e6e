"""`--minutes`: scale a run's repeats to a time, before any outcome is seen."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from icl_utils.errors import UserError
from icl_utils.evidence.verdicts import LEAST_DEMONSTRATIONS
from icl_utils.runner.parameters import Repeats
from icl_utils.runner.plan import count
from icl_utils.runner.presets import Execution, declared, parameter_types
from icl_utils.written import Folder, earlier

_FOR_THE_MODEL = 0.7  # of the time; the rest goes to loading, baselines and the report


def sized(executions: Sequence[Execution], minutes: float, out: Path) -> list[Execution]:
    """The sizes are recorded in `out`, where the same command finds them again."""
    if not 0 < minutes < 1e6:
        raise UserError(f"--minutes {minutes:g} is no length of time. Give a number above 0.")
    path = out / "sizes.json"
    asked = [minutes, *([e.chapter, e.parameters | {"out_dir": None}] for e in executions)]
    key = sha256(json.dumps(asked, sort_keys=True, default=str).encode()).hexdigest()[:16]
    folder = Folder(out)
    if path.is_file() and re.match(rb'\{\n "[0-9a-f]{16}": \{', path.read_bytes()):
        folder.adopt([path.name], earlier(out))
    folder.check([path.name])
    recorded = json.loads(path.read_bytes()) if path.is_file() else {}
    if key not in recorded:
        factor = 60 * minutes * _FOR_THE_MODEL / _seconds(executions)
        recorded[key] = {e.chapter: scaled(_counts(e), factor) for e in executions}
        if factor < 1:
            least = LEAST_DEMONSTRATIONS
            print(f"No count goes below the {least} that a verdict needs, so it may take longer.")
        folder.write({path.name: json.dumps(recorded, indent=1).encode()})
    for chapter, sizes in recorded[key].items():
        words = ", ".join(f"{name} {size}" for name, size in sizes.items() if name != "per_model")
        print(f"Sized to {minutes:g} minutes: {chapter} with {words or 'nothing to scale'}")
    return [replace(e, parameters=e.parameters | recorded[key][e.chapter]) for e in executions]


def scaled(counts: dict[str, Any], factor: float) -> dict[str, Any]:
    def scale(values: dict[str, Any]) -> dict[str, Any]:
        return values | {
            name: max(round(size * factor), min(size, LEAST_DEMONSTRATIONS))
            for name, size in values.items()
            if name in counts and isinstance(size, int)
        }

    own = {model: scale(changes) for model, changes in counts.get("per_model", {}).items()}
    return scale(counts) | ({"per_model": own} if own else {})


def _counts(execution: Execution) -> dict[str, Any]:
    """`repeats`, each parameter whose type is `Repeats`, and `per_model`, as they stand."""
    types = parameter_types(execution.notebook)
    names = [n for n, kind in types.items() if n == "repeats" or Repeats in (kind, *get_args(kind))]
    written = {
        name: found.get("default", "") for name, found in declared(execution.notebook).items()
    }
    defaults = {name: int(text) for name, text in written.items() if text.isdigit()}
    values = defaults | execution.parameters
    return {name: values[name] for name in (*names, "per_model") if name in values}


def _seconds(executions: Sequence[Execution]) -> float:
    """The model's time for the run as it stands, as if nothing were stored."""
    print("Timing the run, to size it", flush=True)
    with TemporaryDirectory() as scratch:
        empty = {"out_dir": str(Path(scratch, "out"))}
        fresh = [replace(e, parameters=e.parameters | empty) for e in executions]
        seconds = [model["seconds"] for e in fresh for model in count(e, scratch)["models"]]
    if None in seconds or not sum(seconds):
        from icl_utils.lm.devices import pick_device

        for execution in executions:  # the cause may be a GPU that torch cannot use
            pick_device(execution.parameters.get("device"))
        raise UserError(
            "--minutes has to time the models, so it needs their weights on this machine. Run "
            "`icl-book fetch` first. For a served model or a cluster, set `-p repeats` instead."
        )
    return sum(seconds)
