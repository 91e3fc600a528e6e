"""The notebook's tests must find each claim in the thesis's own numbers, at the thesis's sizes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.power.simulate import claims_of, judged
from icl_utils.results import Results

REPEATS = 5
PUBLISHED = pd.read_csv(Path(__file__).parents[2] / "icl_utils/kbqa/published.csv")
USUAL = {"variant": "random", "protocol": "main", "level": "i.i.d.", "shots": 5, "drafts": 1}
USUAL |= {"model": "Codex", "dataset": "GrailQA", "method": "KB-BINDER", "status": "ok"}


def verdicts(*conditions, questions=500):
    """A condition is its columns, and the percentage of answers that are drawn to be right."""
    draws, frames = np.random.default_rng(0), []
    repeat, item = np.divmod(np.arange(REPEATS * questions), questions)
    # No claim is decided unless the model beats a copy of the nearest exemplar.
    names = {columns.get("dataset", "GrailQA") for columns, _ in conditions}
    gate = [({"dataset": name, "variant": "shown"}, {"exact": 10}) for name in sorted(names)]
    gate += [({}, {"exact": 47})] * ("GrailQA" in names)
    for columns, scores in [*conditions, *gate]:
        right = {m: 1.0 * (100 * draws.random(len(item)) < x) for m, x in scores.items()}
        ids = {"repeat": repeat, "item": item, "has_form": True}
        frames.append(pd.DataFrame(USUAL | ids | columns | right))
    keys = [*USUAL, "repeat", "item", "has_form"]
    results = Results("kb-binder", pd.concat(frames).groupby(keys, as_index=False).first())
    results.datasets = {name: {"known_as": name} for name in results.items.dataset.unique()}
    (head, claims), space = claims_of("kb-binder"), {}
    exec(head, space)
    return judged(claims, space, results)


def test_binding_raises_recall():
    recalls = {"entity_before": 78, "entity_after": 90, "relation_before": 0, "relation_after": 78}
    assert [*verdicts(({}, recalls)).values()] == ["holds", "holds"]
    assert [*verdicts(({}, recalls | {"entity_after": 70})).values()] == ["fails", "holds"]


def test_more_exemplars_help():
    """Figure 3.2 prints no numbers. These rise by 15 points, to about those of table 3.2."""
    curve = zip((1, 5, 10, 20, 40, 100), (35, 40, 43, 45, 47, 50), strict=True)
    sweep = [({"shots": n, "protocol": "sweep"}, {"em": x, "coverage": x + 20}) for n, x in curve]
    assert verdicts(*sweep) == {"shots_raise_coverage": "holds", "shots_help": "holds"}


@pytest.mark.parametrize(("em", "verdict"), [(47 + 5.6, "holds"), (47, "fails")])
def test_voting_helps(em, verdict):
    """The thesis prints the gains."""
    one, six = ({}, {"coverage": 65, "em": 47}), ({"drafts": 6}, {"coverage": 65 + 19, "em": em})
    found = verdicts(one, six, questions=1500)
    assert found == {"voting_raises_coverage": "holds", "voting_helps": verdict}


@pytest.mark.parametrize(("zero_shot_bonus", "verdict"), [(0, "holds"), (25, "fails")])
def test_retrieval_helps_only_questions_like_an_exemplar(zero_shot_bonus, verdict):
    conditions = []
    for row in PUBLISHED.query("shots == 40 and level != 'all' and metric == 'em'").itertuples():
        variant = {"KB-BINDER(6)": "random", "KB-BINDER(6)-R": "retrieved"}[row.method]
        bonus = zero_shot_bonus * ((variant, row.level) == ("retrieved", "zero-shot"))
        columns = {"variant": variant, "level": row.level, "drafts": 6}
        conditions.append((columns, {"em": row.value + bonus}))
    holding = ["retrieval_helps_iid", "alike_on_compositional", "alike_on_zero_shot"]
    wanted = dict.fromkeys(holding, "holds") | {"retrieval_not_zero_shot": verdict}
    assert verdicts(*conditions) == wanted


@pytest.mark.parametrize("hops", ["1", "2", "3", "123"])
@pytest.mark.parametrize("method", ["KB-BINDER(1)", "KV-Mem"])
def test_five_exemplars_rival_supervised_systems(hops, method):
    """KV-Mem, the weakest system of table 3.5, keeps up at one hop only."""
    table = PUBLISHED[PUBLISHED.dataset.str.match(f"MetaQA [{hops}]") & PUBLISHED.method.eq(method)]
    conditions = [({"dataset": row.dataset}, {"exact": row.value}) for row in table.itertuples()]
    verdict = "fails" if method == "KV-Mem" and hops != "1" else "holds"
    assert verdicts(*conditions, questions=5000) == {"rivals_supervised": verdict}
