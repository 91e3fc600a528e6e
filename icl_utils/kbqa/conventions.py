"""How a graph spells its ids, names and types."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote

from pyoxigraph import Literal, NamedNode

from icl_utils.errors import UserError
from icl_utils.kbqa.backends import Backend

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
_FREEBASE = "http://rdf.freebase.com/ns/"
# Vocabularies and a server's own bookkeeping, which say nothing about the user's data.
_SYSTEM = ("http://www.w3.org/", "http://www.openlinksw.com/")
_NAMES = ("preflabel", "label", "name", "title")
_TYPES = ("type", "is_a", "isa", "is a", "instance_of", "instance of")


@dataclass(frozen=True)
class Conventions:
    """An id is an IRI less the `namespace`, or one of the `aliases`, or a whole IRI."""

    namespace: str = ""
    name: str | None = _LABEL  # with None, an entity's id is its name
    type: str = _RDF + "type"
    languages: tuple[str, ...] = ("en",)  # the tags that names may carry
    aliases: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """These go into queries as they are."""
        object.__setattr__(self, "languages", tuple(self.languages))
        try:
            for iri in filter(None, (self.namespace, self.name, self.type)):
                NamedNode(iri)
            for tag in self.languages:
                Literal("", language=tag)
        except ValueError as error:
            raise UserError(f"conventions need whole IRIs and language tags: {error}.") from None

    @property
    def tabular(self) -> bool:
        """In a graph read from a table, every cell is a node, and its id is its text."""
        return self.namespace == TABLE.namespace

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
VALUE = _RDF + "value"  # links a table's cell to the number or date that it spells


def _is_iri(text: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+.\-]*://|urn:|mailto:|tag:", text))


def local_name(iri: str) -> str:
    return re.split(r"[/#:]", iri)[-1]


def detect(backend: Backend, given: Conventions | None = None) -> Conventions:
    """Read the conventions off the graph, or fill in the namespace that `given` leaves open."""
    if given and given.namespace:
        return given

    def column(query: str) -> list[str]:
        return [row[0].value for row in backend.select(query)]

    if not given and column(f"SELECT ?s WHERE {{ ?s <{FREEBASE.name}> ?o }} LIMIT 1"):
        return FREEBASE
    own = " && ".join(f'!STRSTARTS(STR(?s), "{prefix}")' for prefix in _SYSTEM)
    facts = f"?s ?r ?o FILTER({own})"
    predicates = sorted(column(f"SELECT DISTINCT ?r WHERE {{ {facts} }}"))
    if any(iri.startswith(TABLE.namespace) for iri in predicates):
        typing = [iri for iri in predicates if TABLE.id(iri).lower() in _TYPES]
        return replace(TABLE, type=typing[0]) if typing else TABLE

    found = given or replace(RDFS, name=_name_predicate(predicates))
    spaces = column(
        f"SELECT ?space WHERE {{ {facts} FILTER(isIRI(?s)) "
        'BIND(REPLACE(STR(?s), "[^/#:]+$", "") AS ?space) } '
        "GROUP BY ?space ORDER BY DESC(COUNT(*)) ?space LIMIT 1"
    )
    classes = column(f"SELECT DISTINCT ?o WHERE {{ ?s <{found.type}> ?o FILTER({own}) }}")
    tags = f"SELECT DISTINCT (LANG(?o) AS ?l) WHERE {{ ?s <{found.name}> ?o FILTER({own}) }}"
    return replace(
        found,
        namespace=spaces[0] if spaces else "",
        languages=tuple(sorted(filter(None, column(tags)))) if found.name else (),
        aliases=_unique_local_names(predicates + classes),
    )


def _name_predicate(predicates: list[str]) -> str | None:
    if _LABEL in predicates:
        return _LABEL
    return next((p for word in _NAMES for p in predicates if local_name(p).lower() == word), None)


def _unique_local_names(iris: list[str]) -> dict[str, str]:
    counts = Counter(map(local_name, set(iris)))
    return {local_name(iri): iri for iri in iris if counts[local_name(iri)] == 1}
