"""One system under test, as a process: it loads once, then answers timed jobs from its input."""

import json
import os
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any

Job = dict[str, Any]
Prepare = Callable[[Job], Callable[[], Any]]  # does what is not timed, and returns what is


def ours(setup: dict[str, Any]) -> Prepare:
    from icl_utils import load_model

    lm: Any = load_model(setup["model"], setup["device"], setup["dtype"])

    def prepare(job: Job) -> Callable[[], Any]:
        lm._backend.engine.forget()  # or the last run's demonstration would be free
        if job["kind"] == "generate":
            return lambda: lm.generate(job["prompts"], job["max_new_tokens"], stop=["\n"])
        return lambda: getattr(lm, job["kind"])(job["prompts"], job["labels"]).tolist()

    return prepare


def harness(setup: dict[str, Any]) -> Prepare:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    lm = HFLM(setup["model"], device=setup["device"], dtype=setup["dtype"])

    def prepare(job: Job) -> Callable[[], Any]:
        lm.batch_size_per_gpu = job["setting"]["batch_size"]
        if job["kind"] == "generate":
            options = {"until": ["\n"], "max_gen_toks": job["max_new_tokens"], "do_sample": False}
            requests = [Instance("generate_until", {}, (p, options), 0) for p in job["prompts"]]
            return lambda: lm.generate_until(requests, disable_tqdm=True)
        pairs = [(prompt, label) for prompt in job["prompts"] for label in job["labels"]]
        requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
        return lambda: [score for score, _ in lm.loglikelihood(requests, disable_tqdm=True)]

    return prepare


def llama_cpp(setup: dict[str, Any]) -> Prepare:
    from llama_cpp import Llama

    def prepare(job: Job) -> Callable[[], Any]:
        lm = Llama(
            setup["gguf"],
            n_ctx=4096,
            n_threads=setup["threads"],
            n_threads_batch=setup["threads"],
            n_gpu_layers=0 if setup["device"] == "cpu" else -1,
            verbose=False,
            **job["setting"],
        )
        options = {"max_tokens": job["max_new_tokens"], "stop": ["\n"], "temperature": 0}
        # It keeps the prefix that a prompt shares with the one before, so sorting helps it.
        order = sorted(job["prompts"])

        def run() -> list[str]:
            texts = {p: lm(p, repeat_penalty=1.0, **options)["choices"][0]["text"] for p in order}
            return [texts[prompt] for prompt in job["prompts"]]

        return run

    return prepare


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the libraries' own printing must not get into the replies
    systems = {"icl-book": ours, "harness": harness, "llama.cpp": llama_cpp}
    prepare = systems[sys.argv[1]](json.loads(sys.argv[2]))
    for line in sys.stdin:
        run = prepare(json.loads(line))
        start = perf_counter()
        answers = run()
        print(json.dumps([perf_counter() - start, answers]), file=replies, flush=True)


if __name__ == "__main__":
    main()
