"""The chapter `mechanism`, on models whose mechanism is known."""

from collections import Counter
from operator import sub
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from icl_utils import load_dataset, mechanism
from icl_utils.data import Example
from icl_utils.evidence import stats
from icl_utils.fewshot.prompts import Format
from icl_utils.runner.book import unlinked
from icl_utils.runner.presets import is_optional, read_notebook
from icl_utils.runner.project import packaged
from icl_utils.seeds import rng
from tests.scripted import Scripted

DATA = load_dataset("sample-reviews")
SIZES = {"datasets": ["sample-reviews"], "length": 4, "repeats": 9, "layer_step": 1}
PAIRS = [pair.split("/") for pair in mechanism.ANTONYMS.split()]
OPPOSITE = dict(PAIRS) | {b: a for a, b in PAIRS}
CLASSES = {" ".join(e.text.split()[:30]): e.label for e in (*DATA.train, *DATA.test)}


class Staged(Scripted):
    """Its state holds a prompt's class or task from one layer on, and its answer from another."""

    layers = 5

    def __init__(self, class_from=1, word_from=3, **options):
        super().__init__(score=self._scores_of, abilities={"score", "states"}, **options)
        self.class_from, self.word_from = class_from, word_from

    def hidden(self, prompts, layers):
        self.score(prompts, ["a"])  # which refuses those that do not fit
        return np.array([[[prompt]] * len(layers) for prompt in prompts], dtype=object)

    def score_patched(self, prompts, candidates, states, layers):
        return np.array(
            [
                [self._scores_of(p, candidates, s, n) for (s,), n in zip(own, layers, strict=True)]
                for p, own in zip(prompts, states, strict=True)
            ]
        )

    def _scores_of(self, prompt, candidates, donor=None, layer=-1):
        prompt = donor if layer >= self.word_from else prompt
        source = donor if layer >= self.class_from else prompt
        if prompt.startswith("Review:"):
            words = dict(self._lines(prompt)[:-1])
            wanted = words.get(self._lines(source)[-1][0], next(iter(words.values())))
        else:
            query = prompt.rpartition("\n")[2].rstrip(":")
            wanted = " " + (OPPOSITE.get(query, query) if "\n" in source else query)
        noise = rng(0, prompt).normal(size=len(candidates))
        return noise + [10 * (word == wanted) for word in candidates]

    def _lines(self, prompt):
        """Each text's class, and the word after it."""
        parts = [part.partition("\nSentiment:") for part in prompt.split("Review:")[1:]]
        return [(CLASSES.get(text.strip()), word.rstrip("\n")) for text, _, word in parts]


def verdicts(results):
    return results.claims.groupby("model").verdict.agg(list).to_dict()


def test_it_runs_only_when_named_and_h3_links_to_it_only_then():
    assert is_optional(packaged() / "notebooks/mechanism.ipynb")
    h3 = read_notebook(packaged() / "notebooks/h3.ipynb")
    (text,) = (cell.source for cell in h3.cells if "(mechanism.ipynb)" in cell.source)
    assert unlinked(text, ["h3", "mechanism"]) == text
    assert "  `mechanism` adds a direct test" in unlinked(text, ["h3"])


def test_two_steps_are_found_at_their_layers_and_one_step_is_not(run_notebook, tmp_path):
    results = run_notebook("mechanism", Staged(2, 3), Staged(3, 3), **SIZES)
    found = verdicts(results)
    assert found["model 0"] == ["holds"] * 3
    assert [verdict == "holds" for verdict in found["model 1"]] == [False, True, False]
    evidence = results.claims.query("model == 'model 0'").evidence
    assert evidence.str.extract(r"layer = (\d)")[0].tolist() == ["2", "3", "2"]
    assert results.answer.startswith("Yes: in model 0,")
    for index in results.behind.values():
        assert set(results.items.loc[index, "repeat"]) == {1, 2, 4, 5, 7, 8}

    blank = results.summary.query("patch == 'blank donor' and metric == 'follows_donor'")
    assert len(blank) and blank.value.between(40, 60).all()
    again = run_notebook("mechanism", saved_results=[str(tmp_path)])
    assert verdicts(again) == found


def test_the_opposites_do_not_count_once_for_each_dataset(run_notebook):
    sizes = SIZES | {"datasets": ["sample-reviews", "sample-news"], "repeats": 2}
    claims = run_notebook("mechanism", Staged(), **sizes).claims
    assert claims[claims.headline].dataset.str.startswith("the mean").tolist() == [1, 1, 0]


def test_only_the_repeats_that_choose_pick_a_layer():
    def rows(role, best):
        right = [float(layer == best) for layer in range(3)]
        place = {"model": "m", "dataset": "d", "patch": "p", "role": role, "repeat": 0, "item": 0}
        return pd.DataFrame(place | {"layer": range(3), "right": right})

    items = pd.concat([rows("choose", 1), *[rows("judge", 2)] * 2], ignore_index=True)
    results = SimpleNamespace(items=items, datasets={}, models={})
    judged = mechanism.Scores.of(results, "layer", "right", role="judge")
    assert set(mechanism.at(mechanism.task_layer, judged, items).rows.layer) == {1}


def test_random_weights_earn_no_verdict(run_notebook, tiny, exact):
    lm = exact(f"{tiny(num_hidden_layers=3)}@random")
    sizes = SIZES | {"length": 2, "text_words": 6, "test_size": 8, "repeats": 8}
    results = run_notebook("mechanism", lm, **sizes, live=True)
    assert len(results.claims) == 3
    assert results.claims.note.str.contains("shows nothing unless|the floor").all()
    assert set(results.claims.verdict) <= {"inconclusive", "not tested"}
    assert [note["nats"] < 1e-3 for note in results.notes("own state")] == [True]


def test_a_model_that_only_copies_the_last_word_earns_no_verdict(run_notebook):
    class Copier(Staged):
        def _lines(self, prompt):
            *examples, query = super()._lines(prompt)
            return [examples[-1], query]

    assert verdicts(run_notebook("mechanism", Copier(), **SIZES)) == {
        "model 0": ["inconclusive"] * 3
    }


def test_a_model_with_no_states_is_not_tested(run_notebook):
    results = run_notebook("mechanism", Scripted(), **SIZES)
    assert set(results.claims.verdict) == {"not tested"}
    assert "needs hidden states" in results.notes("unable")[0]["message"]


def test_prompts_that_do_not_fit_are_counted(run_notebook):
    results = run_notebook("mechanism", Staged(longest=250), **SIZES | {"repeats": 2})
    assert results.summary.query("patch == 'none'").does_not_fit.max() == 48
    assert set(results.claims.verdict) <= {"inconclusive", "not tested"}


@given(st.lists(st.tuples(st.booleans(), st.integers(-3, 3)), min_size=2, max_size=20))
def test_the_mean_rank_is_the_auroc(pairs):
    gold, lead = map(np.array, zip(*pairs, strict=True))
    queries = {i: Example("", "ab"[int(label)]) for i, label in enumerate(gold)}
    side = mechanism.Side(0, Format("{text} {label}", {"a": "x", "b": "y"}), [], queries)
    offset = np.arange(len(gold))
    shares = side.ranked(np.column_stack([offset, offset + lead]))
    if len(set(gold)) == 1:
        assert np.isnan(shares).all()
    else:
        assert shares.mean() == pytest.approx(roc_auc_score(gold, lead))


def test_a_gain_that_is_not_there_is_seldom_found():
    """The shares of a repeat depend on one another, and chance likeness moves them together."""
    random, form = rng(0), Format("{text} {label}", {"a": "x", "b": "y"})

    def gain(repeats=8, size=24):
        shares = []
        for gold in random.integers(2, size=(repeats, size)):
            side = mechanism.Side(
                0, form, [], {i: Example("", "ab"[g]) for i, g in enumerate(gold)}
            )
            own, likeness = random.normal(size=(2, size, 2)), random.normal()
            shares.append([side.ranked(own[0] + likeness * np.eye(2)[gold]), side.ranked(own[1])])
        place = {"demonstration": np.arange(repeats).repeat(size), "item": range(repeats * size)}
        rows = (pd.DataFrame(place | {"x": x.ravel()}) for x in np.swapaxes(shares, 0, 1))
        return sub(*(stats.mean(own, "x") for own in rows))

    assert np.mean([gain().low > 0 for _ in range(300)]) <= 0.05


def test_the_draws_are_balanced_and_share_no_word():
    p = SimpleNamespace(seed=0, length=8, test_size=24, text_words=5)
    data, words = load_dataset("sample-news"), []
    for repeat in range(3):
        for side in mechanism.draw(Scripted(), data, p, repeat):
            assert set(Counter(e.label for e in side.examples).values()) == {2}
            assert max(len(e.text.split()) for e in (*side.examples, *side.queries.values())) == 5
            words += side.words
        donor, bare, whole = mechanism.draw_antonyms(p, repeat)
        assert set(donor.replace(":", "").split()).isdisjoint([*bare.queries, *bare.gold])
        assert whole.prompts[0].startswith(donor.rpartition("\n")[0])
    assert len(set(words)) == len(words)
    assert len(OPPOSITE) == 96
    assert not [(a, b) for a in OPPOSITE for b in OPPOSITE if a != b and a.startswith(b)]
