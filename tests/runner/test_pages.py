"""What a reader does with a report, in Chromium, on a chapter whose rows are known."""

import shutil
import struct
from xml.etree import ElementTree

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from playwright.sync_api import expect

from icl_utils.results import Results, prompts, write_results
from icl_utils.runner.book import build
from icl_utils.runner.project import packaged

HOSTILE = "</script><img src=x onerror=alert(1)> $x$ & 100%"
MODELS, LABELS = ["small", "large"], ["no", "yes"]
SHOWN = "".join(f"Text: example {n} {HOSTILE}\nLabel: no\n" for n in range(8))
CELLS = [
    new_markdown_cell("# Does noise hurt?\n\nA marmalade of words."),
    new_code_cell("from icl_utils.runner import Chapter"),
    new_code_cell("saved_results = []", metadata={"tags": ["parameters"]}),
    new_code_cell('chapter = Chapter("noise", globals())'),
    new_code_cell("@chapter.experiment\ndef noise(run, repeat):\n    raise AssertionError"),
    new_markdown_cell("## Scores"),
    new_code_cell(
        'scores = chapter.scores(by="setting", metric="accuracy")\n'
        'scores.plot("By setting").show()\n'
        'scores.show("Every score")\n'
        'chapter.claim("Noise hurts", scores["clean"] - scores["noisy"], above=0)\n'
        f"chapter.answer({'Yes. ' + HOSTILE!r})"
    ),
    new_markdown_cell("## Every item"),
    new_code_cell("chapter.save()"),
]


def rows():
    """Noise makes half of the raw answers wrong, and a third setting belongs to no claim."""
    for model in MODELS:
        for setting in ("clean", "noisy", "other"):
            for n in range(60):
                gold, wrong = LABELS[n % 2], setting == "noisy" and n % 4 < 2
                yield {
                    **{"model": model, "dataset": "pets", "setting": setting, "item": n},
                    **{"repeat": n // 12, "demonstration": n // 12, "input": f"{n} {HOSTILE}"},
                    **{"gold": gold, "prediction": LABELS[(n + wrong) % 2], "scores": [-2.5, -1]},
                    "calibrated": LABELS[(n + (setting == "clean" and n % 4 < 2)) % 2],
                    "status": "invalid" if (setting, n) == ("other", 7) else "ok",
                    "prompt": f"{SHOWN}Text: {setting} {n}\nLabel:",
                }


@pytest.fixture(scope="module")
def out(tmp_path_factory, program):
    program("chromium", "chromium-browser", "google-chrome")
    project = tmp_path_factory.mktemp("project")
    shutil.copy(packaged() / "_config.yml", project)
    shutil.copytree(packaged() / "book/_static", project / "book/_static")
    front = "# Front\n\n```{raw} html\n:file: _scorecard.html\n```\n"
    (project / "book/index.md").write_text(front)
    toc = "format: jb-book\nroot: index\nchapters:\n- glob: chapters/*\n"
    (project / "book/_toc.yml").write_text(toc)
    (project / "notebooks").mkdir()
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
    nbformat.write(new_notebook(cells=CELLS, metadata=kernel), project / "notebooks/noise.ipynb")
    results = Results("noise", models={model: {} for model in MODELS})
    results.datasets = {"pets": {"origin": "user", "counts": {label: [4, 30] for label in LABELS}}}
    results.runs = [{"parameters": {}, "preset": "quick", "started": "2026-01-01"}]
    results.items = prompts.stored(pd.DataFrame(rows()), results.prompts)
    write_results(results, out := project / "out")
    assert build(project, [out], out, out / "figures")[1] == {}
    return out


@pytest.fixture(scope="module")
def page(out, visit):
    return visit(out / "html/chapters/noise.html")


def saved(page, caption, label):
    with page.expect_download() as started:
        page.locator(".icl-caption", has_text=caption).get_by_text(label, exact=True).click()
    return started.value.suggested_filename, started.value.path()


def test_a_figure_downloads_whole_and_on_white(page):
    name, path = saved(page, "Figure 1. By setting", "SVG")
    assert name == "noise_small-large_pets_by-setting_figure-1.svg"
    svg = ElementTree.parse(path).getroot()
    words = ["".join(text.itertext()) for text in svg.iter("{http://www.w3.org/2000/svg}text")]
    assert {"small · pets", "large · pets"} <= set(words)
    assert any(w.startswith("By setting") and "Calibration is our addition" in w for w in words)
    assert words.count("calibrated") == 1  # one legend for both panels
    assert "fill: rgb(255, 255, 255); fill-opacity: 1" in svg[0].get("style")
    picture = saved(page, "Figure 1.", "PNG")[1].read_bytes()
    assert struct.unpack(">I", picture[16:20]) == (3 * int(svg.get("width")),)


def test_build_writes_each_figure_as_files(out):
    starts = {path.suffix: path.read_bytes()[:4] for path in (out / "figures").glob("[!.]*")}
    assert starts == {".svg": b"<svg", ".png": b"\x89PNG", ".pdf": b"%PDF"}


def test_a_table_downloads_as_numbers_and_as_latex(page):
    name, path = saved(page, "Table 1. Every score", "CSV")
    assert name == "noise_small-large_pets_every-score.csv"
    raw = pd.read_csv(path).query("method == 'raw' and model == 'small'").set_index("setting")
    assert raw.value["noisy"] == 50 and raw.low["noisy"] < 50 < raw.high["noisy"]
    assert "small & raw & noisy & 50.0 {[}" in saved(page, "Table 1.", "LaTeX")[1].read_text()


def test_items_are_filtered_and_open_on_their_exact_prompt(page):
    count = page.locator(".dt-info")
    expect(count).to_contain_text("of 360 items")
    page.select_option("[name=status]", "invalid")
    expect(count).to_contain_text("of 2 items")
    for name, value in {"status": "", "model": "large", "setting": "noisy"}.items():
        page.select_option(f"[name={name}]", value)
    page.select_option("[name='right or wrong']", "wrong")
    expect(count).to_contain_text("of 30 items")
    page.locator(".icl-item").nth(2).press("Enter")
    assert page.text_content(".icl-opened .icl-prompt") == f"{SHOWN}Text: noisy 4\nLabel:"
    assert "yes: -1\nno: -2.5" in page.inner_text(".icl-opened")
    assert page.locator(".icl img, .icl mjx-container").count() == 0
    page.locator(".icl-claim .icl-rows").first.click()
    expect(count).to_contain_text("of 120 items")


def test_the_page_links_to_every_item(out, page):
    address = page.get_by_text("items.zip", exact=True).get_attribute("href")
    assert len(pd.read_csv(out / "html/chapters" / address)) == 360


def test_the_front_page_answers_and_leads_to_each_verdicts_figure_and_rows(out, visit):
    front = visit(out / "html/index.html")
    assert front.inner_text(".icl-question p") == f"Yes. {HOSTILE}"
    link = front.locator(".icl-model a:has(.icl-holds)").first
    assert link.get_attribute("href") == "chapters/noise.html?model=small#figure-1"
    front.locator(".icl-rows").last.click()
    expect(front.locator(".dt-info")).to_contain_text("of 120 items", timeout=60_000)
    assert front.input_value("[name=model]") == "large"


def test_a_link_chooses_a_model_and_marks_its_rows(out, visit):
    page = visit(out / "html/chapters/noise.html", query="?model=large#figure-1")
    expect(page.locator(".icl-panel:visible .gtitle")).to_have_text(["large · pets"])
    marked = page.locator(".icl-chosen").all_text_contents()
    assert marked and all("large" in row for row in marked)
    page.select_option(".icl-choice select", "")
    expect(page.locator(".icl-panel:visible .gtitle")).to_have_count(2)


def test_on_a_phone_a_swipe_on_a_figure_scrolls(out, visit):
    phone = visit(out / "html/chapters/noise.html", width=390)
    phone.add_style_tag(content="html { scroll-behavior: auto !important }")
    phone.locator(".icl-panel").first.scroll_into_view_if_needed()
    plot = phone.locator(".icl-panel .nsewdrag").first
    plot.scroll_into_view_if_needed()
    box, before = plot.bounding_box(), phone.evaluate("scrollY")
    touches = phone.context.new_cdp_session(phone)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] - 20
    for step in range(8):
        event = {"type": "touchMove" if step else "touchStart"}
        touches.send(
            "Input.dispatchTouchEvent", event | {"touchPoints": [{"x": x, "y": y - 25 * step}]}
        )
    touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.wait_for_function(f"scrollY > {before} + 100")


def test_on_a_phone_the_drawer_closes_on_the_section_that_was_chosen(out, visit):
    phone = visit(out / "html/chapters/noise.html", width=390)
    phone.add_style_tag(content="html { scroll-behavior: auto !important }")
    phone.locator(".secondary-toggle:visible").click()
    phone.locator("dialog[open]").get_by_text("Every item").click()
    expect(phone.locator("dialog[open]")).to_have_count(0)
    expect(phone.locator("h2", has_text="Every item")).to_be_in_viewport()


def test_search_quotes_the_page_from_disk(out, visit):
    found = visit(out / "html/search.html", query="?q=marmalade")
    expect(found.locator("p.context")).to_contain_text("A marmalade of words.", timeout=60_000)
