"""Graph and example files, as people save them."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

from icl_utils.errors import UserError
from icl_utils.kbqa import Conventions, open_kb
from icl_utils.kbqa.method.examples import read_questions, with_gold_answers

FACTS = "Café Noir|directed by|Zoë\nCafé Noir|code|007\nNA|directed by|Zoë\n"
TURTLE = '<urn:x:a> <urn:x:title> "Café" ; <urn:x:by> <urn:x:b> .\n'


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    return write


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.txt", FACTS),
        ("G.TSV.GZ", gzip.compress(FACTS.replace("|", "\t").encode())),
        ("g.txt", FACTS.replace("\n", "\r\n").encode("utf-16")),
        ("g.txt", FACTS.encode("windows-1252")),
        ("g.txt", FACTS.replace("é ", "e\u0301\xa0")),
        (
            "g.csv",
            "subject,relation,object,remarks\n" + FACTS.replace("|", ",").replace("\n", ",x\n"),
        ),
        ("g.txt", "# my films\n\n" + FACTS.replace("|", " | ")),
        ("g.csv", "sep=;\nMy films;;\n;;\n Subject ;RELATION;Object\n" + FACTS.replace("|", ";")),
        (
            "g.csv",
            'head,tail,relation\n"Café Noir",Zoë,directed by\n'
            "Café Noir,007,code\nNA,Zoë,directed by",
        ),
    ],
    ids=range(9),
)
def test_tables(save, name, content):
    kb = open_kb(save(name, content))
    assert kb.relations == ["code", "directed by"]
    assert kb.execute("(JOIN [directed by] [Zoë])") == {"Café Noir", "NA"}
    assert kb.execute(str(kb.bind("(JOIN (R code) cafe noir)")[0])) == {"007"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.ttl", TURTLE),
        ("g.TTL.gz", gzip.compress(TURTLE.encode())),
        ("g.ttl", TURTLE.encode("utf-8-sig")),
        ("g.ttl", TURTLE.encode("utf-16")),
    ],
    ids=range(4),
)
def test_turtle(save, name, content):
    assert open_kb(save(name, content)).execute("(JOIN (R by) [Café])") == {"b"}


def test_a_graph_with_no_names_is_searched_by_id(save):
    kb = open_kb(save("g.nt", "<urn:x:New_York> <urn:x:in> <urn:x:USA> .\n"))
    assert (
        kb.execute("(JOIN (R in) [New York])")
        == kb.execute(kb.bind("(JOIN in new york)")[0])
        == {"USA"}
    )


def test_conventions_can_be_given(save):
    path = save("g.ttl", '<urn:x:a> <urn:x:called> "A" ; <urn:x:kind> <urn:x:Cat> .')
    settings = {"namespace": "urn:x:", "name": "urn:x:called", "type": "urn:x:kind"}
    for given in (settings, Conventions(**settings)):
        assert open_kb(path, conventions=given).execute("(AND Cat [A])", "never") == {"a"}
    for wrong in ("wikidata", {"label": "urn:x:"}, {"name": "a> <b"}):
        with pytest.raises(UserError, match="conventions"):
            open_kb(path, conventions=wrong)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.txt", "\n", "g.txt is empty"),
        ("g.nt", "", "g.nt has no facts"),
        ("g.txt", "a|b|c\n\na|b\n", "g.txt, row 3"),
        ("g.csv", "a,b,c\nParis, Texas,year,1984\n", "row 2.*quotation marks"),
        ("g.ttl", TURTLE + "<urn:x:a> oops .", "g.ttl is not valid Turtle.*line 2"),
        ("g.nt.gz", gzip.compress(TURTLE.encode())[:-9], "damaged"),
    ],
    ids=range(6),
)
def test_bad_graphs(save, name, content, message):
    with pytest.raises(UserError, match=message):
        open_kb(save(name, content))


def test_the_index_is_reused_until_the_file_changes(save, tmp_path, cache):
    path = save("g.txt", "a|r|b\n")
    first = open_kb(path).folder
    (first / "mark").touch()
    assert (open_kb(path).folder / "mark").exists() and first.is_relative_to(cache)
    path.write_text("a|r|c\n")
    assert open_kb(path).execute("(JOIN (R r) [a])") == {"c"}
    assert not first.exists() and list(tmp_path.iterdir()) == [path]


def test_several_files_make_one_graph(save):
    kb = open_kb([save("a.txt", "a|r|b\n"), save("b.tsv", "b\ts\tc\n")])
    assert kb.execute("(JOIN (R s) (JOIN (R r) [a]))") == {"c"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "e.csv",
            "My examples;\n Question ;Logical Form\nwho made 007;(JOIN (R directed_by) [007])",
        ),
        ("e.jsonl", '{"question": "who made 007", "logical_form": "movie_to_director([007])"}\n'),
    ],
)
def test_examples(save, films, name, content):
    (question,), _ = read_questions(save(name, content), films)
    assert (question.text, films.execute(question.form)) == ("who made 007", {"Ivo Kern"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,answers,Answer\nq,a,b\n", "2 columns called 'answers'"),
        ("question,query\nq,(JOIN r x)\n", "'logical_form'"),
        ("question,logical_form\nq,(JOIN directed_by x)\nr,\n", "row 3: give both"),
        ("question,logical_form\nq,(JOIN directed_by\n", "row 2: Malformed"),
        ("question,logical_form\nq,(JOIN directed x)\n", "no relation 'directed'.*directed_by"),
    ],
)
def test_bad_examples(save, films, content, message):
    with pytest.raises(UserError, match=message):
        read_questions(save("e.csv", content), films)


def test_gold_answers_may_be_given_by_name(save):
    kb = open_kb(Path(__file__).with_name("ships.ttl"))
    rows = (
        "question,logical_form,answers\nq,(JOIN builtBy north),Gull|Auk\nr,(JOIN builtBy north),\n"
    )
    questions, _ = read_questions(save("e.csv", rows), kb)
    assert [with_gold_answers(q, kb).answers for q in questions] == [
        ({"gull", "auk"},),
        ({"gull", "tern"},),
    ]


def test_a_stray_quotation_mark_loses_no_fact(save):
    kb = open_kb(save("g.txt", 'A|tagline|"A comedy of\nB|size|3\nC|size|4\nD|size|12"\n'))
    assert kb.execute("(JOIN (R size) [B])") == {"3"}
    assert kb.execute("(JOIN (R size) [D])") == {'12"'}


def test_a_table_is_read_in_batches(save, monkeypatch):
    monkeypatch.setattr("icl_utils.kbqa.graph.files._BATCH", 2)
    kb = open_kb(save("g.txt", "a|n|95\nb|n|1.2e3\nc|n|unknown\nd|n|1,500\ne|n|95\n"))
    assert kb.execute("(ARGMAX (gt n 0) n)") == {"b"} and kb.execute("(JOIN n 95)") == {"a", "e"}
    assert "row 4: the object" in kb.notices[0] and "1,500" not in kb.notices[0]


@pytest.mark.parametrize(
    "cell",
    ["1994|007", " 1994 | 007", '["1994", "007"]', "['1994', '007']", "1994; 007", "1994, 007"],
)
def test_answers_are_listed_in_any_usual_way(save, films, cell):
    table = pd.DataFrame({"question": ["q"], "answers": [cell]}).to_csv(index=False)
    assert read_questions(save("e.csv", table), films)[0][0].answers == ({"1994", "007"},)
