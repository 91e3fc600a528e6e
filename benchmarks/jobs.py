"""The benchmarks' prompts, and the arithmetic that they need."""

from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from icl_utils import load_dataset
from icl_utils.lm.kernel import cpu
from icl_utils.lm.kernel.tree import overlaps

Job = dict[str, Any]
SMOL = "HuggingFaceTB/SmolLM2-135M"


def make_jobs(data_dir: Path | None, share: float = 1) -> dict[str, Job]:
    """A `share` below 1 cuts the numbers of queries, demonstrations and rounds."""
    random = np.random.default_rng(0)
    banking, sst2 = load_dataset("banking77", data_dir), load_dataset("sst2", data_dir)
    by_label = [[e for e in banking.train if e.label == label] for label in banking.labels]

    def draw(examples: Any, count: int) -> list[Any]:
        return [examples[i] for i in random.permutation(len(examples))[:count]]

    def some(count: int) -> int:
        return max(1, round(count * share))

    def intents(rounds: int, queries: int) -> list[str]:
        examples = [own[n] for n in range(some(rounds)) for own in draw(by_label, len(by_label))]
        shots = "".join(f"service query: {e.text}\nintent category: {e.label}\n" for e in examples)
        asked = draw(banking.test, some(queries))
        return [f"{shots}service query: {e.text}\nintent category:" for e in asked]

    def reviews(demonstrations: int, lengths: list[int], queries: int) -> list[str]:
        prompts = []
        for _ in range(some(demonstrations)):
            shots = [f"Review: {e.text}\nSentiment: {e.label}\n" for e in draw(sst2.train, 128)]
            asked = [f"Review: {e.text}\nSentiment:" for e in draw(sst2.test, some(queries))]
            prompts += ["".join(shots[:length]) + query for length in lengths for query in asked]
        return prompts

    write = {"kind": "generate", "max_new_tokens": 20}
    score = {"kind": "score", "labels": [" negative", " positive"]}
    one_round, labels = intents(1, 100), [f" {label}\n" for label in banking.labels]
    return {
        "generate": write | {"prompts": one_round},
        "sampled": write | {"prompts": one_round, "temperature": 1.0},
        "choose": {"kind": "choose", "prompts": one_round, "labels": labels},
        "drafts": write | {"prompts": one_round[: some(50)] * 6, "temperature": 1.0},
        "five-rounds": write | {"prompts": intents(5, 500)},
        "long": write | {"prompts": intents(23, 500)},
        "shared": score | {"prompts": reviews(4, [2**n for n in range(8)], 64)},
        "unshared": score | {"prompts": reviews(128, [32], 1)},
        "sweep": score | {"prompts": reviews(32, [2**n for n in range(6)], 1)},
        "retrieved": write | {"prompts": reviews(100, [40], 1)},
    }


def answer(lm: Any, job: Job) -> Any:
    if job["kind"] == "generate":
        options = {"stop": job.get("stop"), "temperature": job.get("temperature", 0)}
        return lm.generate(job["prompts"], job["max_new_tokens"], **options)
    return getattr(lm, job["kind"])(job["prompts"], job["labels"]).tolist()


def random_network(shape: str, device: str, dtype: str) -> Any:
    """It has an end token that it cannot write, so every text runs to its full length."""
    torch.manual_seed(0)
    config = AutoConfig.from_pretrained(shape)
    with torch.device(device):
        network = AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype))
    network.generation_config.update(eos_token_id=config.vocab_size, pad_token_id=0)
    return network.eval()


def save_random_model(shape: str, tokenizer: str, device: str, dtype: str, folder: str) -> None:
    random_network(shape, device, dtype).save_pretrained(folder)
    AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)
    torch.cuda.empty_cache()


def needed_flops(network: Any, tokenizer: Any, job: Job, computed_tokens: int) -> float:
    """Matrix products for each token once, causal attention, and logits where they are read."""
    head, config = network.get_output_embeddings().weight.numel(), network.config
    body = network.num_parameters() - head * (1 if config.tie_word_embeddings else 2)
    attention = 2 * config.num_hidden_layers * config.hidden_size
    prompts = [np.array(ids) for ids in sorted(tokenizer(job["prompts"])["input_ids"])]
    starts, stops = np.array(overlaps(prompts)), np.array([len(ids) for ids in prompts])
    later = max(0, computed_tokens - (stops - starts).sum())  # generated, or of labels
    pairs = (stops**2 - starts**2).sum() + 2 * later * stops.mean()
    return 2.0 * body * computed_tokens + attention * pairs + 2.0 * head * (len(prompts) + later)


def matrix_rates(device: str, dtype: str) -> dict[str, float]:
    """FLOP/s of a large square product, by library, once it has run for two seconds."""
    size = 2048 if device == "cpu" else 8192
    a = torch.randn(size, size, device=device, dtype=getattr(torch, dtype))
    products = {"torch.matmul": lambda: a @ a}
    if device == "cpu" and dtype == "float32" and cpu.HAS_ONEDNN:
        products["the kernel's"] = lambda: cpu.product(a, a, None)
    rates = {}
    for name, product in products.items():
        times = [perf_counter()]
        while len(times) < 4 or times[-1] - times[0] < 4:  # a GPU slows down as it warms up
            product()[0, 0].item()
            times.append(perf_counter())
        rates[name] = 2 * size**3 / float(np.median(np.diff(times[len(times) // 2 :])))
    return rates
