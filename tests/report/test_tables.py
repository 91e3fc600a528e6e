import re
import subprocess

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from icl_utils.report import latex, markup
from icl_utils.report.claims import CLAIMS

TEXTS = [
    r"\input{/etc/x} & 5% $a_b^c$ #1 ~",
    '[first] *<a|b>* "q" --flag',
    "*é ñ ą 中文 😀 Ж τ_g −3",
    "two\n\nlines\tand a tab",
]
EVERY_CHARACTER = "".join(map(chr, range(0x2300)))


@pytest.mark.parametrize("in_a_paper", [False, True])
def test_latex_compiles_and_keeps_users_text(in_a_paper, program, tmp_path):
    cells = pd.DataFrame({"a_b": TEXTS * 15, "[n]": "1.5"})
    (tmp_path / "table.tex").write_text(latex.booktabs(cells, "100% & more"), "utf-8")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}The end"
    (tmp_path / "paper.tex").write_text(paper + r"\end{document}")
    name = "paper" if in_a_paper else "table"
    compiling = [program("pdflatex"), "-interaction=batchmode", "-halt-on-error", name]
    done = subprocess.run(compiling, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, (tmp_path / f"{name}.log").read_text(errors="replace")[-800:]
    reading = [program("pdftotext"), "-layout", f"{name}.pdf", "-"]
    printed = subprocess.run(reading, cwd=tmp_path, capture_output=True, text=True).stdout
    assert printed.count(r"\input{/etc/x} & 5% $a") == printed.count("[first] *<a|b>*") == 15
    assert "100% & more" in printed and "--flag" in printed and "[U+4E2D]" in printed
    assert ("The end" in printed) == in_a_paper


def test_no_character_stops_pdflatex(program, tmp_path):
    cells = pd.DataFrame({"text": re.findall("(?s).{1,32}", EVERY_CHARACTER)})
    (tmp_path / "table.tex").write_text(latex.booktabs(cells, "All"), "utf-8")
    compiling = [program("pdflatex"), "-draftmode", "-interaction=batchmode", "-halt-on-error"]
    done = subprocess.run([*compiling, "table"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, (tmp_path / "table.log").read_text(errors="replace")[-800:]


def test_html_keeps_users_text():
    texts = [*TEXTS[:2], TEXTS[3], "x" * 500]
    page = BeautifulSoup(markup.grid(pd.DataFrame({"<b>": texts})), "html.parser")
    assert [cell.text for cell in page.select("th, td")] == ["<b>", *texts]


def test_each_score_of_a_row_is_shown_with_its_own_interval():
    table = pd.DataFrame({"F1": [70, None], "F1 low": [39, None], "F1 high": [90, None], "n": 5})
    shown = markup.with_intervals(table, ".0f").astype(object).map(markup.worded)
    assert shown.to_dict("list") == {"F1": ["70 [39, 90]", "–"], "n": ["5", "5"]}


def test_no_heading_promises_an_interval_that_is_not_there():
    def heading(low):
        return markup.with_intervals(pd.DataFrame({"value": 5, "low": low, "high": low}), ".0f")

    assert list(heading([1, 1])) == ["value [95% interval]"]
    assert list(heading([1, None])) == ["value [95% interval, if any]"]
    assert list(heading([None, None])) == ["value"]


def test_every_published_claim_has_plain_words():
    glosses = [claim["gloss"] for claim in CLAIMS.values()]
    assert all(glosses) and not re.search(r"\b(RA|PA|L|EM|ICL)\b|τ", " ".join(glosses))
