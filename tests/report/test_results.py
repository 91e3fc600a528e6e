import csv
import errno
import json
import os
from pathlib import Path

import pandas as pd
import pytest

from icl_utils.errors import UserError
from icl_utils.results import Results, find_results, read_results, write_results
from icl_utils.results.merging import merge_results

TEXTS = ["=1+1", "'=1", "@x", "-R", "NA", 'a "b",\rc']


def results(model="org/small", fingerprint="a", value=1.0):
    rows = pd.DataFrame({"model": model, "dataset": "d", "label": TEXTS, "value": value})
    return Results(
        "h1",
        items=rows,
        summary=rows,
        models={model: {"revision": "r"}},
        datasets={"d": {"name": "d", "fingerprint": fingerprint}},
        runs=[{"preset": "quick"}],
        noted=[{"name": "example", "model": model, "dataset": "d", "value": {"prompt": "p"}}],
    )


def saved(out):
    return read_results(find_results(out, "h1"))


def test_text_comes_back_as_typed_and_is_never_a_formula(tmp_path):
    write_results(results(value=-1.0), tmp_path)
    assert saved(tmp_path).summary.label.tolist() == saved(tmp_path).items.label.tolist() == TEXTS
    with (tmp_path / "results/h1/summary.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert not any(row["label"].startswith(tuple("=@-+")) for row in rows)
    assert rows[0]["value"] == "-1.0"


@pytest.mark.parametrize(
    ("owner", "name", "step"),
    [(os, "fsync", 2), (os, "fsync", 12), (Path, "rename", 0), (Path, "rename", 1)],
)
def test_a_failed_write_leaves_the_finished_results(tmp_path, monkeypatch, owner, name, step):
    write_results(results(value=1.0), tmp_path)
    real, calls = getattr(owner, name), iter(range(99))

    def failing(*args):
        if next(calls) == step:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*args)

    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space"):
        patch.setattr(owner, name, failing)
        write_results(results(value=2.0), tmp_path)
    assert set(saved(tmp_path).items.value) == {1.0}
    write_results(results(value=3.0), tmp_path)
    assert set(saved(tmp_path).items.value) == {3.0}


def test_newer_and_damaged_results_are_refused_by_name(tmp_path):
    write_results(results(), tmp_path)
    (tmp_path / "results/h1/items.parquet").write_bytes(b"PAR1")
    with pytest.raises(UserError, match="damaged"):
        saved(tmp_path)
    (tmp_path / "results/h1/run.json").write_text(json.dumps({"format_version": 9}))
    with pytest.raises(UserError, match="format 9"):
        saved(tmp_path)


def test_merging_keeps_runs_apart_under_short_names():
    parts = [results(), results("/home/me/large"), results(), results("other/large", "b")]
    merged = merge_results(parts)
    pairs = [
        ("small", "d"),
        ("me/large", "d"),
        ("small (run 3)", "d"),
        ("other/large", "d (run 4)"),
    ]
    assert list(merged.items.groupby(["model", "dataset"], sort=False).groups) == pairs
    assert [(note["model"], note["dataset"]) for note in merged.notes("example")] == pairs
