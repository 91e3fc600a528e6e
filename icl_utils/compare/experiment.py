"""One repeat of a comparison: the same items and examples for every set-up and baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.compare.setups import (
    BALANCED,
    MAJORITY,
    REGRESSION,
    RETRIEVED,
    ask,
    demonstrations,
    grid,
    method_for,
)
from icl_utils.compare.sizes import BYTES_A_TOKEN, default_sizes
from icl_utils.data import Dataset, Example
from icl_utils.errors import UserError
from icl_utils.evidence.rows import CALIBRATED, MIN_BATCH, RAW, TRAINED
from icl_utils.fewshot.baselines import OnTfidf, majority
from icl_utils.fewshot.calibration import decided, label_bias
from icl_utils.fewshot.examples import Pool
from icl_utils.lm import LanguageModel
from icl_utils.seeds import rng

CHOOSING, REPORTING = "choosing", "reporting"
MOST_EXAMPLES = 20_000  # in the pool, which the results keep and the regression learns from


class Comparison:
    """The set-ups for one dataset, and its draws.

    A draw depends on the seed and on the texts and their classes: not on the file's name or
    order, the template or the labels' spelling.
    """

    def __init__(self, data: Dataset, p: Any) -> None:
        if not isinstance(data.train[0], Example):
            raise UserError(f"{data.name} has several labels a text. Use it with longiclbench.")
        classes = {label: number for number, label in enumerate(data.labels)}
        train = sorted(data.train, key=lambda example: (example.text, classes[example.label]))
        # A text is tested once, or it could both choose the best set-up and report on it.
        test = sorted({e.text.casefold(): (e.text, i) for i, e in enumerate(data.test)}.values())
        content = [(e.text, classes[e.label]) for e in (*train, *(data.test[i] for _, i in test))]
        self._seed = p.seed, sha256(ascii(content).encode()).hexdigest()
        if len(test) < 2:
            raise UserError(f"{data.name} has one text to test on, and needs two. Add rows.")
        kept = self._rng("pool").permutation(len(train))[:MOST_EXAMPLES]
        self.pool, self.labels = Pool([train[place] for place in kept]), data.labels
        self._data = data
        self._order = [test[i][1] for i in self._rng("items").permutation(len(test))]

        lengths, size = default_sizes(self.pool.records, self.labels)
        asked = lengths if p.lengths is None else p.lengths
        self.lengths = sorted({min(length, len(kept)) for length in asked})
        self.test_size = min(size if p.test_size == "auto" else p.test_size, len(test))
        self.setups = grid(data, p, self.lengths)
        self._demonstrations = demonstrations(self.lengths, p.selections, p.most_retrieved)
        self._whole_labels = p.whole_labels
        self.notices = []
        if max(asked) > len(kept):
            self.notices.append(f"There are {len(kept):,} training examples: `lengths` stop there.")
        if len(kept) < len(train):
            self.notices.append(f"A random {len(kept):,} of the training examples are used.")
        if self.test_size < MIN_BATCH:
            self.notices.append(f"Nothing is calibrated: that needs {MIN_BATCH} items a repeat.")

    @classmethod
    def of(cls, run: Any) -> "Comparison":
        """For `run.once`."""
        found = cls(run.data, run.p)
        for notice in found.notices:
            run.notice(notice)
        return found

    def items(self, repeat: int) -> pd.DataFrame:
        """Each repeat takes the next items, until all have been used. An item keeps its part."""
        turns = (repeat * self.test_size + np.arange(self.test_size)) % len(self._order)
        return pd.DataFrame(
            {
                "item": str(self._order[turn]),
                "part": REPORTING if turn % 2 else CHOOSING,
                "input": self._data.test[self._order[turn]].text,
                "gold": self._data.test[self._order[turn]].label,
            }
            for turn in turns
        )

    def shown(self, selection: str, length: int, repeat: int, texts: list[str]) -> list[list[int]]:
        """Each text's examples. A short demonstration is the start of the longer ones."""
        if selection == RETRIEVED:
            return self.pool.nearest(texts, length, by="tfidf")
        generator = self._rng("demonstration", repeat)
        order = generator.permutation(len(self.pool.records)).tolist()
        order = (
            self.pool.balanced(order, self.labels, generator) if selection == BALANCED else order
        )
        return [order[:length]] * len(texts)

    def measure(self, lm: LanguageModel, repeat: int) -> Iterator[pd.DataFrame]:
        """A row for each set-up, method and item."""
        items = self.items(repeat)
        texts = items["input"].tolist()
        for name, setup in self.setups.items():
            form = setup.format(self.labels)
            shown = self.shown(setup.selection, setup.length, repeat, texts)
            prompts, method = (
                form.prompts(list(map(self.pool.at, shown)), texts),
                method_for(lm, form),
            )
            # A local model computes a demonstration once, unless each text has its own.
            shares = setup.selection != RETRIEVED and "tokens" in lm.abilities
            rows = items.assign(**asdict(setup), examples=shown, tokens=_tokens(lm, prompts))
            rows["own_tokens"] = _tokens(lm, [*map(form.cue, texts)]) if shares else rows["tokens"]
            rows["prompt"] = list(map(str, prompts))
            rows = rows.join(ask(lm, form, prompts, self._whole_labels))
            yield rows.assign(setup=f"{name}/{method.replace(' ', '-')}", method=method)
            if method == RAW and (bias := label_bias(rows["scores"])) is not None:
                rows = decided(rows, self.labels, bias).drop(columns="scores")
                yield rows.assign(setup=f"{name}/{CALIBRATED}", method=CALIBRATED)

    def baselines(self, repeat: int) -> Iterator[pd.DataFrame]:
        """The majority class, and a regression on all the examples and on each demonstration."""
        items = self.items(repeat).assign(method=TRAINED)
        texts = items["input"].tolist()
        gold = [example.label for example in self.pool.records]
        yield items.join(majority(gold, len(texts))).assign(setup=MAJORITY)
        yield items.join(self._regression(texts)).assign(setup=REGRESSION)
        for name, (selection, length) in self._demonstrations.items():
            if length:
                shown = self.shown(selection, length, repeat, texts)
                batches = [[text] for text in texts] if selection == RETRIEVED else [texts]
                answers = [
                    OnTfidf(Pool(self.pool.at(places)))(batch)
                    for places, batch in zip(shown, batches, strict=False)
                ]
                rows = items.join(pd.concat(answers, ignore_index=True))
                yield rows.assign(setup=f"{REGRESSION}-on-{name}")

    def example(self, lm: LanguageModel) -> tuple[str, str]:
        """A short prompt, and the model's answer to it."""
        setup = min(self.setups.values(), key=lambda setup: setup.length or np.inf)
        form, texts = setup.format(self.labels), [self.items(0)["input"][0]]
        (shown,) = self.shown(setup.selection, setup.length, 0, texts)
        prompts = form.prompts([self.pool.at(shown)], texts)
        word = form.words.get(ask(lm, form, prompts, self._whole_labels)["prediction"][0])
        return prompts[0], form.gap + word if word else ""

    def record(self) -> dict[str, Any]:
        """With the rows, all that a labeller needs: the training file may be gone by then."""
        return {
            "labels": list(self.labels),
            "whole_labels": self._whole_labels,
            "texts": [example.text for example in self.pool.records],
            "gold": [example.label for example in self.pool.records],
        }

    @cached_property
    def _regression(self) -> OnTfidf:
        return OnTfidf(self.pool)

    def _rng(self, *purpose: object) -> np.random.Generator:
        return rng(*self._seed, "compare", *purpose)


def _tokens(lm: LanguageModel, texts: Sequence[str]) -> list[int]:
    counts = zip(lm.count_tokens(texts), texts, strict=True)
    return [count or len(text.encode()) // BYTES_A_TOKEN for count, text in counts]
