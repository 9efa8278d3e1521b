"""The rate that the precision matrices share, and the updates of it and of the pooling.

    precision ~ W(shape, rate + floor),    rate ~ W(hyper_shape, hyper_shape / shape * sharpness).

So `rate / shape` is a typical covariance, whose prior does not depend on the shape, and has the
mean 1 / sharpness. In many features that prior is firm about each variance, so there the diagonal
matrix of sharpnesses is learned too (Huang and Wand 2013).
"""

import math
from typing import NamedTuple

from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array, cholesky, invert_lower
from pymc_simplex._families.gaussian.kernels.priors import Pooling, propose_pooling
from pymc_simplex._families.gaussian.kernels.wishart import (
    add_gram,
    copy_lower,
    draw_wishart,
    log_normaliser,
    set_diagonal,
)
from pymc_simplex._sampler.engine.metropolis import log_uniform

SHARPNESS_PRIOR = (0.5, 0.0025)  # The shape and rate of a gamma law.


class PrecisionPrior(NamedTuple):
    """The floor is diagonal, and is `floors[0] + floors[1] * pooling.amount`."""

    pooling: Pooling
    hyper_shape: float
    sharpness: Array
    learns_sharpness: bool
    floors: Array
    rate: Array
    whitener: Array  # of rate + floor
    work: Array  # (4, D, D)


@nonallocating
def add_floor(prior: PrecisionPrior, amount: float, times: float, matrix: Array) -> None:
    """Add a multiple of the floor, as it is for this amount of pooling."""
    for i in range(len(matrix)):
        matrix[i, i] += times * (prior.floors[0, i] + prior.floors[1, i] * amount)


@nonallocating
def _log_determinant(prior: PrecisionPrior, rate: Array, floors: float) -> float:
    """Return `log |rate + floors * floor|`, and leave its Cholesky factor in `work[0]`."""
    factor = prior.work[0]
    copy_lower(rate, factor)
    add_floor(prior, prior.pooling.amount[0], floors, factor)
    return 2 * cholesky(factor, factor)


@nonallocating
def whiten_prior(prior: PrecisionPrior) -> None:
    """Bring `prior.whitener` up to date."""
    _log_determinant(prior, prior.rate, 1.0)
    copy_lower(prior.work[0], prior.whitener)
    invert_lower(prior.whitener)


@nonallocating
def _log_evidence(prior: PrecisionPrior, amount: float, sizes: Array, scatters: Array) -> float:
    """Return the log-likelihood of an amount of pooling, with the precisions summed out."""
    least, size, matrix = prior.pooling.least_shape, len(prior.rate), prior.work[0]
    growth, evidence = (least + amount) / (least + prior.pooling.amount[0]), 0.0
    for k in range(-1, len(sizes)):  # The first turn is for the prior's own normaliser.
        for i in range(size):
            for j in range(i + 1):
                matrix[i, j] = growth * prior.rate[i, j] + (scatters[k, i, j] / 2 if k >= 0 else 0)
        add_floor(prior, amount, 1.0, matrix)
        shape = least + amount + (sizes[k] / 2 if k >= 0 else 0)
        term = log_normaliser(shape, 2 * cholesky(matrix, matrix), size)
        evidence += term if k >= 0 else -len(sizes) * term
    return evidence


@nonallocating
def update_pooling(rng: Generator, prior: PrecisionPrior, sizes: Array, scatters: Array) -> None:
    """Change the shape and the rate in proportion, given each cluster's scatter about its mean.

    The precisions must be drawn next.
    """
    pooling = prior.pooling
    amount, log_ratio = propose_pooling(rng, pooling)
    log_ratio += _log_evidence(prior, amount, sizes, scatters)
    if log_ratio - _log_evidence(prior, pooling.amount[0], sizes, scatters) > log_uniform(rng):
        growth = (pooling.least_shape + amount) / (pooling.least_shape + pooling.amount[0])
        for i in range(len(prior.rate)):
            for j in range(i + 1):
                prior.rate[i, j] *= growth
        pooling.amount[0] = amount


@nonallocating
def _stretch_rate(rng: Generator, prior: PrecisionPrior, power: float) -> None:
    """Rescale the rate along a random direction, in a walk that no linear map alters."""
    rate, factor, inverse_scale, proposal = prior.rate, prior.work[0], prior.work[1], prior.work[2]
    log_ratio = -power * _log_determinant(prior, rate, 1.0)
    log_ratio -= prior.hyper_shape * _log_determinant(prior, rate, 0.0)
    # The direction is the rate's Cholesky factor times a point of the unit sphere.
    direction, length = prior.work[3, 0], 0.0
    for j in range(len(rate)):
        noise = rng.standard_normal()
        length += noise * noise
        for i in range(j, len(rate)):
            direction[i] = factor[i, j] * noise + (direction[i] if j else 0.0)
    change = math.expm1(rng.standard_normal() * (0.3 + 2 * rng.random())) / length
    for i in range(len(rate)):
        for j in range(i + 1):
            step = change * direction[i] * direction[j]
            proposal[i, j] = rate[i, j] + step
            log_ratio -= step * inverse_scale[i, j] * (1 if i == j else 2)
    log_ratio += power * _log_determinant(prior, proposal, 1.0)
    log_ratio += prior.hyper_shape * _log_determinant(prior, proposal, 0.0)
    if log_ratio > log_uniform(rng):
        copy_lower(proposal, rate)


@nonallocating
def update_rate(rng: Generator, prior: PrecisionPrior, whiteners: Array) -> None:
    """Update the rate given the precisions. Its density is proportional to

    |rate|^(hyper_shape - (D + 1) / 2) |rate + floor|^power exp(-trace(inverse_scale rate)).
    """  # noqa: D400
    rate, amount, size = prior.rate, prior.pooling.amount[0], len(prior.rate)
    factor, inverse_scale = prior.work[0], prior.work[1]
    proposal, root = prior.work[2], prior.work[3]
    shape = prior.pooling.least_shape + amount
    power = len(whiteners) * shape
    set_diagonal(inverse_scale, 0.0)
    for j in range(size):
        if prior.learns_sharpness:
            gamma = rng.standard_gamma(SHARPNESS_PRIOR[0] + prior.hyper_shape)
            prior.sharpness[j] = gamma / (
                SHARPNESS_PRIOR[1] + prior.hyper_shape * rate[j, j] / shape
            )
        inverse_scale[j, j] = prior.hyper_shape / shape * prior.sharpness[j]
    for k in range(len(whiteners)):
        add_gram(whiteners[k], 1.0, inverse_scale)

    # Propose rate + floor from the Wishart law that it would have if the floor were zero.
    cholesky(inverse_scale, factor)
    invert_lower(factor)
    draw_wishart(rng, prior.hyper_shape + power, factor, root)
    set_diagonal(proposal, 0.0)
    add_gram(root, 1.0, proposal)
    add_floor(prior, amount, -1.0, proposal)
    gain = _log_determinant(prior, proposal, 0.0)
    if math.isfinite(gain):
        gain -= _log_determinant(prior, proposal, 1.0)
        gain += _log_determinant(prior, rate, 1.0) - _log_determinant(prior, rate, 0.0)
        if (prior.hyper_shape - (size + 1) / 2) * gain > log_uniform(rng):
            copy_lower(proposal, rate)
    else:
        # Whether the proposal falls below the floor is independent of the current rate.
        for _ in range(2 + min(size, 8)):
            _stretch_rate(rng, prior, power)
    whiten_prior(prior)
