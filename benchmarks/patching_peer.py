"""The sweep of `patching.py` in nnsight, from its usual form to the fastest that we could write."""

import json
import sys
from collections.abc import Sequence
from copy import deepcopy
from itertools import takewhile
from time import process_time
from typing import Any

import nnsight
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

SAMPLED_LAYERS = [3, 11, 18, 26]  # of 30; their mean is that of all, and so is their cost


def shared_start(texts: list[list[int]]) -> list[int]:
    columns = takewhile(lambda tokens: len(set(tokens)) == 1, zip(*texts, strict=False))
    return [tokens[0] for tokens in columns]


class Sweep:
    def __init__(self, job: dict[str, Any]) -> None:
        self.network = AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32)
        self.model = nnsight.NNsight(self.network.eval())
        tokenizer = AutoTokenizer.from_pretrained(job["model"])
        self.donors, self.receivers, words = (
            tokenizer(job[name])["input_ids"] for name in ("donors", "receivers", "words")
        )
        self.words = [token for (token,) in words]
        self.layers = list(range(self.network.config.num_hidden_layers))

    def states(self, ids: list[int], **inputs: Any) -> list[Tensor]:
        with self.model.trace(torch.tensor([ids]), logits_to_keep=1, **inputs):
            found = nnsight.save([block.output[0, -1] for block in self.model.model.layers])
        return found

    def patched(self, ids: Any, states: list[Tensor], layers: Sequence[int], **inputs: Any) -> Any:
        """The n-th text of a batch gets the n-th patch, or else the n-th token of a single text."""
        kept = len(layers) // len(ids)
        with self.model.trace(torch.tensor(ids), logits_to_keep=kept, **inputs):
            for n, layer in enumerate(layers):
                place = (n, -1) if kept == 1 else (0, n)
                self.model.model.layers[layer].output[place] = states[layer]
            logits = self.model.output.logits.save()
        return logits.flatten(0, 1).log_softmax(-1)[:, self.words].tolist()

    def whole(self, batch: int) -> tuple[float, list[int], Any]:
        """A pass of the whole prompt for each patch. A few are timed, and scaled up."""
        start = process_time()
        states = self.states(self.donors[0], use_cache=False)
        reading, scores = process_time() - start, []
        for first in range(0, len(SAMPLED_LAYERS), batch):
            layers = SAMPLED_LAYERS[first : first + batch]
            scores += self.patched(self.receivers[:1] * batch, states, layers, use_cache=False)
        patching = (process_time() - start - reading) * len(self.layers) / len(SAMPLED_LAYERS)
        return (reading + patching) * len(self.receivers), SAMPLED_LAYERS, [scores]

    def skipping(self) -> tuple[float, list[int], Any]:
        """As `whole`, but nnsight skips the blocks up to the patch, whose output it has kept."""
        start, ids, blocks = (
            process_time(),
            torch.tensor(self.receivers[:1]),
            self.model.model.layers,
        )
        states = self.states(self.donors[0], use_cache=False)
        with self.model.trace(ids, logits_to_keep=1, use_cache=False):
            streams = nnsight.save([block.output for block in blocks])
        reading, scores = process_time() - start, []
        for layer in SAMPLED_LAYERS:
            streams[layer][0, -1] = states[layer]
            with self.model.trace(ids, logits_to_keep=1, use_cache=False):
                for n in range(layer + 1):
                    blocks[n].skip(streams[layer])
                logits = self.model.output.logits.save()
            scores.append(logits[0, -1].log_softmax(-1)[self.words].tolist())
        patching = (process_time() - start - reading) * len(self.layers) / len(SAMPLED_LAYERS)
        return (reading + patching) * len(self.receivers), SAMPLED_LAYERS, [scores]

    def cached(self, masked: bool) -> tuple[float, list[int], Any]:
        """Each demonstration runs once, and only a prompt's last token runs for each patch."""
        start, scores, count = process_time(), [], len(self.layers)
        donors, receivers = map(shared_start, (self.donors, self.receivers))
        of_donors, of_receivers = self._fed(donors), self._fed(receivers)
        for donor, receiver in zip(self.donors, self.receivers, strict=True):
            states = self.states(donor[len(donors) :], past_key_values=deepcopy(of_donors))
            cache = self._fed(receiver[len(receivers) : -1], deepcopy(of_receivers))
            if masked:  # copies of the last token stand side by side, and none sees another
                past = len(receiver) - 1
                sees = torch.cat([torch.ones(count, past), torch.eye(count)], dim=1).bool()
                ids, positions = [receiver[-1:] * count], torch.full((1, count), past)
                inputs = {"attention_mask": sees[None, None], "position_ids": positions}
            else:
                cache.batch_repeat_interleave(count)
                ids, inputs = [receiver[-1:]] * count, {}
            scores.append(self.patched(ids, states, self.layers, past_key_values=cache, **inputs))
        return process_time() - start, self.layers, scores

    def _fed(self, ids: Any, cache: Any = None) -> Any:
        cache = DynamicCache() if cache is None else cache
        self.network.model(torch.tensor([ids]), past_key_values=cache)
        return cache


if __name__ == "__main__":
    sweep = Sweep(json.load(sys.stdin))
    with torch.no_grad():
        sweep.states(sweep.donors[0][:8])  # a warm-up
        ways = {
            "whole prompts, scaled up": min(sweep.whole(batch) for batch in (1, 4)),
            "whole prompts with `skip`, scaled up": sweep.skipping(),
            "a cache kept by hand": sweep.cached(masked=False),
            "that and a mask made by hand": sweep.cached(masked=True),
        }
    print(json.dumps(ways))
