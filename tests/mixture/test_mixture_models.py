"""SparseMixture in whole models: what the samplers compile, and PyMC's other workflows."""

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import ancestors
from scipy import optimize, stats

import pymc_simplex as ps
from pymc_simplex._mixture.gaussian import GaussianMixture

RNG = np.random.default_rng(0)
CENTRES = np.array([-3.0, 3.0])
Y = RNG.normal(CENTRES[RNG.integers(2, size=200)])
PAIRS = np.c_[Y, RNG.normal(size=200)]


def scalar_model(mixture=ps.SparseMixture, family=pm.Normal):
    with pm.Model() as model:
        y = pm.Data("data", Y)
        w, mu = pm.Dirichlet("w", [1, 1]), pm.Normal("mu", CENTRES, 1)
        mixture("y", w, family.dist(mu, pm.HalfNormal("scale", shape=2)), observed=y, shape=y.shape)
    return model


def learned_chol(name):
    return pm.LKJCholeskyCov(name, n=2, eta=2, sd_dist=pm.HalfNormal.dist())[0]


def stacked_chols():
    return pt.stack([learned_chol("a"), learned_chol("b")])


def squared(chol):
    return chol @ chol.mT


GAUSSIANS = {
    "sigma": lambda mu: pm.Normal.dist(mu[:, 0], pm.HalfNormal("s", shape=2)),
    "shared tau": lambda mu: pm.Normal.dist(mu[:, 0], tau=pm.HalfNormal("s")),
    "listed sigma": lambda mu: [pm.Normal.dist(mu[k, 0], pm.HalfNormal(f"s{k}")) for k in (0, 1)],
    "chol": lambda mu: pm.MvNormal.dist(mu, chol=stacked_chols()),
    "shared chol": lambda mu: pm.MvNormal.dist(mu, chol=learned_chol("a")),
    "cov": lambda mu: pm.MvNormal.dist(mu, cov=squared(stacked_chols())),
    "tau": lambda mu: pm.MvNormal.dist(mu, tau=squared(stacked_chols())),
    "listed chol": lambda mu: [pm.MvNormal.dist(mu[k], chol=learned_chol(f"c{k}")) for k in (0, 1)],
    "listed tau": lambda mu: [
        pm.MvNormal.dist(mu[k], tau=squared(learned_chol(f"c{k}"))) for k in (0, 1)
    ],
}


def gaussian_model(form, mixture=ps.SparseMixture):
    with pm.Model() as model:
        w, mu = pm.Dirichlet("w", [1, 1]), pm.Normal("mu", shape=(2, 2))
        observed = Y if "sigma" in form or form == "shared tau" else PAIRS
        mixture("y", w, GAUSSIANS[form](mu), observed=observed)
    return model


def kernel_nodes(nodes):
    return [node for node in nodes if node and isinstance(node.op, GaussianMixture)]


def assert_one_pass_without_rows(fgraph):
    [node] = kernel_nodes(fgraph.apply_nodes)
    rows, total, d_x, _, d_mean, _ = (fgraph.clients[output] for output in node.outputs)
    assert (bool(rows), bool(total), bool(d_x), bool(d_mean)) == (False, True, False, True)


def value_and_gradient(model, mode="FAST_COMPILE"):
    function = model.logp_dlogp_function(ravel_inputs=True, mode=mode)
    size = sum(value.size for value in model.initial_point().values())
    return np.hstack(function(np.cos(np.arange(size)))), function._pytensor_function.maker.fgraph


@pytest.mark.parametrize("form", GAUSSIANS)
def test_every_parametrisation_is_fused(form):
    logp = rewrite_pregrad(gaussian_model(form).logp())
    [node] = set(kernel_nodes(variable.owner for variable in ancestors([logp])))
    assert node.outputs[0] not in set(ancestors([logp]))
    assert node.inputs[3].type.shape[0] == (1 if "shared" in form else 2)


@pytest.mark.parametrize("form", ["shared tau", "tau"])
def test_gradient_equals_that_of_pm_mixture(form):
    ours, stock = (
        value_and_gradient(gaussian_model(form, m))[0] for m in (ps.SparseMixture, pm.Mixture)
    )
    np.testing.assert_allclose(ours, stock, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("family", [pm.Normal, pm.Logistic])
def test_back_ends_agree_with_pm_mixture(family, mode):
    ours, fgraph = value_and_gradient(scalar_model(family=family), mode)
    np.testing.assert_allclose(
        ours, value_and_gradient(scalar_model(pm.Mixture, family))[0], rtol=1e-10
    )
    if family is pm.Normal and mode != "JAX":
        assert_one_pass_without_rows(fgraph)


@pytest.fixture(scope="module")
def fit():
    with scalar_model() as model:
        return model, pm.sample(300, tune=300, chains=2, random_seed=1, quiet=True)


@pytest.mark.slow
def test_nutpie_runs_the_fused_kernel(fit):
    model, idata = fit
    assert idata.posterior.attrs["inference_library"] == "nutpie"
    assert_one_pass_without_rows(nutpie.compile_pymc_model(model).logp_func.maker.fgraph)
    mu = idata.posterior["mu"]
    assert (abs(mu.mean(("chain", "draw")) - CENTRES) < 4 * mu.std(("chain", "draw"))).all()


@pytest.mark.slow
def test_log_likelihood_is_by_row(fit):
    model, idata = fit
    idata = pm.compute_log_likelihood(idata.copy(), model=model, progressbar=False)
    draw = idata.posterior.isel(chain=1, draw=7)
    expected = np.log(stats.norm.pdf(Y[:, None], draw["mu"], draw["scale"]) @ draw["w"].values)
    np.testing.assert_allclose(idata.log_likelihood["y"][1, 7], expected)
    assert az.loo(idata).p == pytest.approx(5, abs=2)


@pytest.mark.slow
def test_new_data_changes_logp_and_predictions(fit):
    with scalar_model() as model:
        pm.set_data({"data": np.zeros(7)})
        predicted = pm.sample_posterior_predictive(fit[1], random_seed=2, progressbar=False)
        [rows] = model.compile_logp(model["y"], sum=False, mode="FAST_COMPILE")(
            model.initial_point()
        )
    np.testing.assert_allclose(rows, np.full(7, stats.norm.logpdf(3)))
    draws = predicted.posterior_predictive["y"].values
    assert draws.shape == (2, 300, 7)
    assert abs(np.corrcoef(draws[..., 0].ravel(), draws[..., 1].ravel())[0, 1]) < 4 / np.sqrt(600)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("component", "logp"),
    [
        (
            lambda mu: pm.TruncatedNormal.dist(mu, 1, lower=0),
            lambda y, mu: stats.norm.logpdf(y, mu) - stats.norm.logsf(0, mu),
        ),
        (
            lambda mu: pm.Censored.dist(pm.Normal.dist(mu), lower=0.3, upper=None),
            lambda y, mu: np.where(y > 0.3, stats.norm.logpdf(y, mu), stats.norm.logcdf(y, mu)),
        ),
        (
            lambda mu: pm.CustomDist.dist(
                mu, dist=lambda mu, size: pt.exp(pm.Normal.dist(mu, size=size))
            ),
            lambda y, mu: stats.lognorm.logpdf(y, 1, scale=np.exp(mu)),
        ),
    ],
    ids=["truncated", "censored", "custom"],
)
@pytest.mark.parametrize("listed", [False, True])
def test_components_built_from_others(component, logp, listed):
    y, point = np.array([0.3, 1.2, 2.0]), np.cos(np.arange(2))
    with pm.Model() as model:
        mu = pm.Flat("mu", shape=2)
        components = [component(mu[0]), component(mu[1])] if listed else component(mu)
        ps.SparseMixture("y", [0.4, 0.6], components, observed=y)

    def total(mu):
        return np.log(np.exp(logp(y[:, None], mu)) @ [0.4, 0.6]).sum()

    expected = [total(point), *optimize.approx_fprime(point, total)]
    np.testing.assert_allclose(value_and_gradient(model)[0], expected, atol=1e-6)


def test_missing_values_that_arrive_after_compiling_are_named():
    with scalar_model() as model:
        compiled = model.compile_logp(mode="FAST_COMPILE")
        model["data"].set_value(np.r_[np.nan, Y])
        with pytest.raises(ValueError, match="gained missing values"):
            compiled(model.initial_point())


def test_latent_values_and_experts_get_their_gradients():
    def model(mixture):
        with pm.Model() as model:
            w = pt.special.softmax(pm.Normal("gate", shape=(5, 2)), axis=-1)
            mixture("z", w, GAUSSIANS["sigma"](pm.Normal("mu", shape=(2, 1))), shape=5)
        return model

    ours, stock = (value_and_gradient(model(m))[0] for m in (ps.SparseMixture, pm.Mixture))
    np.testing.assert_allclose(ours, stock, rtol=1e-10)


@pytest.mark.parametrize("family", [pm.Normal, pm.Logistic])
def test_hessian_equals_that_of_pm_mixture(family):
    def hessian(model):
        point = {
            name: value + np.arange(value.size) / 3 for name, value in model.initial_point().items()
        }
        # In one direction, since the loop over all of them takes a minute to compile.
        slope = model.dlogp() @ np.cos(np.arange(5))
        return np.hstack(
            model.compile_fn(pt.grad(slope, model.value_vars), mode="FAST_COMPILE")(point)
        )

    ours, stock = (hessian(scalar_model(m, family)) for m in (ps.SparseMixture, pm.Mixture))
    np.testing.assert_allclose(ours, stock, rtol=1e-8, atol=1e-10)


@pytest.mark.slow
def test_find_map_has_the_likelihoods_curvature():
    with pm.Model():
        mu = pm.Normal("mu", shape=2)
        ps.SparseMixture("y", [1, 0], pm.Normal.dist(mu), observed=Y)
        result = pm.find_MAP(
            compute_hessian=True, jitter=False, progressbar=False, return_inferencedata=True
        )
    np.testing.assert_allclose(result.posterior["mu"].squeeze(), [Y.sum() / 201, 0], atol=1e-4)
    np.testing.assert_allclose(result.fit["covariance_matrix"], np.diag([1 / 201, 1]), atol=1e-8)


@pytest.mark.slow
def test_advi_with_minibatches():
    with pm.Model():
        mu = pm.Normal("mu", CENTRES / 2, 2)
        batch = pm.Minibatch(Y, batch_size=50)
        ps.SparseMixture("y", [0.5, 0.5], pm.Normal.dist(mu), observed=batch, total_size=len(Y))
        optimizer = pm.adam(learning_rate=0.005)
        approximation = pm.fit(4000, obj_optimizer=optimizer, random_seed=3, progressbar=False)
    # Each cluster has about 100 rows, so the posterior's standard deviation is about 0.1.
    np.testing.assert_allclose(
        approximation.mean_data["mu"], [Y[Y < 0].mean(), Y[Y > 0].mean()], atol=0.1
    )
    np.testing.assert_allclose(approximation.std_data["mu"], 0.1, rtol=0.3)


def test_ordered_means_are_told_which_initval_they_need():
    with pm.Model():
        mu = pm.Normal("mu", shape=2, transform=pm.distributions.transforms.ordered)
        with pytest.warns(UserWarning, match=r"initvals=\{'mu'"):
            ps.SparseMixture("y", [0.5, 0.5], pm.Normal.dist(mu), observed=Y)
    with pm.Model() as model:
        mu = pm.Normal(
            "mu", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1]
        )
        ps.SparseMixture("y", [0.5, 0.5], pm.Normal.dist(mu), observed=Y)
    assert np.isfinite(model.compile_logp(mode="FAST_COMPILE")(model.initial_point()))
