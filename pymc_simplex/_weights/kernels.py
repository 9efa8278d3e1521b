"""The coordinates in which NUTS samples `SparseWeights`, and their density.

The manual's page on `SparseWeights` derives the formulas. In short, rank the first K coordinates
from high to low, and lift them all so that the smallest allowed count is above zero. Then:

- the count is the largest that the prior allows, up to the number of positive coordinates;
- each positive coordinate z has the mass `exp(z) - 1`. The weights are in proportion to the excess
  of the `count` largest masses over the next largest, which is zero if there is none;
- each negative coordinate lies below the one before it by a waiting time. Its hazard starts at the
  value that makes the density continuous at zero, and tends to one.

A last coordinate is a rippled standard normal that only NUTS's choice of step size depends on.
A `geometry` is the shape and rate of the total mass, and the height of the ripples.
"""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel, nonallocating, subroutine
from pymc_simplex._compile.rows import as_rows, shaped_like

RIPPLE_FREQUENCY = 100.0
# A hazard beyond these would be an abyss or a wall. The density steps there, and stays exact.
MIN_HAZARD = 1e-30
MAX_HAZARD = 10.0


@nonallocating
def _log_face_density(count: int, size: int) -> float:
    """Log density of a flat Dirichlet on a uniformly chosen face, times K!."""
    return 2 * math.lgamma(count + 1.0) - math.log(count) + math.lgamma(size - count + 1.0)


@nonallocating
def _tabulate(
    log_prior: np.ndarray,
    shape: float,
    rate: float,
    counts: np.ndarray,
    shares: np.ndarray,
    hazards: np.ndarray,
) -> int:
    """Tabulate, for each number of positive coordinates from 1 to K, what follows from it.

    That is the count, the share of that count's probability, and the starting hazard of the next
    coordinate. Returns the smallest allowed count.
    """
    size = len(log_prior)
    following = size + 1
    for count in range(size, 0, -1):
        if log_prior[count - 1] == -np.inf:
            continue
        halves = 1.0
        for positives in range(count, following):
            counts[positives - 1] = count
            if positives < size:
                halves *= 0.5
            shares[positives - 1] = halves if following > size else 1.0 / (following - count)
        for positives in range(count, min(following, size)):
            odds = (
                shares[positives]
                / shares[positives - 1]
                * positives
                * (positives + 1)
                * rate
                / (shape + positives)
            )
            if positives + 1 == following:
                odds *= math.exp(log_prior[positives] - log_prior[count - 1])
            hazards[positives - 1] = min(max(odds / (size - positives), MIN_HAZARD), MAX_HAZARD)
        following = count
    return following


@kernel
def _unfold(
    coordinates: np.ndarray,
    log_priors: np.ndarray,
    geometries: np.ndarray,
    d_weights: np.ndarray,
    d_logs: np.ndarray,
    pull_back: np.bool_,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the results of `unfold`, or of `unfold_pullback`, which retraces its first half."""
    rows, size = log_priors.shape
    if coordinates.shape != (rows, size + 1) or geometries.shape != (rows, 3):
        raise ValueError("SparseWeights needs one more coordinate than it has weights")
    if pull_back and (d_weights.shape != (rows, size) or d_logs.shape != (rows, 2)):
        raise ValueError("SparseWeights got gradients of the wrong shape")
    first = np.zeros((rows, size + 1 if pull_back else size))
    second = np.zeros((rows, size if pull_back else 2))
    counts, z, mass = np.empty(size, np.int64), np.empty(size), np.empty(size)
    shares, hazards = np.empty(size), np.empty(size)

    for row in range(rows):
        u, shape, rate = coordinates[row], geometries[row, 0], geometries[row, 1]
        ripple, phase = geometries[row, 2], RIPPLE_FREQUENCY * u[size]
        least = _tabulate(log_priors[row], shape, rate, counts, shares, hazards)
        valid = least <= size
        for k in range(size):
            valid &= math.isfinite(u[k])
        if not valid:
            first[row], second[row] = np.nan, np.nan
            continue

        order = np.argsort(u[:size])[::-1]
        pivot = u[order[least - 1]]
        lifted_pivot, positives = max(pivot, 0.0) + math.log1p(math.exp(-abs(pivot))), least
        for j in range(size):
            z[j] = (u[order[j]] - pivot) + lifted_pivot
            if j >= least and z[j] > 0:
                positives = j + 1
        count = counts[positives - 1]
        total, total_height = 0.0, 0.0
        for j in range(positives):
            mass[j] = math.expm1(z[j])
            total += mass[j]
            total_height += z[j]
        threshold, excess = mass[count] if count < positives else 0.0, 0.0
        for j in range(count):
            excess += mass[j] - threshold

        if not pull_back:
            for j in range(count):
                first[row, order[j]] = (mass[j] - threshold) / excess
            face = _log_face_density(count, size)
            second[row, 0] = log_priors[row, count - 1] + face - math.lgamma(size + 1.0)
            log_jacobian = (
                math.log(shares[positives - 1] * (1 + ripple * math.cos(phase)))
                + (_log_face_density(positives, size) - face if count < positives else 0.0)
                + shape * math.log(rate * total)
                + positives * math.log(rate)
                - rate * total
                - math.lgamma(shape + positives)
                - math.lgamma(size - positives + 1.0)
                + total_height
                - (lifted_pivot - pivot)
                - 0.5 * (u[size] ** 2 + math.log(2 * math.pi))
            )
            above, decay_above = 0.0, 1.0
            for j in range(positives, size):
                start, waiting, decay = hazards[j - 1], size - j, math.exp(z[j])
                here, before = start + (1 - start) * decay, start + (1 - start) * decay_above
                log_jacobian += math.log(waiting * start / here)
                log_jacobian -= waiting * (above - z[j] + math.log(here / before))
                above, decay_above = z[j], decay
            second[row, 1] = log_jacobian
            continue

        d_u, d_log_prior, seed = first[row], second[row], d_logs[row, 1]
        d_log_prior[count - 1] = d_logs[row, 0]
        average, d_threshold = 0.0, 0.0
        for j in range(count):
            average += d_weights[row, order[j]] * (mass[j] - threshold) / excess
        for j in range(positives):
            d_mass = seed * (shape / total - rate)
            if j < count:
                d_excess = (d_weights[row, order[j]] - average) / excess
                d_mass, d_threshold = d_mass + d_excess, d_threshold - d_excess
            elif j == count:
                d_mass += d_threshold
            d_u[order[j]] = d_mass * (1 + mass[j]) + seed
        decay_above = 1.0
        for j in range(positives, size):
            start, waiting, decay = hazards[j - 1], size - j, math.exp(z[j])
            here = (waiting + 1) * start / (start + (1 - start) * decay)
            before = waiting * start / (start + (1 - start) * decay_above)
            d_u[order[j]] = seed * (here - 1)
            if j > positives:
                d_u[order[j - 1]] -= seed * before
            if MIN_HAZARD < start < MAX_HAZARD:
                d_log_start = seed * (1 - here * (1 - decay) + before * (1 - decay_above))
                d_log_prior[counts[j] - 1] += d_log_start
                d_log_prior[counts[j - 1] - 1] -= d_log_start
            decay_above = decay
        d_lift = -seed
        for k in range(size):
            d_lift += d_u[k]
        d_u[order[least - 1]] -= d_lift * math.exp(-lifted_pivot)
        slope = ripple * RIPPLE_FREQUENCY * math.sin(phase) / (1 + ripple * math.cos(phase))
        d_u[size] = -seed * (u[size] + slope)
    return first, second


@kernel
def unfold(
    u: np.ndarray, log_prior: np.ndarray, geometry: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's weights, and a pair: their log density, and what `u`'s adds to it."""
    rows = as_rows(u)
    weights, logs = _unfold(rows, as_rows(log_prior), as_rows(geometry), rows, rows, np.False_)
    return weights.reshape(log_prior.shape), logs.reshape((*u.shape[:-1], 2))


@kernel
def unfold_pullback(
    u: np.ndarray,
    log_prior: np.ndarray,
    geometry: np.ndarray,
    d_weights: np.ndarray,
    d_logs: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Carry gradients in the results of `unfold` back to `u` and `log_prior`."""
    d_u, d_log_prior = _unfold(
        as_rows(u),
        as_rows(log_prior),
        as_rows(geometry),
        as_rows(d_weights),
        as_rows(d_logs),
        np.True_,
    )
    return shaped_like(d_u, u), shaped_like(d_log_prior, log_prior)


def variate_shapes(size: int, geometry: np.ndarray) -> np.ndarray:
    """Return the shapes of the unit-rate gamma variates that `draw_coordinates` takes for a row."""
    return np.concatenate([np.ones(3 * size + 1), geometry[:1]])


@kernel
def draw_coordinates(
    weights: np.ndarray, log_prior: np.ndarray, geometry: np.ndarray, variates: np.ndarray
) -> np.ndarray:
    """Draw each row's first K coordinates from their distribution given its weights."""
    drawn = _draw_rows(as_rows(weights), as_rows(log_prior), as_rows(geometry), as_rows(variates))
    return drawn.reshape(weights.shape)


@kernel
def _draw_rows(
    weights: np.ndarray, log_priors: np.ndarray, geometries: np.ndarray, variates: np.ndarray
) -> np.ndarray:
    rows, size = weights.shape
    shapes = log_priors.shape, geometries.shape, variates.shape
    if shapes != ((rows, size), (rows, 3), (rows, 3 * size + 2)):
        raise ValueError("the weights do not have the length of their count prior")
    drawn = np.empty((rows, size))
    for row in range(rows):
        _draw_row(weights[row], log_priors[row], geometries[row], variates[row], drawn[row])
    return drawn


@subroutine
def _draw_row(
    weights: np.ndarray,
    log_prior: np.ndarray,
    geometry: np.ndarray,
    variates: np.ndarray,
    z: np.ndarray,
) -> None:
    size = len(weights)
    gaps, extras, keys = variates[:size], variates[size : 2 * size], variates[2 * size : -2]
    uniform, gamma = math.exp(-variates[-2]), variates[-1]
    counts, shares, hazards = np.zeros(size, np.int64), np.empty(size), np.empty(size)
    least = _tabulate(log_prior, geometry[0], geometry[1], counts, shares, hazards)
    count = 0
    for k in range(size):
        count += weights[k] > 0
    if count == 0 or counts[count - 1] != count:
        raise ValueError("the number of nonzero weights has no prior probability")

    positives, remainder = count, uniform - shares[count - 1]
    while remainder > 0 and positives < size and counts[positives] == count:
        remainder -= shares[positives]
        positives += 1
    # The j-th gap between ranked masses is an exponential over j, up to their common scale.
    excess, threshold, unscaled = 0.0, 0.0, 0.0
    for j in range(positives):
        gamma += extras[j]
        unscaled += gaps[j]
        if j < count:
            excess += gaps[j]
        else:
            threshold += gaps[j] / (j + 1)
    scale = gamma / geometry[1] / unscaled

    j, mass, height = count, threshold, 0.0
    for k in np.argsort(keys):  # a shuffle
        if weights[k] > 0:
            z[k] = math.log1p(scale * (threshold + weights[k] * excess))
            continue
        if j < positives:
            z[k] = math.log1p(scale * mass)
            mass -= gaps[j] / (j + 1)
        else:
            start, growth = hazards[j - 1], math.expm1(gaps[j] / (size - j))
            height -= math.log1p(growth * (1 + (1 - start) * math.exp(height) / start))
            z[k] = height
        j += 1

    lift = -math.log(-math.expm1(-z[np.argsort(z)[size - least]]))
    for k in range(size):
        z[k] -= lift
