"""Where the warps start, and the directions in which the sampler moves them.

Columns such as a radius and an area are nearly collinear for just the right warps. The posterior
is then a narrow ridge, which steps of one warp at a time take thousands of sweeps to climb. So both
the start and the directions come from fitting one Student's t to all the warped columns at once.
"""

from typing import NamedTuple, Self

import numpy as np

from pymc_simplex._families.table.kernels.measurements import WARP_SPREAD
from pymc_simplex._families.table.scales import warp

_MOST_ROWS, _LEAST_ROWS_PER_COLUMN = 1000, 4
_MOST_STEPS, _LEAST_GAIN = 30, 0.1
_FRACTIONS = 0.5 ** np.arange(10)  # of a step of Newton's method
_DOF = 10
_NUDGE = 1e-3  # for derivatives
_TYPICAL_ERROR = 4.0  # of a lone column's warp, times the root of the number of rows


class WarpWalk(NamedTuple):
    """A start, and directions that are each about one posterior deviation long."""

    start: np.ndarray
    directions: np.ndarray  # (D, D), one in each row


def plan_walk(
    shares: np.ndarray, warps: np.ndarray, limits: np.ndarray, floors: np.ndarray
) -> WarpWalk:
    """Climb from `warps`. `floors` are the variances that rounding adds to the warped columns."""
    rows = shares[(abs(shares - 0.5) < 0.501).all(axis=1)].clip(0, 1)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    if not 0 < _LEAST_ROWS_PER_COLUMN * len(warps) < len(rows):
        return WarpWalk(warps, np.eye(len(warps)) * _TYPICAL_ERROR / np.sqrt(len(shares)))
    posterior = _Posterior(rows, np.ones((len(rows), 1)), limits, floors + 1e-12)
    for _ in range(_MOST_STEPS):
        posterior = posterior.reweighted(warps)
        height, (gradient, curvature) = posterior.log_density(warps), posterior.derivatives(warps)
        step = np.linalg.solve(curvature, gradient)
        for trial in warps + _FRACTIONS[:, None] * step:
            if posterior.log_density(trial) > height + _LEAST_GAIN:
                warps = trial
                break
        else:
            break
    covariance = np.linalg.inv(curvature) * len(rows) / len(shares)
    return WarpWalk(warps, np.linalg.cholesky(covariance).T)


class _Posterior(NamedTuple):
    """The warps' posterior given the rows' weights, with their mean and covariance S at their best.

    log density = -N / 2 log |S| + log slopes + log prior + log of the distances from the limits.

    The last term keeps the optimum about one deviation inside the limits, as the posterior is.
    """

    rows: np.ndarray
    weights: np.ndarray  # (N, 1)
    limits: np.ndarray
    floors: np.ndarray

    def reweighted(self, warps: np.ndarray) -> Self:
        """Take a step of EM for Student's t, so that a few odd rows do not blur the ridge."""
        z, _ = self._centred(warps)
        squares = (z @ np.linalg.inv(self._covariance(z)) * z).sum(axis=1, keepdims=True)
        weights = 1 / (_DOF + squares / self.weights)
        return self._replace(weights=weights / weights.mean())

    def log_density(self, warps: np.ndarray) -> float:
        if not ((self.limits[0] < warps) & (warps < self.limits[1])).all():
            return -np.inf
        z, log_slopes = self._centred(warps)
        log_priors = np.log(abs(warps - self.limits)).sum(axis=0) - (warps / WARP_SPREAD) ** 2 / 2
        fit = -len(z) / 2 * np.linalg.slogdet(self._covariance(z)).logabsdet
        return fit + (log_slopes + log_priors).sum()

    def derivatives(self, warps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient, and the Gauss-Newton form of minus the Hessian."""
        (z, log_slopes), (nudged, nudged_slopes) = map(self._centred, (warps, warps + _NUDGE))
        changes, precision = (nudged - z) / _NUDGE, np.linalg.inv(self._covariance(z))
        gradient = (nudged_slopes - log_slopes) / _NUDGE - (z @ precision * changes).sum(axis=0)
        gradient += (1 / (warps - self.limits)).sum(axis=0) - warps / WARP_SPREAD**2
        # The covariance absorbs the part of a change that is linear in the columns.
        changes -= z @ (precision @ (z.T @ changes) / len(z))
        own = (1 / (warps - self.limits) ** 2).sum(axis=0) + 1 / WARP_SPREAD**2
        return gradient, precision * (changes.T @ changes) + np.diag(own)

    def _centred(self, warps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z, log_slopes = warp(self.rows, warps)
        return np.sqrt(self.weights) * (z - (self.weights * z).mean(axis=0)), log_slopes.sum(axis=0)

    def _covariance(self, z: np.ndarray) -> np.ndarray:
        return z.T @ z / len(z) + np.diag(self.floors)
