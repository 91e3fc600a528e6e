import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from icl_utils.lm.tokens import Encoder

PIECES = [
    *(
        "Review:",
        " good",
        "negative",
        "\n",
        "\n\n",
        " ",
        "   ",
        "1",
        "2017",
        "a",
        "'s",
        "é",
        "日本",
    ),
    *("🙂", "org:founded", "_by", "</s>", "<|endoftext|>", "a" * 70, " " * 70, "7" * 70, "\n" * 9),
]
short = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
long = st.lists(st.sampled_from(PIECES), min_size=20, max_size=60).map("".join)


@pytest.fixture(
    scope="module",
    params=["bytes", "pieces", "HuggingFaceTB/SmolLM2-135M", "openai-community/gpt2"],
)
def tokenizer(request, tokenizers_by_style):
    return tokenizers_by_style.get(request.param) or AutoTokenizer.from_pretrained(request.param)


@settings(max_examples=120)
@given(
    long, st.lists(short | long, min_size=1, max_size=4), st.lists(short, min_size=1, max_size=4)
)
def test_splicing_equals_tokenising_every_pair_whole(tokenizer, shared, queries, labels):
    prompts = ["Task:\n" * 45 + shared + query for query in queries]
    requests = Encoder(tokenizer).requests(prompts, [labels] * len(prompts))
    for prompt, request in zip(prompts, requests, strict=True):
        own, *whole = tokenizer([prompt + label for label in ["", *labels]])["input_ids"]
        assert [[*request.context, *tail] for tail in request.tails] == whole
        end = len(request.context)
        assert request.context.tolist() == own[:end]
        assert end == len(own) or any(ids[: end + 1] != own[: end + 1] for ids in whole)


def test_a_shared_demonstration_is_tokenised_once(tokenizer, monkeypatch):
    encoder, seen = Encoder(tokenizer), []
    real = encoder._ids
    monkeypatch.setattr(encoder, "_ids", lambda texts: seen.extend(texts) or real(texts))
    demonstration = "".join(f"Review: film {n}\nSentiment: good\n\n" for n in range(2000))
    prompts = [f"{demonstration}Review: plot {n}\nThe mood of this film is:" for n in range(100)]
    encoder.requests(prompts, [[" good", " awful"]] * 100)
    assert sum(map(len, seen)) < 2 * len(demonstration)
    assert sum("awful" in text for text in seen) == 1
