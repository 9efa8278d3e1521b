"""Every step of a chain must shape the coordinates to the same number of observations."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from pymc.model.transform.optimization import freeze_model

import pymc_simplex as ps
from pymc_simplex._weights import WeightsAccess
from pymc_simplex._weights.geometry import count_observations, geometry_for, present_value
from pymc_simplex._weights.kernels.fold import fold, variate_shapes
from pymc_simplex._weights.kernels.unfold import unfold
from tests.sampler.exact import QUIETLY, worst_z_score

POINT = {"w_sparse__": np.array([1.1, -0.8, 0.6, -1.5, 0.3])}
FLAT = np.full(4, 0.25)


def identical_components():
    """The data say nothing about the weights, so the count keeps its prior."""
    with pm.Model() as model:
        w, data = ps.SparseWeights("w", FLAT), pm.Data("data", np.zeros(2))
        ps.SparseMixture("y", w, pm.Normal.dist(np.zeros(4)), observed=data)
    return model


def parts_of_a_chain(model):
    return model.compile_logp([model["w"]], mode="FAST_COMPILE"), WeightsAccess(model, model["w"])


def assert_shaped_for(rows, logp, access):
    geometry, u = np.array(geometry_for(rows)), POINT["w_sparse__"]
    weights, logs = unfold(u, np.log(FLAT), geometry)
    assert logp(POINT) == pytest.approx(logs.sum())
    variates = np.random.default_rng(0).standard_gamma(variate_shapes(4, geometry))
    np.testing.assert_allclose(
        access.coordinates(weights, POINT, np.random.default_rng(0))[:4],
        fold(weights, np.log(FLAT), geometry, variates),
    )


def test_steps_agree_whenever_they_were_built():
    model = identical_components()
    old_logp, old_access = parts_of_a_chain(model)
    model.set_data("data", np.zeros(500))
    new_logp, new_access = parts_of_a_chain(model)
    assert_shaped_for(500, old_logp, new_access)
    assert_shaped_for(500, new_logp, old_access)


def test_a_frozen_model_keeps_its_rows():
    model = identical_components()
    frozen = freeze_model(model)
    logp, _ = parts_of_a_chain(frozen)
    with model:
        pm.set_data({"data": np.zeros(500)})
        assert_shaped_for(2, logp, WeightsAccess(frozen, frozen["w"]))
        assert_shaped_for(2, *parts_of_a_chain(frozen))


def test_a_copy_follows_its_own_rows():
    model = identical_components()
    copy = model.copy()
    copy.set_data("data", np.zeros(5000))
    assert_shaped_for(5000, *parts_of_a_chain(copy))
    assert_shaped_for(2, *parts_of_a_chain(model))
    assert vars(model.rvs_to_transforms[model["w"]]) == {}


@pytest.mark.slow
def test_nuts_built_before_new_rows_samples_the_prior_beside_jumps_built_after():
    with identical_components() as model:
        nuts = pm.NUTS()
        pm.set_data({"data": np.zeros(500)})
        steps = [nuts, ps.JumpMoves(model["w"], moves=1)]
        idata = pm.sample(2500, tune=300, chains=2, step=steps, **QUIETLY)
    assert worst_z_score(idata.posterior["w"], FLAT) < 4


def test_observations_are_counted_from_whatever_the_weights_feed():
    with pm.Model(coords={"row": range(11)}) as model:
        a, b, c, d, e = (ps.SparseWeights(name, shape=3) for name in "abcde")
        rows = ps.SparseWeights("rows", shape=(4, 3))
        data = pm.Data("data", np.zeros((30, 2)))
        pm.Mixture("y", a, pm.MvNormal.dist(np.zeros((3, 2)), np.eye(2)), observed=data)
        pm.Normal("downstream", pm.Categorical("z", b, dims="row"), observed=np.zeros(11))
        pm.Multinomial("tally", 50, c, observed=[20, 30, 0])
        pm.Potential("fit", (np.ones((70, 3)) @ d).sum())
        pm.Normal("batch", e[0], observed=pm.Minibatch(np.zeros(99), batch_size=8), total_size=99)
        pm.Normal("x", rows[:, 0], observed=np.zeros((5, 4)))

    counts = [count_observations(model, rv) for rv in (a, b, c, d, e, rows)]
    assert list(map(present_value, counts)) == [30, 11, 50, 70, 8, 5]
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
    assert WeightsAccess(model, model["w"]).observations == 40
    np.testing.assert_allclose(idata.posterior["w"].mean("draw")[0], [0.5, 0.5, 0], atol=0.03)
