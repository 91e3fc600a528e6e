import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from icl_utils.hypotheses import Protocol, linear, logistic_regression, permutation, random_map, tau
from icl_utils.hypotheses.learners import descend


def sgd(prompts, responses, rate, epochs):
    """The paper's learner, written the plain way."""
    prompts, responses = torch.tensor(prompts), torch.tensor(responses)
    weights = torch.zeros(prompts.shape[1], prompts.shape[1], dtype=float, requires_grad=True)
    optimiser = torch.optim.SGD([weights], lr=rate)
    for _ in range(epochs):
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(prompts @ weights, responses).backward()
        optimiser.step()
    return weights.detach().numpy()


def test_regression_is_scikit_learns_on_the_demonstrations_pairs(lm, news):
    sample = Protocol(24, 24).draw(news, [12])
    episode = sample.episodes[0]
    model = make_pipeline(
        CountVectorizer(analyzer=lambda text: lm.tokenizer.tokenize(" " + text)),
        LogisticRegression(C=1.0),
    ).fit([p.text for p in episode.pairs], [p.label for p in episode.pairs])
    expected = model.predict([query.text for query in episode.queries.values()])
    assert logistic_regression(lm, news, sample).prediction.tolist() == expected.tolist()


def test_a_permutation_does_not_change_the_regression(lm, news):
    sample = Protocol(48, 16).draw(news, [1, 4, 32])
    altered = logistic_regression(lm, news @ permutation(lm, news), sample)
    assert altered.prediction.equals(logistic_regression(lm, news, sample).prediction)


def test_regression_counts_words_when_there_is_no_tokenizer(scripted, news):
    task = replace(news, test=news.train[:])
    rows = logistic_regression(scripted(abilities=["generate"]), task, Protocol().draw(task, [64]))
    assert (rows.prediction == rows.gold).all()


@pytest.mark.parametrize("rate", [0.05, 1000.0, None])
def test_descent_equals_torchs_sgd_and_never_diverges(rate):
    generator = np.random.default_rng(0)
    rows = generator.integers(5, size=32)
    prompts, responses = (3 * generator.normal(size=(2, 5, 20)))[:, rows]
    weights, used = descend(prompts @ prompts.T, 20, 30, rate)
    fitted = prompts.T @ weights @ responses
    np.testing.assert_allclose(fitted, sgd(prompts, responses, used, 30), atol=1e-9)
    assert np.square(responses - prompts @ fitted).mean() < 0.3 * np.square(responses).mean()
    assert (used == rate) == (rate == 0.05)


def test_the_papers_rate_is_kept_for_unit_embeddings_of_its_size():
    prompts = np.eye(2, 8192)[np.arange(32) % 2]
    assert descend(prompts @ prompts.T, 8192, 80, 1000.0)[1] == 1000.0


def test_linear_predicts_as_the_full_matrix_does(lm, news):
    task = tau(random_map(lm, news.labels))
    sample = Protocol().draw_pairs(task, 6, demonstrations=5)
    rows = linear(lm, task, sample, rate=0.01)  # slow enough to make mistakes

    def embed(words):
        return lm.embeddings([lm.tokenizer.encode(" " + word)[0] for word in words])

    for episode in sample.episodes:
        shown = [pair.label for pair in episode.pairs]
        weights = sgd(embed(shown), embed(map(task.responses.get, shown)), 0.01, lm.layers)
        asked = embed(query.label for query in episode.queries.values())
        best = (asked @ weights @ embed(task.responses.values()).T).argmax(axis=1)
        found = rows[rows.demonstration == episode.name].prediction
        assert found.tolist() == [task.labels[i] for i in best]


def test_linear_holds_no_matrix_of_the_embedding_size_squared(lm, news):
    task = tau(random_map(lm, news.labels))
    lm.embeddings = lambda ids: np.random.default_rng(ids).normal(size=(len(ids), 8192))
    tracemalloc.start()
    rows = linear(lm, task, Protocol().draw_pairs(task, 32, demonstrations=4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8192**2 / 8 and (rows.prediction == rows.gold).all()
