"""Which pairs of barely overlapping components are pieces of one group."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pymc_simplex._summaries.kernels.pieces import are_pieces

judge = numba.njit(lambda points, sides: are_pieces(points, sides))


def cut(points, at):
    return points, (points[:, 0] > at).astype(int)


def gaussians(rng, distance, sizes, spread=1.0):
    sides = np.repeat([0, 1], sizes)
    points = rng.normal(size=(len(sides), 3)) * np.where(sides, spread, 1)[:, None]
    points[:, 0] += distance * sides
    return points, sides


def box(rng, gap):
    points = rng.uniform(-1, 1, (9000, 3))
    return cut(points[abs(points[:, 0]) > gap], 0)


CASES = {
    "halves of a box": (lambda rng: box(rng, 0), True),
    "halves of a skewed group": (lambda rng: cut(rng.gamma([9, 1, 1], size=(9000, 3)), 9), True),
    "the tail of a skewed group": (lambda rng: cut(rng.exponential(size=(3000, 3)), 3), True),
    "a core and its halo": (lambda rng: gaussians(rng, 0, [1500, 1500], spread=4), True),
    "boxes with a gap": (lambda rng: box(rng, 0.15), False),
    "Gaussians with a shallow valley": (lambda rng: gaussians(rng, 3.5, [1500, 1500]), False),
    "a small Gaussian beyond a valley": (lambda rng: gaussians(rng, 6, [2800, 200]), False),
    "a thin group beside a dense one": (lambda rng: gaussians(rng, 5, [2400, 600], 2.5), False),
}


@pytest.mark.parametrize("name", CASES)
@given(seed=st.integers(0, 2**32))
def test_the_verdict_holds_in_any_coordinates_and_among_other_rows(name, seed):
    rng, (make, expected) = np.random.default_rng(seed), CASES[name]
    points, sides = make(rng)
    points = np.vstack([points @ rng.normal(size=(3, 3)) + 100, np.full((5, 3), np.nan)])
    assert judge(points, np.append(sides, [-1] * 5)) == expected


@pytest.mark.parametrize("shape", [(0, 2), (3, 2), (40, 0), (40, 2)])
def test_rows_that_show_nothing_are_not_joined(shape):
    assert not judge(np.zeros(shape), np.arange(shape[0]) % 2)
