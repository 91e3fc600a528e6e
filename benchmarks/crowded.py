"""Scoring beside one other busy process, by how OpenMP's threads wait.

python -m benchmarks.crowded
"""

import os
import subprocess
import sys
from statistics import median
from time import perf_counter

SETTINGS = {
    "icl-book's": {},
    "Always sleeping": {"OMP_WAIT_POLICY": "passive"},
    "Always spinning": {"GOMP_SPINCOUNT": "300000"},  # libgomp's default
}


def rates() -> list[float]:
    """Tokens a second alone, and beside a busy process: medians of three."""
    from icl_utils import load_model

    lm, found = load_model("HuggingFaceTB/SmolLM2-135M", "cpu"), []

    def rate(seed: int) -> float:
        prompts = [[seed] + [9] * 400 + [query] * 25 for query in range(10, 26)]
        tokens, start = lm.usage.computed_tokens, perf_counter()
        lm.score(prompts, [[5], [6]])
        return (lm.usage.computed_tokens - tokens) / (perf_counter() - start)

    found.append(median(map(rate, (1, 2, 3))))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            found.append(median(map(rate, (4, 5, 6))))
        finally:
            busy.kill()
    return found


if __name__ == "__main__":
    print("| Setting | Alone | Beside a busy process |\n|---|---|---|")
    code = "from benchmarks.crowded import rates; print(*map(round, rates()), sep=' | ')"
    for name, setting in SETTINGS.items():
        output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | setting)
        print(f"| {name} | {output.decode().strip()} |", flush=True)
