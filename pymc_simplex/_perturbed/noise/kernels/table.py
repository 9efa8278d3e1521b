"""Reading a noise from a table of polynomial pieces, so that one kernel serves any distribution.

A noise's kinks, bounds and centres are its *breakpoints*. They cut the line into segments, whose
coordinate is y = log(distance to the lower end / distance to the upper end), with the noise's width
in place of a missing distance. Power laws, at a bound or in a tail, are straight lines in y.
"""

import numpy as np

from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import inline
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)

#: The number of coefficients in a piece.
ORDER = 8
# Half the pieces lie within this distance of y = 0.
_CORE = 5.0


@inline
def knot(index: float, pieces: int) -> float:
    """Return the y at which a segment's piece starts."""
    squashed = (index - pieces / 2) / (pieces / 2 + 1)
    return _CORE * squashed / (1 - abs(squashed))


@inline
def piece_frames(pieces: int) -> np.ndarray:
    """Return each piece's middle and the reciprocal of half its length."""
    frames = np.empty((pieces, 2))
    for piece in range(pieces):
        start, end = knot(piece, pieces), knot(piece + 1, pieces)
        frames[piece, 0], frames[piece, 1] = (start + end) / 2, 2 / (end - start)
    return frames


@inline
def locate(
    z: Lanes,
    breakpoints: np.ndarray,
    which: int,
    width: float,
    frames: np.ndarray,
    places: np.ndarray,
) -> Lanes:
    """Put in `places` each lane's row of the table, and its position on [-1, 1] in that piece.

    Returns how far y lies past the table's ends, where the position stays at the end.
    """
    pieces, count = len(frames), breakpoints.shape[2]
    below, above, segment = repeat(np.inf), repeat(np.inf), repeat(which * (count + 1))
    for index in range(count):
        distance = z - breakpoints[which, 0, index]
        past = distance >= 0.0
        below = where(past, minimum(distance, below), below)
        above = where(past, above, minimum(-distance, above))
        segment += where(past, 1.0, 0.0)
    end = knot(pieces, pieces) * (1 - 1e-12)
    odds = where(below < np.inf, below, width) / where(above < np.inf, above, width)
    unbounded = log(odds)
    y = minimum(maximum(unbounded, -end), end)
    store(places, (0, 0), segment * pieces)
    store(places, (1, 0), y)
    store(places, (2, 0), y / (_CORE + abs(y)) * (pieces / 2 + 1) + pieces / 2)
    for lane in range(WIDTH):
        piece = np.uintp(np.int32(places[2, lane]))
        places[0, lane] += np.int32(piece)
        places[1, lane] = (places[1, lane] - frames[piece, 0]) * frames[piece, 1]
    return maximum(abs(unbounded) - end, 0.0)


@inline
def read(table: np.ndarray, places: np.ndarray) -> tuple[Lanes, Lanes]:
    """Return the log CDF and the log hazard at the places that `locate` found."""
    for lane in range(WIDTH):
        row, position = np.uintp(np.int32(places[0, lane])), places[1, lane]
        log_cdf, log_hazard = table[row, 0], table[row, ORDER]
        for power in range(1, ORDER):
            log_cdf = log_cdf * position + table[row, power]
            log_hazard = log_hazard * position + table[row, ORDER + power]
        places[2, lane], places[3, lane] = log_cdf, log_hazard
    return load(places, (2, 0)), load(places, (3, 0))


@inline
def spread(weights: Lanes, places: np.ndarray, cotangent: np.ndarray) -> None:
    """Add the gradient, in its coefficients, of a weighted sum of readings from a table."""
    store(places, (2, 0), weights)
    for lane in range(WIDTH):
        row, position, term = np.uintp(np.int32(places[0, lane])), places[1, lane], places[2, lane]
        for power in range(ORDER - 1, -1, -1):
            cotangent[row, power] += term
            term *= position
