"""The logarithm of a running integral across one panel, from the logarithm of its integrand."""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import WIDTH, Lanes, any_of, largest, load, maximum, repeat, store
from pymc_simplex._perturbed.kernels.gauss_rule import (
    DERIVATIVE_WEIGHTS,
    NODES,
    RULE,
    RUNNING_WEIGHTS,
    integral,
    likely_error,
    roughness_of,
)
from pymc_simplex._perturbed.kernels.noise_logs import BELOW

#: A running integral is kept above this share of its integrand, where rounding could leave it.
FLOOR = 1e-20
# The least rise of the log integrand across a panel at which `_steeply` is tried.
_STEEP = 40.0
_MOST_STEPS = 8


@inline
def error_of(values: Lanes, mass: float) -> float:
    """Estimate the error, at any node, of a running integral whose total is `mass`."""
    return likely_error(roughness_of(values), mass, 1e-3) + 1e-16 * mass


@inline
def _apply(weights: np.ndarray, side: int, values: Lanes, line: np.ndarray) -> Lanes:
    store(line, 0, values)
    even = odd = repeat(0.0)
    for node in range(0, WIDTH, 2):
        even += line[node] * load(weights, (side, node, 0))
        odd += line[node + 1] * load(weights, (side, node + 1, 0))
    return even + odd


@nonallocating
def _steeply(logs: Lanes, log_carried: float, side: int, line: np.ndarray) -> tuple[Lanes, float]:
    """Integrate an integrand u that rises too fast for a polynomial, although log u is smooth.

    An antiderivative is r u, where r = (1 - r') / (log u)'. Iterating that converges quickly if the
    slope is steep. If it doesn't, the total that is returned is NaN.
    """
    level = largest(logs)
    slope = _apply(DERIVATIVE_WEIGHTS, side, logs - level, line)
    tolerance = 1e-11 + 1e-14 * abs(level)
    if any_of(~(slope > _STEEP)) or not roughness_of(logs - level) < tolerance:
        return logs, np.nan
    ratio = 1.0 / slope
    for _ in range(_MOST_STEPS):
        old, ratio = ratio, (1.0 - _apply(DERIVATIVE_WEIGHTS, side, ratio, line)) / slope
        if not any_of(~(abs(ratio - old) < tolerance * ratio)):
            break
    else:
        return logs, np.nan
    first, last = (0, WIDTH - 1) if side == BELOW else (WIDTH - 1, 0)
    # The outer nodes lie just inside the panel.
    store(line, 0, RULE[NODES, 0] / ratio)
    first_inset, last_inset = line[first], line[last]
    antiderivative = logs + log(ratio)
    store(line, 0, antiderivative)
    log_start = line[first] - first_inset
    unit = maximum(antiderivative, log_carried)
    running = exp(antiderivative - unit) - exp(log_start - unit) + exp(log_carried - unit)
    log_end = line[last] + last_inset
    log_total = max(log_end, log_carried) + math.log1p(math.exp(-abs(log_end - log_carried)))
    return unit + log(maximum(running, FLOOR)), log_total


@inline
def run_across(
    logs: Lanes, log_carried: float, side: int, line: np.ndarray
) -> tuple[Lanes, float, float, float]:
    """Integrate from this side of the panel, starting at what was carried into it.

    Returns the logs of the integral at the nodes and at the far end, then its error and the log of
    that error's unit. `line` is scratch.
    """
    store(line, 0, logs)
    if (line[WIDTH - 1] - line[0]) * (1 if side == BELOW else -1) > _STEEP:
        running, log_total = _steeply(logs, log_carried, side, line)
        if not np.isnan(log_total):
            return running, log_total, 0.0, 0.0
    level = max(largest(logs), log_carried)
    if level == -np.inf:
        return repeat(level), level, 0.0, 0.0
    values, carried = exp(logs - level), math.exp(log_carried - level)
    mass = integral(values)
    running = level + log(maximum(carried + _apply(RUNNING_WEIGHTS, side, values, line), FLOOR))
    error = error_of(values, mass) + (FLOOR if carried < 0.5 else 0.0)
    return running, level + math.log(max(carried + mass, FLOOR)), error, level
