"""Every option's probability under normal noise of one scale, on a grid that all rows share.

The integrals are those of `race.py`. Here they are smooth and lie near the highest score, so for an
absolute error of 1e-13 the trapezoid rule needs no search, and a third of the nodes. That halves
the time to sample a model of market shares.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, kernel
from pymc_simplex._compile.lanes import WIDTH, lane_numbers, load, repeat, store, total
from pymc_simplex._compile.rows import as_rows, shaped_like
from pymc_simplex._perturbed.noise.kernels.formulas import FAR, keep_in_range, normal


@inline
def grid(options: int) -> tuple[float, float, int]:
    """Return the ends of the grid, from the highest score, and the nodes that ties need."""
    nodes = math.ceil(14 + 11 * math.log2(max(options, 2)))
    return -7.6, math.sqrt(2 * (29 + math.log(max(options, 2)))), nodes


@kernel
def _integrate(x: np.ndarray, cotangent: np.ndarray, pull_back: np.bool_) -> np.ndarray:
    rows, options = x.shape
    low, high, nodes = grid(options)
    nodes += -nodes % WIDTH
    spacing = (high - low) / (nodes - 1)
    results, hazards = np.zeros((rows, options)), np.empty((options, WIDTH))
    for row in range(rows):
        best, valid = -np.inf, True
        for j in range(options):
            best = max(best, x[row, j])
            valid &= x[row, j] < np.inf
        mass = 0.0
        for first in range(0, nodes, WIDTH):
            t = low + spacing * (lane_numbers() + first)
            product, exponent = repeat(1.0), repeat(0.0)
            hazard_sum = weighted_sum = repeat(0.0)
            for j in range(options):
                cdf, log_cdf, _, _, hazard = normal(t + min(best - x[row, j], FAR))
                store(hazards, (j, 0), hazard)
                product, exponent = keep_in_range(product * cdf, exponent + log_cdf)
                hazard_sum += hazard
                if pull_back and x[row, j] > -np.inf:
                    weighted_sum += cotangent[row, j] * hazard
            winning_cdf = product * exp(exponent)
            mass += total(winning_cdf * hazard_sum)
            for j in range(options):
                term = winning_cdf * load(hazards, (j, 0))
                if pull_back and x[row, j] > -np.inf:
                    term *= cotangent[row, j] * hazard_sum - weighted_sum
                results[row, j] += total(term)
        for j in range(options):
            results[row, j] *= 1 / mass if valid and best > -np.inf else np.nan
    return results


@kernel
def normal_race(x: np.ndarray) -> np.ndarray:
    """Return the probability that each entry wins its row."""
    rows = as_rows(x)
    return shaped_like(_integrate(rows, rows, np.False_), x)


@kernel
def normal_race_pullback(x: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
    """Return the gradient in `x`. The cotangent of an option that is not on offer is not read."""
    if cotangent.shape != x.shape:
        raise ValueError("the cotangent must have the shape of x")
    return shaped_like(_integrate(as_rows(x), as_rows(cotangent), np.True_), x)
