"""A graph with its questions: the published benchmarks, the built-in sample, or a user's own."""

import inspect
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from icl_utils.addresses import redacted
from icl_utils.data import Unavailable, pinned_folder
from icl_utils.data.records import Origin
from icl_utils.errors import UserError
from icl_utils.kbqa.benchmarks import readers
from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import as_path, relations
from icl_utils.kbqa.graph.files import digest
from icl_utils.kbqa.method.drafts import ExemplarPool
from icl_utils.kbqa.method.examples import (
    read_questions,
    rows,
    with_forms,
    with_gold_answers,
    without,
)
from icl_utils.kbqa.method.finding import FormFinder
from icl_utils.kbqa.method.kb import KnowledgeBase, open_kb
from icl_utils.kbqa.method.questions import Question
from icl_utils.seeds import rng

SAMPLE = Path(__file__).parents[1] / "sample"
_SAMPLE_NAMES = {
    "written_by": ("book", "author"),
    "published_by": ("book", "publisher"),
    "genre": ("book", "genre"),
    "published_in": ("book", "year"),
    "born_in": ("author", "birthplace"),
}
_METAQA_RULES: dict[int, Exclusion] = {1: "never", 2: "answers", 3: "every_hop"}
# Name, folder, then the files that may hold the exemplars and the test questions.
_FREEBASE = {
    "webqsp": ("WebQSP", ("train.json", "WebQSP.train.json"), ("test.json", "WebQSP.test.json")),
    "grailqa": ("GrailQA", ("*train.json",), ("*dev.json",)),
    "graphquestions": (
        "GraphQuestions",
        ("*train*.json", "sample.json"),
        ("*test*.json", "sample.json"),
    ),
}
_HOMES = {
    "webqsp": "Microsoft Research's WebQuestionsSP",
    "grailqa": "https://github.com/dki-lab/GrailQA",
    "graphquestions": "https://github.com/dki-lab/ArcaneQA",
    "ontology": "https://github.com/dki-lab/GrailQA",
}
NAMES = (
    *(f"metaqa-{hops}hop" for hops in (1, 2, 3)),
    *(f"pathquestion-{hops}hop" for hops in (2, 3)),
    *_FREEBASE,
    "sample-books",
)
_GRAPH_OPTIONS = tuple(inspect.getfullargspec(open_kb).kwonlyargs)


@dataclass(frozen=True)
class GraphBenchmark:
    name: str
    kb: KnowledgeBase
    pool: ExemplarPool
    test: list[Question]
    origin: Origin
    exclude_topic: Exclusion = "answers"
    nested: bool = False  # drafts are nested operations, as in the thesis on MetaQA
    notices: list[str] = field(default_factory=list)
    own_graph: bool = False  # published questions, asked of a graph of the user's

    @property
    def known_as(self) -> str | None:
        """The published name. A user's graph has none, whatever it is called."""
        published = self.name.replace(" (slice, optimistic)", " slice")
        return None if self.origin in ("user", "sample") else published

    @cached_property
    def hops(self) -> set[int]:
        """The lengths of the exemplars' paths; empty unless every exemplar is a path."""
        lengths = {len(as_path(question.draft)) for question in self.pool.questions}
        return set() if 0 in lengths else lengths

    def sample(self, size: int | None, seed: int) -> list[Question]:
        """A larger sample extends a smaller one."""
        return [
            self.test[i] for i in rng(seed, self.name, "test").permutation(len(self.test))[:size]
        ]

    @cached_property
    def _fingerprint(self) -> str:
        questions = [*self.pool.questions, *self.test]
        content = [(q.text, str(q.form), [sorted(gold) for gold in q.answers]) for q in questions]
        return digest(self.kb.fingerprint, content)

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "origin": self.origin,
            "fingerprint": self._fingerprint,
            "notices": self.kb.notices + self.notices,
            "train": len(self.pool.questions),
            "test": len(self.test),
        } | ({"own_graph": True} if self.own_graph else {})


def load_benchmark(
    source: str | Mapping[str, Any],
    data_dir: str | Path | None = None,
    *,
    samples: bool = False,
    seed: int = 0,
    freebase: str | None = None,
    facc1: str | None = None,
    encoding: str | None = None,
) -> GraphBenchmark:
    """A benchmark by name, or a mapping with `kb` and either `name` or `examples`.

    `freebase` and `facc1` are the `kb` and `popularity` of the benchmarks that ask Freebase.
    """
    options = dict(source) if isinstance(source, Mapping) else {"name": source}
    allowed = ("name", "kb", "examples", "questions", *_GRAPH_OPTIONS)
    if unknown := [key for key in options if key not in allowed]:
        raise UserError(f"datasets: {unknown[0]!r} is not one of {', '.join(allowed)}.")
    if "examples" in options and "kb" in options:
        return _with_levels(_own({"encoding": encoding} | options, seed))
    key = re.sub("[ _]", "-", str(options.get("name")).lower()).replace("-hop", "hop")
    if key not in NAMES:
        raise UserError(
            f"kb-binder has no dataset {redacted(source)!r}. Choose from {', '.join(NAMES)}, or "
            "give your own as {kb: GRAPH, examples: FILE}."
        )
    options = {"language": "en"} | options
    try:
        if key in _FREEBASE:
            options = {"kb": freebase, "popularity": facc1} | options
            return _with_levels(_freebase(key, data_dir, options, seed))
        if key != "sample-books":
            found = _downloadable(key, data_dir, options, seed)
            return _with_levels(replace(found, own_graph=bool(options.get("kb"))))
    except Unavailable:
        if not samples:
            raise
    files = {"kb": SAMPLE / "books.txt", "examples": SAMPLE / "questions.csv"}
    sample = _own({**files, "name": "sample-books", "relation_names": _SAMPLE_NAMES}, seed)
    notice = "A small model-written graph of invented books: it decides no published claim."
    if key != "sample-books":
        notice = f"{key} was not found, so this sample takes its place. {notice}"
    return _with_levels(replace(sample, origin="sample", nested=True, notices=[notice]))


def _open(options: Mapping[str, Any], default: Any = None, **defaults: Any) -> KnowledgeBase:
    given = {key: options[key] for key in _GRAPH_OPTIONS if key in options}
    return open_kb(options.get("kb") or default, **(defaults | given))


def _find(root: Path, folder: str, *patterns: str) -> Path:
    for pattern in patterns:
        if found := sorted((root / folder).glob(pattern)):
            return found[0]
    raise Unavailable(
        f"There is no {patterns[0]} in {root / folder}. Get it from {_HOMES[folder]}, put it "
        "there, and name the data folder with --data or ICL_BOOK_DATA."
    )


def _downloadable(
    key: str, data_dir: str | Path | None, options: Mapping[str, Any], seed: int
) -> GraphBenchmark:
    family, hops = key.partition("-")[0], int(key[-4])
    folder = pinned_folder(family, data_dir)

    def need(name: str) -> Path:
        if not (folder / name).exists():
            raise Unavailable(
                f"{folder} has no {name}. Add it, or move the folder away and all is downloaded."
            )
        return folder / name

    if family == "pathquestion":
        pool, test = _split(readers.read_pathquestion(need(f"PQ-{hops}H.txt")), seed)
        kb, name = _open(options, need(f"{hops}H-kb.txt")), f"PathQuestion {hops}-hop"
        return GraphBenchmark(name, kb, ExemplarPool(pool), test, "stand-in", "never")
    home = need(f"{hops}-hop/vanilla/qa_test.txt").parents[1]
    split = "train" if (home / "vanilla/qa_train.txt").exists() else "dev"
    need(f"{hops}-hop/vanilla/qa_{split}.txt")
    kb, rule, notices = _open(options, need("kb.txt")), _METAQA_RULES[hops], []
    if split == "dev":
        notices.append("The exemplars are dev questions: the training split is absent.")
    pool, test = readers.read_metaqa(home, split), readers.read_metaqa(home, "test")
    finder = FormFinder(kb, rule, {hops})
    if not pool[0].form:
        pool = readers.find_metaqa_forms(pool, finder)
        notices.append("The exemplars' forms were found from their answers: they have no types.")
    if not test[0].form:
        found = {q.id: q for q in readers.find_metaqa_forms(test, finder)}
        test = [found.get(question.id, question) for question in test]
        notices.append("The gold forms were found from the answers: the test has no types.")
    name = f"MetaQA {hops}-hop"
    return GraphBenchmark(name, kb, ExemplarPool(pool), test, "published", rule, True, notices)


def _freebase(
    key: str, data_dir: str | Path | None, options: Mapping[str, Any], seed: int
) -> GraphBenchmark:
    root = Path(data_dir or os.environ.get("ICL_BOOK_DATA") or "DATA").expanduser() / "kbqa"
    name, *patterns = _FREEBASE[key]
    train_file, test_file = (_find(root, key, *choices) for choices in patterns)
    read = readers.read_webqsp if key == "webqsp" else readers.read_grailqa
    pool, test = [question for question in read(train_file) if question.form], read(test_file)
    if train_file == test_file:
        pool, test = _split(pool, seed)
    graph = options.get("kb") or (key == "webqsp" and sorted(root.glob("freebase_slice/*.nt.gz")))
    if not graph:
        raise Unavailable(
            f"{name} needs Freebase. Serve it (https://github.com/dki-lab/Freebase-Setup) and "
            "give its endpoint with -p freebase URL."
        )
    if "derived_from_gold" in str(graph):
        raise UserError("That graph was derived from the gold answers, so no score on it is valid.")
    ontology = _find(root, "ontology", "fb_roles").parent
    kb = _open(options, graph, conventions="freebase", ontology=ontology)
    if "freebase_slice" not in str(graph):
        return GraphBenchmark(name, kb, ExemplarPool(pool), test, "published")
    held = [q for q in test if q.form and any(q.answers) and kb.execute(q.form) in q.answers]
    notice = (
        f"Scores are optimistic: this slice of Freebase was gathered around the questions, and "
        f"only the {len(held)} of {len(test)} that it can answer are asked."
    )
    return GraphBenchmark(
        f"{name} (slice, optimistic)", kb, ExemplarPool(pool), held, "stand-in", notices=[notice]
    )


def _own(options: Mapping[str, Any], seed: int) -> GraphBenchmark:
    kb, encoding = _open(options), options.get("encoding")
    given, notices = read_questions(options["examples"], kb, encoding)
    if "questions" in options:
        test, more = read_questions(options["questions"], kb, encoding)
        given, overlap = without(given, test)
        examples = with_forms(given, kb, "Examples")
        asked = with_forms(test, kb, "Test", examples.exclude_topic)
        pool, test = examples.questions, asked.questions
        notices = [*notices, *more, *overlap, *examples.notices, *asked.notices]
    else:
        examples = with_forms(given, kb, "Examples")
        pool, test = _split(examples.questions, seed)
        pool, overlap = without(pool, test)
        notices = [*notices, *overlap, *examples.notices]
    pool, rule = [question for question in pool if question.form], examples.exclude_topic
    test = [with_gold_answers(question, kb, rule) for question in test]
    if empty := [question.id for question in test if not question.answers[0]]:
        notices.append(f"Skipped: the form has no answer in the graph ({rows(empty)}).")
    test = [question for question in test if question.answers[0]]
    if not pool or not test:
        raise UserError(
            "The examples need at least two different questions that the graph can answer: "
            f"one to show and one to test. {' '.join(notices)}".strip()
        )
    name = str(options.get("name") or _graph_name(options["kb"]))
    return GraphBenchmark(name, kb, ExemplarPool(pool), test, "user", rule, notices=notices)


def _graph_name(source: Any) -> str:
    if isinstance(source, str) and "://" in source:
        return urlsplit(redacted(source)).hostname or "endpoint"
    first = source if isinstance(source, str | Path) else source[0]
    return Path(Path(first).name.removesuffix(".gz")).stem


def _split(questions: list[Question], seed: int) -> tuple[list[Question], list[Question]]:
    """Halves by gold form, so that paraphrases of one question stay on one side."""
    keys = [str(question.form or question.text) for question in questions]
    forms = sorted(set(keys))
    shown = {forms[i] for i in rng(seed, "split").permutation(len(forms))[: len(forms) // 2]}
    pairs = list(zip(questions, keys, strict=True))
    return [q for q, key in pairs if key in shown], [q for q, key in pairs if key not in shown]


def _with_levels(data: GraphBenchmark) -> GraphBenchmark:
    """Where the data gives no level, a question is zero-shot if no exemplar has its relations."""
    seen = {relations(question.draft) for question in data.pool.questions}

    def level(question: Question) -> str:
        return "i.i.d." if question.form and relations(question.form) in seen else "zero-shot"

    return replace(data, test=[replace(q, level=q.level or level(q)) for q in data.test])
