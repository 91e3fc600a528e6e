"""`ask`, in Python and as a command, with a scripted model."""

import argparse
import io
import json
from pathlib import Path

import pandas as pd
import pytest

from icl_utils.errors import UserError
from icl_utils.kbqa import Answerer, ask, open_kb
from icl_utils.runner import ask as command

SHIPS, LIBRARY = (Path(__file__).with_name(name) for name in ("ships.ttl", "library.ttl"))
EXAMPLES = [
    ("who wrote Moth Season?", "Ben Roe"),
    ("what did Ben Roe write?", "Moth Season|Low Tide"),
]


@pytest.fixture
def lm(scripted):
    """Likes short wordings, whatever the question: the examples' words must do the rest."""
    return scripted(
        score=lambda text, options: [-len(o) / 9 * ("N/A" not in text) for o in options]
    )


def test_an_answer_comes_with_its_form_query_and_runners_up(lm):
    found = ask("who wrote salt road?", LIBRARY, EXAMPLES, lm)
    assert (found.answers, found.form) == (["Ida Marsh"], "(JOIN (R author) b1)")
    assert open_kb(LIBRARY).select(found.sparql)[0][0].value.endswith("/p1")
    assert ["Low Tide"] in [reading.answers for reading in found.runners_up]
    assert 1 >= found.confidence > found.runners_up[0].confidence > 0


def test_a_relation_is_asked_for_by_its_label(lm):
    assert ask("what genre is Salt Road?", LIBRARY, EXAMPLES, lambda: lm).answers == ["travel"]


def test_a_model_that_leans_to_the_examples_cannot_overrule_a_relations_name(scripted, tmp_path):
    facts = [f"{b}|author|{a}\n{b}|publisher|{a} Press\n" for b, a in ("AX", "BY", "CZ")]
    (graph := tmp_path / "g.txt").write_text("".join(facts))
    lm = scripted(score=lambda _, options: [-50.0 * ("publisher" in o) for o in options])
    found = Answerer(graph, [("who wrote [A]?", "X"), ("who wrote [B]?", "Y")], lm)
    found = found.answer("who published [C]?")
    assert (found.answers or found.runners_up[0].answers) == ["Z Press"]


@pytest.mark.parametrize("asked", ["the director of Elm", "Elm's director"])
def test_the_first_step_that_a_question_names_is_not_skipped(scripted, tmp_path, asked):
    facts = [
        f"{film}|made_by|{maker}\n{film}|country|Peru\n{maker}|citizen|Chad\n"
        for film, maker in {"Ash": "Al", "Bay": "Bo", "Elm": "Ed"}.items()
    ]
    (graph := tmp_path / "films.txt").write_text("".join(facts))
    examples = [("who is the director of Ash?", "Al"), ("who is the director of Bay?", "Bo")]
    examples += [("which country is Ash from?", "Peru"), ("which country is Bay from?", "Peru")]
    lm = scripted(score=lambda _, options: [-50.0 * ("made" in o) for o in options])
    answerer = Answerer(graph, examples, lm, min_confidence=0.5, encoder=None)
    assert answerer.answer("Elm is from which country?").answers == ["Peru"]
    assert answerer.answer(f"which country is {asked} from?").answers in ([], ["Chad"])


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("what else did the author of Moss write?", ["Far Bell"]),
        ("List the books by the author of Moss.", ["Far Bell"]),
        ("Any idea who wrote Salt?", ["Ann Reed"]),
    ],
)
def test_the_opening_says_what_kind_of_thing_is_wanted(scripted, tmp_path, question, answers):
    books = {"Ann Reed": "Salt|Ice", "Tom Vale": "Moss|Far Bell", "Eva Lind": "Dew|Fog"}
    facts = [f"{book}|author|{name}" for name, own in books.items() for book in own.split("|")]
    (graph := tmp_path / "books.txt").write_text("\n".join(facts))
    examples = [("who wrote Dew?", "Eva Lind"), ("who is the author of Ice?", "Ann Reed")]
    examples += [("which books did Eva Lind write?", "Dew|Fog")]
    lm = scripted(score=lambda _, options: [0] * len(options))
    assert Answerer(graph, examples, lm, min_confidence=0).answer(question).answers == answers


def test_entities_that_share_a_name_are_all_meant(lm):
    found = ask("who wrote Low Tide?", LIBRARY, EXAMPLES, lm)
    assert found.answers == ["Ben Roe", "Ida Marsh"] and "2 entities" in found.notices[-1]


def test_a_graph_in_chinese(lm, tmp_path):
    (graph := tmp_path / "g.txt").write_text("盐路|作者|林青\n盐路|类型|游记\n潮|作者|白河\n")
    examples = [{"question": "潮的作者是谁？", "answers": {"白河"}}]
    assert ask("盐路的作者是谁？", graph, examples, lm).answers == ["林青"]


def test_what_the_graph_does_not_know_is_refused(lm):
    answerer = Answerer(LIBRARY, EXAMPLES, lm)
    found = answerer.answer("what is the price of Salt Road?")
    assert not found.answers and "confidence" in found.reason and found.runners_up[0].answers
    assert not answerer.answer("who wrote Ida Marsh?").answers
    with pytest.raises(UserError, match="I can't tell"):
        ask("what is the price of Salt Road?", LIBRARY, EXAMPLES, lm)
    assert ask("what is the price of Salt Road?", LIBRARY, EXAMPLES, lm, min_confidence=0).answers


@pytest.mark.parametrize("abilities", [{"generate"}, {"generate", "score"}])
def test_other_forms_are_drafted_and_degenerate_ones_dropped(scripted, abilities):
    examples = [{"question": "how many ships are there", "logical_form": "(COUNT Ship)"}]
    twice = "(AND (JOIN builtBy north) (JOIN builtBy north))"
    lm = scripted(
        write=lambda text: "(COUNT yards)" if "yards" in text else twice,
        score=lambda _, options: [0] * len(options),
        abilities=abilities,
    )
    answerer = Answerer(SHIPS, examples, lm, min_confidence=0)
    assert answerer.answer("how many yards are there?").answers == ["2"]
    found = answerer.answer("what did North Yard build?")
    assert twice not in [found.form, *(reading.form for reading in found.runners_up)]


WORKS = [
    ("which books were written by Tom Vale?", "Moss|Far Bell"),
    ("which books were written by Eva Lind?", "Dew"),
    ("who wrote Moss?", "Tom Vale"),
    ("who wrote Dew?", "Eva Lind"),
    ("where was Tom Vale born?", "Lima"),
]


@pytest.fixture(scope="module")
def works(graphs, scripted):
    """A model that is sure of anything, and no threshold: only the question's words can refuse."""
    sure = scripted(score=lambda _, options: [0] * len(options))
    return Answerer(graphs["works"], WORKS, sure, min_confidence=0, encoder=None)


@pytest.mark.parametrize(
    ("question", "answers"),
    [
        ("which books were written by Ann Reed?", ["Not Yet", "Red Ice", "Salt"]),
        ("which novels were written by Ann Reed?", ["Not Yet", "Red Ice"]),
        ("how many books were written by Ann Reed?", ["3"]),
        ("how many novels were written by Ann Reed?", ["2"]),
        ("how many pages does Salt have?", ["120"]),
        ("who wrote Not Yet?", ["Ann Reed"]),
        ("who wrote the novel Red Ice?", ["Ann Reed"]),
        ("what is the first name of Ann Reed?", ["Ann"]),
        ("where was the one who wrote Salt born?", ["Oslo"]),
    ],
)
def test_kinds_of_question_that_are_answered(works, question, answers):
    assert works.answer(question).answers == answers


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("which books were not written by Ann Reed?", "'not' asks for a negation"),
        ("which books weren’t written by Ann Reed?", "a negation"),
        ("which is the longest book written by Ann Reed?", "a superlative"),
        ("which books written by Ann Reed have more than 200 pages?", "a comparison"),
        ("which books were written by Ann Reed in 1999?", "a condition on a value"),
        ("what is the average pages of books written by Ann Reed?", "an average"),
        ("how many pages do the books written by Ann Reed have?", "a count or for a sum"),
        ("was Salt written by Tom Vale?", "a yes or a no"),
        ("which books were written by Ann Reed or Tom Vale?", "a union"),
        ("who wrote Salt and where was she born?", "two things at once"),
        ("why was Salt written?", "a reason"),
        ("which books at Owl Press were written by Ann Reed?", "also names"),
        ("when was Ann Reed born?", "another kind of thing"),
        ("where was Eva Lind born?", "no answer"),
        ("which thrillers were written by Tom Vale?", "no answer"),
    ],
)
def test_no_other_question_is_answered(works, question, reason):
    found = works.answer(question)
    assert not found.answers and reason in found.reason


def test_two_words_for_one_relation_are_no_choice(scripted, tmp_path):
    facts = [
        f"{name}|{relation}|{name}'s {relation}"
        for name in ("Ada", "Bo", "Cy", "Di", "Ed")
        for relation in ("elder", "partner")
    ]
    (graph := tmp_path / "family.txt").write_text("\n".join(facts))
    examples = [
        (f"who is the {word} of {name}?", f"{name}'s {relation}")
        for word, relation in {"mother": "elder", "father": "elder", "wife": "partner"}.items()
        for name in ("Ada", "Bo", "Cy", "Di")
    ]
    sure = scripted(score=lambda _, options: [0] * len(options))
    answerer = Answerer(graph, examples, sure, min_confidence=0, encoder=None)
    assert answerer.answer("who is the mother or father of Ed?").answers == ["Ed's elder"]
    for other in ("wife", "uncle"):
        assert "a choice" in answerer.answer(f"who is the mother or {other} of Ed?").reason


def test_a_class_that_is_part_of_a_relations_name_narrows_nothing(lm, tmp_path):
    facts = ["Oz|form_of_government|Monarchy", "Ys|form_of_government|Republic"]
    facts += ["Monarchy|type|Form", "Republic|type|Form", "Crown|type|Government"]
    (graph := tmp_path / "lands.txt").write_text("\n".join(facts))
    examples = [("what form of government has Oz?", "Monarchy")]
    answerer = Answerer(graph, examples, lm, min_confidence=0, encoder=None)
    assert answerer.answer("what form of government has Ys?").answers == ["Republic"]


def test_an_example_whose_answers_fit_a_shorter_form_by_chance_gets_its_own(lm, tmp_path):
    crews = {"Ash": "Al Al", "Bay": "Al Al", "Cog": "Bo Cy", "Den": "Bo Di", "Elm": "Ed Fay"}
    facts = [
        f"{film}|{job}|{name}"
        for film, crew in crews.items()
        for job, name in zip(("writer", "director"), crew.split(), strict=True)
    ]
    (graph := tmp_path / "films.txt").write_text("\n".join(facts))
    question = "who is the director of the other films by the writer of {}?"
    examples = [("who is the director of Elm?", "Fay"), ("who is the writer of Elm?", "Ed")]
    examples += [("which films have the writer Bo?", "Cog|Den"), (question.format("Ash"), "Al")]
    answerer = Answerer(graph, examples, lm, min_confidence=0, encoder=None)
    assert "Di" in answerer.answer(question.format("Cog")).answers


def test_a_name_in_lower_case_is_not_ignored(lm):
    found = Answerer(LIBRARY, EXAMPLES, lm, encoder=None).answer("what poetry did Ida Marsh write?")
    assert "also names 'poetry'" in found.reason


def test_an_example_teaches_its_own_word_and_not_the_opposite(graphs, works):
    longest = {
        "question": "which is the longest book written by Tom Vale?",
        "logical_form": "(ARGMAX (JOIN (R wrote) [Tom Vale]) pages)",
    }
    plain = [{"question": question, "answers": answers} for question, answers in WORKS]
    answer = Answerer(works.kb, [longest, *plain], works.lm, min_confidence=0, encoder=None).answer
    assert answer("which is the longest book written by Ann Reed?").answers == ["Not Yet"]
    assert "superlative" in answer("which is the shortest book written by Ann Reed?").reason
    assert len(answer("which is a book written by Ann Reed?").answers) == 3


def test_the_threshold_rises_above_what_was_wrong_among_the_examples(scripted, tmp_path):
    (graph := tmp_path / "g.txt").write_text(
        "".join(f"P{n}|a|A{n}\nP{n}|b|B{n}\n" for n in range(5))
    )
    lm = scripted(score=lambda _, options: [0] * len(options))
    agreed = [(f"what goes with P{n}", f"A{n}") for n in range(4)]
    assert Answerer(graph, agreed, lm, encoder=None).trial == (0.5, 4, 4, 0)
    mixed = Answerer(graph, [*agreed, ("what goes with P4", "B4")], lm, encoder=None)
    assert mixed.trial == (0.9, 5, 4, 1) and mixed.min_confidence == 0.9


def test_a_missing_encoder_is_a_notice(lm, tmp_path):
    answerer = Answerer(LIBRARY, EXAMPLES, lm, encoder=str(tmp_path))
    assert "Synonyms will be missed" in answerer.notices[-1]
    assert answerer.answer("who wrote Salt Road?").answers == ["Ida Marsh"]


def test_everything_is_checked_before_the_model_is_loaded(tmp_path):
    for arguments, message in [
        (("q", tmp_path / "none.ttl", EXAMPLES), "no file"),
        (("q", LIBRARY, tmp_path / "none.csv"), "no file"),
        (("q", LIBRARY, ["only a question"]), "An example is a pair"),
        (("q", LIBRARY, []), "list of examples"),
        (("q", SHIPS, EXAMPLES), "No example is left"),
        (("who wrote Ark?", LIBRARY, EXAMPLES), "names nothing"),
        ((" ", LIBRARY, EXAMPLES), "Give a question"),
    ]:
        with pytest.raises(UserError, match=message):
            ask(*arguments, lambda: pytest.fail("the model was loaded"))


@pytest.fixture
def run(lm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("icl_utils.lm.load_model", lambda *_, **__: lm)
    pd.DataFrame(EXAMPLES, columns=["question", "answers"]).to_csv("e.csv", index=False)
    command.add_arguments((parser := argparse.ArgumentParser()).add_argument)
    files = ["--kb", str(LIBRARY), "--examples", "e.csv"]
    return lambda *words: command.run(parser.parse_args([*files, *words]))


def test_a_file_of_questions(run, capsys):
    Path("q.csv").write_text("question,answers\nwho wrote Low Tide?,Ben Roe|Ida Marsh\n=1+1,\n")
    assert (
        run("--questions", "q.csv", "--to", "a.json")
        == run("--questions", "q.csv", "--to", "a.csv")
        == 0
    )
    first, second = json.loads(Path("a.json").read_text())
    assert first["answers"] == ["Ben Roe", "Ida Marsh"] and first["right"] and second["reason"]
    table = pd.read_csv("a.csv")
    assert (table.answers[0], table.question[1]) == ("Ben Roe|Ida Marsh", "'=1+1")
    told = capsys.readouterr().err
    assert "1 of 2 questions were answered" in told and "Each of 2 examples was asked" in told


def test_a_file_may_hold_only_questions(run, capsys):
    Path("q.txt").write_text("question\nwho wrote Salt Road?\nwell, who wrote Moth Season?\n")
    assert run("--questions", "q.txt") == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert table.question.tolist() == ["who wrote Salt Road?", "well, who wrote Moth Season?"]


def test_questions_are_read_until_there_are_no_more(run, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("who is Nobody?\n\nwho wrote Salt Road?\n"))
    assert run() == 0
    printed = capsys.readouterr().out
    assert printed.startswith("I can't tell") and "Ida Marsh" in printed
    assert run("who is Nobody?") == 1


def test_found_forms_are_saved_and_a_correction_is_heeded(run, capsys):
    assert run("--save-forms", "forms.csv") == 0
    saved = Path("forms.csv").read_text()
    Path("forms.csv").write_text(saved.replace("(JOIN (R author) b2)", "(JOIN (R genre) b2)"))
    run("--examples", "forms.csv", "--min-confidence", "0", "who wrote Salt Road?")
    assert capsys.readouterr().out.startswith("Answers:\n  travel\n")


def test_no_file_is_overwritten_unasked(run):
    Path("forms.csv").write_text("mine")
    for words, message in {
        ("--to", "e.csv"): "overwritten",
        ("--save-forms", "forms.csv"): "not as icl-book wrote it",
        ("--to", "forms.csv"): "not as icl-book wrote it",
        ("--to", "a.xlsx"): "must end in",
        ("--to", "none/a.csv"): "folder",
    }.items():
        with pytest.raises(UserError, match=message):
            run(*words, "q")


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_a_stop_keeps_what_was_answered_and_cuts_no_finished_file(run, monkeypatch, name):
    Path("q.txt").write_text("who wrote Salt Road?\nwho wrote Low Tide?\n")
    run("--questions", "q.txt", "--to", name)
    finished, answer = Path(name).read_bytes(), Answerer.answer

    def stopping(self, question):
        if "Low Tide" in question:
            raise KeyboardInterrupt
        return answer(self, question)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Answerer, "answer", stopping)
        run("--questions", "q.txt", "--to", name)
    assert (
        Path(name).read_bytes() == finished and "Ida Marsh" in Path(f"{name}.partial").read_text()
    )
    run("--questions", "q.txt", "--to", name)
    assert Path(name).read_bytes() == finished and not list(Path().glob("*.partial"))


def test_a_file_with_no_answer_at_all_is_a_failure(run):
    Path("q.txt").write_text("who is Nobody?\n")
    assert run("--questions", "q.txt") == 1


def test_the_manuals_example_on_a_real_model(tmp_path):
    """The model alone cannot tell "who wrote X" from "what did X write"; the examples' words do."""
    page = (Path(__file__).parents[2] / "book/own-data.md").read_text("utf-8")
    *_, facts, examples = (block.partition("```")[0] for block in page.split("```text\n"))
    (graph := tmp_path / "books.txt").write_text(facts)
    (table := tmp_path / "questions.csv").write_text(examples)
    answerer = Answerer(graph, table, "HuggingFaceTB/SmolLM2-135M")
    assert '"What did Jane Austen write?"' in page
    assert answerer.answer("What did Jane Austen write?").answers == ["Emma", "Persuasion"]
    assert answerer.answer("Who wrote Ulysses?").answers == ["James Joyce"]
    assert not answerer.answer("what is the price of Emma?").answers
    assert not answerer.answer("when did Persuasion come out?").answers
