"""One Markov chain on a set of random effects."""

from copy import copy

import numpy as np
from pymc.blocking import PointType

from pymc_simplex._effects.groups import Groups, Segments
from pymc_simplex._effects.likelihood import Likelihood
from pymc_simplex._effects.population import SCHEDULE, Population
from pymc_simplex._effects.splits import split_or_merge

_WARM_UP_SWEEPS = 48
_TRIAL_SWEEPS = 24
_SWEEPS_PER_POPULATION = 4
_SWEEPS_BETWEEN_CHECKS = 16
_SWEEPS_BETWEEN_CURVATURES = 24


class Sampler:
    """The groups and their population, and the order of their moves."""

    def __init__(self, groups: Groups, population: Population) -> None:
        self.groups, self.population, self._sweeps = groups, population, 0

    def warm_up(self, rng: np.random.Generator) -> None:
        """Find the vectors under one normal population, starting from a wide one."""
        groups, population = self.groups, self.population
        population.start(rng, groups, np.zeros(1))
        identity = np.eye(len(population.prior.scale))
        population.set_covariances(identity[None], identity)
        population.chain.arrays["sharpness"][:] = 1
        self.set_gain(1.0)
        # The groups go first, or the population would shrink around their common starting point.
        for sweep in range(_WARM_UP_SWEEPS):
            if sweep < _WARM_UP_SWEEPS // 3:
                self.move_groups(rng)
            else:
                self.sweep(rng)
            if sweep % 3 == 0:
                groups.learn_curvature(1.0 if sweep < _WARM_UP_SWEEPS * 2 // 3 else 0.5)
        self.set_gain(0.0)

    def choose_start(self, rng: np.random.Generator, log_count_prior: np.ndarray) -> None:
        """Cut the population at random into the most segments, join them, and keep the likeliest.

        Spare segments that were left to the sampler would shrink onto a few groups that they fit by
        chance, and then last for thousands of sweeps.
        """
        groups, population = self.groups, self.population
        counts = 1 + np.arange(len(log_count_prior))
        allowed, trials = counts[log_count_prior > -np.inf], []
        population.start(rng, groups, np.where(counts == allowed[-1], 0, -np.inf))
        if len(counts) == 1:
            return
        population.schedule = SCHEDULE._replace(splits=0)
        self._settle(rng, 2 * _TRIAL_SWEEPS)  # Vectors from one population are slow to draw apart.

        def score(trial: Sampler, sweeps: int) -> float:
            trial._settle(rng, _TRIAL_SWEEPS)
            log_prior = log_count_prior[trial.population.chain.count - 1]
            return trial._log_evidence(rng, sweeps) + log_prior

        for count in range(allowed[-1], allowed[0] - 1, -1):
            if count < allowed[-1]:
                population.join_closest(rng, groups, np.where(counts == count, 0, -np.inf))
            trials.append((score(self, _TRIAL_SWEEPS), Sampler(copy(groups), copy(population))))
            trials = sorted(trials, key=lambda trial: trial[0])[-2:]
        # A short trial errs by several nats, so the best two run again for longer.
        best = max((trial for _, trial in trials), key=lambda x: score(x, 4 * _TRIAL_SWEEPS))
        self.groups, self.population = best.groups, best.population
        self.population.schedule = SCHEDULE
        self.population.chain.set_count_prior(log_count_prior)

    def _settle(self, rng: np.random.Generator, sweeps: int) -> None:
        for _ in range(sweeps):
            self.tune(rng, _SWEEPS_BETWEEN_CURVATURES // 3)

    def _log_evidence(self, rng: np.random.Generator, sweeps: int) -> float:
        """Average the log-likelihood with the vectors summed out, less the complexity."""
        terms, complexities = [], []
        for _ in range(sweeps):
            self.sweep(rng)
            terms.append(self.groups.evidence_terms(rng, self.population.segments()))
            complexities.append(self.population.complexity(self.groups))
        approximate, here, drawn = np.nan_to_num(np.stack(terms, axis=1), nan=-1e100, neginf=-1e100)
        # The geometric bridge of Meng and Wong (1996) corrects each group's approximation.
        corrections = np.logaddexp.reduce(drawn / 2) - np.logaddexp.reduce(-here / 2)
        return (approximate.mean(axis=0) + corrections).sum() - np.mean(complexities)

    def tune(self, rng: np.random.Generator, interval: int = _SWEEPS_BETWEEN_CURVATURES) -> None:
        """Do a sweep, and adapt the step sizes, and the curvature once in `interval` sweeps."""
        self.set_gain(0.1)
        self.sweep(rng)
        self.set_gain(0.0)
        if self._sweeps % interval == 0:
            self.groups.learn_curvature(0.15)

    def sweep(self, rng: np.random.Generator) -> None:
        """Make the moves. The engine goes last, since it draws the segments that are off."""
        if self.population.schedule.splits:
            split_or_merge(rng, self.groups, self.population)
        self.move_groups(rng)
        if self._sweeps % 2:  # It costs as much as all the others.
            self.population.carry_vectors(rng, self.groups)
        if self.population.slopes.size:
            self.population.draw_slopes(rng, self.groups)
        self.population.draw_segments(rng, self.groups)

    def move_groups(self, rng: np.random.Generator) -> None:
        """Make the moves that hold the population fixed."""
        groups, segments = self.groups, self.population.segments()
        self._sweeps += 1
        if len(segments.weights) > 1:
            groups.change_segments(rng, segments)
        groups.move_vectors(rng, segments)
        if groups.state.shared.size or self._sweeps % _SWEEPS_BETWEEN_CHECKS == 0:
            groups.state = groups.likelihood.check(groups.state)
        if groups.state.shared.size:
            groups.move_shared(rng, segments)

    def set_gain(self, gain: float) -> None:
        """Set how fast the step sizes adapt."""
        for steps in (self.groups.own_steps, self.groups.shared_steps, self.population.steps):
            steps.gain = gain


def follow_populations(
    rng: np.random.Generator,
    likelihood: Likelihood,
    points: list[PointType],
    populations: list[Segments],
) -> np.ndarray:
    """Draw the groups' vectors under each population, and the other variables in its point.

    The populations are alike and a sweep is a nearly independent draw, so a few sweeps forget the
    last population.
    """
    groups = Groups(likelihood, *likelihood.read(points[0]))
    vectors = np.empty((len(points), *groups.state.effects.shape))
    # The warm-up runs through the last populations, whose draws are later overwritten.
    for turn in range(-_WARM_UP_SWEEPS // 2, len(points)):
        i = turn % len(points)
        groups.state = likelihood(groups.state.effects, likelihood.read(points[i])[1])
        groups.own_steps.gain = 0.3 * (turn < 0)
        groups.draw_labels(rng, populations[i])
        for _ in range(_SWEEPS_PER_POPULATION):
            groups.change_segments(rng, populations[i])
            groups.move_vectors(rng, populations[i])
        vectors[i] = likelihood.check(groups.state).effects
        if turn < 0:
            groups.learn_curvature(1.0 if turn < -_WARM_UP_SWEEPS // 4 else 0.2)
    return vectors
