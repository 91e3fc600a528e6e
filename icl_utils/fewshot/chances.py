"""How far to trust an answer, judged by the answers to held-out texts."""

from collections.abc import Callable
from math import inf

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, logit
from sklearn.linear_model import LogisticRegression

CONFIDENCE = 0.95  # of a promise


def chance_of_right(probability: ArrayLike, right: ArrayLike) -> Callable[[ArrayLike], np.ndarray]:
    """From an answer's own probability to its chance of being right, by Platt's scaling."""
    if not len(right := np.asarray(right, bool)):
        return lambda probability: np.full(np.size(probability), np.nan)
    # Platt's targets: a few answers that were all right do not make the next one certain.
    target = np.where(right, 1 - 1 / (right.sum() + 2), 1 / ((~right).sum() + 2))
    model = LogisticRegression(C=100).fit(
        np.tile(_log_odds(probability), (2, 1)),
        np.repeat([1, 0], len(right)),
        np.r_[target, 1 - target],
    )
    if model.coef_.item() <= 0:  # its sureness tells nothing
        model.coef_[:], model.intercept_[:] = 0, logit(target.mean())
    return lambda probability: model.predict_proba(_log_odds(probability))[:, 1]


def least_to_trust(chance: ArrayLike, right: ArrayLike, accuracy: float) -> float:
    """The lowest chance from which on answers are shown to be so accurate. Infinite if none is."""
    levels, level = np.unique(-np.asarray(chance, float), return_inverse=True)
    hits, total = (np.bincount(level, weights).cumsum() for weights in (np.asarray(right), None))
    least = betaincinv(hits, total - hits + 1, 1 - CONFIDENCE)  # Clopper and Pearson's bound
    return float(min(-levels[least >= accuracy], default=inf))


def _log_odds(probability: ArrayLike) -> np.ndarray:
    """A model that only writes gives no probability, so all its answers are alike."""
    known = np.nan_to_num(np.asarray(probability, float), nan=0.5)
    return logit(known.clip(1e-6, 1 - 1e-6)).reshape(-1, 1)
