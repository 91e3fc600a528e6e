"""Published: RA rises from chance to 85, as ordinary ICL has it, and size is worth 10 points.

With no effect, RA stays at chance and size is worth nothing.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from hypotheses import Texts, results, unlearned

from icl_utils.results import Results

__all__ = ["unlearned", "world"]


def world(p: SimpleNamespace, real: bool, random: Any) -> Results:
    frames, lengths = [], sorted(p.lengths)
    rise = np.log(np.divide(lengths, lengths[0])) / np.log(lengths[-1] / lengths[0])
    for key in p.datasets:
        texts = Texts(p, key, p.repeats, random)
        for model, top in [("small", 0.75 if real else 0.85), ("large", 0.85)][-len(p.models) :]:
            for length, share in zip(lengths, rise, strict=True):
                if model == "large" or length == 32:
                    ra = texts.chance + real * share * (top - texts.chance)
                    for setting, skill in (("ordinary", top), ("RA", ra)):
                        frames.append(
                            texts.rows(
                                skill, p.repeats, model=model, setting=setting, length=length
                            )
                        )
    return results(p, frames)
