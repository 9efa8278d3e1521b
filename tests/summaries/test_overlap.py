"""The overlap of two groups, and the tree that it prunes, against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.cluster.hierarchy import cut_tree, ward
from sklearn.metrics import adjusted_rand_score

from pymc_simplex._summaries.grouping.cut import _adjusted_rand
from pymc_simplex._summaries.grouping.moments import Moments
from pymc_simplex._summaries.grouping.overlap import overlap
from pymc_simplex._summaries.grouping.tree import grow_tree

SIDES = np.eye(2, dtype=bool)


def moments(means, covariances, probabilities=((), ()), size=1e9):
    means, answers = np.array(means, float), size * np.array(probabilities, float)
    count, starts = len(means), np.arange(0, answers.shape[1] + 1, 2)
    sizes, known = np.full(count, size), np.full(means.shape, size)
    return Moments(sizes, known, means, np.array(covariances), answers, starts, np.eye(count))


@given(st.floats(2.6, 8), st.floats(-0.9, 0.9))
def test_the_gap_between_two_equal_normals(distance, correlation):
    covariance = np.array([[1, correlation], [correlation, 1]])
    step = np.linalg.cholesky(covariance) @ [0.6, 0.8] * distance
    expected = 2 * np.sqrt(3) * stats.norm.pdf(distance / 2) * np.hypot(1, distance / 2)
    assert_allclose(overlap(moments([[0, 0], step], [covariance] * 2), SIDES), expected, 1e-6)


def test_spreads_and_categories_tell_groups_apart_without_a_gap():
    assert_allclose(overlap(moments([[0], [0]], [[[1.0]], [[49.0]]]), SIDES), (7 / 25) ** 0.25)
    answers = [[0.2, 0.8] * 3, [0.8, 0.2] * 3]
    assert_allclose(overlap(moments([[0], [0]], [[[1.0]]] * 2, answers), SIDES), 0.8**6, 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_tree_of_distinct_components_is_wards(seed):
    means = np.random.default_rng(seed).normal(size=(9, 3))
    tree = grow_tree(moments(means, [1e-4 * np.eye(3)] * 9, [()] * 9), 0.75)
    assert tree.n_distinct == 9
    for count in range(1, 10):
        assert adjusted_rand_score(tree.cut(count), cut_tree(ward(means), count)[:, 0]) == 1


def test_the_weighted_rand_index_is_that_of_many_repeats():
    rng = np.random.default_rng(0)
    first, repeats = rng.integers(3, size=50), rng.integers(1000, 5000, 50)
    second = np.where(rng.random(50) < 0.3, 3, first)
    expected = adjusted_rand_score(first.repeat(repeats), second.repeat(repeats))
    assert_allclose(_adjusted_rand(first, second, repeats), expected, atol=1e-4)
