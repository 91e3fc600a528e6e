"""A chapter's answer, in words that follow from verdicts."""

from pathlib import Path

import pandas as pd

from icl_utils.evidence.rows import AUROC, CALIBRATED, RAW
from icl_utils.evidence.scores import Part
from icl_utils.evidence.verdicts import FAILS, HOLDS


def answer(verdicts: pd.DataFrame | Part, holds: str, fails: str, unsure: str) -> str:
    """One of three sentences, from a claim's verdicts or a test. `{}` stands for the models."""
    if isinstance(verdicts, Part):
        found = [
            (w.model, w.method, c.outcome) for w, own in verdicts.checks().items() for c in own
        ]
        verdicts = pd.DataFrame(found, columns=["model", "method", "verdict"])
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
