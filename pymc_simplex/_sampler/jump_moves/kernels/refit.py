"""A jump that changes which components are on, and draws all of their weights afresh.

In a regression the weights make up for one another, so a predictor can seldom come or go unless the
others adjust. The new weights are drawn from a normal approximation to the likelihood, in which its
log is -w' A w / 2 for a `curvature` A.
"""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel, nonallocating
from pymc_simplex._sampler.engine.metropolis import pick
from pymc_simplex._sampler.jump_moves.kernels.calls import call

MOST_REFITTED = 24


@nonallocating
def _factor(curvature: np.ndarray, on: np.ndarray, lower: np.ndarray, centre: np.ndarray) -> float:
    """Fit the normal for the components `on`, whose last weight is one less the others.

    Its precision is L L' and its mean solves L' mean = centre. Returns the log of its height, or
    NaN if it has none.
    """
    last, log_height = on[-1], 0.0
    corner = curvature[last, last]
    # This much keeps the normal no wider than the flat prior of the weights.
    ridge = float(len(on) ** 2)
    for i in range(len(on) - 1):
        slope = corner - curvature[on[i], last] + ridge
        for j in range(i + 1):
            entry = slope + curvature[on[i], on[j]] - curvature[on[j], last] + ridge * (i == j)
            for k in range(j):
                entry -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(entry) if i == j else entry / lower[j, j]
        for k in range(i):
            slope -= lower[i, k] * centre[k]
        centre[i] = slope / lower[i, i]
        log_height += math.log(lower[i, i] / math.sqrt(2 * math.pi))
    return log_height


@nonallocating
def _squared_distance(
    x: np.ndarray, on: np.ndarray, lower: np.ndarray, centre: np.ndarray
) -> float:
    squares = 0.0
    for i in range(len(on) - 1):
        z = -centre[i]
        for j in range(i, len(on) - 1):
            z += lower[j, i] * x[on[j]]
        squares += z * z
    return squares


@kernel
def refit(
    logp: int, x: np.ndarray, curvature: np.ndarray, attempts: int, rng: np.random.Generator
) -> int:
    """Attempt so many jumps on `x`, and count the calls to the function at the address `logp`."""
    size, evaluations = len(curvature), 0
    lower, centre = np.empty((MOST_REFITTED, MOST_REFITTED)), np.empty(MOST_REFITTED)
    candidate, current = x.copy(), call(logp, x)[0]
    labels, count, back, has_moved = np.empty(size, np.int64), 0, 0.0, True
    order = np.empty(size, np.int64)
    for _ in range(attempts):
        if has_moved:
            count, has_moved = 0, False
            for k in range(size):  # those that are on come first
                labels[k] = k
                if x[k] > 0:
                    labels[k], labels[count] = labels[count], k
                    count += 1
            if not 0 < count <= MOST_REFITTED:
                break
            back = _factor(curvature, labels[:count], lower, centre)
            back -= 0.5 * _squared_distance(x, labels[:count], lower, centre)

        # Drop up to two components and add up to two. The reverse exchanges those numbers.
        dropped, added = pick(rng, 3), pick(rng, 3)
        new_count, log_ratio = count - dropped + added, back
        if dropped > count or added > size - count or not 0 < new_count <= MOST_REFITTED:
            continue
        for k in range(size):
            order[k] = labels[k]
        choices = 1.0
        for i in range(dropped):
            end, place = count - 1 - i, pick(rng, count - i)
            order[end], order[place] = order[place], order[end]
            choices *= (count - i) / (size - new_count - i)
        for i in range(added):
            place = count + i + pick(rng, size - count - i)
            order[count - dropped + i], order[place] = order[place], order[count + i]
            choices *= (size - count - i) / (new_count - i)

        on, rest = order[:new_count], 1.0
        log_ratio += math.log(choices) - _factor(curvature, on, lower, centre)
        for k in range(size):
            candidate[k] = 0.0
        for i in range(new_count - 2, -1, -1):
            z = rng.standard_normal()
            weight, log_ratio = centre[i] + z, log_ratio + 0.5 * z * z
            for j in range(i + 1, new_count - 1):
                weight -= lower[j, i] * candidate[on[j]]
            candidate[on[i]] = weight / lower[i, i]
            rest = rest - candidate[on[i]] if weight > 0 else -1.0
            if not rest > 0:
                break
        if rest > 0:
            candidate[on[-1]] = rest
            proposed, evaluations = call(logp, candidate)[0], evaluations + 1
            if proposed < np.inf and math.log(rng.random()) < proposed - current + log_ratio:
                for k in range(size):
                    x[k] = candidate[k]
                current, has_moved = proposed, True
    return evaluations
