"""Membership probabilities for a tile of draws and rows, and assignments drawn from them."""

import math

import numpy as np

from pymc_simplex._compile.blocks import normalise
from pymc_simplex._compile.jit import kernel, nonallocating
from pymc_simplex._compile.lanes import WIDTH, load, repeat, store, where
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
    whitened, log_peak = (-1, -1), 0.0
    for i, draw in enumerate(draws):
        for line, k in enumerate(components[i]):
            if k < 0:
                _rule_out(out[i, line])
                continue
            which = min(draw, len(covariances) - 1), min(k, covariances.shape[1] - 1)
            if which != whitened:  # Tied covariances are factorised once.
                for a in range(size):
                    for b in range(size):
                        cov[a, b] = covariances[which[0], which[1], features[a], features[b]]
                whitened, log_peak = which, whiten(cov, whitener)
            for a in range(size):
                mean[a] = means[draw, k, features[a]]
            log_top = log_peak + math.log(weights[draw, k])
            log_densities(points, out.shape[2], mean, whitener, log_top, out[i], line)


@kernel
def diagonal_log_terms(
    points: Array,
    weights: Array,
    means: Array,
    variances: Array,
    draws: np.ndarray,
    components: np.ndarray,
    out: Array,
) -> None:
    """Do as `gaussian_log_terms` for diagonal covariances, skipping the `points` that are NaN."""
    size = len(points)
    inverse_spreads, log_areas = np.empty(size), np.empty(size)
    for i, draw in enumerate(draws):
        for line, k in enumerate(components[i]):
            if k < 0:
                _rule_out(out[i, line])
                continue
            own = variances[min(draw, len(variances) - 1), min(k, variances.shape[1] - 1)]
            for j in range(size):
                variance = own[min(j, len(own) - 1)]
                inverse_spreads[j] = 1 / math.sqrt(variance)
                log_areas[j] = math.log(2 * math.pi * variance)
            mean, terms, log_weight = means[draw, k], out[i], math.log(weights[draw, k])
            for at in range(0, out.shape[2], WIDTH):
                deviance = repeat(0.0)
                for j in range(size):
                    x = load(points, (j, at))
                    z = (x - mean[j]) * inverse_spreads[j]
                    deviance += where(x == x, z * z + log_areas[j], 0.0)
                store(terms, (line, at), log_weight - 0.5 * deviance)


@nonallocating
def _rule_out(terms: Array) -> None:
    for row in range(len(terms)):
        terms[row] = -np.inf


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
