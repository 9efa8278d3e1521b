import itertools
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.polynomial import legendre
from numpy.testing import assert_allclose, assert_array_equal
from pymc.distributions.distribution import support_point
from pytensor.graph.replace import vectorize_graph
from scipy import integrate, optimize, special, stats

from pymc_simplex import PerturbedRanking, log_perturbed_argmax
from pymc_simplex._perturbed.rankings.plackett_luce import PlackettLuce
from tests.perturbed.compiling import differences, quick, value

INF, NAN = np.inf, np.nan
NOISES = {
    "normal": lambda s: pm.Normal.dist(0, s),
    "gumbel": lambda s: pm.Gumbel.dist(0, s),
    "logistic": lambda s: pm.Logistic.dist(0, s),
    "laplace": lambda s: pm.Laplace.dist(0, s),
    "cauchy": lambda s: pm.Cauchy.dist(0, s),
    "uniform": lambda s: pm.Uniform.dist(0, s),
    "exponential": lambda s: pm.Exponential.dist(scale=s),
    "t": lambda s: pm.StudentT.dist(3, sigma=s),
}
every_noise = pytest.mark.parametrize("name", NOISES)


@cache
def compiled(name, top):
    x, scale, orders = pt.matrix(), pt.vector(), pt.lmatrix()
    # The width of the orders sets the number of places, so any `bottom` above zero will do.
    log_p = pm.logp(
        PerturbedRanking.dist(x, NOISES[name](scale), top, int(top is not None)), orders
    )
    return quick([x, scale, orders], [log_p, *pt.grad(log_p.sum(), [x, scale])])


def logp(name, x, orders, top=None, scale=1.0):
    """Return log-probabilities, and their sum's gradients in the logits and the scales."""
    orders = np.array(orders, ndmin=2)
    x = np.broadcast_to(np.array(x, float), (len(orders), np.shape(x)[-1]))
    return compiled(name, top)(x, scale * np.ones(x.shape[1]), orders)


def plackett_luce(x, order):
    ordered = np.r_[x[order], np.delete(x, order)]
    return (ordered - np.logaddexp.accumulate(ordered[::-1])[::-1])[: len(order)].sum()


def test_known_values():
    found = [
        pm.logp(PerturbedRanking.dist([1, 0, -1]), np.array([[0, 1, 2], [2, 0, 1]])),
        pm.logp(PerturbedRanking.dist([1, 0, -1, 0.5], top=2), [1, 3]),
        pm.logp(PerturbedRanking.dist([1, 0, -1, 0.5], top=1, bottom=1), [1, 3]),
    ]
    assert_allclose(
        np.exp(np.hstack(value(found))), [0.536152, 0.031499, 0.054610, 0.022515], atol=6e-7
    )


@every_noise
@pytest.mark.parametrize(
    ("options", "places", "top"), [(100, 100, None), (40, 3, None), (40, 3, 0), (40, 4, 1)]
)
def test_equal_scores_make_all_orders_equally_likely(name, options, places, top):
    expected = special.gammaln(options - places + 1) - special.gammaln(options + 1)
    assert_allclose(
        logp(name, np.zeros(options), range(places), top)[0], expected, atol=1e-8, rtol=0
    )


@pytest.mark.parametrize(("options", "places"), [(2, 2), (7, 7), (100, 100), (30, 4)])
@pytest.mark.parametrize("spread", [0.5, 5, 200])
def test_gumbel_noise_is_plackett_luce(options, places, spread):
    rng = np.random.default_rng(1)
    x, order = spread * rng.normal(size=options), rng.permutation(options)[:places]
    # A scale for each option takes the general quadrature.
    log_p, gradient, _ = logp("gumbel", x, order)
    logits = pt.vector()
    closed = pm.logp(PerturbedRanking.dist(logits, "gumbel", top=places), order)
    closed, closed_gradient = quick([logits], [closed, pt.grad(closed, logits)])(x)
    assert_allclose([*log_p, closed], plackett_luce(x, order), atol=1e-8, rtol=0)
    assert_allclose(gradient[0], closed_gradient, atol=1e-6)


@pytest.mark.parametrize("spread", [1, 2])
def test_a_hundred_normal_scores_against_the_trapezoid_rule(spread):
    def trapezoid(nodes):
        t, step = np.linspace(-8, 8, nodes, retstep=True)
        log_below = np.zeros(nodes)
        for score in x[::-1]:
            logs = log_below - (t - score) ** 2 / 2 + np.log(step / 2 / np.sqrt(2 * np.pi))
            log_below[1:] = np.logaddexp.accumulate(np.logaddexp(logs[1:], logs[:-1]))
            log_below[0] = -INF
        return log_below[-1]

    x = spread * np.random.default_rng(2).normal(size=100)
    nodes = np.array([4000, 6000, 9000, 13500, 20250])
    expected = np.polyfit((4000 / nodes) ** 2, [trapezoid(n + 1) for n in nodes], 4)[-1]
    assert_allclose(logp("normal", x, range(100))[0], expected, atol=1e-8, rtol=0)


def log_chain(noise, x):
    """Chain the running integrals on many short Gauss panels, which end at every kink."""
    nodes, weights = legendre.leggauss(10)
    basis = np.linalg.inv(legendre.legvander(nodes, 9))
    running = legendre.legval(nodes, legendre.legint(basis, lbnd=-1))
    edges = np.unique(np.r_[np.sinh(np.linspace(-32, 32, 200)), np.linspace(-6, 6, 700), x, x + 1])
    half = np.diff(edges)[:, None] / 2
    t, below, log_p = edges[:-1, None] + half * (1 + nodes), 1.0, 0.0
    for score in x[::-1]:
        values = noise.pdf(t - score) * half * below
        sums = np.r_[0, np.cumsum(values @ weights)]
        below, log_p = (sums[:-1, None] + values @ running) / sums[-1], log_p + np.log(sums[-1])
    return log_p


@pytest.mark.parametrize(
    ("name", "noise", "spread"),
    [
        ("logistic", stats.logistic, 1),
        ("laplace", stats.laplace, 1),
        ("cauchy", stats.cauchy, 1),
        ("uniform", stats.uniform, 0.05),
        ("exponential", stats.expon, 0.5),
        ("t", stats.t(3), 1),
    ],
)
@pytest.mark.parametrize("is_likely", [True, False])
def test_a_hundred_scores_under_other_noises(name, noise, spread, is_likely):
    rng = np.random.default_rng(8)
    x = spread * rng.normal(size=100)
    order = np.argsort(-x - noise.rvs(size=100, random_state=rng) if is_likely else x)
    assert_allclose(logp(name, x, order)[0], log_chain(noise, x[order]), atol=1e-8, rtol=0)


@every_noise
@pytest.mark.parametrize("spread", [0.2, 8])
def test_parts_of_an_order_are_sums_over_whole_ones(name, spread):
    rng = np.random.default_rng(3)
    x, scale = spread * rng.normal(size=5), rng.lognormal(0, 0.5, 5)
    orders = np.array(list(itertools.permutations(range(5))))
    whole = logp(name, x, orders, scale=scale)[0]
    winners = value(log_perturbed_argmax(x, NOISES[name](scale)))
    assert_allclose(special.logsumexp(whole.reshape(5, 24), axis=1), winners, atol=1e-8)
    for top, bottom in [(2, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)]:
        parts, group = np.unique(
            np.c_[orders[:, :top], orders[:, 5 - bottom :]], axis=0, return_inverse=True
        )
        expected = [special.logsumexp(whole[group == i]) for i in range(len(parts))]
        found = logp(name, x, parts, top if bottom else None, scale)[0]
        assert_allclose(found, expected, atol=1e-8, rtol=0)


@every_noise
@pytest.mark.parametrize(
    ("order", "top"), [([2, 0, 4, 1, 3], None), ([2, 0], None), ([1, 3], 0), ([2, 1, 3], 1)]
)
def test_gradients(name, order, top):
    both = np.array([[0.3, 0, -0.25, 0.1, 0.05], [1, 1.1, 1.6, 0.8, 1.2]])
    _, in_x, in_scale = logp(name, both[0], order, top, both[1])
    expected = differences(lambda at: logp(name, at[0], order, top, at[1])[0][0], both, 1e-4)
    assert_allclose([in_x[0], in_scale], expected, atol=2e-5)


@pytest.mark.parametrize(
    ("options", "places"), [(2, 2), (6, 6), (25, 25), (120, 120), (9, 1), (60, 1), (20, 3)]
)
def test_a_sure_loser_and_a_mirror_change_nothing(options, places):
    """With it listed, the unranked options lie between two places, and take a double integral."""
    rng = np.random.default_rng(6)
    x = rng.normal(size=(40, options)) * np.geomspace(0.1, 8, 40)[:, None]
    x[::3, 2:3], scale = -INF, rng.uniform(0.8, 1.2, options)
    orders = np.argsort(-x * rng.choice([1, 0.01], (40, 1)) - rng.normal(size=x.shape))[:, :places]
    orders[np.take_along_axis(x, orders, 1) == -INF] = -1
    log_p, in_x, in_scale = logp("normal", x, orders, scale=scale)
    with_loser = [np.r_[order[order >= 0], options, order[order < 0]] for order in orders]
    expected = logp("normal", np.c_[x, np.full(40, -60)], with_loser, places, np.r_[scale, 1])
    assert_allclose(log_p, expected[0], atol=5e-9, rtol=0)
    assert_allclose(in_x, expected[1][:, :-1], atol=1e-6)
    assert_allclose(in_scale, expected[2][:-1], atol=1e-5)

    mirrored = [np.r_[order[order >= 0][::-1], order[order < 0]] for order in orders]
    expected = logp("normal", np.where(x == -INF, x, -x), mirrored, 0, scale)
    assert_allclose(log_p, expected[0], atol=1e-13)
    assert_allclose(in_x, -expected[1], atol=1e-13)
    assert_allclose(in_scale, expected[2], atol=1e-13)


@pytest.mark.parametrize("spread", [300, 3e4])
def test_a_long_order_that_defies_the_scores(spread):
    """Most of so small a logp is the distance from the scores to the nearest ones in order."""
    x = spread * np.random.default_rng(9).normal(size=100)
    moves = optimize.isotonic_regression(x, increasing=False).x - x
    log_p, gradient, _ = logp("normal", x, range(100))
    assert -100 * np.log(100 * spread) < log_p[0] + moves @ moves / 2 < 0
    assert_allclose(gradient[0], moves, atol=1)


def test_groups_that_lie_far_apart_are_independent():
    x = np.repeat([2e5, 40, 0, -900], 3) + np.tile([-1, 1, 0], 4)
    log_p, gradient, in_scale = logp("normal", x, range(12))
    one, one_gradient, one_in_scale = logp("normal", [-1, 1, 0], range(3))
    assert_allclose(log_p, 4 * one, atol=1e-8, rtol=0)
    assert_allclose([gradient[0], in_scale], np.tile([one_gradient[0], one_in_scale], 4), atol=1e-7)


def test_gradient_in_the_shape_of_the_noise():
    nu, orders = pt.scalar(), np.array([[2, 3], [0, 1]])
    ranking = PerturbedRanking.dist([1, 0, -1, 0.5], pm.StudentT.dist(nu), top=1, bottom=1)
    total = pm.logp(ranking, orders) @ np.array([1.0, -2])
    function = quick([nu], [total, pt.grad(total, nu)])
    assert_allclose(function(3.0)[1], differences(lambda at: function(at)[0], 3.0, 1e-3), atol=1e-6)


@pytest.mark.parametrize("gap", [30, 1e3, 1e6])
@pytest.mark.parametrize("top", [None, 0])
def test_far_tails(gap, top):
    x = [-gap, 0] if top is None else [0, -gap]
    assert_allclose(logp("normal", x, [0], top)[0], special.log_ndtr(-gap / np.sqrt(2)), rtol=1e-10)


@pytest.mark.parametrize(
    ("noise", "oracle", "gaps"),
    [
        (pm.Weibull.dist(2, 1), stats.weibull_min(2), [1, 4, 12]),
        (pm.Weibull.dist(pytensor.shared(2.0), 1), stats.weibull_min(2), [12]),
        (pm.Beta.dist(2, 5), stats.beta(2, 5), [0.5, 0.99]),
    ],
)
def test_the_upper_tail_of_a_tabulated_noise(noise, oracle, gaps):
    """The last of four options leads the others by a gap, and yet comes last."""

    def log_worst(gap):
        def density(z):
            return oracle.pdf(z) * (oracle.sf(z + gap) / oracle.sf(gap)) ** 3

        mass, _ = integrate.quad(density, 0, min(oracle.support()[1] - gap, 5), epsabs=0)
        return np.log(mass) + 3 * oracle.logsf(gap)

    x = np.outer(gaps, [0, 0, 0, 1])
    worst = pm.logp(PerturbedRanking.dist(x, noise, bottom=1), [3])
    both = pm.logp(PerturbedRanking.dist(x, noise, top=1, bottom=1), [0, 3])
    expected = np.array([log_worst(gap) for gap in gaps])
    assert_allclose(value([worst, both]), [expected, expected - np.log(3)], atol=1e-8, rtol=0)


@pytest.mark.parametrize("name", ["logistic", "laplace"])
def test_an_order_too_steep_to_resolve_is_not_nan(name):
    x = 1e6 * np.random.default_rng(9).normal(size=30)
    log_p, gradient, _ = logp(name, x, range(30))
    assert log_p[0] < -np.ptp(x) / 2
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("name", ["normal", "laplace", "gumbel"])
@pytest.mark.parametrize("gap", [1e20, 1e299])
def test_huge_scores_keep_their_order(name, gap):
    found = logp(name, gap * np.array([3, 2, 1]), [[0, 1, 2], [1, 0, 2]])[0]
    assert_allclose(found, [0, -INF], atol=1e-9)


@given(x=arrays(float, st.integers(2, 12), elements=st.floats(-20, 20)), random=st.randoms())
@pytest.mark.parametrize("name", ["normal", "laplace", "cauchy"])
def test_symmetric_noise_reverses_with_the_scores(name, x, random):
    order = random.sample(range(len(x)), min(len(x), 4))
    forwards, backwards = logp(name, x, order, 1), logp(name, 5 - x, order[::-1], len(order) - 1)
    assert_allclose(forwards[0], backwards[0], atol=1e-8, rtol=0)
    assert_allclose(forwards[1], -backwards[1], atol=1e-6)


def test_options_not_on_offer_short_orders_and_impossible_orders():
    x = [[1, -INF, 0, -1], [-INF, 3, -INF, -INF], *[[1, -INF, 0, -1]] * 5, [0, NAN, 0, 0]]
    orders = [[3, 0, 2, -1], [1, -1, -1, -1], [3, 0, 0, -1], [3, 0, 1, 2], [3, 0, -1, -1]]
    orders += [[3, -1, 0, 2], [3, 0, 4, -1], [0, 1, 2, 3]]
    log_p, gradient, _ = logp("normal", x, orders)
    assert_allclose(np.exp(log_p), [0.031499, 1, 0, 0, 0.031499, 0, 0, NAN], atol=6e-7)
    assert_array_equal(gradient[:7, 1], 0)
    inputs = pt.constant(np.array(x)), pt.constant(np.array(orders))
    kernel, definition = value(PlackettLuce()(*inputs)), value(PlackettLuce().definition(*inputs))
    whole = plackett_luce(np.array([1, 0, -1]), [2, 0, 1])
    assert_allclose(kernel[0], [whole, 0, -INF, -INF, whole, -INF, -INF, NAN])
    assert logp("normal", x[0], [3, 0, -1], top=1)[0] == -INF
    assert_allclose(definition[0], kernel[0])
    assert_allclose(definition[1][:7], kernel[1][:7], atol=1e-15)


@pytest.mark.parametrize(
    ("noise", "top", "bottom"),
    [("normal", None, 0), ("laplace", 1, 2), ("gumbel", 2, 0), ("gumbel", 0, 1)],
)
def test_draws_follow_logp(noise, top, bottom):
    logits, races = np.array([[0.5, 0, 0.2, -0.5], [0, -INF, 0.4, -INF]]), 20_000
    ranking = PerturbedRanking.dist(logits, noise, top, bottom, size=(races, 2))
    for row, draws in zip(
        logits, pm.draw(ranking, random_seed=4, mode="FAST_COMPILE").swapaxes(0, 1), strict=True
    ):
        orders, counts = np.unique(draws, axis=0, return_counts=True)
        p = np.exp(value(pm.logp(PerturbedRanking.dist(row, noise, top, bottom), orders)))
        assert_allclose(p.sum(), 1)
        assert (abs(counts / races - p) < 4.5 * np.sqrt(p * (1 - p) / races)).all()


def test_shapes_and_support_point():
    with pm.Model(coords={"person": range(2), "place": ["best", "worst"]}):
        ranking = PerturbedRanking("y", [0, 2, 1, -INF], top=1, bottom=1, dims=("person", "place"))
    assert_array_equal(value(support_point(ranking)), [[1, 0]] * 2)


def test_logp_vectorizes_and_has_second_derivatives():
    x, xs = pt.vector(shape=(3,)), pt.matrix()
    at = np.array([[0.3, 0, -1], [1, 2, 0]])
    found, expected = (
        quick([xs], vectorize_graph([log_p, pt.grad(pt.grad(log_p, x)[0], x)], {x: xs}))(at)
        for noise in (pm.Gumbel.dist(0, np.ones(3)), "gumbel")
        for log_p in [pm.logp(PerturbedRanking.dist(x, noise), [2, 0, 1])]
    )
    assert_allclose(np.c_[*found], np.c_[*expected], atol=1e-6)


def test_draws_vectorize_over_the_scale_of_the_noise():
    x, scale, scales = np.array([1.0, 0, -1]), pt.scalar(), np.array([1e-9, 1e9])
    ranking = PerturbedRanking.dist(x, pm.Normal.dist(0, scale), size=600)
    batched = vectorize_graph(ranking, {scale: pt.constant(scales)})
    sharp, blurred = (pm.draw(batched, random_seed=7, mode="FAST_COMPILE") == [0, 1, 2]).all(-1)
    assert sharp.all()
    assert abs(blurred.mean() - 1 / 6) < 4.5 * np.sqrt(5 / 36 / 600)
    assert_allclose(np.exp(value(pm.logp(batched, [0, 1, 2])))[:, 0], [1, 1 / 6], atol=1e-8)


def test_plackett_luce_on_every_back_end(mode):
    x, at, order = pt.vector(shape=(4,)), np.array([0.3, 0, -1, 2]), [2, 0]
    log_p = pm.logp(PerturbedRanking.dist(x, "gumbel", top=2), order)
    found, gradient = pytensor.function([x], [log_p, pt.grad(log_p, x)], mode=mode)(at)
    assert_allclose(found, plackett_luce(at, order))
    assert_allclose(gradient, differences(lambda x: plackett_luce(x, order), at), atol=1e-8)


@pytest.mark.parametrize(
    ("ranks", "settings", "orders"),
    [
        ([[2, 3, 1, 4], [9.5, NAN, 9.1, NAN]], {}, [[2, 0, 1, 3], [2, 0, -1, -1]]),
        ([[NAN, 1, NAN, 2], [1, NAN, 2, NAN]], {"top": 2}, [[1, 3], [0, 2]]),
        ([[2, 1, 2, 3], [4, NAN, 1, NAN]], {"top": 1, "bottom": 1}, [[1, 3], [2, 0]]),
        ([[0, 9, 9, 9], [1, NAN, 0, NAN]], {"top": 2}, [[0, -1], [2, 0]]),
        ([[1, 1, 2, 1], [4, NAN, 1, NAN]], {"bottom": 1}, [[2], [0]]),
    ],
)
def test_ranks_become_orders(ranks, settings, orders):
    with pm.Model() as model:
        logits = pm.Normal("worth", shape=4) + np.array([[0, 0, 0, 0], [0, -INF, 0, -INF]])
        y = PerturbedRanking("y", logits, observed_ranks=pd.DataFrame(ranks), **settings)
    assert_array_equal(value(model.rvs_to_values[y]), orders)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"observed": [[2, 3, 1]]}, "from 0 to 2, got 3.*observed_ranks"),
        (
            {"observed": pd.DataFrame([[1, 2, 0]], columns=list("cab"))},
            "column for each.*observed_ranks",
        ),
        ({"observed": [[0, 1, 2], [1, 1, 0]]}, "repeat option 1 in row 1"),
        ({"observed": [[0, -1]], "top": 1, "bottom": 1}, "only 1 of the 3 options on offer"),
        ({"observed": [[0, -1, 1]]}, "-1 before an option"),
        ({"observed": [[0, 1, NAN]]}, "missing values"),
        ({"observed": [[0, 1]]}, r"shape \(1, 2\), but top and bottom ask for 3"),
        ({"observed": [[0, 1.5, 2]]}, "whole numbers"),
        ({"observed": [list("abc")]}, "get_indexer"),
        (
            {"observed": [[0, 1, 2]], "logits": [0, -INF, 0]},
            "option 1 in row 0, where its logit is -inf",
        ),
        ({"observed": [0, 1, 2] * 20, "logits": np.zeros(60)}, "long format"),
        ({"observed_ranks": [[1] * 7 + [2]], "logits": np.zeros(8)}, "row 0.*more than 720 orders"),
        ({"observed_ranks": [[2, 1, 3], [0, 2, 1]]}, "0 in row 1.*rank of NaN"),
        ({"observed_ranks": [[0, 0, 1]]}, "0 in row 0.*rank of NaN"),
        ({"observed_ranks": [[1, 2]]}, "there are 3 options"),
        ({"observed_ranks": [[1, 2, 3]], "observed": [[0, 1, 2]]}, "not both"),
        ({"observed": [[0, 1, 2], [0, 1]]}, "differ in length; pad"),
        ({"observed": [[0, 1, 2]] * 2, "logits": np.zeros((5, 3))}, "rows do not match"),
        ({"observed": [[0, 1, 2]] * 20, "logits": np.zeros(60)}, "long format"),
        ({"observed": [[0, 2]] * 20, "top": 2, "logits": np.zeros(60)}, "long format"),
        ({"observed_ranks": [1, 2, 3] * 20, "logits": np.zeros(60)}, "long format"),
        ({"observed_ranks": [[1], [2], [3]], "logits": np.zeros((3, 1))}, "long format"),
        ({"observed_ranks": pd.DataFrame([[1, 2, 3]], columns=list("cab"))}, "in that order"),
        (
            {"observed": pd.DataFrame([[1, 2, 0]], columns=list("abc")), "dims": ("row", "brand")},
            "column for each.*observed_ranks",
        ),
        ({"noise": pm.Normal.dist(0, np.ones(4))}, "4 values along its last axis.*3 options"),
        ({"top": 2, "bottom": 2}, "list 4 options, but there are only 3"),
        ({"top": 0}, "nothing would be observed"),
        ({"top": 1.5}, "top must be a whole number"),
        ({"logits": np.zeros(501)}, "at most 500 options"),
        ({"noise": pm.MvNormal.dist(0, np.eye(3))}, "needs independent noise"),
    ],
)
def test_refusals(settings, cause):
    with pm.Model(coords={"brand": list("abc")}), pytest.raises(ValueError, match=cause):
        PerturbedRanking("y", **{"logits": pm.Normal("worth", dims="brand")} | settings)


def observed_logp(x, noise, **settings):
    """Return each row's log-probability in a model, and their sum's gradient in a common shift."""
    with pm.Model() as model:
        shift = pm.Flat("shift", shape=np.shape(x)[-1])
        y = PerturbedRanking("y", x + shift, noise, **settings)
    (log_p,), (at,) = model.logp(y, sum=False), model.value_vars
    return quick([at], [log_p, pt.grad(log_p.sum(), at)])


def test_a_tie_is_the_sum_over_its_orders():
    found = observed_logp(np.array([1, 0.5, 0, -1.5]), "gumbel", observed_ranks=[[1, 2, 2, 4]])
    assert_allclose(np.exp(found(np.zeros(4))[0]), 0.37737, atol=6e-6)


@pytest.mark.parametrize("name", ["normal", "gumbel", "laplace"])
@pytest.mark.parametrize(("top", "bottom"), [(None, 0), (2, 0), (1, 1)])
def test_ties_and_depths_against_enumeration(name, top, bottom):
    ranks = [[1, 2, 2, 4, 5], [3, 1, 2, 5, 4], [1, 1, 3, 3, 3], [2, 2, 2, 1, 5], [7] * 5]
    if not bottom:
        ranks += [[NAN, 1, NAN, NAN, NAN], [2, NAN, 2, 1, NAN], [NAN] * 5]
    rng, orders = np.random.default_rng(7), np.array(list(itertools.permutations(range(5))))
    x, scale = rng.normal(size=(len(ranks), 5)), rng.uniform(0.5, 2, (len(ranks), 1))
    listed = [0, 4] if bottom else np.arange(top or 5)
    expected = []
    for row, unit, seen in zip(x, scale, np.nan_to_num(ranks, nan=9), strict=True):
        agrees = (seen[orders] == np.sort(seen))[:, listed].all(1)
        expected.append(special.logsumexp(logp(name, row, orders[agrees], scale=unit)[0]))
    found = observed_logp(x, NOISES[name](scale), top=top, bottom=bottom, observed_ranks=ranks)
    log_p, gradient = found(np.zeros(5))
    assert_allclose(log_p, expected, atol=1e-8, rtol=0)
    slopes = differences(lambda at: found(at)[0].sum(), np.zeros(5), 1e-4)
    assert_allclose(gradient, slopes, atol=2e-5)


def test_a_vague_prior_takes_no_option_off_offer():
    with pm.Model() as model:  # Nearly all draws from this prior underflow to zero.
        worth = pm.Gamma("worth", 1e-5, 1e-5, shape=3)
        y = PerturbedRanking("y", pt.log(worth), "gumbel", observed=[[2, 0, 1]])
    found = model.compile_logp(y, mode="FAST_COMPILE")({"worth_log__": np.zeros(3)})
    assert_allclose(found, -np.log(6))


def test_logp_refuses_an_order_that_leaves_options_out():
    with pytest.raises(ValueError, match=r"shape \(2,\), but top and bottom ask for 3"):
        pm.logp(PerturbedRanking.dist([1, 0, -1]), [0, 1])


@pytest.mark.slow
def test_recovers_a_planted_slope():
    rng = np.random.default_rng(5)
    feature = rng.normal(size=(150, 6))
    ranks = np.argsort(-feature - rng.normal(size=feature.shape)).argsort() + 1.0
    ranks[:20][ranks[:20] == 3], ranks[20:40][ranks[20:40] > 3] = 2, NAN
    with pm.Model():
        PerturbedRanking("y", pm.Normal("slope", 0, 2) * feature, observed_ranks=ranks)
        idata = pm.sample(300, tune=200, chains=1, random_seed=5, quiet=True)
        assert pm.compute_log_likelihood(idata, progressbar=False).log_likelihood["y"].shape == (
            1,
            300,
            150,
        )
    slope = idata.posterior["slope"].values
    assert abs(slope.mean() - 1) < 3.5 * slope.std() < 0.25
