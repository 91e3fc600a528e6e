"""Reading a graph's conventions off the graph itself."""

from collections import Counter
from dataclasses import replace

from icl_utils.kbqa.forms.conventions import (
    BLANK,
    FREEBASE,
    LABEL,
    SUBCLASS,
    TABLE,
    Conventions,
    local_name,
)
from icl_utils.kbqa.graph.endpoint import Endpoint
from icl_utils.kbqa.graph.stores import Embedded

# Vocabularies and a server's own bookkeeping, which say nothing about the user's data.
_SYSTEM = ("http://www.w3.org/", "http://www.openlinksw.com/")
# The local names of the relations that give names, the best first.
_NAMES = (
    *("preflabel", "label", "name", "title", "fullname", "fn", "legalname", "officialname"),
    *("headline", "altlabel", "alternatename", "nick"),
)
_TYPES = ("type", "is_a", "isa", "is a", "instance_of", "instance of")


def detect(backend: Embedded | Endpoint, given: Conventions | None = None) -> Conventions:
    """Read the conventions off the graph, or fill in the namespace that `given` leaves open."""
    if given and given.namespace:
        return given

    def column(query: str) -> list[str]:
        return [row[0].value for row in backend.select(query)]

    if not given and column(f"SELECT ?s WHERE {{ ?s <{FREEBASE.name}> ?o }} LIMIT 1"):
        return FREEBASE
    own = " && ".join(f'!STRSTARTS(STR(?s), "{prefix}")' for prefix in _SYSTEM)
    facts = f"?s ?r ?o FILTER({own})"
    # Unfiltered, this is many times faster, and a table has nothing to filter.
    every = sorted(column("SELECT DISTINCT ?r WHERE { ?s ?r ?o }"))
    if any(iri.startswith(TABLE.namespace) for iri in every):
        typing = [iri for iri in every if TABLE.id(iri).lower() in _TYPES]
        return replace(TABLE, type=typing[0]) if typing else TABLE

    predicates = sorted(column(f"SELECT DISTINCT ?r WHERE {{ {facts} }}"))
    names = [iri for word in _NAMES for iri in predicates if _word(iri) == word]
    name, *others = sorted(names, key=lambda iri: iri != LABEL) or [""]
    found = given or Conventions(name=name or None, other_names=tuple(others))
    spaces = column(
        f"SELECT ?space WHERE {{ {facts} FILTER(isIRI(?s)) "
        f'FILTER(!STRSTARTS(STR(?s), "{BLANK}")) '
        'BIND(REPLACE(STR(?s), "[^/#:]+$", "") AS ?space) } '
        "GROUP BY ?space ORDER BY DESC(COUNT(*)) ?space LIMIT 1"
    )
    kinds = f"{{ ?s <{found.type}> ?o }} UNION {{ ?s <{SUBCLASS}> ?o }}"
    classes = column(f"SELECT DISTINCT ?o WHERE {{ {kinds} FILTER({own}) }}")
    tags = f"SELECT DISTINCT (LANG(?o) AS ?l) WHERE {{ {found.naming('?o')} FILTER({own}) }}"
    return replace(
        found,
        namespace=spaces[0] if spaces else "",
        languages=tuple(sorted(filter(None, column(tags)))) if found.name else (),
        aliases=_unique_local_names(predicates + classes),
    )


def _word(iri: str) -> str:
    return local_name(iri).lower().replace("_", "").removeprefix("has")


def _unique_local_names(iris: list[str]) -> dict[str, str]:
    counts = Counter(map(local_name, set(iris)))
    return {local_name(iri): iri for iri in iris if counts[local_name(iri)] == 1}
