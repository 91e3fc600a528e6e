import pytest

from icl_utils.data import Dataset, Example
from icl_utils.lm.base import DoesNotFit, LanguageModel, Usage, cut_at_stop


class Scripted(LanguageModel):
    """Wants to write `reply(prompt)`. As with a network, every character costs probability."""

    name = "scripted"
    abilities = frozenset({"generate", "score", "choices"})

    def __init__(self, reply, context_length=None):
        self.reply, self.context_length, self.usage = reply, context_length, Usage()

    def count_tokens(self, prompts):
        return [len(prompt) for prompt in prompts]

    def _answer(self, job, prompts, candidates):
        limit = self.context_length or float("inf")
        if over := [i for i, prompt in enumerate(prompts) if len(prompt) > limit]:
            raise DoesNotFit("too long", over)
        wanted = [self.reply(prompt) for prompt in prompts]
        if job.kind == "generate":
            return [cut_at_stop(text[: job.max_new_tokens], job.stop) for text in wanted]
        return [self._best(text, row) for text, row in zip(wanted, candidates, strict=True)]

    @staticmethod
    def _best(text, options):
        costs = [len(option) + 1000 * (not text.startswith(option)) for option in options]
        return costs.index(min(costs))


@pytest.fixture
def scripted():
    return Scripted


@pytest.fixture
def toy():
    """A dataset whose texts name their labels: toy({"a": 3}) has three training rows of `a`."""

    def build(counts, tested=4, **fields):
        train = [Example(f"<{k}> shown {i}", k) for k, n in counts.items() for i in range(n)]
        test = [Example(f"<{k}> asked {i}", k) for k in counts for i in range(tested)]
        return Dataset(fields.pop("name", "toy"), train, test, list(counts), **fields)

    return build
