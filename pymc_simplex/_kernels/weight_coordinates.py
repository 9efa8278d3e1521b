"""The coordinates in which NUTS samples `SparseWeights`, and their density.

The manual's page on `SparseWeights` derives the formulas. In short, rank the K coordinates from
high to low, and lift them all so that the smallest allowed count is above zero. Then:

- the *rung* is the number above zero, and the count is the largest allowed one that it reaches;
- a component that is on has the mass `z + CURVATURE * z**2`, and the weights are their shares;
- each of the rest waits below the one before it, with a hazard that starts where it makes the
  density continuous and tends to one.
"""

import math
from typing import Any

import numpy as np

from pymc_simplex._kernels.jit import inline, kernel, subroutine
from pymc_simplex._kernels.rows import as_rows, shaped_like

CURVATURE = 0.25
# A hazard beyond these would be a wall or an abyss. The density steps there, and stays exact.
MIN_HAZARD = 1e-30
MAX_HAZARD = 8.0


@inline
def total_mass_prior(observations: Any) -> tuple[Any, Any]:
    """Return `a, b`: given the count `m`, the total mass is Gamma(a + m, rate b)."""
    shape = 1.0 + observations / 16.0
    return shape, shape / (1.0 + observations)


@inline
def _softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@subroutine
def _build_ladder(
    log_prior: np.ndarray, shape: float, rate: float, counts: np.ndarray, ladder: np.ndarray
) -> int:
    """Fill in each rung's count, its share of that count's probability, and its starting hazard.

    Entry `j` is the rung with `j + 1` coordinates above zero. Returns the smallest allowed count.
    """
    size = len(log_prior)
    following = size + 1
    for count in range(size, 0, -1):
        if log_prior[count - 1] == -np.inf:
            continue
        volume = 1.0
        for rung in range(count, following):
            counts[rung - 1] = count
            if following > size:
                ladder[0, rung - 1] = math.ldexp(1.0, -min(rung - count + 1, size - count))
            else:
                ladder[0, rung - 1] = 1.0 / (following - count)
            volume *= rung * (rung + 1) * rate / (shape + rung)
        for rung in range(count, min(following, size)):
            odds = ladder[0, rung] / ladder[0, rung - 1]
            if rung + 1 == following:
                odds *= volume * math.exp(log_prior[rung] - log_prior[count - 1])
            ladder[1, rung - 1] = min(max(odds / (size - rung), MIN_HAZARD), MAX_HAZARD)
        following = count
    return following


@subroutine
def _rank(u: np.ndarray, order: np.ndarray) -> None:
    """Shell-sort the positions of `u` into `order`, highest first."""
    for k in range(len(u)):
        order[k] = k
    gap = 1
    while gap < len(u) // 9:
        gap = 3 * gap + 1
    while gap > 0:
        for i in range(gap, len(u)):
            moving, j = order[i], i
            while j >= gap and u[order[j - gap]] < u[moving]:
                order[j] = order[j - gap]
                j -= gap
            order[j] = moving
        gap //= 3


@kernel
def _unfold(
    coordinates: np.ndarray,
    log_priors: np.ndarray,
    observations: np.ndarray,
    d_weights: np.ndarray,
    d_log_jacobian: np.ndarray,
    pull_back: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and log Jacobian, or the gradients in the coordinates and log prior."""
    rows, size = coordinates.shape
    if log_priors.shape != (rows, size) or d_weights.shape != (rows, size):
        raise ValueError("SparseWeights got a value whose shape is not that of its count prior")
    if observations.shape != (rows, 1) or d_log_jacobian.shape != (rows, 1):
        raise ValueError("SparseWeights needs one number of observations for each row")
    first, second = np.zeros((rows, size)), np.zeros((rows, size if pull_back else 1))
    integers, scratch = np.empty((2, size), np.int64), np.empty((4, size))
    order, counts, z, mass = integers[0], integers[1], scratch[2], scratch[3]

    for row in range(rows):
        u = coordinates[row]
        shape, rate = total_mass_prior(observations[row, 0])
        least = _build_ladder(log_priors[row], shape, rate, counts, scratch)
        valid = least <= size
        for k in range(size):
            valid &= math.isfinite(u[k])
        if not valid:
            for k in range(size):
                first[row, k] = np.nan
            second[row, 0] = np.nan
            continue

        _rank(u, order)
        pivot = u[order[least - 1]]
        lift = _softplus(-pivot)
        lifted_pivot = pivot + lift if pivot > 0 else _softplus(pivot)
        rung = least
        for j in range(size):
            z[j] = (u[order[j]] - pivot) + lifted_pivot
            if j >= least and z[j] > 0:
                rung = j + 1
        count = counts[rung - 1]
        threshold = z[count] if count < rung else 0.0

        total = 0.0
        for j in range(count):
            z[j] -= threshold
            mass[j] = z[j] * (1 + CURVATURE * z[j])
            total += mass[j]

        if not pull_back:
            log_jacobian = (
                math.log(scratch[0, rung - 1])
                + shape * math.log(rate * total)
                + count * math.log(rate)
                - rate * total
                - math.lgamma(shape + count)
                - math.lgamma(size - count + 1.0)
                - threshold
                - lift
            )
            for j in range(count):
                first[row, order[j]] = mass[j] / total
                log_jacobian += math.log(1 + 2 * CURVATURE * z[j])
            above, decay_above = 0.0, 1.0
            for j in range(rung, size):
                start, waiting, decay = scratch[1, j - 1], size - j, math.exp(z[j])
                here, before = start + (1 - start) * decay, start + (1 - start) * decay_above
                log_jacobian += math.log(waiting * start / here)
                log_jacobian -= waiting * (above - z[j] + math.log(here / before))
                above, decay_above = z[j], decay
            second[row, 0] = log_jacobian
            continue

        d_u, d_log_prior, seed = first[row], second[row], d_log_jacobian[row, 0]
        d_total = seed * (shape / total - rate)
        for j in range(count):
            d_total -= d_weights[row, order[j]] * mass[j] / total**2
        d_threshold = -seed
        for j in range(count):
            slope = 1 + 2 * CURVATURE * z[j]
            d_mass = d_weights[row, order[j]] / total + d_total
            d_u[order[j]] = d_mass * slope + seed * 2 * CURVATURE / slope
            d_threshold -= d_u[order[j]]
        if count < rung:
            d_u[order[count]] = d_threshold
        decay_above = 1.0
        for j in range(rung, size):
            start, waiting, decay = scratch[1, j - 1], size - j, math.exp(z[j])
            here = (waiting + 1) * start / (start + (1 - start) * decay)
            before = waiting * start / (start + (1 - start) * decay_above)
            d_u[order[j]] = seed * (here - 1)
            if j > rung:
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
    return first, second


@kernel
def unfold(
    u: np.ndarray, log_prior: np.ndarray, observations: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's weights, and the log density of `u` less that of those weights."""
    rows, sizes = as_rows(u), as_rows(observations)
    weights, log_jacobian = _unfold(rows, as_rows(log_prior), sizes, rows, sizes, np.bool_(False))
    return shaped_like(weights, u), shaped_like(log_jacobian, observations)


@kernel
def unfold_pullback(
    u: np.ndarray,
    log_prior: np.ndarray,
    observations: np.ndarray,
    d_weights: np.ndarray,
    d_log_jacobian: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Carry gradients in the results of `unfold` back to `u` and `log_prior`."""
    d_u, d_log_prior = _unfold(
        as_rows(u),
        as_rows(log_prior),
        as_rows(observations),
        as_rows(d_weights),
        as_rows(d_log_jacobian),
        np.bool_(True),
    )
    return shaped_like(d_u, u), shaped_like(d_log_prior, log_prior)


@kernel
def draw_coordinates(
    weights: np.ndarray,
    log_prior: np.ndarray,
    observations: float,
    gamma: float,
    exponentials: np.ndarray,
    shuffled: np.ndarray,
) -> np.ndarray:
    """Draw the coordinates of one vector of weights from their conditional distribution.

    The randomness is a unit-rate gamma variate for the total mass, K + 1 unit exponentials and a
    permutation of the K labels.
    """
    size = len(weights)
    if len(log_prior) != size or len(shuffled) != size or len(exponentials) != size + 1:
        raise ValueError("the weights do not have the length of their count prior")
    shape, rate = total_mass_prior(observations)
    counts, order, ladder = np.zeros(size, np.int64), np.empty(size, np.int64), np.empty((2, size))
    least = _build_ladder(log_prior, shape, rate, counts, ladder)
    count = 0
    for k in range(size):
        count += weights[k] > 0
    if count == 0 or counts[count - 1] != count:
        raise ValueError("the number of nonzero weights has no prior probability")

    rung, remainder = count, math.exp(-exponentials[size]) - ladder[0, count - 1]
    while remainder > 0 and rung < size and counts[rung] == count:
        remainder -= ladder[0, rung]
        rung += 1
    threshold = 0.0
    for j in range(count, rung):
        threshold += exponentials[j]

    z, j, height = np.empty(size), count, threshold
    for k in shuffled:
        if weights[k] > 0:
            mass = weights[k] * gamma / rate
            z[k] = threshold + 2 * mass / (1 + math.sqrt(1 + 4 * CURVATURE * mass))
            continue
        if j < rung:
            z[k] = height
            height -= exponentials[j]
        else:
            start, height = ladder[1, j - 1], 0.0 if j == rung else height
            growth = math.expm1(exponentials[j] / (size - j))
            height -= math.log1p(growth * (1 + (1 - start) * math.exp(height) / start))
            z[k] = height
        j += 1

    _rank(z, order)
    lift = -math.log(-math.expm1(-z[order[least - 1]]))
    for k in range(size):
        z[k] -= lift
    return z
