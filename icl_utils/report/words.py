"""A chapter's answer, in words that follow from verdicts."""

from pathlib import Path

import pandas as pd

from icl_utils.evidence.estimate import Estimate
from icl_utils.evidence.rows import AUROC, CALIBRATED, RAW
from icl_utils.evidence.scores import Part, Where
from icl_utils.evidence.verdicts import FAILS, HOLDS


def answer(verdicts: pd.DataFrame | Part, figures: str = "", **sentences: str) -> str:
    """From a claim's verdicts, or a test. In `figures`, `{}` stands for what was measured."""
    if isinstance(verdicts, Part):
        checks = [(where, check) for where, own in verdicts.checks().items() for check in own]
        found = [(*where, check.outcome, check.estimate.value) for where, check in checks]
        verdicts = pd.DataFrame(found, columns=[*Where._fields, "verdict", "measured"])
    ends = verdicts.measured.astype(float).agg(["min", "max"]).dropna()
    span = " to ".join(dict.fromkeys(format(Estimate(end), ".0f") for end in ends))
    return f"{_sentence(verdicts, **sentences)} {span and figures.format(span)}".strip()


def _sentence(verdicts: pd.DataFrame, holds: str, fails: str, unsure: str) -> str:
    """`{}` stands for the models."""
    for verdict, words in ((HOLDS, holds), (FAILS, fails)):
        if len(own := verdicts[verdicts.verdict == verdict]):
            names = [Path(name).name for name in own.model.unique()]
            said = words.format(" and ".join(names) if len(names) < 3 else f"{len(names)} models")
            if set(own.method) <= {CALIBRATED, AUROC}:
                said += " This shows only once bias towards one label is removed."
            elif verdicts.method.nunique() > 1 and RAW not in set(own.method):
                said += f" This shows with the method “{own.method.iloc[0]}”."
            others = verdicts.model[verdicts.model != ""].nunique() - len(names)
            rest = "the other model" if others == 1 else f"the other {others} models"
            return said + f" That is not shown for {rest}." * bool(others)
    return unsure
