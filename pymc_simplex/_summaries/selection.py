"""How the chance of being sampled depends on a row's cluster.

The clusters were found in the sample. If it favours some clusters, a doubtful row's probabilities
p_k are not those of the population. If it favours only some answers, they are. A quasi-Poisson
regression of the survey weights on the answers x tells the two apart:

    E[weight | x] = exp(sum_j g_j(x_j)) sum_k c_k p_k(x).

In the population, the probabilities are then proportional to c_k p_k(x).
"""

from functools import partial

import numpy as np

from pymc_simplex._summaries.basis import flexible_basis
from pymc_simplex._summaries.columns import DataColumn
from pymc_simplex._summaries.modes import ModeFinder


class Selection:
    """Fits that model to the (1, clusters, rows) mean `probabilities`, and then to replicates."""

    def __init__(
        self,
        columns: list[DataColumn],
        weights: np.ndarray,
        probabilities: np.ndarray,
        masses: np.ndarray,
    ) -> None:
        size, self._count = len(weights), probabilities.shape[1]
        bases = (flexible_basis(column, size)[0] for column in columns)
        self._answers = np.hstack([np.ones((size, 1)), *bases])
        self._weights = weights / np.average(weights, weights=masses[0])
        self._variance = np.average((self._weights - 1) ** 2, weights=masses[0])

        def scores(coefficients: np.ndarray) -> np.ndarray:
            (means,), (shifted,) = self._predict(coefficients, probabilities)
            roots = np.sqrt(masses[0] * means / self._variance)
            return roots[:, None] * np.hstack([shifted.T, self._answers])

        # No cluster or answer can move the weights by much more than they vary.
        prior_sd = np.full(self._count + self._answers.shape[1], min(self._variance, 1) ** 0.5)
        self._finder = ModeFinder(partial(self._loss, probabilities, masses), scores, prior_sd)

    def estimate(self, probabilities: np.ndarray) -> np.ndarray:
        """Turn probabilities in the sample into those in the population, by the first fit."""
        return self._predict(self._finder.pilot_mode, probabilities)[1]

    def draw(
        self, probabilities: np.ndarray, masses: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Turn each replicate's probabilities in the sample into those in the population."""
        loss = partial(self._loss, probabilities, masses)
        return self._predict(self._finder.draw(loss, len(masses), rng), probabilities)[1]

    def _predict(
        self, coefficients: np.ndarray, probabilities: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        log_c, b = np.hsplit(coefficients, [self._count])
        shifted = np.exp(log_c.clip(-50, 50))[..., None] * probabilities
        totals = shifted.sum(axis=1)
        return np.exp((b @ self._answers.T).clip(-50, 50)) * totals, shifted / totals[:, None]

    def _loss(
        self, probabilities: np.ndarray, masses: np.ndarray, coefficients: np.ndarray
    ) -> tuple[float, np.ndarray]:
        means, shifted = self._predict(coefficients, probabilities)
        masses = masses / self._variance
        residuals = masses * (means - self._weights)
        gradient = np.hstack([np.matvec(shifted, residuals), residuals @ self._answers])
        return np.vdot(masses, means - self._weights * np.log(means)), gradient
