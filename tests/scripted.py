"""The one scripted model, and a way to run a notebook on it in this process."""

import nbformat
import numpy as np
import pytest

from icl_utils.lm.base import DoesNotFit, LanguageModel, Usage, cut_at_stop
from icl_utils.runner.project import packaged


class Scripted(LanguageModel):
    """Wants to write `write(prompt)`, and gives `score(prompt, candidates)` as its scores.

    With no `score`, it likes what it wants to write, and every character costs probability.
    """

    layers = 30

    def __init__(self, write=None, longest=None, *, score=None, abilities=None, tokenizer=None):
        self.write, self.longest, self.tokenizer = write or (lambda prompt: ""), longest, tokenizer
        self.scores = score or self._liking
        self.abilities = frozenset(abilities or {"generate", "score", "choices"})
        self.name, self.asked, self.usage = "scripted", [], Usage()

    def describe(self):
        return {"name": self.name, "parameters": self.parameters}

    def count_tokens(self, prompts):
        return [len(prompt) for prompt in prompts]

    def encode(self, prompts):
        return [np.array(ids) for ids in self.tokenizer(prompts)["input_ids"]]

    def embeddings(self, ids):
        return np.array([np.random.default_rng(token).normal(size=24) for token in ids])

    def _liking(self, prompt, candidates):
        wanted = self.write(prompt)
        return [-len(option) - 1000 * (not wanted.startswith(option)) for option in candidates]

    def _answer(self, job, prompts, candidates):
        limit = np.inf if self.longest is None else self.longest
        if long := [i for i, prompt in enumerate(prompts) if len(prompt) > limit]:
            raise DoesNotFit("too long", long)
        self.asked += prompts
        if job.kind == "generate":
            return [cut_at_stop(self.write(p)[: 4 * job.max_new_tokens], job.stop) for p in prompts]
        scores = [self.scores(*request) for request in zip(prompts, candidates, strict=True)]
        return scores if job.kind == "score" else [int(np.argmax(row)) for row in scores]


@pytest.fixture(scope="session")
def scripted():
    return Scripted


@pytest.fixture
def run_notebook(tmp_path):
    """Run a chapter's cells on these models, named "model 0" and so on, or by `own_name`."""

    def run(name, *models, **parameters):
        for number, model in enumerate(models):
            model.name = getattr(model, "own_name", f"model {number}")
        space = {}
        for cell in nbformat.read(packaged() / f"notebooks/{name}.ipynb", 4).cells:
            tags = cell.metadata.get("tags", ())
            if cell.cell_type == "code" and ("live" not in tags or parameters.get("live")):
                exec(compile(cell.source, cell.id, "exec"), space)
            if "parameters" in tags:
                space |= {"models": list(models) or ["none"], "out_dir": tmp_path} | parameters
                space["__annotations__"]["models"] = list
        return space["chapter"].results

    return run
