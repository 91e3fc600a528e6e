"""Published: RA correlates 0.38 with τ_g, natural mappings are as in table 2, and synonyms fall
from 99 to 93 with their order (the paper gives only "over 90").

With no effect, RA is unrelated to τ_g, and every kind and order is as hard as random mappings.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
from h2 import TABLE_1
from hypotheses import Texts, most_labels, results, tau_g

from icl_utils.results import Results

TABLE_2 = {"sst2": [(1, 0), (0.97, 0.085), (1, 0)], "ag_news": [(1, 0), (0.999, 0.003), (1, 0)]}
TABLE_2 |= {"cr": TABLE_2["sst2"], "dbpedia": [(0.958, 0.017), (0.845, 0.205), (0.933, 0.049)]}
_R = 0.38


def world(p: SimpleNamespace, real: bool, random: Any) -> Results:
    icl, first, key = {"random": random, "setting": "τ_g-ICL"}, p.datasets[0], most_labels(p)
    rows, skill = tau_g(p, first, *TABLE_1[first], p.mappings, kind="random", **icl)
    follows = _R * real * (skill - skill.mean()) / TABLE_1[first][1]
    ra = 0.75 + 0.12 * (follows + np.sqrt(1 - _R**2) * random.normal(size=len(skill)))
    found = Texts(p, first, len(ra), random).rows(ra, len(ra), 0, model="m", length=32)
    names = rows.mapping.unique()[found["repeat"]]
    frames = [rows, found.assign(setting="RA", kind="random", mapping=names)]

    if key != first:
        frames.append(tau_g(p, key, *TABLE_1[key], p.mappings, kind="random", **icl)[0])
    natural = min(p.natural_mappings or p.mappings, p.mappings)
    for kind, theirs in zip(("synonym", "antonym", "keyword"), TABLE_2[key], strict=True):
        level = theirs if real else TABLE_1[key]
        frames.append(tau_g(p, key, *level, natural, kind=kind, **icl)[0])
    for order, mean in enumerate(np.linspace(0.99, 0.93, p.orders), 1):
        level = (mean, 1 - mean) if real else TABLE_1[key]
        chain = {"kind": "higher-order synonym", "order": order}
        frames.append(tau_g(p, key, *level, natural, **chain, **icl)[0])
    return results(p, frames)
