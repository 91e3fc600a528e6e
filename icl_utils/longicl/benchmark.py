"""A dataset as a source of trials: demonstrations and test items under each condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

from icl_utils.data import Dataset, Example
from icl_utils.data.files import some
from icl_utils.errors import UserError
from icl_utils.fewshot.baselines import can_regress
from icl_utils.fewshot.examples import Pool, Shuffle, grouped, in_file_order
from icl_utils.fewshot.prompts import Record
from icl_utils.lm import Turns
from icl_utils.longicl.formats import Format, format_for
from icl_utils.seeds import rng

Variant = Literal["thesis", "grouped", "trailing space", "numbered", "retrieved"]
SCATTERED = "scattered"  # the main condition, from which each variant departs
RETRIEVAL_POOL = 20_000
_pool = lru_cache(maxsize=1)(Pool)  # models and classifiers retrieve from one pool


@dataclass(frozen=True)
class Trial:
    """Test items, each with the examples that are shown before it."""

    format: Format
    variant: str
    rounds: int  # 0 for retrieved examples, which do not come in rounds
    repeat: int
    items: dict[int, Record]  # by row of the test split
    examples: dict[int, list[Record]]
    capped: bool = False

    @property
    def trailing_space(self) -> bool:
        return self.variant in ("trailing space", "thesis")

    def prompts(self, queries: Sequence[tuple[int, Record]]) -> list[Turns]:
        shown = [self.examples[item] for item, _ in queries]
        prompts = self.format.prompts(shown, [query for _, query in queries])
        return [prompt + self.format.gap for prompt in prompts] if self.trailing_space else prompts


def conditions(
    rounds: Sequence[int], variants: Sequence[str], variant_rounds: int, grouped_rounds: int
) -> list[tuple[str, int]]:
    """The variant and rounds of each trial of a repeat, with all that the comparisons need.

    Trials whose prompts start alike come together, so the model computes that start once.
    """
    at = {"grouped": grouped_rounds, "retrieved": 0}
    others = [(v, at.get(v, variant_rounds)) for v in dict.fromkeys(variants) if v != "thesis"]
    main = sorted({*rounds, *(n for _, n in others if n)})
    others += [("thesis", n) for n in main if "thesis" in variants]
    others.sort(key=lambda pair: pair[0] != "trailing space")
    return [(SCATTERED, n) for n in main] + others


class Benchmark:
    """Draws the trials of one dataset. All trials of a repeat have the same test items."""

    def __init__(
        self,
        data: Dataset,
        test_size: int,
        *,
        seed: int = 0,
        instruction: str | None = None,
        max_examples: int | None = None,
        retrieved_examples: int = 16,
    ) -> None:
        self.data, self.test_size, self.seed = data, test_size, seed
        self.max_examples, self.retrieved_examples = max_examples, retrieved_examples
        self._train, self._test = Pool(data.train), Pool(data.test)
        labels = [label for label in data.labels if label in self._train.rows]
        self._tested = [label for label in labels if label in self._test.rows]
        if not self._tested:
            raise UserError(f"No test item of {data.name} has a label with a training example.")
        self.format = format_for(data, labels, instruction)
        self._drawn: dict[int, list[int]] = {}

    def trials(self, conditions: Sequence[tuple[str, int]], repeat: int) -> Iterator[Trial]:
        return (self.trial(n, repeat, v) for v, n in conditions if self._allows(v, repeat))

    def _allows(self, variant: str, repeat: int) -> bool:
        """Whether a variant means anything for this dataset and repeat."""
        if variant == "thesis":  # it draws nothing, so a second repeat would be the first again
            return repeat == 0
        if variant == "grouped":  # a passage has no one label to be grouped by
            return isinstance(self.data.train[0], Example)
        return variant != "trailing space" or bool(self.format.gap)

    def trial(self, rounds: int, repeat: int = 0, variant: str = SCATTERED) -> Trial:
        form, shuffle, items = self.format, self._shuffle("train", repeat), self._items(repeat)
        if variant == "retrieved":
            pool, texts = self._retrievable, [item.text for item in items.values()]
            nearest = pool.nearest(texts, self.retrieved_examples, by="bm25")
            found = dict(zip(items, map(pool.at, nearest), strict=True))
            return Trial(form, variant, 0, repeat, items, found)
        whole = self._train.demonstration(rounds, in_file_order if variant == "thesis" else shuffle)
        examples = whole[: self.max_examples]
        if variant == "grouped":
            examples = grouped(examples, shuffle)
        if variant == "numbered":
            numbers = shuffle([str(n) for n in range(1, len(form.words) + 1)], "numbers")
            form = replace(form, words=dict(zip(form.words, numbers, strict=True)))
        capped = len(examples) < len(whole)
        return Trial(form, variant, rounds, repeat, items, dict.fromkeys(items, examples), capped)

    def notices(self, rounds: int) -> list[str]:
        """What a reader should know of this dataset's trials, up to this many rounds."""
        notices = []
        if short := [label for label, rows in self._train.rows.items() if len(rows) < rounds]:
            notices.append(
                f"{len(short)} label(s) have fewer than {rounds} examples, and drop out "
                f"of later rounds: {some(short)}."
            )
        if unseen := [label for label in self._test.rows if label not in self._train.rows]:
            notices.append(
                f"{len(unseen)} label(s) have no example, and no item is drawn for them: "
                f"{some(unseen)}."
            )
        longest = self.trial(rounds)
        shown = next(iter(longest.examples.values()))
        if longest.capped:
            notices.append(
                f"Demonstrations are capped at {self.max_examples} examples, so they may "
                "not show every label. Capped ones decide no claim."
            )
        if isinstance(shown[0], Example) and not can_regress(shown):
            notices.append(
                "Where a demonstration is too large for logistic regression, the nearest centroid "
                "stands in for it."
            )
        if not self.format.answer_is_label:
            notices.append("The answer is a list of entities, so only free generation applies.")
        return notices

    def _items(self, repeat: int) -> dict[int, Record]:
        if repeat not in self._drawn:
            shuffle = self._shuffle("test", repeat)
            self._drawn[repeat] = self._test.spread(self.test_size, self._tested, shuffle)
        return {row: self.data.test[row] for row in self._drawn[repeat]}

    def _shuffle(self, split: str, repeat: int) -> Shuffle:
        def shuffle(values: Sequence[Any], *names: object) -> list[Any]:
            order = rng(self.seed, "longicl", split, repeat, *names).permutation(len(values))
            return [values[i] for i in order.tolist()]

        return shuffle

    @cached_property
    def _retrievable(self) -> Pool:
        rows = self._train.spread(RETRIEVAL_POOL, list(self._train.rows), self._shuffle("pool", 0))
        return _pool(tuple(self._train.at(rows)))
