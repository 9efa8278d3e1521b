"""One Markov chain on a set of random effects."""

import numpy as np
from pymc.blocking import PointType

from pymc_simplex._effects.groups import Groups, Segments
from pymc_simplex._effects.likelihood import Likelihood
from pymc_simplex._effects.population import Population

_WARM_UP_SWEEPS = 48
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
        arrays, identity = population.chain.arrays, np.eye(len(population.prior.scale))
        arrays["whitener"][:], arrays["sharpness"][:] = identity, 1
        arrays["rate"][:] = identity * (population.prior.least_shape + arrays["pooling"])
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

    def disperse(self, rng: np.random.Generator, log_count_prior: np.ndarray) -> None:
        """Cut the population into a random number of segments, and let those draw apart.

        Vectors from one normal population look like one, so merges would undo the cuts at once.
        """
        population, schedule = self.population, self.population.schedule
        population.schedule = schedule._replace(births=0, splits=0)
        population.start(rng, self.groups, log_count_prior)
        for _ in range(_WARM_UP_SWEEPS * (len(log_count_prior) > 1)):
            self.tune(rng)
        population.schedule = schedule

    def tune(self, rng: np.random.Generator) -> None:
        """Do a sweep, and adapt the step sizes and the curvature."""
        self.set_gain(0.1)
        self.sweep(rng)
        self.set_gain(0.0)
        if self._sweeps % _SWEEPS_BETWEEN_CURVATURES == 0:
            self.groups.learn_curvature(0.15)

    def sweep(self, rng: np.random.Generator) -> None:
        """Make the moves. The engine goes last, since it draws the segments that are off."""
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
