"""`icl-book plan`: execute the notebooks with models that only count, and print the bill."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from icl_utils.errors import UserError
from icl_utils.runner.cards import memory_on, seconds_on
from icl_utils.runner.counting import PLAN_VARIABLE
from icl_utils.runner.execute import execute
from icl_utils.runner.presets import Execution, is_chapter, read_notebook

_NOTES = {
    "scaled": "Scaled up from a sample.",
    "bounded": "An upper bound, from a part of the test set: give `test_size` for a closer count.",
}


def count(execution: Execution, scratch: str) -> dict[str, Any]:
    """What a chapter would ask. `scratch` is shared by the chapters of one plan."""
    # Any other notebook would really run.
    if not is_chapter(read_notebook(execution.notebook)):
        return {"models": [], "undecided": []}
    execute(execution, {PLAN_VARIABLE: scratch})
    return json.loads(Path(scratch, f"{execution.chapter}.json").read_bytes())


def plan(executions: Sequence[Execution], card: str | None = None) -> bool:
    """Whether every chapter could be counted."""
    counted, models = True, []
    with TemporaryDirectory() as scratch:
        for execution in executions:
            print(execution.chapter, flush=True)
            try:
                report = count(execution, scratch)
            except UserError as error:
                print(f"  Not counted, and `run` would fail too: {str(error).splitlines()[0]}")
                counted = False
                continue
            for model in report["models"]:
                if card:
                    model["seconds"] = seconds_on(card, model) if "bytes" in model else None
                print(_lines(model, card), flush=True)
            if not report["models"]:
                print("  Not counted: it has no `@chapter.experiment` that asks a model.")
            if report["undecided"]:
                print("  Whatever it finds, it cannot settle:", *report["undecided"], sep="\n    ")
            models += report["models"]
    tokens, seconds = sum(m["to_compute"] for m in models), [m["seconds"] for m in models]
    time = f", about {_duration(sum(seconds))}" if seconds and None not in seconds else ""
    print(f"In all: {tokens:,.0f} tokens to compute{time}.")
    if card:
        print(f"Memory and time on the {card} are estimates, and the time is the models' alone.")
    return counted


def _lines(model: dict[str, Any], card: str | None) -> str:
    context = f"a context of {model['context']:,}" if model["context"] else "no known limit"
    misfits = f"; {model['too_long']:,.0f} prompts do not fit" if model["too_long"] else ""
    seconds = model["seconds"]
    unknown = "not measured here; `--card` estimates it for a GPU"
    if "bytes" not in model:
        unknown, card = "not known without the model's configuration", None
    lines = {
        "prompts": f"{model['prompts']:,.0f}",
        "tokens, unshared": f"{model['unshared']:,.0f}",
        "tokens after sharing": f"{model['shared']:,.0f}",
        "tokens to compute": f"{model['to_compute']:,.0f} (the rest are stored)"
        if model["to_compute"] < model["shared"]
        else f"{model['to_compute']:,.0f}",
        "longest prompt": f"{model['longest']:,} with its answer, against {context}{misfits}",
        "peak memory": card and memory_on(card, model),
        "time": unknown if seconds is None else f"about {_duration(seconds)}",
        "note": " ".join([model["remark"], *(v for k, v in _NOTES.items() if model[k])]).strip(),
    }
    return "\n".join([f"  {model['model']}", *(f"    {k:<22}{v}" for k, v in lines.items() if v)])


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:,.1f} hours"
