"""Correlated measurements: Student's t on bent scales, with a share of stray rows.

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
from pymc_simplex._families.gaussian.kernels.rows import Distances, Rows, fill_distances
from pymc_simplex._families.table.kernels.bending import Scales, bend_column, unbend_missing
from pymc_simplex._sampler.engine.family import SPARE_SLOTS
from pymc_simplex._sampler.engine.metropolis import log_uniform, pick, random_step

# The share of stray rows is MOST_STRAY * Beta(STRAY_SHAPE, 1), which favours none at all.
MOST_STRAY, STRAY_SHAPE = 0.15, 0.25
DOF_PRIOR = (2.0, 0.1)  # The shape and rate of a gamma law (Juárez and Steel 2010).
BEND_SPREAD = 3.0  # Within its limits, a bend is normal around zero.


class Tails(NamedTuple):
    """What the density has beyond that of a Gaussian."""

    dof: Array  # (1,)
    stray: Array  # (1,)
    n_observed: Array  # each row's number of measurements
    log_background: Array
    log_slopes: Array  # summed over each row's observed cells
    log_factors: Array  # each row's log((1 - stray) * slopes * t's peak / the Gaussian's peak)
    peak_ratios: Array  # (D + 1,), the log of that last ratio, by number of measurements
    own: Array  # (2, padded rows), each row's square and log peak under its own component


@nonallocating
def _tabulate_peaks(dof: float, out: Array) -> None:
    for d in range(len(out)):
        out[d] = math.lgamma((dof + d) / 2) - math.lgamma(dof / 2) - d / 2 * math.log(dof / 2)


@inline
def log_add_lanes(a: Lanes, b: Lanes) -> Lanes:
    """Return log(exp(a) + exp(b))."""
    return maximum(a, b) + log(1.0 + exp(-abs(a - b)))


@inline
def log_regular(tails: Tails, at: int, squares: Array, log_peaks: Array) -> Lanes:
    """Return the log of the density's first term."""
    dof = tails.dof[0]
    fall = (dof + load(tails.n_observed, at)) * 0.5 * log(1.0 + load(squares, at) * (1 / dof))
    return load(tails.log_factors, at) + load(log_peaks, at) - fall


@nonallocating
def prepare_rows(rows: Rows, scales: Scales, tails: Tails) -> None:
    """Work out the bent rows and their factors, from the bends, the dof and the stray share."""
    fill(tails.log_slopes, 0.0)
    for j in range(len(rows.columns)):
        bend_column(scales, j, rows.observed[j], rows.columns[j], tails.log_slopes)
    _tabulate_peaks(tails.dof[0], tails.peak_ratios)
    log_share = math.log1p(-tails.stray[0])
    for row in range(rows.size):
        peak_ratio = tails.peak_ratios[np.uintp(tails.n_observed[row])]
        tails.log_factors[row] = log_share + tails.log_slopes[row] + peak_ratio


@nonallocating
def add_log_measurements(tails: Tails, distances: Distances, out: Array) -> None:
    """Add each row's log density, given its distances from a component."""
    log_stray = math.log(tails.stray[0])
    for at in range(0, len(tails.n_observed), WIDTH):
        regular = log_regular(tails, at, distances.squares, distances.log_peaks)
        stray = log_stray + load(tails.log_background, at)
        store(out, at, load(out, at) + log_add_lanes(regular, stray))


@nonallocating
def _log_dof_posterior(dof: float, rows: Rows, tails: Tails) -> float:
    """Return the log density of log(dof), with the regular rows' weights summed out."""
    _tabulate_peaks(dof, tails.peak_ratios)
    log_density, falls = DOF_PRIOR[0] * math.log(dof) - DOF_PRIOR[1] * dof, repeat(0.0)
    for row in range(rows.size):
        log_density += rows.weights[row] * tails.peak_ratios[np.uintp(tails.n_observed[row])]
    for at in range(0, rows.size, WIDTH):
        fall = (dof + load(tails.n_observed, at)) * log(1.0 + load(tails.own, (0, at)) * (1 / dof))
        falls += where(load(rows.weights, at) > 0.0, fall, 0.0)
    return log_density - total(falls) / 2


@nonallocating
def draw_weights(rng: Generator, rows: Rows, tails: Tails) -> None:
    """Draw which rows are stray, their share, the dof, and last the regular rows' weights."""
    weights, squares, log_stray = rows.weights, tails.own[0], math.log(tails.stray[0])
    for at in range(0, rows.size, WIDTH):
        log_odds = log_regular(tails, at, squares, tails.own[1]) - log_stray
        store(tails.own, (1, at), 1.0 / (1.0 + exp(log_odds - load(tails.log_background, at))))
    n_regular = 0.0
    for row in range(rows.size):
        weights[row] = rng.random() >= tails.own[1, row]
        n_regular += weights[row]
    share = rng.beta(STRAY_SHAPE + rows.size - n_regular, 1 + n_regular)
    if 1e-300 < share < MOST_STRAY:
        tails.stray[0] = share

    dof = tails.dof[0]
    proposal = dof * math.exp(random_step(rng, 1 / math.sqrt(rows.size), 2.0))
    log_ratio = _log_dof_posterior(proposal, rows, tails) - _log_dof_posterior(dof, rows, tails)
    if log_ratio > log_uniform(rng):
        dof = tails.dof[0] = proposal
    for row in range(rows.size):
        if weights[row]:
            shape = (dof + tails.n_observed[row]) / 2
            weights[row] = 2 * rng.standard_gamma(shape) / (dof + squares[row])


@nonallocating
def find_own_distances(gaussians: Gaussians, tails: Tails, labels: Array, count: int) -> None:
    """Fill `tails.own`."""
    distances, own = gaussians.distances, tails.own
    for k in range(count):
        fill_distances(gaussians.rows, gaussians.means[k], gaussians.whiteners[k], distances)
        for at in range(0, gaussians.rows.size, WIDTH):
            is_own = load(labels, at) == k
            store(own, (0, at), where(is_own, load(distances.squares, at), load(own, (0, at))))
            store(own, (1, at), where(is_own, load(distances.log_peaks, at), load(own, (1, at))))


@nonallocating
def _rebend(rows: Rows, scales: Scales, work: Array) -> float:
    """Bend the columns anew, and return the log of the bends' prior and of the slopes."""
    fill(work, 0.0)
    log_density, slopes = 0.0, repeat(0.0)
    for j in range(len(scales.bends)):
        bend_column(scales, j, rows.weights, rows.columns[j], work)
        is_allowed = scales.limits[0, j] < scales.bends[j] < scales.limits[1, j]
        log_density -= (scales.bends[j] / BEND_SPREAD) ** 2 / 2 if is_allowed else math.inf
    for at in range(0, rows.size, WIDTH):
        slopes += load(work, at)
    return log_density + total(slopes)


@nonallocating
def update_bends(
    rng: Generator, gaussians: Gaussians, scales: Scales, labels: Array, filled: int
) -> None:
    """Move the bends along one of their directions, and with them propose every component afresh.

    As in a split, the components' part in the ratio is their evidence and their correction. The
    rows are left as the proposal bent them, so `prepare_rows` must follow.
    """
    rows, bends, work = gaussians.rows, scales.bends, gaussians.distances.squares
    spare = (len(gaussians.means) - SPARE_SLOTS) // 2
    if rows.n_complete < rows.size:
        for j in range(len(bends)):
            unbend_missing(scales, j, rows.columns[j], rows.observed[j])
    needed = _rebend(rows, scales, work) + log_uniform(rng)
    for k in range(filled):
        needed += gaussians.log_evidence(k) + gaussians.log_correction(k)
    copy(bends, scales.previous_bends)
    direction, step = scales.directions[pick(rng, len(bends))], random_step(rng, 0.5, 5.0)
    for j in range(len(bends)):
        bends[j] += step * direction[j]
    proposed = _rebend(rows, scales, work)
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
        copy(scales.previous_bends, bends)
