"""One question's outcome as a row: its scores, and the stage at which it went wrong."""

from statistics import mean
from typing import Any

from icl_utils.evidence.rows import UNASKED
from icl_utils.kbqa.benchmarks.load import GraphBenchmark
from icl_utils.kbqa.benchmarks.metrics import answer_scores, same_form
from icl_utils.kbqa.forms.tree import Entity, Form, Name, Part, frame, relations, rewrite
from icl_utils.kbqa.method.answering import Outcome
from icl_utils.kbqa.method.questions import Question

_LISTED_ANSWERS = 20


def score(data: GraphBenchmark, question: Question, outcome: Outcome) -> dict[str, Any]:
    vote = outcome.vote()
    row: dict[str, Any] = {
        "input": question.text,
        "question": question.text,
        "gold": str(question.form or ""),
        "has_form": question.form is not None,
        "gold_answers": _listed(question.answers[0]),
        "output": "\n".join(attempt.text for attempt in outcome.attempts),
        "prediction": str(vote.form or ""),
        "answers": _listed(vote.answers),
        "status": vote.status,
        "malformed": sum(attempt.status == "malformed draft" for attempt in outcome.attempts),
        "budget_hit": any(attempt.budget_hit for attempt in outcome.attempts),
    }
    if vote.status in UNASKED:
        return row | {"stage": vote.status}
    scores = answer_scores(vote.answers, question.answers) | {"coverage": float(bool(vote.form))}
    if question.form:
        scores |= _form_scores(data, question.form, outcome)
    if scores.get("em") and data.known_as == "GrailQA":  # as its official scorer does
        scores["f1"] = 1.0
    return row | scores | {"correct": scores["exact"], "stage": _stage(vote.status, scores)}


def _listed(answers: frozenset[str]) -> str:
    return " | ".join(sorted(answers)[:_LISTED_ANSWERS])


def _form_scores(data: GraphBenchmark, gold: Form, outcome: Outcome) -> dict[str, float]:
    """EM, and what the drafts had of the gold form before binding and after."""
    kb, chosen = data.kb, outcome.vote().form
    drafts = [attempt.draft for attempt in outcome.attempts if attempt.draft]
    written = {id for draft in drafts for id in (*kb.topics(draft), *relations(draft))}
    offered = {id for attempt in outcome.attempts for id in attempt.offered}
    twins = kb.ontology.reverses if kb.ontology else {}
    scores = {
        "em": bool(chosen and same_form(*_by_id(data, chosen, gold), kb.ontology)),
        "frame_before": sum(frame(d) == frame(gold) for d in drafts) / len(outcome.attempts),
        "frame_after": bool(chosen and frame(chosen) == frame(gold)),
    }
    for part, wanted in (("entity", kb.topics(gold)), ("relation", relations(gold))):
        for when, found in (("before", written), ("after", offered)) if wanted else ():
            scores[f"{part}_{when}"] = mean(bool({id, twins.get(id)} & found) for id in wanted)
    return {name: float(value) for name, value in scores.items()}


def _by_id(data: GraphBenchmark, chosen: Form, gold: Form) -> tuple[Form, Form]:
    """A gold form may name what the bound form gives by id."""
    bound = set(data.kb.topics(chosen))

    def resolve(node: Part) -> Part:
        ids = bound.intersection(data.kb.named(node.text)) if isinstance(node, Name) else ()
        return Entity(min(ids)) if ids else node

    return rewrite(chosen, resolve), rewrite(gold, resolve)


def _stage(status: str, scores: dict[str, float]) -> str:
    """The first stage at which a question went wrong."""
    if scores["exact"]:
        return "right"
    if status not in ("ok", "no answer"):
        return status
    if scores.get("em"):
        return "gold form, other answer"
    if scores.get("entity_after", 1) < 1:
        return "wrong entity"
    if scores.get("frame_before") == 0:
        return "wrong frame"
    if scores.get("relation_after", 1) < 1:
        return "wrong relation"
    return "wrong candidate" if status == "ok" else status
