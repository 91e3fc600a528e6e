"""Each test must find its claim in the thesis's own numbers, at the sizes of the `paper` preset."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.power.simulate import all_verdicts, claims_of
from icl_utils.longicl.scores import published
from icl_utils.results import Results

LABELS = {"GoEmotions": 28, "BANKING77": 77, "TacRED": 41}
LABELS |= {"Few-NERD": 66, "DialogRE": 36, "Discovery": 174}
REPEATS, ITEMS = 5, 500
(HEAD, CLAIMS), SPACE = claims_of("longiclbench"), {}
exec(HEAD, SPACE)


def verdicts(table, key, accuracy=lambda row, position: row.value):
    """By model and dataset, of answers that are drawn to be right as often as `table` says."""
    draws, frames = np.random.default_rng(0), []
    repeat, item = np.divmod(np.arange(REPEATS * ITEMS), ITEMS)
    for row in table.itertuples():
        gold = item % LABELS[row.dataset]
        position = (gold + 9 * repeat) % LABELS[row.dataset] / LABELS[row.dataset]
        columns = {"demonstration": repeat, "item": item, "gold": gold, "position": position}
        columns |= {"correct": 1.0 * (100 * draws.random(len(item)) < accuracy(row, position))}
        fixed = {"mode": "free", "status": "ok", "metric": "accuracy", "capped": False}
        frames.append(pd.DataFrame(row._asdict() | columns | fixed))
    results = Results("longiclbench", pd.concat(frames, ignore_index=True))
    results.models = {name: {"recurrent": name[:4] in ("Mamb", "RWKV")} for name in table.model}
    results.datasets = {
        name: {"known_as": name, "counts": dict.fromkeys(range(size), (5, 5))}
        for name, size in LABELS.items()
    }
    rows = [row for row in all_verdicts(CLAIMS, SPACE, results) if row["key"] == key]
    return {(row["model"], row["dataset"]): row["verdict"] for row in rows}


def test_rounds_level_off_on_banking77():
    # Qwen-1.5 still gains 3.2 a round, which five repeats cannot always tell from 5.
    models = ["LLaMA-2-7B-32K", "Mistral-7B-v0.2-base"]
    table = published().query(f"dataset == 'BANKING77' and model in {models}")
    assert list(verdicts(table, "rounds_level_off").values()) == ["holds"] * len(models)


def test_a_curve_that_only_bends_has_not_levelled_off():
    table = published().query("dataset == 'BANKING77' and model == 'GPT4-turbo' and rounds < 4")
    assert set(verdicts(table.assign(value=[20, 45, 60]), "rounds_level_off").values()) == {"fails"}


def test_longer_is_harder():
    models = ["GPT4-turbo", "Gemini-1.0-Pro", "Qwen-1.5-7B-base", "Mistral-7B-v0.2-base"]
    table = published().query(f"rounds == 1 and model in {models}")
    assert list(verdicts(table, "longer_is_harder").values()) == ["holds"] * len(models)
    shorter = table.query("dataset not in ['DialogRE', 'Discovery']")
    assert set(verdicts(shorter, "longer_is_harder").values()) <= {"not tested"}


def test_discovery_defeats_even_the_best_model():
    table = published().query("model == 'GPT4-turbo' and dataset in ['Discovery', 'TacRED']")
    assert verdicts(table, "discovery_defeats") == {("GPT4-turbo", "Discovery"): "holds"}


def test_transformers_beat_recurrent_models():
    models = ["LLaMA-2-7B-32K", "Mamba-2.8B", "RWKV-5-World"]
    table = published().query(f"dataset == 'BANKING77' and model in {models}")
    assert list(verdicts(table, "transformers_beat_recurrent").values()) == ["holds"]


@pytest.mark.parametrize("model", ["Mistral-7B-v0.2-base", "GPT4-turbo", "InternLM2-7B-base"])
def test_grouping_hurts(model):
    table = pd.concat([published(), published("grouped")])
    table = table[(table.model == model) & (table.dataset == "TacRED") & (table.rounds == 3)]
    assert list(verdicts(table, "grouping_hurts").values()) == ["holds"]


def test_late_labels_win():
    """The thesis prints InternLM2's mean, and only draws that its right answers are at the end."""

    def accuracy(row, position):
        return row.value * (5 * (position >= 0.8) if row.variant == "grouped" else 1)

    table = pd.concat([published(), published("grouped")])
    table = table.query("model == 'InternLM2-7B-base' and dataset == 'TacRED' and rounds == 3")
    assert list(verdicts(table, "late_labels_win", accuracy).values()) == ["holds"]
