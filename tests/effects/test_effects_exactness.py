"""The sampler of random effects keeps the joint distribution, and the check catches faults."""

from dataclasses import replace

import arviz as az
import numpy as np
import pymc as pm
import pytest

import pymc_simplex as ps
from pymc_simplex._effects.distribution import effects_prior
from pymc_simplex._effects.groups import Curvature, Groups
from pymc_simplex._effects.population import Population
from pymc_simplex._effects.sampler import Sampler
from pymc_simplex._effects.splits import split_or_merge
from tests.effects import reference
from tests.effects.reference import CAP, COUNT_PRIOR, SIZE

# An exact sampler passes the hundred z-scores of this file 999 times in 1,000.
LIMIT = 4.5
N_GROUPS = 5
PRIOR = effects_prior(np.ones(SIZE), CAP)
MOVES = {
    "all": lambda rng, s: s.sweep(rng),
    "segments": lambda rng, s: s.groups.change_segments(rng, s.population.segments()),
    "vectors": lambda rng, s: s.groups.move_vectors(rng, s.population.segments()),
    "shared": lambda rng, s: s.groups.move_shared(rng, s.population.segments()),
    "splits": lambda rng, s: [split_or_merge(rng, s.groups, s.population) for _ in range(4)],
    "carry": lambda rng, s: s.population.carry_vectors(rng, s.groups),
}


def set_to_prior_draw(rng, sampler):
    population, groups, chain = sampler.population, sampler.groups, sampler.population.chain
    drawn = {name: value[0] for name, value in reference.draw_populations(rng, 1).items()}
    chain.weights[:], chain.count = drawn["weights"], int(np.count_nonzero(drawn["weights"]))
    for name, value in PRIOR.from_variables(drawn, rng).items():
        chain.arrays[name][...] = value
    population.slopes = rng.standard_normal(population.slopes.shape)
    labels = groups.labels = rng.choice(CAP, N_GROUPS, p=drawn["weights"])
    noise = rng.standard_normal((N_GROUPS, SIZE))
    effects = drawn["mean"][labels] + population.covariates @ population.slopes
    effects += np.matvec(np.linalg.cholesky(drawn["covariance"])[labels], noise)
    groups.state = groups.state._replace(effects=effects, shared=rng.standard_normal(1))


def statistics(sampler):
    state, labels = sampler.groups.state, sampler.groups.labels
    weights, means, precisions, offsets = sampler.population.segments()
    variables = PRIOR.to_variables(sampler.population.chain.arrays)
    gaps = state.effects - means[labels] - offsets
    typical = variables["rate"] / (PRIOR.least_shape + variables["pooling"])
    return {
        "count": len(weights),
        "own weight": weights[labels].mean(),
        "distance": np.vecdot(gaps, np.matvec(precisions[labels], gaps)).mean(),
        "effects": np.log1p(state.effects**2).mean(),
        "fit": state.by_group.sum(),
        "means": (means[labels] ** 2).mean(),
        "slopes": (sampler.population.slopes**2).mean(),
        "shared": state.shared[0] ** 2,
        "precision": np.linalg.slogdet(precisions[labels[0]])[1],
        "rate": typical.diagonal() @ variables["sharpness"],
        "correlation": typical[0, 1] ** 2 / typical.diagonal().prod(),
        "precision by rate": np.trace(typical @ precisions[labels[0]]),
        "pooling": np.log(variables["pooling"]),
        "sharpness": np.log(variables["sharpness"]).sum(),
    }


def new_sampler(rng, sabotage):
    likelihood, start = reference.Logistic(rng, N_GROUPS, 3), rng.standard_normal((N_GROUPS, SIZE))
    likelihood.draw(rng, start, 0)
    # The curvature stays as it is here, which is a poor fit to most of the later data.
    groups = Groups(likelihood, start / 4, np.zeros(1))
    sampler = Sampler(groups, Population(PRIOR, rng.standard_normal((N_GROUPS, 1))))
    sampler.population.start(rng, groups, np.log(COUNT_PRIOR))
    if sabotage:
        sabotage(sampler)
    return sampler, groups, likelihood


def geweke_scores(move, replicates, sabotage=None):
    """Alternate new data and a move, from a prior draw: the joint law must not change."""
    rng, changes = np.random.default_rng(0), []
    sampler, groups, likelihood = new_sampler(rng, sabotage)
    for _ in range(replicates):
        set_to_prior_draw(rng, sampler)
        for turn in range(4):
            likelihood.draw(rng, groups.state.effects, groups.state.shared)
            groups.state = likelihood.check(groups.state)
            if turn == 0:
                before = statistics(sampler)
            MOVES[move](rng, sampler)
        after = statistics(sampler)
        # What a move should leave alone changes only by rounding.
        changes.append({name: np.round(after[name] - before[name], 6) for name in before})
    return reference.z_scores(changes)


@pytest.mark.slow
@pytest.mark.parametrize("move", MOVES)
def test_keeps_the_joint_distribution(move):
    scores = geweke_scores(move, 3000)
    assert "effects" in scores
    assert {name: z for name, z in scores.items() if not abs(z) < LIMIT} == {}


def calibration_scores(replicates, sabotage=None):
    """Run from another prior draw, and rank what made the data among the chain's last draws."""
    rng, changes = np.random.default_rng(0), []
    sampler, groups, likelihood = new_sampler(rng, sabotage)
    for _ in range(replicates):
        set_to_prior_draw(rng, sampler)
        likelihood.draw(rng, groups.state.effects, groups.state.shared)
        groups.state = likelihood.check(groups.state)
        truth, ends = statistics(sampler), []
        set_to_prior_draw(rng, sampler)
        groups.state = likelihood.check(groups.state)
        for _ in range(30):
            sampler.sweep(rng)
        for _ in range(4):
            sampler.sweep(rng)
            ends.append(statistics(sampler))
        changes.append({x: np.sign([end[x] - truth[x] for end in ends]).mean() for x in truth})
    return reference.z_scores(changes)


class Uncorrected(Curvature):
    def log_likelihoods(self, effects):
        return 0.0


def drop_proposal_density(sampler):
    sampler.groups.curvature = Uncorrected(*sampler.groups.curvature)


def drop_prior_of_vectors(sampler):
    sampler.groups._log_prior = lambda segments: lambda b: (np.zeros(len(b)), 0 * b)


def miscount_jacobian(sampler):
    sampler.population.prior = replace(PRIOR, hyper_shape=SIZE / 2)


def drop_normaliser_of_weights(sampler):
    sampler.population.chain.count_prior.log_birth_odds[:] -= np.log(np.arange(CAP) + 1)


def reverse_count_prior(sampler):
    sampler.population.chain.set_count_prior(np.log(COUNT_PRIOR[::-1]))


def forget_covariates(sampler):
    sampler.population._rows = lambda groups: groups.state.effects


@pytest.mark.slow
@pytest.mark.parametrize(
    ("move", "fault"),
    [
        ("segments", drop_proposal_density),
        ("shared", drop_prior_of_vectors),
        ("carry", miscount_jacobian),
        ("splits", drop_normaliser_of_weights),
        ("all", forget_covariates),
    ],
)
def test_the_check_catches_a_planted_fault(move, fault):
    assert max(map(abs, geweke_scores(move, 3000, fault).values())) > LIMIT


@pytest.mark.slow
def test_the_count_and_the_rest_are_calibrated_unless_there_is_a_fault():
    assert {name: z for name, z in calibration_scores(200).items() if not abs(z) < LIMIT} == {}
    assert abs(calibration_scores(200, reverse_count_prior)["count"]) > LIMIT


@pytest.mark.slow
def test_pm_sample_matches_an_integral_over_the_prior():
    estimates, scale = np.array([[0.9, 0.2], [0.8, -0.3], [-0.8, 0.3], [-0.7, 0.0]]), [2.0, 30.0]
    with pm.Model():
        b = ps.RandomEffects(
            "b", range(4), shape=2, max_segments=CAP, count=COUNT_PRIOR, scale=scale
        )
        pm.Normal("y", b / scale, 0.3, observed=estimates)
        idata = pm.sample(
            3000, tune=50, chains=1, random_seed=0, random_effects={"sweeps": 2}, quiet=True
        )
    count = (idata.posterior["b_weights"].values[0] > 0).sum(axis=1)
    draws = np.column_stack([count == 1, count == 2, idata.posterior["b_mean"].values[0] / scale])
    errors = [az.mcse(column[None]) for column in draws.T]
    exact, own_errors = reference.posterior_means(
        np.random.default_rng(0), estimates, 0.09, 200_000
    )
    assert (abs(draws.mean(axis=0) - exact) < LIMIT * np.hypot(errors, own_errors)).all()
    assert abs(exact[0] - COUNT_PRIOR[0]) > LIMIT * errors[0]  # The data do move the count.
