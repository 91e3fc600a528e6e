"""The seconds that a chapter spends outside the network, with a model that costs nothing.

python -m benchmarks.host --data DIR [--beside CHECKOUT]
"""

import argparse
import gc
import json
import os
import random
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import yaml

ROOT = Path(__file__).parents[1]
PARTS = {  # of the `gpu` preset, at sizes that every checkout shares
    "h1": {"datasets": ["sst2"], "repeats": 5, "control_repeats": 5, "test_size": 256},
    "longiclbench": {
        "datasets": ["banking77"],
        "repeats": 1,
        "modes": ["free", "constrained", "likelihood"],
        "per_dataset": {},
    },
    "kb-binder": {"datasets": ["metaqa-3hop"], "repeats": 1, "encoder": None, "zero_shot_share": 0},
}
MODEL_RATE = 40_000  # tokens a second: a 7B model on a good GPU


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the data folder")
    parser.add_argument("--beside", type=Path, help="another checkout, to take turns with")
    parser.add_argument("--chapters", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    from benchmarks.jobs import SMOL, save_random_model

    print("| Chapter | Checkout | Host seconds (range) | Model seconds |\n|---|---|---|---|")
    with TemporaryDirectory() as model:
        save_random_model(str(ROOT / "benchmarks" / "tiny.json"), SMOL, "cpu", "float32", model)
        shared = {"models": [model], "data_dir": options.data and str(options.data.resolve())}
        for chapter in options.chapters:
            runs: dict[Path, list[Any]] = {path: [] for path in (options.beside, ROOT) if path}
            indexing = chapter == "kb-binder"  # a graph is indexed once, so that run is left out
            for checkout in list(runs) * (options.repeats + indexing):
                command = [sys.executable, __file__, chapter, json.dumps(shared | PARTS[chapter])]
                cache = Path(model, f"cache{list(runs).index(checkout)}")
                where = os.environ | {"PYTHONPATH": str(checkout.resolve())}
                where |= {"ICL_BOOK_CACHE": str(cache)}
                output = subprocess.check_output(command, cwd=checkout, env=where)
                runs[checkout].append(json.loads(output))
            for checkout, found in runs.items():
                seconds, tokens = zip(*found[indexing:], strict=True)
                host = f"{median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})"
                print(f"| {chapter} | {checkout.name} | {host} | {tokens[0] / MODEL_RATE:.1f} |")


def run_chapter(chapter: str, changes: dict[str, Any]) -> tuple[float, int]:
    """Seconds and tokens of this folder's notebook, from the cell after its parameters."""
    from transformers import Qwen2ForCausalLM  # noqa: F401  (imports are not timed)

    from icl_utils.lm.kernel import tree
    from icl_utils.lm.kernel.kernel import Kernel

    tokens, making_up = 0, 0.0

    def wave(kernel: Any, engine: Any, job: Any, requests: Any) -> list[Any]:
        nonlocal tokens, making_up
        start, engine.pass_size = perf_counter(), 4096
        answers = [made_up(job, request, kernel.tokenizer) for request in requests]
        contexts = [request.context for request in requests]
        tokens += tree.distinct_tokens([engine.last, *contexts]) - len(engine.last)
        tokens += sum(min(request.room(job), 24) for request in requests)
        engine.last = contexts[-1]
        making_up += perf_counter() - start
        return answers

    gc.set_threshold(100_000)  # as `icl-book run` does
    Kernel._wave = wave  # type: ignore[assignment]
    cells = json.loads(Path("notebooks", f"{chapter}.ipynb").read_bytes())["cells"]
    names: dict[str, Any] = {"__name__": "__main__"}
    with TemporaryDirectory() as out, redirect_stdout(StringIO()):
        for cell in (cell for cell in cells if cell["cell_type"] == "code"):
            exec(compile("".join(cell["source"]), chapter, "exec", dont_inherit=True), names)
            if "parameters" in cell["metadata"].get("tags", ()):
                names |= yaml.safe_load(Path("parameters", "gpu", f"{chapter}.yml").read_bytes())
                names |= changes | {"out_dir": out, "device": "cpu"}
                start = perf_counter()
        return perf_counter() - start - making_up, tokens


def made_up(job: Any, request: Any, tokenizer: Any) -> Any:
    """Random scores, or the answer of one of the prompt's last examples."""
    draw = random.Random(request.context[-30:].tobytes() + bytes([request.sample]))
    if job.kind == "generate":
        examples, _, cue = tokenizer.decode(request.context[-400:]).rstrip(" ").rpartition("\n")
        return draw.choice(examples.split("\n" + cue)[1:] or [""]).partition("\n")[0]
    if job.kind == "score":
        return [-draw.expovariate(1) for _ in request.tails]
    return draw.randrange(len(request.tails))


if __name__ == "__main__":
    if __package__:
        main()
    else:  # one timed run, in a process of its own
        print(json.dumps(run_chapter(sys.argv[1], json.loads(sys.argv[2]))))
