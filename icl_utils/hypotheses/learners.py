"""Trained learners that see what the model sees: logistic regression and τ_g-Linear."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.data import Example
from icl_utils.fewshot import baselines
from icl_utils.hypotheses import vocabulary
from icl_utils.hypotheses.answers import item_rows
from icl_utils.hypotheses.sampling import Protocol, Sample
from icl_utils.hypotheses.tasks import Task
from icl_utils.lm import LanguageModel

MOST_EXAMPLES = 10_000  # for `full_regression`, so that it takes seconds


def logistic_regression(lm: LanguageModel, task: Task, sample: Sample) -> pd.DataFrame:
    """Bag of tokens, trained on each demonstration's own pairs. Without a tokenizer, of words."""
    predictions = []
    for episode in sample:
        predictions += _fit_predict(lm, task, episode.pairs, list(episode.queries.values()))
    return item_rows(task, sample).assign(method="trained", prediction=predictions, status="ok")


def full_regression(
    lm: LanguageModel, task: Task, samples: Sequence[Sample], seed: int = 0
) -> pd.DataFrame:
    """The same regression, fitted once to the training set and asked every sample's queries."""
    pairs = Protocol(1, 1, seed).draw(task, [MOST_EXAMPLES]).episodes[0].pairs
    rows = pd.concat([item_rows(task, sample.at(1)) for sample in samples], ignore_index=True)
    queries = [Example(text, gold) for text, gold in zip(rows.input, rows.gold, strict=True)]
    predictions = _fit_predict(lm, task, pairs, queries)
    return rows.assign(length=len(pairs), method="trained", prediction=predictions, status="ok")


def _fit_predict(
    lm: LanguageModel, task: Task, pairs: Sequence[Example], queries: Sequence[Example]
) -> list[str]:
    shown, asked = (_bags(lm, task, [e.text for e in some]) for some in (pairs, queries))
    return baselines.on_counts(shown, [pair.label for pair in pairs], asked)


def _bags(lm: LanguageModel, task: Task, texts: list[str]) -> list[Counter[Any]]:
    texts = [task.edited(text) for text in texts]
    if "tokens" not in lm.abilities:
        return [Counter(re.findall(r"\w+|\S", text)) for text in texts]
    # A text follows a space in the prompt, and that decides its first token.
    encoded = lm.tokenizer([" " + text for text in texts], add_special_tokens=False)["input_ids"]
    return [Counter(map(str, ids if task.h is None else task.h(ids))) for ids in encoded]


def linear(
    lm: LanguageModel, task: Task, sample: Sample, rate: float | None = None
) -> pd.DataFrame:
    """τ_g-Linear: a linear map between frozen input embeddings, an epoch for each layer.

    `rate` is used where gradient descent is stable with it; otherwise a rate is derived.
    """
    inputs = np.array([_embedding(lm, label) for label in task.labels])
    outputs = np.array([_embedding(lm, word) for word in task.responses.values()])
    # The fit needs only dot products, so nothing below grows with the embedding size.
    input_gram, output_gram = inputs @ inputs.T, outputs @ outputs.T
    index = {label: i for i, label in enumerate(task.labels)}
    predictions, rates = [], []
    for episode in sample:
        shown = [index[pair.label] for pair in episode.pairs]
        asked = [index[query.label] for query in episode.queries.values()]
        weights, used = descend(input_gram[np.ix_(shown, shown)], inputs.shape[1], lm.layers, rate)
        scores = input_gram[np.ix_(asked, shown)] @ weights @ output_gram[shown]
        predictions += [task.labels[best] for best in scores.argmax(axis=1)]
        rates += [used] * len(asked)
    rows = item_rows(task, sample)
    return rows.assign(method="trained", prediction=predictions, rate=rates, status="ok")


def descend(
    gram: np.ndarray, width: int, epochs: int, rate: float | None
) -> tuple[np.ndarray, float]:
    """Full-batch gradient descent on the mean of (R − PW)² from W = 0, given gram = PPᵀ.

    Every iterate is W = PᵀBR for an L×L matrix B. Returns the last B and the rate used.
    """
    entries = len(gram) * width
    limit = entries / np.linalg.eigvalsh(gram)[-1]  # descent diverges from this rate upwards
    # Half the limit fits the steepest direction in one step and overshoots in none.
    used = rate if rate is not None and rate <= limit / 2 else limit / 2
    weights = np.zeros_like(gram)
    for _ in range(epochs):
        weights += 2 * used / entries * (np.eye(len(gram)) - gram @ weights)
    return weights, float(used)


def _embedding(lm: LanguageModel, word: str) -> np.ndarray:
    """A word of several tokens takes their mean."""
    return np.asarray(lm.embeddings(vocabulary.word_tokens(lm, word)), dtype=float).mean(axis=0)
