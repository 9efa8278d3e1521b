"""Short runs of the checks that `benchmarks/gaussian_exactness.py` runs at length."""

import numpy as np
import pytest

from benchmarks.gaussian_checks import (
    COUNT_PRIOR,
    SCHEDULES,
    calibration_scores,
    enumeration_scores,
    geweke_scores,
    worst,
)

TYPES = ["full", "tied", "diag", "spherical"]
# An exact sampler passes the roughly 500 z-scores of this file 99 times in 100.
LIMIT = 4.7


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("covariance_type", TYPES)
def test_matches_the_sum_over_all_partitions(covariance_type, schedule):
    assert worst(enumeration_scores(covariance_type, schedule, 20_000, seed=0)) < LIMIT


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("covariance_type", TYPES)
def test_keeps_the_joint_distribution(covariance_type, schedule):
    assert worst(geweke_scores(covariance_type, schedule, 1000, seed=0)) < LIMIT


@pytest.mark.parametrize("covariance_type", TYPES)
def test_keeps_the_joint_distribution_when_the_rate_rests_on_its_floor(covariance_type):
    assert worst(geweke_scores(covariance_type, "all moves", 1000, seed=0, floor=3.0)) < LIMIT


@pytest.mark.parametrize("covariance_type", TYPES)
def test_the_count_is_calibrated(covariance_type):
    assert worst(calibration_scores(covariance_type, "all moves", 300, seed=0)) < LIMIT


# The kernels add these tables to their ratios, so a term can be cancelled without compiling again.
def drop_choice_of_pair(chain):
    chain.count_prior.log_split_odds[:] += np.log(np.arange(len(COUNT_PRIOR)) + 2)


def drop_normaliser_of_weights(chain):
    chain.count_prior.log_birth_odds[:] -= np.log(np.arange(len(COUNT_PRIOR)) + 1)


@pytest.mark.parametrize(
    ("schedule", "fault"), [("splits", drop_choice_of_pair), ("births", drop_normaliser_of_weights)]
)
def test_the_checks_catch_a_dropped_term(schedule, fault):
    assert worst(enumeration_scores("full", schedule, 20_000, seed=0, sabotage=fault)) > LIMIT
    assert worst(geweke_scores("full", schedule, 1000, seed=0, sabotage=fault)) > LIMIT
    assert worst(calibration_scores("full", schedule, 300, seed=0, sabotage=fault)) > LIMIT
