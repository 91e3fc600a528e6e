"""The set-ups of a comparison: every combination of the factors that the user has listed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.data import Dataset
from icl_utils.data.files import some
from icl_utils.data.load import checked_template
from icl_utils.errors import UserError
from icl_utils.fewshot import answers
from icl_utils.fewshot.calibration import decided
from icl_utils.fewshot.prompts import Format, telling_starts
from icl_utils.lm import LanguageModel

RANDOM, BALANCED, RETRIEVED, NONE = "random", "balanced", "retrieved", "none"
FACTORS = ["template", "instruction", "label_words", "selection", "length"]
MAJORITY, NEAREST, REGRESSION = "majority", "nearest", "regression"
MOST_SETUPS, FEW_LABELS = 1000, 20


@dataclass(frozen=True)
class Setup:
    """How a prompt is made. With a model and a method, such as calibration, it labels a text."""

    template: str
    instruction: str = ""
    label_words: str = "{}"  # JSON: the word for each label that is not shown as it is
    selection: str = NONE
    length: int = 0

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> "Setup":
        found = cls(*(row[factor] for factor in FACTORS))
        return replace(found, length=int(found.length))  # baselines' rows make the column float

    def format(self, labels: Sequence[str]) -> Format:
        words = {label: label for label in labels} | json.loads(self.label_words)
        instruction = self.instruction.replace("{labels}", ", ".join(words.values()))
        return Format(self.template, words, instruction or None, "\n\n")


def method_for(lm: LanguageModel, form: Format) -> str:
    """The best that the model offers. A first token must tell the labels apart."""
    starts = {word[:2].casefold() for word in form.words.values()}
    method, distinct = answers.best_method(lm), len(starts) == len(form.words) <= FEW_LABELS
    return answers.GENERATED if method == answers.FIRST_TOKEN and not distinct else method


def ask(
    lm: LanguageModel, form: Format, prompts: Sequence[str], whole_labels: bool
) -> pd.DataFrame:
    """A row a prompt: `prediction`, `probability`, `status`, and `scores` or `output`.

    A comparison measures with this, and a labeller labels with it.
    """
    method, labels = method_for(lm, form), list(form.words)
    if method == answers.GENERATED:
        return answers.write(lm, prompts, form, form.read).assign(probability=np.nan)
    rows = answers.choose(lm, method, prompts, candidates(lm, form, whole_labels), labels)
    return decided(rows, labels)


def candidates(lm: LanguageModel, form: Format, whole_labels: bool) -> list[str]:
    """What is scored for each label. None may start another, which it would always beat."""
    whole, ending = form.candidates(), form.separator
    if "tokens" in lm.abilities:  # two line breaks may be one token, or two
        alone, followed = lm.encode([whole[0] + "\n", whole[0] + ending + form.cue("x")])
        ending = "\n" if np.array_equal(alone, followed[: len(alone)]) else ending
    # A chat model's candidates are followed by the end of its turn, so they must be whole.
    if len(whole) > FEW_LABELS and not (whole_labels or lm.describe().get("chat")):
        return telling_starts(form.candidates(ending))
    ordered = sorted(whole)
    return form.candidates(ending) if any(map(str.startswith, ordered[1:], ordered)) else whole


def grid(data: Dataset, p: Any, lengths: Sequence[int]) -> dict[str, Setup]:
    """Each set-up by its name, which numbers the wordings wherever there are several."""
    wordings = {
        "template": [checked_template(t) for t in p.templates or [data.template]],
        "instruction": [text.replace("\\n", "\n").strip() for text in p.instructions or [""]],
        "words": [_checked_words(words, data) for words in p.label_wordings or [{}]],
    }
    factors = [_numbered(factor, values) for factor, values in wordings.items()]
    factors.append(demonstrations(lengths, p.selections, p.most_retrieved))
    setups = {}
    for (a, template), (b, instruction), (c, words), (d, (selection, length)) in product(
        *(factor.items() for factor in factors)
    ):
        setups[a + b + c + d] = Setup(template, instruction, words, selection, length)
        if len(setups) > MOST_SETUPS:
            raise UserError(f"That makes over {MOST_SETUPS:,} set-ups. Vary fewer things at once.")
    return setups


def demonstrations(
    lengths: Sequence[int], selections: Sequence[str], most_retrieved: int
) -> dict[str, tuple[str, int]]:
    """Each way to choose examples, and how many, by name."""
    if not selections:
        raise UserError("`selections` needs at least one value.")
    found = {"0-examples": (NONE, 0)} if 0 in lengths else {}
    for selection, length in product(selections, sorted(set(lengths) - {0})):
        length = min(length, most_retrieved) if selection == RETRIEVED else length
        found[f"{length}-{selection}"] = selection, length
    return found


def _numbered(factor: str, values: list[str]) -> dict[str, Any]:
    numbers = {value: values.index(value) + 1 for value in values}
    return {f"{factor}{n}/" if len(numbers) > 1 else "": value for value, n in numbers.items()}


def _checked_words(words: Mapping[str, str], data: Dataset) -> str:
    if unknown := [label for label in words if label not in data.labels]:
        raise UserError(
            f"`label_wordings` names {some(unknown)}, but {data.name} has the labels "
            f"{some(data.labels)}."
        )
    shown = {label: " ".join(words.get(label, label).split()) for label in data.labels}
    if len({word.casefold() for word in shown.values() if word}) < len(shown):
        raise UserError("Each of `label_wordings` must give each label a word of its own.")
    return json.dumps({k: word for k, word in shown.items() if word != k}, ensure_ascii=False)
