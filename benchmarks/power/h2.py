"""Published: PA is at chance, RA at 85, the regression 9 points over chance, and τ_g as in table 1.

With no effect, PA is as good as RA, the regression is at chance, and τ_g-Linear is τ_g-ICL again.
"""

from types import SimpleNamespace
from typing import Any

from hypotheses import Texts, most_labels, results, tau_g

from icl_utils.results import Results

TABLE_1 = {"cr": (0.927, 0.152), "sst2": (0.927, 0.152), "ag_news": (0.938, 0.108)}
TABLE_1 |= {"dbpedia": (0.598, 0.197)}


def world(p: SimpleNamespace, real: bool, random: Any) -> Results:
    frames, top = [], max(p.lengths)
    fits = max(p.repeats, p.regression_demonstrations * p.queries_per_demonstration // p.test_size)
    for key in [key for key in p.datasets if key != "dbpedia"]:
        texts = Texts(p, key, fits, random)
        conditions = [("PA", texts.chance if real else 0.85, n, p.repeats) for n in p.lengths]
        conditions += [(setting, 0.85, top, p.repeats) for setting in ("ordinary", "RA")]
        conditions += [("regression", texts.chance + 0.09 * real, top, fits)]
        for setting, skill, length, repeats in conditions:
            frames.append(texts.rows(skill, repeats, model="m", setting=setting, length=length))
    key = most_labels(p)
    icl, _ = tau_g(p, key, *TABLE_1[key], p.mappings, random, kind="random", setting="τ_g-ICL")
    # The published Linear errs now and then on DBpedia, and never elsewhere.
    right = random.random(len(icl)) >= 0.001 * (key == "dbpedia")
    answers = icl.gold.where(right, (icl.gold + 1) % 2) if real else icl.prediction
    return results(p, [*frames, icl, icl.assign(setting="τ_g-Linear", prediction=answers)])
