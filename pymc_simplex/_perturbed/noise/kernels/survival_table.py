"""The log survival function of a tabulated noise, whose CDF has no digits left in the upper tail.

It comes from integrating the table's density downwards, and is stored in the same pieces.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import Lanes, largest, load, repeat
from pymc_simplex._perturbed.kernels.gauss_rule import NODES, RULE, integral
from pymc_simplex._perturbed.noise.kernels.formulas import NOISE_WIDTH
from pymc_simplex._perturbed.noise.kernels.table import ORDER, piece_frames
from pymc_simplex._perturbed.noise.kernels.tabulation import PIECE_NODES, fit

#: The survival function is tabulated only where the log CDF is above this.
LEAST_LOG_CDF = -0.5
_EDGES = np.r_[-1.0, PIECE_NODES, 1.0]
# An integral ends about where its log integrand has fallen this far, which one Gauss rule can span.
_FALL = 80.0


@inline
def _log_integrand(row: np.ndarray, frame: np.ndarray, side: int, position: Lanes) -> Lanes:
    """Return log(f dz), for a unit step in a piece's position, and a segment of unit length.

    `side` is -1 for the segment below all the breakpoints, 1 for the one above, and else 0.
    """
    log_density = repeat(row[0] + row[ORDER])
    for power in range(1, ORDER):
        log_density = log_density * position + (row[power] + row[ORDER + power])
    y = frame[0] + position / frame[1]
    log_slope = side * y if side else -abs(y) - 2.0 * log(1.0 + exp(-abs(y)))
    return log_density + log_slope - math.log(frame[1])


@nonallocating
def _log_mass(row: np.ndarray, frame: np.ndarray, side: int, start: float, end: float) -> float:
    """Integrate between two positions, from the denser one, until the rest is negligible."""
    at_start = largest(_log_integrand(row, frame, side, repeat(start)))
    at_end = largest(_log_integrand(row, frame, side, repeat(end)))
    if at_end > at_start:
        start, end = end, start
    step = (end - start) * _FALL / max(abs(at_end - at_start), _FALL)
    logs = _log_integrand(row, frame, side, start + step * load(RULE, (NODES, 0)))
    level = largest(logs)
    return level + math.log(integral(exp(logs - level)) * abs(step))


@subroutine
def with_survival(table: np.ndarray, summary: np.ndarray, breakpoints: np.ndarray) -> np.ndarray:
    """Return the table with a third polynomial in each row."""
    count = breakpoints.shape[2]
    pieces = len(table) // (len(breakpoints) * (count + 1))
    frames, samples = piece_frames(pieces), np.empty(ORDER + 1)
    longer = np.zeros((len(table), 3 * ORDER))
    for index in range(len(table)):
        for column in range(2 * ORDER):
            longer[index, column] = table[index, column]
    for noise in range(len(breakpoints)):
        log_above, lower = -np.inf, np.inf
        for segment in range(count, -1, -1):
            upper, lower = lower, _segment_start(breakpoints[noise, 0], segment)
            side = 1 if segment == count else -1 if segment == 0 else 0
            log_length = math.log(summary[noise, NOISE_WIDTH] if side else upper - lower)
            for piece in range(pieces - 1, -1, -1):
                row = longer[(noise * (count + 1) + segment) * pieces + piece]
                # Coinciding breakpoints leave a segment without length.
                has_mass = row[2 * ORDER - 1] + log_length > -np.inf
                if not has_mass or log_above > LEAST_LOG_CDF:
                    row[-1] = log_above
                    continue
                for i in range(ORDER, -1, -1):
                    log_mass = _log_mass(row, frames[piece], side, _EDGES[i], _EDGES[i + 1])
                    samples[i] = log_above = np.logaddexp(log_above, log_mass + log_length)
                fit(samples[1:], row[2 * ORDER :])
    return longer


@inline
def _segment_start(breakpoints: np.ndarray, segment: int) -> float:
    """Return the breakpoint at which a segment starts. The breakpoints are in no order."""
    start = -np.inf
    for point in breakpoints:
        lower = 0
        for other in breakpoints:
            lower += other < point
        if lower < segment:
            start = max(start, point)
    return start


@inline
def read_survival(table: np.ndarray, places: np.ndarray) -> Lanes:
    """Return the log survival function at the places that `locate` found."""
    for lane in range(places.shape[1]):
        row, position = np.uintp(np.int32(places[0, lane])), places[1, lane]
        log_survival = table[row, 2 * ORDER]
        for power in range(1, ORDER):
            log_survival = log_survival * position + table[row, 2 * ORDER + power]
        places[2, lane] = log_survival
    return load(places, (2, 0))
