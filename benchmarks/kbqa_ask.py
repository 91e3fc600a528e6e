"""How often `ask` is right, wrong and unsure, beside copying the nearest form and a random path.

python benchmarks/kbqa_ask.py DATA SPLIT [--model NAME] [--graphs NAME ...] [--store DIR]

Each graph has 40 examples with answers only, and no entity is marked. Whatever is tuned is tuned on
the splits dev, dev2 and dev3 of kbqa_ask.yml, and never on test. Times are the process's
CPU seconds, so leave out --store to measure them.
"""

import argparse
import gzip
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import cycle, filterfalse, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import yaml
from babel.core import Locale, get_global
from babel.languages import get_official_languages
from babel.numbers import get_territory_currencies

from icl_utils.kbqa import Answerer, load_benchmark
from icl_utils.kbqa.benchmarks.load import SAMPLE
from icl_utils.kbqa.forms.tree import as_path, entities
from icl_utils.kbqa.method.copying import copy_nearest, resolved
from icl_utils.kbqa.method.drafts import ExemplarPool
from icl_utils.kbqa.method.paths import PathRanker
from icl_utils.lm import LanguageModel, load_model
from icl_utils.runner.ask import MODEL
from icl_utils.seeds import rng
from icl_utils.written import cache_folder

EXAMPLES, ANSWERABLE, UNANSWERABLE = 40, 50, 14  # the last for each of three kinds
WORDINGS = yaml.safe_load(Path(__file__).with_suffix(".yml").read_text())
LIKE, OWN, OTHER = "like the examples", "the benchmark's other wordings", "in other words"
_FREEBASE = re.compile(r'<\S+/(\S+)> <\S+/(\S+)> (?:<\S+/(\S+)>|"(.*)"\S*) \.')


class Item(NamedTuple):
    wording: str  # with X for the entity
    topic: str
    path: tuple[str, ...]
    answers: frozenset[str] = frozenset()

    @property
    def text(self) -> str:
        return re.sub(r"\bX\b", lambda _: self.topic, self.wording)


class Facts:
    """The graph as plain sets, so that no expected answer comes from the code that is measured."""

    def __init__(self, triples: Iterable[Any], without_topic: bool) -> None:
        self.without_topic, self.edges = without_topic, defaultdict(set)
        for subject, relation, value in triples:
            self.edges[subject, relation].add(value)
            self.edges[value, f"~{relation}"].add(subject)

    def follow(self, topic: str, path: tuple[str, ...]) -> frozenset[str]:
        found = {topic}
        for step in path:
            found = {end for node in found for end in self.edges.get((node, step), ())}
            found -= {topic} if self.without_topic else set()
        return frozenset(found)


def shuffled(items: list[Any], *names: str) -> list[Any]:
    return [items[i] for i in rng(1, "ask", *names).permutation(len(items))]


def published(name: str, data: Path, split: str, file: Path) -> tuple[Facts, list[Item]]:
    """Writes the graph. Dev takes the exemplars' half of a benchmark, and test the other."""
    datasets, source = {
        "MetaQA": ([f"metaqa-{hops}hop" for hops in (1, 2, 3)], "metaqa/kb.txt"),
        "PathQuestion": (["pathquestion-2hop"], "pathquestion/2H-kb.txt"),
        "Books": (["sample-books"], SAMPLE / "books.txt"),
    }[name]
    triples = [re.split("[|\t]", s) for s in (data / "kbqa" / source).read_text().splitlines()]
    removed = WORDINGS[split][name]["removed"]
    file.write_text("\n".join("|".join(triple) for triple in triples if triple[1] not in removed))
    facts, items = Facts(triples, without_topic=name != "PathQuestion"), []
    for loaded in (load_benchmark(each, data) for each in datasets):
        half = loaded.test if split == "test" else [*loaded.pool.questions]
        for question in shuffled(half + loaded.test * (name == "Books"))[:2_900]:
            topic = entities(question.draft)[0].text
            path = tuple("~" * (not step.reverse) + step.id for step in as_path(question.draft))
            wording = question.text.replace(f"[{topic}]", topic).replace(topic, "X")
            answers = question.answers[0] if question.answers else facts.follow(topic, path)
            # Films that share a title are one node, so a few gold answers are not the graph's.
            if answers == facts.follow(topic, path) and wording.count("X") == 1:
                items.append(Item(wording, topic, path, answers))
    return facts, items


def freebase(data: Path, words: dict[str, Any], file: Path) -> tuple[Facts, list[Item]]:
    """Writes some domains of the slice, in both directions and with their names."""
    lines = []
    for part in sorted((data / "kbqa/freebase_slice").glob("*.nt.gz")):
        lines += gzip.decompress(part.read_bytes()).decode().splitlines()
    parsed = [(m[1], m[2], m[3] or m[4], m[0]) for m in map(_FREEBASE.match, lines) if m]
    kept = [fact for fact in parsed if fact[1].startswith(tuple(words["domains"]))]
    nodes = {node for fact in kept for node in (fact[0], fact[2])}
    about = [fact for fact in parsed if fact[1].startswith("type.object.") and fact[0] in nodes]
    file.write_text("\n".join(f[3] for f in kept + about if f[1] not in words["removed"]))
    names = {node: name for node, relation, name, _ in about if relation.endswith("name")}
    uses = Counter(name.lower() for name in names.values())
    unique = {node: name for node, name in names.items() if uses[name.lower()] == 1}
    facts = Facts([[unique.get(part, part) for part in fact[:3]] for fact in kept], True)
    return facts, list(templated(facts, set(unique.values()), words))


def countries(file: Path) -> tuple[Facts, list[Item]]:
    """Writes Unicode's CLDR as Babel has it, with each currency's countries stored both ways."""
    english, words, triples = Locale("en"), WORDINGS["dev"]["Countries"], set()
    for code, name in english.territories.items():
        for currency in map(english.currencies.get, get_territory_currencies(code)):
            triples |= {(name, "currency", currency), (currency, "legal_tender_in", name)}
        for tag in filter(english.languages.__contains__, get_official_languages(code)):
            script = get_global("likely_subtags").get(tag, "_Latn").split("_")[1]
            triples.add((name, "official_language", english.languages[tag]))
            triples.add((english.languages[tag], "script", english.scripts[script] + " script"))
        triples |= {(name, "time_zone", z) for z in get_global("territory_zones").get(code, ())}
    file.write_text("\n".join("|".join(t) for t in sorted(triples) if t[1] not in words["removed"]))
    facts = Facts(triples, True)
    return facts, list(templated(facts, {node for node, _ in facts.edges}, words))


def templated(facts: Facts, names: set[str], words: dict[str, Any]) -> Iterator[Item]:
    for key, wordings in words["templates"].items():
        path, topics = tuple(key.split()), shuffled(sorted(names), key)
        found = ((topic, facts.follow(topic, path)) for topic in topics if "\\" not in topic)
        named = ((t, a) for t, a in found if a and all(x in names and "\\" not in x for x in a))
        for wording, (topic, answers) in zip(cycle(wordings), islice(named, 60), strict=False):
            yield Item(wording, topic, path, answers)


def reworded(items: list[Item], words: dict[str, Any]) -> Iterator[Item]:
    for item in items:
        *before, last = item.path
        things = words["things"].get(" ".join(before), []) if before else ["X"]
        options = [ask.format(thing) for ask in words["asks"].get(last, []) for thing in things]
        if options:
            yield item._replace(wording=shuffled(options, item.text)[0])


def prepare(name: str, data: Path, split: str) -> tuple[Path, list[Item], dict[str, list[Item]]]:
    """The graph's file, the examples, and the questions of each kind."""
    words, folder = WORDINGS[split][name], cache_folder() / "kbqa_ask"
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / f"{name}-{split}.{'nt' if name == 'Freebase' else 'txt'}"
    if "templates" in words:
        facts, items = freebase(data, words, file) if name == "Freebase" else countries(file)
    else:
        facts, items = published(name, data, split, file)
    items = shuffled(items, split)
    lost = [i for i in items if any(step.lstrip("~") in words["removed"] for step in i.path)]
    items = list(filterfalse(set(lost).__contains__, items))
    examples = items[: min(EXAMPLES, len(items) // 2)]
    rest = [i for i in items if (i.topic, i.path) not in {(e.topic, e.path) for e in examples}]
    wordings, paths = {e.wording for e in examples}, {e.path for e in examples}
    lacking = []  # an entity of the right kind, from which the path stops short
    for item, other in zip(cycle(examples), 20 * rest, strict=False):
        alike = other.path[0] == item.path[0] or name == "Books" or "templates" in words
        if alike and not facts.follow(other.topic, item.path):
            lacking.append(Item(item.wording, other.topic, item.path))
    foreign = [
        Item(wording, item.topic, ())
        for step, texts in words["foreign"].items()
        for wording, item in zip(texts, cycle(i for i in rest if i.path[0] == step), strict=False)
    ]
    answerable = {
        LIKE: [item for item in rest if item.wording in wordings],
        OWN: [item for item in rest if item.wording not in wordings],
        OTHER: list(reworded([item for item in rest[::-1] if item.path in paths], words)),
    }
    unanswerable = {
        "relation removed": [item._replace(answers=frozenset()) for item in lost],
        "relation never there": foreign,
        "fact missing": list(dict.fromkeys(lacking)),
    }
    asked = {kind: some[:ANSWERABLE] for kind, some in answerable.items()}
    return file, examples, asked | {k: some[:UNANSWERABLE] for k, some in unanswerable.items()}


def measure(name: str, data: Path, split: str, lm: LanguageModel) -> Iterator[dict[str, Any]]:
    file, examples, asked = prepare(name, data, split)
    start = time.process_time()
    answerer = Answerer(file, [(e.text, e.answers) for e in examples], lm)
    print(f"{name}: {answerer.trial}\nSetting up took {time.process_time() - start:.0f} CPU s.")
    kb, rule = answerer.kb, answerer.examples.exclude_topic
    pool = ExemplarPool([example for example in answerer.examples.questions if example.form])
    ranker = PathRanker(kb, {len(as_path(e.draft)) for e in pool.questions} - {0}, rule)
    for kind, items in asked.items():
        for item in items:
            start = time.process_time()
            found = answerer.answer(item.text)
            seconds = time.process_time() - start
            copied = kb.execute(resolved(kb, copy_nearest(kb, pool, item.text)), rule)
            drawn = ranker.at_random(item.text, rng(0, item.text)).vote().answers
            for method, answers in {
                "ask": found.answers,
                "nearest form": kb.labels(copied).values(),
                "random path": kb.labels(drawn).values(),
            }.items():
                outcome = "right" if item.answers == {*answers} else "wrong"
                row = {"graph": name, "kind": kind, "method": method, "question": item.text}
                row |= {"outcome": outcome if answers else "refused"}
                own = {"seconds": seconds, "confidence": found.confidence, "reason": found.reason}
                own["form"] = next(
                    filter(None, [found.form, *(r.form for r in found.runners_up)]), ""
                )
                yield row | own if method == "ask" else row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("split", choices=list(WORDINGS))
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--graphs", nargs="+")
    parser.add_argument("--store")
    parser.add_argument("--to", help="a CSV file for every outcome")
    options = parser.parse_args()
    model, tables = load_model(options.model, store=options.store), []
    for graph in options.graphs or WORDINGS[options.split]:
        tables.append(rows := pd.DataFrame(measure(graph, options.data, options.split, model)))
        print(pd.crosstab([rows.kind, rows.method], rows.outcome))
        print(rows.groupby("kind").seconds.agg(["median", "max"]).round(2), flush=True)
        if options.to:
            pd.concat(tables).to_csv(options.to, index=False)
