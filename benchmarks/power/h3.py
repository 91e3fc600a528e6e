"""Published: RA correlates 0.38 with τ_g, natural mappings are as in table 2, and synonyms fall
from 99 to 93 with their order (the paper gives only "over 90").

With no effect, RA is unrelated to τ_g, every kind is as hard as random mappings, and every order is
at chance.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from h2 import TABLE_1
from hypotheses import Mappings, Texts, label_sets, results, unlearned, with_texts

from icl_utils.results import Results

__all__ = ["unlearned", "world"]
TABLE_2 = {"sst2": [(1, 0), (0.97, 0.085), (1, 0)], "ag_news": [(1, 0), (0.999, 0.003), (1, 0)]}
TABLE_2 |= {"cr": TABLE_2["sst2"], "dbpedia": [(0.958, 0.017), (0.845, 0.205), (0.933, 0.049)]}
_R = 0.38


def world(p: SimpleNamespace, real: bool, random: Any) -> Results:
    frames = []
    for key in label_sets(p):
        maps = Mappings(p, key, random, "random")
        skill = maps.skill(*TABLE_1[key])
        frames.append(maps.rows(skill))
        if key in with_texts(p):
            follows = _R * real * (skill[: p.mappings] - skill.mean()) / TABLE_1[key][1]
            ra = 0.75 + 0.12 * (follows + np.sqrt(1 - _R**2) * random.normal(size=len(follows)))
            texts = Texts(p, key, len(ra), random)
            texts.queries = min(texts.queries, texts.items.shape[1] // 2)
            rows = texts.rows(ra, len(ra), 0, model="m", length=32, setting="RA", kind="random")
            frames.append(rows.assign(mapping=maps.names[rows["repeat"]]))
        for kind, theirs in zip(("synonym", "antonym", "keyword"), TABLE_2[key], strict=True):
            maps = Mappings(p, key, random, kind)
            frames.append(maps.rows(maps.skill(*(theirs if real else TABLE_1[key]))))
        for order, mean in enumerate(np.linspace(0.99, 0.93, p.orders), 1):
            maps = Mappings(p, key, random, "higher-order synonym", order)
            level = (mean, 1 - mean) if real else (1 / maps.classes, 0.05)
            frames.append(maps.rows(maps.skill(*level)))
    return results(p, frames)
