"""KB-BINDER's figures that need no language model: execution, retrieval and binding.

python benchmarks/kbqa_binding.py DATA [gold] [retrieval] [binding] [names] [--encoder NAME]
"""

import argparse
import json
import resource
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from icl_utils.kbqa import open_kb
from icl_utils.kbqa.benchmarks.readers import (
    read_grailqa,
    read_metaqa,
    read_pathquestion,
    read_webqsp,
)
from icl_utils.kbqa.forms.sparql import Exclusion
from icl_utils.kbqa.forms.tree import Part, Relation, relations, rewrite
from icl_utils.kbqa.graph import names
from icl_utils.kbqa.graph.ontology import read_ontology
from icl_utils.kbqa.graph.retrieval import Embedder, SchemaIndex
from icl_utils.kbqa.method.answering import answer
from icl_utils.kbqa.method.binder import Limits
from icl_utils.kbqa.method.kb import KnowledgeBase
from icl_utils.kbqa.method.questions import Question
from icl_utils.lm import load_encoder
from icl_utils.seeds import rng


def report(what: str, outcomes: Sequence[bool]) -> None:
    print(
        f"{what}: {sum(outcomes)} of {len(outcomes)}, {statistics.mean(outcomes):.2%}", flush=True
    )


def exact(kb: KnowledgeBase, questions: Sequence[Question], rule: Exclusion) -> list[bool]:
    return [bool(q.form and kb.execute(q.form, rule) in q.answers) for q in questions]


def answerable(root: Path, graph: str, file: str) -> list[Question]:
    ids = set(map(str, json.loads((root / graph / "gold_exact_ids.json").read_text())[file]))
    read = read_grailqa if file.startswith("grailqa") else read_webqsp
    return [question for question in read(root / file) if question.id in ids]


def derived(root: Path) -> KnowledgeBase:
    return open_kb(root / "freebase_derived/derived_from_gold.nt.gz", ontology=root / "ontology")


def gold(root: Path, _: Embedder | None) -> None:
    kb = open_kb(root / "metaqa/kb.txt")
    rules: dict[int, Exclusion] = {1: "never", 2: "answers", 3: "every_hop"}
    for hops, rule in rules.items():
        questions = read_metaqa(root / f"metaqa/{hops}-hop", "test")
        report(f"MetaQA {hops}-hop test", exact(kb, questions, rule))
    for hops in (2, 3):
        kb = open_kb(root / f"pathquestion/{hops}H-kb.txt")
        questions = read_pathquestion(root / f"pathquestion/PQ-{hops}H.txt")
        report(f"PathQuestion {hops}-hop", exact(kb, questions, "never"))
    kb = derived(root)
    for split in ("train", "dev", "dev_hard"):
        questions = answerable(root, "freebase_derived", f"grailqa/{split}.json")
        report(f"GrailQA {split}, derived graph", exact(kb, questions, "answers"))
    kb = open_kb(sorted((root / "freebase_slice").glob("*.nt.gz")))
    questions = answerable(root, "freebase_slice", "webqsp/test.json")
    report("WebQSP test, slice", exact(kb, questions, "answers"))


def last_segment(node: Part) -> Part:
    return replace(node, id=node.id.rpartition(".")[2]) if isinstance(node, Relation) else node


def retrieval(root: Path, encoder: Embedder | None) -> None:
    index = SchemaIndex(read_ontology(root / "ontology").roles)
    for split in ("train", "dev", "dev_hard"):
        found = [
            id in index.top(id.rpartition(".")[2], question.text, 10, encoder=encoder)
            for question in read_grailqa(root / f"grailqa/{split}.json")
            for id in relations(question.draft)
        ]
        report(f"GrailQA {split}, gold relation in the top 10", found)


def binding(root: Path, encoder: Embedder | None) -> None:
    for split in ("train", "dev", "dev_hard"):
        kb, right, seconds = derived(root), [], []
        for question in answerable(root, "freebase_derived", f"grailqa/{split}.json"):
            draft, start = str(rewrite(question.draft, last_segment)), time.perf_counter()
            found = answer(kb, question.text, [draft], Limits(), "answers", encoder)
            seconds.append(time.perf_counter() - start)
            right.append(found.vote().answers in question.answers)
        report(f"GrailQA {split}, the vote is the gold answer", right)
        print(f"  median {statistics.median(seconds):.3f} s, longest {max(seconds):.1f} s")


def name_search(_: Path, __: Embedder | None, size: int = 3_000_000) -> None:
    """Names of three made-up words, with Zipf's frequencies."""
    draw = rng(0, "names")

    def name() -> str:
        return " ".join(f"w{word}" for word in draw.zipf(1.2, 3) % 200_000)

    with tempfile.TemporaryDirectory() as folder:
        start, path = time.perf_counter(), Path(folder) / "names.db"
        names.build(path, (names.Entry(name(), f"m.{i}") for i in range(size)))
        print(f"{size:,} names indexed in {time.perf_counter() - start:.0f} s")
        index = names.NameIndex(path)
        for search in (index.exact, index.nearest):
            seconds = []
            for _i in range(50):
                start = time.perf_counter()
                search(name())
                seconds.append(time.perf_counter() - start)
            print(f"  {search.__name__}: median {1000 * statistics.median(seconds):.1f} ms")
    print(f"  peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    parts = {"gold": gold, "retrieval": retrieval, "binding": binding, "names": name_search}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--encoder")
    options = parser.parse_args()
    dense = load_encoder(options.encoder) if options.encoder else None
    for part in options.parts:
        parts[part](options.data / "kbqa", dense)
