"""One repeat of a comparison: the same items and examples for every set-up and baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from icl_utils.compare.setups import (
    BALANCED,
    MAJORITY,
    NEAREST,
    REGRESSION,
    RETRIEVED,
    ask,
    demonstrations,
    grid,
    method_for,
)
from icl_utils.compare.sizes import BYTES_A_TOKEN, default_sizes
from icl_utils.compare.training import TESTED, Training
from icl_utils.data import Dataset, Example, load_dataset
from icl_utils.data.labelled import HELD_OUT
from icl_utils.errors import UserError
from icl_utils.evidence.rows import CALIBRATED, MIN_BATCH, RAW, TRAINED
from icl_utils.fewshot.baselines import OnTfidf, majority
from icl_utils.fewshot.calibration import decided, label_bias
from icl_utils.fewshot.examples import Pool
from icl_utils.fewshot.regressions import (
    AVERAGE,
    CUE,
    ENCODER,
    NEVER,
    STATES,
    Regressions,
    View,
    encoder_view,
    fingerprint,
    states_view,
)
from icl_utils.lm import LanguageModel
from icl_utils.lm.progress import announce
from icl_utils.seeds import rng

CHOOSING, REPORTING = "choosing", "reporting"
MOST_EXAMPLES = 20_000  # which the results keep and the set-ups learn from
SMALL, FOLDS = 2_000, 6  # a table of up to so many rows is cross-validated
_TO_WEIGH = 300  # of a larger one, the examples that decide the weights of the average


def read(*source: Any, **options: Any) -> Dataset:
    """As `load_dataset`, but a table that will be cross-validated does not announce a split."""
    data = load_dataset(*source, **options)
    if not _rotates(data):
        return data
    notices = [notice for notice in data.notices if HELD_OUT not in notice]
    notices.append("The rows are cross-validated: each repeat holds out another fold to test on.")
    return replace(data, notices=notices, cross_validated=True)


def _rotates(data: Dataset) -> bool:
    return not data.came_split and len(data.train) + len(data.test) <= SMALL


class Comparison:
    """The set-ups for one dataset, and its draws.

    A draw depends on the seed and on the texts and their classes: not on the file's name or
    order, the template or the labels' spelling.
    """

    def __init__(self, data: Dataset, p: Any) -> None:
        if not isinstance(data.train[0], Example):
            raise UserError(f"{data.name} has several labels a text. Use it with longiclbench.")
        classes = {label: number for number, label in enumerate(data.labels)}
        rotates = _rotates(data)
        train, given = (data.train + data.test, []) if rotates else (data.train, data.test)
        train = sorted(train, key=lambda example: (example.text, classes[example.label]))
        # A text is tested once, or it could both choose the best set-up and report on it.
        test = sorted({e.text.casefold(): (e.text, i) for i, e in enumerate(given)}.values())
        content = [(e.text, classes[e.label]) for e in (*train, *(given[i] for _, i in test))]
        self._seed = p.seed, sha256(ascii(content).encode()).hexdigest()
        examples = [train[i] for i in self._rng("pool").permutation(len(train))[:MOST_EXAMPLES]]
        lengths, size = default_sizes(examples, data.labels)
        # With fewer folds, a tiny file's have enough texts for calibration.
        rotation = FOLDS if len(examples) >= FOLDS * MIN_BATCH else 4
        folds, self._tests = _dealt(examples, classes, rotation)
        if not rotates:
            order = [test[i][1] for i in self._rng("items").permutation(len(test))]
            rows = [(i, turn % 2, given[i].text, given[i].label) for turn, i in enumerate(order)]
            self._tests = [pd.DataFrame(rows, columns=["item", "half", "input", "gold"])]
            if len(examples) > SMALL:
                folds = [0 if n < _TO_WEIGH else NEVER for n in range(len(examples))]
            if not data.came_split:  # the split is ours, so the winner may learn from both sides
                examples += [given[i] for i in order[: MOST_EXAMPLES - len(examples)]]
                folds += [TESTED] * (len(examples) - len(folds))
        if sum(map(len, self._tests)) < 2:
            raise UserError(f"{data.name} has one text to test on, and needs two. Add rows.")
        self.training = Training(
            {"labels": list(data.labels), "whole_labels": p.whole_labels, "folds": folds}
            | {"texts": [e.text for e in examples], "gold": [e.label for e in examples]}
            | {"rotation": len(self._tests) * rotates, "balanced": p.metric != "accuracy"}
            | {"most_states": p.most_states}
        )
        self.pool, self.labels, self._p = self.training.pool, data.labels, p
        room = min(len(self.training.places(repeat)) for repeat in range(len(self._tests)))
        asked = lengths if p.lengths is None else p.lengths
        self.lengths = sorted({min(length, room) for length in asked})
        self.test_size = size if p.test_size == "auto" else p.test_size
        self.setups = grid(data, p, self.lengths)
        self._demonstrations = demonstrations(self.lengths, p.selections, p.most_retrieved)
        self._regressions: Regressions | None = None
        self.notices = []
        if rotates and p.repeats < len(self._tests):
            self.notices.append(f"It takes {len(self._tests)} `repeats` to test every row.")
        if max(asked, default=0) > room:
            self.notices.append(f"There are {room:,} training examples: `lengths` stop there.")
        if len(train) > MOST_EXAMPLES:
            self.notices.append(f"A random {MOST_EXAMPLES:,} of the training examples are used.")
        if self.setups and min(self.test_size, *map(len, self._tests)) < MIN_BATCH:
            self.notices.append(f"Nothing is calibrated: that needs {MIN_BATCH} items a repeat.")

    @classmethod
    def of(cls, run: Any) -> "Comparison":
        """For `run.once`."""
        found = cls(run.data, run.p)
        for notice in found.notices:
            run.notice(notice)
        return found

    def items(self, repeat: int, whole_fold: bool = False) -> pd.DataFrame:
        """The next items of the repeat's fold, until all have been used. An item keeps its part."""
        visit, fold = divmod(repeat, len(self._tests))
        test = self._tests[fold]
        whole_fold = whole_fold and self.training.record["rotation"]
        size = len(test) if whole_fold else min(self.test_size, len(test))
        rows = test.iloc[(visit * size + np.arange(size)) % len(test)].reset_index(drop=True)
        part = rows["half"].map({0: CHOOSING, 1: REPORTING})
        return rows.assign(item=rows["item"].map(str), part=part)[["item", "part", "input", "gold"]]

    def shown(self, selection: str, length: int, repeat: int, texts: list[str]) -> list[list[int]]:
        """Each text's examples. A short demonstration is the start of the longer ones."""
        if selection == RETRIEVED:
            return self.training.nearest(texts, length, repeat)
        generator = self._rng("demonstration", repeat)
        order = generator.permutation(self.training.places(repeat)).tolist()
        if selection == BALANCED:
            order = self.pool.balanced(order, self.labels, generator)
        return [order[:length]] * len(texts)

    def measure(self, lm: LanguageModel, repeat: int) -> Iterator[pd.DataFrame]:
        """A row for each prompt, method and item."""
        items, shares = self.items(repeat), self.training.shares
        texts = items["input"].tolist()
        for name, setup in self.setups.items():
            form = setup.format(self.labels)
            shown = self.shown(setup.selection, setup.length, repeat, texts)
            prompts = form.prompts(list(map(self.pool.at, shown)), texts)
            method = method_for(lm, form)
            # A local model computes a demonstration once, unless each text has its own.
            once = setup.selection != RETRIEVED and "tokens" in lm.abilities
            rows = items.assign(**asdict(setup), examples=shown, tokens=_tokens(lm, prompts))
            rows["own_tokens"] = _tokens(lm, [*map(form.cue, texts)]) if once else rows["tokens"]
            rows["prompt"] = list(map(str, prompts))
            rows = rows.join(ask(lm, form, prompts, self._p.whole_labels))
            yield rows.assign(setup=f"{name}/{method.replace(' ', '-')}", method=method)
            if method == RAW and (bias := label_bias(rows["scores"], shares)) is not None:
                rows = decided(rows, self.labels, bias).drop(columns="scores")
                yield rows.assign(setup=f"{name}/{CALIBRATED}", method=CALIBRATED)

    def trained(self, run: Any, repeat: int) -> Iterator[pd.DataFrame]:
        """A row for each regression and item. They are cheap, so they meet the whole fold."""
        items, views = self.items(repeat, whole_fold=True), run.once(_views)
        texts = items["input"].tolist()
        if run.planning:
            if STATES in views:
                views[STATES](self.training.record["texts"][: self._p.most_states] + texts)
            return
        self._regressions = self._regressions or self.training.regressions(views)
        for name in self._regressions.names:
            asks = name in (STATES, AVERAGE) and STATES in views
            tokens = _tokens(run.lm, [*map(CUE.format, texts)]) if asks else 0
            rows = items.join(
                self._regressions.answers(name, texts, self.training.left_out(repeat))
            )
            yield rows.assign(setup=name, method=TRAINED, tokens=tokens, own_tokens=tokens)

    def baselines(self, repeat: int) -> Iterator[pd.DataFrame]:
        """The commonest label, the nearest example's, and a regression on each demonstration."""
        items = self.items(repeat, whole_fold=True).assign(method=TRAINED)
        texts, gold = items["input"].tolist(), np.array(self.training.record["gold"], object)
        commonest = majority(gold[self.training.places(repeat)].tolist(), len(texts))
        yield items.join(commonest).assign(setup=MAJORITY)
        nearest = gold[np.ravel(self.training.nearest(texts, 1, repeat))]
        yield items.assign(setup=NEAREST, prediction=nearest)
        items = self.items(repeat).assign(method=TRAINED)
        texts = items["input"].tolist()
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
        if not self.setups:
            return "", ""
        setup = min(self.setups.values(), key=lambda setup: setup.length or np.inf)
        form, texts = setup.format(self.labels), [self.items(0)["input"][0]]
        (shown,) = self.shown(setup.selection, setup.length, 0, texts)
        prompts = form.prompts([self.pool.at(shown)], texts)
        word = form.words.get(ask(lm, form, prompts, self._p.whole_labels)["prediction"][0])
        return prompts[0], form.gap + word if word else ""

    def _rng(self, *purpose: object) -> np.random.Generator:
        return rng(*self._seed, "compare", *purpose)


def _dealt(
    examples: list[Example], classes: dict[str, int], count: int
) -> tuple[list[int], list[pd.DataFrame]]:
    """Each example's fold, and each fold's test items. Labels are spread over folds and halves.

    Copies of a text share a fold, and one with conflicting labels is never tested.
    """
    rows = pd.DataFrame([(e.text, e.label) for e in examples], columns=["input", "gold"])
    rows["key"] = [" ".join(e.text.casefold().split()) for e in examples]
    tests = rows.drop_duplicates(["key", "gold"]).drop_duplicates("key", keep=False)
    tests = tests.sort_values("gold", key=lambda gold: gold.map(classes), kind="stable")
    rounds, fold = np.divmod(np.arange(len(tests)), count)
    tests = tests.assign(item=tests.index, fold=fold, half=(rounds + fold) % 2).sort_index()
    tests["turn"] = tests.groupby(["fold", "half"]).cumcount()  # so that the halves alternate
    folds = rows["key"].map(tests.set_index("key")["fold"]).fillna(NEVER).astype(int).tolist()
    return folds, [test for _, test in tests.sort_values(["turn", "half"]).groupby("fold")]


def _views(run: Any) -> dict[str, View]:
    """Those that can be had. A note says what made each, for a labeller to check."""
    views = {}
    if run.p.encoder and not run.planning:
        try:
            views[ENCODER] = encoder_view(run.p.encoder, None if run.p.scheduler else run.p.device)
        except UserError as error:
            announce(str(error))  # it may name folders, and a notice is published
            run.notice("The `encoder` could not be loaded, so that set-up is left out.")
    if run.p.most_states and "states" in run.lm.abilities:
        views[STATES] = states_view(run.lm)
    run.note("views", {"views": {name: fingerprint(view) for name, view in views.items()}})
    return views


def _tokens(lm: LanguageModel, texts: Sequence[str]) -> list[int]:
    counts = zip(lm.count_tokens(texts), texts, strict=True)
    return [count or len(text.encode()) // BYTES_A_TOKEN for count, text in counts]
