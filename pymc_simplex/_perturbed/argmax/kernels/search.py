"""The adaptive part of a race: which panels a row needs."""

import math

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating
from pymc_simplex._compile.lanes import (
    WIDTH,
    largest,
    load,
    store,
    where,
)
from pymc_simplex._perturbed.argmax.kernels.panels import (
    ANCHOR,
    END,
    HORIZON,
    begin,
    continue_down,
    extend,
    split,
)
from pymc_simplex._perturbed.argmax.kernels.readings import (
    EXPONENT,
    LEVEL,
    MASS,
    PART,
    PEAK,
    SCALE,
    SUMMIT,
    Work,
    X,
    Z,
    exponent_of,
    first_line,
    integrand_of,
    list_landmarks,
    read_panel,
)
from pymc_simplex._perturbed.kernels.gauss_rule import integral, likely_error, roughness_of
from pymc_simplex._perturbed.noise.kernels.formulas import LOWER, REACH, TOLERANCE, UPPER


@inline
def _judge(
    work: Work, count: int, wanted: range, line: int, relative: bool, tolerance: float
) -> tuple[bool, bool]:
    """Integrate a panel. Tell whether it is too rough, and whether mass lies past its far end."""
    by_option = work.by_option
    t = load(work.readings, (line + count, Z))
    start, end = work.readings[line + count, Z], work.readings[line + count, Z + WIDTH - 1]
    # Convergence is slowest at an unseen kink. Noises with a tight tolerance have none.
    least_gain = 1e-5 if tolerance < 1e-12 else 1e-3
    rough = unfinished = False
    for j in wanted:
        exponent = exponent_of(work, count, line, j)
        level = largest(exponent) if relative else 0.0
        if level > by_option[j, LEVEL]:
            if by_option[j, PEAK] > 0:
                shrink = math.exp(by_option[j, LEVEL] - level)
                by_option[j, MASS] *= shrink
                by_option[j, PEAK] *= shrink
            by_option[j, LEVEL] = level
            by_option[j, SUMMIT] = largest(where(exponent == level, t, -np.inf))
        elif level < by_option[j, LEVEL] - 10:
            # These nodes may straddle a spike that a wider panel happened to hit.
            rough |= min(start, end) < by_option[j, SUMMIT] < max(start, end)
        integrand = integrand_of(work, count, line, j)
        by_option[j, PART] = part = integral(integrand)
        by_option[j, PEAK] = peak = max(by_option[j, PEAK], part)
        roughness = roughness_of(integrand)
        error = likely_error(roughness, part, least_gain)
        rounding = min(1e-15 * abs(by_option[j, LEVEL]), 0.01)
        rough |= error > tolerance * peak and roughness > rounding * part
        store(work.places, (0, 0), integrand)
        unfinished |= work.places[0, WIDTH - 1] > tolerance * peak
    return rough, unfinished


@inline
def _matters(by_option: np.ndarray, wanted: range, log_chance: float, tolerance: float) -> bool:
    """Tell whether an event of this log-probability could change any wanted probability."""
    for j in wanted:
        if math.exp(log_chance - by_option[j, LEVEL]) > tolerance * by_option[j, PEAK]:
            return True
    return False


@nonallocating
def search(work: Work, count: int, wanted: range, relative: bool) -> int:
    """Find the wanted options' masses, and return how many panels were accepted for them.

    Panels are added upwards and downwards from the highest landmark until what is left can't
    matter, and rough ones are split, breadth first. The queue's length bounds the time.
    """
    by_option, panels, landmarks = work.by_option, work.panels, work.landmarks
    floor, ceiling, listed = -np.inf, -np.inf, list_landmarks(work, count)
    for j in range(count):
        x, scale, which = by_option[j, X], by_option[j, SCALE], work.noise_of[j]
        floor = max(floor, x + scale * work.summary[which, LOWER])
        ceiling = max(ceiling, x + scale * work.summary[which, UPPER])
        by_option[j, LEVEL], by_option[j, MASS] = -1e308 if relative else 0.0, 0.0
        by_option[j, SUMMIT] = np.inf
        by_option[j, PEAK] = 0.0 if relative else 1 / count
    reach, tolerance = work.summary[0, REACH], work.summary[0, TOLERANCE]

    begin(panels, landmarks, listed, reach)
    panel, queued, accepted, top, bottom = 0, 1, 0, 0, 0
    if ceiling <= panels[0, ANCHOR]:
        queued += continue_down(panels, 0, 1, landmarks, listed, floor, reach)
        panel = bottom = 1
    while panel < queued:
        line = first_line(work, count, accepted)
        read_panel(work, count, panel, line)
        rough, unfinished = _judge(work, count, wanted, line, relative, tolerance)
        if rough and queued < len(panels) // 2:
            split(panels, panel, queued)
            queued += 2
        else:
            work.accepted[accepted] = panel
            accepted += 1
            for j in wanted:
                by_option[j, MASS] += by_option[j, PART]
        if panel in (top, bottom) and queued + 2 <= len(panels):
            log_g = load(work.readings, (line + count, EXPONENT))
            unfinished |= largest(log_g) < -1e-3
            if panel == top and unfinished and panels[panel, END] < HORIZON:
                extend(panels, panel, queued)
                top, queued = queued, queued + 1
            if (
                panel == bottom
                and _matters(by_option, wanted, -largest(-log_g), tolerance)
                and continue_down(panels, panel, queued, landmarks, listed, floor, reach)
            ):
                bottom, queued = queued, queued + 1
        panel += 1
    return accepted
