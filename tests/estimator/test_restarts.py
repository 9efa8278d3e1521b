"""Chains that predict clearly worse than another are moved to where that one is."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._estimator.restarts import Score, are_behind
from pymc_simplex._sampler.engine.chain import Chain


def score(draws):
    result = Score(draws.shape[1])
    for log_densities in draws:
        result.add(log_densities)
    return result


def test_the_score_is_close_to_exact_leave_one_out():
    rng, n = np.random.default_rng(0), 200
    y = rng.normal(size=n)
    means = rng.normal(y.mean(), n**-0.5, (4000, 1))
    exact = stats.norm.logpdf(y, (y.sum() - y) / (n - 1), np.sqrt(n / (n - 1)))
    # The penalty for the one parameter is about 1, and its Monte Carlo error about 0.03.
    assert_allclose(score(stats.norm.logpdf(y, means)).by_row.sum(), exact.sum(), atol=0.15)


def test_only_a_large_and_certain_deficit_counts():
    signs = np.resize([1.0, -1.0], 100)
    deficits = [0 * signs, 0.5 + 0 * signs, 0.05 + 0 * signs, 0.5 + 5 * signs]
    scores = [score(-deficit[None]) for deficit in deficits]
    assert_array_equal(are_behind(scores, 20), [False, True, False, False])
    assert not are_behind(scores, 900).any()


def test_chains_that_are_stuck_join_the_one_that_is_not(monkeypatch):
    X, started = np.random.default_rng(0).normal(np.repeat([[0], [9]], 100, axis=0)), []
    disperse, advance = Chain.disperse, Chain.advance

    def start_all_but_the_first_with_one_component(chain, rng):
        started.append(chain)
        disperse(chain, rng)
        if len(started) > 1:
            chain.count, chain.weights[:] = 1, np.eye(len(chain.weights))[0]

    def forbid_growth(chain, rng, schedule):
        chain.set_count_prior(np.array([0, -np.inf] if chain.count == 1 else [-np.inf, 0.0]))
        advance(chain, rng, schedule)

    monkeypatch.setattr(Chain, "disperse", start_all_but_the_first_with_one_component)
    monkeypatch.setattr(Chain, "advance", forbid_growth)
    model = ps.SparseGaussianMixture(2, count_prior=[0, 1], n_draws=100, random_state=0).fit(X)
    assert (model.idata_.posterior["w"] > 0.3).all()
