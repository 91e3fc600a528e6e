"""Ask a model for a label, in any of the ways that it can give one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.evidence.rows import FIRST_TOKEN, GENERATED, INVALID, OK, RAW
from icl_utils.fewshot.prompts import Format
from icl_utils.lm import LanguageModel, where_answered

# RAW scores every label. LIKELIHOOD finds the same best one for less work, and gives no scores.
LIKELIHOOD, CONSTRAINED = "likelihood", "constrained"


def best_method(lm: LanguageModel) -> str:
    if "score" in lm.abilities:
        return RAW
    return FIRST_TOKEN if "top_logprobs" in lm.abilities else GENERATED


def choose(
    lm: LanguageModel,
    method: str,
    prompts: Sequence[Any],
    candidates: Sequence[Any],
    labels: Sequence[str],
) -> pd.DataFrame:
    """A row a prompt: its `status`, its `prediction`, and any `scores`, in the labels' order."""
    calls: dict[str, Callable[[Any], Any]] = {
        RAW: lambda some: lm.score(some, candidates),
        FIRST_TOKEN: lambda some: lm.score_first_token(some, candidates),
        LIKELIHOOD: lambda some: lm.choose(some, candidates),
        CONSTRAINED: lambda some: map(candidates.index, lm.generate(some, choices=candidates)),
    }
    found, statuses = where_answered(calls[method], prompts)
    rows = pd.DataFrame({"status": statuses})
    if method in (RAW, FIRST_TOKEN):
        rows["scores"] = pd.Series(found, dtype=object)
        found = [None if scores is None else np.argmax(scores) for scores in found]
    return rows.assign(prediction=[None if best is None else labels[best] for best in found])


def write(
    lm: LanguageModel,
    prompts: Sequence[Any],
    form: Format,
    read: Callable[[str], str | None],
    room: int | None = None,
) -> pd.DataFrame:
    """A row a prompt: its `status`, the model's `output`, and the `prediction` read from that."""
    # No token is shorter than a byte, so this leaves room for every label.
    room = room or 4 + max(len(word.encode()) for word in form.words.values())
    outputs, statuses = where_answered(lambda some: lm.generate(some, room, form.stop), prompts)
    labels = [
        None if output is None else read(lm.bare(prompt, output)) or read(output)
        for prompt, output in zip(prompts, outputs, strict=True)
    ]
    rows = pd.DataFrame({"status": statuses, "output": outputs, "prediction": labels})
    rows.loc[rows["status"].eq(OK) & rows["prediction"].isna(), "status"] = INVALID
    return rows
