"""Readable names for relations: what stands at the two ends of each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from icl_utils.errors import UserError
from icl_utils.kbqa.forms.conventions import local_name
from icl_utils.kbqa.forms.tree import (
    And,
    Class,
    Comparison,
    CountOf,
    During,
    Entity,
    Form,
    Join,
    Literal,
    Name,
    Relation,
    Superlative,
    as_path,
    entities,
    renamed,
)

# MetaQA's graph is WikiMovies. These are the words of the thesis's operations.
WIKIMOVIES = {
    "directed_by": ("movie", "director"),
    "has_genre": ("movie", "genre"),
    "has_imdb_rating": ("movie", "rating"),
    "has_imdb_votes": ("movie", "votes"),
    "has_tags": ("movie", "tag"),
    "in_language": ("movie", "language"),
    "release_year": ("movie", "year"),
    "starred_actors": ("movie", "actor"),
    "written_by": ("movie", "writer"),
}
_OPERATORS = {
    **{"ARGMAX": "greatest", "ARGMIN": "least"},
    **{"lt": "below", "le": "at most", "gt": "above", "ge": "at least"},
}
_METAQA_SPELLINGS = {"tag": "tags", "rating": "imdbrating", "votes": "imdbvotes"}


@dataclass(frozen=True)
class Vocabulary:
    roles: Mapping[str, tuple[str, str]]
    operations: Mapping[str, Relation]
    labels: Mapping[str, str]  # of the relations that the graph itself names

    @cached_property
    def names(self) -> dict[Relation, str]:
        """Each step's first name among the operations."""
        return {step: name for name, step in reversed(list(self.operations.items()))}

    def ends(self, step: Relation) -> tuple[str, str]:
        """What `(JOIN step X)` starts from, and what it arrives at."""
        if step.id in self.roles:
            subject, value = self.roles[step.id]
            return (subject, value) if step.reverse else (value, subject)
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", local_name(step.id).rpartition(".")[2])
        name = self.labels.get(step.id, name)
        return "X", name.lower() if step.reverse else f"inverse of {name.lower()}"

    def wording(self, form: Form) -> str:
        """A form with no entities in it, for a model to rate: "movie -> actor -> movie"."""
        match form:
            case Join(step, Entity() | Name()):
                return " -> ".join(self.ends(step))
            case Join(step, Literal(value)):
                return f"{self.ends(step.flipped())[1]} is {value}"
            case Join(step, target):
                return f"{self.wording(target)} -> {self.ends(step)[1]}"
            case And(left, right):
                return " and ".join(sorted(map(self.wording, (left, right))))
            case CountOf(members):
                return f"number of {self.wording(members)}"
            case Superlative(operator, members, path):
                key = " ".join(self.ends(step.flipped())[1] for step in path)
                return f"{self.wording(members)} with the {_OPERATORS[operator]} {key}"
            case Comparison(operator, step, value):
                return f"{self.ends(step.flipped())[1]} {_OPERATORS[operator]} {value.value}"
            case During(members, _, time):
                return f"{self.wording(members)} during {time}"
        return local_name(form.id) if isinstance(form, Class) else "X"

    def by_wording(self, forms: Iterable[Form]) -> dict[str, list[Form]]:
        groups: dict[str, list[Form]] = {}
        for form in dict.fromkeys(forms):
            groups.setdefault(self.wording(form), []).append(form)
        return groups

    def gloss(self, id: str) -> str:
        """The words that a relation goes by."""
        return " ".join([*self.roles.get(id, ()), self.labels.get(id, ""), local_name(id)])

    def spelt(self, form: Form) -> str:
        """A form with its relations' labels, which tell a model more than P3 does."""
        return str(renamed(form, self.labels))

    def nested(self, form: Form) -> str:
        """A path as nested operations, `movie_to_year(actor_to_movie([Name]))`, if it can be."""
        names, path = self.names, as_path(form)
        if not path or not all(step in names for step in path):
            return self.spelt(form)
        calls = "".join(f"{names[step]}(" for step in reversed(path))
        return f"{calls}{entities(form)[0]}{')' * len(path)}"


def checked(roles: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, str]]:
    if not isinstance(roles, Mapping):
        raise UserError(
            "relation_names maps a relation to two words: directed_by: [movie, director]."
        )
    for relation, ends in roles.items():
        if not isinstance(ends, list | tuple) or len(ends) != 2:
            raise UserError(
                f"relation_names: {relation!r} needs two words, for its subject and its object, "
                "such as [movie, director]."
            )
    return {str(relation): (str(ends[0]), str(ends[1])) for relation, ends in roles.items()}


def for_graph(
    relations: Sequence[str], given: Mapping[str, tuple[str, str]], labels: Mapping[str, str]
) -> Vocabulary:
    """The given names, on top of WikiMovies' where the graph has no other relations."""
    if unknown := sorted(set(given) - set(relations)):
        raise UserError(f"relation_names has {unknown[0]!r}, which is no relation of the graph.")
    movies = set(relations) <= WIKIMOVIES.keys()
    roles = {id: WIKIMOVIES[id] for id in relations if movies} | dict(given)
    operations: dict[str, Relation] = {}
    for id, ends in roles.items():
        subject, value = (re.sub(r"\W+", "_", end) for end in ends)
        operations.setdefault(f"{subject}_to_{value}", Relation(id, reverse=True))
        operations.setdefault(f"{value}_to_{subject}", Relation(id))
    for word, spelling in _METAQA_SPELLINGS.items() if movies else ():
        if relation := operations.get(f"movie_to_{word}"):
            operations[f"movie_to_{spelling}"] = relation
    return Vocabulary(roles, operations, labels)
