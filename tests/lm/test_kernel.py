import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from icl_utils import load_model
from icl_utils.errors import UserError
from icl_utils.lm import DoesNotFit, where_answered
from icl_utils.lm.base import Job
from icl_utils.lm.kernel import forest
from icl_utils.lm.kernel.decoding import sample
from icl_utils.lm.kernel.forest import divide
from icl_utils.lm.kernel.tree import Request

ids = st.lists(st.integers(3, 6), min_size=1, max_size=12)  # few symbols, so that much is shared
PROMPTS = [f"Review: a good film\nSentiment: positive\n\nReview: {n}\nSentiment:" for n in range(6)]


@pytest.fixture(scope="module", params=["llama", "gpt_oss", "lfm2"])
def pair(request, tiny, plain, exact):
    folder = tiny(request.param)
    return exact(folder), plain(folder)


@pytest.fixture(scope="module")
def lm(llama, exact):
    return exact(llama)


@given(
    prompts=st.lists(ids, min_size=1, max_size=8),
    candidates=st.lists(ids.map(lambda x: x[:4]), min_size=1, max_size=4),
    pass_size=st.sampled_from([3, 16, 512]),
    call_cost=st.sampled_from([0, 30, 10**6]),
)
def test_any_tree_in_any_passes_equals_plain_passes(
    pair, prompts, candidates, pass_size, call_cost
):
    # One model serves all examples, so each also starts from what the last one left cached.
    lm, reference = pair
    lm._backend.engine.pass_size = pass_size
    expected = np.array([reference.score(prompt, candidates) for prompt in prompts])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forest, "divide", lambda spans, tokens, _: divide(spans, tokens, call_cost))
        np.testing.assert_allclose(lm.score(prompts, candidates), expected, atol=1e-3)
        chosen = expected[range(len(prompts)), lm.choose(prompts, candidates)]
    np.testing.assert_allclose(chosen, expected.max(1), atol=1e-3)


@given(prompts=st.lists(ids, min_size=1, max_size=30, unique_by=tuple), size=st.integers(2, 40))
def test_each_distinct_token_is_computed_once(lm, prompts, size):
    lm._backend.engine.forget()
    lm._backend.engine.pass_size, before = size, lm.usage.computed_tokens
    lm.score(prompts, [[7], [8]])
    distinct = {tuple(p[: n + 1]) for p in prompts for n in range(len(p))}
    assert lm.usage.computed_tokens - before == len(distinct)


def test_ids_altered_in_place_are_scored_afresh(lm, llama, plain):
    (ids,) = lm.encode(PROMPTS[:1])
    lm.score([ids], [[5]])
    ids[1:6] = 9
    expected = plain(llama).score(ids.tolist(), [[5]])
    np.testing.assert_allclose(lm.score([ids], [[5]])[0], expected, atol=1e-3)


def test_a_list_for_each_prompt_gives_a_list_of_arrays(lm):
    first, second = lm.score(PROMPTS[:2], [[" a"], [" a", " bad"]])
    assert first.shape == (1,)
    np.testing.assert_allclose(second, lm.score(PROMPTS[1:2], [" a", " bad"])[0], atol=1e-3)
    assert lm.score([], [" a"]).shape == (0, 1)


def test_generation_stops_before_the_first_stop_string(lm):
    whole = lm.generate(PROMPTS, 12)
    stops = [letter for letter in dict.fromkeys("".join(whole)) if letter.isascii()][2:4]
    expected = [text.split(stops[0])[0].split(stops[1])[0] for text in whole]
    assert lm.generate(PROMPTS, 12, stop=stops) == expected != whole


def test_a_sample_does_not_depend_on_its_batch(lm):
    together = lm.generate(PROMPTS, 8, temperature=1, seed=3)
    assert together == [lm.generate([p], 8, temperature=1, seed=3)[0] for p in PROMPTS]
    assert together != lm.generate(PROMPTS, 8, temperature=1, seed=4)
    again = lm.generate([PROMPTS[0]] * 3, 8, temperature=1, seed=3)
    assert again[0] == together[0]
    assert len(set(again)) == 3


def test_samples_follow_the_tempered_distribution(lm, llama, plain):
    choices = ["a", "b", "c", "d"]
    expected = np.exp(plain(llama).score("Review:", choices) / 2)
    drawn = lm.generate(["Review:"] * 600, choices=choices, temperature=2)
    counts = [drawn.count(choice) for choice in choices]
    assert stats.chisquare(counts, 600 * expected / expected.sum()).pvalue > 0.001


def test_free_samples_follow_the_tempered_distribution():
    logits = torch.tensor(
        [0.0, 2, -1, 1, 3, 0.5, -torch.inf, 1, 2, 0, 1]
    )  # the last block is short
    streams = [np.random.default_rng(seed) for seed in range(3000)]
    counts = np.bincount(sample(logits.expand(3000, -1), 1.5, streams), minlength=11)
    expected = 3000 * (logits.double() / 1.5).softmax(0).numpy()
    assert counts[6] == 0
    assert stats.chisquare(np.delete(counts, 6), np.delete(expected, 6)).pvalue > 0.001


def test_a_sampled_choice_that_starts_another_ends_when_the_model_writes_anything_else(
    lm, llama, plain
):
    reference = plain(llama)
    likeliest = int(reference.logprobs([5, 6, 7])[-1].argmax())
    request = Request(np.array([5, 6], dtype=np.int32), ((7,), (7, likeliest)))
    requests = [replace(request, sample=n) for n in range(600)]
    waves = lm._backend.run(Job("constrain", temperature=1.0), requests, lambda tokens: None)
    longer = sum(sum(wave.values()) for wave in waves)
    chance = reference.logprobs([5, 6, 7])[-1].max().exp().item()
    assert stats.binomtest(longer, 600, chance).pvalue > 0.001


def test_choices_equal_transformers_constrained_decoding(lm, llama, plain):
    reference = plain(llama)
    choices = [" card_arrival\n", " card_linking\n", " card\n", " 1\n", " 17\n", " 170\n", " bad\n"]
    for prompt, found in zip(PROMPTS, lm.generate(PROMPTS, choices=choices), strict=True):
        boundary, whole = reference.split(prompt, choices)

        def allowed(_, so_far, whole=whole):
            n = len(so_far)
            return [ids[n] for ids in whole if ids[:n] == so_far.tolist() and ids[n:]] or [2]

        start = torch.tensor([whole[0][:boundary]])
        out = reference.network.generate(start, max_new_tokens=20, prefix_allowed_tokens_fn=allowed)
        assert prompt + found == reference.tokenizer.decode(out[0], skip_special_tokens=True)


def test_a_prompt_that_does_not_fit_is_an_error_or_a_none(lm):
    prompts = [[5] * 511, [5] * 512, [5]]
    with pytest.raises(DoesNotFit, match=r"Prompt 1 .* 513 tokens.* 512"):
        lm.score(prompts, [[6]])
    found = where_answered(lm.choose, prompts, [[[6]]] * 3)
    assert found == ([0, None, 0], ["ok", "does not fit", "ok"])


def test_a_score_that_is_not_finite_is_an_error_and_is_not_stored(llama, tmp_path):
    lm = load_model(llama, store=tmp_path)
    lm._backend._kernel.network.lm_head.weight.data[5] = torch.nan
    for call in (lambda: lm.score(["a"], ["b"]), lambda: lm.generate(["a"])):
        with pytest.raises(UserError, match="not finite"):
            call()
    assert np.isfinite(load_model(llama, store=tmp_path).score(["a"], ["b"])).all()


@pytest.mark.parametrize(
    ("prompts", "candidates", "message"),
    [
        ("text", ["a"], "list of strings"),
        (["text"], "a", "must be a list"),
        (["text"], [], "non-empty"),
        (["a", "b"], [["x"]], "each of the 2"),
        ([""], ["a"], "no token to predict from"),
        ([[10**6]], [[1]], "Token ids"),
        ([[1]], [[-1]], "Token ids"),
    ],
)
def test_bad_requests_are_named(lm, prompts, candidates, message):
    with pytest.raises(UserError, match=message):
        lm.score(prompts, candidates)


def test_bad_models_are_named(llama, tmp_path):
    for name, options, message in [
        (tmp_path, {}, "no config.json"),
        (tmp_path / "absent", {}, "neither a folder"),
        (llama, {"dtype": "int4"}, "Unknown dtype"),
        (llama, {"device": "abacus"}, "no device"),
        (llama, {"chat": True}, "no chat template"),
    ]:
        with pytest.raises(UserError, match=message):
            load_model(name, **options)


def test_the_kernel_needs_none_of_the_other_dependencies(llama):
    absent = [
        "pandas",
        "plotly",
        "datasets",
        "sklearn",
        "scipy",
        "openai",
        "distributed",
        "IPython",
    ]
    code = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        f"from icl_utils.lm import load_model; print(load_model({llama!r}).choose(['a'], ['b']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "[0]", done.stderr
