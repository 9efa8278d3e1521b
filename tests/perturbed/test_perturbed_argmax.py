from functools import cache

import jax
import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from pymc.logprob.utils import ParameterValueError
from pymc.sampling.jax import get_jaxified_graph
from pytensor.graph.replace import vectorize_graph
from scipy import special, stats

from pymc_simplex import log_perturbed_argmax, perturbed_argmax
from pymc_simplex._perturbed.argmax.normal_race import NormalRace, NormalRacePullback
from tests.perturbed.compiling import differences, quick, slow, value

INF = np.inf
# For each name: SciPy's distribution, PyMC's with a scale, and the promised error.
NAMED = {
    "normal": (stats.norm(), lambda s: pm.Normal.dist(0, s), 1e-12),
    "gumbel": (stats.gumbel_r(), lambda s: pm.Gumbel.dist(0, s), 1e-12),
    "logistic": (stats.logistic(), lambda s: pm.Logistic.dist(0, s), 1e-12),
    "laplace": (stats.laplace(), lambda s: pm.Laplace.dist(0, s), 1e-8),
    "cauchy": (stats.cauchy(), lambda s: pm.Cauchy.dist(0, s), 1e-8),
    "uniform": (stats.uniform(), lambda s: pm.Uniform.dist(0, s), 1e-8),
    "exponential": (stats.expon(), lambda s: pm.Exponential.dist(scale=s), 1e-8),
}
every_name = pytest.mark.parametrize("name", NAMED)
rows = arrays(float, st.integers(1, 8), elements=st.floats(-30, 30))


@cache
def race(name, normalize=perturbed_argmax):
    """Map logits, scales and a cotangent to results and gradients in the first two."""
    x, scale, cotangent = pt.vectors("x", "scale", "cotangent")
    result = normalize(x, NAMED[name][1](scale))
    gradients = pt.grad(None, [x, scale], known_grads={result: cotangent})
    function = quick([x, scale, cotangent], [result, *gradients])

    def call(x, scale=1.0, cotangent=0.0):
        return function(*(np.array(a, float) for a in np.broadcast_arrays(x, scale, cotangent)))

    return call


def integrate(noise, x, scale=1.0, kinks=(0, 1), ties=1):
    """Apply Gauss's rule between a great many fixed cuts. Entry j stands for ties[j] options."""
    x, scale, ties = np.broadcast_arrays(x, scale, ties)
    ladder = np.r_[2.0 ** np.arange(-80, 0), 1:12:0.25, 12 * 1.5 ** np.arange(160)]
    cuts = np.add.outer(kinks, np.r_[-ladder, 0, ladder]).ravel()
    cuts = np.unique(x[:, None] + scale[:, None] * cuts)
    nodes, weights = np.polynomial.legendre.leggauss(14)
    halves = np.diff(cuts)[:, None] / 2
    z = ((cuts[:-1, None] + halves * (1 + nodes)).reshape(-1, 1) - x) / scale
    with np.errstate(all="ignore"):
        cdf, pdf = noise.cdf(z), np.nan_to_num(noise.pdf(z), posinf=0) / scale
        log_cdf = np.where(cdf > 0.5, np.log1p(-noise.sf(z)), np.log(cdf))
    others = ties - np.eye(len(x))
    return (halves * weights).ravel() @ (pdf * np.exp(np.maximum(log_cdf, -1e9) @ others.T))


def test_known_probit_values():
    assert_allclose(value(perturbed_argmax([1, 0, -1])), [0.728751, 0.224098, 0.047151], atol=6e-7)
    assert_allclose(value(perturbed_argmax([1, -INF, 0])), [0.760250, 0, 0.239750], atol=6e-7)


@pytest.mark.parametrize(
    ("gap", "log_p", "slope"),
    [(12, -39.070708, 6.081165), (30, -228.975772, 15.033187), (60, -904.667264, 30.016648)],
)
def test_known_far_tails(gap, log_p, slope):
    result, gradient, _ = race("normal", log_perturbed_argmax)([-gap, 0], cotangent=[1, 0])
    assert_allclose([result[0], *gradient], [log_p, slope, -slope], atol=6e-7, rtol=0)


@every_name
@pytest.mark.parametrize("spread", [0, 0.2, 2, 30, 1e4])
@pytest.mark.parametrize("scale_spread", [0, 1.5])
def test_matches_brute_force(name, spread, scale_spread):
    noise, _, error = NAMED[name]
    x, log_scale = np.random.default_rng(1).normal(size=(2, 5)) * [[spread], [scale_spread]]
    expected = integrate(noise, x - x.max(), np.exp(log_scale))
    assert_allclose(race(name)(x, np.exp(log_scale))[0], expected, atol=error, rtol=0)
    log_p = race(name, log_perturbed_argmax)(x, np.exp(log_scale))[0]
    assert_allclose(np.exp(log_p), expected, atol=1e-18, rtol=100 * error)


@every_name
def test_ten_thousand_options(name):
    noise, _, error = NAMED[name]
    x, ties = np.array([0, -0.4, -0.9, -3]), np.array([1, 9, 990, 9000])
    expected = np.repeat(integrate(noise, x, ties=ties), ties)
    assert_allclose(race(name)(np.repeat(x, ties))[0], expected, atol=error, rtol=0)


@pytest.mark.parametrize("options", [2, 3, 4, 23, 24, 170, 1300, 9000])
def test_normal_noise_of_one_scale_with_ties(options):
    for leaders, gap in [(1, 0), (1, 1.5), (1, 3), (options // 2, 0.7)]:
        x, ties = np.array([0.0, -gap]), np.array([leaders, options - leaders])
        expected = np.repeat(integrate(stats.norm(), x, ties=ties), ties)
        assert_allclose(value(perturbed_argmax(np.repeat(x, ties))), expected, atol=1e-12, rtol=0)


@given(x=rows, masked=st.booleans())
def test_normal_race_equals_its_definition_and_the_general_race(x, masked):
    x = np.r_[x, -INF] if masked else x
    cotangent = np.cos(np.arange(len(x)))
    expected = race("normal")(x, 1, cotangent)[:2]
    for found, part in zip(normal_race()(x, cotangent), expected * 2, strict=True):
        assert_allclose(found, part, atol=1e-12)


@cache
def normal_race():
    x, cotangent = pt.vectors("x", "cotangent")
    kernels = [NormalRace()(x), NormalRacePullback()(x, cotangent)]
    definitions = NormalRace().definition(x) + NormalRacePullback().definition(x, cotangent)
    return quick([x, cotangent], kernels + definitions)


@pytest.mark.parametrize(("options", "spread"), [(1, 1), (2, 1e3), (50, 3), (10_000, 5)])
def test_gumbel_noise_is_softmax(options, spread):
    x = spread * np.random.default_rng(2).normal(size=options)
    assert_allclose(value(perturbed_argmax(x, "gumbel")), special.softmax(x), atol=1e-15)
    # A scale for each option takes the general quadrature.
    assert_allclose(race("gumbel")(x)[0], special.softmax(x), atol=1e-12, rtol=0)
    log_p = race("gumbel", log_perturbed_argmax)(x)[0]
    assert_allclose(log_p, special.log_softmax(x), atol=1e-11, rtol=1e-12)


# The CDF of the difference of two draws, at -gap.
TWO_WAY = {
    "normal": lambda gap: mpmath.ncdf(-gap / mpmath.sqrt(2)),
    "gumbel": lambda gap: 1 / (1 + mpmath.exp(gap)),
    "logistic": lambda gap: (mpmath.exp(gap) * (gap - 1) + 1) / mpmath.expm1(gap) ** 2,
    "laplace": lambda gap: (2 + gap) * mpmath.exp(-gap) / 4,
    "cauchy": lambda gap: mpmath.atan(2 / gap) / mpmath.pi,
    "exponential": lambda gap: mpmath.exp(-gap) / 2,
}


@pytest.mark.parametrize("name", TWO_WAY)
@pytest.mark.parametrize("gap", [0.5, 20, 500, 1e5])
def test_loser_and_winner_keep_relative_accuracy(name, gap):
    logs = [lambda g: mpmath.log(TWO_WAY[name](g)), lambda g: mpmath.log1p(-TWO_WAY[name](g))]
    for index, exact in enumerate(logs):
        with mpmath.workdps(40):
            log_p, slope = float(exact(mpmath.mpf(gap))), float(mpmath.diff(exact, gap))
        result, gradient, _ = race(name, log_perturbed_argmax)([-gap, 0], 1, np.eye(2)[index])
        assert_allclose(result[index], log_p, rtol=1e-8, atol=1e-300)
        assert_allclose(gradient, [-slope, slope], rtol=1e-6, atol=1e-300)


def test_far_tails_with_unequal_scales():
    rng = np.random.default_rng(3)
    for gap, *scale in np.exp(rng.normal([4, 0, 0], 2, size=(200, 3))):
        log_p = race("normal", log_perturbed_argmax)([-gap, 0], scale)[0]
        assert_allclose(log_p[0], special.log_ndtr(-gap / np.hypot(*scale)), rtol=1e-11)


def test_bounded_noise_gives_exact_zeros():
    p, gradient, _ = race("uniform")([0, -1, -0.5, -7], cotangent=[1, 2, 3, 4])
    assert_allclose(p, [0.875, 0, 0.125, 0], rtol=1e-13)
    assert_allclose(gradient, [-1, 0, 1, 0], rtol=1e-13)
    log_p, gradient, _ = race("uniform", log_perturbed_argmax)([0, -1, 1e-6 - 1], 1, [0, 0, 1])
    assert_allclose(log_p[1:], [-INF, np.log(0.5e-12)], rtol=1e-9)
    assert_allclose(gradient, [-2e6, 0, 2e6], rtol=1e-8)
    assert value(perturbed_argmax([0, -1], pm.Beta.dist(2, 3)))[1] == 0


@every_name
@pytest.mark.parametrize("normalize", [perturbed_argmax, log_perturbed_argmax])
@pytest.mark.parametrize("x", [[0.3, 0, -0.25, 0.1], [0, 0, 0, 0]], ids=["distinct", "tied"])
def test_gradients(name, normalize, x):
    function, cotangent = race(name, normalize), np.array([1, -2, 0.5, 3])
    both = np.array([*x, 1, 1, 1.6, 0.8])
    expected = differences(lambda at: function(at[:4], at[4:])[0] @ cotangent, both, 1e-6)
    assert_allclose(np.ravel(function(both[:4], both[4:], cotangent)[1:]), expected, atol=3e-5)


def test_gradient_of_many_options_matches_softmax():
    x, cotangent = np.random.default_rng(4).normal(size=(2, 700))
    expected = cotangent - cotangent.sum() * special.softmax(x)
    assert_allclose(race("gumbel", log_perturbed_argmax)(x, 1, cotangent)[1], expected, atol=1e-10)


@every_name
@given(x=rows, offset=st.floats(-1e3, 1e3), random=st.randoms())
def test_properties(name, x, offset, random):
    p, error = race(name)(x)[0], 2 * NAMED[name][2]
    order = random.sample(range(len(x)), len(x))
    assert (p >= 0).all()
    assert_allclose(p.sum(), 1, atol=1e-14, rtol=0)
    assert (np.diff(p[np.argsort(x)]) >= -error).all()
    assert_allclose(race(name)(x + offset)[0], p, atol=error, rtol=0)
    assert_allclose(race(name)(x[order])[0], p[order], atol=error, rtol=0)


@every_name
def test_matches_simulated_races(name):
    x, races = np.array([0.4, 0, -0.3, 0.1]), 200_000
    totals = x + NAMED[name][0].rvs((races, 4), random_state=np.random.default_rng(5))
    p = value(perturbed_argmax(x, name))
    errors = np.bincount(totals.argmax(1), minlength=4) / races - p
    assert (abs(errors) < 4.5 * np.sqrt(p * (1 - p) / races)).all()


@every_name
@pytest.mark.parametrize("normalize", [perturbed_argmax, log_perturbed_argmax])
def test_masked_options_drop_out(name, normalize):
    masked = race(name, normalize)([0.5, -INF, 0], [1, 2, 3], [1, 5, 2])
    for full, short in zip(masked, race(name, normalize)([0.5, 0], [1, 3], [1, 2]), strict=True):
        assert_array_equal(full[::2], short)
    assert [part[1] for part in masked] == [0 if normalize is perturbed_argmax else -INF, 0, 0]


@every_name
def test_bad_rows_stay_apart(name):
    x = [[-INF, -INF], [np.nan, 0], [INF, 0], [0, 0], [1e300, -1e300], [-INF, 3]]
    expected = [[np.nan] * 2] * 3 + [[0.5, 0.5], [1, 0], [0, 1]]
    assert_allclose(value(perturbed_argmax(x, name)), expected, atol=1e-9)


@every_name
@pytest.mark.parametrize("scale", [1, 1e-20, np.ones(3)], ids=["unit", "tiny", "for each"])
def test_huge_scores_keep_their_order(name, scale):
    x = np.array([[-1e299, -2e299, -INF], [1e299, 2e299, 2e299], [-1.7e308, 1.7e308, 0]])
    noise, expected = NAMED[name][1](scale), [[1, 0, 0], [0, 0.5, 0.5], [0, 1, 0]]
    assert_allclose(value(perturbed_argmax(x, noise)), expected, atol=1e-8)
    assert_allclose(np.exp(value(log_perturbed_argmax(x, noise))), expected, atol=1e-8)


@pytest.mark.parametrize("build", [pm.Normal.dist, pm.Gumbel.dist, pm.Laplace.dist])
@pytest.mark.parametrize("unit", [1e-150, 1e200])
def test_any_units_and_a_location_beside_huge_scores(build, unit):
    x = np.array([1, 0, -1.0])
    expected = value(perturbed_argmax(x, build(0, 1)))
    for scale in (unit, np.full(3, unit)):
        assert_allclose(value(perturbed_argmax(unit * x, build(0, scale))), expected, atol=1e-9)
    assert_allclose(value(perturbed_argmax(np.full(3, 1e299), build(x, 1))), expected, atol=1e-9)


@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (2, 0, 3)])
def test_empty_input(shape):
    assert value(perturbed_argmax(np.zeros(shape))).shape == shape


def test_any_axis_and_dtype():
    x = np.random.default_rng(6).normal(size=(2, 3, 2)).astype("float32")
    scale = np.array([1, 2, 0.5])
    p = value(perturbed_argmax(x, pm.Normal.dist(0, scale[:, None]), axis=1))
    assert p.dtype == "float32"
    assert_allclose(p, np.apply_along_axis(lambda row: race("normal")(row, scale)[0], 1, x), 1e-6)


def laplace_from_three(scale, size):
    return 3 + scale * pm.Laplace.dist(0, 1, size=size)


TWO_MODES = stats.Mixture([stats.Normal(), stats.Normal(mu=10, sigma=0.3)], weights=[0.3, 0.7])
TWO_MODES.sf = TWO_MODES.ccdf
DISTRIBUTIONS = {
    "t": (lambda: pm.StudentT.dist(3, 1, sigma=2), stats.t(3, 1, 2), [1]),
    "very heavy t": (lambda: pm.StudentT.dist(0.5), stats.t(0.5), [0]),
    "infinite density": (lambda: pm.Gamma.dist(0.5, 1), stats.gamma(0.5), [0]),
    "two bounds": (lambda: pm.Beta.dist(2.5, 3), stats.beta(2.5, 3), [0, 1]),
    "inner kink": (
        lambda: pm.Triangular.dist(lower=0, c=0.5, upper=2),
        stats.triang(0.25, 0, 2),
        [0, 0.5, 2],
    ),
    "truncated": (
        lambda: pm.TruncatedNormal.dist(0, 1, lower=-1, upper=2),
        stats.truncnorm(-1, 2),
        [-1, 2],
    ),
    "two modes": (
        lambda: pm.NormalMixture.dist([0.3, 0.7], mu=[0, 10], sigma=[1, 0.3]),
        TWO_MODES,
        [0, 10],
    ),
    "custom": (
        lambda: pm.CustomDist.dist(1.5, dist=laplace_from_three),
        stats.laplace(3, 1.5),
        [3],
    ),
    "only a CDF": (
        lambda: pm.CustomDist.dist(1.5, logcdf=lambda value, s: -pt.softplus(-value / s)),
        stats.logistic(0, 1.5),
        [0],
    ),
}


@pytest.mark.parametrize("case", DISTRIBUTIONS)
def test_any_distribution(case):
    build, noise, kinks = DISTRIBUTIONS[case]
    x = np.array([[0, -0.3, -0.8, -0.01], [0, -4, -9, -50]])
    expected = [integrate(noise, row, kinks=kinks) for row in x]
    assert_allclose(value(perturbed_argmax(x, build())), expected, atol=1e-8, rtol=0)


def test_tabulated_noise_keeps_relative_accuracy():
    x, noise = pt.vector(), pm.CustomDist.dist(1.0, logcdf=lambda v, s: -pt.softplus(-v / s))
    log_p = log_perturbed_argmax(x, noise)[0]
    found = quick([x], [log_p, pt.grad(log_p, x)])([-300, 0])
    expected = race("logistic", log_perturbed_argmax)([-300, 0], cotangent=[1, 0])
    assert_allclose([found[0], *found[1]], [expected[0][0], *expected[1]], rtol=1e-8)


@pytest.mark.parametrize(
    ("build", "at"),
    [
        (lambda p: pm.StudentT.dist(p[0], p[1], sigma=p[2]), [3, 0.5, 1.2]),
        (lambda p: pm.StudentT.dist(p), [1.5, 4, 30]),
        (lambda p: pm.Weibull.dist(p[0], p[1:].sum()), [1.7, 1, 0.5]),
        slow(lambda p: pm.Triangular.dist(lower=p[0], c=p[1], upper=p[2]), [-0.5, 0.2, 2]),
        slow(lambda p: pm.Pareto.dist(2, p), [1, 1.2, 0.9]),
    ],
    ids=["t", "t for each option", "shape", "moving kinks", "moving jumps"],
)
def test_gradients_in_parameters(build, at):
    parameters = pt.vector(shape=(3,))
    total = log_perturbed_argmax([0.3, 0, -0.45], build(parameters)) @ np.array([1.0, -2, 0.5])
    function = quick([parameters], [total, pt.grad(total, parameters)])
    with np.errstate(all="ignore"):
        expected = differences(lambda p: function(p)[0], np.array(at), 1e-4)
        assert_allclose(function(at)[1], expected, atol=1e-5)


@pytest.mark.slow
def test_second_derivatives(mode):
    x, weights = pt.vector(shape=(3,)), np.array([1.0, -2, 0.5])
    gumbel = pm.Gumbel.dist(0, np.ones(3))
    gradient = pt.grad(pt.sin(log_perturbed_argmax(x, gumbel)) @ weights, x)
    exact = pt.grad(pt.sin(pt.special.log_softmax(x, axis=-1)) @ weights, x)
    at, direction = [0.3, 0, -1], np.array([0.2, 1, -0.7])
    found = pytensor.function([x], pt.grad(gradient @ direction, x), mode=mode)(at)
    assert_allclose(found, quick([x], pt.grad(exact @ direction, x))(at), atol=1e-7)


def test_second_derivatives_in_scales_and_across_jumps():
    both = pt.vector(shape=(6,))
    total = perturbed_argmax(both[:3], pm.Uniform.dist(0, both[3:])) @ np.array([1.0, -2, 0.5])
    gradient, at = pt.grad(total, both), np.array([0.3, 0, -0.2, 1, 1.5, 1.1])
    hessian = quick([both], pytensor.gradient.jacobian(gradient, both, vectorize=True))(at)
    assert_allclose(hessian, differences(quick([both], gradient), at, 1e-4), atol=1e-5)


@pytest.mark.slow
def test_vectorizes_over_logits_and_parameters():
    x, nu, xs, nus = pt.vector(), pt.scalar(), pt.matrix(), pt.vector()
    p = perturbed_argmax(x, pm.StudentT.dist(nu))
    outputs = [p, pt.grad(p[0], nu)]
    values = np.array([[0.0, 1, 2], [1, 0, 0]]), np.array([2.0, 9])
    found = quick([xs, nus], vectorize_graph(outputs, {x: xs, nu: nus}))(*values)
    expected = zip(*map(quick([x, nu], outputs), *values), strict=True)
    for part, expected_part in zip(found, expected, strict=True):
        assert_allclose(part, expected_part, atol=1e-12)


@pytest.mark.parametrize(
    "build",
    [lambda s: pm.Laplace.dist(0, s), slow(lambda s: pm.HalfNormal.dist(s[0]))],
    ids=["named", "tabulated"],
)
def test_back_ends_agree(mode, build):
    x, scale = pt.matrix(shape=(2, 3)), pt.vector(shape=(3,))
    total = (perturbed_argmax(x, build(scale)) ** 2).sum()
    outputs = [total, *pt.grad(total, [x, scale])]
    at = np.array([[0.3, -INF, 0], [1, 0, -1]]), np.array([1, 2, 0.5])
    with np.errstate(all="ignore"):
        expected = quick([x, scale], outputs)(*at)
    found = pytensor.function([x, scale], outputs, mode=mode)(*at)
    if mode == "JAX":
        forward = get_jaxified_graph([x, scale], [total])
        found += jax.grad(lambda *inputs: forward(*inputs)[0], argnums=(0, 1))(*at)
        expected += expected[1:]
    for part, expected_part in zip(found, expected, strict=True):
        assert_allclose(part, expected_part, atol=1e-10)


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        (lambda: "gauss", ValueError, "Unknown noise 'gauss'"),
        (lambda: pm.Poisson.dist(2), ValueError, "discrete"),
        (
            lambda: pm.MvStudentT.dist(4, mu=np.zeros(2), scale=np.eye(2)),
            ValueError,
            "multivariate",
        ),
        (lambda: pm.SkewNormal.dist(1), ValueError, "no CDF"),
        (lambda: pm.Normal, TypeError, r"result of \.dist\(\)"),
        (lambda: stats.norm(), TypeError, r"result of \.dist\(\)"),
    ],
)
def test_refuses_what_is_not_noise(build, error, cause):
    with pytest.raises(error, match=f"{cause}.*'normal', 'gumbel'"):
        perturbed_argmax([0, 1], build())


def test_refuses_noise_it_would_get_wrong():
    with pytest.raises(ValueError, match="density that is smooth"):
        perturbed_argmax([0, 1], pm.Censored.dist(pm.Normal.dist(), -1, 1))
    with pytest.raises(ParameterValueError, match="valid parameters"):
        value(perturbed_argmax([0, 1], pm.Normal.dist(0, -1)))
    with pm.Model(), pytest.raises(ValueError, match="already registered"):
        perturbed_argmax([0, 1], pm.Normal("noise"))
    with pytest.raises(ValueError, match="noise has 2 axes"):
        perturbed_argmax([0, 1], pm.Normal.dist(0, np.ones((2, 2))))
