"""The sampler on data that tempt a Gaussian mixture to collapse, and on data of unusual size."""

import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pymc_simplex._families.gaussian.scaling import scale_prior
from pymc_simplex._sampler.engine.chain import Chain
from pymc_simplex._tables.numbers import read_numbers

PRIORS, GEOMETRIC = ["malsiner-walli", "adaptive"], -0.7 * np.arange(15)
RNG = np.random.default_rng(0)
BLOB = RNG.normal(size=(200, 2))
TWO = BLOB + 8 * (np.arange(200) % 2)[:, None]


def start(data, covariance_type="full", log_prior=GEOMETRIC, seed=0, prior="malsiner-walli"):
    table, rng = read_numbers(data), np.random.default_rng(seed)
    prior = scale_prior(table, covariance_type, prior)
    chain = Chain(prior, table.values, len(log_prior))
    chain.set_count_prior(log_prior)
    chain.disperse(rng)
    return chain, rng, prior.schedule(len(table.values))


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
    "a spike in one dimension": (BLOB[[*range(200), *[0] * 7], 0], 1),
    "zeros in one column": (BLOB * np.column_stack([np.arange(200) >= 40, np.ones(200)]), 1),
    "a coin toss as a column": (np.column_stack([TWO, RNG.integers(2, size=200)]), 2),
    "a column constant in each cluster": (np.column_stack([TWO, np.arange(200) % 2]), 2),
    "a rounded sum as a column": (np.column_stack([TWO, TWO.sum(1)]).round(3), 2),
    "no complete row": (np.where(np.arange(200)[:, None] // 100 == [0, 1], np.nan, BLOB), 1),
    "a third of the cells missing": (np.where(RNG.random((200, 2)) < 1 / 3, np.nan, TWO), 2),
    "far from the origin": (TWO + 1e9, 2),
    "a distant row": (np.vstack([TWO, [1e6, 1e6]]), 3),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_finds_the_clusters_and_no_spike(name):
    data, clusters = AWKWARD[name]
    assert usual_number_of_clusters(*start(data)) == clusters


@pytest.mark.parametrize("name", AWKWARD)
def test_the_default_prior_does_so_too_or_points_to_a_better_family(name):
    data, clusters = AWKWARD[name]
    if name in ("a coin toss as a column", "a column constant in each cluster"):
        with pytest.raises(ValueError, match=r"column 2 has only two values.*TableComponents"):
            start(data, prior="adaptive")
    else:
        assert usual_number_of_clusters(*start(data, prior="adaptive")) == clusters


@pytest.mark.parametrize("prior", PRIORS)
def test_diagonal_covariances_take_more_features_than_rows(prior):
    data = np.random.default_rng(0).normal(size=(30, 50)) + 4 * (np.arange(30) % 2)[:, None]
    assert usual_number_of_clusters(*start(data, "diag", prior=prior)) == 2


@pytest.mark.parametrize(("size", "features"), [(1000, 20), (20_000, 3)])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("prior", PRIORS)
def test_finds_five_planted_clusters(size, features, seed, prior):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(size, features)) + 9 * np.eye(5, features)[np.arange(size) % 5]
    data[np.arange(size) % 5 == 4] -= 6
    assert usual_number_of_clusters(*start(data, seed=seed, prior=prior)) == 5


def test_starts_are_dispersed_over_the_larger_possible_counts():
    log_prior = np.array([0, -1, -np.inf, -5, -9, -9])
    counts = {start(TWO, log_prior=log_prior, seed=seed)[0].count for seed in range(30)}
    assert counts == {2, 4, 5, 6}


@given(
    arrays(
        float,
        array_shapes(min_dims=1, max_dims=2, max_side=7),
        elements=st.sampled_from([0.0, 1.0, 2.0, np.nan]) | st.floats(-1e6, 1e6),
        fill=st.nothing(),
    ),
    st.sampled_from(["full", "tied", "diag", "spherical"]),
    st.lists(st.booleans(), min_size=1, max_size=5).filter(any),
    st.sampled_from(PRIORS),
)
def test_any_small_table_gives_an_error_or_a_valid_state(data, covariance_type, possible, prior):
    log_prior = np.where(possible, 0, -np.inf)
    try:
        chain, rng, schedule = start(data, covariance_type, log_prior, prior=prior)
    except ValueError as error:
        assert "column" in str(error) or "rows" in str(error)  # noqa: PT017
        reject()
    for _ in range(5):
        chain.advance(rng, schedule)
        assert possible[chain.count - 1]
        assert 1 <= chain.filled <= chain.count == np.count_nonzero(chain.weights)
        assert chain.weights.sum() == pytest.approx(1)
        assert all(np.isfinite(x).all() for x in chain.prior.to_variables(chain.arrays).values())
