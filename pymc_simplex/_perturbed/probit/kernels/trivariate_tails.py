"""The trivariate normal CDF where Plackett's sum cancels or underflows: slower, but all positive.

The first variable is integrated out numerically. Given its value, the other two have a bivariate
CDF. The integrand is log-concave, so zooming in finds where its mass lies.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, lane_numbers, largest, load, repeat, where
from pymc_simplex._perturbed.kernels.gauss_rule import (
    CLOSED_NODES,
    RULE,
    integral,
    likely_error,
    roughness_of,
)
from pymc_simplex._perturbed.noise.kernels.formulas import LOG_ROOT_TWO_PI, normal_log_cdf
from pymc_simplex._perturbed.probit.kernels.bivariate import bivariate_log_cdf

# The integral ends where the log of its integrand has fallen this far.
_DROP = 30.0
_MOST_ZOOMS, _MOST_PANELS = 30, 200


@inline
def _given(
    bounds: np.ndarray, correlation: np.ndarray, k: int, x: Lanes
) -> tuple[Lanes, Lanes, float]:
    """Return the other two bounds and their correlation, given that variable k equals x."""
    i, j = (k + 1) % 3, (k + 2) % 3
    first, second = math.sqrt(1 - correlation[i, k] ** 2), math.sqrt(1 - correlation[j, k] ** 2)
    partial = (correlation[i, j] - correlation[i, k] * correlation[j, k]) / (first * second)
    return (
        (bounds[i] - correlation[i, k] * x) / first,
        (bounds[j] - correlation[j, k] * x) / second,
        max(1e-15 - 1, min(partial, 1 - 1e-15)),
    )


@nonallocating
def _log_slice(bounds: np.ndarray, correlation: np.ndarray, k: int, x: Lanes) -> Lanes:
    """Return the log density that variable k equals x while the others are within bounds."""
    first, second, partial = _given(bounds, correlation, k, x)
    return bivariate_log_cdf(first, second, repeat(partial)) - 0.5 * x * x - LOG_ROOT_TWO_PI


@inline
def _integrate(bounds: np.ndarray, correlation: np.ndarray, k: int, at_bound: float) -> float:
    # The normal density alone bounds the integrand.
    level = max(at_bound, largest(_log_slice(bounds, correlation, k, repeat(min(bounds[k], 0.0)))))
    start = -math.sqrt(2 * (_DROP - level)) * (1 + 1e-12)
    end = min(bounds[k], -start)
    for _ in range(_MOST_ZOOMS):
        spacing = (end - start) / (WIDTH - 1)
        x = start + spacing * lane_numbers()
        logs = _log_slice(bounds, correlation, k, x)
        level = largest(logs)
        matters = logs >= level - _DROP
        start = max(start, -largest(where(matters, -x, -np.inf)) - spacing)
        end = min(end, largest(where(matters, x, -np.inf)) + spacing)
        if not end - start < spacing * WIDTH / 3:
            break
    # Panels march from left to right. A rough one is halved, and the next may be twice as long.
    mass, done, share = 0.0, 0.0, 1.0
    tolerance = 1e-11 + 1e-16 * abs(level)
    for attempt in range(_MOST_PANELS):
        share = min(share, 1 - done) if attempt < _MOST_PANELS - 1 else 1 - done
        x = start + (end - start) * (done + share * load(RULE, (CLOSED_NODES, 0)))
        logs = _log_slice(bounds, correlation, k, x)
        if largest(logs) > level:
            mass, level = mass * math.exp(level - largest(logs)), largest(logs)
        values = share * exp(logs - level)
        part = integral(values)
        is_rough = likely_error(roughness_of(values), part, 1e-3) > tolerance * (mass + part + 1e-3)
        if is_rough and attempt < _MOST_PANELS - 1:
            share /= 2
            continue
        mass, done, share = mass + part, done + share, 2 * share
        if done >= 1:
            break
    return level + math.log(mass * (end - start))


@nonallocating
def log_cdf_in_tails(
    bounds: np.ndarray,
    correlation: np.ndarray,
    is_pair: bool,
    bound_slopes: np.ndarray,
    pair_slopes: np.ndarray,
) -> float:
    """Return the log CDF and write its derivatives, as `follow_path` does.

    With `is_pair`, the third variable is independent and certain to be within its bound.
    """
    tightest = 0
    for k in range(3):
        bound_slopes[k] = largest(_log_slice(bounds, correlation, k, repeat(bounds[k])))
        tightest = k if bounds[k] < bounds[tightest] else tightest
    if is_pair:
        first, second, pair = repeat(bounds[0]), repeat(bounds[1]), repeat(correlation[0, 1])
        log_p = largest(bivariate_log_cdf(first, second, pair))
    else:
        log_p = _integrate(bounds, correlation, tightest, bound_slopes[tightest])
    for k in range(3):
        i, j = (k + 1) % 3, (k + 2) % 3
        # Given variable i at its bound, j is at its own and k is within.
        of_j, of_k, partial = _given(bounds, correlation, i, repeat(bounds[i]))
        within = normal_log_cdf((of_k - partial * of_j) / math.sqrt(1 - partial**2))
        log_rate = largest(within - 0.5 * of_j * of_j) - 0.5 * bounds[i] ** 2 - 2 * LOG_ROOT_TWO_PI
        pair_slopes[k] = math.exp(min(log_rate - log_p, 300.0)) / math.sqrt(
            1 - correlation[i, j] ** 2
        )
        bound_slopes[k] = math.exp(min(bound_slopes[k] - log_p, 300.0))
    return log_p
