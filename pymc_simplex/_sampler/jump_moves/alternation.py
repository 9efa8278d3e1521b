"""One chain's draws of a vector of weights, and of the variables that move with it."""

from typing import NamedTuple

import numpy as np
from pymc.blocking import PointType

from pymc_simplex._sampler.jump_moves.effort import Effort
from pymc_simplex._sampler.jump_moves.jumps import Jumps
from pymc_simplex._sampler.jump_moves.kernels.trajectory import Transition
from pymc_simplex._sampler.jump_moves.nuts import FixedCountNuts
from pymc_simplex._sampler.jump_moves.start import check_start, disperse
from pymc_simplex._sampler.jump_moves.target import Target


class Block(NamedTuple):
    """A target, the positions of its components' parameters, and all those that NUTS moves."""

    target: Target
    positions: np.ndarray
    moving: np.ndarray


class Settings(NamedTuple):
    """The options of `NutsWithJumps`."""

    rounds: int | None
    moves: int
    target_accept: float
    max_treedepth: int


class Alternation:
    """Alternates between jumps and NUTS, and tunes both."""

    def __init__(
        self, block: Block, settings: Settings, tune: int, rng: np.random.Generator
    ) -> None:
        target, positions, moving = self._block = block
        self._settings, self._tune, self._rng, self._draw = settings, tune, rng, 0
        self.jumps = Jumps(target, positions, settings.moves, tune, rng)
        self.nuts = FixedCountNuts(*block, settings.target_accept, settings.max_treedepth, rng)
        # Without parameters of their own, components are known by their labels, as predictors are.
        self._effort = Effort(target.observations, labels_matter=len(moving) < target.size)

    def compile(self, point: PointType) -> None:
        """Compile the kernels, so that chains in other processes need not."""
        x = self._block.target.read(point)
        self.jumps.compile(x)
        self.nuts.move(x, tune=False)

    def draw(self, point: PointType) -> tuple[PointType, list[Transition], float]:
        """Return the next point, what NUTS did in each round, and the log probability."""
        target, tune = self._block.target, self._draw < self._tune
        x = target.read(point)
        if self._draw == 0:
            if tune:
                allowed = target.access.log_prior(point) > -np.inf
                disperse(target, x, self._block.moving, allowed, self._rng)
            check_start(target, x)
        self.jumps.begin_draw(x, point)

        is_exploring, transitions, evaluations = self._draw < self.jumps.exploring_draws, [], 0
        rounds = 1 if is_exploring else self._settings.rounds or self._effort.rounds
        for i in range(rounds):
            evaluations += self.jumps.attempt(x)
            transitions.append(self.nuts.move(x, tune and i == 0))
        if tune and not is_exploring:
            evaluations += 2 * sum(transition.gradients for transition in transitions)
            self._effort.observe(x[: target.size], evaluations)
        self._draw += 1
        return target.write(x, point, self._rng), transitions, target.logp(x)[0]
