"""The paths that lead on from a question's entities, and how many members each has."""

import time
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import (
    And,
    CountOf,
    Entity,
    Form,
    Join,
    Name,
    Relation,
    as_path,
    entities,
)
from icl_utils.kbqa.graph.adjacency import nodes
from icl_utils.kbqa.graph.graph import Graph


class Walk:
    """One question's walk. A file's graph is walked in its adjacency, an endpoint's by queries."""

    def __init__(
        self, graph: Graph, exclude_topic: Exclusion, twins: bool = True, seconds: float = 30
    ) -> None:
        self.twins = twins  # whether a fact that is stored both ways is followed both ways
        self.graph, self.exclude_topic, self.adjacency = graph, exclude_topic, graph.adjacency
        self.deadline = time.monotonic() + seconds  # indexing is not on the question's clock
        self._starts: dict[Form, np.ndarray] = {}
        self._onward: dict[Form, dict[Relation, np.ndarray]] = {}

    def steps_from(self, form: Form) -> list[Relation]:
        """Each step that leads on. Along a path, the adjacency knows them without a query."""
        if self.adjacency and (isinstance(form, Entity | Name) or as_path(form)):
            return sorted(self._steps(form), key=lambda step: (not step.reverse, step.id))
        return self.graph.steps_from(form, self.exclude_topic)

    def extend(self, path: Form) -> list[Form]:
        """Every path that is one hop longer."""
        found = self.steps_from(path)
        return [Join(s, path) for s in found if self.twins or self.graph.forwards(s) == s]

    def is_meant(self, path: Form) -> bool:
        """Not if it joins two kinds by a shared name: in a table, 1984 is a year and a film."""
        if not (self.adjacency and self.graph.conventions.tabular):
            return True
        kinds = self.adjacency.kinds
        return all(kinds[a.flipped()] == kinds[b] for a, b in pairwise(as_path(path)))

    def can_start(self, path: Form) -> bool:
        """Not if its entity is of the wrong kind for the first step, as a book is for `born_in`."""
        if not (steps := as_path(path)):
            return True
        own = self.steps_from(entities(path)[0])
        if not self.adjacency:
            return steps[0] in own or self.graph.forwards(steps[0].flipped()) not in own
        return self.adjacency.kinds.get(steps[0]) in map(self.adjacency.kinds.get, own)

    def paths(
        self, starts: Sequence[Form], hops: Collection[int], most: int
    ) -> tuple[list[Form], bool]:
        """The paths of these lengths, shorter ones first, and whether the budget ran out."""
        seen, budget_hit = list(starts), False
        for path in seen:  # it grows as it is read
            if len(as_path(path)) == max(hops):
                break
            if budget_hit := len(seen) - len(starts) >= most or time.monotonic() > self.deadline:
                break
            seen += self.extend(path)
        return [path for path in seen if len(as_path(path)) in hops], budget_hit

    def size(self, form: Form) -> int:
        """The number of answers to a path, or to a conjunction of two."""
        if not self.adjacency:
            return int(*self.graph.execute(CountOf(form), self.exclude_topic))
        if isinstance(form, And):
            found = np.intersect1d(self._members(form.left), self._members(form.right), True)
            topics = [self._topic(form.left), self._topic(form.right)]
        else:
            found, topics = self._members(form), [self._topic(form)]
        if self.exclude_topic == "never":
            return len(found)
        return len(found) - int(np.isin(found, np.concatenate(topics)).sum())

    def reaches(self, path: Form, ids: Sequence[str]) -> bool:
        """Whether any of these entities may be at the end of a path."""
        if not self.adjacency:
            return any(self.graph.has_members(And(path, Entity(id))) for id in ids)
        found = self._members(path)
        return any((found == node).any() for id in ids for node in self._members(Entity(id)))

    def _steps(self, path: Form) -> dict[Relation, np.ndarray]:
        assert self.adjacency
        if path not in self._onward:
            self._onward[path] = self.adjacency.onward(self._members(path))
        return self._onward[path]

    def _topic(self, path: Form) -> np.ndarray:
        return self._topic(path.target) if isinstance(path, Join) else self._members(path)

    def _members(self, path: Form) -> np.ndarray:
        if isinstance(path, Join):
            found = self._steps(path.target).get(path.relation, self._topic(path)[:0])
            if self.exclude_topic == "every_hop":
                found = found[~np.isin(found, self._topic(path))]
            return found
        assert isinstance(path, Entity | Name)
        if path not in self._starts:
            iris = [self.graph.conventions.iri(id) for id in self.graph.topics(path)]
            self._starts[path] = np.unique(nodes(iris))
        return self._starts[path]
