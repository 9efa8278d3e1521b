from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import special

from pymc_simplex import inverse_perturbed_argmax, log_perturbed_argmax
from tests.perturbed.compiling import differences, quick, value

NAMES = ["normal", "gumbel", "logistic", "laplace", "cauchy", "uniform", "exponential"]


@cache
def round_trip(name):
    p = pt.vector()
    x = inverse_perturbed_argmax(p, name)
    return quick([p], [x, log_perturbed_argmax(x, name)])


@pytest.mark.parametrize("loser", [0.5, 0.1, 1e-12, 1e-300])
def test_two_options_have_a_closed_form(loser):
    half_gap = special.ndtri(loser) / np.sqrt(2)
    assert_allclose(
        round_trip("normal")([loser, 1 - loser])[0], [half_gap, -half_gap], atol=1e-9, rtol=0
    )


@pytest.mark.parametrize("options", [1, 3, 300])
def test_gumbel_noise_gives_centred_logarithms(options):
    log_p = 3 * np.random.default_rng(1).normal(size=options)
    # A scale for each option takes Newton's method.
    for noise in ("gumbel", pm.Gumbel.dist(0, np.ones(options))):
        found = value(inverse_perturbed_argmax(np.exp(log_p), noise))
        assert_allclose(found, log_p - log_p.mean(), atol=1e-9, rtol=0)


@pytest.mark.parametrize("name", NAMES)
@given(log_p=arrays(float, st.integers(2, 12), elements=st.floats(-14, 0)))
def test_probabilities_come_back(name, log_p):
    x, found = round_trip(name)(np.exp(log_p))
    assert_allclose(found, special.log_softmax(log_p), atol=1e-8, rtol=0)
    assert abs(x.mean()) <= 1e-14 * (1 + abs(x).max())


@pytest.mark.parametrize(
    "build",
    [
        *(lambda name=name: name for name in NAMES),
        lambda: pm.Normal.dist([[1], [0], [-2], [5]], [[0.02], [0.03], [4], [3]]),
        lambda: pm.StudentT.dist(3),
    ],
    ids=[*NAMES, "unequal", "t"],
)
def test_scores_come_back_along_any_axis(build):
    x = np.array([[0.2, 0.3], [0.23, -np.inf], [-0.3, -0.1], [-0.13, -0.2]])
    found = inverse_perturbed_argmax(
        log_perturbed_argmax(x, build(), axis=0).exp(), build(), axis=0
    )
    assert_allclose(value(found), x, atol=1e-9, rtol=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda theta: pm.Normal.dist(theta[::-1], theta),
        lambda theta: pm.Gumbel.dist(0, theta.sum()),
        lambda theta: pm.StudentT.dist(theta.sum()),
    ],
    ids=["normal", "gumbel", "t"],
)
def test_gradients(build):
    both = pt.matrix(shape=(2, 4))
    x = inverse_perturbed_argmax(both[0] * [1, 1, 0, 1], build(both[1]))
    total = pt.sin(x[[0, 1, 3]]) @ np.array([1.0, -2, 0.5])
    function, at = (
        quick([both], [total, pt.grad(total, both)]),
        [[0.1, 0.6, 1, 0.3], [1, 2, 0.5, 0.7]],
    )
    assert_allclose(function(at)[1], differences(lambda at: function(at)[0], at), atol=1e-5)


def test_second_derivatives():
    p = pt.vector(shape=(3,))
    slopes = pt.grad(inverse_perturbed_argmax(p)[0], p)
    function, at = quick([p], [slopes, pt.grad(slopes[1], p)]), [0.2, 0.5, 0.3]
    assert_allclose(function(at)[1], differences(lambda at: function(at)[0][1], at), atol=1e-6)


@pytest.mark.parametrize("name", ["normal", "gumbel"])
def test_bad_rows_stay_apart(name):
    p = pt.matrix()
    found = quick([p], inverse_perturbed_argmax(p, name))(
        [[0, 0], [-1, 2], [np.nan, 1], [0, 7], [5, 5]]
    )
    assert_allclose(found, [[np.nan] * 2] * 3 + [[-np.inf, 0], [0, 0]], atol=1e-15)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([0.5, -0.1],), "not negative, got -0.1"),
        (([0.5, np.nan],), "finite"),
        (([[1, 0], [0, 0]],), "nothing but zeros"),
        ((0.5,), "axis of options"),
        (([0.5, 0.5], pm.MvNormal.dist(0, np.eye(2))), "needs independent noise"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        inverse_perturbed_argmax(*arguments)
