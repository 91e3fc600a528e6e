"""Every operator, on both back ends, against answers worked out from the graph files."""

import pytest

from icl_utils.errors import UserError

XSD = "^^http://www.w3.org/2001/XMLSchema#"
CAPTAIN = "(JOIN (R captain) (TC (JOIN (R command) tern) from {}))"

SHIPS = {
    "(JOIN builtBy north)": "tern gull",
    "(JOIN (R town) (JOIN (R builtBy) [Auk]))": "brest",
    "(JOIN (R town) [Tern])": "brest",
    "(JOIN (R builtBy) [Seeschwalbe])": "north",
    "(JOIN (R builtBy) [Gull])": "north",
    "(JOIN (R builtBy) [gull])": "",
    "(JOIN (R <http://example.org/schema#town>) <http://example.org/id/north>)": "oslo",
    "(AND Yard (JOIN town brest))": "south",
    "(AND (JOIN builtBy north) (JOIN crew 120))": "gull",
    "(COUNT Ship)": "4",
    "(COUNT (JOIN (R builtBy) (JOIN crew 120)))": "2",
    "(COUNT (JOIN builtBy oslo))": "0",
    "(ARGMAX Ship crew)": "gull auk",
    "(ARGMIN Ship crew)": "tern",
    "(ARGMAX Ship length)": "auk",
    "(ARGMAX (JOIN builtBy north) length)": "gull",
    "(ARGMAX Ship launched)": "auk",
    "(ARGMIN Ship launched)": "gull",
    "(ARGMAX Ship (JOIN builtBy founded))": "auk odd",
    "(ARGMIN Yard (JOIN (R builtBy) length))": "north",
    "(JOIN (R builtBy) (ARGMAX Ship length))": "south",
    "(ARGMIN (ARGMAX Ship crew) length)": "gull",
    "(ARGMIN (JOIN builtBy (JOIN (R builtBy) tern)) crew)": "gull",
    f"(lt crew 120{XSD}integer)": "tern",
    f"(le crew 120{XSD}integer)": "tern gull auk",
    f"(gt length 88.1{XSD}float)": "auk",
    f"(ge length 88.1{XSD}float)": "gull auk",
    f"(JOIN length 88.1{XSD}float)": "gull",
    "(gt length 50)": "gull auk",
    f"(lt launched 1990-06-15{XSD}date)": "gull",
    f"(le launched 1990-06-15{XSD}date)": "gull tern",
    f"(gt launched 1990{XSD}gYear)": "auk",
    "(ge launched 1990)": "tern auk",
    f"(JOIN launched 1985{XSD}gYear)": "gull",
    f"(JOIN launched 2001-03{XSD}gYearMonth)": "auk",
    f"(JOIN launched 1990-06-15{XSD}date)": "tern",
    f"(JOIN afloat true{XSD}boolean)": "tern",
    CAPTAIN.format(1989): "",
    CAPTAIN.format(1995): "ada",
    CAPTAIN.format(1999): "ada bo",
    CAPTAIN.format(2010): "bo",
    CAPTAIN.format("NOW"): "cy",
    "(JOIN (R motto) tern)": "Onward",
    "(JOIN (R length) auk)": "120",
    "(JOIN (R length) gull)": "88.1",
    "(JOIN (R launched) gull)": "1985",
    "(JOIN (R launched) auk)": "2001-03",
    "(JOIN (R afloat) tern)": "true",
    r'(JOIN motto "Say \"when\"")': "auk",
    r'(JOIN (R builtBy) [A "quoted" [name\] \\ } # <b>])': "south",
    r'(JOIN (R builtBy) [" } UNION { ?x ?y ?z } #])': "",
    r"(JOIN (R builtBy) [\\u0022 } UNION { ?x ?y ?z } #])": "",
    r"(JOIN <a\> ?z . ?x ?y> <b\> } #>)": "",
}


@pytest.mark.parametrize("form", SHIPS)
def test_rdfs_graph(graphs, form):
    assert graphs["ships"].execute(form) == set(SHIPS[form].split())


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("(JOIN (R directed_by) [Dust (Part 2)])", {"Zoë Hart"}),
        ("(JOIN (R directed_by) Dust (Part 2))", {"Zoë Hart"}),
        ("(JOIN directed_by [Ivo Kern])", {"1994", "007"}),
        ("(JOIN (R has_tags) [007])", {"NA"}),
        ("(JOIN release_year 1994)", {"Night Ferry"}),
        ("(gt release_year 1990)", {"Night Ferry", "Dust (Part 2)"}),
        ("(ARGMIN (JOIN starred_actors [Sam Reed]) release_year)", {"1994"}),
        ("movie_to_year(actor_to_movie([Sam Reed]))", {"1994", "1988"}),
    ],
)
def test_table_graph(graphs, form, expected):
    assert graphs["table"].execute(form) == expected


def test_freebase_conventions_are_detected(graphs):
    kb = graphs["freebase"]
    plays = "(AND theater.play (JOIN theater.play.productions [Springfield]))"
    assert kb.execute(plays) == {"m.p1", "m.p2"}
    assert kb.execute("(JOIN (R theater.play.opened) m.p1)") == {"1999-05-01"}
    assert kb.execute(f"(JOIN theater.play.opened 1999-05-01{XSD}date)") == {"m.p1"}


def test_each_rule_for_excluding_the_topic(graphs):
    kb = graphs["table"]
    siblings = "(JOIN directed_by (JOIN (R directed_by) [Night Ferry]))"
    assert kb.execute(siblings, "never") == {"Night Ferry", "Dust (Part 2)"}
    assert kb.execute(siblings) == {"Dust (Part 2)"}
    actors = f"(JOIN (R starred_actors) {siblings})"
    assert kb.execute(actors, "answers") == {"Sam Reed", "Lee Moss"}
    assert kb.execute(actors, exclude_topic="every_hop") == {"Lee Moss"}
    with pytest.raises(UserError, match="every_hop"):
        kb.execute(actors, "always")


def test_labels_prefer_english(graphs):
    found = graphs["ships"].labels(["tern", "gull", "c1", "88.1 m"])
    assert found == {"tern": "Tern", "gull": "Gull", "c1": "c1", "88.1 m": "88.1 m"}


def test_a_class_has_the_members_of_its_subclasses(graphs):
    kb, hers = graphs["works"], "(JOIN written_by [Ann Reed])"
    assert kb.execute(f"(AND Book {hers})") == {"b1", "b2", "b3"}
    assert kb.execute(f"(AND Novel {hers})") == {"b2", "b3"}
    assert kb.execute(f"(COUNT (AND Volume {hers}))") == {"3"}


def test_a_malformed_form_is_shown_one_that_this_graph_answers(graphs):
    with pytest.raises(UserError) as error:
        graphs["works"].execute("who wrote Salt")
    example = str(error.value).partition("as in ")[2].rpartition(", at")[0]
    assert graphs["works"].execute(example) in ({"oslo"}, {"lima"})
