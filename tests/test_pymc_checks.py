"""The distributions, under the checks that PyMC applies to its own distributions."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from pymc import testing
from scipy import special, stats

import pymc_simplex as ps
from pymc_simplex._families.gaussian.wishart import InverseWishart, Wishart

W, MU, RATE = np.array([0.2, 0.0, 0.8]), np.array([-1.0, 0.5, 2.0]), np.array([[2, 0.6], [0.6, 1]])
WEIGHTS = testing.Domain([W, np.eye(3)[1], np.full(3, 1 / 3)], edges=(None, None))


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"), np.errstate(all="ignore"):
        yield


class Normals:
    """`pymc.testing` passes a distribution only tensors, so this builds the components."""

    @staticmethod
    def dist(w, sigma):
        return ps.SparseMixture.dist(w, pm.Normal.dist(MU, sigma))


class Poissons:
    @staticmethod
    def dist(w, mu):
        return ps.SparseMixture.dist(w, pm.Poisson.dist(mu * np.exp(MU)))


class Items:
    @staticmethod
    def dist(sigma):
        return ps.Independent.dist(pm.Normal.dist(MU, sigma))


def mixed(function):
    return lambda value, w, sigma: special.logsumexp(function(value, MU, sigma), b=w)


@pytest.mark.parametrize("name", ["logp", "logcdf", "logccdf"])
def test_a_continuous_mixture(name):
    exact = {"logp": stats.norm.logpdf, "logcdf": stats.norm.logcdf, "logccdf": stats.norm.logsf}
    domains = {"w": WEIGHTS, "sigma": testing.Rplusbig}
    # The Gaussian kernel gives an invalid sigma -inf, as a model's logp would, and does not raise.
    options = {"n_samples": -1, "skip_paramdomain_outside_edge_test": name == "logp"}
    getattr(testing, f"check_{name}")(Normals, testing.R, domains, mixed(exact[name]), **options)


def test_a_discrete_mixture():
    def logp(value, w, mu):
        return special.logsumexp(stats.poisson.logpmf(value, mu * np.exp(MU)), b=w)

    domains = {"w": WEIGHTS, "mu": testing.Rplusbig}
    testing.check_logp(Poissons, testing.Nat, domains, logp, n_samples=-1)
    testing.check_selfconsistency_discrete_logcdf(Poissons, testing.Nat, domains, n_samples=-1)


def test_independent_items():
    def logp(value, sigma):
        return stats.norm.logpdf(value, MU, sigma).sum()

    rows = testing.Domain([MU, -MU, np.zeros(3)], edges=(None, None))
    testing.check_logp(Items, rows, {"sigma": testing.Rplusbig}, logp, n_samples=-1)


def test_sparse_weights():
    def logp(value, count):
        m = np.count_nonzero(value)
        return np.log(count[m - 1] * special.factorial(m - 1) / special.comb(3, m))

    vectors = testing.Domain(WEIGHTS.vals, edges=(None, None))
    counts = testing.Domain([np.array([0.5, 0.3, 0.2]), np.full(3, 1 / 3)], edges=(None, None))
    testing.check_logp(ps.SparseWeights, vectors, {"count": counts}, logp, n_samples=-1)


SCORES = testing.Domain([np.array([0.4, -0.3]), np.zeros(2)], edges=(None, None))


def test_a_choice_between_two():
    def logp(value, logits):
        return stats.norm.logcdf(logits[value] - logits[1 - value], scale=2**0.5)

    options = testing.Domain([0, 1], "int64", edges=(None, None))
    testing.check_logp(ps.PerturbedCategorical, options, {"logits": SCORES}, logp, n_samples=-1)


def test_a_ranking_of_two():
    def logp(value, logits):
        return stats.norm.logcdf(logits[value[0]] - logits[value[1]], scale=2**0.5)

    orders = testing.Domain([np.array([0, 1]), np.array([1, 0])], "int64", edges=(None, None))
    testing.check_logp(ps.PerturbedRanking, orders, {"logits": SCORES}, logp, n_samples=-1)


def test_two_shares():
    def logp(value, logits, sigma):
        """The first share is a normal variable that is censored at zero and at one."""
        first = stats.norm((1 + logits[0] - logits[1]) / 2, sigma / 2**0.5)
        return {0: first.logcdf, 1: first.logsf}.get(value[0], first.logpdf)(value[0])

    shares = testing.Domain([np.array([0.3, 0.7]), *np.eye(2)], edges=(None, None))
    domains = {"logits": SCORES, "sigma": testing.Rplusbig}
    testing.check_logp(ps.PerturbedSparsemax, shares, domains, logp, n_samples=-1)


@pytest.mark.parametrize(
    ("add", "expected"),
    [
        (lambda: ps.SparseMixture("x", W, pm.Normal.dist(MU), size=2), [W @ MU] * 2),
        (lambda: ps.SparseMixture("x", W, pm.Normal.dist(MU), groups=[1, 1, 2]), [MU[2]] * 3),
        (lambda: ps.SparseWeights("x", [0.5, 0.5, 0], size=2), [[0.5, 0.5, 0]] * 2),
        (lambda: Wishart("x", 3, RATE), 3 * np.linalg.inv(RATE)),
        (lambda: InverseWishart("x", 3, RATE, size=2), [RATE / 3] * 2),
        (lambda: ps.PerturbedCategorical("x", MU, size=2), [2, 2]),
        (lambda: ps.PerturbedRanking("x", MU, top=2), [2, 1]),
    ],
    ids=["mixture", "groups", "weights", "Wishart", "InverseWishart", "choice", "ranking"],
)
def test_support_points(add, expected):
    with pm.Model() as model:
        add()
    testing.assert_support_point_is_expected(model, expected)


@pytest.mark.parametrize(
    ("distribution", "parameters", "shape"),
    [
        (ps.SparseMixture, {"w": W, "comp_dists": pm.Normal.dist(MU)}, ()),
        (ps.Independent, {"dist": pm.Normal.dist(MU)}, (3,)),
        (ps.SparseWeights, {"count": W}, (3,)),
        (InverseWishart, {"alpha": 3, "rate": RATE}, (2, 2)),
        (ps.PerturbedCategorical, {"logits": MU}, ()),
        (ps.PerturbedRanking, {"logits": MU, "top": 2}, (2,)),
        (ps.PerturbedSparsemax, {"logits": MU, "sigma": 1}, (3,)),
    ],
    ids=["mixture", "Independent", "weights", "InverseWishart", "choice", "ranking", "shares"],
)
def test_sizes_of_draws(distribution, parameters, shape):
    checks = testing.BaseTestDistributionRandom()
    checks.pymc_dist, checks.pymc_dist_params = distribution, parameters
    checks.sizes_to_check = [None, 1, (4, 2)]
    checks.sizes_expected = [shape, (1, *shape), (4, 2, *shape)]
    checks.check_rv_size()
