"""From weights back to coordinates, by an exact draw of all that the weights leave open."""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel, subroutine
from pymc_simplex._compile.linalg import Array
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._weights.kernels.count_table import empty_count_table, fill_count_table


def variate_shapes(size: int, geometry: Array) -> Array:
    """Return the shapes of the unit-rate gamma variates that `fold` takes for a row."""
    return np.concatenate([np.ones(3 * size + 1), geometry[:1]])


@kernel
def fold(weights: Array, log_prior: Array, geometry: Array, variates: Array) -> Array:
    """Draw each row's first K coordinates from their distribution given its weights."""
    drawn = _fold_rows(as_rows(weights), as_rows(log_prior), as_rows(geometry), as_rows(variates))
    return drawn.reshape(weights.shape)


@kernel
def _fold_rows(weights: Array, log_priors: Array, geometries: Array, variates: Array) -> Array:
    rows, size = weights.shape
    shapes = log_priors.shape, geometries.shape, variates.shape
    if shapes != ((rows, size), (rows, 3), (rows, 3 * size + 2)):
        raise ValueError("the weights do not have the length of their count prior")
    drawn = np.empty((rows, size))
    for row in range(rows):
        _fold_row(weights[row], log_priors[row], geometries[row], variates[row], drawn[row])
    return drawn


@subroutine
def _fold_row(weights: Array, log_prior: Array, geometry: Array, variates: Array, z: Array) -> None:
    size = len(weights)
    gaps, extras, keys = variates[:size], variates[size : 2 * size], variates[2 * size : -2]
    uniform, gamma = math.exp(-variates[-2]), variates[-1]
    counts, shares, hazards = table = empty_count_table(size)
    least = fill_count_table(log_prior, geometry[0], geometry[1], table)
    count = 0
    for k in range(size):
        count += weights[k] > 0
    if count == 0 or counts[count - 1] != count:
        raise ValueError("the number of nonzero weights has no prior probability")

    # Draw the number of positive coordinates, among those that give this count.
    positives, remainder = count, uniform - shares[count - 1]
    while remainder > 0 and positives < size and counts[positives] == count:
        remainder -= shares[positives]
        positives += 1
    # The j-th gap between ranked masses is an exponential over j, up to their common scale. The
    # extra exponentials raise the shape of the total's gamma variate by one for each mass.
    excess, threshold, unscaled = 0.0, 0.0, 0.0
    for j in range(positives):
        gamma += extras[j]
        unscaled += gaps[j]
        if j < count:
            excess += gaps[j]
        else:
            threshold += gaps[j] / (j + 1)
    scale = gamma / geometry[1] / unscaled

    # The components that are off take the remaining ranks, in a random order.
    j, mass, height = count, threshold, 0.0
    for k in np.argsort(keys):
        if weights[k] > 0:
            z[k] = math.log1p(scale * (threshold + weights[k] * excess))
            continue
        if j < positives:
            z[k] = math.log1p(scale * mass)
            mass -= gaps[j] / (j + 1)
        else:  # Invert the cumulative hazard of the waiting time.
            r, growth = hazards[j - 1], math.expm1(gaps[j] / (size - j))
            height -= math.log1p(growth * (1 + (1 - r) * math.exp(height) / r))
            z[k] = height
        j += 1

    lift = -math.log(-math.expm1(-z[np.argsort(z)[size - least]]))
    for k in range(size):
        z[k] -= lift
