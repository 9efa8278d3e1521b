"""The two kinds of weight that `fit` takes."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pymc_simplex as ps
from pymc_simplex._estimator.weights import read_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ESTIMATORS = [ps.BayesianClustering, ps.SparseGaussianMixture]
GROUPS = np.repeat([0, 1, 2], [150, 100, 50])
_rng = np.random.default_rng(0)
HEIGHT = pd.DataFrame({"height": _rng.normal(10 * GROUPS)})
ANSWERS = pd.DataFrame(_rng.random((300, 6)) < np.where(GROUPS, 0.85, 0.15)[:, None])
WIDE = pd.DataFrame(_rng.choice(list("abcd"), (300, 20)))
PATTERNS = pd.DataFrame(itertools.product([False, True], repeat=4))


def quick(estimator=ps.BayesianClustering):
    return estimator(n_draws=50, max_rounds=1, random_state=0)


@pytest.mark.parametrize("frame", [HEIGHT, ANSWERS])
def test_frequencies_are_repeated_rows(frame):
    weights = np.random.default_rng(0).integers(4, size=300)
    weighted = quick().fit(frame, sample_weight=weights, weight_type="frequency")
    repeated = quick().fit(frame.iloc[np.arange(300).repeat(weights)])
    assert_allclose(weighted.predict_proba(frame), repeated.predict_proba(frame))
    assert_array_equal(weighted.idata_.constant_data["sample_weight"], weights)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("unit", [1, 0.37, 1e-4, 1e7])
def test_weights_set_the_shares_of_the_clusters(estimator, unit):
    model = quick(estimator).fit(HEIGHT, sample_weight=unit * np.array([1, 2, 10])[GROUPS])
    assert_array_equal(model.predict_proba(HEIGHT).argmax(axis=1), 2 - GROUPS)
    assert_allclose(model.weights_, np.array([500, 200, 150]) / 850, atol=0.03)


def test_survey_weights_never_reach_the_chains():
    weights = np.random.default_rng(0).lognormal(0, 1, 300)
    plain, weighted = quick().fit(ANSWERS), quick().fit(ANSWERS, sample_weight=weights)
    assert weighted.idata_.posterior.equals(plain.idata_.posterior)
    table = ps.cluster_table(pickle.loads(pickle.dumps(weighted)).idata_)
    assert_allclose(table["weight"].sel(stat="mean"), weighted.weights_)
    assert_allclose(
        table["size"].sum("cluster"), ps.cluster_table(plain.idata_)["size"].sum("cluster")
    )


def test_a_survey_weight_of_zero_leaves_the_row_out():
    model = quick().fit(HEIGHT, sample_weight=2.5 * (GROUPS < 2))
    assert model.idata_.posterior.equals(quick().fit(HEIGHT[GROUPS < 2]).idata_.posterior)
    assert_allclose(model.weights_, [0.6, 0.4], atol=0.02)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_histogram(estimator):
    bins = np.arange(-4, 12, 0.25)[:, None]
    counts = 40 * np.exp(-(bins[:, 0] ** 2) / 2) + 20 * np.exp(-((bins[:, 0] - 8) ** 2) / 2)
    model = quick(estimator).fit(bins, sample_weight=counts.round())
    assert_allclose(model.weights_, [2 / 3, 1 / 3], atol=0.02)


@pytest.mark.parametrize(
    ("frame", "weights", "given", "stored"),
    [
        (PATTERNS, 40 + np.arange(16), None, "sample_weight"),
        (WIDE, np.resize([1, 1, 2, 3, 9], 300), None, "sample_weight"),
        (ANSWERS, np.resize([0, 0, 1, 1, 1, 2, 3], 300), None, "sample_weight"),
        (ANSWERS, np.full(300, 50), "frequency", "sample_weight"),
        (PATTERNS, 40 + np.arange(16), "survey", "survey_weight"),
        (PATTERNS, 40.5 + np.arange(16), None, "survey_weight"),
        (ANSWERS, np.full(300, 50), None, "survey_weight"),
        (HEIGHT, 1000 + np.arange(300), None, "survey_weight"),
    ],
)
def test_plain_cases_need_no_question(frame, weights, given, stored):
    repeats, variables = read_weights(weights, given, frame)
    assert list(variables) == [stored]
    assert_array_equal(repeats, weights if stored == "sample_weight" else 1)


@pytest.mark.parametrize("frame", [ANSWERS, WIDE])
@pytest.mark.parametrize(
    "weights",
    [
        np.resize([1, 2, 3, 4, 5], 300),
        1000 + np.arange(300),
        np.resize([1, 1, 1, 10, 10], 300),
        np.resize([1, 1, 2, 2, 2, 3], 300),
        np.r_[0, np.resize([1, 4, 12], 299)],
    ],
)
def test_other_whole_numbers_are_asked_about_and_add_no_evidence(frame, weights):
    with pytest.warns(UserWarning, match="survey weights, or frequencies"):
        repeats, _ = read_weights(weights, None, frame)
    assert_array_equal(repeats, weights > 0)


def test_whole_numbers_that_run_from_zero_are_asked_about_and_repeat_the_rows():
    weights = np.resize([0, 1, 2, 2, 3], 300)
    with pytest.warns(UserWarning, match="taken for frequencies"):
        assert_array_equal(read_weights(weights, None, ANSWERS)[0], weights)


def test_a_series_of_weights_is_matched_by_its_index():
    frame = HEIGHT.set_axis([f"p{i}" for i in range(300)])
    weights = pd.Series(0.5 + GROUPS, frame.index)
    model = quick().fit(frame, sample_weight=weights.sort_index())
    assert_array_equal(model.idata_.constant_data["survey_weight"], weights)
    with pytest.raises(ValueError, match="on their index or in their order"):
        quick().fit(frame, sample_weight=weights.rename(str.upper))


@pytest.mark.parametrize(
    ("weights", "given", "message"),
    [
        (10_000, "frequency", r"stand for 3,000,000 rows.*survey weights"),
        (1.5, "frequency", "frequencies must be whole numbers"),
        (2, "population", "weight_type must be 'survey' or 'frequency', got 'population'"),
        (np.nan, None, "must be finite and not negative"),
    ],
)
def test_bad_weights_are_refused(weights, given, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(ANSWERS, sample_weight=weights, weight_type=given)
