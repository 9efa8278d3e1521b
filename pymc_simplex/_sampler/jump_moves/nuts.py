"""NUTS at a fixed count for one chain, with scales that follow the weights."""

import math

import numpy as np

from pymc_simplex._sampler.jump_moves.kernels.leapfrog import Dynamics
from pymc_simplex._sampler.jump_moves.kernels.trajectory import Transition, transition
from pymc_simplex._sampler.jump_moves.target import Target

_ANCHOR_SCALE = 0.5
# A component with fewer observations than this has no say in when a trajectory ends, since it may
# drift through its prior for a very long time without a U-turn.
_FEWEST_WATCHED = 3.0
_EARLY_DRAWS, _EARLY_DEPTH = 100, 6


class FixedCountNuts:
    """Moves the nonzero weights and the coordinates in `moving`.

    One mass matrix cannot suit a component both when it is off, and follows its prior, and when it
    holds half of the data. So with n observations and a weight of about w, the precisions are

        prior + information * (w + 1 / n)    for the parameters of a component that is on,
        prior                                for those of one that is off,
        n w + 1 / (anchor scale)^2           for the log of the weight,

    and a constant for every other coordinate. All of these numbers, n too, are learned in tuning.
    """

    def __init__(
        self,
        target: Target,
        positions: np.ndarray,
        moving: np.ndarray,
        target_accept: float,
        max_depth: int,
        rng: np.random.Generator,
    ) -> None:
        self._target, self._positions, self._rng = target, positions, rng
        self._target_accept, self._max_depth = target_accept, max_depth
        self._is_moving = np.isin(np.arange(target.length), moving).astype("float64")
        self._precisions = np.ones(target.length)
        self._prior, self._information = np.ones((2, positions.shape[1]))
        self._observations = 1.0 + target.observations
        self.step_size, self._tuned_draws = 0.25, 0

    def move(self, x: np.ndarray, tune: bool) -> Transition:
        """Replace `x` by the next draw."""
        size, n, rng = self._target.size, self._observations, self._rng
        on, position = x[:size] > 0, x.copy()
        position[:size] = np.log(x[:size] + ~on) + rng.standard_normal() / math.sqrt(n)
        anchors = position[:size] + _ANCHOR_SCALE * rng.standard_normal(size)
        rough = np.exp(anchors) * on
        rough /= rough.sum()

        precisions = self._precisions.copy()
        precisions[:size] = n * rough + _ANCHOR_SCALE**-2
        precisions[self._positions] = self._prior + (rough + on / n)[:, None] * self._information
        self._is_moving[:size] = on
        scales, watched = self._is_moving / np.sqrt(precisions), np.ones(len(x))
        watched[self._positions[on & (rough < min(_FEWEST_WATCHED / n, rough.max()))]] = 0

        dynamics = Dynamics(self._target.gradient.address, scales, anchors, _ANCHOR_SCALE, n, x)
        # With a fixed step size, a trajectory could be periodic and so miss its U-turn.
        step_size, changes = self.step_size * rng.uniform(0.8, 1.2), np.zeros((2, len(x)))
        is_early = tune and self._tuned_draws < _EARLY_DRAWS
        depth = min(self._max_depth, _EARLY_DEPTH) if is_early else self._max_depth
        result = Transition(
            *transition(dynamics, position, watched, step_size, depth, changes, rng)
        )
        if tune:
            self._adapt(x[:size], scales, changes, result.acceptance)
        return result

    def _adapt(
        self, weights: np.ndarray, scales: np.ndarray, changes: np.ndarray, acceptance: float
    ) -> None:
        """Move the log of each setting some way towards what the last trajectory suggests."""
        self._tuned_draws += 1
        rate = 1 / (2 + self._tuned_draws / 20)
        step_size = self.step_size * math.exp(2 * rate * (acceptance - self._target_accept))
        self.step_size = min(step_size, 2.0)

        in_position, in_gradient = changes
        ratios = np.ones_like(scales)
        np.divide(in_gradient * scales**4, in_position, out=ratios, where=in_position > 0)
        steps = rate * np.log(np.clip(ratios, 1e-2, 1e2)) / 2  # curvature over assumed precision
        self._precisions *= np.exp(steps)
        self._observations = max(self._observations * math.exp(weights @ steps[: len(weights)]), 1)
        self._information *= np.exp(weights @ steps[self._positions])
        self._prior *= np.exp(steps[self._positions[weights == weights.min()]].mean(0))
