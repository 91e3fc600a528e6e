"""The readers of each benchmark's files."""

from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

from icl_utils.data.files import read_json, read_text
from icl_utils.kbqa.forms.parsing import parse
from icl_utils.kbqa.forms.tree import (
    XSD,
    And,
    During,
    Entity,
    Form,
    Join,
    Literal,
    Name,
    Part,
    Relation,
    Superlative,
    as_path,
    follow,
    rewrite,
)
from icl_utils.kbqa.forms.values import canonical
from icl_utils.kbqa.graph import vocabulary
from icl_utils.kbqa.method.finding import FormFinder
from icl_utils.kbqa.method.questions import TOPIC, Question
from icl_utils.kbqa.method.topics import mask

_FEW = 4


def read_metaqa(folder: Path, split: str) -> list[Question]:
    """One hop's folder. The question types, if it has them, give the gold forms."""
    questions = []
    for number, line in enumerate(read_text(folder / "vanilla" / f"qa_{split}.txt").splitlines()):
        text, answers = line.split("\t")
        questions.append(
            Question(f"{split}-{number}", text, None, (frozenset(answers.split("|")),))
        )
    if not (types := folder / f"qa_{split}_qtype.txt").exists():
        return questions
    kinds = read_text(types).split()
    operations = vocabulary.for_graph(list(vocabulary.WIKIMOVIES), {}, {}).operations
    paths = {
        kind: tuple(operations[f"{a}_to_{b}"] for a, b in pairwise(kind.split("_to_")))
        for kind in set(kinds)
    }
    return [_along(q, paths[kind]) for q, kind in zip(questions, kinds, strict=True)]


def find_metaqa_forms(questions: list[Question], finder: FormFinder) -> list[Question]:
    """Forms from the answers alone. A few questions stand for all those of their template."""
    templates: dict[str, list[Question]] = {}
    for question in questions:
        templates.setdefault(mask(question), []).append(question)
    few = [question for alike in templates.values() for question in alike[:_FEW]]
    votes: dict[str, Counter[tuple[Relation, ...]]] = {text: Counter() for text in templates}
    for question, (form, *_) in zip(few, finder.find(few), strict=True):
        votes[mask(question)].update([as_path(form)] if form and as_path(form) else [])
    paths = {text: found.most_common(1)[0][0] for text, found in votes.items() if found}
    return [_along(q, path) for q in questions if (path := paths.get(mask(q)))]


def _along(question: Question, path: tuple[Relation, ...]) -> Question:
    form = follow(Name(TOPIC.findall(question.text)[0]), path)
    return Question(question.id, question.text, form, question.answers)


def read_pathquestion(path: Path) -> list[Question]:
    questions = []
    for number, line in enumerate(read_text(path).splitlines()):
        text, listed, walk = line.split("\t")
        *stops, _, first = walk.split("#")
        answers = frozenset(filter(None, listed[len(first) + 1 : -1].split("/")))
        form = follow(Name(stops[0]), tuple(Relation(id, reverse=True) for id in stops[1::2]))
        questions.append(Question(str(number), text, form, (answers,)))
    return questions


def read_grailqa(path: Path) -> list[Question]:
    """GrailQA, or GraphQuestions in GrailQA's format or AgentBench's."""
    questions = []
    for row in read_json(path):
        nodes = row.get("graph_query", {}).get("nodes", [])
        names = {n["id"]: n["friendly_name"] for n in nodes if n["node_type"] == "entity"}
        names |= {id: name for name, id in row.get("entities", {}).items()}
        answers = frozenset(_value(answer["answer_argument"]) for answer in row["answer"])
        form = parse(row["s_expression"]) if row.get("s_expression") else None
        level = row.get("level", "")
        questions.append(Question(str(row["qid"]), row["question"], form, (answers,), names, level))
    return questions


def read_webqsp(path: Path) -> list[Question]:
    """WebQSP's own files, or records with an `SExpr` converted from its SPARQL."""
    content = read_json(path)
    if isinstance(content, dict):
        return [_native_webqsp(row) for row in content["Questions"]]
    return [
        Question(
            row["QuestionId"],
            row["RawQuestion"],
            rewrite(parse(row["SExpr"]), _time_macro),
            (frozenset(_value(a["kb_id"]) for a in row["answers"]),) if "answers" in row else (),
            row["mid2name"],
        )
        for row in content
    ]


def _value(text: str) -> str:
    """A gold answer, spelt as the back ends spell theirs."""
    return canonical(text, XSD + "double") if "." in text else text


def _time_macro(node: Part) -> Part:
    match node:
        case And(Join(Relation(id), Literal(year)), members) if id.endswith(".time_macro"):
            start = Relation(id.removesuffix("time_macro") + "from")
            return During(members, start, "NOW" if year == "2015" else year[:4])
    return node


def _native_webqsp(row: dict[str, Any]) -> Question:
    parses = row["Parses"]
    answers = tuple(frozenset(_value(a["AnswerArgument"]) for a in p["Answers"]) for p in parses)
    best = next((p for p in parses if p["InferentialChain"] and p["TopicEntityMid"]), None)
    if not best:
        return Question(row["QuestionId"], row["RawQuestion"], None, answers)
    names = {c["Argument"]: c["EntityName"] for c in best["Constraints"] if c["EntityName"]}
    names[best["TopicEntityMid"]] = best["TopicEntityName"]
    return Question(row["QuestionId"], row["RawQuestion"], _webqsp_form(best), answers, names)


def _webqsp_form(reading: dict[str, Any]) -> Form:
    """WebQSP has no S-expressions, but annotates a chain of relations and its constraints."""
    form: Form = Entity(reading["TopicEntityMid"])
    time, order = reading["Time"], reading["Order"]
    for node, id in enumerate(reading["InferentialChain"]):
        form = Join(Relation(id, reverse=True), form)
        for rule in reading["Constraints"]:
            if rule["SourceNodeIndex"] != node:
                continue
            relation, argument = Relation(rule["NodePredicate"]), rule["Argument"]
            if rule["Operator"] == "Equal":
                target = Entity(argument) if rule["ArgumentType"] == "Entity" else Literal(argument)
                form = And(Join(relation, target), form)
            elif time and rule["Operator"] == "LessOrEqual":
                form = During(form, relation, "NOW" if time["IsRelativeToNow"] else argument[:4])
        if order and order["SourceNodeIndex"] == node and order["NodePredicate"]:
            operator = "ARGMAX" if order["SortOrder"] == "Descending" else "ARGMIN"
            form = Superlative(operator, form, (Relation(order["NodePredicate"]),))
    return form
