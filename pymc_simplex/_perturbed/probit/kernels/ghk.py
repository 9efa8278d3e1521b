"""The remainder of `site_errors.py` by GHK on fixed points, which double until they are enough.

A rule that stopped at once would jump wherever its number of points changed. So each doubling is
faded in as the error before it grows, and the gradient includes the fading. With L_k the estimate
after k doublings and L_-1 = 0, the result is

    sum over k of share_k (L_k - L_k-1),   share_k+1 = share_k fade(share_k^2 variance_k / aim^2).

Here the lanes hold points, all for one row.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, load, repeat, store, total
from pymc_simplex._perturbed.kernels.scratch import new_lanes
from pymc_simplex._perturbed.noise.kernels.formulas import normal
from pymc_simplex._perturbed.probit.kernels.ghk_proposal import (
    BOUND,
    LINEAR,
    LOADINGS,
    LOG_FACTOR,
    PRECISION,
    SCALE,
    start_of,
)
from pymc_simplex._perturbed.probit.kernels.lane_matrices import add
from pymc_simplex._perturbed.probit.kernels.sobol import MOST_BATCHES, read_batch
from pymc_simplex._perturbed.probit.kernels.truncated_normal import quantile_below

# The points are cut into this many blocks, whose spread gives the variance.
_BLOCKS = 16
# Sobol blocks make up for each other's errors where the weights are smooth, and then only this part
# of that variance counts. An innovation with a scale below _SHARP puts a step in the weights.
_SMOOTH_PART, _SHARP = 0.2, 0.22


class Simulator(NamedTuple):
    """Scratch for one row. Slopes are in the parameters of `ghk_proposal.py`."""

    parameters: np.ndarray
    #: The result's slopes.
    slopes: np.ndarray
    #: Those of the last estimate, and of the present share.
    estimate_slopes: np.ndarray
    share_slopes: np.ndarray
    #: The slopes of the summed weights, by block and by lane. At LOG_FACTOR is the sum itself.
    block_sums: np.ndarray
    lane_sums: np.ndarray
    words: np.ndarray
    uniforms: np.ndarray
    #: What a batch keeps of each variable for the way back.
    means: np.ndarray
    hazards: np.ndarray
    innovations: np.ndarray
    draw_slopes: np.ndarray
    of_innovations: np.ndarray


@subroutine
def new_simulator(size: int) -> Simulator:
    count = start_of(size)
    return Simulator(
        np.empty(count),
        np.empty(count),
        np.empty(count),
        np.empty(count),
        np.empty((_BLOCKS, count)),
        new_lanes(count),
        np.empty((size, WIDTH), np.int64),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
        new_lanes(size),
    )


@inline
def fade(x: float, end: float) -> tuple[float, float]:
    """Rise smoothly from zero at x = 1 to one at x = `end`. Return the height and its slope."""
    t = min(max((x - 1) / (end - 1), 0.0), 1.0)
    return t * t * t * (10 + t * (6 * t - 15)), 30 * (t * (1 - t)) * (t * (1 - t)) / (end - 1)


@inline
def _add_batch(simulator: Simulator, size: int) -> None:
    """Draw a point in each lane, and add the slopes of its weight to `lane_sums`."""
    parameters, sums, innovations = simulator.parameters, simulator.lane_sums, simulator.innovations
    factor, exponent = repeat(1.0), repeat(parameters[LOG_FACTOR])
    for i in range(size):
        own, mean = start_of(i), repeat(0.0)
        for j in range(i):
            mean += parameters[own + LOADINGS + j] * load(innovations, (j, 0))
        # Taking out the variable's own site moves its innovation by `shift` standard deviations.
        scale, linear = parameters[own + SCALE], parameters[own + LINEAR]
        push = parameters[own + PRECISION] * mean - linear
        shift = scale * push
        z = shift + (mean + parameters[own + BOUND]) * (1 / scale)
        cdf, cdf_exponent, _, _, hazard = normal(z)
        factor *= cdf
        exponent += cdf_exponent + 0.5 * (shift * shift + mean * (push - linear))
        draw = draw_slope = repeat(0.0)
        if i < size - 1:
            draw, draw_slope = quantile_below(load(simulator.uniforms, (i, 0)), cdf, cdf_exponent)
        store(innovations, (i, 0), scale * (shift - draw))
        store(simulator.means, (i, 0), mean)
        store(simulator.hazards, (i, 0), hazard)
        store(simulator.draw_slopes, (i, 0), draw_slope)
        store(simulator.of_innovations, (i, 0), repeat(0.0))

    weight = factor * exp(exponent)
    add(sums, (LOG_FACTOR, 0), weight)
    for i in range(size - 1, -1, -1):
        own, mean = start_of(i), load(simulator.means, (i, 0))
        scale, precision = parameters[own + SCALE], parameters[own + PRECISION]
        push = precision * mean - parameters[own + LINEAR]
        of_innovation = load(simulator.of_innovations, (i, 0))
        of_z = weight - scale * of_innovation * load(simulator.draw_slopes, (i, 0))
        of_z *= load(simulator.hazards, (i, 0))
        of_push = scale * (scale * (weight * push + of_innovation) + of_z)
        of_bound = of_z * (1 / scale)
        of_log_scale = of_innovation * load(innovations, (i, 0)) + of_push * push
        of_log_scale -= of_bound * (mean + parameters[own + BOUND])
        add(sums, (own + SCALE, 0), of_log_scale * (1 / scale))
        add(sums, (own + BOUND, 0), of_bound)
        add(sums, (own + LINEAR, 0), -of_push - weight * mean)
        add(sums, (own + PRECISION, 0), mean * (of_push + 0.5 * weight * mean))
        of_mean = of_push * precision + of_bound + weight * push
        for j in range(i):
            add(sums, (own + LOADINGS + j, 0), of_mean * load(innovations, (j, 0)))
            add(simulator.of_innovations, (j, 0), of_mean * parameters[own + LOADINGS + j])


@nonallocating
def _fill_blocks(simulator: Simulator, size: int, batches_each: int) -> None:
    """Bring each block to this many batches, from half as many. One batch starts afresh."""
    block_sums, count = simulator.block_sums, start_of(size)
    for block in range(_BLOCKS):
        if batches_each > 1 and 2 * block < _BLOCKS:
            for at in range(count):
                block_sums[block, at] = block_sums[2 * block, at] + block_sums[2 * block + 1, at]
            continue
        for at in range(count):
            store(simulator.lane_sums, (at, 0), repeat(0.0))
        for batch in range(block * batches_each, (block + 1) * batches_each):
            read_batch(batch, size - 1, simulator.words, simulator.uniforms)
            _add_batch(simulator, size)
        for at in range(count):
            block_sums[block, at] = total(load(simulator.lane_sums, (at, 0)))


@inline
def _counted_part(parameters: np.ndarray, size: int) -> tuple[float, float]:
    """Return the part of the blocks' variance that counts, and the rate at which its log falls.

    That log's slope in a scale is minus the rate over the fifth power of the scale.
    """
    sharpness = 0.0
    for i in range(size):
        sharpness += (_SHARP / parameters[start_of(i) + SCALE]) ** 4
    part = (_SMOOTH_PART + sharpness) / (1 + sharpness)
    return part, 4 * _SHARP**4 * (1 / (_SMOOTH_PART + sharpness) - 1 / (1 + sharpness))


@nonallocating
def sample(simulator: Simulator, size: int, first_share: float, aim: float) -> tuple[float, float]:
    """Return the result and its slope in `first_share`, and write its other slopes.

    The result is `first_share` times the remainder, with a standard error of about `aim` or less.
    """
    sums, share_slopes, count = simulator.block_sums, simulator.share_slopes, start_of(size)
    for at in range(count):
        simulator.slopes[at] = simulator.estimate_slopes[at] = share_slopes[at] = 0.0
    result = of_first_share = last_estimate = 0.0
    share, share_per_first, batches_each = first_share, 1.0, 1
    counted, rate = _counted_part(simulator.parameters, size)
    while share > 0 and batches_each * _BLOCKS <= MOST_BATCHES:
        _fill_blocks(simulator, size, batches_each)
        mass, squares = 1e-150, 0.0
        for block in range(_BLOCKS):
            mass += sums[block, LOG_FACTOR]
        for block in range(_BLOCKS):
            squares += (sums[block, LOG_FACTOR] / mass - 1 / _BLOCKS) ** 2
        estimate = math.log(mass / (_BLOCKS * batches_each * WIDTH))
        # The blocks' variance is `squares`, but for Bessel's correction.
        excess_per_square = counted * (share / aim) ** 2 * _BLOCKS / (_BLOCKS - 1)
        kept, of_excess = fade(excess_per_square * squares, 2.0)
        next_per_share = kept + 2 * of_excess * excess_per_square * squares
        next_per_square = share * of_excess * excess_per_square

        change = estimate - last_estimate
        for at in range(count):
            estimate_slope = moment = 0.0
            for block in range(_BLOCKS):
                estimate_slope += sums[block, at]
                moment += sums[block, at] * sums[block, LOG_FACTOR]
            estimate_slope /= mass
            squares_slope = 2 * (moment / mass**2 - (squares + 1 / _BLOCKS) * estimate_slope)
            simulator.slopes[at] += share * (estimate_slope - simulator.estimate_slopes[at])
            simulator.slopes[at] += share_slopes[at] * change
            simulator.estimate_slopes[at] = estimate_slope
            share_slopes[at] = next_per_share * share_slopes[at] + next_per_square * squares_slope
        for i in range(size):
            at = start_of(i) + SCALE
            share_slopes[at] -= next_per_square * squares * rate / simulator.parameters[at] ** 5
        result, of_first_share = result + share * change, of_first_share + share_per_first * change
        share, share_per_first = share * kept, share_per_first * next_per_share
        last_estimate, batches_each = estimate, 2 * batches_each
    return result, of_first_share
