from pathlib import Path

import numpy as np
import pytest

from icl_utils.kbqa import Limits, open_kb
from icl_utils.kbqa.forms.tree import Name
from icl_utils.kbqa.graph.retrieval import SchemaIndex
from icl_utils.kbqa.method.answering import Attempt, Outcome, answer
from icl_utils.kbqa.method.binder import Binding
from icl_utils.lm import load_encoder


@pytest.mark.parametrize(
    ("draft", "expected"),
    [
        ("(JOIN (R ship.built_by) [tern])", "(JOIN (R builtBy) tern)"),
        ("(JOIN (R town) Tern)", "(JOIN (R town) tern2)"),
        ("(JOIN (R built_by) [chantier metropole])", "(JOIN builtBy south)"),
        ("(AND ships (JOIN built [The North Shipyard]))", "(AND Ship (JOIN builtBy north))"),
        ("(COUNT (JOIN built north))", "(COUNT (JOIN builtBy north))"),
        ("(ARGMAX ships crew_size)", "(ARGMAX Ship crew)"),
        ("(ARGMIN ship (JOIN built year_founded))", "(ARGMIN Ship (JOIN builtBy founded))"),
        ("(AND (JOIN built North Yard) (gt crews 10))", "(AND (JOIN builtBy north) (gt crew 10))"),
        (
            "(TC (JOIN (R commands) [Tern]) date_from 1995)",
            "(TC (JOIN (R command) tern) from 1995)",
        ),
    ],
)
def test_the_best_form_is_the_one_meant(graphs, draft, expected):
    forms = graphs["ships"].bind(draft, "")
    assert str(forms[0]) == expected
    assert all(graphs["ships"].execute(str(form)) for form in forms)


def test_a_table_has_no_classes_and_its_numbers_may_be_names(graphs):
    kb = graphs["table"]
    best = kb.bind("(AND film (JOIN film.director [zoe hart]))", "what did zoe hart direct")[0]
    assert kb.execute(str(best)) == {"Night Ferry", "Dust (Part 2)"}
    assert kb.execute(kb.bind("(JOIN (R director) 1994)", "")[0]) == {"Ivo Kern"}


@pytest.mark.parametrize(
    "draft", ["", "(JOIN", "(JOIN (R town) [Nowhere])", "(COUNT (JOIN zzz oslo))"]
)
def test_what_cannot_be_bound_gives_no_forms(graphs, draft):
    assert graphs["ships"].bind(draft, "") == []


def test_homonyms_are_ordered_by_degree(graphs):
    draft = "(JOIN productions [springfield])"
    for kept, expected in ((15, ["m.x2", "m.x1"]), (1, ["m.x2"])):
        forms = graphs["freebase"].bind(draft, "", limits=Limits(entities=kept, relations=1))
        assert [str(form.target) for form in forms] == expected


def test_facc1_counts_outrank_degree_and_add_aliases(tmp_path):
    (counts := tmp_path / "facc1").write_text(
        "springfield\t0.9\tm.x1\nspringfield\t0.1\tm.x2\nthe show\t1\tm.x2\n"
    )
    kb = open_kb(Path(__file__).with_name("freebase.ttl"), popularity=counts)
    assert kb.execute(kb.bind("(JOIN productions [Springfield])")[0]) == {"m.p1"}
    assert kb.execute(kb.bind("(JOIN productions [The Show])")[0]) == {"m.p2"}


def test_a_spent_budget_is_reported_and_keeps_the_best_guess(films):
    draft, tight = "movie_to_year(director_to_movie([Zoë Hart]))", Limits(candidates=1)
    outcome = answer(films, "", [draft], tight)
    assert outcome.attempts[0].budget_hit and outcome.vote().answers == {"1994", "2003"}
    assert answer(films, "", [draft], Limits(seconds=-1)).attempts[0].budget_hit
    assert not answer(films, "", [draft], Limits()).attempts[0].budget_hit
    with pytest.warns(UserWarning, match="budget"):
        films.bind(draft, "", limits=tight)


def test_the_vote_is_over_answer_sets_and_ties_go_to_the_first(films):
    year, director = "movie_to_year([Night Ferry])", "movie_to_director([Night Ferry])"
    outcome = answer(
        films,
        "",
        [year, "(((", director, "(JOIN (R directed_by) Night Ferry)"],
        Limits(relations=1),
    )
    assert (outcome.vote().answers, outcome.vote().votes) == ({"Zoë Hart"}, 2)
    assert outcome.first(3).vote().answers == {"1994"}
    assert outcome.attempts[1].status == "malformed draft"


def test_a_failure_is_never_called_no_answer():
    attempts = [Attempt("", status) for status in ("malformed draft", "no answer", "reply cut")]
    assert [Outcome(attempts[:n]).vote().status for n in (1, 2, 3)] == [a.status for a in attempts]
    answered = Attempt("", "ok", bindings=[Binding(Name("x"), frozenset("a"))])
    assert Outcome([*attempts, answered]).vote().status == "ok"


def test_a_marked_topic_replaces_a_miscopied_one(films):
    outcome = answer(films, "who directed [007]", ["movie_to_director([Night Ferry])"], Limits())
    assert outcome.vote().answers == {"Ivo Kern"}


def test_the_hybrid_score_is_dense_plus_a_tenth_of_bm25():
    ids = ["a.spouse", "a.height"]
    sparse = SchemaIndex(ids).top("height", "", 2)
    hybrid = SchemaIndex(ids).top("height", "", 2, encoder=lambda texts: np.ones((len(texts), 2)))
    assert hybrid == pytest.approx({"a.height": 2 + 0.1 * sparse["a.height"], "a.spouse": 2})


def test_a_dense_encoder_binds_what_shares_no_word(graphs):
    kb, draft = graphs["ships"], "(JOIN (R city) [North Yard])"
    encoder = load_encoder("sentence-transformers/all-MiniLM-L6-v2")
    assert kb.bind(draft, "") == []
    assert str(kb.bind(draft, "", encoder=encoder)[0]) == "(JOIN (R town) north)"
