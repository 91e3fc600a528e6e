"""How busy the kernel keeps a GPU, on a 7B shape with random weights, beside its peers.

python -m benchmarks.gpu --data DIR
python -m benchmarks.gpu --data DIR --shape benchmarks/tiny.json --share 0.1    # on a CPU
"""

import argparse
import gc
import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile
from transformers import AutoTokenizer

from benchmarks import batched
from benchmarks.jobs import SMOL, Job, answer, make_jobs, matrix_rates, needed_flops, random_network
from benchmarks.speed import System, install_peers
from icl_utils import load_model

HERE = Path(__file__).parent
# Random weights tie, so texts would differ by rounding. Log-probabilities are compared instead.
CHECKED = [" positive", " card arrival\n"]
COLUMNS = ["Job", "Tokens", "Passes", "Seconds", "Matrix rate", "Idle", "transformers", "Apart"]


def main() -> None:
    options = parse_arguments()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler writes into the table
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = "bfloat16" if device == "cuda" else "float32"
    jobs = make_jobs(options.data, options.share)
    jobs = {name: jobs[name] for name in options.jobs or jobs}
    tokenizer, network = (
        AutoTokenizer.from_pretrained(SMOL),
        random_network(options.shape, device, dtype),
    )
    rate = matrix_rates(device, dtype)["torch.matmul"]
    name = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"{name}, torch {torch.__version__}: {rate / 1e12:.3g} TFLOP/s in {dtype}.\n")
    ours = measure(network, tokenizer, jobs, rate, options.pass_size)

    if options.vllm is not None:
        python = options.vllm or install_peers("vllm")  # apart, since it pins another torch
        with ExitStack() as stack:
            folder = stack.enter_context(TemporaryDirectory())
            for part in (network, tokenizer):
                part.save_pretrained(folder)
            del network, part
            gc.collect()
            torch.cuda.empty_cache()
            setup = {"model": folder, "dtype": dtype, "threads": torch.get_num_threads()}
            against_vllm(System("vllm", python, setup, stack), jobs, ours)


def measure(
    network: Any, tokenizer: Any, jobs: dict[str, Job], rate: float, pass_size: int | None
) -> dict[str, tuple[float, np.ndarray]]:
    """Print a row a job. Gives our seconds, and the scores that a peer should agree with."""
    lm: Any = load_model(network, tokenizer=tokenizer)
    engine = lm._backend._kernel.engine
    engine.pass_size = pass_size or engine.pass_size
    print(f"Path `{engine.name}`, {engine.pass_size:,} tokens a pass.\n")
    row(*COLUMNS)
    row(*["---"] * len(COLUMNS))
    warm_up = {"kind": "generate", "prompts": ["Warm up " * 300, "Warm"], "max_new_tokens": 3}
    answer(lm, warm_up)
    batched.seconds(network, tokenizer, warm_up)
    found = {}
    for name, job in jobs.items():
        run = partial(answer, lm, job)
        busy = busy_seconds(run, network.device.type)  # first, so that the timed run is warm
        tokens, passes, start = lm.usage.computed_tokens, lm.usage.passes, perf_counter()
        run()
        seconds = perf_counter() - start
        tokens, passes = lm.usage.computed_tokens - tokens, lm.usage.passes - passes
        share = needed_flops(network, tokenizer, job, tokens) / seconds / rate
        scores = lm.score(job["prompts"], CHECKED)[-1]
        theirs = batched.scores(network, tokenizer, [(job["prompts"][-1], c) for c in CHECKED])
        row(
            name,
            f"{tokens:,} | {passes:,} | {seconds:.2f}",
            f"{share:.0%} | {max(0, 1 - busy / seconds):.0%}",
            f"{batched.seconds(network, tokenizer, job) / seconds:,.1f}×",
            f"{np.abs(scores - theirs).max():.1g}",
        )
        found[name] = seconds, scores
    return found


def against_vllm(
    vllm: System, jobs: dict[str, Job], ours: dict[str, tuple[float, np.ndarray]]
) -> None:
    print("\n| Job | vLLM | Apart |\n|---|---|---|")
    for name, job in jobs.items():
        if job["kind"] != "choose":  # it scores several tokens only without its prefix cache
            check = {"kind": "check", "prompts": job["prompts"][-1:], "labels": CHECKED}
            (seconds, scores), (_, theirs) = ours[name], vllm.run(check, None)
            ratio = vllm.run(job, None)[0] / seconds
            row(name, f"{ratio:,.1f}×", f"{np.abs(scores - theirs).max():.1g}")


def busy_seconds(run: Callable[[], Any], device: str) -> float:
    """How long the GPU ran kernels and copies or, on a CPU, torch ran operations."""
    on_gpu = device == "cuda"
    with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as trace:
        run()
    with TemporaryDirectory() as folder:
        trace.export_chrome_trace(file := f"{folder}/trace.json")
        events = json.loads(Path(file).read_bytes())["traceEvents"]
    kinds = ("kernel", "gpu_memcpy", "gpu_memset") if on_gpu else ("cpu_op",)
    busy = reached = 0.0
    for start, length in sorted((e["ts"], e["dur"]) for e in events if e.get("cat") in kinds):
        busy += max(0, start + length - max(start, reached))
        reached = max(reached, start + length)
    return busy / 1e6


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, help="the data folder")
    add("--shape", default=str(HERE / "qwen-7b.json"), help="a config.json")
    add("--share", type=float, default=1, help="of each job's prompts and rounds")
    add("--pass-size", type=int, help="tokens in a pass (default: by the device's free memory)")
    add("--jobs", nargs="+", help="names from jobs.py (default: all)")
    add("--vllm", nargs="?", const="", metavar="PYTHON", help="also time vLLM (default: install)")
    options = parser.parse_args()
    if not torch.cuda.is_available() and options.vllm == "":
        parser.error("There is no GPU here, and vLLM needs one.")
    if not torch.cuda.is_available() and options.shape == parser.get_default("shape"):
        parser.error("There is no GPU here. On a CPU, add --shape benchmarks/tiny.json.")
    return options


if __name__ == "__main__":
    main()
