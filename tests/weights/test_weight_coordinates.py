"""The coordinates of SparseWeights: their density, its gradient and exact draws from it."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pymc_simplex._weights.kernels.fold import fold, variate_shapes
from pymc_simplex._weights.kernels.unfold import unfold, unfold_pullback
from pymc_simplex._weights.unfold import Unfold, UnfoldPullback

GEOMETRY = np.array([2.0, 0.8, 0.03])
PRIORS = {
    "irregular": [0.3, 0.05, 0.65],
    "at least two": [0, 0.4, 0.6],
    "at most two": [0.3, 0.7, 0],
    "never two": [0.6, 0, 0.4],
    "exactly one": [1.0, 0, 0],
}


def log(probabilities):
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def importance_sample(prior, rows=400_000):
    """Coordinates, their weights, and factors whose means integrate over the coordinates."""
    proposal = stats.t(5, loc=[-0.7, -0.7, -0.7, 0], scale=[2, 2, 2, 1])
    u = proposal.rvs((rows, 4), random_state=0)
    weights, logs = unfold(u, np.tile(log(prior), (rows, 1)), np.tile(GEOMETRY, (rows, 1)))
    return u, weights, np.exp(logs.sum(-1) - proposal.logpdf(u).sum(-1))


def mean_and_error(samples):
    return samples.mean(0), samples.std(0) / np.sqrt(len(samples))


@pytest.fixture(scope="module", params=PRIORS.values(), ids=PRIORS)
def integral(request):
    return np.array(request.param), *importance_sample(request.param)


def test_density_integrates_to_the_stated_prior(integral):
    prior, _, weights, factors = integral
    for count, probability in enumerate(prior, start=1):
        inside = factors * ((weights > 0).sum(-1) == count)
        # A flat Dirichlet on `count` components has E[sum of w^2] = 2 / (count + 1).
        values = np.column_stack([inside, inside * (weights**2).sum(-1), inside * weights[:, 0]])
        mean, error = mean_and_error(values)
        assert (abs(mean - probability * np.array([1, 2 / (count + 1), 1 / 3])) <= 4 * error).all()
        assert error[0] < 0.01


def test_drawn_coordinates_follow_the_density(integral):
    prior, u, _, factors = integral
    rng, drawn = np.random.default_rng(1), np.empty((8000, 3))
    for row, count in enumerate(rng.choice([1, 2, 3], len(drawn), p=prior)):
        weights = rng.permutation(np.r_[rng.dirichlet(np.ones(count)), np.zeros(3 - count)])
        variates = rng.standard_gamma(variate_shapes(3, GEOMETRY))
        drawn[row] = fold(weights, log(prior), GEOMETRY, variates)
        if row < 100:
            back = unfold(np.r_[drawn[row], 0], log(prior), GEOMETRY)[0]
            np.testing.assert_allclose(back, weights, rtol=1e-8, atol=0)

    def features(u):
        ordered = np.sort(u[:, :3])
        return np.column_stack([ordered, ordered**2, u[:, 0]])

    expected, error = mean_and_error(features(u) * factors[:, None])
    observed, other_error = mean_and_error(features(drawn))
    assert (abs(observed - expected) < 4 * np.hypot(error, other_error)).all()


@pytest.mark.parametrize("prior", [[0.2, 0.3, 0.1, 0.4], [0, 0.5, 0, 0.5], [0.5, 0.5, 0, 0]])
@pytest.mark.parametrize("crossing", [2, 3])
def test_density_is_continuous_where_a_coordinate_crosses_zero(prior, crossing):
    u = np.array([40.0, 39.0, 0.7 if crossing == 3 else 0, 0 if crossing == 3 else -1.3, 0.2])
    nudge = 1e-9 * np.eye(5)[crossing]
    geometry = np.array([2.0, 1e-17, 0.0])
    below, above = (unfold(x, log(prior), geometry)[1].sum() for x in (u - nudge, u + nudge))
    assert below == pytest.approx(above, abs=1e-6)


@pytest.fixture(scope="module")
def definitions():
    inputs = [pt.tensor(shape=(None, length)) for length in (7, 6, 3, 6, 2)]
    outputs = [*Unfold().definition(*inputs[:3]), *UnfoldPullback().definition(*inputs)]
    return pytensor.function(inputs, outputs, mode="FAST_COMPILE")


@given(seed=st.integers(0, 2**32), allowed=st.integers(1, 2**6 - 1))
def test_kernels_equal_their_definitions(definitions, seed, allowed):
    rng = np.random.default_rng(seed)
    prior = rng.dirichlet(np.full(6, 0.5), 5) * (allowed >> np.arange(6) & 1)
    geometry = np.column_stack([rng.uniform(0.1, 5, (5, 2)), rng.uniform(0, 0.1, 5)])
    inputs = [rng.normal(0, 2, (5, 7)), log(prior), geometry]
    seeds = [rng.normal(size=(5, 6)), rng.normal(size=(5, 2))]
    results = [*unfold(*inputs), *unfold_pullback(*inputs, *seeds)]
    with np.errstate(all="ignore"):
        expected = definitions(*inputs, *seeds)
    for result, reference in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, reference, rtol=1e-8, atol=1e-8)
    counts = (results[0] > 0).sum(-1)
    assert (prior[np.arange(5), counts - 1] > 0).all()


def test_many_coordinates_are_ranked():
    u = np.random.default_rng(0).normal(size=501)
    weights, _ = unfold(u, log(np.eye(500)[99]), GEOMETRY)
    assert set(weights.nonzero()[0]) == set(np.argsort(u[:500])[-100:])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_row_is_nan_and_spoils_no_other(bad):
    u = np.array([[1.0, bad, 0, 0], [1.0, -1, -1, 0], [1.0, 0, 0, 0]])
    log_prior = log([[0.2, 0.3, 0.5], [0.2, 0.3, 0.5], [0, 0, 0]])
    weights, logs = unfold(u, log_prior, np.tile(GEOMETRY, (3, 1)))
    assert np.isnan(weights[[0, 2]]).all()
    assert np.isnan(logs[[0, 2]]).all()
    assert weights[1].tolist() == [1, 0, 0]


def test_shapes_that_disagree_are_refused():
    with pytest.raises(ValueError, match="one more coordinate"):
        unfold(np.zeros(3), np.zeros(3), GEOMETRY)
