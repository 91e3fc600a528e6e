"""The compiler from logical forms to standard SPARQL 1.1."""

import itertools
import re
import typing
from collections.abc import Callable, Sequence

import pyoxigraph

from icl_utils.errors import UserError
from icl_utils.kbqa.forms.conventions import VALUE, Conventions
from icl_utils.kbqa.forms.tree import (
    COMPARISONS,
    DATE,
    NUMBER,
    XSD,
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
    entities,
)
from icl_utils.kbqa.forms.values import ZONE, comparison, sort_keys

Exclusion = typing.Literal["never", "answers", "every_hop"]
NOW = "2015-08-10"  # the date of the last Freebase dump
_NOTHING = "<urn:unknown:>"


def text_literals(text: str, languages: Sequence[str]) -> list[str]:
    """Every way in which the graph may store this text, escaped."""
    plain = str(pyoxigraph.Literal(text))
    return [plain, f"{plain}^^<{XSD}string>", *(f"{plain}@{tag}" for tag in languages)]


class Compiler:
    """Compiles one form. `named` gives a name's entities, and `narrower` a class's subclasses."""

    def __init__(
        self,
        form: Form,
        conventions: Conventions,
        named: Callable[[str], Sequence[str]],
        exclude_topic: Exclusion,
        narrower: Callable[[list[str]], list[str]] = list,
    ) -> None:
        if exclude_topic not in typing.get_args(Exclusion):
            raise UserError(
                f"exclude_topic is 'never', 'answers' or 'every_hop', not {exclude_topic!r}."
            )
        self.form, self.conventions, self.named = form, conventions, named
        self.exclude_topic, self.narrower = exclude_topic, narrower
        self.topics = list(dict.fromkeys(iri for e in entities(form) for iri in self.iris(e)))
        self.variables = (f"?v{number}" for number in itertools.count(1))
        self.answers = {"?x"}  # the variables that range over possible answers

    def query(self) -> str:
        form = self.form
        head = "(COUNT(DISTINCT ?x) AS ?count)" if isinstance(form, CountOf) else "DISTINCT ?x"
        lines = self.pattern(form, "?x") + self.exclusions("?x", is_answer=True)
        if tags := self.conventions.text_languages:
            spoken = " || ".join(f'LANGMATCHES(LANG(?x), "{tag}")' for tag in tags)
            lines.append(f'FILTER(!isLiteral(?x) || LANG(?x) = "" || {spoken})')
        return "\n".join([f"SELECT {head} WHERE {{", *(f"  {line}" for line in lines), "}"])

    def members(self) -> str:
        """A pattern that binds ?x to the members of the form, to build other queries on."""
        excluded = [] if isinstance(self.form, Entity | Name) else self.exclusions("?x")
        lines = self.pattern(self.form, "?x") + excluded
        return " ".join(_distinct("?x", lines) if isinstance(self.form, Join) else lines)

    def iris(self, entity: Entity | Name) -> list[str]:
        ids = [entity.id] if isinstance(entity, Entity) else self.named(entity.text)
        return [self.conventions.iri(id) for id in ids] or [_NOTHING]

    def exclusions(self, variable: str, is_answer: bool = False) -> list[str]:
        if self.exclude_topic == "every_hop" or (is_answer and self.exclude_topic == "answers"):
            return [f"FILTER({variable} != {topic})" for topic in self.topics]
        return []

    def edge(self, subject: str, relation: Relation, value: str) -> str:
        subject, value = (value, subject) if relation.reverse else (subject, value)
        return f"{subject} {self.conventions.iri(relation.id)} {value} ."

    def value_of(self, subject: str, path: Sequence[Relation]) -> tuple[list[str], str]:
        """The lines that reach the literal at the end of a path, and its variable."""
        lines = []
        for relation in path:
            lines.append(self.edge(subject, relation, subject := next(self.variables)))
        if self.conventions.tabular:
            lines.append(f"{subject} <{VALUE}> {(subject := next(self.variables))} .")
        return lines, subject

    def pattern(self, form: Form, x: str) -> list[str]:
        match form:
            case Entity() | Name():
                return [f"VALUES {x} {{ {' '.join(self.iris(form))} }}"]
            case Class(id):
                kinds = map(self.conventions.iri, self.narrower([id]))
                return [" UNION ".join(f"{{ {x} <{self.conventions.type}> {k} }}" for k in kinds)]
            case And(left, right):
                return self.pattern(right, x) + self.pattern(left, x)
            case CountOf(members):
                return self.pattern(members, x)
            case Join(relation, Literal() as value):
                return self.equality(x, relation, value)
            case Join(relation, Entity() | Name() as entity) if len(self.iris(entity)) == 1:
                return [self.edge(x, relation, self.iris(entity)[0])]
            case Join(relation, target):
                y = next(self.variables)
                excluded = [] if isinstance(target, Name) else self.exclusions(y)
                lines = self.pattern(target, y) + excluded
                if not isinstance(target, Name | Entity):
                    lines = _distinct(y, lines)
                return [*lines, self.edge(x, relation, y)]
            case Comparison(operator, relation, value):
                lines, v = self.value_of(x, [relation])
                return [*lines, f"FILTER({comparison(v, COMPARISONS[operator], value)})"]
            case Superlative():
                return self.superlative(form, x)
            case During():
                return self.during(form, x)
        raise UserError(f"The value {form} is not a set.")

    def equality(self, x: str, relation: Relation, value: Literal) -> list[str]:
        if NUMBER.fullmatch(value.value) or DATE.fullmatch(re.sub(ZONE, "", value.value)):
            lines, v = self.value_of(x, [relation])
            return [*lines, f"FILTER({comparison(v, '=', value)})"]
        if self.conventions.tabular:
            return [self.edge(x, relation, self.conventions.iri(value.value))]
        v = next(self.variables)
        if value.datatype == XSD + "boolean":
            truth = "true" if value.value.lower() in ("true", "1") else "false"
            return [self.edge(x, relation, v), f"FILTER({v} = {truth})"]
        return [self.edge(x, relation, v), f"FILTER(STR({v}) = {pyoxigraph.Literal(value.value)})"]

    def superlative(self, form: Superlative, x: str) -> list[str]:
        descending = form.operator == "ARGMAX"

        def keyed(member: str) -> tuple[list[str], tuple[str, str]]:
            lines, v = self.value_of(member, form.path)
            excluded = self.exclusions(member, is_answer=x in self.answers)
            lines = [*self.pattern(form.members, member), *lines, *excluded]
            return [*lines, f"FILTER(isLiteral({v}))"], sort_keys(v, descending)

        rival, best, tie = next(self.variables), next(self.variables), next(self.variables)
        if x in self.answers:
            self.answers.add(rival)
        (rivals, theirs), (lines, own) = keyed(rival), keyed(x)
        order = "DESC" if descending else "ASC"
        return [
            f"{{ SELECT ({theirs[0]} AS {best}) ({theirs[1]} AS {tie}) WHERE {{",
            *(f"  {line}" for line in rivals),
            # Virtuoso's MAX of such a key is unbound, so the rivals are sorted instead.
            f"}} ORDER BY {order}({best}) {order}({tie}) LIMIT 1 }}",
            *lines,
            f"FILTER({own[0]} = {best} && {own[1]} = {tie})",
        ]

    def during(self, form: During, x: str) -> list[str]:
        """A member fails only if it starts too late or ends too early: open ends pass."""
        time = Literal(NOW if form.time == "NOW" else form.time, XSD + "date")
        lines = self.pattern(form.members, x)
        end = re.sub(r"from(?!.*from)", "to", form.relation.id)
        end = re.sub(r"start(?!.*start)", "end", end) if end == form.relation.id else end
        for relation, too_far in ((form.relation.id, ">"), (end, "<")):
            edges, v = self.value_of(x, [Relation(relation)])
            test = comparison(v, too_far, time)
            lines.append(f"FILTER NOT EXISTS {{ {' '.join(edges)} FILTER({test}) }}")
        return lines


def _distinct(variable: str, lines: list[str]) -> list[str]:
    """Each member once. Else a hop through a hub multiplies the rows of the hop before it."""
    return [f"{{ SELECT DISTINCT {variable} WHERE {{", *(f"  {line}" for line in lines), "} }"]
