import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pymc_simplex as ps
from tests.summaries.trees import shares, shuffled, tree


def described(draws):
    return np.stack([draws.mean(axis=0), *np.quantile(draws, [0.1, 0.9], axis=0)], axis=-1)


def test_gaussian_clusters_are_described_by_their_parameters(fit):
    table = ps.cluster_table(fit.idata, prob=0.8, model=fit.model)
    w, mean, cov = (draws[fit.modal, :3] for draws in (fit.w, fit.mean, fit.cov))
    assert_array_equal(table["feature"], ["east", "north"])
    assert_allclose(table["weight"], described(w))
    assert_allclose(table["location"], described(mean))
    assert_allclose(table["spread"], described(np.sqrt(cov[..., [0, 1], [0, 1]])))
    assert_allclose(table["covariance"], cov.mean(axis=0))
    probabilities = shares(fit.joint)[fit.modal, :, :3]
    error = np.sqrt((probabilities * (1 - probabilities)).sum(axis=(0, 1))) / len(probabilities)
    expected = probabilities.sum(axis=1).mean(axis=0)
    assert (abs(table["size"].sel(stat="mean") - expected) < 4 * error).all()


def test_other_clusters_are_described_by_their_rows():
    rng = np.random.default_rng(0)
    groups = rng.poisson(3, 300), rng.poisson(60, 200)
    draws = shuffled(
        rng, w=rng.dirichlet([300, 200], 1000), rate=rng.normal([3, 60], 0.1, (1000, 2))
    )
    with pm.Model():
        components = pm.Poisson.dist(pm.Flat("rate", shape=2))
        ps.SparseMixture("y", pm.Flat("w", shape=2), components, observed=np.concatenate(groups))
        table = ps.cluster_table(tree(**draws), prob=0.683)
    for cluster, y in enumerate(groups):
        row, error = table.sel(cluster=cluster, feature="y"), y.std() / np.sqrt(len(y))
        assert_allclose(row["location"], y.mean() + error * np.array([0, -1, 1]), atol=0.2 * error)
        assert_allclose(row["spread"].sel(stat="mean"), y.std(), rtol=0.02)
        assert_array_equal(row["size"], len(y))


def test_weights_of_every_draw_follow_the_clusters(fit):
    weights = ps.cluster_weights(fit.idata, model=fit.model)
    assert_array_equal(weights.values.reshape(200, 5), fit.w)
    fewer_than_asked = ps.cluster_weights(fit.idata, count=4, model=fit.model)
    assert_array_equal(fewer_than_asked.values.reshape(200, 5), fit.w)


def test_prob_must_be_a_probability(fit):
    with pytest.raises(ValueError, match="prob must be between 0 and 1, got 89"):
        ps.cluster_table(fit.idata, prob=89, model=fit.model)
