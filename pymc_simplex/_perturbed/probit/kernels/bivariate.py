"""The logarithm of the bivariate normal CDF, with relative accuracy in any tail.

The CDF grows with the correlation at the rate of the density (Plackett 1954). Starting from a
correlation of -1 and writing the correlation as tanh(y), nothing is subtracted:

    Phi2(h, k; r) = max(0, Phi(h) - Phi(-k))
                    + exp(-a - b) / (2 pi) * integral to atanh(r) of exp(-a/w - b w) sech(y) dy,

where w = exp(2 y), a = (h + k)^2 / 8 and b = (h - k)^2 / 8.
"""

import numpy as np
from numpy.polynomial import legendre

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    any_of,
    largest,
    maximum,
    minimum,
    repeat,
    sqrt,
    where,
)
from pymc_simplex._perturbed.kernels.gauss_rule import NODES, RULE, WEIGHTS
from pymc_simplex._perturbed.noise.kernels.formulas import LOG_ROOT_TWO_PI, normal, normal_log_cdf

# The integral ends where the log of its integrand has fallen this far.
_DROP = 30.0
# The greatest length of a panel, in y.
_PANEL = 4.0
# The short rule, on [-1, 1], and how far it keeps seven digits.
_SHORT_NODES, _SHORT_WEIGHTS = legendre.leggauss(20)
_STRONGEST, _LEAST_LIKELY = 0.995, 1e-6


@nonallocating
def bivariate_log_cdf(h: Lanes, k: Lanes, correlation: Lanes) -> Lanes:
    """Return log P(X < h, Y < k) for standard normals with a correlation inside (-1, 1)."""
    a, b = 0.125 * (h + k) * (h + k) + 1e-100, 0.125 * (h - k) * (h - k) + 1e-100
    last_w = (1 + correlation) / (1 - correlation)
    peak_w = minimum(sqrt(a / b), last_w)
    # With w = peak_w * v, the exponent lies rise * (1 / v - 1) + fall * (v - 1) below its peak.
    rise, fall = a / peak_w, b * peak_w
    root = sqrt((rise - fall) * (rise - fall) + _DROP * (2.0 * (rise + fall) + _DROP))
    outer = 0.5 * (rise + fall + _DROP + root)
    end = 0.5 * log(minimum(outer / fall, last_w / peak_w))
    start = maximum(0.5 * log(rise / outer), minimum(end, -0.5 * log(peak_w)) - _DROP)
    panels = 1 + int(min(max(largest(end - start), 0.0), 100.0) / _PANEL)
    length, root_peak = maximum(end - start, 1e-300) / panels, sqrt(peak_w)
    mass = repeat(0.0)
    for panel in range(panels):
        for node in range(1, WIDTH - 1):
            root_v = exp(start + length * (panel + RULE[NODES, node]))
            v, root_w = root_v * root_v, root_v * root_peak
            bell = exp(minimum((v - 1.0) * (rise / v - fall), 0.0))
            mass += bell * RULE[WEIGHTS, node] * root_w / (1.0 + root_w * root_w)
    grown = log(2.0 * length * mass) - (a + b + rise + fall + 2 * LOG_ROOT_TWO_PI)

    inner = normal_log_cdf(minimum(h, k))
    overlap = 1.0 - exp(normal_log_cdf(-maximum(h, k)) - inner)
    opposed = where(overlap > 0.0, inner + log(overlap), -np.inf)
    larger = maximum(grown, opposed)
    return larger + log(1.0 + exp(minimum(grown, opposed) - larger))


@nonallocating
def quick_bivariate_log_cdf(h: Lanes, k: Lanes, correlation: Lanes) -> Lanes:
    """Do what `bivariate_log_cdf` does, to seven digits or more, and mostly by one short rule.

    The rule starts from a correlation of zero. Its variable is v, where v^4 is w or 1 / w.
    """
    sign, strength = where(correlation < 0.0, -1.0, 1.0), abs(correlation)
    a, b = 0.125 * (h + sign * k) * (h + sign * k), 0.125 * (h - sign * k) * (h - sign * k)
    length, mass = 1.0 - sqrt(sqrt((1.0 - strength) / (1.0 + strength))), repeat(0.0)
    for node in range(len(_SHORT_NODES)):
        v = 1.0 - length * (0.5 + 0.5 * _SHORT_NODES[node])
        w = (v * v) * (v * v)
        inverse = 1.0 / (w * (1.0 + w))
        bell = exp(-(1.0 + w) * (a + b * (1.0 + w) * inverse))
        mass += _SHORT_WEIGHTS[node] * v * w * inverse * bell
    (h_cdf, h_exponent, _, _, _), (k_cdf, k_exponent, _, _, _) = normal(h), normal(k)
    p = h_cdf * k_cdf * exp(h_exponent + k_exponent) + sign * length * mass * (1 / np.pi)
    is_beyond = (strength > _STRONGEST) | (p < _LEAST_LIKELY)
    if any_of(is_beyond):
        return where(is_beyond, bivariate_log_cdf(h, k, correlation), log(p))
    return log(p)
