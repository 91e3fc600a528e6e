import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi, BM25Plus

from icl_utils.fewshot.bm25 import Postings, best

texts = st.lists(st.lists(st.sampled_from("abcdefg"), min_size=1), min_size=1, max_size=8)


@pytest.mark.parametrize("make", [BM25Okapi, lambda documents: BM25Plus(documents, delta=0)])
@given(texts, texts)
def test_scores_are_those_of_rank_bm25(make, documents, queries):
    postings = Postings(make(documents))
    for query in queries:
        assert postings.scores(query).tolist() == make(documents).get_scores(query).tolist()


@given(st.lists(st.integers(-2, 2), max_size=12), st.integers(0, 14))
def test_the_best_are_the_start_of_a_stable_sort(scores, size):
    ranked = sorted(range(len(scores)), key=lambda i: -scores[i])
    assert best(np.array(scores, float), size).tolist() == ranked[:size]
