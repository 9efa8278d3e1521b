"""The prior of the means, and the pooling of the covariances, in units of the columns' ranges."""

import math
from typing import NamedTuple

from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array
from pymc_simplex._sampler.engine.metropolis import pick_by_log_weight, random_step

POOLING_SPREAD = 2.0


class MeanPrior(NamedTuple):
    """In column j every mean is N(0, variances[j]), and that variance is one of a few options.

    A column in which the components hardly differ takes a small one, and then costs them nothing.
    """

    variances: Array
    options: Array
    log_probabilities: Array  # (D, options)
    log_weights: Array  # working memory, one for each option


class Pooling(NamedTuple):
    """The shape of the precisions' prior is `least_shape + amount[0]`.

    The greater it is, the more alike are the covariances. `log(amount)` is normal around
    `log(typical_amount)`. If that is zero, the shape is fixed.
    """

    amount: Array
    least_shape: float
    typical_amount: float


@nonallocating
def unless_irrelevant(prior: MeanPrior, j: int, centre: float) -> float:
    """Guess a mean from its rows' centre. In an irrelevant column the centre is only noise."""
    return centre if prior.variances[j] == prior.options[0] else 0.0


@nonallocating
def log_peak(prior: MeanPrior) -> float:
    """Return the log prior density of a mean at zero, times (2 pi)^(D / 2)."""
    log_density = 0.0
    for option in prior.options:
        columns = 0
        for variance in prior.variances:
            columns += variance == option
        log_density -= columns * math.log(option) / 2
    return log_density


@nonallocating
def log_fall(prior: MeanPrior, mean: Array) -> float:
    """Return the log prior density of a mean, less that at zero."""
    square = 0.0
    for j in range(len(mean)):
        square += mean[j] * mean[j] / prior.variances[j]
    return -square / 2


@nonallocating
def draw_mean_from_prior(rng: Generator, prior: MeanPrior, mean: Array) -> None:
    """Draw the mean of a component that holds no rows."""
    for j in range(len(mean)):
        mean[j] = rng.standard_normal() * math.sqrt(prior.variances[j])


@nonallocating
def update_column(
    rng: Generator, prior: MeanPrior, j: int, estimates: Array, precisions: Array, means: Array
) -> None:
    """Draw column j's variance with its means summed out, and then the means.

    The rows say that component k's mean is N(estimates[k], 1 / precisions[k]).
    """
    if len(prior.options) > 1:
        for option, variance in enumerate(prior.options):
            log_weight = prior.log_probabilities[j, option]
            for k in range(len(estimates)):
                widening = 1 + variance * precisions[k]
                square = estimates[k] ** 2 * precisions[k] / widening
                log_weight -= (math.log(widening) + square) / 2
            prior.log_weights[option] = log_weight
        prior.variances[j] = prior.options[pick_by_log_weight(rng, prior.log_weights)]
    for k in range(len(estimates)):
        precision = precisions[k] + 1 / prior.variances[j]
        centre = estimates[k] * precisions[k] / precision
        means[k, j] = centre + rng.standard_normal() / math.sqrt(precision)


@nonallocating
def propose_pooling(rng: Generator, pooling: Pooling) -> tuple[float, float]:
    """Take a step in log(amount), and return the new amount and the log ratio of the priors."""
    step, offset = random_step(rng, 0.1, 2.0), math.log(pooling.amount[0] / pooling.typical_amount)
    log_ratio = (offset**2 - (offset + step) ** 2) / (2 * POOLING_SPREAD**2)
    return pooling.amount[0] * math.exp(step), log_ratio
