"""Where the warps start, and the directions in which the sampler moves them.

Columns such as a radius and an area are nearly collinear for just the right warps. The posterior
is then a narrow ridge, which steps of one warp at a time take thousands of sweeps to climb. So both
the start and the directions come from fitting one Student's t to all the warped columns at once.

A column with distinct groups looks skewed, and a warp that hid that would skew each group. So each
column may be cut into segments, with a mean for each.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import entr

from pymc_simplex._families.table.kernels.measurements import WARP_SPREAD
from pymc_simplex._families.table.scales import warp

_MOST_ROWS, _LEAST_ROWS_PER_COLUMN = 1000, 4
_MOST_STEPS, _LEAST_GAIN = 30, 0.1
_FRACTIONS = 0.5 ** np.arange(10)  # of a step of Newton's method
_DOF = 10
_MOST_SEGMENTS, _LEAST_SEGMENT = 5, 0.05  # Smaller shares of the rows are a tail, not a group.
_NUDGE = 1e-3  # for derivatives
_TYPICAL_ERROR = 4.0  # of a lone column's warp, times the root of the number of rows


class WarpWalk(NamedTuple):
    """A start, and directions that are each about one posterior deviation long."""

    start: np.ndarray
    directions: np.ndarray  # (D, D), one in each row


def most_normal_warp(
    shares: np.ndarray, spread: float, least: float, greatest: float
) -> tuple[float, np.ndarray]:
    """Fit normals of equal spread to segments of a sorted column. Return the warp and the cuts."""
    shares, candidates = shares[:: 1 + len(shares) // _MOST_ROWS], np.linspace(least, greatest, 42)
    (z, log_slopes), size = warp(shares[:, None], candidates[1:-1]), len(shares)
    places, edges = np.flatnonzero(np.diff(shares)) + 1, np.array([0, size])
    log_slope, cost, best = log_slopes.mean(axis=0), 0.0, (-np.inf, 0.0, shares[:0])
    rounding = spread**2 * np.exp(2 * log_slopes).mean(axis=0) + 1e-12
    while True:
        lengths = np.diff(edges)
        z -= (np.add.reduceat(z, edges[:-1]) / lengths[:, None]).repeat(lengths, axis=0)
        variances = (z**2).mean(axis=0) + rounding
        log_fits = log_slope - np.log(variances) / 2 - cost
        if log_fits.max() > best[0]:
            best = log_fits.max(), candidates[1 + log_fits.argmax()], shares[edges[1:-1] - 1]
        if len(edges) > _MOST_SEGMENTS or not len(places):
            return best[1:]
        # Add the cut that helps most under any warp, at the cost of its entropy.
        segment = edges.searchsorted(places)
        below, above = (places - edges[segment - 1]) / size, (edges[segment] - places) / size
        between = (z.cumsum(axis=0)[places - 1] / size) ** 2 * (1 / below + 1 / above)[:, None]
        costs = entr(below) + entr(above) - entr(below + above)
        costs[np.minimum(below, above) < _LEAST_SEGMENT] = np.inf
        log_fits = log_slope - np.log(abs(variances - between) + 1e-12) / 2
        chosen = (log_fits.max(axis=1) - costs).argmax()
        edges, cost = np.union1d(edges, places[chosen]), cost + costs[chosen]
        places = np.delete(places, chosen)


def plan_walk(
    shares: np.ndarray,
    warps: np.ndarray,
    cuts: list[np.ndarray],
    limits: np.ndarray,
    floors: np.ndarray,
) -> WarpWalk:
    """Climb from `warps`. `floors` are the variances that rounding adds to the warped columns."""
    rows = shares[(abs(shares - 0.5) < 0.501).all(axis=1)].clip(0, 1)
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    if not 0 < _LEAST_ROWS_PER_COLUMN * len(warps) < len(rows):
        return WarpWalk(warps, np.eye(len(warps)) * _TYPICAL_ERROR / np.sqrt(len(shares)))
    segments = np.transpose(list(map(np.searchsorted, cuts, rows.T)))
    segments += _MOST_SEGMENTS * np.arange(len(warps))
    posterior = _Posterior(rows, segments, np.ones((len(rows), 1)), limits, floors + 1e-12)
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
    segments: np.ndarray  # of each cell, numbered through all the columns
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
        masses, sums = (
            np.bincount(self.segments.ravel(), (self.weights * x).ravel())
            for x in (np.ones_like(z), z)
        )
        z -= sums[self.segments] / masses[self.segments]
        return np.sqrt(self.weights) * z, log_slopes.sum(axis=0)

    def _covariance(self, z: np.ndarray) -> np.ndarray:
        return z.T @ z / len(z) + np.diag(self.floors)
