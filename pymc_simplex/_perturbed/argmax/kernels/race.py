"""Who wins a race under any noise, by one adaptive quadrature that all the options share.

With G(t) = prod_j F_j(t - x_j), the CDF of the winning total, and h = f / F, option i wins with
probability p_i = integral of h_i(t - x_i) G(t) dt. A panel of nodes therefore costs O(K) for all K.
"""

import math

import numpy as np

from pymc_simplex._compile.jit import inline, kernel, nonallocating
from pymc_simplex._compile.lanes import (
    load,
    repeat,
    store,
)
from pymc_simplex._perturbed.argmax.kernels.readings import (
    HAZARD,
    HAZARD_BEFORE,
    LEVEL,
    MASS,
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
    credit,
    enter_row,
    integrand_of,
    new_work,
    recall_panel,
)
from pymc_simplex._perturbed.argmax.kernels.search import search
from pymc_simplex._perturbed.kernels.gauss_rule import RULE, WEIGHTS
from pymc_simplex._perturbed.noise.kernels.formulas import NOISE_WIDTH
from pymc_simplex._perturbed.noise.kernels.table import ORDER

#: The tasks. The last three have kernels of their own, which take the same arguments as `race`.
PROBABILITIES, LOG_PROBABILITIES, LOG_CHOSEN, LOG_RANKING, LOG_TIE, INVERSE = range(6)
# How many lines of readings are kept from the search for the gradient.
_KEPT_LINES = 2048
# In widths of the noise. The panels end a little further out.
_OUT_OF_REACH = 1e120

type Results = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@inline
def lines_to_keep(options: int) -> int:
    return max(options + 1, min(_KEPT_LINES, 32 * (options + 1)))


@nonallocating
def differentiate(
    work: Work, count: int, wanted: range, accepted: int, table_gradient: np.ndarray
) -> None:
    """Find the gradient of the weighted sum of the masses.

    Nudging option j up at total t takes G h_i h_j from each other option i and gives it to j.
    This needs no derivative of a density, so it holds across kinks and at bounds. Sums over the
    others are kept apart from j's own term, which may be larger by hundreds of orders of magnitude.
    """
    by_option, readings = work.by_option, work.readings
    for slot in range(accepted):
        line = recall_panel(work, count, slot, accepted)
        hazards = terms = repeat(0.0)
        for j in range(count):
            term = repeat(0.0)
            if wanted.start <= j < wanted.stop:
                term = by_option[j, WEIGHT] * integrand_of(work, count, line, j)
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
            credit(work, j, load(readings, (line + j, Z)), gain, table_gradient)


@inline
def _drop_hopeless(work: Work, count: int) -> int:
    """Treat options too far behind for any panel to reach as not on offer, and count the rest."""
    by_option, widest, kept = work.by_option, 0.0, 0
    for j in range(count):
        widest = max(widest, by_option[j, SCALE] * work.summary[work.noise_of[j], NOISE_WIDTH])
    for j in range(count):
        if by_option[j, X] / widest > -_OUT_OF_REACH:
            by_option[kept, X], by_option[kept, SCALE] = by_option[j, X], by_option[j, SCALE]
            work.noise_of[kept], work.column_of[kept] = work.noise_of[j], work.column_of[j]
            kept += 1
    return kept


@inline
def _report(by_option: np.ndarray, wanted: range, task: int) -> None:
    """Turn masses into results, left in PART, and their cotangents into those of the masses."""
    whole, leader = 0.0, wanted.start
    for j in wanted:
        whole += by_option[j, MASS]
    for j in wanted:
        mass = by_option[j, MASS]
        if task == PROBABILITIES:
            by_option[j, PART] = mass / whole
        else:
            by_option[j, PART] = min(by_option[j, LEVEL] + math.log(mass), 0.0)
            by_option[j, WEIGHT] = by_option[j, WEIGHT] / mass if mass > 0 else 0.0
            leader = j if by_option[j, PART] > by_option[leader, PART] else leader
    if task == LOG_PROBABILITIES and by_option[leader, PART] > -0.5:
        rest = 0.0
        for j in wanted:
            rest += math.exp(by_option[j, PART]) if j != leader else 0.0
        by_option[leader, PART] = math.log1p(-rest)


@kernel
def race(
    settings: np.ndarray,
    x: np.ndarray,
    scale: np.ndarray,
    shift: np.ndarray,
    which: np.ndarray,
    summary: np.ndarray,
    breakpoints: np.ndarray,
    table: np.ndarray,
    chosen: np.ndarray,
    cotangent: np.ndarray,
) -> Results:
    """Return each row's results, and the gradients in `x`, `scale` and `shift` for a cotangent.

    `settings` holds the noise's family and the task. `which` picks each entry's noise from
    `summary`, `breakpoints` and `table`. `shift` is a table of how far the noise has moved at each
    of its values; only its size is read. Its unit is the width plus the distance to the first
    breakpoint, since a heavy tail moves in proportion to that. An empty cotangent or shift skips
    that work.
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

    lines = lines_to_keep(options) if cotangent.size else options + 1
    work = new_work(family, summary, breakpoints, table, options, lines)
    by_option, column_of = work.by_option, work.column_of
    for row in range(rows):
        count, first = enter_row(work, x, scale, which, row), -1
        if count < 0 or (count == 0 and task != LOG_CHOSEN):
            results[row, :] = x_gradient[row, :] = scale_gradient[row, :] = np.nan
            continue
        count = _drop_hopeless(work, count)
        for j in range(count):
            first = j if task == LOG_CHOSEN and column_of[j] == chosen[row] else first
        if first == 0 and count == 1:
            results[row, 0] = 0.0
            continue
        if task == LOG_CHOSEN and first < 0:
            continue
        wanted = range(first, first + 1) if task == LOG_CHOSEN else range(count)
        for j in range(count):
            column = 0 if task == LOG_CHOSEN else column_of[j]
            by_option[j, WEIGHT] = cotangent[row, column] if cotangent.size else 0.0

        accepted = search(work, count, wanted, task != PROBABILITIES)
        _report(by_option, wanted, task)
        for j in wanted:
            results[row, 0 if task == LOG_CHOSEN else column_of[j]] = by_option[j, PART]
        if cotangent.size:
            differentiate(work, count, wanted, accepted, table_gradient)
            for j in range(count):
                x_gradient[row, column_of[j]] = by_option[j, X_GRADIENT]
                scale_gradient[row, column_of[j]] = by_option[j, SCALE_GRADIENT]
    return results, x_gradient, scale_gradient, table_gradient
