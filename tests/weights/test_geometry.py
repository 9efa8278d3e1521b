"""Every step of a chain must shape the coordinates to the same number of observations."""

import numpy as np
import pymc as pm
import pytest
from pymc.model.transform.optimization import freeze_model

import pymc_simplex as ps
from pymc_simplex._mixture.hooks import suited_to_rows
from pymc_simplex._weights import WeightsAccess
from pymc_simplex._weights.kernels.fold import fold, variate_shapes
from pymc_simplex._weights.kernels.unfold import unfold
from pymc_simplex._weights.transform import SparseWeightsTransform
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
    geometry, u = suited_to_rows(SparseWeightsTransform(), rows).geometry, POINT["w_sparse__"]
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
    model.set_data("data", np.zeros(5000))
    for later in model, model.copy(), freeze_model(model):
        new_logp, new_access = parts_of_a_chain(later)
        assert_shaped_for(2, old_logp, new_access)
        assert_shaped_for(2, new_logp, old_access)


def test_the_rows_of_all_mixtures_count_and_an_earlier_copy_is_left_alone():
    model = identical_components()
    with model.copy() as copy:
        ps.SparseMixture("z", copy["w"], pm.Normal.dist(np.zeros(4)), observed=np.zeros(18))
    assert_shaped_for(20, *parts_of_a_chain(copy))
    assert_shaped_for(2, *parts_of_a_chain(model))


@pytest.mark.slow
def test_nuts_built_before_new_rows_samples_the_prior_beside_jumps_built_after():
    with identical_components() as model:
        nuts = pm.NUTS()
        pm.set_data({"data": np.zeros(500)})
        steps = [nuts, ps.JumpMoves(model["w"], moves=1)]
        idata = pm.sample(2500, tune=300, chains=2, step=steps, **QUIETLY)
    assert worst_z_score(idata.posterior["w"], FLAT) < 4
