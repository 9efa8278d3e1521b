import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.distributions.transforms import _default_transform
from pymc.pytensorf import rewrite_pregrad
from pymc.testing import assert_support_point_is_expected
from scipy import linalg, stats

from pymc_simplex import ProbitCovariance
from pymc_simplex._perturbed.probit.covariance_ops import FromCoordinates, LogDeterminant
from tests.perturbed.compiling import differences, quick, value


def draw(**kwargs):
    return pm.draw(ProbitCovariance.dist(**kwargs), random_seed=1, mode="FAST_COMPILE")


def free_entries(covariance):
    basis = linalg.helmert(len(covariance))
    contrasts = basis @ covariance @ basis.T
    return (contrasts / np.trace(contrasts))[np.tril_indices(len(basis))][:-1]


@pytest.mark.parametrize(("options", "eta"), [(3, 1), (5, None)])
def test_draws_are_normalised_wishart_matrices_that_favour_no_option(options, eta):
    draws, rank = draw(eta=eta, shape=(4000, options, options)), options - 1
    assert_allclose(draws.sum(-1), 1)
    assert_allclose(np.trace(draws, axis1=1, axis2=2), options)
    assert (abs(draws.mean(0) - np.eye(options)) < 4.5 * draws.std(0) / np.sqrt(4000)).all()
    # Any one contrast's share of a Wishart matrix's trace has a beta distribution.
    degrees = options - 2 + 2 * (eta or options / 2)
    share = stats.beta(degrees / 2, degrees * (rank - 1) / 2)
    for i, j in [(0, 1), (1, -1), (0, -1)]:
        variances = (draws[:, i, i] + draws[:, j, j]) / 2 - draws[:, i, j]
        assert stats.kstest(variances / rank, share.cdf).pvalue > 1e-4


@pytest.mark.parametrize("options", [3, 4, 6])
def test_logp_is_the_wishart_density_with_its_trace_integrated_out(options):
    covariance, rank, eta = draw(shape=options), options - 1, 1.7
    basis, degrees = linalg.helmert(options), options - 2 + 2 * eta
    # At a trace of one, the Jacobian is one.
    expected = stats.wishart(degrees, np.eye(rank)).logpdf(basis @ covariance @ basis.T / rank)
    expected -= stats.chi2(degrees * rank).logpdf(1)
    prior = ProbitCovariance.dist(eta, shape=options)
    assert_allclose(value(pm.logp(prior, covariance)), expected)
    assert value(pm.logp(prior, 2 * covariance)) == -np.inf


@pytest.mark.parametrize("options", [3, 5])
def test_coordinates(options):
    prior, point = ProbitCovariance.dist(shape=options), pt.vector()
    transform = _default_transform(prior.owner.op, prior)
    covariance = transform.backward(point)
    at = np.random.default_rng(2).normal(size=options * (options - 1) // 2 - 1)
    back, log_jacobian = quick(
        [point], [transform.forward(covariance), transform.log_jac_det(point)]
    )(at)
    assert_allclose(back, at)
    backward = quick([point], covariance)
    jacobian = differences(lambda at: free_entries(backward(at)), at)
    assert_allclose(log_jacobian, np.linalg.slogdet(jacobian)[1], atol=1e-6)


@pytest.mark.parametrize("options", [3, 6])
def test_kernels_equal_their_definitions(options):
    rng, op = np.random.default_rng(3), FromCoordinates(options)
    shapes = (2, options * (options - 1) // 2 - 1), (2, options, options), (2,)
    points, *cotangents = (pt.constant(rng.normal(size=shape)) for shape in shapes)
    inputs = points, linalg.helmert(options).T, *cotangents
    matrices = pt.constant(value(op(*inputs)[0]) * np.array([1, 2])[:, None, None])
    found = value(op(*inputs) + LogDeterminant()(matrices))
    expected = value(op.definition(*inputs) + LogDeterminant().definition(matrices))
    for part, expected_part in zip(found, expected, strict=True):
        assert_allclose(part, expected_part, atol=1e-10)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_first_and_second_derivatives_in_a_model(dtype):
    with pytensor.config.change_flags(floatX=dtype), pm.Model() as model:
        pm.Potential("term", ProbitCovariance("covariance", shape=3)[0, 1] ** 2)
        (point,), log_p = model.value_vars, rewrite_pregrad(model.logp())
        slopes = pt.grad(log_p, point)
        function = quick([point], [log_p, slopes, pt.grad(slopes[0], point)])
    at = np.array([0.25, -0.5])
    expected = differences(lambda at: np.hstack(function(at.astype(dtype))[:2]), at, 2**-7)
    assert_allclose(function(at.astype(dtype))[1:], expected.T[:2], atol=1e-3)


def test_shapes_dims_and_support_point():
    with pm.Model(coords={"mode": list("abc"), "other": list("abc"), "city": [1, 2]}) as model:
        ProbitCovariance("x", dims=("city", "mode", "other"))
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        assert_support_point_is_expected(model, np.tile(np.eye(3), (2, 1, 1)))
    with model:
        assert ProbitCovariance("y", dims="mode").type.shape == (3, 3)
    assert model.named_vars_to_dims["y"] == ("mode", "mode_bis")
    assert model.coords["mode_bis"] == ("a", "b", "c")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [(None, "number of options"), (2, "say nothing about a covariance"), ((3, 4), "got 3 and 4")],
)
def test_refusals(shape, cause):
    with pytest.raises(ValueError, match=cause):
        ProbitCovariance.dist(shape=shape)
