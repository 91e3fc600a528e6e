"""The commands inside a folder of the user's own: nothing of theirs is lost or published."""

import base64
import io
import json
import re
import shutil
import signal
import time
import zipfile
from pathlib import Path

import nbformat
import pandas as pd
import pyoxigraph as ox
import pytest

from icl_utils import load_dataset
from icl_utils.errors import UserError
from icl_utils.report import markup
from icl_utils.report.texts import Finder
from icl_utils.results import Results
from icl_utils.runner import Chapter
from icl_utils.runner.cli import main
from icl_utils.runner.project import packaged
from icl_utils.written import RECORD, files_in

SAMPLE = packaged() / "icl_utils/kbqa/sample"
MINE = [
    *("results/compare/analysis.xlsx", "notebooks/mine.ipynb", ".build/notes.txt", ".lock"),
    *(
        "html/CNAME",
        "html/.git/HEAD",
        "html/_static/logo.svg",
        "html/chapters/appendix.html",
        "store/x",
        "texts/a.txt",
    ),
]


def everything_in(folder):
    """Every byte, also of archives, Parquet files and the downloads inside a page."""
    found = []
    for path in files_in(folder).values():
        found.append(content := path.read_bytes())
        if path.suffix == ".parquet":
            found.append(pd.read_parquet(path).to_csv().encode())
        elif path.suffix == ".zip":
            found += map((archive := zipfile.ZipFile(io.BytesIO(content))).read, archive.namelist())
        elif path.suffix in (".html", ".ipynb"):
            found += map(base64.b64decode, re.findall(rb"text/csv;base64,([\w+/=]+)", content))
    return b"\n".join(found).decode(errors="replace").casefold()


@pytest.fixture(scope="module")
def model(tiny):
    return tiny(max_position_embeddings=8192)


@pytest.fixture(scope="module")
def home(model, icl_book, tmp_path_factory):
    """`run --out .` among the user's files, on texts that all hold "zqx"."""
    home = tmp_path_factory.mktemp("home")
    for name in MINE:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(name)
    texts = [f"zqx{n}" + ' wrote <b>"café_au_lait"</b>, and more' * (n % 3) for n in range(120)]
    pd.DataFrame({"text": texts, "label": ["up", "down"] * 60}).to_csv(home / "t.csv", index=False)
    chapters = ["compare", "h1", "h2", "h3", "longiclbench"]
    options = ["--preset", "smoke", "-p", "models", model, "-p", "datasets", "t.csv", "--out", "."]
    icl_book("run", *chapters, *options, cwd=home)
    return home


def test_private_texts_are_shown_at_home_and_not_published(home, visit, tmp_path):
    assert "zqx" not in everything_in(home / "html")
    for chapter in ("compare", "h1", "longiclbench"):
        page = visit(home / f"html/chapters/{chapter}.html")
        page.wait_for_selector("tr.icl-item:has-text('zqx')")
        assert "zqx" in page.inner_text(".icl-prompt >> nth=0")
        assert "were left out" not in page.inner_text("article")
    link = page.get_attribute("a[href$='items.parquet']", "href")
    assert pd.read_parquet(home / "html/chapters" / link).input.str.contains("zqx").all()

    shutil.copytree(home / "html", tmp_path / "html")
    (tmp_path / "texts").mkdir()
    (tmp_path / "texts/compare.js").write_text('iclShowTexts("another build", ["wrong"]);')
    page = visit(tmp_path / "html/chapters/compare.html")
    page.wait_for_selector("tr.icl-item")
    shown = page.inner_text("article")
    assert "were left out" in shown and "Set-ups and baselines on" in shown
    assert shown.count("Confusion matrix of") == 1


def test_a_rebuild_keeps_the_users_files_and_texts_go_in_only_when_asked(home, icl_book):
    for chapter in ("h1", "h2", "h3", "longiclbench"):
        shutil.rmtree(home / "results" / chapter)
        (home / f"notebooks/{chapter}.ipynb").unlink()
    icl_book("build", "--out", ".", "--with-texts", cwd=home)
    assert "zqx" in (home / "html/chapters/compare.html").read_text()
    # As a release left it: with its texts, and no record of what it wrote.
    (home / "html" / RECORD).unlink()
    icl_book("build", "--out", ".", cwd=home)
    assert "zqx" not in everything_in(home / "html")
    assert list(home.glob("earlier/*/html/chapters/compare.html"))
    assert [(home / name).read_text() for name in MINE] == MINE


@pytest.mark.parametrize(
    "name",
    ["notebooks/compare.ipynb", "results/compare/summary.csv", "html/index.html", "sizes.json"],
)
@pytest.mark.parametrize("edited", [True, False])
def test_a_file_in_the_way_is_refused_before_any_work(home, name, edited, tmp_path, capsys):
    if edited:
        shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = {name: path.read_bytes() for name, path in files_in(tmp_path).items()}
    assert main(["run", "compare", "--minutes", "1", "--out", str(tmp_path)]) == 1
    printed = capsys.readouterr()
    assert f"{name} " in printed.err and not printed.out
    assert all((tmp_path / name).read_bytes() == content for name, content in before.items())


def test_a_released_folder_is_run_into_and_nothing_in_it_is_lost(run_notebook, scripted, tmp_path):
    shutil.copytree(packaged() / "tests/release/882058a/saved", tmp_path, dirs_exist_ok=True)
    (summary := tmp_path / "results/h1/summary.csv").write_text(
        edited := summary.read_text() + "\n"
    )
    run_notebook("h1", scripted(), datasets=["sample-reviews"], altered_labels="paper", repeats=1)
    assert edited in [
        path.read_text() for path in tmp_path.glob("earlier/*/results/h1/summary.csv")
    ]


def test_no_credential_reaches_a_file_or_a_log(
    model, sparql_server, icl_book, tmp_path, monkeypatch
):
    books = [f"zqx{n}" for n in range(12)]
    for n, book in enumerate(books):
        facts = f'<urn:x:b{n}> <urn:x:by> <urn:x:zqxa{n}> ; rdfs:label "{book}" .'
        prefix = "@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> ."
        sparql_server.store.load(prefix + facts, ox.RdfFormat.TURTLE)
    rows = [f"who wrote {book},zqxa{n}" for n, book in enumerate(books)]
    (tmp_path / "q.csv").write_text("\n".join(["question,answers", *rows]))
    address = f"http://ann:sesameA@sesameB@{sparql_server.host}/sparql?apikey=sesameC"
    source = json.dumps({"kb": address, "examples": "q.csv"})
    run = ["run", "kb-binder", "--preset", "smoke", "-p", "models", model]
    printed = icl_book(*run, "-p", "datasets", source, "-p", "freebase", address, cwd=tmp_path)
    login = base64.b64encode(b"ann:sesameA@sesameB").decode()
    assert sparql_server.seen == {("/sparql?apikey=sesameC", f"Basic {login}")}
    assert "zqx" not in everything_in(tmp_path / "out/html")
    sparql_server.refuses = True
    printed += icl_book(*run, "-p", "datasets", source, cwd=tmp_path, status=1)
    printed += icl_book("run", "h1", "-p", "datasets", address, cwd=tmp_path, status=1)
    printed += icl_book("run", "h1", "-p", "repeats", address, cwd=tmp_path, status=1)
    ask = ["ask", "--examples", "q.csv", "why", "--kb", address]
    printed += icl_book(*ask, cwd=tmp_path, status=1)
    printed += icl_book(*ask, "--kb", "more.txt", cwd=tmp_path, status=1)
    assert (tmp_path / "out/notebooks/kb-binder.unfinished.ipynb").exists()
    written = everything_in(tmp_path) + printed.casefold()
    assert "sesame" not in written and login.casefold() not in written


def test_a_notebook_that_reads_a_file_publishes_none_of_it(icl_book, tmp_path):
    icl_book("init", ".", cwd=tmp_path)
    (tmp_path / "t.csv").write_text("zqx")
    cell = nbformat.v4.new_code_cell("print(open('t.csv').read())")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "notebooks/mine.ipynb")
    icl_book("run", "mine", cwd=tmp_path)
    assert "zqx" not in everything_in(tmp_path / "out/html")
    assert "zqx" in everything_in(tmp_path / "out/texts")


def test_an_edited_file_is_read_again(scripted, tmp_path):
    def save(word):
        (tmp_path / "t.csv").write_text(
            "text,label\n" + "".join(f"{word} {n},{n % 2}\n" for n in range(8))
        )

    def texts(run, repeat):
        yield [{"item": e.text, "gold": e.label, "prediction": e.label} for e in run.data.test]

    def other(run, repeat):
        yield from texts(run, repeat)

    save("old")
    given = {"models": [scripted()], "datasets": [str(tmp_path / "t.csv")], "out_dir": tmp_path}
    chapter = Chapter("mine", given)
    chapter.experiment(texts, repeats=1), chapter.experiment(other, repeats=1)
    save("new")
    chapter.experiment(texts, repeats=1)
    with pytest.raises(UserError, match="changed after `other` ran"):
        chapter.save()
    chapter.experiment(other, repeats=1)
    assert chapter.items.item.str.startswith("new").all()


def test_ask_resumes_after_it_is_terminated(model, command, icl_book, tmp_path):
    titles = sorted(
        {line.split("|")[0] for line in (SAMPLE / "books.txt").read_text().splitlines()}
    )
    questions = [f"so who {verb} {title}?" for verb in ("wrote", "published") for title in titles]
    Path(tmp_path, "q.txt").write_text("\n".join(questions))
    ask = ["ask", "--kb", SAMPLE / "books.txt", "--examples", SAMPLE / "questions.csv"]
    ask += ["--model", model, "--min-confidence", "0", "--questions", "q.txt", "--to", "a.csv"]
    process, partial = command(*ask, cwd=tmp_path), tmp_path / "a.csv.partial"
    while (
        not partial.exists()
        or partial.read_text().count("SELECT") + partial.read_text().count("guess") < 2
    ):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.01)
    process.send_signal(signal.SIGTERM)
    process.communicate()
    begun = partial.read_bytes()
    assert (tmp_path / "out/store/calls.sqlite").exists() and not (tmp_path / "a.csv").exists()
    icl_book(*ask, cwd=tmp_path)
    assert (tmp_path / "a.csv").read_bytes().startswith(begun) and not partial.exists()
    assert pd.read_csv(tmp_path / "a.csv").question.tolist() == questions


@pytest.mark.parametrize(
    "text", ["Zqx, Ann", "555-0101", "=a\nb", 'a "b"', "a sentence that is long"]
)
def test_a_table_with_any_private_text_is_recognised(text):
    items = pd.DataFrame({"model": "m", "dataset": "d", "input": [text]})
    finder = Finder(Results("c", items, datasets={"d": {"origin": "user"}}))
    assert finder.finds(markup.caption("Errors", pd.DataFrame({"x": ["other", text]})))
    assert not finder.finds(markup.caption("Scores", pd.DataFrame({"x": ["other", 1.5]})))


def test_a_first_row_that_may_be_a_text_is_in_no_notice(tmp_path):
    rows = ["zqx lost it,rare", *(f"a text {'x' * n},{'ab'[n % 2]}" for n in range(9))]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    assert "zqx" not in str(load_dataset(tmp_path / "t.csv").notices)
