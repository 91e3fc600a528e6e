"""Batch calibration (Zhou et al. 2024): take away a model's bias towards each label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax

from icl_utils.evidence.rows import MIN_BATCH, OK


def label_bias(scores: pd.Series, shares: np.ndarray | None = None) -> np.ndarray | None:
    """Each label's mean score over a batch, if that has enough queries.

    That spreads the answers evenly. With `shares`, a label's bias is instead the score that it
    exceeds on its share of the queries, if scores are normal. For equal shares the two agree.
    """
    table = np.array(scores.dropna().tolist())
    if len(table) < MIN_BATCH or not np.isfinite(table).all():
        return None
    bias = table.mean(axis=0)
    if shares is None:
        return bias
    left = table - bias
    return bias - (left - left.mean(axis=1, keepdims=True)).std() * ndtri(shares)


def decided(rows: pd.DataFrame, labels: Sequence[str], bias: Any = 0.0) -> pd.DataFrame:
    """With the best label once `bias` is taken away, and its share of all the probability."""
    shares = [None if scores is None else softmax(scores - bias) for scores in rows["scores"]]
    return rows.assign(
        prediction=[None if share is None else labels[share.argmax()] for share in shares],
        probability=[np.nan if share is None else share.max() for share in shares],
    )


def calibrated(rows: pd.DataFrame, labels: Sequence[str]) -> pd.Series:
    """Each row's best label once the label's mean score over a batch is subtracted.

    The rows are of one condition and repeat, with `scores` in the order of `labels`. The batch is
    a demonstration's queries, or all the rows where a demonstration has too few. With fewer still
    there is no calibrated prediction. Gold labels play no part.
    """
    predictions = np.full(len(rows), None, object)
    scored = np.flatnonzero(rows["status"] == OK)
    inputs, table = pd.factorize(rows["input"])[0], rows["scores"].to_numpy()
    demonstrations = pd.factorize(rows["demonstration"])[0][scored]
    large = np.flatnonzero(np.bincount(demonstrations) >= MIN_BATCH)
    for batch in [scored, *(scored[demonstrations == number] for number in large)]:
        if len(set(inputs[batch])) >= MIN_BATCH:
            scores = np.stack(table[batch])
            predictions[batch] = np.array(labels, object)[
                (scores - scores.mean(axis=0)).argmax(axis=1)
            ]
    return pd.Series(predictions, rows.index, object)
