import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pymc_simplex as ps
from pymc_simplex._summaries.partition import least_loss
from tests.summaries.trees import shares


def expected_vi(labels, assignments):
    def entropy(codes):
        return stats.entropy(np.bincount(codes), base=2)

    return np.mean(
        [2 * entropy(10 * labels + z) - entropy(labels) - entropy(z) for z in assignments]
    )


def partitions(size):
    found = [[0]]
    for _ in range(size - 1):
        found = [[*labels, block] for labels in found for block in range(max(labels) + 2)]
    return np.array(found)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_best_of_all_partitions(seed):
    rng = np.random.default_rng(seed)
    assignments = np.where(
        rng.random((8, 6)) < 0.6, [0, 0, 1, 1, 2, 2], rng.integers(3, size=(8, 6))
    )
    loss, _, _ = least_loss(assignments, list(assignments))
    assert_allclose(loss, min(expected_vi(labels, assignments) for labels in partitions(6)))


@given(arrays(int, st.tuples(st.integers(1, 5), st.integers(1, 12)), elements=st.integers(0, 3)))
def test_the_loss_is_that_of_the_result_and_no_worse_than_the_start(assignments):
    loss, labels, _ = least_loss(assignments, [assignments[0]])
    assert_allclose(loss, expected_vi(labels, assignments), atol=1e-12)
    assert loss <= expected_vi(assignments[0], assignments) + 1e-12


@pytest.mark.parametrize("noise", [0.05, 0.3, 0.6])
def test_no_move_of_one_row_improves_the_result(noise):
    rng = np.random.default_rng(0)
    classes = np.repeat(np.arange(3), [18, 9, 3])
    assignments = np.where(rng.random((6, 30)) < noise, rng.integers(4, size=(6, 30)), classes)
    loss, labels, _ = least_loss(assignments, [assignments[0]])
    for row, block in np.ndindex(30, 4):
        assert (
            loss <= expected_vi(np.where(np.arange(30) == row, block, labels), assignments) + 1e-7
        )


def test_blocks_are_numbered_as_the_clusters_and_borderline_rows_are_uncertain(fit):
    result = ps.point_partition(fit.idata, model=fit.model)
    belonging = shares(fit.joint).mean(axis=0)
    clear = belonging.max(axis=1) > 0.7
    assert_array_equal(result["label"][clear], belonging.argmax(axis=1)[clear])
    elsewhere = 1 - belonging[np.arange(120), result["label"]]
    spare = belonging[:, 3]
    assert (abs(result["uncertainty"] - elsewhere) <= spare + 4 * 0.5 / np.sqrt(200)).all()
    assert result["uncertainty"].max() > 0.3
