"""What a race keeps about the row at hand, and how it reads the noise at a panel's nodes."""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.blocks import new_block
from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, minimum, repeat, store, total
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._perturbed.argmax.kernels.panels import ANCHOR, POSITION, RADIUS, SIZE, offsets
from pymc_simplex._perturbed.noise.kernels.formulas import (
    NOISE_WIDTH,
    TABULATED,
    keep_in_range,
    named,
)
from pymc_simplex._perturbed.noise.kernels.table import locate, piece_frames, read, spread

# The columns of `by_option`, which has a line for each option on offer in the row at hand.
#   X, SCALE  Its score, less the best one, and its noise's scale.
#   LEVEL     The highest exponent of its integrand so far. Its probability is MASS * exp(LEVEL).
#   SUMMIT    The total at which that exponent was seen.
#   PEAK      The largest part of MASS that any one panel has shown.
#   PART      The latest panel's part of MASS, and in the end the option's result.
#   WEIGHT    The cotangent of MASS.
X, SCALE, LEVEL, SUMMIT, MASS, PEAK, PART, WEIGHT, X_GRADIENT, SCALE_GRADIENT = range(10)
# What is kept of each option at a panel's nodes: its standardised noise, its hazard as a factor
# and an exponent and as one number, and three sums for the gradient. After the last option, one
# more line holds t, dt and log G in its first three places.
Z, FACTOR, EXPONENT, HAZARD, HAZARD_BEFORE, TERM, TERMS_BEFORE = range(0, 7 * WIDTH, WIDTH)


class Work(NamedTuple):
    """The noise, and scratch space for one row."""

    family: int
    summary: np.ndarray
    breakpoints: np.ndarray
    table: np.ndarray
    frames: np.ndarray
    places: np.ndarray
    by_option: np.ndarray
    noise_of: np.ndarray
    column_of: np.ndarray
    landmarks: np.ndarray
    panels: np.ndarray
    accepted: np.ndarray
    readings: np.ndarray


@subroutine
def new_work(
    family: int,
    summary: np.ndarray,
    breakpoints: np.ndarray,
    table: np.ndarray,
    options: int,
    lines: int,
) -> Work:
    """Allocate for rows of this many options, with this many lines of readings."""
    capacity = 1024 + 64 * options * breakpoints.shape[2] if lines else 0
    return Work(
        family,
        summary,
        breakpoints,
        as_rows(table),
        piece_frames(len(table) // (len(breakpoints) * (breakpoints.shape[2] + 1))),
        np.empty((4, WIDTH)),
        np.empty((options, 10)),
        np.empty(options, np.intp),
        np.empty(options, np.intp),
        np.empty((options * breakpoints.shape[2], 3)),
        np.empty((capacity, 5)),
        np.empty(capacity, np.intp),
        new_block(lines),
    )


@inline
def enter_row(work: Work, x: np.ndarray, scale: np.ndarray, which: np.ndarray, row: int) -> int:
    """List a row's options, with the best score at zero. Count them, or give -1 for a bad row."""
    count, best, valid = 0, -np.inf, True
    for j in range(x.shape[1]):
        valid &= x[row, j] < np.inf and 0 < scale[row, j] < np.inf
        valid &= (
            0 <= which[row, j] < len(work.breakpoints)
            and work.summary[which[row, j], NOISE_WIDTH] > 0
        )
        if x[row, j] > -np.inf:
            work.by_option[count, X], work.by_option[count, SCALE] = x[row, j], scale[row, j]
            work.noise_of[count], work.column_of[count] = which[row, j], j
            best, count = max(best, x[row, j]), count + 1
    for j in range(count):
        work.by_option[j, X] -= best
        work.by_option[j, X_GRADIENT] = work.by_option[j, SCALE_GRADIENT] = 0.0
    return count if valid else -1


@inline
def list_landmarks(work: Work, count: int) -> int:
    """Place each option's breakpoints on the axis of the totals, and count them."""
    listed = 0
    for j in range(count):
        x, scale, which = work.by_option[j, X], work.by_option[j, SCALE], work.noise_of[j]
        for index in range(work.breakpoints.shape[2]):
            work.landmarks[listed, POSITION] = x + scale * work.breakpoints[which, 0, index]
            work.landmarks[listed, RADIUS] = scale * work.breakpoints[which, 1, index]
            work.landmarks[listed, SIZE] = scale * work.summary[which, NOISE_WIDTH]
            listed += 1
    return listed


@inline
def credit(work: Work, j: int, z: Lanes, gain: Lanes, table_gradient: np.ndarray) -> None:
    """Add to option j's gradients what is gained by nudging up its total where its noise is z."""
    work.by_option[j, X_GRADIENT] += total(gain)
    work.by_option[j, SCALE_GRADIENT] += total(gain * z)
    if len(table_gradient):
        locate_option(work, j, z)
        which = work.noise_of[j]
        unit = work.summary[which, NOISE_WIDTH] + abs(z - work.breakpoints[which, 0, 0])
        spread(gain * unit * work.by_option[j, SCALE], work.places, table_gradient)


@inline
def first_line(work: Work, count: int, slot: int) -> int:
    """Find where a panel's readings are kept. Panels past the last slot take turns in it."""
    return min(slot * (count + 1), len(work.readings) - (count + 1))


@inline
def locate_option(work: Work, option: int, z: Lanes) -> Lanes:
    which = work.noise_of[option]
    return locate(
        z, work.breakpoints, which, work.summary[which, NOISE_WIDTH], work.frames, work.places
    )


@nonallocating
def read_panel(work: Work, count: int, panel: int, line: int) -> None:
    """Evaluate every option's hazard, and G, at a panel's nodes."""
    offset, step = offsets(work.panels, panel)
    anchor, readings = work.panels[panel, ANCHOR], work.readings
    product, exponent = repeat(1.0), repeat(0.0)
    for j in range(count):
        # The order keeps a node's distance from a nearby bound exact.
        z = (anchor - work.by_option[j, X] + offset) * (1 / work.by_option[j, SCALE])
        if work.family == TABULATED:
            beyond = locate_option(work, j, z)
            log_cdf, log_hazard = read(work.table, work.places)
            # Next to no mass lies beyond a table, but a hazard that stayed level would make some.
            log_hazard -= 2.0 * beyond
            factor, hazard = repeat(1.0), exp(minimum(log_hazard, 600.0))
        else:
            cdf, log_cdf, factor, log_hazard, hazard = named(work.family, z)
            product, exponent = keep_in_range(product * cdf, exponent)
        exponent += log_cdf
        store(readings, (line + j, Z), z)
        store(readings, (line + j, FACTOR), factor * (1 / work.by_option[j, SCALE]))
        store(readings, (line + j, EXPONENT), log_hazard)
        store(readings, (line + j, HAZARD), hazard * (1 / work.by_option[j, SCALE]))
    store(readings, (line + count, Z), anchor + offset)
    store(readings, (line + count, FACTOR), step)
    store(readings, (line + count, EXPONENT), exponent + log(product))


@inline
def recall_panel(work: Work, count: int, slot: int, accepted: int) -> int:
    """Return the first line of an accepted panel's readings, reading it again if need be."""
    line, last_line = first_line(work, count, slot), first_line(work, count, accepted)
    if line + count >= last_line and last_line < accepted * (count + 1):
        read_panel(work, count, work.accepted[slot], last_line)
        return last_line
    return line


@inline
def exponent_of(work: Work, count: int, line: int, j: int) -> Lanes:
    readings = work.readings
    return load(readings, (line + j, EXPONENT)) + load(readings, (line + count, EXPONENT))


@inline
def integrand_of(work: Work, count: int, line: int, j: int) -> Lanes:
    """Return h_j G dt, in the option's own unit."""
    readings = work.readings
    factor = load(readings, (line + j, FACTOR)) * load(readings, (line + count, FACTOR))
    return factor * exp(exponent_of(work, count, line, j) - work.by_option[j, LEVEL])
