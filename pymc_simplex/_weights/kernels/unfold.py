"""From coordinates to weights and log densities, and the gradients of those."""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import kernel, nonallocating, subroutine
from pymc_simplex._compile.linalg import Array
from pymc_simplex._compile.rows import as_rows, shaped_like
from pymc_simplex._weights.kernels.count_table import (
    MAX_HAZARD,
    MIN_HAZARD,
    CountTable,
    empty_count_table,
    fill_count_table,
)

RIPPLE_FREQUENCY = 100.0


class _Ranked(NamedTuple):
    """One row's first K coordinates, from high to low."""

    order: np.ndarray  # where each stands in the row
    z: Array  # their values after the lift
    masses: Array  # exp(z) - 1, for the positive ones
    least: int  # the smallest allowed count, whose coordinate is the pivot of the lift
    lift: float
    positives: int
    n_on: int  # the count; zero if the row is not valid, and then no other field means anything
    total: float  # of the masses
    threshold: float  # the largest mass that gets no weight
    excess: float  # the sum of the larger masses' excess over the threshold


@subroutine
def _rank(u: Array, log_prior: Array, geometry: Array, table: CountTable) -> _Ranked:
    """Fill the table, and do the work that the values and the gradients share."""
    size = len(log_prior)
    least = fill_count_table(log_prior, geometry[0], geometry[1], table)
    z, masses, is_valid = np.empty(size), np.empty(size), least <= size
    for k in range(size):
        z[k] = -u[k]
        is_valid &= math.isfinite(u[k])
    order = np.argsort(z)
    if not is_valid:
        return _Ranked(order, z, masses, least, 0.0, 0, 0, 0.0, 0.0, 0.0)

    pivot, positives = u[order[least - 1]], least
    softplus = max(pivot, 0.0) + math.log1p(math.exp(-abs(pivot)))
    for j in range(size):
        z[j] = (u[order[j]] - pivot) + softplus
        if j >= least and z[j] > 0:
            positives = j + 1
    count, total, excess = table.counts[positives - 1], 0.0, 0.0
    for j in range(positives):
        masses[j] = math.expm1(z[j])
        total += masses[j]
    threshold = masses[count] if count < positives else 0.0
    for j in range(count):
        excess += masses[j] - threshold
    lift = softplus - pivot
    return _Ranked(order, z, masses, least, lift, positives, count, total, threshold, excess)


@nonallocating
def _log_face_density(count: int, size: int) -> float:
    """Log density of a flat Dirichlet on a uniformly chosen face, times K!."""
    return 2 * math.lgamma(count + 1.0) - math.log(count) + math.lgamma(size - count + 1.0)


@nonallocating
def _log_density_of_negatives(z: Array, positives: int, hazards: Array) -> float:
    """Add up the log densities of the waiting times from each negative coordinate to the next.

    The coordinates that are not yet placed all wait, each with the hazard r / (r + (1 - r) e^z).
    """
    result, above, exp_above = 0.0, 0.0, 1.0
    for j in range(positives, len(z)):
        r, waiting, exp_here = hazards[j - 1], len(z) - j, math.exp(z[j])
        here, before = r + (1 - r) * exp_here, r + (1 - r) * exp_above
        result += math.log(waiting * r / here) - waiting * (above - z[j] + math.log(here / before))
        above, exp_above = z[j], exp_here
    return result


@subroutine
def _check_shapes(coordinates: Array, log_priors: Array, geometries: Array) -> None:
    rows, size = log_priors.shape
    if coordinates.shape != (rows, size + 1) or geometries.shape != (rows, 3):
        raise ValueError("SparseWeights needs one more coordinate than it has weights")


@kernel
def _unfold_rows(coordinates: Array, log_priors: Array, geometries: Array) -> tuple[Array, Array]:
    _check_shapes(coordinates, log_priors, geometries)
    rows, size = log_priors.shape
    weights, logs, table = np.zeros((rows, size)), np.empty((rows, 2)), empty_count_table(size)
    for row in range(rows):
        ranked = _rank(coordinates[row], log_priors[row], geometries[row], table)
        order, z, masses, _, lift, positives, count, total, threshold, excess = ranked
        if count == 0:
            weights[row], logs[row] = np.nan, np.nan
            continue
        for j in range(count):
            weights[row, order[j]] = (masses[j] - threshold) / excess
        face = _log_face_density(count, size)
        logs[row, 0] = log_priors[row, count - 1] + face - math.lgamma(size + 1.0)

        shape, rate, ripple = geometries[row, 0], geometries[row, 1], geometries[row, 2]
        # The total mass is Gamma(shape + positives, rate), and d mass / d z is exp(z).
        of_masses = shape * math.log(rate * total) + positives * math.log(rate) - rate * total
        of_masses -= math.lgamma(shape + positives)
        for j in range(positives):
            of_masses += z[j]
        if count < positives:
            of_masses += _log_face_density(positives, size) - face
        # Every order of the negative coordinates is as likely as any other.
        of_negatives = _log_density_of_negatives(z, positives, table.hazards)
        of_negatives -= math.lgamma(size - positives + 1.0)
        last = coordinates[row, size]
        of_last = math.log1p(ripple * math.cos(RIPPLE_FREQUENCY * last))
        of_last -= 0.5 * (last**2 + math.log(2 * math.pi))
        log_share = math.log(table.shares[positives - 1])
        # The derivative of the softplus is exp(-lift).
        logs[row, 1] = log_share + of_masses + of_negatives + of_last - lift
    return weights, logs


@kernel
def _pull_back_rows(
    coordinates: Array, log_priors: Array, geometries: Array, d_weights: Array, d_logs: Array
) -> tuple[Array, Array]:
    _check_shapes(coordinates, log_priors, geometries)
    rows, size = log_priors.shape
    if d_weights.shape != (rows, size) or d_logs.shape != (rows, 2):
        raise ValueError("SparseWeights got gradients of the wrong shape")
    d_coordinates, d_log_priors = np.zeros((rows, size + 1)), np.zeros((rows, size))
    table = empty_count_table(size)
    for row in range(rows):
        ranked = _rank(coordinates[row], log_priors[row], geometries[row], table)
        order, z, masses, least, _, positives, count, total, threshold, excess = ranked
        if count == 0:
            d_coordinates[row], d_log_priors[row] = np.nan, np.nan
            continue
        shape, rate, ripple = geometries[row, 0], geometries[row, 1], geometries[row, 2]
        d_u, d_log_prior, d_jacobian = d_coordinates[row], d_log_priors[row], d_logs[row, 1]
        d_log_prior[count - 1] = d_logs[row, 0]

        average, d_threshold = 0.0, 0.0
        for j in range(count):
            average += d_weights[row, order[j]] * (masses[j] - threshold) / excess
        for j in range(positives):
            d_mass = d_jacobian * (shape / total - rate)
            if j < count:
                d_excess = (d_weights[row, order[j]] - average) / excess
                d_mass, d_threshold = d_mass + d_excess, d_threshold - d_excess
            elif j == count:
                d_mass += d_threshold
            d_u[order[j]] = d_mass * (1 + masses[j]) + d_jacobian

        exp_above = 1.0
        for j in range(positives, size):  # the terms of `_log_density_of_negatives`
            r, waiting, exp_here = table.hazards[j - 1], size - j, math.exp(z[j])
            here = (waiting + 1) * r / (r + (1 - r) * exp_here)
            before = waiting * r / (r + (1 - r) * exp_above)
            d_u[order[j]] = d_jacobian * (here - 1)
            if j > positives:
                d_u[order[j - 1]] -= d_jacobian * before
            if MIN_HAZARD < r < MAX_HAZARD:
                d_log_r = d_jacobian * (1 - here * (1 - exp_here) + before * (1 - exp_above))
                d_log_prior[table.counts[j] - 1] += d_log_r
                d_log_prior[table.counts[j - 1] - 1] -= d_log_r
            exp_above = exp_here

        # The lift is added to every coordinate, and is a function of the pivot alone.
        d_lift = -d_jacobian
        for k in range(size):
            d_lift += d_u[k]
        d_u[order[least - 1]] -= d_lift * math.exp(-z[least - 1])
        last = coordinates[row, size]
        phase = RIPPLE_FREQUENCY * last
        slope = ripple * RIPPLE_FREQUENCY * math.sin(phase) / (1 + ripple * math.cos(phase))
        d_u[size] = -d_jacobian * (last + slope)
    return d_coordinates, d_log_priors


@kernel
def unfold(u: Array, log_prior: Array, geometry: Array) -> tuple[Array, Array]:
    """Return each row's weights, and a pair: their log density, and what `u`'s adds to it."""
    weights, logs = _unfold_rows(as_rows(u), as_rows(log_prior), as_rows(geometry))
    return weights.reshape(log_prior.shape), logs.reshape((*u.shape[:-1], 2))


@kernel
def unfold_pullback(
    u: Array, log_prior: Array, geometry: Array, d_weights: Array, d_logs: Array
) -> tuple[Array, Array]:
    """Carry gradients in the results of `unfold` back to `u` and `log_prior`."""
    d_u, d_log_prior = _pull_back_rows(
        as_rows(u), as_rows(log_prior), as_rows(geometry), as_rows(d_weights), as_rows(d_logs)
    )
    return shaped_like(d_u, u), shaped_like(d_log_prior, log_prior)
