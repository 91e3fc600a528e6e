"""Published: PA is at chance, RA at 85, the regression 9 points over chance, and τ_g as in table 1.

With no effect, PA is 5 points below RA and the regression is at chance. τ_g-Linear then finds the
same mappings hard as τ_g-ICL does, which their noisy scores hide.
"""

from types import SimpleNamespace
from typing import Any

from hypotheses import Mappings, Texts, label_sets, results, unlearned, with_texts

from icl_utils.results import Results

__all__ = ["unlearned", "world"]
TABLE_1 = {"cr": (0.927, 0.152), "sst2": (0.927, 0.152), "ag_news": (0.938, 0.108)}
TABLE_1 |= {"dbpedia": (0.598, 0.197)}


def world(p: SimpleNamespace, real: bool, random: Any) -> Results:
    frames, top = [], max(p.lengths)
    fits = max(p.repeats, p.regression_demonstrations * p.queries_per_demonstration // p.test_size)
    for key in with_texts(p):
        texts = Texts(p, key, fits, random)
        conditions = [("PA", texts.chance if real else 0.8, n, p.repeats) for n in p.lengths]
        conditions += [(setting, 0.85, top, p.repeats) for setting in ("ordinary", "RA")]
        conditions += [("regression", texts.chance + 0.09 * real, top, fits)]
        for setting, skill, length, repeats in conditions:
            frames.append(texts.rows(skill, repeats, model="m", setting=setting, length=length))
    for key in label_sets(p):
        maps = Mappings(p, key, random, "random")
        icl = maps.skill(*TABLE_1[key])
        # The published Linear errs now and then on DBpedia, and never elsewhere.
        linear = maps.skill(1 - 0.001 * (key == "dbpedia"), 0.01) if real else icl
        frames += [maps.rows(icl), maps.rows(linear, "τ_g-Linear")]
    return results(p, frames)
