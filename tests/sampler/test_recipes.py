"""The manual's recipes for weights that vary by row keep the stated prior on the count."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_simplex as ps
from tests.sampler.exact import PRIOR, QUIETLY, RATE, SHAPE, Y, worst_z_score

SITE = np.array([0, 0, 0, 1, 1, 1])
AGE = np.linspace(-1.5, 1.5, 6)[:, None]
# Each maps standard normal effects, with the components last, to a factor for each row.
TILTS = {
    "site": (2, lambda effects, exp: exp(effects)[..., SITE, :]),
    "covariates": (1, lambda effects, exp: exp(AGE @ effects)),
}


@pytest.mark.slow
@pytest.mark.parametrize("recipe", TILTS)
def test_the_posterior_is_the_stated_prior_times_the_evidence(recipe):
    (effects, tilt), rng, draws = TILTS[recipe], np.random.default_rng(0), 100_000
    evidence = []
    for count in range(1, 5):
        tilted = rng.dirichlet(np.ones(count), (draws, 1))
        tilted = tilted * tilt(rng.normal(size=(draws, effects, count)), np.exp)
        chances = stats.poisson.pmf(Y[:, None], rng.gamma(SHAPE, 1 / RATE, (draws, 1, count)))
        evidence.append(((tilted * chances).sum(-1) / tilted.sum(-1)).prod(-1).mean())

    with pm.Model():
        w = ps.SparseWeights("w", PRIOR)
        tilted = w * tilt(pm.Normal("effects", shape=(effects, 4)), pm.math.exp)
        by_row = pm.Deterministic("by_row", tilted / tilted.sum(-1)[:, None])
        rate = pm.Gamma("rate", SHAPE, RATE, shape=4)
        ps.SparseMixture("y", by_row, pm.Poisson.dist(rate), observed=Y)
        posterior = pm.sample(1000, tune=300, chains=2, **QUIETLY).posterior
    assert ((posterior["by_row"] > 0) == (posterior["w"].values > 0)[:, :, None]).all()
    assert worst_z_score(posterior["w"], PRIOR * evidence / (PRIOR @ evidence)) < 4


@pytest.mark.slow
def test_sites_with_very_different_shares_agree_on_the_count():
    rng = np.random.default_rng(0)
    shares, site = np.array([[0.8, 0.2, 0], [0.1, 0.3, 0.6], [0, 0.9, 0.1]]), np.arange(300) % 3
    y = rng.poisson([rng.choice([2, 15, 60], p=row) for row in shares[site]])
    with pm.Model():
        tilted = ps.SparseWeights("w", shape=6) * pm.LogNormal("tilt", 0, 2, shape=(3, 6))
        by_site = tilted / tilted.sum(-1)[:, None]
        rate = pm.LogNormal("rate", 3, 3, shape=6)
        ps.SparseMixture("y", by_site[site], pm.Poisson.dist(rate), observed=y)
        counts = (pm.sample(500, tune=500, chains=2, **QUIETLY).posterior["w"].values > 0).sum(-1)
    assert counts.min() == np.bincount(counts.ravel()).argmax() == 3
    assert az.rhat(counts.astype(float)) < 1.05
