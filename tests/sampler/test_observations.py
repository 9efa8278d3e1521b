"""The number of observations behind the weights, which sets the scale of the jumps."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest

import pymc_simplex as ps
from pymc_simplex._sampler.jump_moves.observations import count_observations
from tests.sampler.exact import QUIETLY


def present_value(count):
    return count.eval(mode="FAST_COMPILE")


def test_observations_are_counted_from_whatever_the_weights_feed():
    with pm.Model(coords={"row": range(11)}) as model:
        a, b, c, d, e = (ps.SparseWeights(name, shape=3) for name in "abcde")
        data = pm.Data("data", np.zeros((30, 2)))
        pm.Mixture("y", a, pm.MvNormal.dist(np.zeros((3, 2)), np.eye(2)), observed=data)
        pm.Normal("downstream", pm.Categorical("z", b, dims="row"), observed=np.zeros(11))
        pm.Multinomial("tally", 50, c, observed=[20, 30, 0])
        pm.Potential("fit", (np.ones((70, 3)) @ d).sum())
        pm.Normal("batch", e[0], observed=pm.Minibatch(np.zeros(99), batch_size=8), total_size=99)

    counts = [count_observations(model, rv) for rv in (a, b, c, d, e)]
    assert list(map(present_value, counts)) == [30, 11, 50, 70, 8]
    model.set_data("data", np.zeros((90, 2)))
    assert present_value(counts[0]) == 90


@pytest.mark.filterwarnings("ignore:The `pymc.dims` module is experimental")
def test_weights_may_feed_variables_with_named_dimensions():
    x = np.random.default_rng(0).normal(size=(20, 3))
    with pm.Model(coords={"row": range(20), "donor": range(3)}) as model:
        w = pmd.as_xtensor(ps.SparseWeights("w", dims="donor"), dims=["donor"])
        mean = (w * pmd.Data("x", x, dims=("row", "donor"))).sum("donor")
        y = pmd.Data("data", x[:, :2].mean(1), dims="row")
        pmd.Normal("y", mean, pmd.LogNormal("sigma", -3, 0.1), observed=y)
        pmd.Normal("free", mean)
        idata = pm.sample(50, tune=200, chains=1, **QUIETLY)
    assert present_value(count_observations(model, model["w"])) == 40
    np.testing.assert_allclose(idata.posterior["w"].mean("draw")[0], [0.5, 0.5, 0], atol=0.03)
