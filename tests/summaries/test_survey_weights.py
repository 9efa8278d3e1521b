"""Survey weights, which change whom the summaries describe."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import pymc_simplex as ps
from tests.summaries.overlapping import (
    CENTRES,
    SHARES,
    assert_within_error,
    known_fit,
    mean_and_sd,
    sample,
)

ONE_SD = 1 - 2 * stats.norm.cdf(-1)
CLASSES, POINTS = sample(4000, np.random.default_rng(0))
Y = np.random.default_rng(1).normal(CLASSES)
NOISE = np.random.default_rng(2).lognormal(0, 0.5, 4000)


def half_width(stats):
    return (stats.sel(stat="upper") - stats.sel(stat="lower")).values / 2


@pytest.mark.parametrize(
    ("by_class", "by_answer"), [([1, 1, 1], 0), ([1, 2, 6], 0), ([1, 1, 1], 0.4), ([6, 1, 2], 0.4)]
)
def test_weights_that_follow_the_classes_or_the_answers(by_class, by_answer):
    weights = NOISE * np.array(by_class)[CLASSES] * np.exp(by_answer * POINTS[:, 0])
    table = ps.cluster_table(known_fit(POINTS), extra=Y, survey_weight=weights, prob=ONE_SD)
    # Weighting a normal by exp(b x) moves its mean by b, and multiplies its mass by exp(b mean).
    masses = SHARES * by_class * np.exp(by_answer * CENTRES[:, 0])
    locations = np.c_[CENTRES[:, 0] + by_answer, CENTRES[:, 1], range(3)]
    for name, truth, widest in (
        ("weight", masses / masses.sum(), 0.02),
        ("location", locations, 0.1),
    ):
        assert (abs(table[name].sel(stat="mean") - truth) < 4 * half_width(table[name])).all()
        assert half_width(table[name]).max() < widest


def test_weights_by_bands_of_an_answer_are_not_put_down_to_the_classes():
    shares = ps.cluster_weights(known_fit(POINTS), survey_weight=1 + 3 * (POINTS[:, 0] > 1.5))
    masses = SHARES * (1 + 3 * stats.norm.sf(1.5, CENTRES[:, 0]))
    assert_within_error(shares, masses / masses.sum())


def test_intervals_widen_with_the_design_effect():
    classes = np.repeat([0, 1], [300, 200])
    idata, weights = (
        known_fit(50.0 * classes, [[0], [50]], [0.6, 0.4]),
        np.resize([1, 1, 1, 9], 500),
    )
    shares = ps.cluster_weights(idata, survey_weight=weights)
    effective = weights.sum() ** 2 / (weights**2).sum()
    assert_within_error(shares, [0.6, 0.4])
    assert_allclose(mean_and_sd(shares)[1], np.sqrt(0.24 / effective), rtol=4 / np.sqrt(800))

    y, own = Y[:500], classes == 0
    mean, sd = mean_and_sd(ps.cluster_outcomes(idata, y, survey_weight=weights).posterior["mean"])
    assert_allclose(mean[0], np.average(y[own], weights=weights[own]))
    linearised = np.linalg.norm(weights[own] * (y[own] - mean[0])) / weights[own].sum()
    assert_allclose(sd[0], linearised, rtol=4 / np.sqrt(2000))


def test_the_regression_is_that_of_the_population():
    is_young = np.random.default_rng(3).random(4000) < 0.5
    weights = np.where(is_young & (CLASSES == 1), 3, 1)
    classes_apart = known_fit(20 * CENTRES[CLASSES], 20 * CENTRES)
    result = ps.cluster_regression(classes_apart, is_young, survey_weight=weights)
    assert_within_error(result.posterior["slope"], [[0], [np.log(3)], [0]])


@pytest.mark.parametrize("summary", [ps.cluster_table, ps.column_importance, ps.cluster_weights])
def test_neither_the_scale_nor_the_order_of_the_weights_matters(summary):
    frame = pd.DataFrame(POINTS[:200], index=np.arange(200) + 7)
    weights, idata = pd.Series(NOISE[:200], frame.index), known_fit(frame)
    xr.testing.assert_allclose(
        summary(idata, survey_weight=1e9 * weights[::-1]), summary(idata, survey_weight=weights)
    )


def test_bad_weights_are_refused():
    with pytest.raises(ValueError, match="survey_weight must be finite and not negative"):
        ps.cluster_table(known_fit(POINTS), survey_weight=-NOISE)
    with pytest.raises(ValueError, match="survey_weight must have a row for each of the 4000"):
        ps.cluster_table(known_fit(POINTS), survey_weight=NOISE[1:])
