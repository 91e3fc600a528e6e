import numpy as np
import pytest
from transformers import AutoTokenizer

from icl_utils import load_dataset
from icl_utils.hypotheses import Task
from icl_utils.lm import DoesNotFit, LanguageModel
from icl_utils.lm.base import Usage


class Scripted(LanguageModel):
    """A real tokenizer, with `answer(prompt, candidates)` in place of a network."""

    name = "scripted"
    layers = 30

    def __init__(self, tokenizer, answer, abilities, longest):
        self.tokenizer, self.answer, self.longest = tokenizer, answer, longest
        self.abilities = frozenset(abilities)
        self.asked, self.usage, self.size = [], Usage(), None

    def describe(self):
        return {"parameters": self.size}

    def encode(self, prompts):
        return [np.array(ids) for ids in self.tokenizer(prompts)["input_ids"]]

    def embeddings(self, ids):
        return np.array([np.random.default_rng(token).normal(size=24) for token in ids])

    def _answer(self, job, prompts, candidates):
        if long := [i for i, prompt in enumerate(prompts) if len(prompt) > self.longest]:
            raise DoesNotFit("too long", long)
        self.asked += prompts
        return [self.answer(*request) for request in zip(prompts, candidates, strict=True)]


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")


@pytest.fixture
def scripted(tokenizer):
    def make(answer=None, abilities=("score", "tokens", "embeddings"), longest=10**6):
        answer = answer or (lambda prompt, candidates: [0.0] * len(candidates))
        return Scripted(tokenizer if "tokens" in abilities else None, answer, abilities, longest)

    return make


@pytest.fixture
def lm(scripted):
    return scripted()


@pytest.fixture(scope="session")
def reviews():
    return Task.of(load_dataset("sample-reviews"))


@pytest.fixture(scope="session")
def news():
    return Task.of(load_dataset("sample-news"))
