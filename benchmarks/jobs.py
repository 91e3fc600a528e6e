"""The benchmark's prompts, and the arithmetic that they need."""

from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch

from icl_utils import load_dataset
from icl_utils.lm import cpu
from icl_utils.lm.checkpoint import open_checkpoint
from icl_utils.lm.tree import overlaps


def make_jobs(data_dir: Path | None, fresh_queries: int) -> dict[str, dict[str, Any]]:
    random = np.random.default_rng(0)

    def draw(examples: Any, count: int) -> list[Any]:
        return [examples[i] for i in random.permutation(len(examples))[:count]]

    banking = load_dataset("banking77", data_dir)
    one_round = draw(list({e.label: e for e in reversed(banking.train)}.values()), 77)
    shots = "".join(f"service query: {e.text}\nintent category: {e.label}\n" for e in one_round)
    prompts = [f"{shots}service query: {e.text}\nintent category:" for e in draw(banking.test, 100)]
    sst2 = load_dataset("sst2", data_dir)
    fresh = [
        "".join(f"Review: {e.text}\nSentiment: {e.label}\n" for e in draw(sst2.train, 32))
        + f"Review: {query.text}\nSentiment:"
        for query in draw(sst2.test, fresh_queries)
    ]
    intents = [f" {label}\n" for label in banking.labels]
    return {
        "generate": {"kind": "generate", "prompts": prompts, "max_new_tokens": 20},
        "choose": {"kind": "choose", "prompts": prompts, "labels": intents},
        "unshared": {"kind": "score", "prompts": fresh, "labels": [" negative", " positive"]},
    }


def needed_flops(model: str, job: dict[str, Any], answers: list[str]) -> float:
    """Matrix products for each distinct token once, causal attention, and logits where read."""
    checkpoint = open_checkpoint(model)
    config, tokenizer = checkpoint.config, checkpoint.tokenizer
    head = config.vocab_size * config.hidden_size
    body = checkpoint.parameters - head * (1 if config.tie_word_embeddings else 2)
    attention = 2 * config.num_hidden_layers * config.hidden_size
    pairs = sorted(zip(tokenizer(job["prompts"])["input_ids"], answers, strict=True))
    shared = overlaps([np.array(ids) for ids, _ in pairs])
    total = 0
    for (ids, answer), start in zip(pairs, shared, strict=True):
        fed = min(len(tokenizer.tokenize(answer)), job["max_new_tokens"] - 1)
        stop = len(ids) + fed
        total += 2 * body * (stop - start) + attention * (stop**2 - start**2) + 2 * head * (fed + 1)
    return total


def matrix_rates(device: str, dtype: str) -> dict[str, float]:
    """FLOP/s of a large square product, by library: the median of ten."""
    size = 2048 if device == "cpu" else 8192
    a = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))
    products = {"torch.matmul": lambda: a @ a}
    if device == "cpu" and cpu.HAS_ONEDNN:
        products["oneDNN"] = lambda: cpu.product(a, a, None)
    rates = {}
    for name, product in products.items():
        times = []
        for _ in range(12):
            start = perf_counter()
            product()[0, 0].item()
            times.append(perf_counter() - start)
        rates[name] = 2 * size**3 / float(np.median(times[2:]))
    return rates
