"""Logical forms from questions and answers alone."""

from pathlib import Path

import pytest

from icl_utils.kbqa import load_benchmark, open_kb
from icl_utils.kbqa.method.examples import read_questions, with_forms

HERE = Path(__file__).parent


def found(kb, *pairs):
    return with_forms(read_questions(pairs, kb)[0], kb, "Examples")


@pytest.mark.parametrize(
    ("question", "answers", "form"),
    [
        ("who wrote Salt Road?", "ida marsh", "(JOIN (R author) b1)"),
        ("who wrote Low Tide?", ["Ida Marsh", "p2"], "(JOIN (R author) [Low Tide])"),
        (
            "what else is by the author of Salt Road",
            "Low Tide",
            "(JOIN author (JOIN (R author) b1))",
        ),
        ("poetry by Ida Marsh", "Low Tide", "(AND (JOIN P3 g2) (JOIN author p1))"),
        ("how many books has Ben Roe", 2, "(COUNT (JOIN author p2))"),
        ("who wrote Salt Road?", "Nobody", "None"),
    ],
)
def test_the_simplest_form_is_found(graphs, question, answers, form):
    assert str(found(graphs["library"], (question, answers)).questions[0].form) == form


def test_values_are_matched_as_numbers(graphs):
    (question,) = found(graphs["ships"], ("how long is Auk", "120.00")).questions
    assert graphs["ships"].execute(question.form) == {"120"}


@pytest.fixture(scope="module")
def family(tmp_path_factory):
    (file := tmp_path_factory.mktemp("family") / "g.txt").write_text(
        "Ann|r1|Bob\nAnn|r2|Peru\nBob|r2|Peru\nCy|r1|Di\nCy|r2|Chad\nDi|r2|Laos\n"
        "Ed|r3|Oslo\nEd|r4|Oslo\n"
    )
    return open_kb(file)


def test_like_examples_settle_a_coincidence(family):
    pairs = [("where is Ann's spouse from", "Peru"), ("where is Cy's spouse from", "Laos")]
    assert str(found(family, pairs[0]).questions[0].form) == "(JOIN (R r2) [Ann])"
    assert str(found(family, *pairs).questions[0].form) == "(JOIN (R r2) (JOIN (R r1) [Ann]))"


def test_examples_with_no_form_or_several_are_reported(family):
    examples = found(family, ("where was Ed born", "Oslo"), ("where is Di from", "Mars"))
    none, several = examples.notices
    assert "no logical form" in none and "row 2" in none and "row 1" in several
    assert examples.table().note.tolist() == [
        "as good: (JOIN (R r4) [Ed])",
        "no form returns these answers",
    ]


def test_a_fact_that_is_stored_both_ways_is_one_relation(tmp_path):
    facts = (f"{who}|works_in|Sales\nSales|staff|{who}\n" for who in ("Ann", "Bob"))
    (file := tmp_path / "g.txt").write_text("".join(facts))
    examples = found(
        open_kb(file), ("where does Ann work?", "Sales"), ("who is in Sales", "Ann|Bob")
    )
    forms = [str(question.form) for question in examples.questions]
    assert forms == ["(JOIN (R works_in) [Ann])", "(JOIN (R staff) [Sales])"]
    assert not examples.rivals


def test_a_path_does_not_pass_from_a_year_to_a_film_of_that_name(tmp_path):
    facts = "".join(f"F{n}|year|{1980 + n}\nF{n}|by|D{n}\n" for n in range(20))
    more = "1984|by|Rad\n1984|year|1956\nF4|remade_as|F99\nF99|by|Rad\nF99|year|2020\n"
    (file := tmp_path / "g.txt").write_text(facts + more)
    examples = found(open_kb(file), ("who is behind the new F4", "Rad"))
    assert str(examples.questions[0].form) == "(JOIN (R by) (JOIN (R remade_as) [F4]))"
    assert not examples.rivals


def test_answers_may_include_the_topic(family):
    assert found(family, ("who is from where Ann is", "Ann|Bob")).exclude_topic == "never"


def test_a_dataset_needs_no_forms_and_shows_no_test_question(tmp_path):
    (examples := tmp_path / "questions.csv").write_text(
        "question,answers\nwho built Auk,Chantier Métropole\nWho built Gull?,North Yard\n"
    )
    (questions := tmp_path / "test.csv").write_text(
        "question,answers\nwho built gull,North Yard\nwho sank Gull,Bo|Nobody\n"
    )
    files = {"kb": HERE / "ships.ttl", "examples": examples, "questions": questions}
    data = load_benchmark(files | {"timeout": 5})
    assert (data.name, data.known_as, data.kb.backend.timeout) == ("ships", None, 5)
    assert [question.text for question in data.pool.questions] == ["who built Auk"]
    assert [question.answers for question in data.test] == [({"north"},), ({"bo", "Nobody"},)]
    assert "Dropped from the examples" in data.notices[0] and "row 3" in data.notices[0]


def test_a_form_with_no_answer_is_skipped(tmp_path):
    (examples := tmp_path / "e.csv").write_text("question,logical_form\nq,(JOIN builtBy south)\n")
    (questions := tmp_path / "test.csv").write_text(
        "question,logical_form\na,(JOIN builtBy [North Yard])\nb,(JOIN builtBy oslo)\n"
    )
    data = load_benchmark({"kb": HERE / "ships.ttl", "examples": examples, "questions": questions})
    assert [q.answers for q in data.test] == [({"gull", "tern"},)] and "row 3" in data.notices[0]


def test_metaqa_as_its_mirror_has_it(tmp_path):
    (folder := tmp_path / "kbqa/metaqa/2-hop/vanilla").mkdir(parents=True)
    (folder.parents[1] / "kb.txt").write_text(2 * (HERE / "films.txt").read_text())
    (folder / "qa_train.txt").write_text(
        "who directed films with [Sam Reed]\tZoë Hart|Ivo Kern\n"
        "who directed films with [Lee Moss]\tan answer that the graph lacks\n"
    )
    (folder / "qa_test.txt").write_text("who directed films with [Lee Moss]\tZoë Hart\n")
    (folder.parent / "qa_test_qtype.txt").write_text("actor_to_movie_to_director\n")
    data = load_benchmark("metaqa-2hop", tmp_path)
    assert data.pool.questions[1].form == data.test[0].form and data.known_as == "MetaQA 2-hop"
