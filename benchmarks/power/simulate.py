"""How often is each claim's test wrong, and how often does it decide?

    python benchmarks/power/simulate.py [CHAPTER ...] [--runs 100] [--presets quick gpu]

Each chapter's file here makes up item rows at a preset's sizes, with no effect, with the published
one, and from an answerer that learned nothing. The notebook's own statements then judge them.
Finished runs are kept in --out, so a second call goes on; --table prints what is there.
"""

import argparse
import ast
import json
from collections import Counter, defaultdict
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import CodeType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import nbformat
import pandas as pd
from tqdm import tqdm

from icl_utils.report.claims import CLAIMS
from icl_utils.results import Results
from icl_utils.results.record import completed
from icl_utils.runner.presets import prepare
from icl_utils.runner.project import CHAPTERS, packaged
from icl_utils.seeds import rng

PRESETS = ["quick", "cpu", "gpu", "paper"]
ANSWERERS = ["random", "constant", "copy"]  # which take turns
OF_NO_MODEL = {"regression_learns_pa"}


def _names(node: ast.AST, context: type) -> set[str]:
    found = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)}
    if context is ast.Store and isinstance(node, ast.FunctionDef):
        return {node.name}
    if context is ast.Store and isinstance(node, ast.Assign):  # `options["a"] = ...` sets it too
        found |= {name for target in node.targets for name in _names(target, ast.Load)}
    return found


def claims_of(chapter: str) -> tuple[CodeType, CodeType]:
    """The notebook up to its parameters; and its claims, with the statements that they need."""
    cells = nbformat.read(packaged() / "notebooks" / f"{chapter}.ipynb", 4).cells
    code = [c for c in cells if c.cell_type == "code" and "live" not in c.metadata.get("tags", ())]
    split = 1 + next(i for i, c in enumerate(code) if "parameters" in c.metadata.get("tags", ()))
    head, rest = ("\n".join(cell.source for cell in some) for some in (code[:split], code[split:]))
    kept, needed = [], set()
    for statement in reversed(ast.parse(rest).body):
        if "chapter.claim(" in ast.unparse(statement) or _names(statement, ast.Store) & needed:
            kept.insert(0, statement)
            needed |= _names(statement, ast.Load)
    return compile(head, chapter, "exec"), compile(ast.Module(kept, []), chapter, "exec")


def all_verdicts(code: CodeType, space: dict[str, Any], results: Results) -> list[dict[str, Any]]:
    space = space | {"saved_results": ["simulated"]}
    with (
        patch("icl_utils.runner.chapter.open_results", lambda *_: results),
        patch("icl_utils.runner.chapter.show"),
        patch("icl_utils.runner.chapter.browser"),
        patch("icl_utils.runner.chapter.Chapter._judged"),
    ):
        exec(code, space)
    return [row for made in space["chapter"]._claims.values() for row in made.content]


def judged(code: CodeType, space: dict[str, Any], results: Results) -> dict[str, str]:
    """Each claim's headline verdict, for the last model."""
    made = all_verdicts(code, space, results)
    rows = completed(pd.DataFrame(made)).query("headline and verdict != 'not tested'")
    rows = rows[rows.model == rows.groupby("key").model.transform("last")].drop_duplicates("key")
    return dict(zip(rows.key, rows.verdict, strict=True))


def simulate(chapter: str, preset: str, runs: int, out: Path) -> None:
    made_up = import_module(chapter.replace("-", "_"))
    head, claims = claims_of(chapter)
    space: dict[str, Any] = {}
    exec(head, space)
    space |= prepare(packaged(), [chapter], preset, [], None, out)[0].parameters
    p = SimpleNamespace(**space)
    path = out / f"{chapter}.{preset}.jsonl"
    done = len(path.read_text().splitlines()) if path.exists() else 0
    for run in tqdm(range(done, runs), f"{chapter}, {preset}", mininterval=30):
        none, real = (made_up.world(p, x, rng(run, chapter, preset, x)) for x in (False, True))
        rows = made_up.unlearned(real.items, ANSWERERS[run % 3], rng(run, chapter, preset))
        found = [judged(claims, space, world) for world in (none, real, replace(real, items=rows))]
        with path.open("a") as file:
            file.write(json.dumps(found) + "\n")


def table(out: Path) -> str:
    """In each cell: percent of false verdicts, then percent decided with the published effect."""
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    counts: dict[str, set[int]] = defaultdict(set)
    for path in out.glob("*.jsonl"):
        preset = path.stem.split(".")[1]
        runs = [json.loads(line) for line in path.read_text().splitlines()]
        counts[preset].add(len(runs))
        for key in {key for run in runs for world in run for key in world}:
            null, real, idle = (Counter(run[n].get(key) for run in runs) for n in range(3))
            unearned = (idle["holds"] + idle["fails"]) * (key not in OF_NO_MODEL)
            false = max(null["holds"], real["fails"], unearned)
            decided = real["holds"] + real["fails"]
            percents = (f"{100 * count / len(runs):.0f}" for count in (false, decided))
            cells[key][preset] = "\N{NO-BREAK SPACE}/\N{NO-BREAK SPACE}".join(percents)
    done = [preset for preset in PRESETS if preset in counts]
    rows = [["Claim", *(f"`{preset}`" for preset in done)], ["---"] * (1 + len(done))]
    rows += [[c["claim"], *(cells[k].get(p, "–") for p in done)] for k, c in CLAIMS.items()]
    spans = ["–".join(map(str, sorted({min(counts[p]), max(counts[p])}))) for p in done]
    return "\n".join(f"| {' | '.join(row)} |" for row in [*rows, ["Simulated runs", *spans]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("chapters", nargs="*", default=CHAPTERS)
    parser.add_argument("--presets", nargs="+", default=PRESETS)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--out", type=Path, default="out/power")
    parser.add_argument("--table", action="store_true")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.presets * (not options.table):
        for notebook in options.chapters:
            simulate(notebook, name, options.runs, options.out)
    print(table(options.out))
