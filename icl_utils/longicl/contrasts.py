"""The quantities that the chapter's claims are about, made from scores by number of rounds."""

from collections import defaultdict
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from icl_utils.evidence import metrics, stats
from icl_utils.evidence.cells import Cell, Key, Where, averaged, compared
from icl_utils.evidence.scores import Scores
from icl_utils.evidence.verdicts import MARGIN
from icl_utils.fewshot.baselines import BASELINES
from icl_utils.longicl.scores import answered, published

S = TypeVar("S", bound=Scores)


def whole(scores: S) -> S:
    """The model's scores on demonstrations that were not capped, each with its chance level."""
    kept = scores.keep(
        lambda where, rows: where.method not in BASELINES and not rows["capped"].any(),
        "It needs a demonstration that fits the context uncapped.",
    )
    cells = {}
    for key, cell in kept.cells.items():
        labels = sum(train > 0 for train, _ in kept.datasets[key[0].dataset]["counts"].values())
        chance = metrics.chance(kept.items.loc[cell.rows], "accuracy", labels)
        cells[key] = replace(cell, chance=chance)
    return replace(kept, cells=cells)


def first_gain(curves: S) -> S:
    """The gain a round, from the fewest rounds to the next."""
    return _gain(curves, "The first gain a round", first=True)


def later_gain(curves: S) -> S:
    """The gain a round over the later half of the curve: from 3 to 5 rounds, of five."""
    return _gain(curves, "The later gain a round", first=False)


def _gain(curves: S, name: str, first: bool) -> S:
    def fit(cells: dict[int, Cell]) -> Cell | None:
        if len(cells) < 3 - first:
            return None
        steps = list(cells)[:2] if first else list(cells)[len(cells) // 2 :]
        used, span = [cells[n] for n in steps], ("", f"{steps[0]} to {steps[-1]} rounds")
        margin = MARGIN / (steps[1] - steps[0]) if first else MARGIN
        gain = stats.slope(steps, [cell.estimate for cell in used])
        return compared(gain, used, at=(span,), margin=margin)

    why = f"It needs {'two' if first else 'three'} numbers of rounds that fit the context."
    return curves.reduce(fit, why, name=name)


def shorter_less_longer(scores: S) -> S:
    """The mean over the shorter half of the datasets, less that over the longer half."""
    theirs = published().query("rounds == 1").groupby("dataset")["tokens"].first()
    lengths: dict[tuple[str, str], dict[Where, float]] = defaultdict(dict)
    for (where, _), cell in scores.cells.items():
        counted = scores.items.loc[cell.rows, "tokens"].mean()  # a server may not tell
        if (length := counted if counted > 0 else theirs.get(scores.known_as(where), 0)) > 0:
            lengths[where.model, where.method][where] = length
    cells: dict[Key, Cell] = {}
    for (model, mode), known in lengths.items():
        tasks = {scores.known_as(where) for where in known} & {*theirs.index}
        # Over its four shorter tasks the thesis's own scores rise, so those cannot test the claim.
        reaches = len(tasks) < 2 or tasks & {"DialogRE", "Discovery"}
        if len(order := sorted(known, key=known.__getitem__)) >= 3 and reaches:
            halves = order[: len(order) // 2], order[-(len(order) // 2) :]
            short, long = (averaged([scores.cells[w, ()] for w in half]) for half in halves)
            names = " against ".join(", ".join(w.dataset for w in half) for half in halves)
            cells[Where(model, names, mode), ()] = _less(short, long)
    why = (
        "It needs three datasets of known length, of which one round fits the context. Among the "
        "thesis's tasks, one must be DialogRE or Discovery."
    )
    return replace(scores, cells=cells, name="Shorter tasks − longer tasks", missing=why)


def above_chance(curves: S) -> S:
    """For each score, how far its model is above chance on the mean of all that it was asked."""
    gains = defaultdict(list)
    for (where, _), cell in (curves - curves.chance).cells.items():
        gains[where.model, where.method].append(cell)
    means = {key: averaged(cells) for key, cells in gains.items()}
    cells = {(where, ()): means[where.model, where.method] for where, _ in curves.cells}
    return replace(curves, cells=cells, by=(), name="the mean score of the run − chance")


def lead_over_recurrent(curves: S) -> S:
    """Each transformer against the recurrent models, over the rounds that fit both."""
    recurrent = {name: model.get("recurrent") for name, model in curves.models.items()}
    gaps = defaultdict(list)
    for (where, rounds), cell in curves.cells.items():
        for rival in filter(recurrent.get, recurrent) if recurrent[where.model] is False else ():
            if other := curves.cells.get((where._replace(model=rival), rounds)):
                gaps[where].append(_less(cell, other))
    cells = {(where, ()): averaged(found) for where, found in gaps.items()}
    why = "It needs a recurrent model and a transformer on the same prompts."
    return replace(curves, cells=cells, by=(), name="Transformer − recurrent", missing=why)


def orders(scores: S) -> tuple[S, S]:
    """The scattered and the grouped scores, wherever there are both.

    With one round, grouped order is just another shuffle.
    """
    pair = scores["scattered"], scores["grouped"]
    keys = [key for key in pair[1].cells if key in pair[0].cells and key[1][0] > 1]
    why = "It needs the grouped variant at two rounds or more, fitting the context uncapped."
    scattered, grouped = (
        replace(side, cells={key: side.cells[key] for key in keys}, missing=why) for side in pair
    )
    return scattered, grouped


def rise(scores: S) -> S:
    """How much better a label is known at the prompt's end than at its start, by a line.

    A label that is given to every query is right on its own, and yet not known at all. So from a
    label's accuracy goes the share of the demonstration's other queries that were given it.
    """
    cells = {}
    for key, cell in scores.cells.items():
        rows = answered(scores.items.loc[cell.rows]).dropna(subset="position")
        own = [rows["demonstration"], rows["gold"]]
        wrong = rows[rows["correct"] == 0].groupby(["demonstration", "prediction"]).size()
        given = wrong.reindex(pd.MultiIndex.from_arrays(own), fill_value=0).to_numpy()
        others = rows.groupby(own[0])["gold"].transform("size") - rows.groupby(own)[
            "gold"
        ].transform("size")
        rows = rows.assign(known=rows["correct"] - given / others.clip(lower=1))
        fifths = [part for _, part in rows.groupby((rows["position"] * 5).astype(int))]
        known = [stats.mean(part, "known") for part in fifths]
        line = stats.slope([part["position"].mean() for part in fifths], known)
        cells[key] = compared(line, [cell], sides=tuple(100 * p["correct"].mean() for p in fifths))
    return replace(scores, cells=cells, name="The rise from start to end")


def _less(a: Cell, b: Cell) -> Cell:
    return compared(a.estimate - b.estimate, [a, b])
