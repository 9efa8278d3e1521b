"""What a race keeps about the row at hand, and how it reads the noise at a panel's nodes."""

from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    load,
    minimum,
    repeat,
    store,
)
from pymc_simplex._perturbed.kernels.noise_table import locate, read
from pymc_simplex._perturbed.kernels.noises import TABULATED, keep_in_range, named
from pymc_simplex._perturbed.kernels.panels import (
    ANCHOR,
    offsets,
)

#: The columns of a noise's outline. REACH is the length in u of a first panel.
NOISE_WIDTH, LOWER, UPPER, REACH, TOLERANCE = range(5)

# The columns of a runner: an option on offer in the row at hand. Its probability is MASS times
# exp(LEVEL). LEVEL is its integrand's highest exponent so far, seen at t = SUMMIT, and PEAK is the
# most that one panel has shown of its mass.
X, SCALE, LEVEL, SUMMIT, MASS, PEAK, PART, WEIGHT, X_GRADIENT, SCALE_GRADIENT = range(10)
# What is kept of each runner at a panel's nodes. One more line holds t, dt and log G.
Z, FACTOR, EXPONENT, HAZARD, HAZARD_BEFORE, TERM, TERMS_BEFORE = range(0, 7 * WIDTH, WIDTH)


class Work(NamedTuple):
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
def first_line(work: Work, count: int, slot: int) -> int:
    """Find where a panel's readings are kept. Panels past the last slot take turns in it."""
    return min(slot * (count + 1), len(work.readings) - (count + 1))


@inline
def locate_runner(work: Work, runner: int, z: Lanes) -> Lanes:
    which = work.noise_of[runner]
    return locate(z, work.marks, which, work.outline[which, NOISE_WIDTH], work.frames, work.places)


@nonallocating
def read_panel(work: Work, count: int, panel: int, line: int) -> None:
    """Evaluate every runner's hazard, and G, at a panel's nodes."""
    offset, step = offsets(work.panels, panel)
    anchor, readings = work.panels[panel, ANCHOR], work.readings
    product, exponent = repeat(1.0), repeat(0.0)
    for j in range(count):
        # The order keeps a node's distance from a nearby bound exact.
        z = (anchor - work.runners[j, X] + offset) * (1 / work.runners[j, SCALE])
        if work.family == TABULATED:
            beyond = locate_runner(work, j, z)
            log_cdf, log_hazard = read(work.table, work.places)
            # Next to no mass lies beyond a table, but a hazard that stayed level would make some.
            log_hazard -= 2.0 * beyond
            factor, hazard = repeat(1.0), exp(minimum(log_hazard, 600.0))
        else:
            cdf, log_cdf, factor, log_hazard, hazard = named(work.family, z)
            product, exponent = keep_in_range(product * cdf, exponent)
        exponent += log_cdf
        store(readings, (line + j, Z), z)
        store(readings, (line + j, FACTOR), factor * (1 / work.runners[j, SCALE]))
        store(readings, (line + j, EXPONENT), log_hazard)
        store(readings, (line + j, HAZARD), hazard * (1 / work.runners[j, SCALE]))
    store(readings, (line + count, Z), anchor + offset)
    store(readings, (line + count, FACTOR), step)
    store(readings, (line + count, EXPONENT), exponent + log(product))


@inline
def exponent_of(work: Work, count: int, line: int, j: int) -> Lanes:
    readings = work.readings
    return load(readings, (line + j, EXPONENT)) + load(readings, (line + count, EXPONENT))


@inline
def integrand_of(work: Work, count: int, line: int, j: int) -> Lanes:
    """Return h_j G dt, in the runner's own unit."""
    readings = work.readings
    factor = load(readings, (line + j, FACTOR)) * load(readings, (line + count, FACTOR))
    return factor * exp(exponent_of(work, count, line, j) - work.runners[j, LEVEL])
