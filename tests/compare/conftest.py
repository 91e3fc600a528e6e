import re
import zlib
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest

TEAMS = {"billing": "invoice", "billing error": "overcharged", "17": "parcel"}


def noise(prompt, candidates):
    return np.random.default_rng(zlib.crc32(str(prompt).encode())).random(len(candidates))


def learner(prompt, candidates):
    """Copies the answer that went with the query's telling word, and leans to the first label."""
    *shown, (word, _) = re.findall(r"about the (\w+).*?(?:\nLabel:|=>)(.*)", prompt)
    seen = Counter(answer for other, answer in shown if other == word)
    scores = noise(prompt, candidates) + [2 * bool(seen[c.rstrip("\n")]) for c in candidates]
    return scores + 4 * (np.arange(len(candidates)) == 0)


@pytest.fixture(scope="session")
def tickets():
    """One word gives each class away. The labels include a number, and one starts another."""
    labels = list(TEAMS) * 48
    texts = [f"about the {TEAMS[label]} no {i} {{x}}" for i, label in enumerate(labels)]
    return pd.DataFrame({"text": texts, "label": labels})


@pytest.fixture(scope="session")
def models(scripted):
    def make():
        found = scripted(score=noise), scripted(score=learner)
        for number, model in enumerate(found):
            model.name, model.parameters = f"model {number}", 1 + number
        return found

    return make


@pytest.fixture
def compared(run_notebook):
    """The notebook's results, with no sentence encoder unless one is named."""
    return partial(run_notebook, "compare", encoder=None)
