"""Rows of any length, laid out so that one piece of code can work on them in `Lanes`.

A buffer is a flat array that is read WIDTH entries at a time. It holds either WIDTH short rows side
by side, one in each lane, or the entries that matter of one long row, spread over all the lanes.
"""

import numpy as np

from pymc_simplex._compile.jit import inline, subroutine
from pymc_simplex._compile.lanes import (
    WIDTH,
    Lanes,
    any_of,
    largest,
    load,
    maximum,
    repeat,
    total,
    where,
)

_LONGEST_SHORT_ROW = 64


@inline
def new_buffers(number: int, n_rows: int, length: int) -> tuple[bool, np.ndarray, np.ndarray]:
    """Decide whether rows go side by side, and allocate buffers and a long row's positions."""
    side_by_side = length <= min(_LONGEST_SHORT_ROW, 4 * n_rows)
    buffers = np.empty((number, max(length, 1) * WIDTH if side_by_side else length + WIDTH))
    return side_by_side, buffers, np.empty(length, np.intp)


@inline
def row_values(column: np.ndarray, first: int, side_by_side: bool, spare: np.ndarray) -> Lanes:
    """Give each lane the value that a column has for its row, overwriting a spare buffer."""
    if not side_by_side:
        return repeat(column[first, 0])
    gather_short(column, first, spare)
    return load(spare, 0)


@inline
def row_total(x: Lanes, side_by_side: bool) -> Lanes:
    """Finish a sum over a buffer, so that each lane has the sum of its row."""
    return x if side_by_side else repeat(total(x))


@inline
def row_largest(x: Lanes, side_by_side: bool) -> Lanes:
    """Finish a maximum over a buffer, so that each lane has the maximum of its row."""
    return x if side_by_side else repeat(largest(x))


@inline
def gather_short(rows: np.ndarray, first: int, buffer: np.ndarray) -> None:
    """Lay the WIDTH rows from `first` on side by side, repeating the last if they run out."""
    count = min(WIDTH, len(rows) - first)
    for k in range(rows.shape[1]):
        if count == WIDTH:  # A fixed number of lanes lets the compiler unroll the loop.
            for lane in range(WIDTH):
                buffer[np.uintp(k * WIDTH + lane)] = rows[np.uintp(first + lane), k]
        else:
            for lane in range(WIDTH):
                buffer[k * WIDTH + lane] = rows[first + min(lane, count - 1), k]


@inline
def scatter_short(buffer: np.ndarray, first: int, rows: np.ndarray) -> None:
    """Undo `gather_short`."""
    count = min(WIDTH, len(rows) - first)
    for k in range(rows.shape[1]):
        if count == WIDTH:
            for lane in range(WIDTH):
                rows[np.uintp(first + lane), k] = buffer[np.uintp(k * WIDTH + lane)]
        else:
            for lane in range(count):
                rows[first + lane, k] = buffer[k * WIDTH + lane]


@inline
def lane_peaks(buffer: np.ndarray, size: int) -> Lanes:
    """Return the maximum in each lane of the first `size` entries, or infinity if one is NaN."""
    peaks = repeat(-np.inf)
    for start in range(0, size, WIDTH):
        x = load(buffer, start)
        peaks = where(x != x, np.inf, maximum(x, peaks))
    return peaks


@inline
def row_peak(row: np.ndarray) -> float:
    """Return the maximum of a row, or infinity if it holds a NaN."""
    whole = len(row) - len(row) % WIDTH
    peak = largest(lane_peaks(row, whole))
    for x in row[whole:]:
        peak = np.inf if x != x else max(x, peak)
    return peak


@subroutine
def gather_above(
    row: np.ndarray, origin: float, margin: float, buffer: np.ndarray, positions: np.ndarray
) -> int:
    """Copy the entries that exceed `origin` by more than `margin`, and return how many did."""
    count = 0
    for start in range(0, len(row), WIDTH):
        stop = min(start + WIDTH, len(row))
        if stop - start < WIDTH or any_of(load(row, start) - origin > margin):
            for k in range(start, stop):
                x = row[np.uintp(k)]
                buffer[np.uintp(count)], positions[np.uintp(count)] = x, k
                count += x - origin > margin
    return count


@subroutine
def keep_above(level: float, buffer: np.ndarray, positions: np.ndarray, count: int) -> int:
    """Narrow down what `gather_above` copied, and return how many entries are left."""
    kept = 0
    for i in range(count):
        x = buffer[i]
        buffer[np.uintp(kept)], positions[np.uintp(kept)] = x, positions[i]
        kept += x > level
    return kept


@inline
def scatter_long(buffer: np.ndarray, positions: np.ndarray, count: int, row: np.ndarray) -> None:
    """Undo `gather_above`, with zeros for the entries that it left out."""
    row.fill(0.0)
    for i in range(count):
        row[np.uintp(positions[i])] = buffer[i]
