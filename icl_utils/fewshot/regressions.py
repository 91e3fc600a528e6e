"""Regressions on several views of a text, and their average, with any folds left out."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from icl_utils.data import Example
from icl_utils.evidence.rows import DOES_NOT_FIT, OK
from icl_utils.fewshot.baselines import OnTfidf, fitted
from icl_utils.fewshot.examples import Pool
from icl_utils.lm import LanguageModel, load_encoder, where_answered

TFIDF, ENCODER, STATES, AVERAGE = "regression", "encoder", "states", "average"
NAMES = (TFIDF, ENCODER, STATES, AVERAGE)  # from the cheapest to the dearest
NEVER = -1  # folds below 0 are never left out to find the weights of the average
CUE = 'This text: "{}" means in one word:"'
_C = 10.0
_REMEMBERED = 20_000  # vectors
_FLOOR = 1e-6  # the probability of a label that a fit has not seen
_PULL = 2.0  # of the average's weights towards equal ones, in examples

# A vector for each text, or None where there is none.
View = Callable[[Sequence[str]], Sequence[Any]]


def encoder_view(name: str, device: str | None) -> View:
    return _remembering(load_encoder(name, device))


def states_view(lm: LanguageModel) -> View:
    """Three layers' states where the model is about to sum a text up (Jiang et al. 2023)."""
    layers = sorted({lm.layers // 2, lm.layers * 3 // 4, max(lm.layers - 2, 0)})

    def states(prompts: Sequence[str]) -> np.ndarray:
        return lm.hidden(prompts, layers).reshape(len(prompts), -1)

    return _remembering(lambda texts: where_answered(states, [*map(CUE.format, texts)])[0])


def _remembering(view: Callable[[list[str]], Any]) -> View:
    """Every fit asks for much the same texts. A long file's do not pile up."""
    known: dict[str, Any] = {}

    def remembered(texts: Sequence[str]) -> list[Any]:
        new = [text for text in dict.fromkeys(texts) if text not in known]
        found = dict(zip(new, view(new), strict=True)) if new else {}
        known.update(found if len(known) < _REMEMBERED else {})
        return [found[text] if text in found else known[text] for text in texts]

    return remembered


def fingerprint(view: View) -> list[float]:
    """Enough of one vector to tell the model behind it from another."""
    (vector,) = view(["A short text."])
    return [] if vector is None else vector[:: len(vector) // 64 + 1].tolist()


class Regressions:
    """`views` adds to TF-IDF. `most` limits the examples that a view learns from."""

    def __init__(
        self,
        examples: Sequence[Example],
        folds: np.ndarray,
        labels: Sequence[str],
        views: Mapping[str, View],
        most: Mapping[str, int | None],
        balanced: bool,
    ) -> None:
        self._examples, self._folds, self._labels = examples, folds, list(labels)
        self._views, self._most, self._weight = views, most, "balanced" if balanced else None
        self._singles = [TFIDF, *views]
        self.names = self._singles + [AVERAGE] * bool(views)
        # Leaving out fold 1 to weigh the fit without fold 2 is the same work as the reverse.
        self._fit, self._weights = cache(self._new_fit), cache(self._new_weights)

    def answers(self, name: str, texts: Sequence[str], *left_out: int) -> pd.DataFrame:
        """A row a text: `prediction`, `probability` and `status`."""
        without = frozenset(left_out)
        if name == AVERAGE:
            shares = softmax(self._votes(texts, without) @ self._weights(without), axis=1)
        else:
            shares = self._fit(name, without)(texts)
        fits = ~np.isnan(shares[:, 0])
        best = np.where(fits, np.array(self._labels, object)[shares.argmax(axis=1)], None)
        status = np.where(fits, OK, DOES_NOT_FIT)
        return pd.DataFrame({"prediction": best, "probability": shares.max(1), "status": status})

    def _votes(self, texts: Sequence[str], without: frozenset[int]) -> np.ndarray:
        """Log-probabilities [text, label, voter]. A regression with no answer favours no label.

        The last voter is the labels' shares, which would else be counted once for each regression.
        """
        shares = [self._fit(name, without)(texts) for name in self._singles]
        counts = Counter(e.label for e in self._without(without))
        shares.append(np.tile([counts[label] for label in self._labels], (len(texts), 1)))
        return np.log(np.nan_to_num(np.stack(shares, axis=2)) + _FLOOR)

    def _new_weights(self, without: frozenset[int]) -> np.ndarray:
        """Those under which examples that the regressions have not seen are the most likely."""
        parts, gold = [], []
        for fold in sorted({*self._folds[self._folds > NEVER].tolist()} - without):
            held = list(compress(self._examples, self._folds == fold))
            parts.append(self._votes([e.text for e in held], without | {fold}))
            gold += [self._labels.index(e.label) for e in held]
        equal = np.append(np.full(len(self._singles), 1 / len(self._singles)), 0)
        if not gold:
            return equal
        # Not by class: that would name rare labels far more often than macro-F1 rewards.
        votes = np.concatenate(parts)

        def loss(weights: np.ndarray) -> float:
            likelihood = log_softmax(votes @ weights, axis=1)[np.arange(len(gold)), gold].sum()
            return _PULL * np.sum((weights - equal) ** 2) - likelihood

        return minimize(loss, equal, bounds=[(0, None)] * len(self._singles) + [(None, None)]).x

    def _without(self, folds: frozenset[int]) -> list[Example]:
        return list(compress(self._examples, ~np.isin(self._folds, list(folds))))

    def _new_fit(self, name: str, without: frozenset[int]) -> Callable[[Sequence[str]], np.ndarray]:
        examples = self._without(without)[: self._most.get(name)]
        view = self._views.get(name, list)
        pairs = zip(view([e.text for e in examples]), examples, strict=True)
        seen = [(given, e.label) for given, e in pairs if given is not None]
        if name == TFIDF and seen:
            model = OnTfidf(Pool(examples), self._weight).model
        elif seen:
            # A language model's states have a few dimensions that dwarf the rest.
            scaled = Normalizer(), StandardScaler(with_std=name == STATES), Normalizer()
            one = LogisticRegression(C=_C, class_weight=self._weight, max_iter=300)
            vectors, labels = zip(*seen, strict=True)
            model = fitted(make_pipeline(*scaled, one), np.array(vectors), labels)

        def shares(texts: Sequence[str]) -> np.ndarray:
            found = np.full((len(texts), len(self._labels)), np.nan)
            known = {row: given for row, given in enumerate(view(texts)) if given is not None}
            if known and seen:
                table = pd.DataFrame(model.predict_proba([*known.values()]), None, model.classes_)
                found[list(known)] = table.reindex(columns=self._labels, fill_value=0.0)
            return found

        return shares
