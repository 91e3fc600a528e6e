"""In-context learning: ask the model every query of a sample, and record its answers."""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from icl_utils.evidence.calibration import calibrated
from icl_utils.evidence.rows import INVALID, OK
from icl_utils.hypotheses import vocabulary
from icl_utils.hypotheses.sampling import Sample
from icl_utils.hypotheses.tasks import SEPARATOR, ResponseMap, Task
from icl_utils.lm import where_answered

if TYPE_CHECKING:
    from icl_utils.lm import LanguageModel

_LONGEST_MAPPING = 1000  # characters that a row repeats


def icl(lm: LanguageModel, task: Task, sample: Sample) -> pd.DataFrame:
    """A row for each query and length, with the raw and the batch-calibrated prediction.

    A model that cannot score labels writes its answer, and `method` is then "generated".
    """
    rows, texts = item_rows(task, sample), _texts(task, sample)
    asked = _altered(lm, task, texts)
    rows["prompt"] = pd.Series(texts, dtype=object)  # as Arrow's strings, each would be copied
    if task.h is not None:
        words = vocabulary.token_texts(lm.tokenizer)
        scrambled = ["".join(map(words.__getitem__, ids.tolist())) for ids in asked]
        rows = rows.assign(prompt=scrambled, unscrambled_prompt=texts)
    if not {"score", "top_logprobs"} & lm.abilities:
        return rows.assign(method="generated", **_generate(lm, task, asked))
    options, labels, whole = candidates(lm, task), task.labels, "score" in lm.abilities
    score = lm.score if whole else lm.score_first_token
    scores, rows["status"] = where_answered(lambda some: score(some, options), asked)
    rows["method"] = "raw" if whole else "first token"
    rows["scores"] = pd.Series(scores, dtype=object)
    rows["prediction"] = [None if s is None else labels[np.argmax(s)] for s in scores]
    rows["calibrated"] = None
    # τ_g has one distinct query a label, so its mean scores would give the answer away.
    read = rows[["length", "input", "demonstration", "scores", "status"]]
    for _, batch in read.groupby("length") if task.train is not task.test else ():
        rows.loc[batch.index, "calibrated"] = calibrated(batch, task.labels)
    return rows


def item_rows(task: Task, sample: Sample) -> pd.DataFrame:
    """What is known of each query before any learner answers it."""
    mapping = str(ResponseMap(task.responses))
    if len(mapping) > _LONGEST_MAPPING:
        mapping = f"{len(task.labels):,} words ({sha256(mapping.encode()).hexdigest()[:12]})"
    return pd.DataFrame(
        {
            "length": len(episode.pairs),
            "repeat": sample.repeat,
            "demonstration": episode.name,
            "item": item,
            "mapping": mapping,
            "input": query.text,
            "gold": query.label,
        }
        for episode in sample
        for item, query in episode.queries.items()
    )


def _texts(task: Task, sample: Sample) -> list[str]:
    texts = []
    for episode in sample:
        shown = task.demonstration(episode.pairs)
        texts += [shown + task.query(query.text) for query in episode.queries.values()]
    return texts


def _altered(lm: LanguageModel, task: Task, texts: list[str]) -> list[Any]:
    """Token ids where a prompt map acts on them. Nothing is tokenised twice."""
    return texts if task.h is None else [task.h(ids) for ids in lm.encode(texts)]


def candidates(lm: LanguageModel, task: Task) -> list[Any]:
    """The responses. Unless all are one token they end the line, or `1` would always beat `17`."""
    before = task.query("x")
    ended = "tokens" not in lm.abilities or any(
        len(vocabulary.tokens_after(lm, before, task.response(label))) != 1 for label in task.labels
    )
    texts = [task.response(label) + (SEPARATOR if ended else "") for label in task.labels]
    if task.h is None:
        return texts
    return [task.h(vocabulary.tokens_after(lm, before, text)) for text in texts]


def _generate(lm: LanguageModel, task: Task, asked: list[Any]) -> dict[str, list[str | None]]:
    # No token is shorter than a byte, so this leaves room for every response.
    room = 4 + max(len(word.encode()) for word in task.responses.values())
    outputs, asked_for = where_answered(
        lambda some: lm.generate(some, room, stop=[SEPARATOR]), asked
    )
    predictions = [None if text is None else read_answer(task, text) for text in outputs]
    statuses: list[str | None] = [
        INVALID if status == OK and label is None else status
        for status, label in zip(asked_for, predictions, strict=True)
    ]
    return {"output": outputs, "prediction": predictions, "status": statuses}


def read_answer(task: Task, text: str) -> str | None:
    """The label whose response begins the text, as a whole word and in any case."""
    text = text.strip().casefold()
    for label in sorted(task.labels, key=lambda label: -len(task.responses[label])):
        word = task.responses[label].casefold()
        for start in (text, text.lstrip("*\"'`")):
            if start.startswith(word) and not start[len(word) :][:1].isalnum():
                return label
    return None


def worked_example(lm: LanguageModel, task: Task, sample: Sample) -> dict[str, Any]:
    """The shortest prompt that shows every label, with the model's answer.

    Under `contrast` is another query after the same examples, which the model got wrong if it got
    the first right.
    """
    episode, least = sample.episodes[0], min(4, max(sample.lengths))
    labels = [pair.label for pair in episode.pairs]
    enough = (n for n in range(least, len(labels)) if len(set(labels[:n])) == len(set(labels)))
    short = Sample(sample.repeat, [next(enough, len(labels))], [episode])
    rows = icl(lm, task, short)
    right = rows.prediction == rows.gold
    order = rows.assign(late=~right + 2 * rows.prediction.isna()).sort_values("late", kind="stable")
    shown = [_shown(task, row) for _, row in order.groupby(right, sort=False).head(1).iterrows()]
    return shown[0] | {"contrast": shown[1:]}


def _shown(task: Task, row: pd.Series) -> dict[str, Any]:
    scores = [] if row.get("scores") is None else row["scores"].tolist()
    return {
        "prompt": str(row.prompt),
        "gold": task.responses[row.gold],
        "answer": task.responses.get(row.prediction),
        "scores": dict(zip(task.responses.values(), scores, strict=False)),
    }
