"""Censored mixtures in their far tails, and point masses beside densities."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._mixture import censored_logps
from pymc_simplex._mixture.components import component_logps
from pymc_simplex._mixture.tails import UPPER_TAILS, log_upper_tail
from tests.mixture.checks import (
    direct_sum,
    evaluate,
    observed_logps,
    value_and_gradient,
    with_central_differences,
)

HALVES = [0.5, 0.5]


def test_both_tails_of_normals(mode):
    with pm.Model() as model:
        mixture = ps.SparseMixture.dist([0.65, 0.35], pm.Normal.dist(pm.Flat("mu", shape=2)))
        pm.Censored("y", mixture, lower=-45, upper=10, observed=[10, -45, 0.5])

    def total(mu):
        terms = [stats.norm.logsf(10, mu), stats.norm.logcdf(-45, mu), stats.norm.logpdf(0.5, mu)]
        return direct_sum([0.65, 0.35], np.array(terms)).sum()

    expected = with_central_differences(total, [0, 1])
    np.testing.assert_allclose(value_and_gradient(model, [0, 1], mode), expected, 1e-7)


def test_the_upper_tail_has_its_known_value():
    mixture = ps.SparseMixture.dist([0.65, 0.35], pm.Normal.dist([0, 1]))
    logp = pm.logp(pm.Censored.dist(mixture, upper=10), 10)
    assert evaluate(logp) == pytest.approx(-44.677846, abs=1e-6)


# Each family in PyMC and in SciPy, and a value whose upper tail is far below 1e-16.
TAILS = [
    (pm.StudentT.dist(30, mu=1, sigma=2), stats.t(30, 1, 2), 80),
    (pm.Logistic.dist(1, 2), stats.logistic(1, 2), 200),
    (pm.Laplace.dist(1, 2), stats.laplace(1, 2), 200),
    (pm.Cauchy.dist(1, 2), stats.cauchy(1, 2), 1e18),
    (pm.Gumbel.dist(1, 2), stats.gumbel_r(1, 2), 200),
    (pm.HalfNormal.dist(2), stats.halfnorm(0, 2), 40),
    (pm.Exponential.dist(2), stats.expon(0, 0.5), 900),
    (pm.Weibull.dist(3, 2), stats.weibull_min(3, 0, 2), 30),
    (pm.Gamma.dist(3, 2), stats.gamma(3, 0, 0.5), 60),
    (pm.InverseGamma.dist(3, 2), stats.invgamma(3, 0, 2), 1e8),
    (pm.Beta.dist(2, 30), stats.beta(2, 30), 0.9),
    (pm.Pareto.dist(3, 2), stats.pareto(3, 0, 2), 1e8),
    (pm.Poisson.dist(3), stats.poisson(3), 50),
    (pm.Binomial.dist(60, 0.25), stats.binom(60, 0.25), 55),
    (pm.NegativeBinomial.dist(n=3, p=0.25), stats.nbinom(3, 0.25), 300),
    (pm.Geometric.dist(0.25), stats.geom(0.25), 300),
]


@pytest.mark.parametrize(
    ("family", "reference", "far"), TAILS, ids=[f.__name__ for f in UPPER_TAILS]
)
def test_upper_tails_match_scipy(family, reference, far):
    x = np.array([-2, 0, 0.5, 1, 3, 60, far])
    found = evaluate(log_upper_tail(family, pt.constant(x)))
    np.testing.assert_allclose(found, reference.logsf(x), 1e-6, 1e-12)


@pytest.mark.parametrize("inside", [False, True], ids=["censored mixture", "censored components"])
def test_a_tail_that_underflows_in_one_component_leaves_the_gradient_finite(inside):
    y, censor = [400, 2, 7], lambda dist: pm.Censored.dist(dist, lower=2, upper=400)
    with pm.Model() as model:
        counts = pm.Poisson.dist(pm.Flat("rate", shape=3))
        w = [0.5, 0.3, 0.2]
        dist = (
            ps.SparseMixture.dist(w, censor(counts))
            if inside
            else censor(ps.SparseMixture.dist(w, counts))
        )
        model.register_rv(pm.distributions.shape_utils.change_dist_size(dist, 3), "y", observed=y)

    def total(rate):
        each = stats.poisson(rate)
        return direct_sum(w, np.array([each.logsf(399), each.logcdf(2), each.logpmf(7)])).sum()

    expected = with_central_differences(total, [1, 200, 900])
    np.testing.assert_allclose(value_and_gradient(model, [1, 200, 900]), expected, 1e-6, 1e-7)


def test_the_components_of_a_censored_mixture():
    lower, upper, y = pt.constant(-np.inf), pt.constant([9, np.inf]), pt.constant([9.0, 9.0])
    found = evaluate(censored_logps([pm.Logistic.dist([0, -60])], y, lower, upper))
    each = stats.logistic([0, -60])
    np.testing.assert_allclose(found.T, [each.logsf(9), each.logpdf(9)])


def clipped(mu, size):
    return pt.maximum(pm.Normal.dist(mu, size=size), 0)


NORMAL = stats.norm(0, 0.3)
# A component with a mass at zero, the log of that mass, and its log density at 0.5.
MASSES = {
    "hurdle": (
        lambda: pm.HurdleLogNormal.dist(0.5, 0, 1),
        np.log(0.5),
        np.log(0.5 * stats.lognorm.pdf(0.5, 1)),
    ),
    "point": (lambda: pm.DiracDelta.dist(0.0), 0, -np.inf),
    "counts": (lambda: pm.Poisson.dist(2), -2, -np.inf),
    "censored": (
        lambda: pm.Censored.dist(pm.Normal.dist(1), lower=0),
        stats.norm.logcdf(-1),
        stats.norm.logpdf(0.5),
    ),
    "custom": (
        lambda: pm.CustomDist.dist(1.0, dist=clipped),
        stats.norm.logcdf(-1),
        stats.norm.logpdf(0.5),
    ),
    "nested": (
        lambda: ps.SparseMixture.dist(HALVES, [pm.DiracDelta.dist(0.0), pm.Exponential.dist(1)]),
        np.log(0.5),
        np.log(0.5) - 0.5,
    ),
}


@pytest.mark.parametrize("kind", MASSES)
def test_an_observation_on_a_point_mass_belongs_to_it(kind):
    component, log_mass, log_density = MASSES[kind]
    components, y = [pm.Normal.dist(0, 0.3), component()], np.array([0, 0.5, -1, np.nan])
    expected = np.array(
        [
            [-np.inf, log_mass],
            [NORMAL.logpdf(0.5), log_density],
            [NORMAL.logpdf(-1), -np.inf],
            [0, 0],
        ]
    )
    np.testing.assert_allclose(
        evaluate(component_logps(components, pt.constant(y))).T, expected, 1e-6
    )
    alone = component_logps(components, pt.constant(y), pt.constant([0]))
    np.testing.assert_allclose(evaluate(alone)[0], expected[:, 0], 1e-6)
    found = observed_logps(HALVES, components, y)
    np.testing.assert_allclose(found, direct_sum(HALVES, expected), 1e-6, 1e-12)


def test_each_component_of_a_batch_has_its_own_limit():
    components = pm.Censored.dist(pm.Normal.dist(shape=2), lower=[0, 1])
    expected = [stats.norm.logcdf([0, 1]), stats.norm.logpdf([2])]
    found = observed_logps(HALVES, components, [0, 1, 2])
    np.testing.assert_allclose(found, np.hstack(expected) + np.log([0.5, 0.5, 1]))


def test_masses_hold_in_each_cell_of_a_row():
    hurdles = ps.Independent.dist(pm.HurdleLogNormal.dist(0.5, 0, 1, shape=2))
    found = observed_logps(HALVES, [pm.MvNormal.dist([0, 0], np.eye(2)), hurdles], [[0, 1]])
    np.testing.assert_allclose(found, np.log(0.125 * stats.lognorm.pdf(1, 1)))


def test_a_density_gets_no_gradient_from_a_point_mass(mode):
    with pm.Model() as model:
        components = [pm.DiracDelta.dist(0.0), pm.LogNormal.dist(pm.Flat("mu"), 1)]
        ps.SparseMixture("y", HALVES, components, observed=[0, np.e])
    expected = [np.log(0.25 * stats.lognorm.pdf(np.e, 1)), 1]
    np.testing.assert_allclose(value_and_gradient(model, [0], mode), expected)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: pm.CustomDist.dist(logp=lambda x: -abs(x)), "does not say whether"),
        (lambda: pm.CustomDist.dist(1.0, dist=lambda *a: pt.exp(clipped(*a))), "hides where"),
        (lambda: pm.Mixture.dist(HALVES, [pm.DiracDelta.dist(1.0), pm.Normal.dist()]), "hides"),
    ],
)
def test_masses_that_cannot_be_told_are_refused(other, cause):
    with pytest.raises(ValueError, match=cause):
        ps.SparseMixture.dist(HALVES, [pm.HurdleGamma.dist(0.5, 2, 1), other()])
