"""Classifiers with no language model. Their settings are fixed, and never tuned."""

import warnings
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from icl_utils.data import Example
from icl_utils.evidence.rows import OK
from icl_utils.fewshot.examples import Pool

NEIGHBOUR, REGRESSION, CENTROID = "nearest neighbour", "logistic regression", "nearest centroid"
BASELINES = (NEIGHBOUR, REGRESSION, CENTROID)

# `on_ngrams` has a weight for each example and label, and takes cubic time in the examples.
_MOST_EXAMPLES, _MOST_WEIGHTS = 4_000, 1_000_000
_QUERIES_AT_ONCE = 256
# No n-gram spans two words, so each word is cut up once.
_word_ngrams = lru_cache(maxsize=2**15)(
    CountVectorizer(analyzer="char_wb", ngram_range=(3, 5)).build_analyzer()
)


def fitted(classifier: Any, features: Any, labels: Sequence[str]) -> Any:
    classifier = classifier if len(set(labels)) > 1 else DummyClassifier()
    # scikit-learn warns when most labels differ, as they do in a short demonstration.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        return classifier.fit(features, labels)


def majority(labels: Sequence[str], queries: int) -> pd.DataFrame:
    ((label, count),) = Counter(labels).most_common(1)
    share = count / len(labels)
    return pd.DataFrame({"prediction": [label] * queries, "probability": share, "status": OK})


def on_counts(
    shown: Sequence[Counter[str]], labels: Sequence[str], asked: Sequence[Counter[str]]
) -> list[str]:
    """A regression on bags of tokens, with scikit-learn's defaults."""
    if not any(shown):
        return majority(labels, len(asked))["prediction"].tolist()
    features = DictVectorizer(sort=False)
    model = fitted(LogisticRegression(max_iter=1000), features.fit_transform(shown), labels)
    return model.predict(features.transform(asked)).tolist()


class OnTfidf:
    """A regression for each label against the rest. Call it with texts, as a labeller."""

    def __init__(self, pool: Pool, class_weight: str | None = None) -> None:
        features, vectors = pool.tfidf
        # The vectors are short, and the default C of 1 underfits them. The dual problem is quick
        # when there are far more features than examples.
        one = LogisticRegression(
            C=20.0, solver="liblinear", dual=True, random_state=0, class_weight=class_weight
        )
        labels = [example.label for example in pool.records]
        self.model = make_pipeline(features, fitted(OneVsRestClassifier(one), vectors, labels))

    def __call__(self, texts: Sequence[str]) -> pd.DataFrame:
        shares = self.model.predict_proba(texts)
        best = self.model.classes_[shares.argmax(axis=1)].tolist()
        return pd.DataFrame({"prediction": best, "probability": shares.max(axis=1), "status": OK})


def can_regress(examples: Sequence[Any]) -> bool:
    labels = {example.label for example in examples}
    return len(examples) <= _MOST_EXAMPLES and len(examples) * len(labels) <= _MOST_WEIGHTS


@lru_cache(maxsize=2**15)  # variants and models share their examples
def on_ngrams(examples: tuple[Example, ...], texts: tuple[str, ...]) -> dict[str, list[str]]:
    """Two classifiers' labels for each text, from runs of characters, which suit any script."""
    labels: Any = np.array([example.label for example in examples], dtype=object)
    features = TfidfVectorizer(analyzer=_ngrams, sublinear_tf=True)
    shown, asked = features.fit_transform([e.text for e in examples]), features.transform(texts)
    found = {NEIGHBOUR: _nearest(asked, shown, labels)}
    if not can_regress(examples):
        names, codes = np.unique(labels, return_inverse=True)
        members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
        return found | {CENTROID: _nearest(asked, normalize(members @ shown), names)}
    # The weights lie in the span of the examples. Fitting there gives the same classifier, with
    # hundreds of dimensions a label in place of tens of thousands.
    spread, axes = np.linalg.eigh((shown @ shown.T).toarray())
    axes, scale = axes[:, spread > 1e-9], np.sqrt(spread[spread > 1e-9])
    model = fitted(LogisticRegression(C=10, tol=1e-6, solver="newton-cg"), axes * scale, labels)
    return found | {REGRESSION: model.predict((asked @ shown.T) @ axes / scale).tolist()}


def _ngrams(text: str) -> list[str]:
    return [ngram for word in text.split() for ngram in _word_ngrams(word)]


def _nearest(asked: Any, shown: Any, labels: np.ndarray) -> list[str]:
    starts = range(0, asked.shape[0], _QUERIES_AT_ONCE)
    best = [(asked[i : i + _QUERIES_AT_ONCE] @ shown.T).toarray().argmax(axis=1) for i in starts]
    return labels[np.concatenate(best)].tolist()
