import pandas as pd
from bs4 import BeautifulSoup

from icl_utils.report.claims import not_tested
from icl_utils.report.scorecard import Page, scorecard
from icl_utils.results import Results
from icl_utils.results.record import completed


def front(raw_verdicts, p=0.001):
    rows = [
        not_tested("ra_improves", "", model=model)
        | {"headline": method != "raw", "method": method, "verdict": verdict, "p": p}
        for model, raw in raw_verdicts.items()
        for method, verdict in (("raw", raw), ("calibrated", "holds"))
    ]
    models = {model: {} for model in raw_verdicts}
    results = Results("h1", claims=completed(pd.DataFrame(rows)), models=models)
    return BeautifulSoup(scorecard([Page("h1", "H1", results)]), "html.parser")


def test_the_primary_method_gives_the_sign_and_a_switch_the_papers():
    page = front({"m": "fails"})
    assert "holds*" in page.select_one("td .icl-primary").get_text()
    assert "fails" in page.select_one("td .icl-paper").get_text()
    assert page.select_one("#icl-paper")


def test_the_page_counts_its_tests_and_those_that_survive_their_number():
    said = front(dict.fromkeys("abc", "holds"), p=0.03).get_text()
    assert "makes 3 tests" in said and "decides 3." in said and "keeps none" in said


def test_models_on_which_the_methods_disagree_alike_share_a_sentence():
    page = front({"a": "fails", "b": "holds", "c": "fails", "d": "inconclusive"})
    (line,) = page.select("#disagreements + ul li")
    assert line.get_text().endswith(
        ". For a and c: fails by the paper's method, holds by “calibrated”. "
        "For d: inconclusive by the paper's method, holds by “calibrated”."
    )
