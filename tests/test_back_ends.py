"""Every Op and distribution on every back end and sampler. The manual prints this table.

Each feature adds one independent part to a single model, so that each column compiles once.
"""

import re
from functools import cache
from pathlib import Path
from unittest import mock

import arviz as az
import jax
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.pytensorf import rewrite_pregrad
from scipy import integrate, special, stats

import pymc_simplex as ps

RNG = np.random.default_rng(0)
Y, COUNTS = RNG.normal(size=(8, 2)), RNG.poisson(3, size=8)
GAPPY = np.where(np.eye(8, 2), np.nan, Y)


def pair(theta):
    return pt.stack([theta, 0.0])


def correlated(correlation):
    return np.eye(3) + correlation * np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]])


def observe(name, p):
    pm.Normal(name, p[0], 0.3, observed=0.8)


def observed_density(p):
    return stats.norm.pdf(0.8, p, 0.3)


def entmax_of_pair(t):
    t = np.clip(t, -2, 2)
    return (t / 4 + np.sqrt(0.5 - t**2 / 16)) ** 2


def gaussian_mixture(data):
    def build(name, theta):
        means = pt.stack([pair(theta), [1.0, 1.0], [9.0, 9.0]])
        ps.SparseMixture(name, [0.4, 0.6, 0], pm.MvNormal.dist(means, np.eye(2)), observed=data)

    def likelihood(t):
        first, second = (np.nanprod(stats.norm.pdf(data, mean), 1) for mean in ([t, 0], 1))
        return np.prod(0.4 * first + 0.6 * second)

    return build, likelihood


def two_classes(densities, t):
    """The likelihood if the cells in each row of `densities(t)` or `densities(0)` share a class."""
    return np.prod(0.4 * densities(t).prod(1) + 0.6 * densities(0).prod(1))


def add_table(w):
    table = {"colour": list("rrrrrbbg"), "smokes": Y[:, 0] > 0}
    components = ps.TableComponents("TableComponents", table, shape=1)
    ps.SparseMixture("TableComponents data", w, components, observed=table)


# How a standard normal `theta` meets the data, and that likelihood in closed form.
LIKELIHOODS = {
    "sparsemax": (
        lambda name, theta: observe(name, ps.sparsemax(pair(theta))),
        lambda t: observed_density(np.clip((1 + t) / 2, 0, 1)),
    ),
    "entmax": (
        lambda name, theta: observe(name, ps.entmax(pair(theta))),
        lambda t: observed_density(entmax_of_pair(t)),
    ),
    "perturbed_argmax": (
        lambda name, theta: observe(name, ps.perturbed_argmax(pair(theta))),
        lambda t: observed_density(special.ndtr(t / np.sqrt(2))),
    ),
    "log_perturbed_argmax": (
        lambda name, theta: pm.Potential(name, ps.log_perturbed_argmax(pair(theta))[0]),
        lambda t: special.ndtr(t / np.sqrt(2)),
    ),
    "PerturbedCategorical": (
        lambda name, theta: ps.PerturbedCategorical(name, pair(theta), observed=[1, 1]),
        lambda t: special.ndtr(-t / np.sqrt(2)) ** 2,
    ),
    "PerturbedCategorical, correlated": (
        lambda name, theta: ps.PerturbedCategorical(
            name, [0.0, 0, 0], pm.MvNormal.dist(0, correlated(pt.tanh(theta / 2))), observed=[0, 0]
        ),
        lambda t: (1 / 4 + np.arcsin((1 + np.tanh(t / 2)) / 2) / (2 * np.pi)) ** 2,
    ),
    "PerturbedRanking": (
        lambda name, theta: ps.PerturbedRanking(name, pair(theta), observed=[[1, 0]]),
        lambda t: special.ndtr(-t / np.sqrt(2)),
    ),
    "PerturbedSparsemax": (
        lambda name, theta: ps.PerturbedSparsemax(
            name, pair(theta), 1, observed=[[1, 0], [0.7, 0.3]]
        ),
        lambda t: (
            special.ndtr((t - 1) / np.sqrt(2)) * stats.norm.pdf(0.7, (1 + t) / 2, np.sqrt(0.5))
        ),
    ),
    "inverse_perturbed_argmax": (
        lambda name, theta: observe(name, ps.inverse_perturbed_argmax(pt.exp(pair(theta)))),
        lambda t: observed_density(special.ndtri(special.expit(t)) / np.sqrt(2)),
    ),
    "SparseMixture, Gaussian": gaussian_mixture(Y),
    "SparseMixture, missing features": gaussian_mixture(GAPPY),
    "SparseMixture, other families": (
        lambda name, theta: ps.SparseMixture(
            name, [1, 0], pm.Poisson.dist(pt.exp(pair(theta))), observed=COUNTS
        ),
        lambda t: stats.poisson.pmf(COUNTS, np.exp(t)).prod(),
    ),
    "SparseMixture, groups=": (
        lambda name, theta: ps.SparseMixture(
            name, [0.4, 0.6], pm.Normal.dist(pair(theta)), observed=Y[:, 0], groups=[0, 1] * 4
        ),
        lambda t: two_classes(lambda mean: stats.norm.pdf(Y[:, 0].reshape(4, 2).T, mean), t),
    ),
    "Independent": (
        lambda name, theta: ps.SparseMixture(
            name,
            [0.4, 0.6],
            ps.Independent.dist(pm.Bernoulli.dist(logit_p=pair(theta)[:, None], shape=(2, 2))),
            observed=1 * (Y > 0),
        ),
        lambda t: two_classes(lambda logit: special.expit(logit * np.sign(Y)), t),
    ),
}
FEATURES = [
    *LIKELIHOODS,
    *("ProbitCovariance", "SparseWeights", "GaussianComponents", "TableComponents"),
]
MODES = {"Numba": "NUMBA", "C": "CVM", "JAX": "JAX", "JAX for accelerators": "JAX, gpu"}
SAMPLERS = {"PyMC's NUTS": "pymc", "nutpie": "nutpie", "NumPyro": "numpyro"}
COUNT_PRIOR = np.array([0.2, 0.3, 0.5])


@cache
def whole_model():
    with pm.Model() as model:
        for name, (build, _) in LIKELIHOODS.items():
            build(f"{name} data", pm.Normal(name))
        ps.ProbitCovariance("ProbitCovariance", shape=4)
        ps.SparseWeights("SparseWeights", count=COUNT_PRIOR, shape=3)
        components = ps.GaussianComponents("GaussianComponents", Y, shape=1)
        ps.SparseMixture("GaussianComponents data", [1], components, observed=Y)
    return model


@cache
def table_model():
    """Apart from the rest, because PyTensor cannot cache a graph that calls back to Python."""
    with pm.Model() as model:
        add_table([1])
    return model


def model_with(feature):
    return table_model() if feature == "TableComponents" else whole_model()


def point(model):
    start = model.initial_point()
    # The entries differ, since a gradient at a tie depends on how the tie is broken.
    return {
        name: value + 0.3 + 0.01 * np.arange(value.size).reshape(value.shape)
        for name, value in start.items()
    }


@cache
def values_and_gradients(model, mode):
    variables, outputs = [*model.basic_RVs, *model.potentials], {}
    terms = dict(zip(variables, model.logp(variables, sum=False), strict=True))
    for feature in (each for each in FEATURES if model_with(each) is model):
        own = [variable for variable in variables if variable.name.startswith(feature)]
        own = [v for v in own if not v.name.startswith(f"{feature},")]
        logp = rewrite_pregrad(sum(terms[variable].sum() for variable in own))
        values = [model.rvs_to_values[variable] for variable in own if variable in model.free_RVs]
        outputs[feature] = pt.concatenate([x.ravel() for x in [logp, *pt.grad(logp, values)]])
    mode, _, device = mode.partition(", ")
    with mock.patch("jax.default_backend", return_value=device or "cpu"):
        function = model.compile_fn(list(outputs.values()), inputs=model.value_vars, mode=mode)
    return dict(zip(outputs, function(point(model)), strict=True))


@cache
def sample(model, sampler):
    return pm.sample(
        500,
        tune=400,
        chains=2,
        cores=2,
        nuts_sampler=sampler,
        random_seed=1,
        quiet=True,
        compute_convergence_checks=False,
        model=model,
    ).posterior


@cache
def compiled_table_draws():
    with pm.Model():
        add_table(ps.SparseWeights("w", shape=1))
        options = {"random_seed": 1, "quiet": True, "compute_convergence_checks": False}
        idata = pm.sample(2000, chains=2, cores=1, step=ps.TableSplitMerge(), **options)
    return idata.posterior["TableComponents_probability"].values[..., 0, 0]


def check_values(feature, mode):
    def computed(mode):
        return values_and_gradients(model_with(feature), mode)[feature]

    if feature in LIKELIHOODS:
        grid = 0.3 + np.array([-1e-5, 0, 1e-5])
        low, logp, high = stats.norm.logpdf(grid) + np.log([*map(LIKELIHOODS[feature][1], grid)])
        np.testing.assert_allclose(computed(mode), [logp, (high - low) / 2e-5], 1e-7)
    other = "CVM" if mode == "NUMBA" else "NUMBA"
    np.testing.assert_allclose(computed(mode), computed(other), 1e-10, 1e-12)


def check_draws(feature, sampler):
    posterior, error_of_expected = sample(model_with(feature), sampler), 0.0
    if feature == "SparseWeights":
        draws, expected = (posterior[feature].values > 0).sum(-1), COUNT_PRIOR @ [1, 2, 3]
    elif feature == "ProbitCovariance":
        # A contrast's variance is three times a Beta(3, 6) variable.
        covariance, contrast = posterior[feature].values, np.array([0, 1, 0, -1])
        draws, expected = (
            (covariance @ contrast @ contrast / 2) ** 2,
            9 * stats.beta(3, 6).moment(2),
        )
    elif feature == "GaussianComponents":
        # The prior is as wide as the data's range, and pulls the mean by less than 0.01.
        draws, expected = posterior[f"{feature}_mean"].values[..., 0, 0], Y[:, 0].mean()
    elif feature == "TableComponents":
        draws = posterior[f"{feature}_probability"].values[..., 0, 0]
        expected, error_of_expected = compiled_table_draws().mean(), az.mcse(compiled_table_draws())
    else:
        grid = np.linspace(-6, 6, 601)
        density = stats.norm.pdf(grid) * [*map(LIKELIHOODS[feature][1], grid)]
        expected = integrate.trapezoid(grid * density) / integrate.trapezoid(density)
        draws = posterior[feature].values
    assert az.ess(draws) > 50
    assert abs(draws.mean() - expected) < 4.5 * np.hypot(az.mcse(draws), error_of_expected)


@pytest.mark.slow
@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("column", [*MODES, *SAMPLERS])
def test_table(feature, column):
    """Warnings are errors, so an Op that fell back to Numba's object mode would fail here."""
    if column in MODES:
        check_values(feature, MODES[column])
    else:
        check_draws(feature, SAMPLERS[column])


def test_numpyro_had_a_device_for_each_chain():
    assert jax.local_device_count() >= 2


def test_the_manual_prints_this_table():
    page = (Path(__file__).parents[1] / "docs" / "back-ends.md").read_text("utf-8")
    page = page.partition("\n## ")[0]
    header, _, *rows = (
        re.split(r" *\| *", line)[1:-1] for line in re.findall(r"^\|.*", page, re.M)
    )
    assert header[1:] == [*MODES, *SAMPLERS]
    assert [row[0].replace("`", "") for row in rows] == FEATURES


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sampler", "options"),
    [("nutpie", {}), ("pymc", {"mp_ctx": "fork"}), ("pymc", {"mp_ctx": "spawn"})],
    ids=["threads", "fork", "spawn"],
)
def test_parallel_chains_equal_serial_ones(sampler, options):
    with pm.Model():
        w, mu = ps.sparsemax(pm.Normal("logits", shape=3)), pm.Normal("mu", shape=3)
        ps.SparseMixture("y", w, pm.Normal.dist(mu), observed=Y.ravel())
        settings = {
            "tune": 30,
            "chains": 2,
            "nuts_sampler": sampler,
            "random_seed": 2,
            "quiet": True,
        }
        serial, parallel = (
            pm.sample(100, cores=cores, compute_convergence_checks=False, **settings, **options)
            for cores in (1, 2)
        )
    np.testing.assert_array_equal(serial.posterior["mu"], parallel.posterior["mu"])
