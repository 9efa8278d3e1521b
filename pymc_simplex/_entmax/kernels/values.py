"""Sparsemax and entmax of each row of an array, without sorting.

With `degree = alpha - 1`, entmax is `p = max(1 + degree * (x - threshold), 0) ** (1 / degree)`, at
the threshold that makes it sum to one. Sparsemax has `degree = 1`, and passes None for alpha so
that the general case is left out of its machine code.
"""

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, kernel, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    Mask,
    any_of,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    store,
    total,
    where,
)
from pymc_simplex._compile.rows import as_rows, shaped_like
from pymc_simplex._entmax.kernels.layout import (
    gather_above,
    gather_short,
    keep_above,
    lane_peaks,
    new_buffers,
    row_largest,
    row_peak,
    row_total,
    row_values,
    scatter_long,
    scatter_short,
)

# Even softmax is zero, in floating point, this far below the largest score.
_FARTHEST_REACH = 750.0
_ROUNDING = 1e-15
# The buffers.
_SCORES, _PROBABILITIES, _SLOPES, _RESULT = range(4)


@kernel
def sparsemax(x: np.ndarray) -> np.ndarray:
    """Project each row onto the simplex."""
    return shaped_like(_normalize(as_rows(x), None), x)


@kernel
def entmax(x: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Apply entmax to each row. `alpha` has the shape of `x`, but for a last axis of length 1."""
    if alpha.shape[:-1] != x.shape[:-1] or alpha.shape[-1] != 1:
        raise ValueError("alpha must have one value for each row of x")
    return shaped_like(_normalize(as_rows(x), as_rows(alpha)), x)


@subroutine
def _normalize(rows: np.ndarray, alphas: np.ndarray | None) -> np.ndarray:
    n_rows, length = rows.shape
    p = np.empty((n_rows, length))
    if length == 0:
        return p
    side_by_side, buffers, positions = new_buffers(4, n_rows, length)
    scores, result = buffers[_SCORES], buffers[_RESULT]

    for first in range(0, n_rows, WIDTH if side_by_side else 1):
        degree = repeat(1.0)
        if alphas is not None:
            degree = row_values(alphas, first, side_by_side, result) - 1.0

        if side_by_side:
            gather_short(rows, first, scores)
            count = length * WIDTH
            peak = lane_peaks(scores, count)
        else:
            top = row_peak(rows[first])
            reach = min(1.0 / largest(degree), _FARTHEST_REACH)
            count = gather_above(rows[first], top, -reach, scores, positions)
            store(scores, count, repeat(-np.inf))
            peak = repeat(top)

        valid = (abs(peak) < np.inf) & (degree >= 0.0) & (degree < np.inf)
        if alphas is None:
            count = _project(buffers, positions, count, side_by_side, peak)
        else:
            up_to_two, above_two = valid & (degree <= 1.0), valid & (degree > 1.0)
            if any_of(up_to_two):
                _solve_up_to_two(buffers, count, side_by_side, peak, degree, up_to_two)
            if any_of(above_two):
                _solve_above_two(buffers, count, side_by_side, peak, degree, above_two)

        if side_by_side:
            if any_of(~valid):
                for start in range(0, count, WIDTH):
                    store(result, start, where(valid, load(result, start), np.nan))
            scatter_short(result, first, p)
        elif any_of(valid):
            scatter_long(result, positions, count, p[first])
        else:
            p[first].fill(np.nan)
    return p


@inline
def _project(
    buffers: np.ndarray, positions: np.ndarray, count: int, side_by_side: bool, peak: Lanes
) -> int:
    """Raise the threshold of sparsemax by Michelot's steps. Return the entries still in play.

    Each step halves either those entries or the surplus of the sum over one, so the time is linear
    in the length of the row.
    """
    scores, threshold = buffers[_SCORES], repeat(-1.0)
    for start in range(0, count, WIDTH):
        store(scores, start, load(scores, start) - peak)
    while True:
        # Two loops, since AVX2 has too few registers for both sums.
        mass, in_support = repeat(0.0), repeat(0.0)
        for start in range(0, count, WIDTH):
            mass += maximum(load(scores, start) - threshold, 0.0)
        for start in range(0, count, WIDTH):
            in_support += where(load(scores, start) > threshold, 1.0, 0.0)
        step = (row_total(mass, side_by_side) - 1.0) / row_total(in_support, side_by_side)
        if not any_of(step > _ROUNDING):
            break
        threshold += where(step > _ROUNDING, step, 0.0)
        if not side_by_side and count > max(WIDTH, 2 * total(in_support)):
            count = keep_above(largest(threshold) - _ROUNDING, scores, positions, count)
            store(scores, count, repeat(-np.inf))
    for start in range(0, count, WIDTH):
        p = load(scores, start) - threshold
        store(buffers, (_RESULT, start), where(p > 0.0, maximum(p - step, 0.0), 0.0))
    return count


@inline
def _solve_up_to_two(
    buffers: np.ndarray, count: int, side_by_side: bool, peak: Lanes, degree: Lanes, chosen: Mask
) -> None:
    """Raise the threshold by Newton's method, for alpha up to 2.

    `sum(p) ** degree` is convex in the threshold, so no step overshoots. For softmax one step is
    exact, and for sparsemax the steps are those of `_project`.
    """
    # `_finish` squares the error, provided that p has a bounded second derivative.
    tolerance = where(degree <= 0.5, 1e-12, _ROUNDING)
    threshold = repeat(0.0)
    while True:
        mass, slope = repeat(0.0), repeat(0.0)
        for start in range(0, count, WIDTH):
            p, s = _tsallis_exp(load(buffers, (_SCORES, start)) - peak - threshold, degree)
            store(buffers, (_PROBABILITIES, start), p)
            store(buffers, (_SLOPES, start), s)
            mass += p
            slope += s
        mass, slope = row_total(mass, side_by_side), row_total(slope, side_by_side)
        step = -_tsallis_log(1.0 / mass, degree) * mass / slope
        moving = chosen & (step > tolerance * (1.0 + threshold))
        if not any_of(moving):
            _finish(buffers, count, (mass - 1.0) / slope, chosen)
            return
        threshold = where(moving, threshold + step, threshold)


@inline
def _tsallis_exp(x: Lanes, degree: Lanes) -> tuple[Lanes, Lanes]:
    """Return `max(1 + degree * x, 0) ** (1 / degree)` and its derivative, also at `degree = 0`."""
    base = 1.0 + degree * x
    # Dividing by `base - 1`, and not by `degree * x`, cancels the rounding of `base`.
    value = exp(x * where(base == 1.0, 1.0, log(base) / (base - 1.0)))
    on = base > 0.0
    return where(on, value, 0.0), where(on, value / base, 0.0)


@inline
def _tsallis_log(x: Lanes, degree: Lanes) -> Lanes:
    """Invert `_tsallis_exp`."""
    logarithm = log(x)
    y = degree * logarithm
    series = 1 + y * (1 / 2 + y * (1 / 6 + y / 24))
    return logarithm * where(abs(y) < 1e-3, series, (exp(y) - 1) / y)


@subroutine
def _solve_above_two(
    buffers: np.ndarray, count: int, side_by_side: bool, peak: Lanes, degree: Lanes, chosen: Mask
) -> None:
    """Solve for the smallest nonzero probability, for alpha above 2.

    A double cannot hold the threshold precisely enough: at alpha = 10, a score with a probability
    of 0.01 lies within 1e-18 of one with none. But given the lowest score in the support and its
    probability `least`, every other probability is
    `(degree * (x - lowest) + least ** degree) ** (1 / degree)`, which is convex in `least`.
    """
    lowest = _lowest_in_support(buffers, count, side_by_side, peak, degree, chosen)
    root = 1.0 / degree
    least = repeat(1.0)
    while True:
        floor, inverse = _power(least, degree), 1.0 / least
        mass, slope = repeat(0.0), repeat(0.0)
        for start in range(0, count, WIDTH):
            lead = load(buffers, (_SCORES, start)) - lowest
            base = degree * lead + floor
            p = where(lead > 0.0, _power(base, root), where(lead == 0.0, least, 0.0))
            s = where(lead > 0.0, floor / base * (p * inverse), where(lead == 0.0, 1.0, 0.0))
            store(buffers, (_PROBABILITIES, start), p)
            store(buffers, (_SLOPES, start), s)
            mass += p
            slope += s
        step = (row_total(mass, side_by_side) - 1.0) / row_total(slope, side_by_side)
        moving = chosen & (step > _ROUNDING) & (step < least)
        if not any_of(moving):
            _finish(buffers, count, step, chosen)
            return
        least = where(moving, least - step, least)


@inline
def _lowest_in_support(
    buffers: np.ndarray, count: int, side_by_side: bool, peak: Lanes, degree: Lanes, chosen: Mask
) -> Lanes:
    """Find the lowest score that has a positive probability, by bisection.

    A score has one if cutting the row off at that score leaves a total probability below one.
    """
    root = 1.0 / degree
    lowest, low, high = peak, peak - root, peak
    while True:
        undecided = chosen & (low <= high)
        if not any_of(undecided):
            return lowest
        cut = low + 0.5 * (high - low)
        mass, below, above, met = repeat(0.0), repeat(-np.inf), repeat(np.inf), repeat(np.inf)
        for start in range(0, count, WIDTH):
            x = load(buffers, (_SCORES, start))
            mass += where(x > cut, _power(degree * (x - cut), root), 0.0)
            below = where(x < cut, maximum(x, below), below)
            above = where(x > cut, minimum(x, above), above)
            met = where(x >= cut, minimum(x, met), met)
        fits = row_total(mass, side_by_side) < 1.0
        lowest = where(undecided & fits, -row_largest(-met, side_by_side), lowest)
        high = where(undecided & fits, row_largest(below, side_by_side), high)
        low = where(undecided & ~fits, -row_largest(-above, side_by_side), low)


@inline
def _power(base: Lanes, exponent: Lanes) -> Lanes:
    return exp(exponent * log(base))


@inline
def _finish(buffers: np.ndarray, count: int, step: Lanes, chosen: Mask) -> None:
    """Take the last Newton step on the probabilities, where rounding can't swallow it."""
    for start in range(0, count, WIDTH):
        p = load(buffers, (_PROBABILITIES, start)) - step * load(buffers, (_SLOPES, start))
        earlier = load(buffers, (_RESULT, start))
        store(buffers, (_RESULT, start), where(chosen, maximum(p, 0.0), earlier))
