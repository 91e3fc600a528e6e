"""Ask a model, or a plain classifier, about each item of a trial: one marked row an answer."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from icl_utils.data import Example
from icl_utils.evidence.rows import CALIBRATED, INVALID, MIN_BATCH, OK, RAW
from icl_utils.fewshot import answers
from icl_utils.fewshot.baselines import on_ngrams
from icl_utils.fewshot.calibration import calibrated
from icl_utils.fewshot.examples import positions
from icl_utils.fewshot.prompts import Record
from icl_utils.lm import LanguageModel
from icl_utils.longicl.benchmark import Trial

Mode = Literal["free", "constrained", "likelihood", "calibrated"]
NEEDS = {"free": "generate", "constrained": "choices", "likelihood": "score", CALIBRATED: "score"}

Row = dict[str, Any]


def evaluate(
    lm: LanguageModel, trial: Trial, mode: str | Sequence[str], max_new_tokens: int = 100
) -> list[Row]:
    """The model's answers in one mode or several. There are none where a mode does not apply.

    Only free generation can write a list of entities. It is also the only mode that a trailing
    space can change, as the others tokenise the prompt and the label together.
    """
    form, rows, last = trial.format, [], None
    for name in [mode] if isinstance(mode, str) else mode:
        if name == "free":
            queries = list(trial.items.items())
        elif form.answer_is_label and not trial.trailing_space:
            queries = [(i, q) for i, item in trial.items.items() for q in form.one_by_one(item)]
        else:
            continue
        if name == CALIBRATED and len(queries) < MIN_BATCH:
            continue
        if queries != last:  # mostly, the modes share their prompts
            last, prompts = queries, trial.prompts(queries)
            lengths = [np.nan if n is None else float(n) for n in lm.count_tokens(prompts)]
        found = _ask(lm, trial, name, prompts, max_new_tokens)
        if name == CALIBRATED:
            batch = found.assign(input=[form.cue(query) for _, query in queries], demonstration=0)
            found["output"] = calibrated(batch, form.candidates(form.separator))
            if found["output"].isna().all() and found["status"].eq(OK).any():
                continue  # too few distinct queries
        outputs = [None if pd.isna(output) else output for output in found["output"]]
        details = [
            {"output": output, "tokens": n, "prompt": p}
            for output, n, p in zip(outputs, lengths, prompts, strict=True)
        ]
        if name == "free" and trial.variant != "thesis":  # whose parser gets the text as it is
            outputs = [None if pd.isna(bare) else bare for bare in found["prediction"]]
        rows += _rows(trial, name, queries, outputs, found["status"].tolist(), details)
    return rows


def _ask(
    lm: LanguageModel, trial: Trial, mode: str, prompts: Sequence[str], room: int
) -> pd.DataFrame:
    """Every answer as an `output`, which the benchmark's own parser then marks."""
    form = trial.format
    if mode == "free":
        return answers.write(lm, prompts, form, str, max(room, _longest_answer(lm, trial)))
    candidates, method = form.candidates(form.separator), RAW if mode == CALIBRATED else mode
    found = answers.choose(lm, method, prompts, candidates, labels=candidates)
    return found.rename(columns={"prediction": "output"})


def _longest_answer(lm: LanguageModel, trial: Trial) -> int:
    """Tokens enough for any gold answer, so that no right answer is cut short."""
    gold = list({trial.format.answer(item) for item in trial.items.values()})
    counts = zip(lm.count_tokens(gold), gold, strict=True)
    return 2 + max(count or len(answer) for count, answer in counts)


def baselines(trial: Trial) -> list[Row]:
    """Two classifiers that learn from the very examples that the model was shown."""
    sharing: dict[int, list[tuple[int, Record]]] = {}
    for item, query in trial.items.items():
        if isinstance(query, Example):
            sharing.setdefault(id(trial.examples[item]), []).append((item, query))
    rows = []
    for group in sharing.values():
        shown, size = tuple(trial.examples[group[0][0]]), len(group)
        for name, labels in on_ngrams(shown, tuple(query.text for _, query in group)).items():
            outputs = [trial.format.words[label] for label in labels]
            rows += _rows(trial, name, group, outputs, [OK] * size, [{"tokens": np.nan}] * size)
    return rows


def _rows(
    trial: Trial,
    mode: str,
    queries: Sequence[tuple[int, Record]],
    outputs: Sequence[str | None],
    statuses: Sequence[str],
    details: Sequence[Row],
) -> list[Row]:
    rows, examples, place = [], None, {}
    for (item, query), output, status, more in zip(
        queries, outputs, statuses, details, strict=True
    ):
        if trial.examples[item] is not examples:
            examples = trial.examples[item]
            place = positions(examples)
        for mark in trial.format.mark(query, output or ""):
            rows.append(
                {
                    "variant": trial.variant,
                    "rounds": trial.rounds,
                    "mode": mode,
                    "demonstration": trial.repeat,
                    "item": item,
                    "input": f"{query.text}\n{mark.part}".rstrip(),
                    "gold": mark.gold,
                    "prediction": mark.prediction,
                    "output": output,
                    "status": INVALID if status == OK and not mark.valid else status,
                    "metric": trial.format.metric,
                    # No answer is not a wrong answer.
                    "correct": np.nan if output is None else float(mark.correct),
                    "predicted": mark.predicted,
                    "expected": mark.expected,
                    "examples": len(trial.examples[item]),
                    "capped": trial.capped,
                    "position": place.get(mark.gold, np.nan),
                }
                | more
            )
    return rows
