"""A knowledge base: a graph, opened from files or an endpoint, that can bind drafts."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from icl_utils.errors import UserError
from icl_utils.kbqa.forms.conventions import FREEBASE, RDFS, Conventions
from icl_utils.kbqa.forms.parsing import MalformedForm
from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import Form
from icl_utils.kbqa.graph import files, vocabulary
from icl_utils.kbqa.graph.detection import detect
from icl_utils.kbqa.graph.endpoint import Endpoint
from icl_utils.kbqa.graph.graph import Graph
from icl_utils.kbqa.graph.ontology import read_ontology
from icl_utils.kbqa.graph.retrieval import Embedder
from icl_utils.kbqa.graph.stores import Embedded
from icl_utils.kbqa.method.binder import Binder, Limits

Location = str | Path | Sequence[str | Path]
_BUILT_IN = {"freebase": FREEBASE, "rdfs": RDFS}


def open_kb(
    source: Location,
    *,
    conventions: Conventions | Mapping[str, Any] | str | None = None,
    relation_names: Mapping[str, Sequence[str]] | None = None,
    popularity: str | Path | None = None,
    ontology: str | Path | None = None,
    timeout: float = 60.0,
    language: str | None = None,
    encoding: str | None = None,
) -> "KnowledgeBase":
    """Open a graph file, a list of them, or the URL of a SPARQL endpoint.

    `conventions` ("freebase", "rdfs" or your own) are read off the graph unless given.
    `relation_names` says what stands at the two ends of a relation, as in
    {"directed_by": ("movie", "director")}. `popularity` is a FACC1 surface map, and `ontology` a
    folder with GrailQA's `fb_roles`. `timeout` is for one query.
    Names are shown in the `language` nearest to this tag, which is the locale's unless given.
    """
    if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < 1e6:
        raise UserError(
            f"timeout is a number of seconds, above 0 and below a million: not {timeout!r}."
        )
    given = _conventions(conventions)
    backend: Embedded | Endpoint
    if isinstance(source, str) and re.match("https?://", source, re.IGNORECASE):
        backend, notices = Endpoint(source, timeout), list[str]()
        backend.select("SELECT ?s WHERE { ?s ?r ?o } LIMIT 1")
        with backend.scanning("Reading conventions off a graph takes a look at every fact"):
            found = detect(backend, given)
    else:
        paths = [source] if isinstance(source, str | Path) else source
        if not paths:
            raise UserError("No graph was named. Give a file, or a SPARQL endpoint's URL.")
        folder, notices = files.index([Path(path).expanduser() for path in paths], encoding)
        backend = Embedded(folder / "store", timeout)
        found = detect(backend, given)
    return KnowledgeBase(
        backend,
        replace(found, language=language or _own_language(found)),
        vocabulary.checked(relation_names or {}),
        Path(popularity).expanduser() if popularity else None,
        read_ontology(Path(ontology).expanduser()) if ontology else None,
        notices,
    )


def _own_language(stated: Conventions) -> str:
    """As in LANG=pt_BR.UTF-8, unless the conventions name one."""
    setting = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    tag = re.match(r"[a-z]{2,3}(_[A-Z]{2})?(?![a-z])", setting)
    return tag[0].replace("_", "-") if tag and stated.language == "en" else stated.language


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


class KnowledgeBase(Graph):
    """Made by `open_kb`. Its public methods are `execute`, `bind`, `sparql` and `labels`."""

    def bind(
        self,
        draft: str | Form,
        question: str = "",
        exclude_topic: Exclusion = "answers",
        *,
        limits: Limits | None = None,
        encoder: Embedder | None = None,
    ) -> list[Form]:
        """The forms with an answer that a draft may mean, best first; none if it is malformed."""
        try:
            tree = self.parse(draft)
        except MalformedForm:
            return []
        binder = Binder(self, question, limits or Limits(), exclude_topic, encoder)
        bindings = binder.bind(tree, every=True)
        if binder.spent:
            message = f"Binding reached its budget after {binder.tried} candidates. Raise `limits`."
            warnings.warn(message, stacklevel=2)
        return [binding.form for binding in bindings]
