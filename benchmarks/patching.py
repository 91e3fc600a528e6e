"""Patch every layer for 24 pairs of prompts with 32 examples, beside nnsight, in CPU seconds.

python -m benchmarks.patching --data DIR [--peers PYTHON]
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from time import process_time
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.jobs import SMOL
from benchmarks.speed import install_peers
from icl_utils import load_dataset, load_model, mechanism


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the data folder")
    parser.add_argument("--peers", metavar="PYTHON", help="has nnsight (default: install it)")
    options = parser.parse_args()
    torch.set_num_threads(1)
    lm = load_model(SMOL, device="cpu", dtype="float32")
    sizes = SimpleNamespace(seed=0, length=32, test_size=24, text_words=30)
    donor, receiver = mechanism.draw(lm, load_dataset("sst2", options.data), sizes, repeat=0)
    words, layers = receiver.words + donor.words, range(lm.layers)

    start = process_time()
    scores = lm.score_patched(receiver.prompts, words, lm.hidden(donor.prompts, layers), layers)
    ours = process_time() - start
    print("| System | CPU seconds | Ratio | Scores within |\n|---|---|---|---|")
    print(f"| icl-book, {lm.usage.computed_tokens:,} tokens | {ours:.1f} | | |", flush=True)

    job = {"model": SMOL, "donors": donor.prompts, "receivers": receiver.prompts, "words": words}
    peer = subprocess.run(
        [options.peers or install_peers("nnsight"), "-m", "benchmarks.patching_peer"],
        input=json.dumps(job).encode(),
        stdout=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"},
        check=True,
    )
    for way, (seconds, patched, theirs) in json.loads(peer.stdout).items():
        apart = np.abs(scores[: len(theirs), patched] - theirs).max()
        print(f"| nnsight, {way} | {seconds:,.1f} | {seconds / ours:,.1f}× | {apart:.0e} |")


if __name__ == "__main__":
    main()
