"""One transition of the No-U-Turn sampler, with multinomial draws (Betancourt 2017)."""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import kernel, subroutine
from pymc_simplex._sampler.jump_moves.kernels.leapfrog import (
    Dynamics,
    Phase,
    advance,
    copy_phase,
    empty_phase,
    energy,
    evaluate,
    write_vector,
)

_DIVERGENT_ERROR = 1000.0


class Transition(NamedTuple):
    """What happened. `acceptance` is the mean of exp(-|energy error|) over undivided steps."""

    depth: int
    gradients: int
    acceptance: float
    diverging: bool
    energy: float


@subroutine
def _has_turned(
    first: np.ndarray, last: np.ndarray, total: np.ndarray, before: np.ndarray, watched: np.ndarray
) -> bool:
    """Tell whether a stretch turns back, from its end momenta and the running sums around it."""
    along_first, along_last = 0.0, 0.0
    for i in range(len(first)):
        span = watched[i] * (total[i] - before[i] - 0.5 * (first[i] + last[i]))
        along_first += span * first[i]
        along_last += span * last[i]
    return along_first <= 0 or along_last <= 0


@subroutine
def _add_changes(start: Phase, end: Phase, changes: np.ndarray) -> None:
    for i in range(len(start.position)):
        changes[0, i] += (end.position[i] - start.position[i]) ** 2
        changes[1, i] += (end.gradient[i] - start.gradient[i]) ** 2


@kernel
def transition(
    dynamics: Dynamics,
    position: np.ndarray,
    watched: np.ndarray,
    step_size: float,
    max_depth: int,
    changes: np.ndarray,
    rng: np.random.Generator,
) -> tuple[int, int, float, bool, float]:
    """Leave the next draw in `dynamics.x`, and return the fields of a `Transition`.

    Only the `watched` coordinates decide where the trajectory turns. The two rows of `changes`
    gain the squared changes in position and in gradient, whose ratio measures the curvature.
    """
    size = len(position)
    left, right, end = empty_phase(size), empty_phase(size), empty_phase(size)
    chosen, candidate, spare = empty_phase(size), empty_phase(size), empty_phase(size)
    total, zeros = np.zeros(size), np.zeros(size)
    for i in range(size):
        left.position[i] = position[i]
        left.momentum[i] = total[i] = rng.standard_normal() if dynamics.scales[i] > 0 else 0.0
    evaluate(dynamics, left)
    copy_phase(left, right)
    copy_phase(left, chosen)
    # A U-turn is looked for in every run of 2^level steps. For the current run at each level, these
    # hold its first momentum and the sum of the momenta before it.
    firsts, befores = np.zeros((max_depth + 1, size)), np.zeros((max_depth + 1, size))

    log_weight, depth, steps, gradients, acceptance = -energy(left), 0, 0, 1, 0.0
    has_ended = diverging = False
    while depth < max_depth and not has_ended:
        edge, length = (right, step_size) if rng.random() < 0.5 else (left, -step_size)
        new_log_weight = -np.inf
        for leaf in range(1 << depth):
            is_reversible, first_error, error, cost = advance(dynamics, edge, length, end, spare)
            steps, gradients = steps + 1, gradients + cost
            acceptance += math.exp(-first_error)
            diverging = error > _DIVERGENT_ERROR
            has_ended = diverging or not is_reversible
            if has_ended:
                break
            _add_changes(edge, end, changes)
            copy_phase(end, edge)
            new_log_weight = np.logaddexp(new_log_weight, -energy(edge))
            if math.log(rng.random()) < -energy(edge) - new_log_weight:
                copy_phase(edge, candidate)
            for level in range(1, depth + 1):
                if leaf % (1 << level) == 0:
                    for i in range(size):
                        firsts[level, i], befores[level, i] = edge.momentum[i], total[i]
            for i in range(size):
                total[i] += edge.momentum[i]
            for level in range(1, depth + 1):
                if (leaf + 1) % (1 << level) == 0 and not has_ended:
                    first, before = firsts[level], befores[level]
                    has_ended = _has_turned(first, edge.momentum, total, before, watched)
            if has_ended:
                break
        if not has_ended:
            depth += 1
            if math.log(rng.random()) < new_log_weight - log_weight:
                copy_phase(candidate, chosen)
            log_weight = np.logaddexp(log_weight, new_log_weight)
            has_ended = _has_turned(left.momentum, right.momentum, total, zeros, watched)
    write_vector(dynamics, chosen.position)
    return depth, gradients, acceptance / steps, diverging, energy(chosen)
