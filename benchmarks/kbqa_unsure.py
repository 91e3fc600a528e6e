"""How many questions `ask` refuses, of those that the graph can answer and those that it cannot.

python benchmarks/kbqa_unsure.py DATA MODEL {dev,test} [--store DIR]

Some relations are taken out of each graph. A question is unanswerable if it needs one of them, or
if its entity is replaced by one that lacks the fact. The examples have answers and no forms.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from icl_utils.kbqa import Answerer, load_benchmark, open_kb
from icl_utils.kbqa.asking import MIN_CONFIDENCE
from icl_utils.kbqa.benchmarks.load import SAMPLE
from icl_utils.kbqa.forms.tree import as_path, entities, follow, relations
from icl_utils.kbqa.method.questions import Question
from icl_utils.lm import LanguageModel, load_model
from icl_utils.seeds import rng

ANSWERABLE, UNANSWERABLE = 24, 6  # at most, from each graph; the second for each of the two kinds
# The datasets, the graph's file, the relations that are taken out, and the number of examples.
GRAPHS = {
    "MetaQA": (["metaqa-1hop", "metaqa-2hop"], "metaqa/kb.txt", {"in_language", "has_genre"}, 40),
    "PathQuestion": (["pathquestion-2hop"], "pathquestion/2H-kb.txt", {"religion", "location"}, 40),
    "sample-books": (["sample-books"], SAMPLE / "books.txt", {"genre"}, 8),
}


def shuffled(questions: list[Question]) -> list[Question]:
    return [questions[i] for i in rng(0, "unsure").permutation(len(questions))]


def prepare(
    name: str, data: Path, split: str, lm: LanguageModel, scratch: Path
) -> tuple[Answerer, list[tuple[str, str, frozenset[str]]]]:
    """The answerer, and each question with its kind and its answers."""
    datasets, file, removed, shots = GRAPHS[name]
    facts = (data / "kbqa" / file).read_text().replace("\t", "|").splitlines()
    (graph := scratch / f"{name}.txt").write_text(
        "\n".join(fact for fact in facts if fact.split("|")[1] not in removed)
    )
    kb, loaded = open_kb(graph), [load_benchmark(each, data) for each in datasets]
    rule = loaded[-1].exclude_topic

    def answerable(q: Question) -> bool:
        found = kb.execute(q.draft, rule)
        return bool(found) and (not q.answers or found == q.answers[0])

    def text(q: Question) -> str:
        return q.text.replace("[", "").replace("]", "")

    pool = shuffled([q for each in loaded for q in each.pool.questions])[:400]
    shown = [q for q in pool if answerable(q)][:shots]
    examples = [(text(q), kb.execute(q.draft, rule)) for q in shown]
    rest = shuffled([q for each in loaded for q in each.test])[:400] if split == "test" else pool
    rest = [q for q in rest if q.form not in [example.form for example in shown]]
    good = [q for q in rest if answerable(q)]

    def lacking() -> Iterator[str]:
        for q in good[::-1]:
            (topic,), path = entities(q.draft), as_path(q.draft)
            for other in (entities(o.draft)[0] for o in good if as_path(o.draft) != path):
                if not kb.execute(follow(other, path), "never") and topic.text in text(q):
                    yield text(q).replace(topic.text, other.text)
                    break

    unknown = [text(q) for q in rest if removed & {*relations(q.draft)}]
    asked = [(text(q), "answerable", frozenset(kb.execute(q.draft, rule))) for q in good]
    asked = asked[:ANSWERABLE]
    for kind, texts in (("no such relation", unknown), ("no such fact", list(lacking()))):
        asked += [(each, kind, frozenset()) for each in texts[:UNANSWERABLE]]
    return Answerer(kb, examples, lm, min_confidence=0), asked


def measure(data: Path, lm: LanguageModel, split: str) -> pd.DataFrame:
    rows = []
    with TemporaryDirectory() as scratch:
        for name in GRAPHS:
            answerer, asked = prepare(name, data, split, lm, Path(scratch))
            for question, kind, gold in asked:
                found = answerer.answer(question)
                confidence = found.confidence if found.answers else -1
                rows.append((name, kind, confidence, bool(gold) and gold == {*found.answers}))
    return pd.DataFrame(rows, columns=["graph", "kind", "confidence", "right"])


def outcomes(rows: pd.DataFrame, threshold: float) -> pd.DataFrame:
    refused = rows.confidence < threshold
    counts = {"right": rows.right & ~refused, "wrong": ~rows.right & ~refused, "refused": refused}
    return rows[["graph", "kind"]].assign(**counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model")
    parser.add_argument("split", choices=["dev", "test"])
    parser.add_argument("--store")
    options = parser.parse_args()
    found = measure(options.data, load_model(options.model, store=options.store), options.split)
    for least in [n / 10 for n in range(10)] if options.split == "dev" else [0, MIN_CONFIDENCE]:
        print(
            f"At {least}:", outcomes(found, least).groupby("kind").sum(numeric_only=True), sep="\n"
        )
    print(outcomes(found, MIN_CONFIDENCE).groupby(["graph", "kind"]).sum())
