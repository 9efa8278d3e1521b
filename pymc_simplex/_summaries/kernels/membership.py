"""Membership probabilities for a tile of draws and rows, and assignments drawn from them."""

import math

import numpy as np

from pymc_simplex._compile.blocks import normalise
from pymc_simplex._compile.jit import kernel
from pymc_simplex._compile.linalg import Array
from pymc_simplex._mixture.kernels.gaussian import log_densities, whiten


@kernel
def gaussian_log_terms(
    points: Array,
    features: np.ndarray,
    weights: Array,
    means: Array,
    covariances: Array,
    draws: np.ndarray,
    components: np.ndarray,
    out: Array,
) -> None:
    """Fill `out[i, j]` with log(weight * density) of `components[i, j]` in `draws[i]`.

    `points` has a line for each of the `features` that were observed, padded as `out` is.
    """
    size = len(features)
    mean, cov, whitener = np.empty(size), np.empty((size, size)), np.empty((size, size))
    for i, draw in enumerate(draws):
        for line, k in enumerate(components[i]):
            if k < 0:
                for row in range(out.shape[2]):
                    out[i, line, row] = -np.inf
                continue
            for a in range(size):
                mean[a] = means[draw, k, features[a]]
                for b in range(size):
                    cov[a, b] = covariances[draw, k, features[a], features[b]]
            log_peak = whiten(cov, whitener) + math.log(weights[draw, k])
            log_densities(points, out.shape[2], mean, whitener, log_peak, out[i], line)


@kernel
def normalise_draws(terms: Array, log_sums: Array) -> None:
    """Turn padded (draws, components, rows) log terms into shares, and keep their log sums."""
    for i in range(len(terms)):
        normalise(terms[i], terms.shape[1], terms.shape[2], log_sums[i : i + 1])


@kernel
def choose_components(probabilities: Array, uniforms: Array) -> np.ndarray:
    """Invert each row's distribution over components. A row with no probability gets -1."""
    draws, rows = uniforms.shape
    chosen = np.empty((draws, rows), np.int16)
    remaining = np.empty(rows)
    for i in range(draws):
        for row in range(rows):
            remaining[row], chosen[i, row] = uniforms[i, row], -1
        for k in range(probabilities.shape[1]):
            for row in range(rows):
                # Should rounding leave something over, the last possible component takes it.
                share = probabilities[i, k, row]
                chosen[i, row] = k if (remaining[row] >= 0) & (share > 0) else chosen[i, row]
                remaining[row] -= share
    return chosen
