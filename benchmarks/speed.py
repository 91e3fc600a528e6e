"""Time icl-book and its peers in turn, on the same weights, prompts and threads.

python -m benchmarks.speed --data DIR [--gguf FILE ...] [--device cuda] [--random-weights CONFIG]
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from benchmarks.jobs import SMOL, make_jobs, matrix_rates, save_random_model

HERE = Path(__file__).parent
OURS = "icl-book"


class System:
    def __init__(self, name: str, python: str, setup: dict[str, Any], stack: ExitStack) -> None:
        self.variant = [Path(setup["gguf"]).name] if "gguf" in setup else setup.get("variant", [])
        command = [python, "-m", "benchmarks.systems", name, json.dumps(setup)]
        threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(setup["threads"]))
        self.name = name
        self.process: Any = stack.enter_context(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | threads
            )
        )
        self.run({"kind": "generate", "prompts": ["Warm up"], "max_new_tokens": 2}, None)

    def run(self, job: dict[str, Any], setting: Any) -> tuple[float, Any]:
        setting = setting or ({"batch_size": 1} if self.name == "harness" else {})
        self.process.stdin.write(json.dumps(job | {"setting": setting}).encode() + b"\n")
        self.process.stdin.flush()
        if not (line := self.process.stdout.readline()):
            sys.exit(f"{self.name} stopped: see its error above.")
        seconds, answers = json.loads(line)
        return seconds, answers


def main() -> None:
    options = parse_arguments()
    on_cpu = options.device == "cpu"
    dtype = options.dtype or ("float32" if on_cpu else "bfloat16")
    torch.set_num_threads(options.threads)
    jobs = make_jobs(options.data)
    for name in ("unshared", "retrieved") if on_cpu else ():
        jobs[name]["prompts"] = jobs[name]["prompts"][:8]
    batch_sizes = [1, 2, 4] if on_cpu else [1, 4, 8, 16, 32]
    settings = {
        OURS: [None],
        "harness": [{"batch_size": size} for size in batch_sizes],
        "llama.cpp": [{"flash_attn": flash} for flash in (True, False)],
    }
    with ExitStack() as stack:
        model = options.model
        if options.random_weights:
            model = stack.enter_context(TemporaryDirectory())
            save_random_model(options.random_weights, options.model, options.device, dtype, model)
        setup = {"model": model, "device": options.device, "dtype": dtype}
        setup |= {"threads": options.threads}
        python = options.peers or install_peers()
        ours = System(OURS, sys.executable, setup, stack)
        others = [("harness", python, {})] * options.harness
        others += [("llama.cpp", python, {"gguf": file}) for file in options.gguf]
        half = {"dtype": "bfloat16", "variant": ["bfloat16"]}
        others += [(OURS, sys.executable, half)] * options.bfloat16
        peers = [System(name, where, setup | own, stack) for name, where, own in others]

        print(
            "| Job | System | Median seconds (range) | Ratio | Agreement |\n|---|---|---|---|---|"
        )
        for name in options.jobs:
            job = jobs[name] | {"stop": ["\n"]}
            rivals = [p for p in peers if p.name == "harness" or job["kind"] == "generate"]
            rivals = [] if "temperature" in job else rivals  # samples cannot be compared
            seconds = compare(name, job, ours, rivals, settings, options.repeats)
            if name == "generate":
                achieved = ours.run(job | {"kind": "flops"}, None)[1] / seconds
                for library, rate in matrix_rates(options.device, dtype).items():
                    share = f"{achieved / 1e9:,.0f} of {rate / 1e9:,.0f} GFLOP/s"
                    print(f"| {name} | against {library} | {share} | {achieved / rate:.0%} | |")


def compare(
    name: str,
    job: dict[str, Any],
    ours: System,
    peers: list[System],
    settings: dict[str, list[Any]],
    repeats: int,
) -> float:
    """Print a row for each system, and return our median."""
    parts = {ours: job} | {peer: sample(name, job, settings, peer) for peer in peers}
    best, times, answers = {ours: None}, {ours: []}, {}
    for peer in peers:
        trials = [(*peer.run(parts[peer], setting), setting) for setting in settings[peer.name]]
        seconds, answers[peer], best[peer] = min(trials, key=lambda trial: trial[0])
        times[peer] = [seconds]
    for repeat in range(repeats):
        for system in parts:
            if len(times[system]) <= repeat:
                seconds, answers[system] = system.run(parts[system], best[system])
                times[system].append(seconds)
    for system, part in parts.items():
        scale = size(job) / size(part)
        low, middle, high = (scale * pick(times[system]) for pick in (min, median, max))
        remarks = system.variant + [f"{key} {value}" for key, value in (best[system] or {}).items()]
        remarks += [f"scaled up from {size(part)} of {size(job)}"] * (scale > 1)
        label = system.name + (f" ({'; '.join(remarks)})" if remarks else "")
        agrees = "" if system is ours else agreement(part, answers[system], ours, answers[ours])
        ratio = middle / median(times[ours])
        row = f"| {name} | {label} | {middle:,.2f} ({low:,.2f} to {high:,.2f}) | {ratio:,.2f}× |"
        print(f"{row} {agrees} |", flush=True)
    return median(times[ours])


def sample(
    name: str, job: dict[str, Any], settings: dict[str, Any], peer: System
) -> dict[str, Any]:
    """The harness runs the demonstration for every request, so one batch shows its rate."""
    count = settings["harness"][-1]["batch_size"]
    if peer.name != "harness" or name == "unshared":
        return job
    if job["kind"] == "generate":
        return job | {"prompts": job["prompts"][:count]}
    return job | {"prompts": job["prompts"][:1], "labels": job["labels"][:count]}


def size(job: dict[str, Any]) -> int:
    return len(job["prompts"]) * len(job.get("labels", [None]))


def agreement(part: dict[str, Any], theirs: Any, ours: System, our_answers: Any) -> str:
    if part["kind"] == "generate":
        same = sum(a == b for a, b in zip(theirs, our_answers, strict=False))
        return f"{same} of {len(theirs)} texts equal"
    _, scores = ours.run(part | {"kind": "score"}, None)
    return f"scores within {np.abs(np.ravel(scores) - theirs).max():.1g}"


def install_peers(name: str = "peers") -> str:
    """The Python of an environment that holds what NAME.txt lists."""
    folder = HERE.parent / f".venv-{name}"
    python = str(folder / "bin" / "python")
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", str(folder)], check=True)
        install = [python, "-m", "pip", "install", "-r", str(HERE / f"{name}.txt")]
        subprocess.run(install, check=True, env={"CMAKE_ARGS": "-DGGML_NATIVE=ON", **os.environ})
        (folder / "installed").touch()
    return python


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, jobs = parser.add_argument, ["generate", "sampled", "choose", "unshared", "retrieved"]
    add("--data", type=Path, help="the data folder")
    add("--model", default=SMOL)
    add("--random-weights", metavar="CONFIG", help="a config.json; --model gives the tokenizer")
    add("--gguf", nargs="+", default=[], help="the same weights as GGUF files, for llama.cpp")
    add("--bfloat16", action="store_true", help="also time icl-book in that precision")
    add("--peers", metavar="PYTHON", help="a Python that has the peers (default: install them)")
    add("--no-harness", dest="harness", action="store_false", help="leave lm-eval out")
    add("--device", default="cpu")
    add("--dtype")
    add("--threads", type=int, default=torch.get_num_threads())
    add("--repeats", type=int, default=3)
    add("--jobs", nargs="+", choices=jobs, default=jobs)
    return parser.parse_args()


if __name__ == "__main__":
    main()
