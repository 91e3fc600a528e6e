import pandas as pd
from bs4 import BeautifulSoup

from icl_utils.report.claims import not_tested
from icl_utils.report.scorecard import Page, scorecard
from icl_utils.results import Results
from icl_utils.results.record import COLUMNS


def test_where_methods_disagree_the_papers_comes_first():
    row = not_tested("linear_beats_icl", "", model="m") | {"headline": True}
    ours, theirs = {"method": "ours", "verdict": "holds"}, {"method": "raw", "verdict": "fails"}
    claims = pd.DataFrame([row | ours, row | theirs], columns=COLUMNS)
    results = Results("h2", claims=claims, models={"m": {}})
    page = BeautifulSoup(scorecard([Page("h2", "H2", results)]), "html.parser")
    signs = page.select_one("td.icl-model").get_text()
    assert signs.index("fails") < signs.index("holds")
    assert "fails by the paper's method, but holds with ours" in page.get_text()


def test_models_on_which_the_methods_disagree_alike_share_a_sentence():
    found = {"a": "fails", "b": "holds", "c": "fails", "d": "inconclusive"}
    rows = [
        not_tested("ra_improves", "", model=model)
        | {"headline": True, "method": method, "verdict": verdict}
        for model, raw in found.items()
        for method, verdict in (("raw", raw), ("calibrated", "holds"))
    ]
    claims = pd.DataFrame(rows, columns=COLUMNS)
    results = Results("h1", claims=claims, models={model: {} for model in found})
    page = BeautifulSoup(scorecard([Page("h1", "H1", results)]), "html.parser")
    (line,) = page.select("#disagreements + ul li")
    assert line.get_text().endswith(
        ". For a and c, this fails by the paper's method, but holds after calibration. "
        "For d, this is inconclusive by the paper's method, but holds after calibration."
    )
