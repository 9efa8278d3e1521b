"""A model's variables have the prior that the exactness checks hold the sampler to."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

from pymc_simplex._families.gaussian.variables import add_gaussian_variables
from pymc_simplex._families.table.variables import add_table_variables
from pymc_simplex._families.variables import ArrayTransform, Dimensions
from tests.families.gaussian.reference import GaussianReference, adaptive_prior
from tests.families.table.reference import TableReference, table_prior

CAP = 3
MODELS = {
    name: GaussianReference(adaptive_prior(5, name))
    for name in ("full", "tied", "diag", "spherical")
} | {"table": TableReference(table_prior())}


def variables_of(prior):
    with pm.Model() as model:
        axes = Dimensions("c", CAP, None, prior.n_columns)
        if hasattr(prior, "columns"):
            add_table_variables("c", prior, axes)
        else:
            add_gaussian_variables("c", prior, axes, [axes.add("j", range(prior.n_columns))])
    assert len(model.free_RVs) == len(prior.variable_names)
    return model, {name: model[f"c_{name}"] for name in prior.variable_names}


@pytest.mark.parametrize("name", MODELS)
def test_the_log_density_is_the_references(name):
    reference, rng = MODELS[name], np.random.default_rng(0)
    model, variables = variables_of(reference.prior)
    logp = model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    for _ in range(3):
        values, point = reference.draw_parameters(rng, CAP), {}
        for key, rv in variables.items():
            transform = model.rvs_to_transforms[rv]
            pack = transform.pack if isinstance(transform, ArrayTransform) else np.log
            point[model.rvs_to_values[rv].name] = pack(values[key])
        assert logp(point) == pytest.approx(reference.log_prior(values))


@pytest.mark.parametrize("name", ["full", "diag", "table"])
def test_the_draws_are_the_references(name):
    reference, rng = MODELS[name], np.random.default_rng(0)
    _, variables = variables_of(reference.prior)
    draws = pm.draw([*variables.values()], 600, random_seed=0, mode="FAST_COMPILE")
    expected = [reference.draw_parameters(rng, CAP) for _ in range(2000)]
    for key, ours in zip(variables, draws, strict=True):
        ours, theirs = ours.reshape(600, -1), np.array([each[key].ravel() for each in expected])
        assert stats.ks_2samp(ours[:, [0, -1]], theirs[:, [0, -1]]).pvalue.min() > 1e-4, key


@pytest.mark.parametrize("key", ["mean", "bend", "stray", "probability"])
def test_a_tables_transforms_invert_and_have_the_right_jacobians(key):
    prior = MODELS["table"].prior
    model, variables = variables_of(prior)
    value = MODELS["table"].draw_parameters(np.random.default_rng(0), CAP)[key]
    transform, symbol = model.rvs_to_transforms[variables[key]], model.rvs_to_values[variables[key]]
    outputs = [transform.backward(symbol), transform.log_jac_det(symbol).sum()]
    function, packed = pytensor.function([symbol], outputs, "FAST_COMPILE"), transform.pack(value)
    np.testing.assert_allclose(function(packed)[0], value)
    steps = 1e-5 * np.eye(packed.size).reshape(-1, *packed.shape)
    jacobian = np.array([function(packed + h)[0] - function(packed - h)[0] for h in steps]) / 2e-5
    if key == "probability":
        jacobian = np.delete(jacobian, prior.columns.starts[1:] - 1, axis=-1)
    expected = np.linalg.slogdet(jacobian.reshape(packed.size, -1))[1]
    assert function(packed)[1] == pytest.approx(expected, abs=1e-4)
