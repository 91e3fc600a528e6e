"""How a graph spells its ids, names and types."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from pyoxigraph import Literal, NamedNode

from icl_utils.errors import UserError

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
SUBCLASS = "http://www.w3.org/2000/01/rdf-schema#subClassOf"
_FREEBASE = "http://rdf.freebase.com/ns/"


@dataclass(frozen=True)
class Conventions:
    """An id is an IRI less the `namespace`, or one of the `aliases`, or a whole IRI."""

    namespace: str = ""
    name: str | None = LABEL  # with None, an entity's id is its name
    type: str = _RDF + "type"
    languages: tuple[str, ...] = ("en",)  # the tags that names may carry
    aliases: Mapping[str, str] = field(default_factory=dict)
    other_names: tuple[str, ...] = ()  # further relations that give names, the best first
    language: str = "en"  # the reader's

    def __post_init__(self) -> None:
        """These go into queries as they are."""
        object.__setattr__(self, "languages", tuple(self.languages))
        object.__setattr__(self, "other_names", tuple(self.other_names))
        try:
            for iri in filter(None, (self.namespace, *self.names, self.type)):
                NamedNode(iri)
            for tag in (*self.languages, self.language):
                Literal("", language=tag)
        except (ValueError, TypeError) as error:
            raise UserError(f"conventions need whole IRIs and language tags: {error}.") from None

    @property
    def tabular(self) -> bool:
        """In a graph read from a table, every cell is a node, and its id is its text."""
        return self.namespace == TABLE.namespace

    @property
    def text_languages(self) -> tuple[str, ...]:
        """The languages that a text answer may be in; any, if there are none."""
        named_in = {_primary(tag) for tag in self.languages}
        return tuple(
            tag for tag in dict.fromkeys([_primary(self.language), "en"]) if tag in named_in
        )

    def distance(self, tag: str) -> int:
        """How far a language is from the reader's: pt-BR, pt, pt-PT, none, en, en-GB, the rest."""
        tag, own = tag.lower(), self.language.lower()
        nearest = [tag == own, tag == _primary(own), _primary(tag) == _primary(own), not tag]
        return [*nearest, tag == "en", _primary(tag) == "en", True].index(True)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.other_names) if self.name else ()

    def is_proper(self, position: int) -> bool:
        """Whether one of the `names` gives what a node is really called."""
        iri = self.names[position]
        alternative = local_name(iri).lower().startswith(("alt", "nick"))
        return not position or not (alternative or _may_be_honorific(iri))

    def naming(self, name: str) -> str:
        """A pattern for the nodes ?s that have this name, a variable or a literal."""
        options = []
        for position, iri in enumerate(self.names):
            better = self.names[:position] if _may_be_honorific(iri) else ()
            unless = "".join(f" FILTER NOT EXISTS {{ ?s <{other}> [] }}" for other in better)
            options.append(f"{{ ?s <{iri}> {name}{unless} }}")
        return " UNION ".join(options)

    def iri(self, id: str) -> str:
        """An id as SPARQL. Whatever its text, the result is one IRI."""
        if self.tabular:
            return f"<{self.namespace}{quote(id, safe='')}>"
        whole = self.aliases.get(id) or (id if _is_iri(id) else self.namespace + id)
        try:
            return str(NamedNode(whole))
        except ValueError:
            return f"<{self.namespace or 'urn:unknown:'}{quote(id, safe='')}>"

    def id(self, iri: str) -> str:
        local = iri.removeprefix(self.namespace)
        if self.tabular:
            return unquote(local)
        if self.aliases.get(local_name(iri)) == iri:
            return local_name(iri)
        return iri if not local or local in self.aliases or _is_iri(local) else local


FREEBASE = Conventions(_FREEBASE, _FREEBASE + "type.object.name", _FREEBASE + "type.object.type")
RDFS = Conventions()
TABLE = Conventions("urn:icl-book:", name=None, languages=())
BLANK = "urn:blank:"  # where the blank nodes of a file get their IRIs
VALUE = _RDF + "value"  # links a table's cell to the number or date that it spells


def _may_be_honorific(iri: str) -> bool:
    """Outside Dublin Core, the title of something that has a name is "Dr" or "Director"."""
    return local_name(iri) == "title" and "purl.org/dc" not in iri


def _primary(tag: str) -> str:
    return tag.lower().partition("-")[0]


def _is_iri(text: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+.\-]*://|urn:|mailto:|tag:", text))


def local_name(iri: str) -> str:
    return re.split(r"[/#:]", iri)[-1]
