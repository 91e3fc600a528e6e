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
    assert ["travel"] in [reading.answers for reading in found.runners_up]
    assert 1 >= found.confidence > found.runners_up[0].confidence > 0


def test_a_relation_is_asked_for_by_its_label(lm):
    assert ask("what genre is Salt Road?", LIBRARY, EXAMPLES, lambda: lm).answers == ["travel"]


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
    assert "1 of 2 questions were answered" in capsys.readouterr().err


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
    assert not answerer.answer("when did Persuasion come out?").answers
