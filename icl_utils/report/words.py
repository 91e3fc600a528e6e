"""A chapter's answer, in words that follow from verdicts and say no more."""

from pathlib import Path

import pandas as pd

from icl_utils.evidence.cells import Where
from icl_utils.evidence.estimate import PERCENT, Estimate
from icl_utils.evidence.scores import Part
from icl_utils.evidence.verdicts import FAILS, HOLDS, INCONCLUSIVE, NOT_TESTED
from icl_utils.results.record import completed


def answer(verdicts: pd.DataFrame | Part, unsure: str, figures: str = "", **words: str) -> str:
    """From the headline verdicts of some claims, or from a test.

    `words` are those for `holds` and `fails`, in which `{}` stands for the models. In `figures`, it
    stands for what was measured.
    """
    if isinstance(verdicts, Part):
        checks = [(where, c) for where, own in verdicts.checks().items() for c in own]
        found = [(*where, c.outcome, c.estimate.value, c.estimate.unit) for where, c in checks]
        verdicts = pd.DataFrame(found, columns=[*Where._fields, "verdict", "measured", "unit"])
        methods = completed(verdicts).query("headline")[["model", "method"]]
        verdicts = verdicts.merge(methods).assign(key="")
    tested = verdicts[verdicts.verdict != NOT_TESTED]
    by_model = verdicts[verdicts.model.isin(tested.model)].groupby("model", sort=False).verdict
    whole = by_model.agg(
        lambda v: FAILS if v.eq(FAILS).any() else HOLDS if v.eq(HOLDS).all() else ""
    )
    said = [
        words[v].format(_named(whole.index[whole == v])) for v in (HOLDS, FAILS) if v in {*whole}
    ]
    if said and len(rest := whole.index[whole == ""]):
        said.append(f"It is not shown either way for {_named(rest)}.")
    if said and "by_paper" in tested and (tested.by_paper != tested.verdict).any():
        said.append("The paper's own method does not give all the same verdicts.")
    said = said or [unsure]
    if verdicts.key.nunique() > 1 and len(tested):
        held, failed = (tested.verdict.eq(verdict).sum() for verdict in (HOLDS, FAILS))
        said.append(f"Of {len(tested)} tests, {held} held and {failed} failed.")
    elif figures and len(decided := tested[tested.verdict != INCONCLUSIVE]):
        ends = decided.measured.agg(["min", "max"])
        spec = ".1f" if tested.unit.eq(PERCENT).all() else ".3g"
        said.append(
            figures.format(" to ".join(dict.fromkeys(f"{Estimate(x):{spec}}" for x in ends)))
        )
    return " ".join(said)


def _named(models: pd.Index) -> str:
    names = [Path(name).name for name in models]
    return " and ".join(names) if len(names) < 3 else f"{len(names)} models"
