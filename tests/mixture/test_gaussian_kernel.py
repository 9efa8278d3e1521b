"""The fused likelihood's kernel, against its symbolic definition, SciPy and mpmath."""

import tracemalloc
from functools import cache

import mpmath
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from pymc_simplex._mixture.gaussian import GaussianMixture

EVERYTHING = pt.constant(0b111111, dtype="int64")


@cache
def function(complete, symbolic=False, outputs=range(6), shared=()):
    ranks = {"x": 2, "w": 2, "mean": 2, "cov": 3, "scale": 1}
    inputs = [
        pt.tensor(name, shape=(1 if name in shared else None,) + (None,) * (rank - 1))
        for name, rank in ranks.items()
    ]
    op = GaussianMixture(complete)
    results = (op.definition if symbolic else op)(*inputs, EVERYTHING)
    mode = "FAST_COMPILE" if symbolic else "CVM"
    return pytensor.function(inputs, [results[i] for i in outputs], mode=mode)


def problem(seed=0, n=40, k=4, d=3, shared=("w", "scale"), missing=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, d)) * 2
    x[rng.random(x.shape) < missing] = np.nan
    w = rng.random((1 if "w" in shared else n, k))
    w[w < 0.6 * w.max(1, keepdims=True)] = 0
    factors = rng.normal(size=(1 if "cov" in shared else k, d, d + 3))
    scale = rng.normal(size=1 if "scale" in shared else n)
    return [x, w / w.sum(1, keepdims=True), rng.normal(size=(k, d)), factors @ factors.mT, scale]


def scipy_rows(x, w, mean, cov, _):
    def logp(row, mean, cov):
        seen = ~np.isnan(row)
        return (
            multivariate_normal.logpdf(row[seen], mean[seen], cov[seen][:, seen])
            if any(seen)
            else 0
        )

    cov = np.broadcast_to(cov, (len(mean), *cov.shape[1:]))
    return logsumexp(
        [[logp(row, *each) for each in zip(mean, cov, strict=True)] for row in x], 1, w
    )


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("shared", [("w", "cov", "scale"), ("w",), ("cov",), ("scale",)])
@given(
    st.integers(0, 99), st.sampled_from([1, 2, 31, 33, 257]), st.integers(1, 5), st.integers(1, 4)
)
def test_kernel_equals_definition(shared, missing, seed, n, k, d):
    arguments = problem(seed, n, k, d, shared, missing)
    expected = function(not missing, symbolic=True, shared=shared)(*arguments)
    for ours, theirs in zip(function(not missing)(*arguments), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("missing", [0, 0.4])
@pytest.mark.parametrize("shared", [("w", "cov"), ()])
def test_rows_match_scipy(shared, missing):
    arguments = problem(shared=shared, missing=missing)
    rows = function(not missing)(*arguments)[0]
    np.testing.assert_allclose(rows, scipy_rows(*arguments), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("shared", [("w", "cov"), ("w",)])
@pytest.mark.parametrize("output", range(6))
def test_each_output_alone_is_the_same(output, shared):
    arguments = problem(shared=shared)
    [alone] = function(True, outputs=(output,))(*arguments)
    np.testing.assert_array_equal(alone, function(True)(*arguments)[output])


@pytest.mark.parametrize("n_covs", [1, 2])
@pytest.mark.parametrize(
    ("means", "x"),
    [
        ([0.0, 3.0], [5e3, -2e4, 1.0]),
        ([1e9, 1e9 + 1], [1e9 + 0.25, 1e9 + 2]),
        ([1e12, 0.0], [0.123456789, 1e12 + 0.5]),
    ],
    ids=["outliers", "far from the origin", "far apart"],
)
def test_extremes_match_mpmath(means, x, n_covs):
    def total(first, second, variance):
        density = lambda y, mean: mpmath.npdf(y, mean, mpmath.sqrt(variance))  # noqa: E731
        return sum(mpmath.log(0.25 * density(y, first) + 0.75 * density(y, second)) for y in x)

    point = [*means, 0.3]
    with mpmath.workdps(60):
        expected = [
            float(mpmath.diff(total, point, order)) for order in np.eye(4, 3, -1, int).tolist()
        ]
    cov = np.full((n_covs, 1, 1), 0.3)
    _, value, _, _, d_mean, d_cov = function(True)(np.c_[x], [[0.25, 0.75]], np.c_[means], cov, [1])
    np.testing.assert_allclose([value, *d_mean[:, 0], d_cov.sum()], expected, rtol=1e-12)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("position", "entry"),
    [(0, np.inf), (1, -0.2), (1, 2.0), (1, np.nan), (2, np.nan), (3, -1.0), (3, 0.0), (3, np.nan)],
)
def test_invalid_values_are_impossible(position, entry, symbolic):
    arguments = problem(k=1, shared=())
    arguments[position].flat[0] = entry
    with np.errstate(all="ignore"):
        assert function(True, symbolic)(*arguments)[0][0] == -np.inf


@pytest.mark.parametrize("complete", [True, False])
@pytest.mark.parametrize(
    ("position", "index", "cause"),
    [
        (0, np.s_[:, :2], "features"),
        (1, np.s_[:, :2], "one weight for each"),
        (1, np.s_[:5], "rows"),
        (3, np.s_[:2], "one weight for each"),
        (3, np.s_[:, :2], "features"),
    ],
)
def test_shapes_that_disagree_are_refused(position, index, cause, complete):
    arguments = problem(shared=())
    arguments[position] = arguments[position][index]
    with pytest.raises(ValueError, match=cause):
        function(complete)(*arguments)


@pytest.mark.parametrize("complete", [True, False])
def test_no_rows(complete):
    assert function(complete)(*problem(n=0))[1] == 0


def test_memory_does_not_grow_with_the_data():
    value_and_gradient, arguments = function(True, outputs=(1, 3, 4, 5)), problem(n=200_000, k=20)
    value_and_gradient(*arguments)
    tracemalloc.start()
    value_and_gradient(*arguments)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 10_000 < peak < 200_000
