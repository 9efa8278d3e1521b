"""The scores that give a race these probabilities, by Newton's method on their logarithms.

The Jacobian of the log-probabilities is minus `coupling` off its diagonal, and its rows sum to
zero. With one score held still it can be solved without pivoting, and without subtraction.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp
from pymc_simplex._compile.jit import inline, kernel, nonallocating
from pymc_simplex._compile.lanes import WIDTH, lane_numbers, largest, load, total, where
from pymc_simplex._perturbed.argmax.kernels.noise_logs import ABOVE, log_tail_of
from pymc_simplex._perturbed.argmax.kernels.race import Results, differentiate, lines_to_keep
from pymc_simplex._perturbed.argmax.kernels.readings import (
    HAZARD,
    LEVEL,
    MASS,
    SCALE,
    SCALE_GRADIENT,
    WEIGHT,
    Work,
    X,
    enter_row,
    integrand_of,
    new_work,
    recall_panel,
)
from pymc_simplex._perturbed.argmax.kernels.search import search
from pymc_simplex._perturbed.kernels.gauss_rule import RULE, WEIGHTS
from pymc_simplex._perturbed.noise.kernels.formulas import NOISE_WIDTH, NORMAL
from pymc_simplex._perturbed.noise.kernels.table import ORDER

# Newton's method doubles the digits, so one step from this residual is the last.
_NEARLY = 1e-6
_MOST_TRIALS = 600


@inline
def _log_probability(work: Work, j: int) -> float:
    return work.by_option[j, LEVEL] + math.log(work.by_option[j, MASS])


@nonallocating
def _measure(work: Work, count: int, coupling: np.ndarray) -> int:
    """Write the masses and their coupling, and count the panels."""
    accepted = search(work, count, range(count), True)
    for i in range(count):
        for j in range(count):
            coupling[i, j] = 0.0
    for slot in range(accepted):
        line = recall_panel(work, count, slot, accepted)
        for i in range(count):
            density = integrand_of(work, count, line, i) * load(RULE, (WEIGHTS, 0))
            density *= 1 / work.by_option[i, MASS]
            for j in range(count):
                coupling[i, j] += total(density * load(work.readings, (line + j, HAZARD)))
    return accepted


@nonallocating
def _solve(coupling: np.ndarray, count: int, still: int, change: np.ndarray) -> None:
    """Turn a change in the log-probabilities into the change in the scores that makes it."""
    for k in range(count):
        if k == still:
            continue
        # What ties k to the score that is held still is kept on the diagonal.
        coupling[k, k] = coupling[k, still] if still < k else 0.0
        pivot, later = coupling[k, k], coupling[k, k + 1 : count]
        for j in range(len(later)):
            pivot += later[j]
        for i in range(k + 1, count):
            factor, line_of_i = coupling[i, k] / pivot, coupling[i, k + 1 : count]
            for j in range(len(later)):
                line_of_i[j] += factor * later[j]
            coupling[i, still] += factor * coupling[k, k]
            change[i] += factor * change[k]
        coupling[k, k] = pivot
    change[still] = 0.0
    for k in range(count - 1, -1, -1):
        if k != still:
            for j in range(k + 1, count):
                change[k] += coupling[k, j] * change[j]
            change[k] /= coupling[k, k]


@inline
def _rough_quantile(work: Work, j: int, log_p: float) -> float:
    """Return a value that option j's standardised noise exceeds with about half this probability.

    With these values lined up, every option can win, and about as often as it should.
    """
    if work.family == NORMAL:
        return 1.2 * math.sqrt(-2 * log_p)
    centre, width = (
        work.breakpoints[work.noise_of[j], 0, 0],
        work.summary[work.noise_of[j], NOISE_WIDTH],
    )
    low, spacing, level = -30.0, 60.0, max(log_p - math.log(2), -25.0)
    for _ in range(3):
        spacing /= WIDTH
        u = low + spacing * lane_numbers()
        z = centre + 0.5 * width * (exp(u) - exp(-u))
        low = largest(where(log_tail_of(work, j, z, ABOVE) > level, u, low))
    return centre + width * math.sinh(low)


@nonallocating
def _find_scores(
    work: Work,
    count: int,
    leader: int,
    target: np.ndarray,
    coupling: np.ndarray,
    step: np.ndarray,
    start: np.ndarray,
) -> bool:
    """Move the options until their log-probabilities are `target`, and tell whether they are."""
    by_option = work.by_option
    for j in range(count):
        by_option[j, X] = -by_option[j, SCALE] * _rough_quantile(work, j, target[j])
    least, length, largest_change = np.inf, 1.0, np.inf
    for _ in range(_MOST_TRIALS):
        _measure(work, count, coupling)
        misfit, lead = 0.0, target[leader] - _log_probability(work, leader)
        for j in range(count):
            misfit += (target[j] - _log_probability(work, j) - lead) ** 2
        if misfit < least:
            # After a shortened step, an option that is far off must not hold the others back.
            least, length, largest_change, mean = misfit, 1.0, 2 * length * largest_change, 0.0
            largest_change = min(largest_change, math.sqrt(misfit))
            for j in range(count):
                change = target[j] - _log_probability(work, j) - lead
                step[j] = max(-largest_change, min(change, largest_change))
                mean += step[j] * math.exp(_log_probability(work, j))
            for j in range(count):
                step[j], start[j] = step[j] - mean, by_option[j, X]
            _solve(coupling, count, leader, step)
        elif least == np.inf:
            return False
        else:
            length /= 2
        is_tiny = True
        for j in range(count):
            width = by_option[j, SCALE] * work.summary[work.noise_of[j], NOISE_WIDTH]
            is_tiny &= abs(step[j]) < 1e-12 * width
        if is_tiny:  # Even such a step might take an option past the point where it can win.
            return True
        for j in range(count):
            by_option[j, X] = start[j] + length * step[j]
        if least < _NEARLY**2:
            return True
    return False


@kernel
def inverse_race(
    settings: np.ndarray,
    log_p: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    which: np.ndarray,
    summary: np.ndarray,
    breakpoints: np.ndarray,
    table: np.ndarray,
    unused: np.ndarray,
    cotangent: np.ndarray,
) -> Results:
    """Return scores with mean zero, and gradients as `race` does. `log_p` need not be normalised.

    A row that has no solution is NaN.
    """
    rows, options = shape = log_p.shape
    if (
        scale.shape != shape
        or which.shape != shape
        or (cotangent.size and cotangent.shape != shape)
    ):
        raise ValueError("the probabilities and the noise must have matching shapes")
    x, log_p_gradient, scale_gradient = np.full(shape, -np.inf), np.zeros(shape), np.zeros(shape)
    table_gradient = np.zeros((len(shift), ORDER))
    if log_p.size == 0:
        return x, log_p_gradient, scale_gradient, table_gradient

    work = new_work(settings[0], summary, breakpoints, table, options, lines_to_keep(options))
    by_option, column_of = work.by_option, work.column_of
    target, step, start = np.empty(options), np.empty(options), np.empty(options)
    coupling = np.empty((options, options))
    for row in range(rows):
        count, leader, mass = enter_row(work, log_p, scale, which, row), 0, 0.0
        for j in range(count):
            leader, mass = j if by_option[j, X] == 0 else leader, mass + math.exp(by_option[j, X])
        for j in range(count):
            target[j] = by_option[j, X] - math.log(mass)
        if count < 1 or not _find_scores(work, count, leader, target, coupling, step, start):
            x[row, :] = log_p_gradient[row, :] = scale_gradient[row, :] = np.nan
            continue
        mean = mean_cotangent = 0.0
        for j in range(count):
            mean += by_option[j, X] / count
            mean_cotangent += cotangent[row, column_of[j]] / count if cotangent.size else 0.0
        for j in range(count):
            x[row, column_of[j]] = by_option[j, X] - mean
        if cotangent.size == 0:
            continue
        # The Jacobian of the probabilities is symmetric, so the same solve serves its transpose.
        accepted, whole = _measure(work, count, coupling), 0.0
        for j in range(count):
            step[j] = (cotangent[row, column_of[j]] - mean_cotangent) * math.exp(-target[j])
        _solve(coupling, count, leader, step)
        for j in range(count):
            whole += step[j] * math.exp(target[j])
        for j in range(count):
            log_p_gradient[row, column_of[j]] = gradient = (step[j] - whole) * math.exp(target[j])
            by_option[j, WEIGHT] = -gradient / by_option[j, MASS]
        differentiate(work, count, range(count), accepted, table_gradient)
        for j in range(count):
            scale_gradient[row, column_of[j]] = by_option[j, SCALE_GRADIENT]
    return x, log_p_gradient, scale_gradient, table_gradient
