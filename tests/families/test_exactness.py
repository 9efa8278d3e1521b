"""Every family's sampler goes through the same checks, and the checks catch planted faults."""

from dataclasses import replace

import numpy as np
import pytest

from tests.families.checks import (
    CAP,
    SCHEDULES,
    calibration_scores,
    enumeration_scores,
    geweke_scores,
    worst,
)
from tests.families.gaussian.reference import GaussianReference, adaptive_prior, fixed_prior
from tests.families.table.reference import TableReference, table_prior

TYPES = ["full", "tied", "diag", "spherical"]
# An exact sampler passes the roughly 1,200 z-scores of this file 99 times in 100.
LIMIT = 4.8

MODELS = {
    **{name: GaussianReference(fixed_prior(3, name, floor=0.02)) for name in TYPES},
    **{f"adaptive {name}": GaussianReference(adaptive_prior(5, name)) for name in TYPES},
    "mixed table": TableReference(table_prior("length", "colour", "debt", "smokes", "angle")),
    "rounded table": TableReference(table_prior("age", "visits")),
    "discrete table": TableReference(table_prior("colour", "pet", "smokes")),
}


def few_rows(name):
    """Return a model whose evidence is known, and six rows. With two columns, a cell is missing."""
    if name == "discrete table":
        colours, pets = [0, 0, 2, 2, np.nan, 1], [0, 0, 3, 3, 2, np.nan]
        return MODELS[name], np.column_stack([colours, pets, [1, 1, 2, 2, 1, 2]])
    size = 1 if name in ("full", "tied") else 2
    prior = fixed_prior(size, name, floor=0.005, sharpness=100.0)
    rows = np.array([[-0.45, -0.38, -0.1, 0.05, 0.3, 0.42], [0.2, 0.1, -0.3, 0.0, 0.35, np.nan]])
    return GaussianReference(prior), prior.centre + prior.scale * rows[:size].T


def assert_small(scores):
    assert {name: z for name, z in scores.items() if not abs(z) < LIMIT} == {}


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("name", [*TYPES, "discrete table"])
def test_matches_the_sum_over_all_partitions(name, schedule):
    assert_small(enumeration_scores(*few_rows(name), schedule, 20_000, seed=0))


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_matches_that_sum_when_the_prior_favours_even_weights(schedule):
    model = few_rows("discrete table")
    assert_small(enumeration_scores(*model, schedule, 20_000, seed=0, concentration=4))


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_keeps_the_joint_distribution(name):
    assert_small(geweke_scores(MODELS[name], "all moves", 700, seed=0))


@pytest.mark.slow
@pytest.mark.parametrize("schedule", ["births", "splits"])
@pytest.mark.parametrize("name", [*TYPES, "adaptive full", "adaptive diag", "mixed table"])
def test_each_kind_of_jump_keeps_the_joint_distribution(name, schedule):
    assert_small(geweke_scores(MODELS[name], schedule, 1000, seed=0))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adaptive full", "adaptive diag", "mixed table"])
def test_keeps_the_joint_distribution_when_the_rows_fill_several_vectors(name):
    assert_small(geweke_scores(MODELS[name], "all moves", 400, seed=0, size_factor=7))


@pytest.mark.slow
@pytest.mark.parametrize("name", TYPES)
def test_keeps_the_joint_distribution_when_the_rate_rests_on_its_floor(name):
    reference = GaussianReference(fixed_prior(3, name, floor=3.0))
    assert_small(geweke_scores(reference, "all moves", 1000, seed=0))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*TYPES, "adaptive full", "adaptive diag", "mixed table"])
def test_the_count_is_calibrated(name):
    assert_small(calibration_scores(MODELS[name], "all moves", 200, seed=0))


# The kernels add these tables to their ratios, so a term can be cancelled without compiling again.
def drop_choice_of_pair(chain):
    chain.count_prior.log_split_odds[:] += np.log(np.arange(CAP) + 2)


def drop_normaliser_of_weights(chain):
    chain.count_prior.log_birth_odds[:] -= np.log(np.arange(CAP) + 1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "replicates"), [("full", 1000), ("discrete table", 300)])
@pytest.mark.parametrize(
    ("schedule", "fault"), [("splits", drop_choice_of_pair), ("births", drop_normaliser_of_weights)]
)
def test_the_checks_catch_a_dropped_term(name, replicates, schedule, fault):
    assert worst(enumeration_scores(*few_rows(name), schedule, 5000, 0, fault)) > LIMIT
    assert worst(geweke_scores(MODELS[name], schedule, replicates, 0, fault)) > LIMIT
    assert worst(calibration_scores(MODELS[name], schedule, 200, 0, fault)) > LIMIT


@pytest.mark.slow
def test_the_checks_catch_a_wrong_prior_for_each_shared_parameter():
    # A walk in log(dof) that forgot its Jacobian would err by about this much.
    table = replace(MODELS["mixed table"], dof_prior=(3, 0.1))
    table = replace(table, warp_spread=1.5, stray_shape=1.0)
    scores = geweke_scores(table, "all moves", 500, seed=0)
    assert min(abs(scores[x]) for x in ("log dof", "bend", "log stray")) > LIMIT
    gaussian = replace(MODELS["adaptive full"], pooling_spread=1.0, sharpness_prior=(1.5, 0.0025))
    scores = geweke_scores(gaussian, "all moves", 500, seed=0)
    assert min(abs(scores[x]) for x in ("squared log pooling", "log sharpness")) > LIMIT
