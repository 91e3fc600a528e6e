"""What the method asks of a graph, whether it is in files or at an endpoint."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from icl_utils.kbqa.forms.conventions import BLANK, SUBCLASS, VALUE, Conventions, local_name
from icl_utils.kbqa.forms.parsing import parse
from icl_utils.kbqa.forms.sparql import Compiler, Exclusion, text_literals
from icl_utils.kbqa.forms.tree import XSD, Entity, Form, Join, Name, Relation, entities, renamed
from icl_utils.kbqa.graph import adjacency, files, names, vocabulary
from icl_utils.kbqa.graph.endpoint import Endpoint
from icl_utils.kbqa.graph.ontology import Ontology
from icl_utils.kbqa.graph.retrieval import SchemaIndex
from icl_utils.kbqa.graph.stores import Embedded, Term
from icl_utils.written import cache_folder

_DIRECT_CLAIM = "http://wikiba.se/ontology#directClaim"
_SUBCLASS_LINKS = (SUBCLASS, "http://www.wikidata.org/prop/direct/P279")
_SUBCLASS_CELLS = ("subclass_of", "subclass of", "subClassOf", "rdfs:subClassOf")
_MIRRORED = 10_000  # facts of a relation, that are looked at to find its inverse
_CHUNK = 200  # ids in one query
_MOST_LINKS = 2_000
_CACHED_QUERIES = 4_096


@dataclass(eq=False, repr=False)
class Graph:
    backend: Embedded | Endpoint
    conventions: Conventions
    relation_names: Mapping[str, tuple[str, str]]
    popularity: Path | None
    ontology: Ontology | None
    notices: list[str]

    def __post_init__(self) -> None:
        self.select = lru_cache(maxsize=_CACHED_QUERIES)(self.backend.select)
        self.forwards = cache(self._forwards)

    @cached_property
    def folder(self) -> Path:
        """Where the graph's indexes are kept. An endpoint's is worked out only if it is needed."""
        if isinstance(self.backend, Embedded):
            return self.backend.folder.parent
        # It is the names that are indexed here. A sum of hashes shows that any one has changed.
        names = self.conventions.naming("?o") or "?s ?r ?o"
        names += " FILTER(isIRI(?s) && !isBlank(?o))"
        text = "CONCAT(STR(?s), STR(?o))"
        number = f'<{XSD}integer>(CONCAT("1", SUBSTR(REPLACE(MD5({text}), "[a-f]", ""), 1, 6)))'
        # With a surface map, no name comes from the endpoint.
        total = "COUNT(*)" if self.popularity else f"SUM({number})"
        with self.backend.scanning("Finding entities by name takes an index of all names"):
            state = self.select(f"SELECT ({total} AS ?n) WHERE {{ {names} }}")
        key = files.digest(self.backend.url)
        return cache_folder() / "graphs" / key / files.digest(key, state)

    @property
    def fingerprint(self) -> str:
        return self.folder.name

    def execute(self, form: str | Form, exclude_topic: Exclusion = "answers") -> set[str]:
        """The form's answers: ids of entities, or values."""
        terms = [term for (term,) in self.select(self.sparql(form, exclude_topic))]
        # A text that is there in the reader's language is not repeated in English.
        own = self.conventions.text_languages[:1]
        if own and any(term.language.partition("-")[0] == own[0] for term in terms):
            terms = [term for term in terms if term.language.partition("-")[0] in (*own, "")]
        return set(map(self._text, terms))

    def sparql(self, form: str | Form, exclude_topic: Exclusion = "answers") -> str:
        return self._compiler(self.parse(form), exclude_topic).query()

    def _compiler(self, form: Form, exclude_topic: Exclusion = "never") -> Compiler:
        return Compiler(form, self.conventions, self.named, exclude_topic, self._with_kin)

    def labels(self, ids: Iterable[str]) -> dict[str, str]:
        """A readable name for each id. What has no name stands for itself."""
        wanted, own = sorted(ids), self.conventions
        options = [
            (own.distance(term.language), rank, term.value, id)
            for rank, name in enumerate(own.names)
            for id, term in self._about(wanted, f"?s ?o WHERE {{ %s ?s <{name}> ?o }}")
            if term.kind == "literal"
        ]
        # A name in another language is still better than an untagged "Dr" or nickname.
        options.sort(key=lambda option: (not own.is_proper(option[1]), option), reverse=True)
        return {id: id for id in wanted} | {id: name for _, _, name, id in options}

    def parse(self, form: str | Form) -> Form:
        if not isinstance(form, str):
            return form
        nested = not form.lstrip().startswith("(")
        tree = parse(form, self.vocabulary.operations, self._example) if nested else parse(form)
        if self.conventions.aliases and (labels := self.vocabulary.labels):
            return renamed(tree, {label: id for id, label in labels.items()})
        return tree

    @cached_property
    def _example(self) -> str:
        """A form that this graph can answer, to show with a malformed one."""
        for id in self.relations[:1]:
            for subject in self._ids(f"?r {self.conventions.iri(id)} ?o", "LIMIT 1"):
                return str(Join(Relation(id, True), Name(self.labels([subject])[subject])))
        return ""

    def named(self, text: str) -> list[str]:
        """The entities with exactly this name."""
        if self.conventions.tabular:
            return [files.plain(text)]
        if not self.conventions.name:
            return sorted({text, text.replace(" ", "_")})
        texts = dict.fromkeys([text, *(unicodedata.normalize(f, text) for f in ("NFC", "NFD"))])
        spellings = [s for each in texts for s in text_literals(each, self.conventions.languages)]
        options = " UNION ".join(map(self.conventions.naming, spellings))
        query = f"SELECT DISTINCT ?s WHERE {{ {options} FILTER(isIRI(?s)) }}"
        return sorted(self._text(term) for (term,) in self.select(query))

    def entities_like(self, name: str) -> list[str]:
        """The entities of this name, else of the nearest by BM25; the most popular first."""
        found = []
        for homonyms in self.name_index.nearest(name):
            ids = list(dict.fromkeys(entry.id for entry in homonyms))
            if len(ids) > 1 and homonyms[0].popularity is None:  # FACC1's counts come sorted
                degrees, verbatim = self.degrees(ids), {e.id for e in homonyms if e.name == name}
                ids.sort(key=lambda id: (id not in verbatim, -degrees[id], id))
            found += ids
        return list(dict.fromkeys(found))

    def entity(self, id: str) -> Entity | Name:
        return Name(id) if self.conventions.tabular else Entity(id)

    def topics(self, form: Form) -> list[str]:
        """The ids of the entities that a form mentions."""
        found = (self.named(e.text) if isinstance(e, Name) else [e.id] for e in entities(form))
        return list(chain.from_iterable(found))

    def degrees(self, ids: Sequence[str]) -> dict[str, int]:
        query = "?s (COUNT(*) AS ?n) WHERE { { %s ?s ?r ?o } UNION { %s ?o ?r ?s } } GROUP BY ?s"
        return dict.fromkeys(ids, 0) | {id: int(n.value) for id, n in self._about(ids, query)}

    def steps_from(self, form: Form, exclude_topic: Exclusion = "never") -> list[Relation]:
        """Each `r` for which `(JOIN r form)` has a member."""
        members = self._compiler(form, exclude_topic).members()
        return [
            Relation(id, reverse)
            for reverse, edge in ((True, "?x ?r ?y"), (False, "?y ?r ?x"))
            for id in self._relations(f"{members} {edge}")
        ]

    def relations_near(self, entity: str) -> set[str]:
        """The relations within two hops of an entity, in either direction."""
        iri, kind = self.conventions.iri(entity), self.conventions.type
        firsts = (f"{iri} ?p ?x FILTER(?p != <{kind}> && !isLiteral(?x))", f"?x ?p {iri}")
        hops = [f"?x ?r ?y . {first}" for first in firsts] + [f"?y ?r ?x . {f}" for f in firsts]
        return {id for hop in hops for id in self._relations(hop)}

    def has_members(self, form: Form) -> bool:
        return bool(self.select(f"SELECT ?x WHERE {{ {self._compiler(form).members()} }} LIMIT 1"))

    def links(self, form: Join) -> list[tuple[str, str]]:
        """Each member of a JOIN, with each member of its target that it is linked to."""
        compiler = self._compiler(form.target)
        pattern = f"{compiler.members()} {compiler.edge('?y', form.relation, '?x')}"
        rows = self.select(f"SELECT DISTINCT ?y ?x WHERE {{ {pattern} }} LIMIT {_MOST_LINKS}")
        return sorted((self._text(member), self._text(target)) for member, target in rows)

    def classes_of(self, form: Form | None = None) -> list[str]:
        """The classes of a form's members, or of anything, with their superclasses."""
        members = self._compiler(form).members() if form else ""
        return self._with_kin(self._ids(f"{members} ?x <{self.conventions.type}> ?r"), "?s {} ?o")

    def _with_kin(self, classes: list[str], link: str = "?o {} ?s") -> list[str]:
        """These classes, and all that the link leads to: their subclasses, unless it is turned."""
        own, found = self.conventions, dict.fromkeys(classes)
        iris = map(own.iri, _SUBCLASS_CELLS if own.tabular else _SUBCLASS_LINKS)
        pattern = " UNION ".join(f"{{ %s {link.format(iri)} }}" for iri in iris)
        while classes:  # Virtuoso's property paths fail on cycles
            kin = {self._text(kind) for _, kind in self._about(classes, f"?s ?o {{ {pattern} }}")}
            found |= dict.fromkeys(classes := sorted(kin - found.keys()))
        return list(found)

    def _forwards(self, step: Relation) -> Relation:
        """The same step along the inverse relation, if it goes backwards and the graph has one."""
        twins = () if step.reverse else self._mirrors(step.id)
        return next((Relation(id, True) for id in twins if step.id in self._mirrors(id)), step)

    def _mirrors(self, id: str) -> list[str]:
        """The relations that hold each of this one's facts the other way round."""
        pairs = f"DISTINCT ?s ?o WHERE {{ ?s {self.conventions.iri(id)} ?o }} LIMIT {_MIRRORED}"
        ((total,),) = self.select(f"SELECT (COUNT(*) AS ?n) WHERE {{ SELECT {pairs} }}")
        query = f"SELECT ?r (COUNT(*) AS ?n) WHERE {{ {{ SELECT {pairs} }} ?o ?r ?s }} GROUP BY ?r"
        return sorted(self._text(r) for r, n in self.select(query) if n.value == total.value)

    @cached_property
    def relations(self) -> list[str]:
        return sorted(self.ontology.roles) if self.ontology else self._relations("?s ?r ?o")

    @cached_property
    def vocabulary(self) -> vocabulary.Vocabulary:
        return vocabulary.for_graph(self.relations, self.relation_names, self._relation_labels())

    @cached_property
    def relation_index(self) -> SchemaIndex:
        roles = {id: " ".join(ends) for id, ends in self.vocabulary.roles.items()}
        return SchemaIndex(self.relations, {**self.vocabulary.labels, **roles})

    @cached_property
    def class_index(self) -> SchemaIndex:
        return SchemaIndex(self.ontology.classes if self.ontology else self.classes_of())

    @cached_property
    def name_index(self) -> names.NameIndex:
        counts = self.popularity and files.file_digest(self.popularity)
        folder = self.folder / f"names-{files.digest(names.VERSION, self.conventions, counts)}"
        files.build_once(folder, lambda draft: names.build(draft / "names.db", self._entries()))
        return names.NameIndex(folder / "names.db")

    @cached_property
    def adjacency(self) -> adjacency.Adjacency | None:
        """None at an endpoint, whose edges are not ours to copy."""
        if not isinstance(self.backend, Embedded):
            return None
        iris = {self.conventions.iri(id)[1:-1]: id for id in self._relations("?s ?r ?o")}
        edges = self.backend.edges(iris, self.conventions.text_languages)
        folder = self.folder / f"edges-{files.digest(adjacency.VERSION, self.conventions)}"
        files.build_once(folder, lambda draft: adjacency.build(draft, edges))
        return adjacency.Adjacency(folder)

    def _entries(self) -> Iterator[names.Entry]:
        if self.popularity:
            yield from names.read_facc1(self.popularity)
            if isinstance(self.backend, Endpoint):
                return  # paging through all of Freebase's names takes hours, and FACC1 has them
        own, nodes = self.conventions, "{ ?s ?r ?o } UNION { ?o ?r ?s } FILTER(isIRI(?s))"
        if own.name:
            # A relation's label names no entity: "genre" in a question is not its topic.
            schema = set(self.relations) | {*self._properties.values()} if own.aliases else ()
            query = (
                f"SELECT ?s ?o WHERE {{ {own.naming('?o')} FILTER(isIRI(?s) && isLiteral(?o)) }}"
            )
            for node, name in self.backend.stream(query):
                if (id := own.id(node)) not in schema:
                    yield names.Entry(name, id)
            if not (own.aliases and isinstance(self.backend, Embedded)):
                return
            nodes += f" FILTER(?r != <{own.type}>) FILTER NOT EXISTS {{ {own.naming('?name')} }}"
        for (node,) in self.backend.stream(f"SELECT DISTINCT ?s WHERE {{ {nodes} }}"):
            if not node.startswith(BLANK):
                id = own.id(node)
                yield names.Entry(id if own.tabular else unquote(local_name(id)), id)

    @cached_property
    def _properties(self) -> dict[str, str]:
        """Wikibase puts a relation's label on another node. This is that node, by relation."""
        rows = self.select(f"SELECT ?r ?s WHERE {{ ?s <{_DIRECT_CLAIM}> ?r }}")
        return {self._text(relation): self._text(node) for relation, node in rows}

    def _relation_labels(self) -> dict[str, str]:
        """The labels that stand for one relation each."""
        if not (self.conventions.name and self.conventions.aliases):
            return {}
        nodes = {id: self._properties.get(id, id) for id in self.relations}
        found = self.labels(nodes.values())
        labels = {id: found[node] for id, node in nodes.items() if found[node] != node}
        uses = Counter([*labels.values(), *self.relations])
        return {id: label for id, label in labels.items() if uses[label] == 1}

    def _relations(self, pattern: str) -> list[str]:
        """Names, types and values are how a graph is written, not facts to ask about."""
        own = self.conventions
        reserved = {own.id(iri) for iri in (own.name, VALUE, not own.tabular and own.type) if iri}
        return [id for id in self._ids(pattern) if id not in reserved]

    def _ids(self, pattern: str, limit: str = "") -> list[str]:
        rows = self.select(f"SELECT DISTINCT ?r WHERE {{ {pattern} }} {limit}".strip())
        return sorted(self._text(term) for (term,) in rows)

    def _about(self, ids: Sequence[str], query: str) -> Iterator[tuple[str, Term]]:
        for start in range(0, len(ids), _CHUNK):
            iris = " ".join(map(self.conventions.iri, ids[start : start + _CHUNK]))
            filled = query.replace("%s", f"VALUES ?s {{ {iris} }}")
            for subject, term in self.select(f"SELECT {filled}"):
                yield self._text(subject), term

    def _text(self, term: Term) -> str:
        return self.conventions.id(term.value) if term.kind == "uri" else term.value
