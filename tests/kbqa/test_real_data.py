"""Readers, execution, binding and metrics, against the benchmarks' own gold data."""

import json
from dataclasses import replace
from itertools import pairwise
from statistics import mean

import pytest

from icl_utils.errors import UserError
from icl_utils.kbqa import Limits, load_benchmark, open_kb
from icl_utils.kbqa.benchmarks.metrics import answer_scores, same_form
from icl_utils.kbqa.benchmarks.readers import read_grailqa, read_webqsp
from icl_utils.kbqa.forms.parsing import parse
from icl_utils.kbqa.forms.tree import And, Class, Join, Relation, relations, rewrite
from icl_utils.kbqa.graph.ontology import read_ontology
from icl_utils.kbqa.graph.retrieval import SchemaIndex
from icl_utils.kbqa.method.answering import answer
from icl_utils.kbqa.method.finding import FormFinder


@pytest.fixture(scope="module")
def root(data_dir):
    return data_dir / "kbqa"


@pytest.fixture(scope="module")
def grail(root):
    return read_grailqa(root / "grailqa/dev.json")


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("metaqa-1hop", 0.92),
        ("metaqa-2hop", 1),
        ("metaqa-3hop", 1),
        ("pathquestion-2hop", 1),
        ("pathquestion-3hop", 1),
    ],
)
def test_gold_forms_give_gold_answers(data_dir, name, least):
    data = load_benchmark(name, data_dir)
    right = [data.kb.execute(q.form, data.exclude_topic) in q.answers for q in data.sample(300, 0)]
    assert mean(right) >= least


def test_pathquestion_keeps_paraphrases_together(data_dir):
    data = load_benchmark("PathQuestion 2-hop", data_dir)
    assert not {q.form for q in data.test} & {q.form for q in data.pool.questions}


def test_grailqa_executes_and_binds_on_the_derived_graph(root, grail):
    kb = open_kb(root / "freebase_derived/derived_from_gold.nt.gz", ontology=root / "ontology")
    ids = json.loads((root / "freebase_derived/gold_exact_ids.json").read_text())[
        "grailqa/dev.json"
    ]
    questions = [q for q in grail if int(q.id) in ids]
    assert mean(kb.execute(q.form) in q.answers for q in questions) >= 0.98

    def cut(node):
        return replace(node, id=node.id.split(".")[-1]) if isinstance(node, Relation) else node

    votes = {
        q.id: answer(kb, q.text, [str(rewrite(q.draft, cut))], Limits()).vote()
        for q in questions[::5]
    }
    assert mean(votes[q.id].answers in q.answers for q in questions[::5]) >= 0.9


def test_relation_retrieval_with_no_graph(root, grail):
    index = SchemaIndex(read_ontology(root / "ontology").roles)
    found = [
        r in index.top(r.split(".")[-1], q.text, 10) for q in grail[::4] for r in relations(q.form)
    ]
    assert mean(found) >= 0.9


def test_em_agrees_with_grailqa_query_graphs(root, grail):
    """Neighbours in sorted order are the most alike, and the data spells out their graphs."""
    ontology, rows = (
        read_ontology(root / "ontology"),
        json.loads((root / "grailqa/dev.json").read_text()),
    )

    def edges(graph):
        nodes = {n["nid"]: (n["id"], n["question_node"], n["function"]) for n in graph["nodes"]}
        return sorted((nodes[e["start"]], e["relation"], nodes[e["end"]]) for e in graph["edges"])

    graphs = {str(row["qid"]): edges(row["graph_query"]) for row in rows}
    for a, b in pairwise(sorted(grail, key=lambda question: str(question.form))):
        assert same_form(a.form, b.form, ontology) == (graphs[a.id] == graphs[b.id])


def test_em_accepts_reverse_relations_and_implied_classes(root, grail):
    ontology, checked = read_ontology(root / "ontology"), 0
    for question in grail:
        match question.form:
            case And(Class(kind), Join(Relation(id, False), target) as join) if (
                id in ontology.reverses
            ):
                twin = Join(Relation(ontology.reverses[id], True), target)
                assert same_form(question.form, And(twin, Class(kind)), ontology)
                assert same_form(question.form, join, ontology) == (ontology.roles[id][0] == kind)
                checked += 1
    assert checked > 100


def test_webqsp_f1_repeats_a_known_score(root):
    predictions = json.loads((root / "webqsp/arcaneqa_predictions.json").read_text())
    scores = [
        answer_scores(set(predictions[q.id]["answer"]), q.answers)["f1"]
        for q in read_webqsp(root / "webqsp/test.json")
        if q.id in predictions
    ]
    assert sum(scores) / 795 == pytest.approx(0.7797, abs=5e-5)  # one has no prediction
    assert (
        sum(
            "(TC" in str(parse(p["logical_form"]))
            for p in predictions.values()
            if "(TC" in p["logical_form"]
        )
        == 31
    )


def test_every_form_of_every_file_is_read(root):
    sizes = {
        "grailqa/train.json": 1035,
        "grailqa/dev_hard.json": 279,
        "graphquestions/sample.json": 46,
    }
    for file, size in sizes.items():
        assert sum("[" in str(q.draft) or not q.names for q in read_grailqa(root / file)) == size
    train = [str(question.form) for question in read_webqsp(root / "webqsp/train.json")]
    assert len(train) == 2554 and sum("(TC" in form for form in train) == 171


def test_no_score_comes_from_the_derived_graph(root, data_dir):
    with pytest.raises(UserError, match="derived from the gold"):
        load_benchmark(
            {"name": "grailqa", "kb": root / "freebase_derived/derived_from_gold.nt.gz"}, data_dir
        )
    with pytest.raises(UserError, match="needs Freebase"):
        load_benchmark("grailqa", data_dir)


def test_grailqa_runs_on_an_endpoint(data_dir, virtuoso):
    data = load_benchmark("grailqa", data_dir, freebase=virtuoso["freebase"])
    assert {question.level for question in data.test} == {"i.i.d.", "compositional", "zero-shot"}
    best = data.kb.bind("(AND play (JOIN productions [Springfield]))", "which play is it?")[0]
    assert str(best) == "(AND theater.play (JOIN theater.play.productions m.x2))"


def test_the_slice_is_marked_optimistic(data_dir):
    data = load_benchmark("webqsp", data_dir)
    assert "optimistic" in data.name and len(data.test) > 350


def test_a_path_may_go_there_and_back_where_nothing_shorter_fits(data_dir):
    """Many directors write their films, so "by the same director" has a twin through the writer."""
    data = load_benchmark("metaqa-3hop", data_dir)
    gold = data.pool.questions[::10]
    bare = [replace(question, form=None) for question in gold]
    found = FormFinder(data.kb, data.exclude_topic).find(bare)
    right = [finding.form == data.kb.parse(q.form) for q, finding in zip(gold, found, strict=True)]
    assert mean(right) > 0.93
