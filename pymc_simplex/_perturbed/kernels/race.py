"""Who wins a race under any noise, by one adaptive quadrature that all the options share.

With G(t) = prod_j F_j(t - x_j), the CDF of the winning total, and h = f / F, option i wins with
probability p_i = integral of h_i(t - x_i) G(t) dt. A panel of nodes therefore costs O(K) for all K.
"""

import math

import numpy as np

from pymc_simplex._compile.blocks import new_block
from pymc_simplex._compile.jit import inline, kernel, nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    load,
    repeat,
    store,
    total,
)
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._perturbed.kernels.noise_table import ORDER, piece_frames, spread
from pymc_simplex._perturbed.kernels.panels import (
    RULE,
    WEIGHTS,
)
from pymc_simplex._perturbed.kernels.race_readings import (
    HAZARD,
    HAZARD_BEFORE,
    LEVEL,
    MASS,
    NOISE_WIDTH,
    PART,
    SCALE,
    SCALE_GRADIENT,
    TERM,
    TERMS_BEFORE,
    WEIGHT,
    X_GRADIENT,
    Work,
    X,
    Z,
    first_line,
    integrand_of,
    locate_runner,
    read_panel,
)
from pymc_simplex._perturbed.kernels.race_search import search

PROBABILITIES, LOG_PROBABILITIES, LOG_CHOSEN = range(3)
# How many lines of readings are kept from the search for the gradient.
_KEPT_LINES = 2048


@nonallocating
def _differentiate(
    work: Work, count: int, wanted: range, accepted: int, table_gradient: np.ndarray
) -> None:
    """Find the gradient of the weighted sum of the masses.

    Nudging runner j up at total t takes G h_i h_j from each other runner i and gives it to j. This
    needs no derivative of a density, so it holds across kinks and at bounds. Sums over the others
    are kept apart from j's own term, which may be larger by hundreds of orders of magnitude.
    """
    runners, readings = work.runners, work.readings
    for j in range(count):
        runners[j, X_GRADIENT] = runners[j, SCALE_GRADIENT] = 0.0
    last_line = first_line(work, count, accepted)
    for slot in range(accepted):
        line = first_line(work, count, slot)
        if line + count >= last_line and last_line < accepted * (count + 1):
            line = last_line
            read_panel(work, count, work.accepted[slot], line)
        hazards = terms = repeat(0.0)
        for j in range(count):
            term = repeat(0.0)
            if wanted.start <= j < wanted.stop:
                term = runners[j, WEIGHT] * integrand_of(work, count, line, j)
                term *= load(RULE, (WEIGHTS, 0))
            store(readings, (line + j, TERM), term)
            store(readings, (line + j, TERMS_BEFORE), terms)
            store(readings, (line + j, HAZARD_BEFORE), hazards)
            terms += term
            hazards += load(readings, (line + j, HAZARD))
        hazards = terms = repeat(0.0)
        for j in range(count - 1, -1, -1):
            term, hazard = load(readings, (line + j, TERM)), load(readings, (line + j, HAZARD))
            gain = term * (hazards + load(readings, (line + j, HAZARD_BEFORE)))
            gain -= hazard * (terms + load(readings, (line + j, TERMS_BEFORE)))
            terms += term
            hazards += hazard
            z = load(readings, (line + j, Z))
            runners[j, X_GRADIENT] += total(gain)
            runners[j, SCALE_GRADIENT] += total(gain * z)
            if len(table_gradient):
                locate_runner(work, j, z)
                which = work.noise_of[j]
                unit = work.outline[which, NOISE_WIDTH] + abs(z - work.marks[which, 0, 0])
                spread(gain * unit * runners[j, SCALE], work.places, table_gradient)


@inline
def _report(runners: np.ndarray, wanted: range, task: int) -> None:
    """Turn masses into results, left in PART, and their cotangents into those of the masses."""
    whole, leader = 0.0, wanted.start
    for j in wanted:
        whole += runners[j, MASS]
    for j in wanted:
        mass = runners[j, MASS]
        if task == PROBABILITIES:
            runners[j, PART] = mass / whole
        else:
            runners[j, PART] = min(runners[j, LEVEL] + math.log(mass), 0.0)
            runners[j, WEIGHT] = runners[j, WEIGHT] / mass if mass > 0 else 0.0
            leader = j if runners[j, PART] > runners[leader, PART] else leader
    if task == LOG_PROBABILITIES and runners[leader, PART] > -0.5:
        rest = 0.0
        for j in wanted:
            rest += math.exp(runners[j, PART]) if j != leader else 0.0
        runners[leader, PART] = math.log1p(-rest)


@kernel
def race(
    settings: np.ndarray,
    x: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    which: np.ndarray,
    outline: np.ndarray,
    marks: np.ndarray,
    table: np.ndarray,
    chosen: np.ndarray,
    cotangent: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's results, and the gradients in `x`, `scale` and `shift` for a cotangent.

    `settings` holds the noise's family and the task. `which` picks each entry's noise from
    `outline`, `marks` and `table`. `shift` is a table of how far the noise has moved at each of
    its values; only its size is read. Its unit is the width plus the distance to the first mark,
    since a heavy tail moves in proportion to that. An empty cotangent or shift skips that work.
    """
    family, task = settings[0], settings[1]
    rows, options = x.shape
    shape = (rows, 1 if task == LOG_CHOSEN else options)
    if (
        scale.shape != x.shape
        or which.shape != x.shape
        or (task == LOG_CHOSEN and len(chosen) != rows)
        or (cotangent.size and cotangent.shape != shape)
    ):
        raise ValueError("the logits, the noise and the choices must have matching shapes")
    results = np.full(shape, 0.0 if task == PROBABILITIES else -np.inf)
    x_gradient, scale_gradient = np.zeros(x.shape), np.zeros(x.shape)
    table_gradient = np.zeros((len(shift), ORDER))
    if x.size == 0:
        return results, x_gradient, scale_gradient, table_gradient

    capacity = 1024 + 64 * options * marks.shape[2]
    work = Work(
        family,
        outline,
        marks,
        as_rows(table),
        piece_frames(len(table) // (len(marks) * (marks.shape[2] + 1))),
        np.empty((4, WIDTH)),
        np.empty((options, 10)),
        np.empty(options, np.intp),
        np.empty((options * marks.shape[2], 3)),
        np.empty((capacity, 5)),
        np.empty(capacity, np.intp),
        new_block(max(options + 1, min(_KEPT_LINES, 32 * (options + 1)) if cotangent.size else 0)),
    )
    runners, column_of = work.runners, np.empty(options, np.intp)
    for row in range(rows):
        count, first, best, valid = 0, -1, -np.inf, True
        for j in range(options):
            valid &= x[row, j] < np.inf and 0 < scale[row, j] < np.inf
            valid &= 0 <= which[row, j] < len(marks) and outline[which[row, j], NOISE_WIDTH] > 0
            if x[row, j] > -np.inf:
                first = count if task == LOG_CHOSEN and j == chosen[row] else first
                runners[count, X], runners[count, SCALE] = x[row, j], scale[row, j]
                work.noise_of[count], column_of[count] = which[row, j], j
                best, count = max(best, x[row, j]), count + 1
        if not valid or (count == 0 and task != LOG_CHOSEN):
            results[row, :] = x_gradient[row, :] = scale_gradient[row, :] = np.nan
            continue
        if task == LOG_CHOSEN and first < 0:
            continue
        wanted = range(first, first + 1) if task == LOG_CHOSEN else range(count)
        for j in range(count):
            runners[j, X] -= best
            column = 0 if task == LOG_CHOSEN else column_of[j]
            runners[j, WEIGHT] = cotangent[row, column] if cotangent.size else 0.0

        accepted = search(work, count, wanted, task != PROBABILITIES)
        _report(runners, wanted, task)
        for j in wanted:
            results[row, 0 if task == LOG_CHOSEN else column_of[j]] = runners[j, PART]
        if cotangent.size:
            _differentiate(work, count, wanted, accepted, table_gradient)
            for j in range(count):
                x_gradient[row, column_of[j]] = runners[j, X_GRADIENT]
                scale_gradient[row, column_of[j]] = runners[j, SCALE_GRADIENT]
    return results, x_gradient, scale_gradient, table_gradient
