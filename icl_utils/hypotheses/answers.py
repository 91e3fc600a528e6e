"""In-context learning: ask the model every query of a sample, and record its answers."""

from hashlib import sha256
from typing import Any

import pandas as pd

from icl_utils.fewshot import answers
from icl_utils.fewshot.calibration import calibrated
from icl_utils.fewshot.prompts import bare
from icl_utils.hypotheses import vocabulary
from icl_utils.hypotheses.sampling import Sample
from icl_utils.hypotheses.tasks import ResponseMap, Task
from icl_utils.lm import LanguageModel

_LONGEST_MAPPING = 1000  # characters that a row repeats


def icl(lm: LanguageModel, task: Task, sample: Sample, free: bool = False) -> pd.DataFrame:
    """A row for each query and length, with the raw and the batch-calibrated prediction.

    A model that cannot score labels writes its answer, and `method` is then "generated". With
    `free` every model does, and an answer is right if its first line is the gold one.
    """
    texts = [p for e in sample for p in task.prompts(e.pairs, [q.text for q in e.queries.values()])]
    rows, asked, method = item_rows(task, sample), list[Any](texts), answers.best_method(lm)
    rows["prompt"] = pd.Series(texts, dtype=object)  # as Arrow's strings, each would be copied
    if task.h is not None:
        asked, words = list(map(task.h, lm.encode(texts))), vocabulary.token_texts(lm.tokenizer)
        scrambled = ["".join(map(words.__getitem__, ids.tolist())) for ids in asked]
        rows = rows.assign(prompt=scrambled, unscrambled_prompt=texts)
    if free:
        rows = rows.drop(columns=["mapping", "mapping_words"]).assign(method=answers.GENERATED)
        rows = rows.join(answers.write(lm, asked, task.format, lambda text: text.strip() or None))
        right = rows["prediction"].map(bare, na_action="ignore") == rows["gold"].map(
            task.responses
        ).map(bare)
        return rows.assign(prediction=rows["prediction"].mask(right, rows["gold"]))
    rows["method"] = method
    if method == answers.GENERATED:
        return rows.join(answers.write(lm, asked, task.format, task.format.read_start))
    rows = rows.join(answers.choose(lm, method, asked, _candidates(lm, task), task.labels))
    rows["calibrated"] = None
    # τ_g has one distinct query a label, so its mean scores would give the answer away.
    read = rows[["length", "input", "demonstration", "scores", "status"]]
    for _, batch in read.groupby("length") if task.train is not task.test else ():
        rows.loc[batch.index, "calibrated"] = calibrated(batch, task.labels)
    return rows


def item_rows(task: Task, sample: Sample) -> pd.DataFrame:
    """What is known of each query before any learner answers it."""
    mapping, words = str(ResponseMap(task.responses)), list(task.responses.values())
    if len(mapping) > _LONGEST_MAPPING:
        mapping, words = f"{len(words):,} words ({sha256(mapping.encode()).hexdigest()[:12]})", []
    return pd.DataFrame(
        {
            "length": len(episode.pairs),
            "repeat": sample.repeat,
            "demonstration": episode.name,
            "item": item,
            "mapping": mapping,
            "mapping_words": words,
            "input": query.text,
            "gold": query.label,
        }
        for episode in sample
        for item, query in episode.queries.items()
    )


def _candidates(lm: LanguageModel, task: Task) -> list[Any]:
    """The responses, which end the line unless all are one token."""
    form, before = task.format, task.prompt([], "x")
    single = "tokens" in lm.abilities and all(
        len(vocabulary.tokens_after(lm, before, text)) == 1 for text in form.candidates()
    )
    texts = form.candidates("" if single else form.separator)
    if task.h is None:
        return texts
    return [task.h(vocabulary.tokens_after(lm, before, text)) for text in texts]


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
