"""Logical forms as trees. `str(form)` is an S-expression that parses back to the same tree."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

XSD = "http://www.w3.org/2001/XMLSchema#"
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
NUMBER = re.compile(r"[+-]?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
DATE = re.compile(r"-?[0-9]{4,}(?:-[0-9]{2}(?:-[0-9]{2}(?:T[0-9:.]+)?)?)?")
_remembered = lru_cache(maxsize=4_096)  # a question's few forms are looked at many times


def _enclose(text: str, left: str, right: str) -> str:
    return left + text.replace("\\", "\\\\").replace(right, "\\" + right) + right


@_remembered
def _identifier(text: str) -> str:
    return text if re.fullmatch(r"[^\W\d][\w.\-]*", text) else _enclose(text, "<", ">")


@dataclass(frozen=True)
class Entity:
    id: str

    def __str__(self) -> str:
        return _identifier(self.id)


@dataclass(frozen=True)
class Name:
    """The entities with exactly this name."""

    text: str

    def __str__(self) -> str:
        return _enclose(self.text, "[", "]")


@dataclass(frozen=True)
class Class:
    id: str

    def __str__(self) -> str:
        return _identifier(self.id)


@dataclass(frozen=True)
class Literal:
    value: str
    datatype: str = ""

    def __str__(self) -> str:
        plain = NUMBER.fullmatch(self.value) or DATE.fullmatch(self.value)
        text = self.value if plain else _enclose(self.value, '"', '"')
        return f"{text}^^{self.datatype}" if self.datatype else text


@dataclass(frozen=True)
class Relation:
    id: str
    reverse: bool = False

    def flipped(self) -> "Relation":
        return Relation(self.id, not self.reverse)

    def __str__(self) -> str:
        return f"(R {_identifier(self.id)})" if self.reverse else _identifier(self.id)


@dataclass(frozen=True)
class Join:
    """The subjects whose `relation` value is in `target`."""

    relation: Relation
    target: "Form"

    def __str__(self) -> str:
        return f"(JOIN {self.relation} {self.target})"


@dataclass(frozen=True)
class And:
    left: "Form"
    right: "Form"

    def __str__(self) -> str:
        return f"(AND {self.left} {self.right})"


@dataclass(frozen=True)
class CountOf:
    members: "Form"

    def __str__(self) -> str:
        return f"(COUNT {self.members})"


@dataclass(frozen=True)
class Superlative:
    """The members with the greatest or least value at the end of `path`, ties kept."""

    operator: str
    members: "Form"
    path: tuple[Relation, ...]

    def __str__(self) -> str:
        chain = str(self.path[-1])
        for relation in reversed(self.path[:-1]):
            chain = f"(JOIN {relation} {chain})"
        return f"({self.operator} {self.members} {chain})"


@dataclass(frozen=True)
class Comparison:
    operator: str
    relation: Relation
    value: Literal

    def __str__(self) -> str:
        return f"({self.operator} {self.relation} {self.value})"


@dataclass(frozen=True)
class During:
    """TC: the members whose period, which starts at `relation`, overlaps a year or NOW."""

    members: "Form"
    relation: Relation
    time: str

    def __str__(self) -> str:
        return f"(TC {self.members} {self.relation} {self.time})"


Form = Entity | Name | Class | Literal | Join | And | CountOf | Superlative | Comparison | During
Part = Form | Relation


def walk(form: Part) -> Iterator[Part]:
    """Every node of a tree, outermost first."""
    waiting: list[Any] = [form]
    while waiting:
        if (kind := type(node := waiting.pop())) is tuple:
            waiting += reversed(node)
        elif kind is not bool and not isinstance(node, str):
            yield node
            waiting += reversed(vars(node).values())


def rewrite(node: Any, change: Callable[[Part], Part]) -> Any:
    """The tree with `change` applied to every node, innermost first."""
    if isinstance(node, str | bool):
        return node
    if isinstance(node, tuple):
        return tuple(rewrite(step, change) for step in node)
    return change(type(node)(*[rewrite(value, change) for value in vars(node).values()]))


@_remembered
def entities(form: Form) -> tuple[Entity | Name, ...]:
    return tuple(node for node in walk(form) if isinstance(node, Entity | Name))


def steps(form: Form) -> tuple[Relation, ...]:
    """Every relation with its direction, outermost first."""
    return as_path(form)[::-1] or tuple(node for node in walk(form) if isinstance(node, Relation))


def relations(form: Form) -> tuple[str, ...]:
    return tuple([step.id for step in steps(form)])


@_remembered
def frame(form: Form) -> str:
    """The logical frame: what remains when entities, relations and classes are masked."""

    def mask(node: Part) -> Part:
        if isinstance(node, Entity | Name):
            return Name("entity")
        if isinstance(node, Relation):
            return Relation("relation")
        return Class("class") if isinstance(node, Class) else node

    return str(rewrite(form, mask))


@_remembered
def shape(form: Form) -> str:
    """What remains when only the entities are masked: the same question about anything."""
    return str(swapped(form, dict.fromkeys(entities(form), Name("X"))))


def swapped(form: Form, changes: Mapping[Any, Part]) -> Form:
    """The form with other parts in the place of some."""
    return rewrite(form, lambda part: changes.get(part, part)) if changes else form


def renamed(form: Form, names: Mapping[str, str]) -> Form:
    """The form with other names for some of its relations."""
    return swapped(
        form, {s: Relation(names[s.id], s.reverse) for s in steps(form) if s.id in names}
    )


def as_path(form: Form) -> tuple[Relation, ...]:
    """The steps outwards from the entity of a chain of JOINs; empty for any other form."""
    path: tuple[Relation, ...] = ()
    while isinstance(form, Join):
        path, form = (form.relation, *path), form.target
    return path if isinstance(form, Entity | Name) else ()


def follow(start: Form, path: tuple[Relation, ...]) -> Form:
    """The chain of JOINs that walks `path` from `start`."""
    for relation in path:
        start = Join(relation, start)
    return start
