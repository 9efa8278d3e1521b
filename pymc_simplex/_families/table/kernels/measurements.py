"""Correlated measurements: Student's t on warped scales, with a share of stray rows.

    density = (1 - stray) * t(z | mean, covariance, dof) * slopes + stray * background

Given a weight u ~ Gamma(dof / 2, dof / 2) for each row, z is normal with its covariance divided by
u. So once the weights are drawn, with 0 for a stray row, the work is that of `Gaussians`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, maximum, repeat, store, total, where
from pymc_simplex._compile.linalg import Array, copy, fill
from pymc_simplex._families.gaussian.kernels.full import Gaussians
from pymc_simplex._families.gaussian.kernels.moments import measure_moments
from pymc_simplex._families.gaussian.kernels.rows import Distances, Rows
from pymc_simplex._families.table.kernels.warping import Scales, unwarp_missing, warp_column
from pymc_simplex._sampler.engine.family import SPARE_SLOTS
from pymc_simplex._sampler.engine.metropolis import log_uniform, pick, random_step

# The share of stray rows is MOST_STRAY * Beta(STRAY_SHAPE, 1), which favours none at all.
MOST_STRAY, STRAY_SHAPE = 0.15, 0.25
DOF_PRIOR = (2.0, 0.1)  # The shape and rate of a gamma law (Juárez and Steel 2010).
WARP_SPREAD = 3.0  # Within its limits, a warp is normal around zero.


class Tails(NamedTuple):
    """What the density has beyond that of a Gaussian."""

    dof: Array  # (1,)
    stray: Array  # (1,)
    log_background: Array
    log_slopes: Array  # summed over each row's observed cells
    log_factors: Array  # each row's log((1 - stray) * slopes * t's peak / the Gaussian's peak)
    peak_ratios: Array  # (D + 1,), the log of that last ratio, by number of measurements


@nonallocating
def _tabulate_peaks(dof: float, out: Array) -> None:
    for d in range(len(out)):
        out[d] = math.lgamma((dof + d) / 2) - math.lgamma(dof / 2) - d / 2 * math.log(dof / 2)


@inline
def log_add_lanes(a: Lanes, b: Lanes) -> Lanes:
    """Return log(exp(a) + exp(b))."""
    return maximum(a, b) + log(1.0 + exp(-abs(a - b)))


@inline
def log_regular(rows: Rows, tails: Tails, distances: Distances, at: int) -> Lanes:
    """Return the log of the density's first term."""
    dof, squares = tails.dof[0], load(distances.squares, at)
    fall = (dof + load(rows.n_observed, at)) * 0.5 * log(1.0 + squares * (1 / dof))
    return load(tails.log_factors, at) + load(distances.log_peaks, at) - fall


@nonallocating
def prepare_rows(rows: Rows, scales: Scales, tails: Tails) -> None:
    """Work out the warped rows and their factors, from the warps, the dof and the stray share."""
    fill(tails.log_slopes, 0.0)
    for j in range(len(rows.columns)):
        warp_column(scales, j, rows, rows.observed[j], tails.log_slopes)
    _tabulate_peaks(tails.dof[0], tails.peak_ratios)
    log_share = math.log1p(-tails.stray[0])
    for row in range(rows.size):
        peak_ratio = tails.peak_ratios[np.uintp(rows.n_observed[row])]
        tails.log_factors[row] = log_share + tails.log_slopes[row] + peak_ratio


@nonallocating
def add_log_measurements(rows: Rows, tails: Tails, distances: Distances, out: Array) -> None:
    """Add each row's log density, given its distances from a component."""
    log_stray = math.log(tails.stray[0])
    for at in range(0, rows.size, WIDTH):
        regular = log_regular(rows, tails, distances, at)
        stray = log_stray + load(tails.log_background, at)
        store(out, at, load(out, at) + log_add_lanes(regular, stray))


@nonallocating
def _log_dof_posterior(dof: float, rows: Rows, tails: Tails, squares: Array) -> float:
    """Return the log density of log(dof), with the regular rows' weights summed out."""
    _tabulate_peaks(dof, tails.peak_ratios)
    log_density, falls = DOF_PRIOR[0] * math.log(dof) - DOF_PRIOR[1] * dof, repeat(0.0)
    for row in range(rows.size):
        log_density += rows.weights[row] * tails.peak_ratios[np.uintp(rows.n_observed[row])]
    for at in range(0, rows.size, WIDTH):
        fall = (dof + load(rows.n_observed, at)) * log(1.0 + load(squares, at) * (1 / dof))
        falls += where(load(rows.weights, at) > 0.0, fall, 0.0)
    return log_density - total(falls) / 2


@nonallocating
def draw_weights(rng: Generator, rows: Rows, tails: Tails, own: Distances) -> None:
    """Draw which rows are stray, their share, the dof, and last the regular rows' weights.

    `own` has each row's distance from its own component. Its log peaks are overwritten.
    """
    weights, squares, log_stray = rows.weights, own.squares, math.log(tails.stray[0])
    for at in range(0, rows.size, WIDTH):
        log_odds = log_regular(rows, tails, own, at) - log_stray
        store(own.log_peaks, at, 1.0 / (1.0 + exp(log_odds - load(tails.log_background, at))))
    n_regular = 0.0
    for row in range(rows.size):
        weights[row] = rng.random() >= own.log_peaks[row]
        n_regular += weights[row]
    share = rng.beta(STRAY_SHAPE + rows.size - n_regular, 1 + n_regular)
    if 1e-300 < share < MOST_STRAY:
        tails.stray[0] = share

    dof = tails.dof[0]
    proposal = dof * math.exp(random_step(rng, 1 / math.sqrt(rows.size), 2.0))
    log_ratio = _log_dof_posterior(proposal, rows, tails, squares)
    if log_ratio - _log_dof_posterior(dof, rows, tails, squares) > log_uniform(rng):
        dof = tails.dof[0] = proposal
    for row in range(rows.size):
        if weights[row]:
            shape = (dof + rows.n_observed[row]) / 2
            weights[row] = 2 * rng.standard_gamma(shape) / (dof + squares[row])


@nonallocating
def _rewarp(rows: Rows, scales: Scales, work: Array) -> float:
    """Warp the columns anew, and return the log of the warps' prior and of the slopes."""
    fill(work, 0.0)
    log_density, slopes = 0.0, repeat(0.0)
    for j in range(len(scales.warps)):
        warp_column(scales, j, rows, rows.weights, work)
        is_allowed = scales.limits[0, j] < scales.warps[j] < scales.limits[1, j]
        log_density -= (scales.warps[j] / WARP_SPREAD) ** 2 / 2 if is_allowed else math.inf
    for at in range(0, rows.size, WIDTH):
        slopes += load(work, at)
    return log_density + total(slopes)


@nonallocating
def update_warps(
    rng: Generator, gaussians: Gaussians, scales: Scales, labels: Array, filled: int
) -> None:
    """Move the warps along one of their directions, and with them propose every component afresh.

    As in a split, the components' part in the ratio is their evidence and their correction. The
    rows are left as the proposal warped them, so `prepare_rows` must follow.
    """
    rows, warps, work = gaussians.rows, scales.warps, gaussians.distances.squares
    spare = (len(gaussians.means) - SPARE_SLOTS) // 2
    if rows.n_complete < rows.size:
        for j in range(len(warps)):
            unwarp_missing(scales, j, rows.columns[j], rows.observed[j])
    needed = _rewarp(rows, scales, work) + log_uniform(rng)
    for k in range(filled):
        needed += gaussians.log_evidence(k) + gaussians.log_correction(k)
    copy(warps, scales.previous_warps)
    direction, step = scales.directions[pick(rng, len(warps))], random_step(rng, 0.5, 5.0)
    for j in range(len(warps)):
        warps[j] += step * direction[j]
    proposed = _rewarp(rows, scales, work)
    measure_moments(gaussians.moments, rows, labels, filled, spare)
    for k in range(spare, spare + filled):
        proposed += gaussians.log_evidence(k)
    for k in range(spare, spare + filled):
        if proposed > needed:
            gaussians.propose(rng, k)
            proposed += gaussians.log_correction(k)
    if proposed > needed:
        for k in range(filled):
            gaussians.copy_parameters(spare + k, k)
            gaussians.clear_statistics(k)
            gaussians.add_statistics(spare + k, k)
    else:
        copy(scales.previous_warps, warps)
