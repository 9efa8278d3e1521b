import numba
import numpy as np
import pytest

from pymc_simplex._compile import lanes
from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.lanes import WIDTH, load, store


def apply(function, x):
    @numba.njit
    def loop(x):
        out = np.empty_like(x)
        for start in range(0, len(x), WIDTH):
            store(out, start, function(load(x, start)))
        return out

    return loop(np.resize(x, -(-len(x) // WIDTH) * WIDTH))[: len(x)]


def test_exp_matches_the_c_library():
    x = np.r_[np.linspace(-708, 709, 100_001), -np.inf, np.inf, np.nan, -800, -1e300, 1e300, 0]
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(apply(exp, x), np.exp(x), rtol=7e-16)


def test_log_matches_the_c_library():
    near_one = 1 + np.linspace(-0.5, 1, 10_001)
    x = np.r_[np.geomspace(5e-324, 1e308, 100_001), near_one, 0, -1, np.inf, np.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(apply(log, x), np.log(x), rtol=7e-16)


def test_operators_and_reductions_match_numpy():
    @numba.njit
    def compute(x):
        a, b = load(x, (0, 0)), load(x, (1, 0))
        c = lanes.where(~(a < b) | (a >= 1), abs(a) / 2 - b, -lanes.sqrt(1 + b * b))
        c *= lanes.maximum(a, 0) + lanes.minimum(a, b) + lanes.lane_numbers()
        return lanes.total(c), lanes.largest(c), lanes.any_of(a == b), lanes.any_of(a > b)

    a, b = x = np.random.default_rng(0).normal(size=(2, WIDTH))
    c = np.where(~(a < b) | (a >= 1), abs(a) / 2 - b, -np.sqrt(1 + b * b))
    c *= np.maximum(a, 0) + np.minimum(a, b) + np.arange(WIDTH)
    assert compute(x) == pytest.approx((c.sum(), c.max(), False, True))


def test_bounds_checking_covers_the_last_lane():
    add_up = numba.njit(boundscheck=True)(lambda x: lanes.total(load(x, 1)))
    assert add_up(np.ones(WIDTH + 1)) == WIDTH
    with pytest.raises(IndexError):
        add_up(np.ones(WIDTH))
