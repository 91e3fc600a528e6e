"""Random streams that are named, so that adding one changes no other."""

import hashlib
import json

import numpy as np


def rng(seed: int, *names: object) -> np.random.Generator:
    """The stream for `names`: the same in every process and on every machine."""
    key = json.dumps([str(part) for part in (seed, *names)]).encode()
    return np.random.default_rng(int.from_bytes(hashlib.sha256(key).digest()))
