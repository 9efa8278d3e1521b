"""The log-probability of one choice under normal noise of one scale, for 32 rows at a time.

With `lead[j]` the chosen option's logit less that of rival j, the probability is the integral over
e of phi(e) * prod_j Phi(e + lead[j]). That integrand is log-concave, so Newton's method finds its
peak and its extent, however far out in a tail, and a short trapezoid rule does the rest.
"""

import math

import numpy as np

from pymc_simplex._compile.blocks import new_block
from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, kernel
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    any_of,
    load,
    maximum,
    minimum,
    repeat,
    sqrt,
    store,
    where,
)
from pymc_simplex._perturbed.kernels.noises import FAR, keep_in_range, normal

#: The rule ends where the log integrand has fallen this far below its peak.
DROP = 30.0
#: The log of how much wider the nodes lie at the right end, where the integrand is smoother.
FLARE = 0.7

_LEAD, _HAZARD, _SLOPE = range(0, 3 * WIDTH, WIDTH)


@inline
def rule_size(options: int) -> tuple[int, int]:
    """Count the Newton steps and the nodes that gave 3e-13 in a scan of gaps and ties."""
    doublings = math.log2(max(options, 2))
    return int(1 + doublings), int(25.5 + doublings * (2 + 0.6 * doublings))


@inline
def _log_integrand(rivals: np.ndarray, count: int, e: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the integrand's factor and exponent, and its log's slope and negated curvature."""
    product, exponent, slope, curvature = repeat(1.0), -0.5 * e * e, -e, repeat(1.0)
    for j in range(count):
        z = e + load(rivals, (j, _LEAD))
        cdf, log_cdf, _, _, hazard = normal(z)
        store(rivals, (j, _HAZARD), hazard)
        product, exponent = keep_in_range(product * cdf, exponent + log_cdf)
        slope += hazard
        curvature += where(z < -1e4, 1.0, hazard * (z + hazard))
    return product, exponent, slope, curvature


@inline
def _integrate(rivals: np.ndarray, count: int, steps: int, offsets: np.ndarray) -> Lanes:
    """Return log-probabilities, and leave their derivatives in the leads with the rivals."""
    peak = curvature = level = mass = repeat(0.0)
    for j in range(count):
        peak = maximum(-0.5 * load(rivals, (j, _LEAD)), peak)
        store(rivals, (j, _SLOPE), mass)
    for _ in range(steps):
        _, level, slope, curvature = _log_integrand(rivals, count, peak)
        peak += slope / curvature
        if not any_of(slope * slope > 0.02 * curvature):
            break
    # Curvature only grows to the left of the peak. To the right it falls, but never below 1.
    left = sqrt(2 * DROP / curvature)
    fall = maximum(-_log_integrand(rivals, count, peak + left)[2], left)
    span = 2.0 * left + sqrt(fall * fall + maximum(2 * DROP - left * fall, 0.0)) - fall
    for node in range(len(offsets)):
        e = peak - left + span * offsets[node, 0]
        product, exponent, _, _ = _log_integrand(rivals, count, e)
        # The bounds act only past gaps of 1e9, where the exponent's rounding error exceeds them.
        term = offsets[node, 1] * product * exp(minimum(maximum(exponent - level, -400.0), 600.0))
        mass += term
        for j in range(count):
            store(
                rivals, (j, _SLOPE), load(rivals, (j, _SLOPE)) + term * load(rivals, (j, _HAZARD))
            )
    for j in range(count):
        store(rivals, (j, _SLOPE), load(rivals, (j, _SLOPE)) / mass)
    return minimum(0.0, level + log(mass * span * (1 / math.sqrt(2 * math.pi))))


@inline
def flared_rule(nodes: int) -> np.ndarray:
    """Return rows of a position on [0, 1] and its weight."""
    rule = np.empty((nodes, 2))
    for node in range(nodes):
        growth = math.expm1(FLARE * node / (nodes - 1))
        rule[node, 0] = growth / math.expm1(FLARE)
        rule[node, 1] = (1 + growth) / math.expm1(FLARE) * FLARE / (nodes - 1)
    return rule


@kernel
def probit(x: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-probability of each row's choice, and its gradient in that row of `x`."""
    rows, options = x.shape
    if len(chosen) != rows:
        raise ValueError("there must be one choice for each row of logits")
    log_p, gradient = np.full(rows, -np.inf), np.zeros((rows, options))
    if options == 0:
        return log_p, gradient
    steps, nodes = rule_size(options)
    rule, results = flared_rule(nodes), np.empty(WIDTH)
    # Packed, because at a block's own stride the rivals would crowd a few sets of the cache.
    rivals = new_block(options).ravel()[: options * 3 * WIDTH].reshape(options, 3 * WIDTH)
    waiting = np.empty(WIDTH, np.intp)
    count = 0
    for row in range(rows):
        choice = chosen[row]
        own = x[row, choice] if 0 <= choice < options else -np.inf
        valid = own < np.inf
        for j in range(options - 1):
            rival = x[row, j + (j >= choice)]
            valid &= rival < np.inf
            rivals[j, count] = max(-FAR, min(own - rival, FAR))
        if not valid:
            log_p[row] = gradient[row, :] = np.nan
        elif own > -np.inf:
            waiting[count] = row
            count += 1
        if count == WIDTH or (row == rows - 1 and count > 0):
            for j in range(options - 1):
                for lane in range(count, WIDTH):
                    rivals[j, lane] = rivals[j, 0]
            store(results, 0, _integrate(rivals, options - 1, steps, rule))
            for lane in range(count):
                done, own_slope = waiting[lane], 0.0
                for j in range(options - 1):
                    gradient[done, j + (j >= chosen[done])] = -rivals[j, _SLOPE + lane]
                    own_slope += rivals[j, _SLOPE + lane]
                log_p[done], gradient[done, chosen[done]] = results[lane], own_slope
            count = 0
    return log_p, gradient
