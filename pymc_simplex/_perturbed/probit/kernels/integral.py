"""The chance that a standard normal total beats normal rivals, for 32 rows at a time.

That chance is the integral over e of phi(e) * prod_j Phi(ratio[j] * e + lead[j]), where `lead` is
in units of the rival's scale, and `ratio` is the winner's scale in the same units. The integrand is
log-concave, so Newton's method finds its peak and its extent, however far out in a tail. It is
steepest at its left end, so a trapezoid rule whose steps grow from left to right does the rest.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import (
    Lanes,
    any_of,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    sqrt,
    store,
    where,
)
from pymc_simplex._perturbed.noise.kernels.formulas import LOG_ROOT_TWO_PI, keep_in_range, normal

#: The rule ends where the log integrand has fallen this far below its peak.
DROP = 30.0
# A rival's own factor makes that fall within this many of its scales below its median.
_RIVAL_REACH = 9.7
# The steps have doubled in length at this many of the integrand's finest widths from its left end.
_DOUBLING_WIDTHS = 10.0
_MOST_NEWTON_STEPS, _MOST_NODES = 60, 1000

#: The lines that are kept for each rival, and for each ratio. The first is the input.
VALUE, DERIVATIVE, _HAZARD = range(3)
LINES = 3


@inline
def _ratio(ratios: np.ndarray | None, j: int) -> Lanes:
    return repeat(1.0) if ratios is None else load(ratios, (j, VALUE, 0))


@inline
def _integrand(
    leads: np.ndarray, ratios: np.ndarray | None, count: int, e: Lanes
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the integrand's factor and exponent, and its log's slope and negated curvature."""
    product, exponent, slope, curvature = repeat(1.0), -0.5 * e * e, -e, repeat(1.0)
    for j in range(count):
        ratio = _ratio(ratios, j)
        z = ratio * e + load(leads, (j, VALUE, 0))
        cdf, log_cdf, _, _, hazard = normal(z)
        store(leads, (j, _HAZARD, 0), hazard)
        product, exponent = keep_in_range(product * cdf, exponent + log_cdf)
        slope += ratio * hazard
        curvature += ratio * ratio * where(z < -1e4, 1.0, hazard * (z + hazard))
    return product, exponent, slope, curvature


@nonallocating
def _log_integrand(
    leads: np.ndarray, ratios: np.ndarray | None, count: int, e: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    product, exponent, slope, curvature = _integrand(leads, ratios, count, e)
    return log(product) + exponent, slope, curvature


@inline
def _survey(
    leads: np.ndarray, ratios: np.ndarray | None, count: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Return the integrand's left end, its length, its finest width, and the log of its peak."""
    peak, sharpest = repeat(0.0), repeat(1.0)
    for j in range(count):
        ratio = _ratio(ratios, j)
        peak = maximum(-ratio * load(leads, (j, VALUE, 0)) / (1.0 + ratio * ratio), peak)
        sharpest = maximum(ratio * ratio, sharpest)
    level = curvature = peak
    for _ in range(_MOST_NEWTON_STEPS):
        level, slope, curvature = _log_integrand(leads, ratios, count, peak)
        peak += slope / curvature
        # A sharp rival's curvature ends abruptly, so it is no sign that the peak is near.
        if not any_of(slope * slope > 0.02 * maximum(curvature / sharpest, 1.0)):
            break

    # Curvature only grows to the left of the peak. To the right it falls, but never below 1.
    left = reach = sqrt(2 * DROP / curvature)
    fall = maximum(-_log_integrand(leads, ratios, count, peak + reach)[1], reach)
    right = reach + sqrt(fall * fall + maximum(2 * DROP - reach * fall, 0.0)) - fall
    for j in range(count):
        ratio = _ratio(ratios, j)
        z = ratio * peak + load(leads, (j, VALUE, 0))
        left = minimum((maximum(z, 0.0) + _RIVAL_REACH) / ratio, left)
    # A step of Newton's method brings the left end closer, and can't overshoot.
    end_level, end_slope, end_curvature = _log_integrand(leads, ratios, count, peak - left)
    left -= minimum(maximum((level - DROP - end_level) / end_slope, 0.0), 0.7 * left)
    finest = 1.0 / sqrt(maximum(sqrt(curvature * end_curvature), 1.0 + sharpest))
    return peak - left, left + right, finest, level


@inline
def _beat_one_rival(leads: np.ndarray, ratios: np.ndarray | None) -> Lanes:
    """Use the closed form, which is Phi(lead / sqrt(1 + ratio^2))."""
    ratio = _ratio(ratios, 0)
    unit = 1.0 / sqrt(1.0 + ratio * ratio)
    z = load(leads, (0, VALUE, 0)) * unit
    cdf, log_cdf, _, _, hazard = normal(z)
    store(leads, (0, DERIVATIVE, 0), hazard * unit)
    if ratios is not None:
        store(ratios, (0, DERIVATIVE, 0), -hazard * z * ratio * unit * unit)
    return log(cdf) + log_cdf


@inline
def _add_to_derivative(lines: np.ndarray, j: int, term: Lanes) -> None:
    store(lines, (j, DERIVATIVE, 0), load(lines, (j, DERIVATIVE, 0)) + term)


@inline
def _scale_derivatives(lines: np.ndarray | None, count: int, factor: Lanes) -> None:
    if lines is not None:
        for j in range(count):
            derivative = where(factor == 0.0, 0.0, factor * load(lines, (j, DERIVATIVE, 0)))
            store(lines, (j, DERIVATIVE, 0), derivative)


@nonallocating
def beat_rivals(leads: np.ndarray, ratios: np.ndarray | None, count: int) -> Lanes:
    """Return the log of the chance, and write its derivatives in the leads and the ratios.

    Both arrays have the shape (rivals, LINES, WIDTH). Without `ratios`, they are all one.
    """
    if count < 2:
        return _beat_one_rival(leads, ratios) if count else repeat(0.0)
    start, length, finest, level = _survey(leads, ratios, count)
    # The nodes are e = start + stretch * (exp(u) - 1), for evenly spaced u.
    stretch = _DOUBLING_WIDTHS * finest
    folds = log(1.0 + length / stretch)
    # In a scan of gaps, ties and ratios, this many steps kept the error below 1e-12.
    steps_per_fold = max(27.0, 5 * (1 + math.log(count)))
    steps = int(largest(minimum(steps_per_fold * folds, _MOST_NODES))) + 1
    growth, weight, mass = exp(folds / steps), repeat(1.0), repeat(0.0)
    _scale_derivatives(leads, count, mass)
    _scale_derivatives(ratios, count, mass)
    for _ in range(steps + 1):
        e = start + stretch * (weight - 1.0)
        product, exponent, _, _ = _integrand(leads, ratios, count, e)
        # The bounds act only past gaps of 1e9, where the exponent's rounding error exceeds them.
        term = weight * product * exp(minimum(maximum(exponent - level, -400.0), 600.0))
        mass, weight = mass + term, weight * growth
        for j in range(count):
            tie = term * load(leads, (j, _HAZARD, 0))
            _add_to_derivative(leads, j, tie)
            if ratios is not None:
                _add_to_derivative(ratios, j, tie * e)
    _scale_derivatives(leads, count, 1.0 / mass)
    _scale_derivatives(ratios, count, 1.0 / mass)
    return minimum(0.0, level + log(mass * stretch * folds / steps) - LOG_ROOT_TWO_PI)
