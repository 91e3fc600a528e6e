"""`hidden` and `score_patched`, against hooks on plain forward passes."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm import DoesNotFit
from icl_utils.lm.counting import CountingModel

SHOTS = (
    "Review: a good film\nSentiment: positive\n\nReview: bad plot, 2017\nSentiment: negative\n\n"
)
PROMPTS = [
    f"{SHOTS * n}Review: {query}\nSentiment:"
    for n, query in [(1, "the worst"), (0, "a"), (1, "the year of the film"), (1, "the worst")]
]
LABELS = [" positive", " 1", " 17", " org:founded"]
LAYERS = [1, 0, 1]


def block(reference, layer):
    base = getattr(reference.network, "model", reference.network.base_model)
    return next(getattr(base, n) for n in ("layers", "h", "blocks") if hasattr(base, n))[layer]


def stream(output):
    return output[0] if isinstance(output, tuple) else output


def plain_state(reference, prompt, layer):
    seen = []
    with block(reference, layer).register_forward_hook(
        lambda _, inputs, output: seen.append(stream(output)[0, -1].clone())
    ):
        reference.logprobs(reference.ids(prompt))
    return seen[-1].numpy()


@contextmanager
def patching(reference, layer, place, state):
    def patch(_, inputs, output):
        stream(output)[0, place : place + 1] = torch.tensor(state)

    with block(reference, layer).register_forward_hook(patch):
        yield


def plain_patched(reference, prompt, tails, layer, state):
    ids, scores = reference.ids(prompt), []
    with patching(reference, layer, len(ids) - 1, state):
        for tail in tails:
            logprobs = reference.logprobs(ids + tail)[len(ids) - 1 : -1]
            scores.append(logprobs[range(len(tail)), tail].sum().item())
    return scores


def assert_exact(lm, reference, prompts, candidates, layers):
    states = lm.hidden(prompts, layers)
    expected = [[plain_state(reference, p, layer) for layer in layers] for p in prompts]
    np.testing.assert_allclose(states, expected, atol=1e-3, rtol=1e-4)

    donated = np.roll(states, 1, axis=0) * np.linspace(1, -1, len(layers))[:, None]
    found = lm.score_patched(prompts, candidates, donated, layers)
    for prompt, own, scores in zip(prompts, donated, found, strict=True):
        tails = candidates
        if isinstance(prompt, str):
            start, whole = reference.split(prompt, candidates)
            tails = [ids[start:] for ids in whole]
        patches = zip(layers, own, strict=True)
        expected = [plain_patched(reference, prompt, tails, *patch) for patch in patches]
        np.testing.assert_allclose(scores, expected, atol=1e-3)

    if "plain" in lm.describe()["path"]:  # a state there depends on the length of the whole text
        return
    # A patch leaves no trace in later calls, and a prompt's own state changes nothing.
    unpatched = np.repeat(lm.score(prompts, candidates)[:, None], len(layers), axis=1)
    same = lm.score_patched(prompts, candidates, states, layers)
    np.testing.assert_allclose(same, unpatched, atol=1e-3)


def test_states_and_patches_equal_hooks_on_plain_passes(architecture, tiny, plain, exact):
    lm = exact(folder := tiny(architecture[0]))
    lm._backend.engine.pass_size = 24
    assert_exact(lm, plain(folder), PROMPTS, LABELS, LAYERS)


@pytest.fixture(scope="module", params=["mistral", "bloom"])
def deeper(request, tiny, plain, exact):
    folder = tiny(request.param, num_hidden_layers=3)
    return exact(folder), plain(folder)


def texts(longest):
    """Of so few tokens that many repeat or continue one another."""
    return st.lists(
        st.lists(st.integers(3, 4), min_size=1, max_size=longest), min_size=1, max_size=4
    )


@settings(max_examples=20)
@given(texts(12), texts(3), st.lists(st.integers(0, 2), min_size=1, max_size=3), st.integers(2, 40))
def test_any_forest_of_patches_is_exact(deeper, prompts, candidates, layers, pass_size):
    lm, reference = deeper
    lm._backend.engine.pass_size = pass_size
    assert_exact(lm, reference, prompts, candidates, layers)


def test_a_sweep_costs_one_token_a_patch(llama, exact):
    lm, prompts = exact(llama), [[5] * 200 + [6 + i, 7, 8] for i in range(10)]
    states = lm.hidden(prompts, [0, 1])
    assert lm.usage.computed_tokens == 200 + 10 * 3
    lm = exact(llama)
    lm.score_patched(prompts, [[5], [6]], states, [0, 1])
    assert lm.usage.computed_tokens == 200 + 10 * 2 + 10 * 2


def test_they_are_stored_and_counted_by_a_plan(llama, exact, tmp_path):
    def sweep(lm, layers=(0, 1), scale=1):
        states = lm.hidden(PROMPTS, layers)
        return states, lm.score_patched(PROMPTS, LABELS, scale * states[::-1], layers)

    def planned(scratch):
        counter = CountingModel(llama, tmp_path / "store", tmp_path / scratch, {"dtype": "float32"})
        assert [part.shape for part in sweep(counter)] == [(4, 2, 32), (4, 2, 4)]
        return counter.counts["to_compute"]

    before = planned("before")
    first = sweep(lm := exact(llama, store=tmp_path / "store"))
    assert before == pytest.approx(lm.usage.computed_tokens, rel=0.05)
    assert planned("after") == 0

    again = exact(llama, store=tmp_path / "store")
    np.testing.assert_equal(sweep(again), first)
    assert again.usage.computed_tokens == 0
    for other in ({"layers": (1, 0)}, {"scale": -1}):
        for found, fresh in zip(sweep(again, **other), sweep(exact(llama), **other), strict=True):
            np.testing.assert_allclose(found, fresh, atol=1e-3)


def test_a_stopped_sweep_resumes(llama, exact, tmp_path):
    prompts = [[3 + i] * 30 for i in range(12)]
    states = (whole := exact(llama)).hidden(prompts, [0, 1])[::-1]
    lm = exact(llama, store=tmp_path)
    lm._backend._kernel.engine.pass_size, run = 8, lm._backend.run

    def stopped(*arguments):
        yield next(run(*arguments))
        raise KeyboardInterrupt

    lm._backend.run = stopped
    with pytest.raises(KeyboardInterrupt):
        lm.score_patched(prompts, [[5], [6]], states, [0, 1])
    again = exact(llama, store=tmp_path)
    found = [model.score_patched(prompts, [[5], [6]], states, [0, 1]) for model in (again, whole)]
    np.testing.assert_allclose(*found, atol=1e-3)
    assert 0 < again.usage.computed_tokens < 12 * (29 + 2)


def test_a_block_that_hooks_do_not_reach_is_refused(llama, exact, monkeypatch):
    lm = exact(llama)
    kind = type(lm._backend.network.model.layers[0])
    monkeypatch.setattr(kind, "__call__", kind.forward)
    with pytest.raises(UserError, match="gives no states"):
        lm.score_patched(PROMPTS, LABELS, np.zeros((4, 1, 32)), [0])


def test_half_precision_gives_back_its_own_state(llama):
    lm = load_model(llama, dtype="bfloat16")
    patched = lm.score_patched(PROMPTS, LABELS, lm.hidden(PROMPTS, [0]), [0])
    np.testing.assert_allclose(patched[:, 0], lm.score(PROMPTS, LABELS), atol=0.3)


def test_candidates_for_each_prompt_and_no_prompts(llama, exact):
    lm = exact(llama)
    states = lm.hidden(PROMPTS[:2], np.arange(2))
    whole = lm.score_patched(PROMPTS[:2], LABELS, states[::-1], range(2))
    one, other = lm.score_patched(PROMPTS[:2], [LABELS[:1], LABELS], states[::-1], range(2))
    np.testing.assert_allclose(one, whole[0, :, :1], atol=1e-3)
    np.testing.assert_allclose(other, whole[1], atol=1e-3)
    assert lm.score_patched([], LABELS, lm.hidden([], [0]), [0]).shape == (0, 1, 4)


def test_bad_input_is_refused(llama, exact):
    lm, states = exact(llama), np.zeros((1, 1, 32))
    for layers in ([], [2], [-1], [0.5], 1, None):
        with pytest.raises(UserError, match="from 0 to 1"):
            lm.hidden(["a"], layers)
    for bad in (states[0], states[..., 1:], states + np.nan, [[[0], [0, 1]]], "states"):
        with pytest.raises(UserError, match=r"\(1, 1, 32\)"):
            lm.score_patched(["a"], [" b"], bad, [0])
    with pytest.raises(UserError, match="merge with the last token"):
        lm.score_patched(["Sentiment: "], ["positive"], states, [0])
    with pytest.raises(DoesNotFit) as refused:
        lm.score_patched([[5], [5] * 600], [[6]], np.zeros((2, 2, 32)), [0, 1])
    assert refused.value.indices == [1]


def test_a_hook_on_the_last_position_steers_every_token(llama, plain, capsys, tmp_path):
    def steer(_, inputs, output):
        output[:, -1] += 5

    reference, tails = plain(llama), [[5], [6, 7, 8], [6, 9]]
    lm = load_model(reference.network, tokenizer=reference.tokenizer, store=tmp_path)
    unsteered = lm.score(PROMPTS, tails)
    for part in (block(reference, 0), reference.network.lm_head):
        part.register_forward_hook(steer)
    expected = np.array(
        [
            [sum(reference.logprobs(ids + t[:n])[-1, t[n]] for n in range(len(t))) for t in tails]
            for ids in map(reference.ids, PROMPTS)
        ]
    )
    assert np.abs(expected - unsteered).min() > 0.01
    np.testing.assert_allclose(lm.score(PROMPTS, tails), expected, atol=1e-3)
    assert lm.choose(PROMPTS, tails).tolist() == expected.argmax(1).tolist()
    assert "`plain` path, as it has hooks of its own" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())

    states = lm.hidden(PROMPTS, [0])
    np.testing.assert_allclose(states[0, 0], plain_state(reference, PROMPTS[0], 0), atol=1e-3)
    patched = lm.score_patched(PROMPTS, tails[:1], states, [0])
    np.testing.assert_allclose(patched[:, 0], expected[:, :1], atol=1e-3)
