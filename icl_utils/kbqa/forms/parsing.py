"""One parser for S-expressions and for MetaQA's nested operations."""

import re
from collections.abc import Mapping

from icl_utils.errors import UserError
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
    walk,
)

MAX_DEPTH = 32
MAX_LENGTH = 5_000
MAX_SUPERLATIVES = 4  # each one doubles the SPARQL inside it

_ATOM = re.compile(r"[^\s()]+")
_OPERATION = re.compile(r"([\w.\-]+)\(")
_DATATYPE = re.compile(r"\^\^<?(?:xsd:|" + re.escape(XSD) + r")?([A-Za-z]+)>?")
# A closing mark counts only at the end of a word, so [[REC]] needs no escape.
_ENCLOSED = {
    left: re.compile(rf"\{left}((?:\\.|[^\\])*?)\{right}(?=[\s()^]|\Z)", re.DOTALL)
    for left, right in ("[]", "<>", '""')
}


class MalformedForm(UserError):
    """Text that is not a logical form."""


def parse(text: str, operations: Mapping[str, Relation] | None = None, example: str = "") -> Form:
    """Parse a form. `operations` names the steps of nested forms, like `movie_to_year([X])`."""
    if len(text) > MAX_LENGTH:
        raise MalformedForm(f"A logical form may have {MAX_LENGTH:,} characters at most.")
    reader = _Reader(text, operations or {})
    if reader.peek() != "(" and not _OPERATION.match(text, reader.at):
        raise reader.error("'(' and an operator" + (example and f", as in {example},"))
    form = reader.operation(depth=0)
    if reader.peek():
        raise reader.error("the end")
    if sum(isinstance(node, Superlative) for node in walk(form)) > MAX_SUPERLATIVES:
        raise MalformedForm(f"A logical form may have {MAX_SUPERLATIVES} superlatives at most.")
    return form


class _Reader:
    def __init__(self, text: str, operations: Mapping[str, Relation]) -> None:
        self.text, self.operations, self.at = text, operations, 0

    def error(self, expected: str) -> MalformedForm:
        return MalformedForm(
            f"Malformed logical form {self.text[:120]!r}: "
            f"expected {expected} at character {self.at + 1}."
        )

    def peek(self) -> str:
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        return self.text[self.at : self.at + 1]

    def take(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        self.peek()
        if not (match := pattern.match(self.text, self.at)):
            raise self.error(expected)
        self.at = match.end()
        return match

    def close(self) -> None:
        if self.peek() != ")":
            raise self.error("')'")
        self.at += 1

    def opens(self, operator: str) -> bool:
        self.peek()
        match = re.compile(rf"\(\s*{operator}(?=[\s(])", re.IGNORECASE).match(self.text, self.at)
        self.at = match.end() if match else self.at
        return bool(match)

    def enclosed(self) -> str:
        match = self.take(_ENCLOSED[self.peek()], "a closing bracket or quote")
        return re.sub(r'\\([\\\]>"])', r"\1", match[1])

    def identifier(self, expected: str) -> str:
        return self.enclosed() if self.peek() in _ENCLOSED else self.take(_ATOM, expected)[0]

    def relation(self) -> Relation:
        if not self.opens("R"):
            return Relation(self.identifier("a relation"))
        relation = Relation(self.identifier("a relation"), reverse=True)
        self.close()
        return relation

    def chain(self, depth: int) -> tuple[Relation, ...]:
        self.check(depth)
        if not self.opens("JOIN"):
            return (self.relation(),)
        path = self.chain(depth + 1) + self.chain(depth + 1)
        self.close()
        return path

    def check(self, depth: int) -> None:
        if depth >= MAX_DEPTH:
            raise MalformedForm(f"A logical form may be nested {MAX_DEPTH} deep at most.")

    def members(self, depth: int) -> Form:
        """A set, where a bare word is a class."""
        self.check(depth)
        if self.peek() == "[":
            return Name(self.enclosed())
        if self.peek() != "(":
            return Class(self.identifier("a class or a form"))
        self.at += 1
        form = self.application(self.take(_ATOM, "an operator")[0], depth + 1)
        self.close()
        return form

    def operation(self, depth: int) -> Form:
        """Any number of nested operations, around what JOIN may take."""
        self.peek()
        if not (match := _OPERATION.match(self.text, self.at)):
            return self.target(depth)
        self.check(depth + 1)
        self.at = match.end()
        relation = self.operations.get(match[1], Relation(match[1], reverse=True))
        form = Join(relation, self.operation(depth + 1))
        self.close()
        return form

    def application(self, operator: str, depth: int) -> Form:
        match operator.upper():
            case "JOIN":
                return Join(self.relation(), self.target(depth))
            case "AND":
                return And(self.members(depth), self.members(depth))
            case "COUNT" if depth == 1:
                return CountOf(self.members(depth))
            case "ARGMAX" | "ARGMIN":
                return Superlative(operator.upper(), self.members(depth), self.chain(depth))
            case "TC":
                return During(self.members(depth), self.relation(), self.time())
            case _ if operator.lower() in COMPARISONS:
                return Comparison(operator.lower(), self.relation(), self.quantity())
        self.at -= len(operator)
        raise self.error("JOIN, AND, ARGMAX, ARGMIN, lt, le, gt, ge, TC or an outermost COUNT")

    def time(self) -> str:
        return self.take(re.compile(r"(NOW|[0-9]{4})(\^\^[^\s()]+)?"), "a year or NOW")[1]

    def quantity(self) -> Literal:
        value = self.target(MAX_DEPTH - 1) if self.peek() != "(" else None
        text = value.text if isinstance(value, Name) else getattr(value, "value", "")
        if not (NUMBER.fullmatch(text) or DATE.match(text)):
            raise self.error("a number or a date")
        return value if isinstance(value, Literal) else Literal(text)

    def target(self, depth: int) -> Form:
        """The last argument of JOIN, where a bare word is an entity."""
        if self.peek() in ("(", "["):
            return self.members(depth)
        if self.peek() == "<":
            return Entity(self.enclosed())
        quoted = self.peek() == '"'
        text = self.enclosed() if quoted else self.bare_text()
        if typed := _DATATYPE.match(self.text, self.at):
            self.at = typed.end()
            return Literal(text, XSD + typed[1])
        if quoted or NUMBER.fullmatch(text) or DATE.fullmatch(text):
            return Literal(text)
        return Entity(text) if _ATOM.fullmatch(text) else Name(text)

    def bare_text(self) -> str:
        """Up to the closing parenthesis: the thesis's drafts write names with no brackets."""
        start, level = self.at, 0
        while self.at < len(self.text) and not self.text.startswith("^^", self.at):
            level += {"(": 1, ")": -1}.get(self.text[self.at], 0)
            if level < 0:
                break
            self.at += 1
        if not (text := self.text[start : self.at].strip()):
            raise self.error("an entity, a value or a form")
        return text
