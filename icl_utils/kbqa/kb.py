"""A knowledge base: one interface over files and SPARQL endpoints."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from icl_utils.errors import UserError
from icl_utils.kbqa import graph_files, names, vocabulary
from icl_utils.kbqa.backends import Backend, Embedded, Endpoint, Term
from icl_utils.kbqa.binder import Binder, Limits
from icl_utils.kbqa.conventions import FREEBASE, RDFS, VALUE, Conventions, detect, local_name
from icl_utils.kbqa.forms import Form, Join, Name, Relation, entities
from icl_utils.kbqa.ontology import Ontology, read_ontology
from icl_utils.kbqa.parsing import MalformedForm, parse
from icl_utils.kbqa.retrieval import Encoder
from icl_utils.kbqa.sparql import Compiler, Exclusion, text_literals

Location = str | Path | Sequence[str | Path]
_BUILT_IN = {"freebase": FREEBASE, "rdfs": RDFS}
_CHUNK = 200  # ids in one query
_MOST_LINKS = 2_000
_CACHED_QUERIES = 4_096


def open_kb(
    source: Location,
    *,
    conventions: Conventions | Mapping[str, Any] | str | None = None,
    relation_names: Mapping[str, Sequence[str]] | None = None,
    popularity: str | Path | None = None,
    ontology: str | Path | None = None,
    timeout: float = 60.0,
) -> "KnowledgeBase":
    """Open a graph file, a list of them, or the URL of a SPARQL endpoint.

    `conventions` ("freebase", "rdfs" or your own) are read off the graph unless given.
    `relation_names` says what stands at the
    two ends of a relation: {"directed_by": ("movie", "director")}. `popularity` is a FACC1
    surface map, and `ontology` a folder with GrailQA's `fb_roles`. `timeout` is for one query.
    """
    given = _conventions(conventions)
    backend: Backend
    if isinstance(source, str) and re.match("https?://", source, re.IGNORECASE):
        backend, notices = Endpoint(source, timeout), list[str]()
        found = detect(backend, given)
        # An endpoint shows a change only in its size, and it is the names that are indexed here.
        counted = f"<{found.name}>" if found.name else "?r"
        size = backend.select(f"SELECT (COUNT(*) AS ?n) WHERE {{ ?s {counted} ?o }}")
        key = graph_files.digest(source)
        folder = graph_files.cache_folder() / key / graph_files.digest(key, size)
    else:
        files = [source] if isinstance(source, str | Path) else source
        if not files:
            raise UserError("No graph was named. Give a file, or a SPARQL endpoint's URL.")
        folder, notices = graph_files.index([Path(file).expanduser() for file in files])
        backend = Embedded(folder / "store", timeout)
        found = detect(backend, given)
    return KnowledgeBase(
        backend,
        folder,
        found,
        vocabulary.checked(relation_names or {}),
        Path(popularity).expanduser() if popularity else None,
        read_ontology(Path(ontology).expanduser()) if ontology else None,
        notices,
    )


def _conventions(given: Conventions | Mapping[str, Any] | str | None) -> Conventions | None:
    try:
        if isinstance(given, Mapping):
            return Conventions(**given)
        return _BUILT_IN[given.lower()] if isinstance(given, str) else given
    except (KeyError, TypeError):
        raise UserError(
            "conventions is 'freebase', 'rdfs', or a mapping of namespace, name and type, "
            f"not {given!r}."
        ) from None


class KnowledgeBase:
    """Made by `open_kb`. Its public methods are `execute`, `bind`, `sparql` and `labels`."""

    def __init__(
        self,
        backend: Backend,
        folder: Path,
        conventions: Conventions,
        relation_names: Mapping[str, tuple[str, str]],
        popularity: Path | None,
        ontology: Ontology | None,
        notices: list[str],
    ) -> None:
        self.backend, self.folder, self.conventions = backend, folder, conventions
        self.popularity, self.ontology, self.notices = popularity, ontology, notices
        self.fingerprint = folder.name
        self.select = lru_cache(maxsize=_CACHED_QUERIES)(backend.select)
        self._relation_names = relation_names
        self.binder = lru_cache(maxsize=2)(lambda encoder: Binder(self, encoder))

    def execute(self, form: str | Form, exclude_topic: Exclusion = "answers") -> set[str]:
        """The form's answers: ids of entities, or values."""
        return {self._text(term) for (term,) in self.select(self.sparql(form, exclude_topic))}

    def sparql(self, form: str | Form, exclude_topic: Exclusion = "answers") -> str:
        return Compiler(self.parse(form), self.conventions, self.named, exclude_topic).query()

    def bind(
        self,
        draft: str | Form,
        question: str = "",
        exclude_topic: Exclusion = "answers",
        *,
        limits: Limits | None = None,
        encoder: Encoder | None = None,
    ) -> list[Form]:
        """The forms with an answer that a draft may mean, best first; none if it is malformed."""
        try:
            tree = self.parse(draft)
        except MalformedForm:
            return []
        search = self.binder(encoder).search(question, limits or Limits(), exclude_topic)
        forms = [binding.form for binding in search.bind(tree, every=True)]
        search.warn_if_spent()
        return forms

    def labels(self, ids: Iterable[str]) -> dict[str, str]:
        """A readable name for each id. What has no name stands for itself."""
        found = {id: id for id in sorted(ids)}
        if name := self.conventions.name:
            rows = self._about(list(found), f"?s ?o WHERE {{ %s ?s <{name}> ?o }}")
            # The last name stays: English before untagged before the rest.
            for id, term in sorted(
                rows, key=lambda r: (r[1].language == "en", not r[1].language, r)
            ):
                found[id] = term.value
        return found

    def parse(self, form: str | Form) -> Form:
        if not isinstance(form, str):
            return form
        return parse(form, None if form.lstrip().startswith("(") else self.vocabulary.operations)

    def named(self, text: str) -> list[str]:
        """The entities with exactly this name."""
        if self.conventions.tabular:
            return [graph_files.plain(text)]
        if not (name := self.conventions.name):
            return sorted({text, text.replace(" ", "_")})
        spellings = text_literals(text, self.conventions.languages)
        options = " UNION ".join(f"{{ ?s <{name}> {literal} }}" for literal in spellings)
        query = f"SELECT DISTINCT ?s WHERE {{ {options} FILTER(isIRI(?s)) }}"
        return sorted(self._text(term) for (term,) in self.select(query))

    def topics(self, form: Form) -> list[str]:
        """The ids of the entities that a form mentions."""
        found = (self.named(e.text) if isinstance(e, Name) else [e.id] for e in entities(form))
        return list(chain.from_iterable(found))

    def degrees(self, ids: Sequence[str]) -> dict[str, int]:
        query = "?s (COUNT(*) AS ?n) WHERE { { %s ?s ?r ?o } UNION { %s ?o ?r ?s } } GROUP BY ?s"
        return dict.fromkeys(ids, 0) | {id: int(n.value) for id, n in self._about(ids, query)}

    def steps_from(self, form: Form, exclude_topic: Exclusion = "never") -> list[Relation]:
        """Each `r` for which `(JOIN r form)` has a member."""
        members = Compiler(form, self.conventions, self.named, exclude_topic).members()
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
        members = Compiler(form, self.conventions, self.named, "never").members()
        return bool(self.select(f"SELECT ?x WHERE {{ {members} }} LIMIT 1"))

    def links(self, form: Join) -> list[tuple[str, str]]:
        """Each member of a JOIN, with each member of its target that it is linked to."""
        compiler = Compiler(form.target, self.conventions, self.named, "never")
        pattern = f"{compiler.members()} {compiler.edge('?y', form.relation, '?x')}"
        rows = self.select(f"SELECT DISTINCT ?y ?x WHERE {{ {pattern} }} LIMIT {_MOST_LINKS}")
        return sorted((self._text(member), self._text(target)) for member, target in rows)

    def classes_of(self, form: Form) -> list[str]:
        members = Compiler(form, self.conventions, self.named, "never").members()
        return self._ids(f"{members} ?x <{self.conventions.type}> ?r")

    @cached_property
    def relations(self) -> list[str]:
        return sorted(self.ontology.roles) if self.ontology else self._relations("?s ?r ?o")

    @cached_property
    def classes(self) -> list[str]:
        if self.ontology:
            return self.ontology.classes
        return self._ids(f"?s <{self.conventions.type}> ?r")

    @cached_property
    def vocabulary(self) -> vocabulary.Vocabulary:
        return vocabulary.for_graph(self.relations, self._relation_names)

    @cached_property
    def name_index(self) -> names.NameIndex:
        counts = self.popularity and graph_files.file_digest(self.popularity)
        folder = (
            self.folder / f"names-{graph_files.digest(names.VERSION, self.conventions, counts)}"
        )
        with graph_files.building(folder) as draft:
            if draft:
                surfaces = names.read_facc1(self.popularity) if self.popularity else iter(())
                # Paging through all of Freebase's names takes hours, and FACC1 has them.
                remote = self.popularity and isinstance(self.backend, Endpoint)
                names.build(draft / "names.db", chain(surfaces, () if remote else self._entries()))
        return names.NameIndex(folder / "names.db")

    def _entries(self) -> Iterator[names.Entry]:
        if name := self.conventions.name:
            where, columns = f"?s <{name}> ?o", "?s ?o"
        else:
            where, columns = "{ ?s ?r ?o } UNION { ?o ?r ?s }", "DISTINCT ?s"
        query = f"SELECT {columns} WHERE {{ {where} FILTER(isIRI(?s)) }}"
        for row in self.backend.stream(query):
            id = self._text(row[0])
            unnamed = id if self.conventions.tabular else local_name(id)
            yield names.Entry(row[1].value if name else unnamed, id)

    def _relations(self, pattern: str) -> list[str]:
        """Names, types and values are how a graph is written, not facts to ask about."""
        own = self.conventions
        reserved = {own.id(iri) for iri in (own.name, VALUE, not own.tabular and own.type) if iri}
        return [id for id in self._ids(pattern) if id not in reserved]

    def _ids(self, pattern: str) -> list[str]:
        rows = self.select(f"SELECT DISTINCT ?r WHERE {{ {pattern} }}")
        return sorted(self._text(term) for (term,) in rows)

    def _about(self, ids: Sequence[str], query: str) -> Iterator[tuple[str, Term]]:
        for start in range(0, len(ids), _CHUNK):
            iris = " ".join(map(self.conventions.iri, ids[start : start + _CHUNK]))
            filled = query.replace("%s", f"VALUES ?s {{ {iris} }}")
            for subject, term in self.select(f"SELECT {filled}"):
                yield self._text(subject), term

    def _text(self, term: Term) -> str:
        return self.conventions.id(term.value) if term.kind == "uri" else term.value
