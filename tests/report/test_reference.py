import json

import pandas as pd
import pytest

from icl_utils.report import cards, reference
from icl_utils.report.claims import CLAIMS, not_tested
from icl_utils.results import Results, read_results
from icl_utils.results.record import completed
from icl_utils.results.spreadsheets import read_claims, read_csv, to_csv
from scripts.keep_reference import KEPT, kept_runs


def summary(model, lengths):
    rows = {"model": model, "dataset": "SST-2", "length": lengths, "share": None}
    return pd.DataFrame(rows | {"metric": "macro_f1", "value": lengths, "low": 0, "high": 99})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "FOLDER", tmp_path)
    (h1 := tmp_path / "h1").mkdir()
    (h1 / "summary.csv").write_text(to_csv(summary("small", [8.0, 32.0, None])))
    run = {"datasets": {"SST-2": {"origin": "published"}}}
    run |= {"conditions": ["length", "share"], "metrics": ["macro_f1"]}
    (h1 / "run.json").write_text(json.dumps(run))
    theirs = not_tested("ra_improves", "", model="small") | {"verdict": "fails", "headline": True}
    (h1 / "claims.csv").write_text(to_csv(pd.DataFrame([theirs])))


def test_scores_stand_beside_the_reference_only_under_the_same_conditions(folder):
    own = Results("h1", summary=summary("mine", [4, 8]))
    own.datasets = {"SST-2": {"origin": "published"}}
    (row,) = reference.beside(own, "h1").to_dict("records")
    assert row["length"] == 8
    for model in ("mine", "small (reference)"):
        assert (row[model], row[f"{model} low"], row[f"{model} high"]) == (8, 0, 99)
    assert reference.beside(own, "h2").empty

    own.datasets = {"SST-2": {"origin": "user"}}
    assert reference.beside(own, "h1").empty


def test_a_card_marks_the_reference_verdicts(folder):
    def card(key):
        return cards.card(completed(pd.DataFrame([not_tested(key, "Chapter not run.")])))

    assert "Reference run: 1 fails for small" in card("ra_improves")
    assert "Reference run" not in card("ra_above_chance") + card("voting_helps")


@pytest.mark.parametrize("key", CLAIMS)
def test_every_claim_has_a_kept_verdict_or_a_reason(key):
    rows = reference.claims(key)
    tested = rows.verdict != "not tested"
    assert len(rows)
    assert (rows.evidence[tested] != "").all()
    assert (rows.note[~tested] != "").all()


@pytest.mark.parametrize("chapter", sorted({claim["chapter"] for claim in CLAIMS.values()}))
def test_a_repeat_of_the_reference_run_finds_each_of_its_scores_beside_it(chapter):
    kept = read_csv(reference.FOLDER / chapter / "summary.csv")
    kept = kept[kept.model == "SmolLM2-135M"]
    run = json.loads((reference.FOLDER / chapter / "run.json").read_bytes())
    own = Results(chapter, summary=kept, datasets=run["datasets"])
    both = reference.beside(own, chapter)
    assert len(both) == kept.metric.isin(run["metrics"]).sum() > 0
    assert both["SmolLM2-135M"].equals(both["SmolLM2-135M (reference)"])


def test_a_notebooks_own_scores_find_the_reference(run_notebook):
    own = run_notebook("h1", saved_results=kept_runs("h1")[:1])
    both = reference.beside(own, "h1").dropna(subset="length")
    assert set(both.length) == {2, 8, 32}
    (model,) = own.models
    assert both[model].tolist() == pytest.approx(
        both["SmolLM2-135M (reference)"].tolist(), abs=1e-3
    )


def test_the_kept_rows_hold_no_text_and_no_path():
    for folder in KEPT.glob("*/results/*"):
        results = read_results(folder)
        texts = results.items.filter(regex="^(input|question|answers|gold_answers)$|prompt$")
        assert (texts == "").all(axis=None) and "input" in texts
        assert not results.items.gold.str.contains(r"\[(?!X\])").any()
        assert results.parameters["data_dir"] is results.parameters["out_dir"] is None
    assert 0 < sum(file.stat().st_size for file in KEPT.rglob("*.parquet")) < 10 * 2**20


def test_todays_tests_give_the_kept_verdicts_from_the_kept_rows(run_notebook):
    found = run_notebook("h1", saved_results=kept_runs("h1")).claims
    kept = read_claims(reference.FOLDER / "h1" / "claims.csv")
    for column in ("key", "model", "method", "verdict", "evidence"):
        assert found[column].tolist() == kept[column].tolist()


def test_the_kept_patches_make_a_page_with_no_prompts(run_notebook):
    claims = run_notebook("mechanism", saved_results=kept_runs("mechanism")).claims
    assert claims.measured[claims.headline].iloc[0] == pytest.approx(23.8, abs=0.1)
