"""The sampler on data that tempt a Gaussian mixture to collapse, and on data of unusual size."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pymc_simplex._families.gaussian.chain import Chain, default_schedule
from pymc_simplex._families.gaussian.table import read_table

from pymc_simplex._families.gaussian.prior import scale_prior

RNG = np.random.default_rng(0)
BLOB = RNG.normal(size=(200, 2))
TWO = BLOB + 8 * (np.arange(200) % 2)[:, None]


def start(data, covariance_type="full", log_prior=-0.7 * np.arange(15), seed=0):  # noqa: B008
    table, rng = read_table(data), np.random.default_rng(seed)
    prior = scale_prior(table, covariance_type, "malsiner-walli")
    chain = Chain(prior, table.values, len(log_prior))
    chain.set_count_prior(log_prior)
    chain.disperse(rng)
    return chain, rng, default_schedule(*table.values.shape)


def usual_number_of_clusters(chain, rng, schedule):
    filled = []
    for _ in range(150):
        chain.advance(rng, schedule)
        filled.append(chain.filled)
    return np.bincount(filled[50:]).argmax()


AWKWARD = {
    "rounded to one deviation": (BLOB.round(), 1),
    "many whole numbers": ((2 * RNG.normal(size=10_000)).round(), 1),
    "two rounded clusters": (TWO.round(), 2),
    "a few duplicate rows": (BLOB[[*range(200), *[0] * 7]], 1),
    "a heap in one dimension": (BLOB[[*range(200), *[0] * 7], 0], 1),
    "zeros in one column": (BLOB * np.column_stack([np.arange(200) >= 40, np.ones(200)]), 1),
    "a coin toss as a column": (np.column_stack([TWO, RNG.integers(2, size=200)]), 2),
    "a column constant in each cluster": (np.column_stack([TWO, np.arange(200) % 2]), 2),
    "a rounded sum as a column": (np.column_stack([TWO, TWO.sum(1)]).round(3), 2),
    "no complete row": (np.where(np.arange(200)[:, None] // 100 == [0, 1], np.nan, BLOB), 1),
    "a third of the cells missing": (np.where(RNG.random((200, 2)) < 1 / 3, np.nan, TWO), 2),
    "far from the origin": (TWO + 1e9, 2),
    "a wild outlier": (np.vstack([TWO, [1e6, 1e6]]), 3),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_finds_the_clusters_and_no_spike(name):
    data, clusters = AWKWARD[name]
    assert usual_number_of_clusters(*start(data)) == clusters


def test_diagonal_covariances_take_more_features_than_rows():
    data = np.random.default_rng(0).normal(size=(30, 50)) + 4 * (np.arange(30) % 2)[:, None]
    assert usual_number_of_clusters(*start(data, "diag")) == 2


@pytest.mark.parametrize(("size", "features"), [(1000, 20), (20_000, 3)])
@pytest.mark.parametrize("seed", range(2))
def test_finds_five_planted_clusters(size, features, seed):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(size, features)) + 9 * np.eye(5, features)[np.arange(size) % 5]
    data[np.arange(size) % 5 == 4] -= 6
    assert usual_number_of_clusters(*start(data, seed=seed)) == 5


def test_starts_are_dispersed_over_the_possible_counts():
    log_prior = np.array([0, -np.inf, -5, -9])
    assert {start(TWO, log_prior=log_prior, seed=seed)[0].count for seed in range(30)} == {1, 3, 4}


@given(
    arrays(
        float,
        array_shapes(min_dims=1, max_dims=2, max_side=7),
        elements=st.sampled_from([0.0, 1.0, 2.0, np.nan]) | st.floats(-1e6, 1e6),
        fill=st.nothing(),
    ),
    st.sampled_from(["full", "tied", "diag", "spherical"]),
    st.lists(st.booleans(), min_size=1, max_size=5).filter(any),
)
def test_any_small_table_gives_an_error_or_a_valid_state(data, covariance_type, possible):
    try:
        chain, rng, schedule = start(data, covariance_type, np.where(possible, 0, -np.inf))
    except ValueError as error:
        assert "column" in str(error) or "rows" in str(error)  # noqa: PT017
        reject()
    for _ in range(5):
        chain.advance(rng, schedule._replace(visits=10))
        assert possible[chain.count - 1]
        assert 1 <= chain.filled <= chain.count == np.count_nonzero(chain.weights)
        assert chain.weights.sum() == pytest.approx(1)
        assert np.isfinite(chain.means).all()
        assert np.isfinite(chain.factors).all()
