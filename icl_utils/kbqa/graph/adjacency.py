"""A graph's edges as sorted arrays, to list the paths from an entity without a query for each.

A node is the 64-bit hash of its N-Triples spelling, so no table of nodes is held. Answers never
come from here: the form that is chosen is run as SPARQL.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from pandas.util import hash_array
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from icl_utils.kbqa.forms.tree import Relation

VERSION = 1
_BATCH = 100_000
_SAME_KIND, _MANY = 0.15, 30  # a share of the smaller set, and a number that is no accident


def nodes(spellings: Sequence[str]) -> np.ndarray:
    return hash_array(np.array(spellings, dtype=object), categorize=False)


def build(folder: Path, edges: Iterable[tuple[str, str, str]]) -> None:
    """Each edge is a subject's spelling, a relation's id and an object's spelling."""
    numbers: dict[str, int] = {}
    subjects, objects, codes = [nodes([])], [nodes([])], [np.zeros(0, np.int32)]
    edges = iter(edges)
    while batch := list(islice(edges, _BATCH)):
        subjects.append(nodes([edge[0] for edge in batch]))
        objects.append(nodes([edge[2] for edge in batch]))
        codes.append(np.array([numbers.setdefault(e[1], len(numbers)) for e in batch], np.int32))
    # Each edge is kept in both directions. An odd step goes from the subject to the object.
    order = np.argsort(np.concatenate(subjects + objects))
    steps = [2 * code + 1 for code in codes] + [2 * code for code in codes]
    columns = {"sources": subjects + objects, "targets": objects + subjects, "steps": steps}
    for name, parts in columns.items():
        np.save(folder / name, np.concatenate(parts)[order])
    (folder / "relations.json").write_text(json.dumps(list(numbers)))


class Adjacency:
    def __init__(self, folder: Path) -> None:
        self.sources, self.targets, self.steps = (
            np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
            for name in ("sources", "targets", "steps")
        )
        self.relations = json.loads((folder / "relations.json").read_text())

    def onward(self, members: np.ndarray) -> dict[Relation, np.ndarray]:
        """Each step that leads on from these nodes, with the distinct nodes that it reaches."""
        starts = np.searchsorted(self.sources, members, "left")
        sizes = np.searchsorted(self.sources, members, "right") - starts
        rows = np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        steps, targets = self.steps[rows], self.targets[rows]
        return {self._relation(s): _distinct(targets[steps == s]) for s in _distinct(steps)}

    @cached_property
    def kinds(self) -> dict[Relation, int]:
        """The kind of entity that each step starts from. Steps that share many start from one."""
        rows = np.append(0, np.diff(self.sources) != 0).cumsum()
        starts = csr_array((np.ones(len(rows)), (rows, self.steps))).sign()
        shared = (starts.T @ starts).tocoo()
        share = shared.data / np.minimum(*(shared.diagonal()[ends] for ends in shared.coords))
        shared.data = (share >= _SAME_KIND) | ((shared.data >= _MANY) & (share >= _SAME_KIND / 3))
        shared.eliminate_zeros()
        kinds = enumerate(connected_components(shared)[1])
        return {self._relation(step): kind for step, kind in kinds}

    def _relation(self, step: int) -> Relation:
        return Relation(self.relations[step // 2], bool(step % 2))


def _distinct(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_counts=True)[0]  # so it sorts, which beats its hash table
