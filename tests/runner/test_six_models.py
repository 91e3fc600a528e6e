"""The reference run's report in Chromium, as a reader who compares models meets it."""

import shutil

import pytest
from playwright.sync_api import expect

from icl_utils.report import reference
from icl_utils.results.spreadsheets import read_claims
from icl_utils.runner.book import build
from icl_utils.runner.project import packaged
from scripts.keep_reference import KEPT

# H1 has all six models. One is enough for the other chapters' links, and far quicker.
PARTS = ["*/results/h1", "pythia-70m/results/h2", "pythia-70m/results/longiclbench"]
SCREENS = [(1280, "light"), (390, "dark"), (1280, "dark"), (390, "light")]
VERDICTS = read_claims(reference.FOLDER / "h1" / "claims.csv").query("headline")
MODELS = sorted(folder.name for folder in KEPT.iterdir())


@pytest.fixture(scope="module")
def html(tmp_path_factory):
    root = tmp_path_factory.mktemp("six")
    for folder in (folder for part in PARTS for folder in KEPT.glob(part)):
        shutil.copytree(folder, root / folder.relative_to(KEPT))
    order = ["SmolLM2-135M", "SmolLM2-135M-Instruct", "SmolLM2-360M", "SmolLM2-1.7B"]
    sources = [root / model for model in (*order, "pythia-70m", "pythia-410m")]
    assert build(packaged(), sources, root / "out")[1] == {}
    return root / "out" / "html"


@pytest.fixture
def visit(visit):
    """These pages are large, so none stays open beside the next."""
    pages = []
    yield lambda *where, **how: pages.append(visit(*where, **how)) or pages[-1]
    for page in pages:
        page.close()


def is_dark(page):
    colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
    return int(colour.removeprefix("rgb(").partition(",")[0]) < 128


@pytest.mark.parametrize(("width", "scheme"), SCREENS)
def test_each_model_has_one_sign_under_its_own_name(html, visit, width, scheme):
    front = visit(html / "index.html", width, scheme=scheme)
    assert is_dark(front) == (scheme == "dark")
    assert front.evaluate("document.documentElement.scrollWidth") <= width
    picture = front.locator(".icl-front > .icl-picture")
    assert picture.locator("svg.icl-main:visible").count() == 3
    claim = VERDICTS[VERDICTS.key == "ra_above_chance"]
    assert sorted(claim.model) == MODELS
    row = picture.locator("tr", has=front.locator(f'td[title="{claim.claim.iloc[0]}"]'))
    for model, verdict in zip(claim.model, claim.verdict, strict=True):
        cell = row.locator(f'[data-model="{model}"]')
        expect(cell.locator(".icl-verdict:visible")).to_contain_text([verdict])
        if width < 500:
            assert cell.evaluate("c => getComputedStyle(c, '::before').content") == f'"{model}"'
        else:
            head = picture.locator("thead").get_by_text(model, exact=True).bounding_box()
            assert head["x"] == pytest.approx(cell.bounding_box()["x"], abs=1)
    cells, signs = (picture.locator(f"[data-model]{s}") for s in ("", " .icl-verdict:visible"))
    ours = signs.all_text_contents()
    front.check("#icl-paper")
    assert cells.count() == len(ours) == signs.count() and signs.all_text_contents() != ours


@pytest.mark.parametrize(("width", "scheme"), SCREENS[:2])
def test_a_chapter_opens_light_and_shows_the_model_that_is_chosen(html, visit, width, scheme):
    page = visit(html / "chapters/h1.html", width, scheme=scheme)
    drawn = page.locator(".icl-panel .main-svg:first-child")
    assert drawn.count() <= 12 < page.locator(".icl-panel").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.select_option("[data-of=model]", "pythia-410m")
    page.select_option("[data-of=dataset]", "CR")
    shown = page.locator(".icl-panel:visible")
    own = shown.evaluate_all("panels => panels.map(panel => iclFigure(panel).layout.meta)")
    assert {about["model"] for about in own if "model" in about} == {"pythia-410m"}
    assert {about["dataset"] for about in own} == {"CR", "the mean of SST-2, CR"}
    shown.first.scroll_into_view_if_needed()
    expect(shown.first.locator(".gtitle")).to_contain_text("pythia-410m", timeout=60_000)
    page.locator(".icl-item").first.click()
    expect(page.locator(".icl-opened")).to_be_visible(timeout=60_000)


@pytest.mark.parametrize(
    ("claim", "caption"), [("linear_beats_icl", "over mappings"), ("grouping_hurts", "variant")]
)
def test_a_verdict_leads_to_its_own_figure(html, visit, claim, caption):
    front = visit(html / "index.html")
    wording = reference.claims(claim).claim.iloc[0]
    row = front.locator(".icl-front > .icl-picture tr", has=front.locator(f'td[title="{wording}"]'))
    row.locator('[data-model="pythia-70m"] a:visible').first.click()
    expect(target := front.locator(":target")).to_be_in_viewport(timeout=60_000)
    assert "model=pythia-70m" in front.url and caption in target.locator("..").text_content()


def test_any_two_models_are_compared_and_none_with_itself(html):
    page = (html / "chapters/h1.html").read_text()
    assert "pythia-410m − SmolLM2-135M" in page and "(reference)" not in page
