import arviz as az
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from pymc.logprob.utils import ParameterValueError
from scipy import special, stats

import pymc_simplex as ps
from pymc_simplex._weights import WeightsAccess, log_count_prior

IRREGULAR = [0.1, 0.3, 0.15, 0.05, 0.4]
QUIETLY = {"cores": 1, "random_seed": 0, "quiet": True, "compute_convergence_checks": False}


def value_of(variable, inputs=None):
    with np.errstate(divide="ignore"):
        return variable.eval(inputs, mode="FAST_COMPILE")


def assert_counts_follow(weights, probabilities):
    """Each frequency is within four Monte Carlo errors, and none of those is large."""
    counts = (np.asarray(weights) > 0).sum(-1)
    for count, probability in enumerate(probabilities, start=1):
        hits = (counts == count).astype(float)
        if probability == 0:
            assert not hits.any()
        elif probability > 0.01:
            error = np.sqrt(probability * (1 - probability) / az.ess(hits, method="mean"))
            assert abs(hits.mean() - probability) < 4 * error < 0.15


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (None, [8, 4, 2, 1]),
        (pm.Poisson.dist(2), stats.poisson.pmf([1, 2, 3, 4], 2)),
        (1 + pm.Poisson.dist(2), stats.poisson.pmf([0, 1, 2, 3], 2)),
        (pm.DiscreteUniform.dist(2, 3), [0, 1, 1, 0]),
        (pm.DiracDelta.dist(3), [0, 0, 1, 0]),
        (pm.Truncated.dist(pm.Geometric.dist(0.5), lower=2), [0, 4, 2, 1]),
        ([0, 1, 0, 0], [0, 1, 0, 0]),
        (pd.Series([0.4, 0.3, 0.2, 0.1], dtype="float32"), [4, 3, 2, 1]),
    ],
)
def test_count_is_restricted_and_normalised(count, expected):
    log_prior = log_count_prior(ps.SparseWeights.dist(count, shape=4))
    np.testing.assert_allclose(np.exp(log_prior.data), expected / np.sum(expected), rtol=1e-6)


@pytest.mark.parametrize(
    ("count", "shape", "error", "message"),
    [
        ([0.5, 0.5], 3, ValueError, "2 probabilities, but there are 3"),
        ([1.2, -0.2], 2, ValueError, "at least 0 and sum to 1"),
        ([1, 2], 2, ValueError, "at least 0 and sum to 1"),
        ([np.nan, 1], 2, ValueError, "at least 0 and sum to 1"),
        (3, 5, TypeError, "DiracDelta"),
        (pm.Normal.dist(), 5, TypeError, "continuous"),
        (pm.Normal.dist(shape=5), 5, TypeError, "continuous"),
        (pm.DiscreteUniform.dist(6, 9), 5, ValueError, r"no probability to any of 1\.\.5"),
        (pm.Poisson.dist(-1), 5, ValueError, "mu >= 0"),
        (None, None, ValueError, "shape= or dims="),
        (None, 0, ValueError, "from 1 to"),
        (None, 10**7, ValueError, "from 1 to"),
    ],
)
def test_bad_arguments_are_named(count, shape, error, message):
    with pytest.raises(error, match=message):
        ps.SparseWeights.dist(count, shape=shape)


@pytest.mark.parametrize(
    "option", [{"transform": pm.distributions.transforms.ordered}, {"default_transform": None}]
)
def test_other_transforms_are_refused(option):
    with pm.Model(), pytest.raises(ValueError, match="takes no transform"):
        ps.SparseWeights("w", shape=3, **option)


def test_a_model_variable_is_not_a_count_prior():
    with pm.Model(), pytest.raises(ValueError, match="already registered"):
        ps.SparseWeights("w", pm.Poisson("n", 2), shape=3)


def test_logp_is_the_closed_form():
    rv = ps.SparseWeights.dist([0.2, 0.5, 0, 0.3])
    values = [[0, 1, 0, 0], [0.3, 0, 0.7, 0], [0.25] * 4, [0.2, 0.3, 0.5, 0], [0.5, 0.6, 0, 0]]
    values += [[1.5, -0.5, 0, 0], [np.nan, 1, 0, 0]]
    density = np.exp(value_of(pm.logp(rv, np.array(values))))
    np.testing.assert_allclose(density, [0.2 / 4, 0.5 / 6, 0.3 * 6, 0, 0, 0, 0])


def test_draws_follow_the_prior():
    rv = ps.SparseWeights.dist(IRREGULAR, shape=(2, 10_000, 5))
    weights = pm.draw(rv, random_seed=0, mode="FAST_COMPILE")
    np.testing.assert_allclose(weights.sum(-1), 1)
    assert_counts_follow(weights, IRREGULAR)
    three = weights[(weights > 0).sum(-1) == 3]
    assert stats.kstest(three[three[:, 0] > 0, 0], stats.beta(1, 2).cdf).pvalue > 1e-3
    faces = np.unique(three > 0, axis=0, return_counts=True)[1]
    assert len(faces) == 10
    assert stats.chisquare(faces).pvalue > 1e-3


def test_each_row_may_have_its_own_prior():
    with pm.Model() as model:
        w = ps.SparseWeights("w", pm.DiscreteUniform.dist([1, 3], [1, 3]), shape=(2, 4))
        single = ps.SparseWeights("single", shape=1)
    draws = pm.draw([w, single], random_seed=0, mode="FAST_COMPILE")
    assert (draws[0] > 0).sum(-1).tolist() == [1, 3]
    assert draws[1].tolist() == [1]
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(model.initial_point()))


def hierarchical_model():
    with pm.Model(coords={"component": list("abcd")}) as model:
        rate = pm.Gamma("rate", 4, 2)
        w = ps.SparseWeights("w", 1 + pm.Poisson.dist(rate), dims="component")
        pm.NormalMixture("y", w, mu=np.arange(4.0), sigma=1, observed=[0.1, 2.9, 3.2])
    return model


@pytest.mark.slow
def test_back_ends_agree_with_finite_differences(mode):
    model = hierarchical_model()
    function = model.logp_dlogp_function(ravel_inputs=True, mode=mode)
    function.set_extra_values({})
    x = np.array([0.4, 1.1, -0.8, 0.6, -1.5, 0.3])
    logp, gradient = function(x)
    point = {"rate_log__": x[0], "w_sparse__": x[1:]}
    assert logp == pytest.approx(model.compile_logp(mode="FAST_COMPILE")(point))
    slopes = [(function(x + h)[0] - function(x - h)[0]) / 2e-6 for h in 1e-6 * np.eye(6)]
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


def test_logp_without_jacobian_is_that_of_the_weights():
    model = hierarchical_model()
    point = {"rate_log__": np.log(2), "w_sparse__": np.array([1.1, -0.8, 0.6, -1.5, 0.3])}
    logp = model.compile_logp([model["w"]], jacobian=False, mode="FAST_COMPILE")(point)
    assert np.exp(logp) == pytest.approx(stats.poisson.pmf(1, 2) / stats.poisson.cdf(3, 2) / 6)


@pytest.mark.slow
@pytest.mark.parametrize("prior", [IRREGULAR, [0, 0.3, 0, 0.7, 0]])
def test_sampling_without_data_recovers_the_prior(prior):
    with pm.Model():
        ps.SparseWeights("w", prior)
        idata = pm.sample(3000, chains=4, nuts_sampler="nutpie", **QUIETLY)
    assert_counts_follow(idata.posterior["w"], prior)
    assert idata.sample_stats["diverging"].mean() <= 0.001


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:There are not enough devices")
@pytest.mark.parametrize("sampler", [None, "nutpie", "pymc", "numpyro"])
def test_posterior_of_categorical_data_is_the_closed_form(sampler):
    y, prior = [0] * 7 + [1] * 5, np.array([0.1, 0.2, 0.3, 0.4])
    m = np.arange(1, 5)
    posterior = prior * special.comb(m, 2) * special.gamma(m) / special.gamma(m + len(y))
    with pm.Model():
        w = ps.SparseWeights("w", prior)
        pm.Potential("likelihood", pm.math.log(w + 1e-300)[np.array(y)].sum())
        idata = pm.sample(1000, tune=400, chains=2, nuts_sampler=sampler, **QUIETLY)
    assert_counts_follow(idata.posterior["w"], posterior / posterior.sum())


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", None])
def test_random_parameters_of_the_count_keep_their_prior(sampler):
    with pm.Model():
        ps.SparseWeights("w", pm.Dirichlet("p", [2.0, 1.0, 3.0]))
        idata = pm.sample(2000, chains=2, nuts_sampler=sampler, **QUIETLY)
    assert_counts_follow(idata.posterior["w"], [2 / 6, 1 / 6, 3 / 6])
    p = idata.posterior["p"].to_numpy()[..., 0]
    assert abs(p.mean() - 1 / 3) < 4 * az.mcse(p)


def test_predictive_sampling():
    options = {"random_seed": 0, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    with pm.Model():
        w = ps.SparseWeights("w", [0.5, 0.5, 0])
        pm.Categorical("y", w, observed=np.zeros(20, int))
        idata = pm.sample_prior_predictive(50, **options)
        idata["posterior"] = idata["prior"]
        new = pm.sample_posterior_predictive(idata, progressbar=False, **options)
    for y in idata["prior_predictive/y"], new["posterior_predictive/y"]:
        assert (np.take_along_axis(idata["prior/w"].to_numpy(), y.to_numpy(), -1) > 0).all()


@pytest.mark.parametrize("initval", [None, [0.0, 0.25, 0.75, 0.0]])
def test_starts_at_the_initial_value(initval):
    with pm.Model() as model:
        w = ps.SparseWeights("w", [0, 0.5, 0.5, 0], initval=initval)
    start = WeightsAccess(model, w).read(model.initial_point())
    np.testing.assert_allclose(start, initval or [1 / 3, 1 / 3, 1 / 3, 0], rtol=1e-12, atol=0)


def test_a_batch_of_prior_draws_keeps_its_weights_in_the_coordinates():
    with pm.Model() as model:
        w = ps.SparseWeights("w", [[0, 0.3, 0, 0.7], [0.5, 0.5, 0, 0]], shape=(9, 2, 4))
    transform, inputs = model.rvs_to_transforms[w], w.owner.inputs
    back = transform.backward(transform.forward(w, *inputs), *inputs)
    np.testing.assert_allclose(*pm.draw([back, w], random_seed=0, mode="FAST_COMPILE"), rtol=1e-8)


@pytest.mark.parametrize("initval", [[1.0, 0, 0, 0], [0.25] * 4, [0.7, 0.7, 0, 0]])
def test_an_impossible_initial_value_is_refused(initval):
    with pm.Model() as model:
        ps.SparseWeights("w", [0, 0.5, 0.5, 0], initval=initval)
    with pytest.raises(ParameterValueError, match="initial weights"):
        model.initial_point()


def test_access_round_trips_and_follows_hyperparameters():
    model = hierarchical_model()
    access = cloudpickle.loads(cloudpickle.dumps(WeightsAccess(model, model["w"])))
    point = model.initial_point() | {"rate_log__": np.array(0.0)}
    np.testing.assert_allclose(np.exp(access.log_prior(point)), np.array([6, 6, 3, 1]) / 16)
    weights = np.array([0, 0.999, 0, 0.001])
    point[access.name] = access.coordinates(weights, point, np.random.default_rng(0))
    np.testing.assert_allclose(access.read(point), weights, rtol=1e-10, atol=0)


def test_float32_models_keep_their_dtype():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        w = ps.SparseWeights("w", IRREGULAR)
        gradient = model.compile_dlogp(mode="FAST_COMPILE")(model.initial_point())
        assert w.dtype == gradient.dtype == model.logp().dtype == "float32"
    assert np.isfinite(gradient).all()
