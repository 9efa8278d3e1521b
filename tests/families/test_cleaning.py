"""Which cells are outlying, and which rows are copies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pymc_simplex._families.cleaning import find_copies, find_limits, without_outliers

X = np.random.default_rng(0).normal(size=(100, 2))


def test_fitted_and_new_rows_are_cleaned_alike():
    typos = X.copy()
    typos[[0, 70], 1] = 999, 1099
    limits = find_limits(typos)
    assert_array_equal(without_outliers(typos, limits), np.where(typos > 900, np.nan, typos))
    new = np.array([[0, 500], [0, 5]])
    assert_array_equal(without_outliers(new, limits), [[0, np.nan], [0, 5]])


def test_three_distant_values_are_a_group():
    assert np.isinf(find_limits(np.vstack([X, X[:3] + 1000]))).all()


@given(st.lists(st.integers(0, 99), min_size=5, max_size=300))
def test_the_later_copies_of_measurements_are_found(copied):
    rows = np.vstack([X, X[copied]])
    rows[rows > 2] = np.nan
    assert_array_equal(find_copies(rows), np.arange(len(rows)) >= len(X))


@pytest.mark.parametrize("means", [[0.05, 20], [0.5, 3], [4, 4]], ids=str)
@pytest.mark.parametrize("columns", [1, 3, 10])
def test_counts_that_recur_by_chance_are_no_copies(means, columns):
    rates = np.resize(means, 2000)[:, None]
    assert not find_copies(np.random.default_rng(0).poisson(rates, (2000, columns)) * 1.0).any()
