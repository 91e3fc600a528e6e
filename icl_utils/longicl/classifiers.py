"""Plain classifiers that learn from a demonstration's examples, with no language model.

They work on character n-grams, which suit any script. Their settings are fixed, and never tuned.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from icl_utils.longicl.formats import Record

NEIGHBOUR, REGRESSION, CENTROID = "nearest neighbour", "logistic regression", "nearest centroid"
BASELINES = (NEIGHBOUR, REGRESSION, CENTROID)

# The regression has a weight for each example and label, and takes cubic time in the examples.
_MOST_EXAMPLES, _MOST_WEIGHTS = 4_000, 1_000_000
_QUERIES_AT_ONCE = 256


def can_regress(examples: Sequence[Record]) -> bool:
    labels = {example.parts[0].label for example in examples}
    return len(examples) <= _MOST_EXAMPLES and len(examples) * len(labels) <= _MOST_WEIGHTS


@lru_cache(maxsize=2**15)  # variants and models share their examples
def classify(examples: tuple[Record, ...], texts: tuple[str, ...]) -> dict[str, list[str]]:
    """Each classifier's label for each text."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.preprocessing import normalize

    labels = np.array([example.parts[0].label for example in examples], dtype=object)
    features = TfidfVectorizer(analyzer=_ngrams, sublinear_tf=True)
    shown, asked = features.fit_transform([e.text for e in examples]), features.transform(texts)
    found = {NEIGHBOUR: _nearest(asked, shown, labels)}
    if len(set(labels)) == 1:
        return found | {REGRESSION: found[NEIGHBOUR]}
    if can_regress(examples):
        return found | {REGRESSION: _regression(asked, shown, labels)}
    names, codes = np.unique(labels, return_inverse=True)
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    return found | {CENTROID: _nearest(asked, normalize(members @ shown), names)}


def _ngrams(text: str) -> list[str]:
    return [ngram for word in text.split() for ngram in _word_ngrams()(word)]


@cache
def _word_ngrams() -> Callable[[str], list[str]]:
    """No n-gram spans two words, so each word is cut up once."""
    from sklearn.feature_extraction.text import CountVectorizer

    analyzer = CountVectorizer(analyzer="char_wb", ngram_range=(3, 5)).build_analyzer()
    return lru_cache(maxsize=2**15)(analyzer)


def _nearest(asked: Any, shown: Any, labels: np.ndarray) -> list[str]:
    starts = range(0, asked.shape[0], _QUERIES_AT_ONCE)
    best = [(asked[i : i + _QUERIES_AT_ONCE] @ shown.T).toarray().argmax(axis=1) for i in starts]
    return labels[np.concatenate(best)].tolist()


def _regression(asked: Any, shown: Any, labels: np.ndarray) -> list[str]:
    from sklearn import config_context
    from sklearn.linear_model import LogisticRegression

    # The weights lie in the span of the examples. Fitting there gives the same classifier, with
    # hundreds of dimensions a label in place of tens of thousands.
    spread, axes = np.linalg.eigh((shown @ shown.T).toarray())
    axes, scale = axes[:, spread > 1e-9], np.sqrt(spread[spread > 1e-9])
    # One example a label is the point here, and scikit-learn warns of it.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        classifier = LogisticRegression(C=10, tol=1e-6, solver="newton-cg").fit(
            axes * scale, labels
        )
    return classifier.predict((asked @ shown.T) @ axes / scale).tolist()
