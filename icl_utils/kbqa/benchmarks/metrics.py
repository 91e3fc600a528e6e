"""Scores of an answer set, and GrailQA's exact match of logical forms."""

from collections.abc import Sequence, Set

import networkx as nx

from icl_utils.kbqa.forms.tree import (
    And,
    Class,
    Comparison,
    CountOf,
    During,
    Form,
    Join,
    Relation,
    Superlative,
    as_path,
)
from icl_utils.kbqa.graph.ontology import Ontology


def answer_scores(predicted: Set[str], readings: Sequence[Set[str]]) -> dict[str, float]:
    """Each score against its best gold reading. Empty against empty is right, as in WebQSP."""
    return {
        "exact": float(any(predicted == gold for gold in readings)),
        "f1": max(_f1(predicted, gold) for gold in readings),
        "hits_at_1": max(_hits_at_1(predicted, gold) for gold in readings),
    }


def _f1(predicted: Set[str], gold: Set[str]) -> float:
    return 2 * len(predicted & gold) / (len(predicted) + len(gold)) if predicted or gold else 1.0


def _hits_at_1(predicted: Set[str], gold: Set[str]) -> float:
    """A query's answers have no order, so this is the chance that a random one is right."""
    return len(predicted & gold) / len(predicted) if predicted else float(not gold)


def same_form(first: Form, second: Form, ontology: Ontology | None = None) -> bool:
    """Whether two forms are one query graph, however they are spelt."""
    if first == second or (not ontology and as_path(first) and as_path(second)):
        return first == second  # a path has one spelling, unless relations have reverse twins
    graphs = (_QueryGraph(form, ontology or Ontology()).labelled() for form in (first, second))
    return nx.is_isomorphic(*graphs, node_match=dict.__eq__, edge_match=dict.__eq__)


class _QueryGraph:
    def __init__(self, form: Form, ontology: Ontology) -> None:
        self.ontology, self.graph = ontology, nx.DiGraph()
        answer = self.node()
        self.mark(answer, "answer")
        self.add(form, answer)

    def node(self) -> int:
        self.graph.add_node(node := len(self.graph), marks=set(), stated=set(), implied=set())
        return node

    def mark(self, node: int, mark: str) -> None:
        self.graph.nodes[node]["marks"].add(mark)

    def step(self, node: int, relation: Relation) -> int:
        other = self.node()
        subject, value = (other, node) if relation.reverse else (node, other)
        self.graph.add_edge(subject, value, relation=relation.id)
        if twin := self.ontology.reverses.get(relation.id):
            self.graph.add_edge(value, subject, relation=twin)
        for end, kind in zip(
            (subject, value), self.ontology.roles.get(relation.id, ()), strict=False
        ):
            self.graph.nodes[end]["implied"].add(kind)
        return other

    def add(self, form: Form, node: int) -> None:
        match form:
            case Class(id):
                self.graph.nodes[node]["stated"].add(id)
            case And(left, right):
                self.add(left, node)
                self.add(right, node)
            case Join(relation, target):
                self.add(target, self.step(node, relation))
            case Comparison(operator, relation, value):
                self.mark(end := self.step(node, relation), operator)
                self.add(value, end)
            case CountOf(members):
                self.mark(node, "COUNT")
                self.add(members, node)
            case During(members, relation, time):
                self.mark(node, f"TC {relation} {time}")
                self.add(members, node)
            case Superlative(operator, members, path):
                self.add(members, node)
                for relation in path:
                    node = self.step(node, relation)
                self.mark(node, operator)
            case _:
                self.mark(node, f"= {form}")

    def labelled(self) -> nx.DiGraph:
        """A variable's class is the stated one, or else the narrowest that its relations imply."""
        for _, node in self.graph.nodes(data=True):
            stated, implied = node.pop("stated"), node.pop("implied")
            wider = {
                c for kind in implied for c in self.ontology.superclasses.get(kind, ()) if c != kind
            }
            constant = any(mark.startswith("=") for mark in node["marks"])
            node["classes"] = set() if constant else stated or (implied - wider) or implied
        return self.graph
