"""Posterior modes of a small model, for many bootstrap replicates at once.

Each replicate also draws the centre of the normal prior. For a linear model the modes are then
draws from the posterior, and where the data say nothing about a coefficient, it varies as the
prior does.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

#: Takes (replicates, coefficients), and gives minus the total log-likelihood and its gradient.
type Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]

_TOLERANCE = 0.02  # in posterior standard deviations
_PILOT_ROUNDS = 2


class ModeFinder:
    """Starts from the mode of a pilot replicate, in coordinates in which that posterior is round.

    `pilot` is that replicate's loss. `scores(coefficients)` gives a matrix S, with a line for each
    row, such that S'S is about its information.

    Attributes
    ----------
    pilot_mode : ndarray
        (1, coefficients), under the prior with its centre at zero.
    """

    def __init__(
        self, pilot: Loss, scores: Callable[[np.ndarray], np.ndarray], prior_sd: np.ndarray
    ) -> None:
        self._prior_sd, self.pilot_mode = prior_sd, np.zeros((1, len(prior_sd)))
        for _ in range(_PILOT_ROUNDS):
            lines = scores(self.pilot_mode)
            factor = np.linalg.cholesky(lines.T @ lines + np.diag(prior_sd**-2.0))
            self._steps = solve_triangular(factor, np.eye(len(factor)), lower=True)
            self.pilot_mode = self._modes(pilot, np.zeros_like(self.pilot_mode))

    def draw(self, loss: Loss, size: int, rng: np.random.Generator) -> np.ndarray:
        """Return the (replicates, coefficients) modes of `size` replicates."""
        return self._modes(loss, rng.normal(0, self._prior_sd, (size, len(self._prior_sd))))

    def estimate(self, loss: Loss, size: int) -> np.ndarray:
        """Do as `draw`, with the centre of the prior at zero."""
        return self._modes(loss, np.zeros((size, len(self._prior_sd))))

    def _modes(self, loss: Loss, centres: np.ndarray) -> np.ndarray:
        """The replicates share no coefficient, so minimising their sum minimises each."""

        def coefficients(point: np.ndarray) -> np.ndarray:
            return self.pilot_mode + point.reshape(centres.shape) @ self._steps

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = loss(at := coefficients(point))
            offsets = (at - centres) / self._prior_sd
            gradient = (gradient + offsets / self._prior_sd) @ self._steps.T
            return value + (offsets**2).sum() / 2, gradient.ravel()

        options = {"gtol": _TOLERANCE, "ftol": 0}
        origin = np.zeros(centres.size)
        return coefficients(
            minimize(objective, origin, jac=True, method="L-BFGS-B", options=options).x
        )
