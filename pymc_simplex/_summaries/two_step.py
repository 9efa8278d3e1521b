"""The multinomial logit of a cluster that is not observed (Bakk and Kuha 2018).

Each row's likelihood L_k under each cluster stays as the fit has left it, and the coefficients
maximise sum_i mass_i log sum_k softmax(B x_i)_k L_ik. So the predictors can't move the clusters.
"""

from functools import partial

import numpy as np

from pymc_simplex._summaries.bootstrap import Bootstrap, Replicates
from pymc_simplex._summaries.modes import ModeFinder

_INTERCEPT_SD = 5.0


class ClusterLogit:
    """Regresses the clusters on (rows, predictors) centred `predictors`, in the `known` rows.

    Every cluster has coefficients, whose prior has the scale `prior_sd`. Only their differences
    matter, and those are the same whichever cluster is taken as the reference.

    Attributes
    ----------
    estimates : ndarray
        The (chains, clusters, 1 + predictors) coefficients of the bootstrap's `by_chain`.
    """

    def __init__(
        self, bootstrap: Bootstrap, predictors: np.ndarray, prior_sd: np.ndarray, known: np.ndarray
    ) -> None:
        self._design = np.vstack([np.ones(len(known)), predictors.T])
        self._known, self._shape = known, (bootstrap.count, len(self._design))
        self._rng, self._frequencies = bootstrap.rng, bootstrap.frequencies
        pilot = bootstrap.average

        def scores(coefficients: np.ndarray) -> np.ndarray:
            (before,), (after,), _ = self._predict(coefficients, pilot)
            residuals = (after - before) * np.sqrt(pilot.masses[0] * known)
            return (residuals[:, None] * self._design).reshape(-1, len(known)).T

        prior_sd = np.tile(np.r_[_INTERCEPT_SD, prior_sd], bootstrap.count)
        self._finder = ModeFinder(partial(self._loss, pilot), scores, prior_sd)
        chains = bootstrap.by_chain
        modes = self._finder.estimate(partial(self._loss, chains), len(chains.masses))
        self.estimates = modes.reshape(-1, *self._shape)

    def draw(self, batch: Replicates) -> np.ndarray:
        """Fit each replicate, giving (replicates, clusters, 1 + predictors)."""
        modes = self._finder.draw(partial(self._loss, batch), len(batch.masses), self._rng)
        return modes.reshape(-1, *self._shape)

    def probabilities(self, coefficients: np.ndarray, batch: Replicates) -> np.ndarray:
        """Give each row's probability of each cluster, from its predictors and its fitted cells."""
        return self._predict(coefficients, batch)[1]

    def rows_held(self, chains: Replicates) -> np.ndarray:
        """Count the known rows that each cluster holds under `estimates`, as (chains, clusters)."""
        counted = self._known & (chains.masses > 0)
        return np.matvec(self.probabilities(self.estimates, chains), counted * self._frequencies)

    def _predict(
        self, coefficients: np.ndarray, batch: Replicates
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the probabilities before and after the fitted columns, and the likelihood."""
        before = coefficients.reshape(-1, *self._shape) @ self._design
        before -= before.max(axis=1, keepdims=True)
        np.exp(before, out=before)
        before *= 1 / before.sum(axis=1, keepdims=True)
        after = before * batch.likelihoods
        likelihood = after.sum(axis=1) + 1e-300
        after *= 1 / likelihood[:, None]
        return before, after, likelihood

    def _loss(self, batch: Replicates, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        before, after, likelihood = self._predict(coefficients, batch)
        masses = batch.masses * self._known
        before -= after
        before *= masses[:, None]
        gradient = before @ self._design.T
        return -np.vdot(masses, np.log(likelihood)), gradient.reshape(coefficients.shape)
