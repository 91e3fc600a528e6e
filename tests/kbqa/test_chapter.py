"""The chapter's trials, tables and notebook, on models whose behaviour is known."""

import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from icl_utils.errors import UserError
from icl_utils.kbqa import experiment, load_benchmark, tables, walkthrough
from icl_utils.kbqa.experiment import BinderTrial
from icl_utils.kbqa.forms.tree import relations
from icl_utils.lm import Unanswered
from icl_utils.results.upgrades import upgraded

ROOT = Path(__file__).parents[2]
SETTINGS = {
    **{"repeats": 5, "test_size": 6, "seed": 0, "shots": 5, "shot_sweep": [1], "drafts": 6},
    **{"retrieved_drafts": 1, "max_draft_tokens": 48, "top_entities": 15, "top_relations": None},
    **{"encoder": None, "max_candidates": 1000, "max_seconds": 600},
}
TRAITS = ["colour", "size", "maker", "town"]


def trial_of(data, repeat=0, planning=False, **changes):
    return BinderTrial(data, SimpleNamespace(**SETTINGS | changes), repeat, planning)


@pytest.fixture(scope="module")
def books():
    return load_benchmark("sample-books")


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    """A user's graph, in which one word of a question gives its relation away."""
    folder = tmp_path_factory.mktemp("toys")
    pairs = [(f"toy {i}", trait) for i in range(60) for trait in TRAITS]
    (folder / "toys.txt").write_text("".join(f"{t}|{r}|{r} of {t}\n" for t, r in pairs))
    rows = [(f"what {r} has [{t}]", f"(JOIN (R {r}) [{t}])") for t, r in pairs]
    pd.DataFrame(rows, columns=["question", "logical_form"]).to_csv(folder / "q.csv", index=False)
    return {"kb": str(folder / "toys.txt"), "examples": str(folder / "q.csv")}


def imitator(prompt):
    """Writes the right form only if an exemplar has its relation."""
    *shown, (trait, toy) = re.findall(r"what (\w+) has (\[.*\])", prompt)
    return f" (JOIN (R {trait}) {toy})" if trait in dict(shown) else " (((("


def items_of(rows):
    return pd.DataFrame(rows).assign(model="m", dataset="MetaQA 2-hop")


def test_repeats_have_their_own_questions_and_sweeps_extend_a_draw(books):
    trials = [trial_of(books, repeat) for repeat in range(5)]
    assert len({question.id for trial in trials for question in trial.questions}) == 30
    assert trials[0].exemplars(10)[:5] == trials[0].exemplars(5) != trials[1].exemplars(5)


def test_gold_drafts_answer_a_users_own_questions(toys):
    trial = trial_of(load_benchmark(toys))
    for row in trial.scored("gold", trial.bind(trial.gold_drafts())):
        trait, toy = re.fullmatch(r"what (\w+) has \[(.*)\]", row["input"]).groups()
        assert (row["exact"], row["em"], row["answers"]) == (1, 1, f"{trait} of {toy}")


def test_a_random_path_is_right_as_often_as_chance_has_it(toys):
    trials = [trial_of(load_benchmark(toys), repeat, test_size=None) for repeat in range(4)]
    rows = pd.DataFrame(row for t in trials for row in t.scored("chance", t.random_paths()))
    assert set(rows.method) == {"random path"} and rows.coverage.all()
    assert rows.exact.mean() == pytest.approx(1 / len(TRAITS), abs=0.06)  # 3 standard errors


def test_a_name_does_not_make_a_users_graph_a_benchmark(toys):
    assert trial_of(load_benchmark(toys | {"name": "GrailQA"}), shots=None).shots == 5


def test_planning_loads_no_encoder(toys, monkeypatch):
    monkeypatch.setattr(experiment, "_encoder", lambda name: f"loaded {name}")
    data = load_benchmark(toys)
    found = [trial_of(data, 0, planning, encoder="e").encoder for planning in (True, False)]
    assert found == [None, "loaded e"]


@pytest.mark.parametrize("retrieved", [False, True])
@pytest.mark.parametrize("repeat", range(3))
def test_no_exemplar_has_the_relation_of_a_question_made_zero_shot(toys, retrieved, repeat):
    trial = trial_of(load_benchmark(toys), repeat).zero_shot(1.0)
    assert [question.level for question in trial.questions] == ["zero-shot"] * 6
    for question, prompt in zip(trial.questions, trial.prompts(5, retrieved), strict=True):
        shown = re.findall(r"Logical Form: \(JOIN \(R (\w+)", prompt)
        assert len(shown) == 5 and relations(question.form)[0] not in shown


def test_questions_that_come_zero_shot_count_towards_the_share(books):
    trial = trial_of(books)
    natural = [replace(question, level="zero-shot") for question in trial.questions[:2]]
    trial = trial.but(questions=natural + trial.questions[2:])
    assert [len(trial.zero_shot(share).questions) for share in (0, 0.3, 0.5, 1)] == [0, 0, 1, 4]


def test_a_pool_of_one_relation_gives_no_zero_shot_question(toys, tmp_path):
    examples = pd.read_csv(toys["examples"])
    examples[examples.question.str.contains("colour")].to_csv(tmp_path / "q.csv", index=False)
    data = load_benchmark(toys | {"examples": tmp_path / "q.csv"})
    assert trial_of(data).zero_shot(1.0).questions == []


def test_a_vote_mends_a_malformed_first_draft(books):
    trial = trial_of(books)
    outcomes = trial.bind([["(((", *gold * 5] for gold in trial.gold_drafts()])
    items = items_of(trial.scored("random", outcomes, drafts=6))
    assert items.groupby("drafts").em.mean().tolist() == [0, 1, 1, 1, 1, 1]
    assert tables.failures(items)["malformed draft"].tolist() == [6, 0]
    summary = tables.summary(items)
    beside = tables.beside_published(
        summary, {"MetaQA 2-hop": {"known_as": "MetaQA 2-hop"}}
    ).set_index("method")
    assert beside.published[["KB-BINDER(1)", tables.BEST]].tolist() == [99.6, 99.9]
    assert beside.m["KB-BINDER(1)"] == 0 < beside["m high"]["KB-BINDER(1)"]
    assert tables.beside_published(summary, {"MetaQA 2-hop": {"known_as": None}}).empty


def test_recall_before_and_after_binding(books):
    trial = trial_of(books)
    drafts = [[g.lower().replace("_by", "").replace("_in", "s")] for (g,) in trial.gold_drafts()]
    items = items_of(trial.scored("random", trial.bind(drafts)))
    assert items.entity_before.sum() == 0 and items.entity_after.all() and items.frame_before.all()
    assert items.relation_after.mean() > items.relation_before.mean()


def test_the_facts_behind_an_answer_are_the_graphs_own(books):
    facts = (ROOT / "icl_utils/kbqa/sample/books.txt").read_text().splitlines()
    trial, backwards = trial_of(books), 0
    for question in books.test:
        one = trial.but(questions=[question])
        example = walkthrough.follow_question(one, one.prompts(), one.bind(one.gold_drafts()))
        shown = walkthrough.subgraph_chart(json.loads(json.dumps(example))).table
        assert len(shown) and {"|".join(fact) for fact in shown.to_numpy()} <= set(facts)
        backwards += any(edge["backwards"] for edge in example["edges"])
    assert backwards


def test_a_question_of_ones_own_is_followed_to_its_answer(toys, scripted):
    trial, lm = trial_of(load_benchmark(toys), shots=20), scripted(imitator)
    example = walkthrough.follow(lm, trial, "so what town has [toy 7]", drafts=1)
    assert (example["answers"], example["gold"]) == ("town of toy 7", "")
    assert example["ballots"][0]["bound form"] == "(JOIN (R town) [toy 7])"
    assert len(trial.kb.select(example["sparql"])) == 1
    with pytest.raises(UserError, match="Give a question"):
        walkthrough.follow(lm, trial, " ", drafts=1)


def test_the_notebook_finds_what_an_imitator_does(run_notebook, scripted, toys, tmp_path):
    sizes = {"repeats": 8, "test_size": 8, "shots": 2, "shot_sweep": [1, 16], "drafts": 1}
    lm = scripted(imitator, abilities=["generate"])
    first = run_notebook("kb-binder", lm, datasets=[toys], live=True, **sizes)
    claim = first.claims.set_index("key").loc["shots_help"]  # it gains, but only as a copy does
    assert (claim.low > 0, claim.verdict) == (True, "inconclusive") and "a copy" in claim.note
    em = first.summary.query("metric == 'em' and main").set_index(["method", "level"])
    retrieved = em.loc["KB-BINDER(1)-R"]
    assert retrieved.value.to_dict() == {"all": 100, "i.i.d.": 100, "zero-shot": 0}
    assert retrieved.n.to_dict() == {"all": 64, "i.i.d.": 64, "zero-shot": 28}  # four recur
    again = run_notebook("kb-binder", saved_results=[str(tmp_path)])
    pd.testing.assert_frame_equal(again.summary, first.summary)
    pd.testing.assert_frame_equal(again.claims, first.claims)


def test_rows_with_no_keys_get_them_from_their_method(run_notebook, scripted, toys):
    options = {"datasets": [toys], "test_size": 3, "shots": 2, "shot_sweep": [1]}
    lm = scripted(imitator, score=lambda _, paths: [-len(path) for path in paths])
    today = run_notebook("kb-binder", lm, zero_shot_share=0, **options)
    today.items = today.items[
        today.items.variant.isin(["random", "retrieved", "gold", "nearest", "paths"])
    ]
    keys = ["variant", "protocol", "has_form"]
    found = upgraded(replace(today, items=today.items.drop(columns=keys))).items
    assert found[keys].values.tolist() == today.items[keys].values.tolist()


def test_prompts_that_never_fit_are_counted_and_not_scored(run_notebook, scripted):
    sizes = {"repeats": 1, "test_size": 2, "drafts": 2}
    results = run_notebook("kb-binder", scripted(longest=9), datasets=["sample-books"], **sizes)
    assert set(results.claims.verdict) == {"not tested"} and not results.findings
    assert results.summary[results.summary.method.str.contains("BINDER")].value.isna().all()
    assert tables.failures(results.items)["does not fit"].max() == 2


@pytest.mark.parametrize("status", ["refused", "server error"])
def test_a_question_that_a_server_will_not_answer_is_counted(status, run_notebook, scripted):
    lm, first = scripted(), load_benchmark("sample-books").sample(None, 0)[0]
    usual, endings = lm._answer, (f"{first.text}\nLogical Form:", "N/A\nPath:")

    def refusing(job, prompts, candidates):
        if bad := [i for i, prompt in enumerate(prompts) if prompt.endswith(endings)]:
            raise Unanswered("no", dict.fromkeys(bad, status))
        return usual(job, prompts, candidates)

    lm._answer, sizes = refusing, {"repeats": 1, "test_size": 2, "drafts": 2, "zero_shot_share": 0}
    items = run_notebook("kb-binder", lm, datasets=["sample-books"], **sizes).items
    drafted = items[items.variant.isin(["random", "retrieved"])]
    assert (drafted.status == status).equals(drafted.item == first.id)
    assert set(items[items.variant == "paths"].status) == {status}
    assert items[items.status == status].exact.isna().all()


def test_a_run_with_no_items_has_empty_tables():
    items = pd.DataFrame(columns=["model", "dataset"])
    summary = tables.summary(items)
    made = tables.score_table(summary), tables.recall_chart(summary).table, tables.failures(items)
    assert all(table.empty for table in (*made, tables.beside_published(summary, {})))
