"""The start and the steps of the warps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pymc_simplex._families.table.warp_walk import most_normal_warp, plan_walk

LIMITS = np.outer([-20.0, 20.0], np.ones(2))
UNCUT = [np.empty(0)] * 2


def test_the_walk_starts_on_the_ridge_and_runs_along_it():
    rng = np.random.default_rng(0)
    radius = np.exp(rng.normal(0, 0.3, 500))
    sizes = np.column_stack([radius, radius**2 * np.exp(rng.normal(0, 0.003, 500))])
    shares = (sizes - sizes.min(axis=0)) / np.ptp(sizes, axis=0)
    logarithms = np.log(sizes.max(axis=0) / sizes.min(axis=0))
    start, directions = plan_walk(shares, np.zeros(2), UNCUT, LIMITS, np.zeros(2))
    assert np.linalg.norm(np.linalg.solve(directions.T, start - logarithms)) < 4
    spreads = np.linalg.svd(directions, compute_uv=False)
    assert spreads[0] > 10 * spreads[1]


def test_too_few_complete_rows_leave_the_warps_where_they_are():
    shares = np.random.default_rng(0).random((100, 2))
    shares[5:50, 0] = shares[50:, 1] = np.nan
    start, directions = plan_walk(shares, np.array([1.0, 2.0]), UNCUT, LIMITS, np.zeros(2))
    assert_array_equal(start, [1, 2])
    assert_allclose(directions, np.diag(np.diag(directions)))
    assert (np.diag(directions) > 0).all()


@pytest.mark.parametrize("means", [(0, 0, 10), (0, 10, 20), (0, 10, 10, 40)], ids=str)
def test_groups_are_not_taken_for_skewness(means):
    rng, centres = np.random.default_rng(0), np.resize(means, 900)
    table = np.column_stack([rng.normal(centres), rng.lognormal(0, 0.7, 900)])
    shares = (table - table.min(axis=0)) / np.ptp(table, axis=0)
    warps, cuts = zip(*(most_normal_warp(np.sort(t), 0, -8, 8) for t in shares.T), strict=True)
    assert_array_equal(np.unique(means)[cuts[0].searchsorted(shares[:, 0])], centres)
    assert len(cuts[1]) == 0
    start, _ = plan_walk(shares, np.array(warps), cuts, LIMITS, np.zeros(2))
    logarithm = np.log(table[:, 1].max() / table[:, 1].min())
    assert start == pytest.approx([0, logarithm], abs=1)
