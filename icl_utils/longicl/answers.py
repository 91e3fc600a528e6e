"""Ask a model, or a plain classifier, about each item of a trial: one marked row an answer."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from icl_utils.data import Example
from icl_utils.lm import LanguageModel, where_fits
from icl_utils.longicl.benchmark import Trial
from icl_utils.longicl.rounds import positions
from icl_utils.longicl.tasks import Record

Mode = Literal["free", "constrained", "likelihood"]
NEEDS = {"free": "generate", "constrained": "choices", "likelihood": "score"}
BASELINES = ("nearest neighbour", "logistic regression")
OK, INVALID, DOES_NOT_FIT = "ok", "invalid", "does not fit"

Row = dict[str, Any]


def evaluate(lm: LanguageModel, trial: Trial, mode: str, max_new_tokens: int = 100) -> list[Row]:
    """The model's answers in one mode. There are none where the mode does not apply.

    Only free generation can write a list of entities. It is also the only mode that a trailing
    space can change, as the other two tokenise the prompt and the label together.
    """
    task = trial.task
    if mode == "free":
        queries = list(trial.items.items())
    elif task.answer_is_label and not trial.trailing_space:
        queries = [(i, part) for i, item in trial.items.items() for part in task.one_by_one(item)]
    else:
        return []

    def ask(prompts: Sequence[str]) -> list[str]:
        if mode == "free":
            return lm.generate(prompts, max(max_new_tokens, _longest_answer(lm, trial)), task.stop)
        if mode == "constrained":
            return lm.generate(prompts, choices=task.candidates)
        return [task.candidates[best] for best in lm.choose(prompts, task.candidates)]

    prompts = trial.prompts(queries)
    return _rows(trial, mode, queries, where_fits(ask, prompts), lm.count_tokens(prompts))


def _longest_answer(lm: LanguageModel, trial: Trial) -> int:
    """Tokens enough for any gold answer, so that no right answer is cut short."""
    answers = [trial.task.answer(item) for item in trial.items.values()]
    counts = zip(lm.count_tokens(answers), answers, strict=True)
    return 2 + max(count or len(answer) for count, answer in counts)


def baselines(trial: Trial) -> list[Row]:
    """Two classifiers that learn from the very examples that the model was shown."""
    queries = list(trial.items.items())
    if not isinstance(queries[0][1], Example):
        return []
    sharing: dict[int, list[tuple[int, Record]]] = {}
    for item, query in queries:
        sharing.setdefault(id(trial.examples[item]), []).append((item, query))
    rows = []
    for group in sharing.values():
        answers = _classify(trial.examples[group[0][0]], [query.text for _, query in group])
        for name, labels in zip(BASELINES, answers, strict=True):
            outputs = [trial.task.words[label] for label in labels]
            rows += _rows(trial, name, group, outputs, [None] * len(group))
    return rows


def _classify(examples: Sequence[Record], texts: list[str]) -> tuple[list[str], list[str]]:
    """Character n-grams work in any script. The settings are fixed, and never tuned."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    labels = np.array([example.parts[0].label for example in examples], dtype=object)
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    shown = features.fit_transform([example.text for example in examples])
    similarity = (features.transform(texts) @ shown.T).toarray()
    nearest = labels[similarity.argmax(axis=1)].tolist()
    if len(set(labels)) == 1:
        return nearest, nearest
    # The weights lie in the span of the examples. Fitting there gives the same classifier, with
    # hundreds of dimensions a label in place of tens of thousands.
    spread, axes = np.linalg.eigh((shown @ shown.T).toarray())
    axes, scale = axes[:, spread > 1e-9], np.sqrt(spread[spread > 1e-9])
    # One example a label is the point here, and scikit-learn warns of it.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        classifier = LogisticRegression(C=10, tol=1e-6, max_iter=500).fit(axes * scale, labels)
    return nearest, classifier.predict(similarity @ axes / scale).tolist()


def _rows(
    trial: Trial,
    mode: str,
    queries: Sequence[tuple[int, Record]],
    outputs: Sequence[str | None],
    lengths: Sequence[int | None],
) -> list[Row]:
    rows, examples, place = [], None, {}
    for (item, query), output, length in zip(queries, outputs, lengths, strict=True):
        if trial.examples[item] is not examples:
            examples = trial.examples[item]
            place = positions(examples)
        for mark in trial.task.mark(query, output or ""):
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
                    "status": DOES_NOT_FIT if output is None else OK if mark.valid else INVALID,
                    "metric": trial.task.metric,
                    # No answer is not a wrong answer.
                    "correct": np.nan if output is None else float(mark.correct),
                    "predicted": mark.predicted,
                    "expected": mark.expected,
                    "tokens": np.nan if length is None else float(length),
                    "examples": len(trial.examples[item]),
                    "capped": trial.capped,
                    "position": place.get(mark.gold, np.nan),
                }
            )
    return rows
