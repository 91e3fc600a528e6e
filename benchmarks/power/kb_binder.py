"""Published: recalls as in section 3.2.6, six drafts worth 19 points of coverage and 5.6 of EM,
retrieval as in table 3.6, and MetaQA as in table 3.5. Figure 3.2 prints no numbers, so a hundred
exemplars are taken to be worth 20 points over one.

With no effect, every quantity lies on its claim's line. The claims about GrailQA are made up for
one dataset, so a run of several decides more. Copying the nearest exemplar shown scores 30.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from icl_utils.results import Results

TABLE_3_5 = {1: (0.935, 0.975), 2: (0.996, 0.999), 3: (0.964, 0.989)}  # Codex; best supervised
TABLE_3_6 = {"i.i.d.": (0.519, 0.725), "zero-shot": (0.499, 0.45)}  # random; retrieved
RECALLS = {"entity": (0.78, 0.9), "relation": (0.0, 0.78)}
COMPOSITIONAL, COPIED = 0.506, 0.3
COVERAGE, EM = 0.65, 0.47  # of one draft; only the second is published
_ALL = 500  # questions that stand for a whole test set. More would add time, and only add power.
# Shares of the variance. A draw of exemplars moves a score by about 7 points, as on real models.
_DRAW, _DRAW_AND_CONDITION = 0.02, 0.01


class Questions:
    """Each repeat's questions. Some are harder than others, in every condition."""

    def __init__(self, p: SimpleNamespace, random: Any, share: float = 1.0, **columns: Any) -> None:
        size = int(np.ceil(share * (p.test_size or _ALL)))
        self.repeat, position = np.divmod(np.arange(p.repeats * size), size)
        item = position + size * self.repeat * bool(p.test_size)
        self.draw = random.normal(size=p.repeats)[self.repeat]
        self.hardness, self.random = random.normal(size=len(item))[item], random
        self.columns = columns | {"repeat": self.repeat, "item": item + int(10**7 * (1 - share))}

    def luck(self, own: float) -> np.ndarray:
        """A standard normal for each row, of whose variance `own` is this condition's alone."""
        condition = self.random.normal(size=self.repeat[-1] + 1)[self.repeat]
        shares = [_DRAW, _DRAW_AND_CONDITION, own, 1 - _DRAW - _DRAW_AND_CONDITION - own]
        noise = self.random.normal(size=len(self.repeat))
        return np.sqrt(shares) @ [self.draw, condition, noise, self.hardness]

    def rows(self, shares: dict[str, float], own: float = 0.3, **columns: Any) -> pd.DataFrame:
        """`shares` is the true mean of each metric."""
        usual = {"variant": "random", "protocol": "main", "drafts": 1, "level": "i.i.d."}
        found = {metric: 1.0 * (self.luck(own) < ndtri(share)) for metric, share in shares.items()}
        return pd.DataFrame(usual | self.columns | columns | found)


def like_grailqa(p: SimpleNamespace, real: bool, random: Any) -> list[pd.DataFrame]:
    shots, most = p.shots or 40, min(p.drafts, p.retrieved_drafts)
    place = {"dataset": "first", "shots": shots, "method": "KB-BINDER"}
    asked, frames = Questions(p, random, **place), []
    for k in {1, most, p.drafts}:
        gain = real * (k - 1) / 5
        shares = {"coverage": COVERAGE + 0.19 * gain, "em": EM + 0.056 * gain, "exact": EM}
        for part, (before, after) in RECALLS.items() if k == 1 else ():
            shares |= {f"{part}_before": before if real else after, f"{part}_after": after}
        # A vote has the first draft in it, so it changes few answers: about one in seven.
        frames.append(asked.rows(shares, own=0.08, drafts=k))
    for n in set(p.shot_sweep) - {shots}:
        gain = real * 0.2 * np.log(n / shots) / np.log(100)
        shares = {"coverage": COVERAGE + gain, "em": EM + gain}
        frames.append(asked.rows(shares, protocol="sweep", shots=n))
    gain = real * (np.ptp(TABLE_3_6["i.i.d."]) + 0.056 * (most - 1) / 5)
    frames.append(asked.rows({"em": EM + gain}, variant="retrieved", drafts=most))
    frames.append(asked.rows({"exact": COPIED}, variant="shown"))
    familiar = EM + 0.056 * real * (p.drafts - 1) / 5
    if p.datasets[0] == "grailqa":
        combined = Questions(p, random, 0.25, **place, protocol="held out", level="compositional")
        drop = TABLE_3_6["i.i.d."][0] - COMPOSITIONAL if real else 0.1
        frames.append(combined.rows({"em": familiar - drop}, drafts=p.drafts))
    # Half of GrailQA's own questions are zero-shot.
    share = 0.5 if p.datasets[0] == "grailqa" else p.zero_shot_share
    if not share:
        return frames
    unseen = Questions(p, random, share, **place, protocol="held out", level="zero-shot")
    levels = TABLE_3_6["zero-shot"] if real else (EM - 0.1, EM - 0.05)
    for variant, em in zip(("random", "retrieved"), levels, strict=True):
        frames.append(unseen.rows({"em": em}, variant=variant, drafts=most))
    return frames


def world(p: SimpleNamespace, real: bool, random: Any) -> Results:
    frames = like_grailqa(p, real, random)
    for hops, (codex, best) in TABLE_3_5.items():
        if f"metaqa-{hops}hop" in p.datasets:
            asked = Questions(p, random, dataset=f"MetaQA {hops}-hop", method="KB-BINDER(1)")
            frames.append(asked.rows({"exact": codex if real else best - 0.05}, shots=5))
            frames.append(asked.rows({"exact": COPIED}, shots=5, variant="shown"))
    items = pd.concat(frames, ignore_index=True).assign(model="m", status="ok", has_form=True)
    datasets = {name: {"known_as": name} for name in items.dataset.unique()}
    return Results("simulated", items, models={"m": {}}, datasets=datasets)


def unlearned(items: pd.DataFrame, answerer: str, random: Any) -> pd.DataFrame:
    """Every published gain stays, but the answers are right no more often than a copy's."""
    right = random.random(len(items)) < COPIED * (answerer == "copy")
    keep = items.exact.isna() | items.variant.eq("shown")
    return items.assign(exact=items.exact.where(keep, 1.0 * right))
