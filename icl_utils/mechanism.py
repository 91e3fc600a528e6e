"""The chapter `mechanism`: its prompts, its rows, the choice of layers, and its figure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from icl_utils import hypotheses as hy
from icl_utils.data import Dataset, Example
from icl_utils.fewshot.examples import Pool, distinct
from icl_utils.fewshot.prompts import Format
from icl_utils.lm import LanguageModel
from icl_utils.report import figures, show
from icl_utils.report.figures import Chart
from icl_utils.report.scores import Scores
from icl_utils.seeds import rng

# Model-written. No word starts another, so none needs an ending to be scored.
ANTONYMS = """hot/cold big/small fast/slow high/low good/bad happy/sad rich/poor young/old
dark/light hard/soft wet/dry full/empty open/closed early/late strong/weak long/short thick/thin
clean/dirty loud/quiet true/false up/down left/right day/night black/white love/hate win/lose
buy/sell push/pull give/take start/stop war/peace north/south east/west top/bottom first/last
before/after inside/outside always/never more/less wide/narrow deep/shallow sweet/sour
alive/dead cheap/expensive easy/difficult safe/dangerous friend/enemy male/female"""
_SHOWN_PAIRS = 10
_NEARLY_ALL = 0.95


@dataclass(frozen=True)
class Side:
    """The donors or the receivers of one repeat: a demonstration, its words and its queries."""

    repeat: int
    form: Format
    examples: list[Example]
    queries: dict[Any, Example]  # by item id

    @cached_property
    def prompts(self) -> list[Any]:
        return self.form.prompts([self.examples] * len(self.queries), [*self.queries.values()])

    @property
    def blank(self) -> str:
        return self.form.prompts([self.examples], [""])[0]

    @property
    def words(self) -> list[str]:
        return self.form.candidates()

    @property
    def gold(self) -> list[str]:
        return [query.label for query in self.queries.values()]

    def rows(self, scores: np.ndarray | None, **conditions: Any) -> pd.DataFrame:
        """From scores [query, word], of its own words and then of any other side's."""
        labels = np.array(list(self.form.words))
        given = None if scores is None else labels[scores.argmax(1) % len(labels)]
        return pd.DataFrame({"item": list(map(str, self.queries))}).assign(
            input=[query.text for query in self.queries.values()],
            prompt=pd.Series(self.prompts, dtype=object),
            gold=self.gold,
            prediction=given,
            right=np.nan if given is None else (given == self.gold).astype(float),
            role="judge" if self.repeat % 3 else "choose",
            **conditions,
        )

    def ranked(self, scores: np.ndarray) -> np.ndarray:
        """For each query, the share of those of other classes that `scores` rightly tell it from.

        With two classes, the mean of these shares is the AUROC.
        """
        classes = np.array([list(self.form.words).index(label) for label in self.gold])
        lead = scores[range(len(classes)), classes][:, None] - scores[:, classes]
        wins = (1 + np.sign(lead + lead.T)) / 2
        return np.ma.masked_where(classes[:, None] == classes, wins).mean(1).filled(np.nan)


def draw(lm: LanguageModel, data: Dataset, p: Any, repeat: int) -> tuple[Side, Side]:
    """Donors and receivers, with no word in common. The n-th of each make a pair."""
    labels, pool = data.labels, Pool(data.train)
    twice = [*labels, *(f"{label}, again" for label in labels)]
    words = list(hy.random_map(lm, twice, repeat, p.seed).words.values())

    def cut(example: Example) -> Example:
        return replace(example, text=" ".join(example.text.split()[: p.text_words]))

    def side(name: str, own: list[str]) -> Side:
        random = rng(p.seed, name, hy.Task.of(data).name, repeat)
        queries = {i: cut(data.test[i]) for i in distinct(random, len(data.test), p.test_size)}
        even = pool.balanced(random.permutation(len(data.train)).tolist(), labels, random)
        examples = list(map(cut, pool.at(random.permutation(even[: p.length]))))
        form = Format(data.template, dict(zip(labels, own, strict=True)))
        return Side(repeat, form, examples, queries)

    return side("donor", words[: len(labels)]), side("receiver", words[len(labels) :])


def draw_antonyms(p: Any, repeat: int) -> tuple[str, Side, Side]:
    """One donor, and other queries: after no examples, and after the donor's."""
    random = rng(p.seed, "antonyms", repeat)
    listed = random.permutation(ANTONYMS.split())
    pairs = [Example(*random.permutation(pair.split("/")).tolist()) for pair in listed]
    shown, (unrelated, *others) = pairs[:_SHOWN_PAIRS], pairs[_SHOWN_PAIRS:]
    # Every word is a candidate, so a model that only repeats its query is wrong.
    form = Format("{text}: {label}", {w: w for w in ANTONYMS.replace("/", " ").split()})
    whole = Side(repeat, form, shown, {pair.text: pair for pair in others[: p.test_size]})
    return form.prompts([shown], [unrelated])[0], replace(whole, examples=[]), whole


def rows(donor: Side, receiver: Side, scores: np.ndarray, **conditions: Any) -> pd.DataFrame:
    """A row a pair, from the receiver's scores of its own words and then of the donor's."""
    own, theirs = np.split(scores, 2, axis=1)
    is_blank = conditions["patch"] == "blank donor"
    return receiver.rows(scores, **conditions).assign(
        donor_prompt=donor.blank if is_blank else pd.Series(donor.prompts, dtype=object),
        donor_class=donor.gold,
        answer=np.array(receiver.words + donor.words)[scores.argmax(1)],
        word_of=np.where(own.max(1) >= theirs.max(1), "receiver", "donor"),
        follows_receiver=receiver.ranked(own),
        follows_donor=donor.ranked(own),
        receivers_words=(logsumexp(own, axis=1) > logsumexp(theirs, axis=1)).astype(float),
    )


def class_layer(means: pd.DataFrame) -> int:
    """Of the layers that keep the receiver's words, the one that best follows the donor's class."""
    means = means.iloc[: max(1, len(means) - 1)]  # which leaves a later one for the word
    keeping = means[means.receivers_words >= _NEARLY_ALL]
    return (keeping if len(keeping) else means).follows_donor.fillna(0).idxmax()


def word_layer(means: pd.DataFrame) -> int | None:
    """After the class layer, the first that gives the donor's words, or the nearest to that."""
    later = 1 - means.receivers_words[means.index > class_layer(means)]
    return later.clip(upper=_NEARLY_ALL).idxmax() if len(later) else None


def task_layer(means: pd.DataFrame) -> int:
    return means.right.idxmax()


def at(choose: Callable[[pd.DataFrame], int | None], scores: Scores, items: pd.DataFrame) -> Scores:
    """Only at the layer that `choose` picks, from each layer's means on the repeats that choose."""

    def is_chosen(_: Any, judged: pd.DataFrame) -> bool:
        own = items.merge(judged[["model", "dataset", "patch"]].head(1).assign(role="choose"))
        means = own.groupby("layer").mean(numeric_only=True)
        return len(means) > 0 and judged.layer.iloc[0] == choose(means)

    return scores.keep(is_chosen, "No layer could be chosen. Lower `layer_step`.").last()


def figure(title: str, lines: Sequence[Scores], level: Scores) -> Chart:
    """Scores by layer. Those that have no layer are drawn flat, and `level` in grey."""
    layers = lines[0].table()[["model", "dataset", "layer"]]
    tables = [layers.merge(scores.table()).assign(line=scores.name) for scores in (*lines, level)]
    words: dict[str, Any] = {"title": title, "x_title": "Layer patched", "y_title": "Per cent"}
    panel, rows = ["model", "dataset"], pd.concat(tables)
    return figures.lines(rows, "layer", "line", panel=panel, grey=[level.name], **words)


def show_pair(items: pd.DataFrame, prompt: Callable[[str], str]) -> None:
    """The first pair whose classes differ, whatever its answers are."""
    if "donor_class" not in items:
        return
    rows = items[items.patch.isin(["none", "donor"]) & items.donor_class.notna()]
    for _, first in rows[rows.gold != rows.donor_class].head(1).iterrows():
        if pd.notna(first.get("prompt")):  # the reference run keeps no texts
            show.prompt(prompt(first.donor_prompt), title=f"The donor ({first.donor_class})")
            show.prompt(prompt(first.prompt), title=f"The receiver ({first.gold})")
        pair = ["model", "dataset", "repeat", "item"]
        own = rows[rows[pair].eq(first[pair]).all(axis=1)]
        layers = own.layer.map("{:.0f}".format).replace("nan", "no patch")
        shown = own.assign(layers=layers, means=own.prediction)
        stretch = ((own.answer != own.answer.shift()) | (own.patch != own.patch.shift())).cumsum()
        kept = {"layers": ", ".join, "answer": "first", "word_of": "first", "means": "first"}
        title = f"The receiver's answer, by the layer patched ({first.model})"
        show.table(shown.groupby(stretch).agg(kept).rename(columns={"word_of": "word of"}), title)
