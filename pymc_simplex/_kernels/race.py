"""Who wins a race under any noise, by one adaptive quadrature that all the options share.

With G(t) = prod_j F_j(t - x_j), the CDF of the winning total, and h = f / F, option i wins with
probability p_i = integral of h_i(t - x_i) G(t) dt. A panel of nodes therefore costs O(K) for all K.
"""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._kernels.blocks import new_block
from pymc_simplex._kernels.elementary import exp, log
from pymc_simplex._kernels.jit import frugal, inline, kernel
from pymc_simplex._kernels.lanes import (
    WIDTH,
    Lanes,
    largest,
    load,
    minimum,
    repeat,
    store,
    total,
    where,
)
from pymc_simplex._kernels.noise_table import ORDER, locate, piece_frames, read, spread
from pymc_simplex._kernels.noises import TABULATED, keep_in_range, named
from pymc_simplex._kernels.panels import (
    ANCHOR,
    END,
    EVEN_ROUGHNESS,
    HORIZON,
    ODD_ROUGHNESS,
    POSITION,
    RADIUS,
    RULE,
    SIZE,
    WEIGHTS,
    begin,
    descend,
    extend,
    offsets,
    split,
)
from pymc_simplex._kernels.rows import as_rows

PROBABILITIES, LOG_PROBABILITIES, LOG_CHOSEN = range(3)
#: The columns of a noise's outline. REACH is the length in u of a first panel.
NOISE_WIDTH, LOWER, UPPER, REACH, TOLERANCE = range(5)

# The columns of a runner: an option on offer in the row at hand. Its probability is MASS times
# exp(LEVEL). LEVEL is its integrand's highest exponent so far, seen at t = SUMMIT, and PEAK is the
# most that one panel has shown of its mass.
_X, _SCALE, _LEVEL, _SUMMIT, _MASS, _PEAK, _PART, _WEIGHT, _X_GRADIENT, _SCALE_GRADIENT = range(10)
# What is kept of each runner at a panel's nodes. One more line holds t, dt and log G.
_Z, _FACTOR, _EXPONENT, _HAZARD, _HAZARD_BEFORE, _TERM, _TERMS_BEFORE = range(0, 7 * WIDTH, WIDTH)
# How many lines of readings are kept from the search for the gradient.
_KEPT_LINES = 2048


class _Work(NamedTuple):
    """The noise, and scratch space for one row."""

    family: int
    outline: np.ndarray
    marks: np.ndarray
    table: np.ndarray
    frames: np.ndarray
    places: np.ndarray
    runners: np.ndarray
    noise_of: np.ndarray
    landmarks: np.ndarray
    panels: np.ndarray
    accepted: np.ndarray
    readings: np.ndarray


@inline
def _first_line(work: _Work, count: int, slot: int) -> int:
    """Find where a panel's readings are kept. Panels past the last slot take turns in it."""
    return min(slot * (count + 1), len(work.readings) - (count + 1))


@inline
def _locate(work: _Work, runner: int, z: Lanes) -> None:
    which = work.noise_of[runner]
    locate(z, work.marks, which, work.outline[which, NOISE_WIDTH], work.frames, work.places)


@frugal
def _read_panel(work: _Work, count: int, panel: int, line: int) -> None:
    """Evaluate every runner's hazard, and G, at a panel's nodes."""
    offset, step = offsets(work.panels, panel)
    anchor, readings = work.panels[panel, ANCHOR], work.readings
    product, exponent = repeat(1.0), repeat(0.0)
    for j in range(count):
        # The order keeps a node's distance from a nearby bound exact.
        z = (anchor - work.runners[j, _X] + offset) * (1 / work.runners[j, _SCALE])
        if work.family == TABULATED:
            _locate(work, j, z)
            log_cdf, log_hazard = read(work.table, work.places)
            factor, hazard = repeat(1.0), exp(minimum(log_hazard, 600.0))
        else:
            cdf, log_cdf, factor, log_hazard, hazard = named(work.family, z)
            product, exponent = keep_in_range(product * cdf, exponent)
        exponent += log_cdf
        store(readings, (line + j, _Z), z)
        store(readings, (line + j, _FACTOR), factor * (1 / work.runners[j, _SCALE]))
        store(readings, (line + j, _EXPONENT), log_hazard)
        store(readings, (line + j, _HAZARD), hazard * (1 / work.runners[j, _SCALE]))
    store(readings, (line + count, _Z), anchor + offset)
    store(readings, (line + count, _FACTOR), step)
    store(readings, (line + count, _EXPONENT), exponent + log(product))


@inline
def _exponent(work: _Work, count: int, line: int, j: int) -> Lanes:
    readings = work.readings
    return load(readings, (line + j, _EXPONENT)) + load(readings, (line + count, _EXPONENT))


@inline
def _integrand(work: _Work, count: int, line: int, j: int) -> Lanes:
    """Return h_j G dt, in the runner's own unit."""
    readings = work.readings
    factor = load(readings, (line + j, _FACTOR)) * load(readings, (line + count, _FACTOR))
    return factor * exp(_exponent(work, count, line, j) - work.runners[j, _LEVEL])


@inline
def _judge(
    work: _Work, count: int, wanted: range, line: int, relative: bool, tolerance: float
) -> tuple[bool, bool]:
    """Integrate a panel. Tell whether it is too rough, and whether mass lies past its far end."""
    runners = work.runners
    t = load(work.readings, (line + count, _Z))
    start, end = work.readings[line + count, _Z], work.readings[line + count, _Z + WIDTH - 1]
    # Convergence is slowest at an unseen kink. Noises with a tight tolerance have none.
    least_gain = 1e-5 if tolerance < 1e-12 else 1e-3
    rough = unfinished = False
    for j in wanted:
        exponent = _exponent(work, count, line, j)
        level = largest(exponent) if relative else 0.0
        if level > runners[j, _LEVEL]:
            if runners[j, _PEAK] > 0:
                shrink = math.exp(runners[j, _LEVEL] - level)
                runners[j, _MASS] *= shrink
                runners[j, _PEAK] *= shrink
            runners[j, _LEVEL] = level
            runners[j, _SUMMIT] = largest(where(exponent == level, t, -np.inf))
        elif level < runners[j, _LEVEL] - 10:
            # These nodes may straddle a spike that a wider panel happened to hit.
            rough |= min(start, end) < runners[j, _SUMMIT] < max(start, end)
        integrand = _integrand(work, count, line, j)
        runners[j, _PART] = part = total(integrand * load(RULE, (WEIGHTS, 0)))
        runners[j, _PEAK] = peak = max(runners[j, _PEAK], part)
        roughness = abs(total(integrand * load(RULE, (ODD_ROUGHNESS, 0))))
        roughness += abs(total(integrand * load(RULE, (EVEN_ROUGHNESS, 0))))
        # A Gauss rule is far better than the interpolant whose last terms these are.
        error = roughness * (roughness / (roughness + part) + least_gain)
        rounding = min(1e-15 * abs(runners[j, _LEVEL]), 0.01)
        rough |= error > tolerance * peak and roughness > rounding * part
        store(work.places, (0, 0), integrand)
        unfinished |= work.places[0, WIDTH - 1] > tolerance * peak
    return rough, unfinished


@inline
def _matters(runners: np.ndarray, wanted: range, log_chance: float, tolerance: float) -> bool:
    """Tell whether an event of this log-probability could change any wanted probability."""
    for j in wanted:
        if math.exp(log_chance - runners[j, _LEVEL]) > tolerance * runners[j, _PEAK]:
            return True
    return False


@frugal
def _search(work: _Work, count: int, wanted: range, relative: bool) -> int:
    """Find the wanted runners' masses, and return how many panels were accepted for them.

    Panels are added upwards and downwards from the highest landmark until what is left can't
    matter, and rough ones are split, breadth first. The queue's length bounds the time.
    """
    runners, panels, landmarks, marks = work.runners, work.panels, work.landmarks, work.marks
    floor, ceiling, listed = -np.inf, -np.inf, 0
    for j in range(count):
        x, scale, which = runners[j, _X], runners[j, _SCALE], work.noise_of[j]
        floor = max(floor, x + scale * work.outline[which, LOWER])
        ceiling = max(ceiling, x + scale * work.outline[which, UPPER])
        for mark in range(marks.shape[2]):
            landmarks[listed, POSITION] = x + scale * marks[which, 0, mark]
            landmarks[listed, RADIUS] = scale * marks[which, 1, mark]
            landmarks[listed, SIZE] = scale * work.outline[which, NOISE_WIDTH]
            listed += 1
        runners[j, _LEVEL], runners[j, _MASS] = -1e308 if relative else 0.0, 0.0
        runners[j, _SUMMIT] = np.inf
        runners[j, _PEAK] = 0.0 if relative else 1 / count
    reach, tolerance = work.outline[0, REACH], work.outline[0, TOLERANCE]

    begin(panels, landmarks, listed, reach)
    panel, queued, accepted, top, bottom = 0, 1, 0, 0, 0
    if ceiling <= panels[0, ANCHOR]:
        queued += descend(panels, 0, 1, landmarks, listed, floor, reach)
        panel = bottom = 1
    while panel < queued:
        line = _first_line(work, count, accepted)
        _read_panel(work, count, panel, line)
        rough, unfinished = _judge(work, count, wanted, line, relative, tolerance)
        if rough and queued < len(panels) // 2:
            split(panels, panel, queued)
            queued += 2
        else:
            work.accepted[accepted] = panel
            accepted += 1
            for j in wanted:
                runners[j, _MASS] += runners[j, _PART]
        if panel in (top, bottom) and queued + 2 <= len(panels):
            log_g = load(work.readings, (line + count, _EXPONENT))
            unfinished |= largest(log_g) < -1e-3
            if panel == top and unfinished and panels[panel, END] < HORIZON:
                extend(panels, panel, queued)
                top, queued = queued, queued + 1
            if (
                panel == bottom
                and _matters(runners, wanted, -largest(-log_g), tolerance)
                and descend(panels, panel, queued, landmarks, listed, floor, reach)
            ):
                bottom, queued = queued, queued + 1
        panel += 1
    return accepted


@frugal
def _differentiate(
    work: _Work, count: int, wanted: range, accepted: int, table_gradient: np.ndarray
) -> None:
    """Find the gradient of the weighted sum of the masses.

    Nudging runner j up at total t takes G h_i h_j from each other runner i and gives it to j. This
    needs no derivative of a density, so it holds across kinks and at bounds. Sums over the others
    are kept apart from j's own term, which may be larger by hundreds of orders of magnitude.
    """
    runners, readings = work.runners, work.readings
    for j in range(count):
        runners[j, _X_GRADIENT] = runners[j, _SCALE_GRADIENT] = 0.0
    last_line = _first_line(work, count, accepted)
    for slot in range(accepted):
        line = _first_line(work, count, slot)
        if line + count >= last_line and last_line < accepted * (count + 1):
            line = last_line
            _read_panel(work, count, work.accepted[slot], line)
        hazards = terms = repeat(0.0)
        for j in range(count):
            term = repeat(0.0)
            if wanted.start <= j < wanted.stop:
                term = runners[j, _WEIGHT] * _integrand(work, count, line, j)
                term *= load(RULE, (WEIGHTS, 0))
            store(readings, (line + j, _TERM), term)
            store(readings, (line + j, _TERMS_BEFORE), terms)
            store(readings, (line + j, _HAZARD_BEFORE), hazards)
            terms += term
            hazards += load(readings, (line + j, _HAZARD))
        hazards = terms = repeat(0.0)
        for j in range(count - 1, -1, -1):
            term, hazard = load(readings, (line + j, _TERM)), load(readings, (line + j, _HAZARD))
            gain = term * (hazards + load(readings, (line + j, _HAZARD_BEFORE)))
            gain -= hazard * (terms + load(readings, (line + j, _TERMS_BEFORE)))
            terms += term
            hazards += hazard
            z = load(readings, (line + j, _Z))
            runners[j, _X_GRADIENT] += total(gain)
            runners[j, _SCALE_GRADIENT] += total(gain * z)
            if len(table_gradient):
                _locate(work, j, z)
                spread(gain * runners[j, _SCALE], work.places, table_gradient)


@inline
def _report(runners: np.ndarray, wanted: range, task: int) -> None:
    """Turn masses into results, left in PART, and their cotangents into those of the masses."""
    whole, leader = 0.0, wanted.start
    for j in wanted:
        whole += runners[j, _MASS]
    for j in wanted:
        mass = runners[j, _MASS]
        if task == PROBABILITIES:
            runners[j, _PART] = mass / whole
        else:
            runners[j, _PART] = min(runners[j, _LEVEL] + math.log(mass), 0.0)
            runners[j, _WEIGHT] = runners[j, _WEIGHT] / mass if mass > 0 else 0.0
            leader = j if runners[j, _PART] > runners[leader, _PART] else leader
    if task == LOG_PROBABILITIES and runners[leader, _PART] > -0.5:
        rest = 0.0
        for j in wanted:
            rest += math.exp(runners[j, _PART]) if j != leader else 0.0
        runners[leader, _PART] = math.log1p(-rest)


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
    its values; only its size is read. An empty cotangent or shift skips that part of the work.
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
    work = _Work(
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
                runners[count, _X], runners[count, _SCALE] = x[row, j], scale[row, j]
                work.noise_of[count], column_of[count] = which[row, j], j
                best, count = max(best, x[row, j]), count + 1
        if not valid or (count == 0 and task != LOG_CHOSEN):
            results[row, :] = x_gradient[row, :] = scale_gradient[row, :] = np.nan
            continue
        if task == LOG_CHOSEN and first < 0:
            continue
        wanted = range(first, first + 1) if task == LOG_CHOSEN else range(count)
        for j in range(count):
            runners[j, _X] -= best
            column = 0 if task == LOG_CHOSEN else column_of[j]
            runners[j, _WEIGHT] = cotangent[row, column] if cotangent.size else 0.0

        accepted = _search(work, count, wanted, task != PROBABILITIES)
        _report(runners, wanted, task)
        for j in wanted:
            results[row, 0 if task == LOG_CHOSEN else column_of[j]] = runners[j, _PART]
        if cotangent.size:
            _differentiate(work, count, wanted, accepted, table_gradient)
            for j in range(count):
                x_gradient[row, column_of[j]] = runners[j, _X_GRADIENT]
                scale_gradient[row, column_of[j]] = runners[j, _SCALE_GRADIENT]
    return results, x_gradient, scale_gradient, table_gradient
