"""Hamiltonian trajectories, in coordinates that make the target about standard normal.

With half kicks of tan(angle / 2) and drifts of sin(angle), a leapfrog step follows a standard
normal's orbit exactly, wherever its centre is. So a quarter turn gives an independent draw from a
linear model, and only the departure from normality costs acceptance.
"""

import math
from collections.abc import Callable

import numpy as np

from pymc_simplex._effects.likelihood import Evaluation

_WIDEST_ANGLE = math.pi / 3
_MOST_STEPS = 24
_TARGET_ACCEPTANCE = 0.75


class Hamiltonian:
    """One kind of trajectory with its step size, or a batch of them that are judged separately.

    `turn` is the angle of a whole trajectory.

    Attributes
    ----------
    gain : float
        How fast the step size adapts. At zero, the chain is exact.
    acceptance : float
        The mean chance of acceptance in the last move.
    """

    def __init__(self, batch: tuple[int, ...] = (), turn: float = 2 * math.pi / 3) -> None:
        self._angle, self._turn = np.full(batch, _WIDEST_ANGLE), turn
        self.gain, self.acceptance = 0.0, np.nan

    def move(
        self,
        rng: np.random.Generator,
        start: Evaluation,
        evaluate: Callable[[np.ndarray], Evaluation],
        target: Callable[[np.ndarray, Evaluation], tuple[np.ndarray, np.ndarray]],
        size: int,
    ) -> tuple[np.ndarray, np.ndarray, Evaluation]:
        """Start at zero, and return whether to accept, the last position, and its evaluation.

        `evaluate` gives the likelihood at a position, and `target` turns that into the log density
        and its gradient.
        """
        steps = min(_MOST_STEPS, round(self._turn / float(self._angle.mean())))
        angle = self._angle[..., None] * rng.uniform(0.8, 1.2)
        kick, drift = np.tan(angle / 2), np.sin(angle)
        position = np.zeros((*self._angle.shape, size))
        momentum = rng.standard_normal(position.shape)
        with np.errstate(all="ignore"):  # A trajectory that diverges is rejected.
            log_density, force = target(position, start)
            energy = np.vecdot(momentum, momentum) / 2 - log_density
            for _ in range(steps):
                momentum += kick * force
                position += drift * momentum
                end = evaluate(position)
                log_density, force = target(position, end)
                momentum += kick * force
            log_ratio = energy - np.vecdot(momentum, momentum) / 2 + log_density
            chance = np.where(np.isfinite(log_ratio), np.exp(np.minimum(log_ratio, 0)), 0)
        if self.gain:
            growth = np.exp(self.gain * (chance - _TARGET_ACCEPTANCE))
            self._angle = np.clip(self._angle * growth, 1e-6, _WIDEST_ANGLE)
        self.acceptance = float(chance.mean())
        return rng.random(chance.shape) < chance, position, end
