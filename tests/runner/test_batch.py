"""What a batch job leans on: `fetch`, `plan`'s status, `--minutes`, papermill and a plain log."""

import json
import re

import pandas as pd
import papermill
import pytest

from icl_utils.lm import progress
from icl_utils.runner import cards, sizing
from icl_utils.runner.cli import main
from icl_utils.runner.presets import parameter_types, prepare
from icl_utils.runner.project import CHAPTERS, packaged


@pytest.fixture
def h1(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tiny(max_position_embeddings=8192)
    return ["h1", "--preset", "smoke", "-p", "models", model, "-p", "datasets", "sample-reviews"]


@pytest.mark.parametrize("chapter", [*CHAPTERS, "compare", "mechanism"])
def test_plain_papermill_knows_every_parameter(chapter):
    path = packaged() / f"notebooks/{chapter}.ipynb"
    assert set(papermill.inspect_notebook(path)) == set(parameter_types(path))


def test_fetch_lists_what_must_be_brought_and_what_failed(h1, capsys):
    wanted = ["-p", "datasets", "[sample-reviews, tacred]", "-p", "samples", "false"]
    assert main(["fetch", *h1, *wanted, "-p", "models", f"[{h1[5]}, ./absent]"]) == 1
    ready, bring, failed = re.split("You must bring:|Not fetched:", capsys.readouterr().out)
    assert f"{h1[5]}: ready" in ready and "LDC" in bring and "absent" in failed


def test_a_plan_that_cannot_count_exits_1(h1, capsys):
    assert main(["plan", *h1, "-p", "template", "no place for a text"]) == 1
    assert "Not counted" in capsys.readouterr().out


def test_a_plan_for_a_card_needs_no_gpu(h1, capsys):
    assert main(["plan", *h1, "-p", "device", "gpu", "--card", "t4"]) == 0
    printed = capsys.readouterr().out
    assert "about 2.0 GiB, which fits one T4" in printed and "are estimates" in printed
    assert re.search(r"In all: .* about \d+ s", printed)


def test_an_estimate_follows_the_documented_method():
    model = {"bytes": 130 * 2**30, "flops": 104e12 * 3600, "passes": 72_000, "float32": False}
    assert cards.seconds_on("A100-80", model) == pytest.approx(2 * 3600)
    assert "132.0 GiB, which needs 2 cards" in cards.memory_on("A100-80", model)
    assert "needs 4 cards" in cards.memory_on("A100-40", model)


@pytest.mark.parametrize("chapter", [*CHAPTERS, "compare", "mechanism"])
@pytest.mark.parametrize("preset", ["gpu-hour", "gpu"])
def test_a_gpu_preset_asks_for_a_gpu_unless_told_otherwise(preset, chapter, tmp_path):
    for given, device in (([], "gpu"), ([("device", "cpu")], "cpu")):
        (execution,) = prepare(packaged(), [chapter], preset, given, None, tmp_path)
        assert execution.parameters["device"] == device


def test_a_plan_names_the_claims_that_cannot_be_decided(h1, data_dir, capsys):
    assert main(["plan", *h1, "-p", "datasets", "sst2", "--data", str(data_dir)]) == 0
    printed = capsys.readouterr().out
    assert "RA improves with L: a verdict needs 5 independent demonstrations" in printed
    assert "model size: it needs two local models" in printed


def test_minutes_scale_the_counts_once_and_a_second_run_finds_them(tmp_path, monkeypatch):
    def sizes(seconds, minutes):
        monkeypatch.setattr(sizing, "_seconds", lambda _: seconds)
        asked = prepare(packaged(), ["h2"], "smoke", [("repeats", "10")], None, tmp_path)
        return sizing.sized(asked, minutes, tmp_path)[0].parameters

    assert sizes(42, minutes=3)["repeats"] == 30
    assert sizes(1, minutes=3)["repeats"] == 30  # the machine is faster now, and the run resumes
    assert sizes(4200, minutes=1)["repeats"] == 5


def test_a_run_has_the_sizes_that_it_recorded(h1, tmp_path):
    assert main(["run", *h1, "-p", "repeats", "9", "--minutes", "0.00001", "--no-book"]) == 0
    (recorded,) = json.loads((tmp_path / "out/sizes.json").read_text()).values()
    items = pd.read_parquet(tmp_path / "out/results/h1/items.parquet")
    assert recorded["h1"]["repeats"] == items["repeat"].nunique() == 5


def test_a_log_gets_whole_lines_and_only_now_and_then(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])
    with progress.loop_bar(100, "work") as bar:
        for clock[0] in range(1, 101):
            bar.update()
    log = capsys.readouterr().err
    assert re.findall(r"work +(\d+)%.*\n", log) == ["30", "60", "90"] and "\r" not in log
