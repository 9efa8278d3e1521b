"""SparseMixture as a distribution: densities, draws and bad input."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from pymc.distributions.distribution import support_point
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import ParameterValueError
from pytensor.graph import vectorize_graph
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._mixture.log_sum import LogSum
from tests.mixture.checks import evaluate, with_central_differences

RNG = np.random.default_rng(0)
W = np.array([0.2, 0.0, 0.8])
MU, SIGMA = np.array([-1.0, 0.5, 2.0]), np.array([0.5, 1.0, 2.0])
MEANS = RNG.normal(size=(3, 2))
CHOLS = np.tril(RNG.normal(size=(3, 2, 2)), -1) + np.eye(2) * SIGMA[:, None, None]
COVS = CHOLS @ CHOLS.mT
REALS, PAIRS, COUNTS = RNG.normal(size=6), RNG.normal(size=(6, 2)), np.arange(6)


FAMILIES = {
    "normal": (lambda: pm.Normal.dist(MU, SIGMA), REALS),
    "normal, shared tau": (lambda: pm.Normal.dist(MU, tau=3), REALS),
    "normal, shared mean": (lambda: pm.Normal.dist(1, SIGMA), REALS),
    "normal, all alike": (lambda: pm.Normal.dist(1, 2, shape=3), REALS),
    "normal, listed": (
        lambda: [pm.Normal.dist(m, s) for m, s in zip(MU, SIGMA, strict=True)],
        REALS,
    ),
    "regressions": (lambda: pm.Normal.dist(np.outer(COUNTS, MU), SIGMA), REALS),
    "mvnormal": (lambda: pm.MvNormal.dist(MEANS, COVS), PAIRS),
    "mvnormal, shared": (lambda: pm.MvNormal.dist(MEANS, chol=CHOLS[0]), PAIRS),
    "mvnormal, listed": (
        lambda: [pm.MvNormal.dist(MEANS[k], tau=COVS[k]) for k in range(3)],
        PAIRS,
    ),
    "mvnormal, by row": (lambda: pm.MvNormal.dist(MEANS * REALS[:, None, None], COVS[0]), PAIRS),
    "poisson": (lambda: pm.Poisson.dist(SIGMA), COUNTS),
    "poisson, all alike": (lambda: pm.Poisson.dist(2.0, shape=3), COUNTS),
    "student, listed": (lambda: [pm.StudentT.dist(4, mu=m) for m in MU], REALS),
    "weibull": (lambda: pm.Weibull.dist(SIGMA, 1), abs(REALS)),
    "dirichlet": (lambda: pm.Dirichlet.dist(np.exp(MEANS)), RNG.dirichlet([1, 1], 6)),
    "supports": (lambda: [pm.Normal.dist(), pm.Uniform.dist(), pm.Exponential.dist(1)], REALS),
    "nested": (lambda: ps.SparseMixture.dist(W, pm.Normal.dist(np.outer(MU, SIGMA))), REALS),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("w", [W, RNG.dirichlet([1, 1, 1], 6)], ids=["shared", "by row"])
@pytest.mark.parametrize("family", FAMILIES)
def test_logp_equals_that_of_pm_mixture(family, w):
    components, values = FAMILIES[family]
    ours, stock = (
        evaluate(pm.logp(mixture.dist(w, components()), values))
        for mixture in (ps.SparseMixture, pm.Mixture)
    )
    np.testing.assert_allclose(ours, stock, rtol=1e-12, strict=True)


@pytest.mark.parametrize("family", [pm.Normal, pm.Logistic])
@pytest.mark.parametrize(
    ("w_rows", "size", "value_shape"),
    [
        ((), None, ()),
        ((), 4, ()),
        ((), (2, 4), (4,)),
        ((4,), None, (2, 1)),
        ((2, 1), (2, 4), (2, 4)),
    ],
)
def test_shapes_broadcast_as_in_pm_mixture(family, w_rows, size, value_shape):
    rng = np.random.default_rng(1)
    w, value = rng.dirichlet([1, 1, 1], w_rows), rng.normal(size=value_shape)
    ours = ps.SparseMixture.dist(w, family.dist(MU, SIGMA), size=size)
    densities = (stats.norm if family is pm.Normal else stats.logistic).pdf(
        value[..., None], MU, SIGMA
    )
    shape = np.broadcast_shapes(ours.type.shape, value_shape)
    expected = np.broadcast_to(np.log((w * densities).sum(-1)), shape)
    np.testing.assert_allclose(evaluate(pm.logp(ours, value)), expected, strict=True)


def test_a_zero_weight(mode):
    w = pt.vector("w", shape=(3,))
    mixture = ps.SparseMixture.dist(w, pm.Normal.dist([1, 0, 3]))
    general = ps.SparseMixture.dist(w, pm.TruncatedNormal.dist([1, 0, 3], 1, lower=-50))
    values = [pm.logp(mixture, 1), pm.logp(general, 1), pm.logcdf(mixture, 1)]
    function = pm.compile([w], [*values, *(pt.grad(value, w) for value in values)], mode=mode)
    *logps, logcdf, fused_slope, general_slope, cdf_slope = function([0, 0.25, 0.75])
    np.testing.assert_allclose(logps, -2.292774, atol=1e-6)
    np.testing.assert_allclose(
        [fused_slope, general_slope], [[0, 2.396084, 0.534639]] * 2, atol=1e-6
    )
    cdfs = stats.norm.cdf(1, [0, 3])
    np.testing.assert_allclose(np.exp(logcdf), cdfs @ [0.25, 0.75])
    np.testing.assert_allclose(cdf_slope, [0, *cdfs / np.exp(logcdf)])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_component_that_is_off_gets_no_gradient_from_data_outside_its_support():
    a = pt.vector(shape=(2,))
    mixture = ps.SparseMixture.dist([1, 0], [pm.Normal.dist(a[0]), pm.Weibull.dist(a[1], 1)])
    gradient = pt.grad(pm.logp(mixture, [-1, 0, 3]).sum(), a)
    np.testing.assert_allclose(pm.compile([a], gradient)([0, 0.5]), [2, 0])


@pytest.mark.parametrize("mode", ["FAST_COMPILE", "JAX"])
def test_data_outside_one_components_support_leaves_the_gradient_finite(mode):
    y = np.array([-1.3, 0, 0.4, 1, 3])

    def expected(a):
        families = stats.norm, stats.gamma(a), stats.weibull_min(a), stats.beta(a, a), stats.expon
        logit_normal = stats.johnsonsb(-a, 1)
        return np.log(np.mean([each.pdf(y) for each in (*families, logit_normal)], axis=0)).sum()

    a = pt.dscalar()
    bounded = pm.Gamma.dist(a, 1), pm.Weibull.dist(a, 1), pm.Beta.dist(a, a), pm.Exponential.dist(1)
    components = [pm.Normal.dist(), *bounded, pm.LogitNormal.dist(a, 1)]
    logp = pm.logp(ps.SparseMixture.dist(np.full(6, 1 / 6), components), y).sum()
    with np.errstate(all="ignore"):
        actual = pm.compile([a], [logp, pt.grad(logp, a)], mode=mode)(1.7)
    np.testing.assert_allclose(actual, with_central_differences(expected, 1.7), 1e-6)


@pytest.mark.parametrize("rows", [1, 300])
def test_log_sum_kernel_equals_definition(rows):
    rng = np.random.default_rng(1)
    log_values, w = rng.normal(size=(3, 300)) * 500, rng.random((rows, 4))
    log_values[:, 0], log_values[0, 1:4], w[::2, 3] = -np.inf, [-np.inf, np.inf, np.nan], 0
    inputs = [pt.constant(value) for value in (w, np.array([2, 0, 3]), log_values)]
    for found, defined in zip(LogSum()(*inputs), LogSum().definition(*inputs), strict=True):
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(evaluate(found), evaluate(defined), 1e-12, 1e-300)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, 300])
def test_compiled_experts_match_pm_mixture(rows):
    rng = np.random.default_rng(1)
    x, y = pytensor.shared(rng.normal(size=rows))[:, None], rng.normal(size=rows)
    theta = pt.matrix(shape=(2, 3))

    def compiled(mixture, mode):
        w = pt.special.softmax(x * theta[0], axis=-1)
        logp = pm.logp(mixture.dist(w, pm.StudentT.dist(4, mu=x * theta[1])), y).sum()
        return pytensor.function([theta], [logp, pt.grad(logp, theta)], mode=mode)

    ours, at = compiled(ps.SparseMixture, "NUMBA"), rng.normal(size=(2, 3))
    for found, expected in zip(ours(at), compiled(pm.Mixture, "FAST_COMPILE")(at), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_components_that_are_off_are_not_evaluated():
    w, rates = pt.vector(), pt.vector()
    logp = pm.logp(ps.SparseMixture.dist(w, pm.Poisson.dist(rates)), COUNTS)
    [terms] = [
        v.owner.inputs[2]
        for v in pytensor.graph.ancestors([logp])
        if v.owner and isinstance(v.owner.op, LogSum)
    ]
    assert terms.eval({w: W, rates: SIGMA}, mode="FAST_COMPILE").shape == (2, 6)


@pytest.mark.parametrize("family", [pm.Normal, pm.Logistic])
def test_logp_can_be_vectorised(family):
    w, mu = pt.vector(shape=(3,)), pt.vector(shape=(3,))
    logp = pm.logp(ps.SparseMixture.dist(w, family.dist(mu, 1)), REALS)
    ws, mus = np.array([W, W[[1, 0, 2]]]), np.array([MU, SIGMA])
    batched = evaluate(vectorize_graph(logp, {w: pt.constant(ws), mu: pt.constant(mus)}))
    for i in range(2):
        np.testing.assert_allclose(
            batched[i], logp.eval({w: ws[i], mu: mus[i]}, mode="FAST_COMPILE")
        )


@pytest.mark.parametrize("w", [np.float32([0.1, 0.2, 0.7]), [0.3, -1e-17, 0.7 + 1e-7], [0, 1, 0]])
def test_weights_on_the_simplex_up_to_rounding(w):
    logp = evaluate(pm.logp(ps.SparseMixture.dist(w, pm.Normal.dist(MU)), 0.0))
    assert logp == pytest.approx(np.log(stats.norm.pdf(MU) @ np.asarray(w, float)))


@pytest.mark.parametrize("listed", [False, True])
def test_every_row_draws_its_own_component_and_never_one_that_is_off(listed):
    w = np.float32([0.3, 0.0, 0.7 - 9e-6, 0.0])  # The shortfall would be drawn about nine times.
    components = [pm.Normal.dist(k, 1e-3) for k in range(4)]
    batched = pm.Normal.dist(np.arange(4), 1e-3)
    mixture = ps.SparseMixture.dist(w, components if listed else batched, shape=1000)
    labels = pm.draw(mixture, 1000, random_seed=1).round()
    assert set(np.unique(labels)) == {0, 2}
    assert abs((labels == 0).mean(1) - 0.3).max() < 5 * np.sqrt(0.21 / 1000)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("w", [W, np.eye(3)[[0, 1, 2, 2, 1, 0]]], ids=["shared", "by row"])
def test_draws_are_distributed_as_those_of_pm_mixture(family, w):
    ours, stock = (
        pm.draw(m.dist(w, FAMILIES[family][0](), size=(200, 6)), 2, 0, mode="FAST_COMPILE")
        for m in (ps.SparseMixture, pm.Mixture)
    )
    assert (ours.shape, ours.dtype) == (stock.shape, stock.dtype)
    assert (ours[0] != ours[1]).any()
    columns = (draws.reshape(400, -1) for draws in (ours, stock))
    assert stats.ks_2samp(*columns, method="asymp").pvalue.min() > 1e-6  # About 300 comparisons.


@pytest.mark.filterwarnings("ignore:The RandomType SharedVariables")
@pytest.mark.parametrize("family", ["normal", "normal, listed", "mvnormal"])
def test_repeated_draws_under_jax(family):
    draws = pm.draw(ps.SparseMixture.dist(W, FAMILIES[family][0](), size=4), 3, 0, mode="JAX")
    assert len(np.unique(draws)) == draws.size


def test_resizing_keeps_the_type():
    mixture = change_dist_size(
        ps.SparseMixture.dist(W, pm.MvNormal.dist(MEANS, COVS), size=4), 5, True
    )
    assert evaluate(mixture).shape == (5, 4, 2)
    assert isinstance(mixture.owner.op, ps.SparseMixture)


def test_support_point_is_the_mean_unless_that_is_impossible():
    assert evaluate(support_point(ps.SparseMixture.dist(W, pm.Laplace.dist(MU, 1)))) == W @ MU
    apart = ps.SparseMixture.dist([0.4, 0.6], pm.Uniform.dist([0, 4], [1, 5]), shape=2)
    np.testing.assert_array_equal(evaluate(support_point(apart)), [4.5, 4.5])


def test_latent_mixture_has_the_default_transform():
    with pm.Model(coords={"row": range(4)}) as model:
        ps.SparseMixture("z", W, pm.Gamma.dist(SIGMA, 1), dims="row")
    assert model.initial_point()["z_log__"].shape == (4,)


def observed_logp(observed, components):
    with pm.Model() as model:
        ps.SparseMixture("y", [0.3, 0.7], components, observed=observed)
    assert not model.free_RVs
    return evaluate(model.logp())


@pytest.mark.parametrize(
    "row",
    [
        [[1, np.nan]],
        np.float32([[1, np.nan]]),
        np.ma.masked_equal([[1, -9]], -9),
        pd.DataFrame({"a": [1], "b": [np.nan]}),
        pd.DataFrame({"a": [1], "b": [None]}, dtype="Int64"),
        pl.DataFrame({"a": [1, None], "b": [None, 2.0]})[:1],
    ],
    ids=["list", "float32", "masked", "pandas", "nullable", "polars"],
)
def test_a_missing_feature_is_marginalised(row):
    components = pm.MvNormal.dist([[0, 0], [3, 3]], np.eye(2))
    assert observed_logp(row, components) == pytest.approx(-2.203782, abs=1e-6)


def test_a_missing_response_drops_out_of_regressions():
    components = pm.Normal.dist([[0, 3], [5, 6]])
    assert observed_logp([1, np.nan], components) == pytest.approx(-2.203782, abs=1e-6)


def test_large_integers_are_not_wrapped():
    components = pm.Normal.dist(2.0**40 + np.array([0, 3]))
    assert observed_logp(np.array([2**40 + 1]), components) == pytest.approx(-2.203782, abs=1e-6)


@pytest.mark.parametrize(
    ("w", "components", "observed", "cause"),
    [
        ([-0.1, 0.3, 0.8], pm.Normal.dist(MU), REALS, "must not be negative"),
        ([0.1, 0.3, 0.8], pm.Poisson.dist(SIGMA), COUNTS, "must sum to 1, got a sum of 1.2"),
        (1.0, pm.Normal.dist(MU), REALS, "one weight for each component"),
        ([1.0], pm.Normal.dist(), REALS, "an axis of components"),
        ([0.5, 0.5], pm.Normal.dist(MU), REALS, "2 weights, but comp_dists has 3"),
        (W, [pm.Normal.dist(), pm.Cauchy.dist(0, 1)], REALS, "3 weights, but comp_dists has 2"),
        (W, pm.Normal.dist(MU), [0, -np.inf], r"infinite at \[1\]"),
        (W, pm.Normal.dist(MU, -SIGMA), REALS, "sigma or tau must be positive"),
        (W, pm.MvNormal.dist(MEANS, [[1, 2], [2, 1]]), PAIRS, "positive definite"),
        (W, pm.MvNormal.dist(MEANS, [[1, 0.5], [0, 1]]), PAIRS, "symmetric"),
        (
            W,
            pm.MvNormal.dist(MEANS, COVS),
            np.ones((4, 3)),
            "3 features, but the components have 2",
        ),
    ],
)
def test_bad_input_is_refused_when_the_model_is_built(w, components, observed, cause):
    with pm.Model() as model, pytest.raises(ValueError, match=cause):
        ps.SparseMixture("y", w, components, observed=observed)
    assert not model.named_vars


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"b": [2, 4, 6], "a": [1, 3, 5]}, index=[7, 8, 9]),
        xr.DataArray([[2, 4, 6], [1, 3, 5]], {"f": ["b", "a"], "row": [7, 8, 9]}),
    ],
    ids=["frame", "swapped axes"],
)
def test_columns_are_matched_to_the_parameters_by_name(data):
    with pm.Model(coords={"component": range(3), "feature": ["a", "b"]}) as model:
        components = pm.MvNormal.dist(pm.Normal("mu", dims=("component", "feature")), np.eye(2))
        ps.SparseMixture("y", W, components, observed=data)
        with pytest.raises(ValueError, match="column 'b' is not"):
            ps.SparseMixture("z", W, components, observed=pd.DataFrame({"a": [1], "b": ["x"]}))
    y = (copy := model.copy())["y"]
    assert copy.rvs_to_values[y].data.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert (y.tag.column_labels, y.tag.row_index.tolist()) == (["a", "b"], [7, 8, 9])


def test_mismatched_dims_are_refused():
    with pm.Model(coords={"a": range(2), "b": range(3)}):
        w, mu = pm.Dirichlet("w", [1, 1], dims="a"), pm.Normal("mu", dims="b")
        with pytest.raises(ValueError, match="2 weights, but comp_dists has 3"):
            ps.SparseMixture("y", w, pm.Normal.dist(mu))


@pytest.mark.slow
@pytest.mark.parametrize("family", [pm.Normal, pm.Logistic])
def test_bad_values_are_impossible_when_sampling(family):
    w, scale = pt.vector(), pt.vector()
    logp = pm.logp(ps.SparseMixture.dist(w, family.dist(MU, scale)), REALS).sum()
    function = pm.compile([w, scale], logp, mode="CVM")
    assert np.isfinite(function(W, SIGMA))
    for arguments in [(W * 2, SIGMA), ([-0.2, 0.4, 0.8], SIGMA), (W * 0, SIGMA), (W, [1, -1, 1])]:
        assert function(*arguments) == -np.inf
    with pytest.raises(ValueError, match="one weight for each component"):
        function([0.5, 0.5], SIGMA)
    with pytest.raises(ParameterValueError, match=r"sum\(weights\) == 1"):
        logp.eval({w: W * 2, scale: SIGMA}, mode="FAST_COMPILE")


def test_data_that_would_be_misread_is_refused():
    column, by_row = np.zeros((4, 1)), np.ones((4, 3))
    with pm.Model():
        with pytest.raises(ValueError, match="each of the parameters' 4 rows"):
            ps.SparseMixture("y", W, pm.Normal.dist(by_row), observed=column)
        with pytest.raises(ValueError, match=r"whole numbers, got 1\.5"):
            ps.SparseMixture("y", W, pm.Poisson.dist([1, 2, 3]), observed=[2, 1.5])
        harmless = ps.SparseMixture("y", W, pm.Normal.dist(MU), observed=column)
    assert evaluate(pm.logp(harmless, column)).shape == (4, 1)


def test_minibatches_with_other_features_are_refused():
    components = pm.MvNormal.dist(np.zeros((3, 2)), np.eye(2))
    batch = pm.Minibatch(np.zeros((10, 4)), batch_size=5)
    with pm.Model(), pytest.raises(ValueError, match="4 features, but the components have 2"):
        ps.SparseMixture("y", W, components, observed=batch, total_size=10)
