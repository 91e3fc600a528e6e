import json

import pandas as pd
import pytest

from icl_utils.report import markup, reference
from icl_utils.report.claims import CLAIMS, not_tested
from icl_utils.report.results import Results, read_claims, read_csv, to_csv


def summary(model, lengths):
    rows = {"model": model, "dataset": "SST-2", "length": lengths, "share": None}
    return pd.DataFrame(rows | {"metric": "macro_f1", "value": lengths, "low": 0, "high": 99})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "FOLDER", tmp_path)
    (h1 := tmp_path / "h1").mkdir()
    (h1 / "summary.csv").write_text(to_csv(summary("small", [8.0, 32.0, None])))
    (h1 / "run.json").write_text(json.dumps({"datasets": {"SST-2": {"origin": "published"}}}))
    theirs = not_tested("ra_improves", "", model="small") | {"verdict": "fails"}
    (h1 / "claims.csv").write_text(to_csv(pd.DataFrame([theirs])))


def test_scores_stand_beside_the_reference_only_under_the_same_conditions(folder):
    own = Results("h1", summary=summary("mine", [4, 8]))
    own.datasets = {"SST-2": {"origin": "published"}}
    (row,) = reference.beside(own, "h1").to_dict("records")
    assert row["length"] == 8
    assert row["mine"] == row["small (reference)"] == "8.0 [0.0, 99.0]"
    assert reference.beside(own, "h2").empty

    own.datasets = {"SST-2": {"origin": "user"}}
    assert reference.beside(own, "h1").empty


def test_a_card_marks_the_reference_verdicts(folder):
    def card(key):
        return markup.claim_card(pd.DataFrame([not_tested(key, "Chapter not run.")]))

    assert "Reference run: 1 fails for small" in card("ra_improves")
    assert "Reference run" not in card("ra_above_chance") + card("voting_helps")


def test_the_kept_tables_open_and_cover_their_chapters_claims():
    chapters = list(reference.FOLDER.iterdir())
    assert chapters
    for chapter in chapters:
        claims = read_claims(chapter / "claims.csv")
        assert set(claims.key) == {k for k, c in CLAIMS.items() if c["chapter"] == chapter.name}
        assert (claims[claims.verdict == "not tested"].note != "").all()
        assert read_csv(chapter / "summary.csv").value.notna().any()
