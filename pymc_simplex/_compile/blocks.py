"""Work on a block of rows at a time, so that memory does not grow with the data.

A block is a scratch array with a line of BLOCK entries for each feature or component. Only the
first `count` entries of a line matter; the rest are computed on too, up to a whole `Lanes`.
"""

import math

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, load, maximum, repeat, store, where
from pymc_simplex._compile.linalg import Array

BLOCK = 8 * WIDTH


@subroutine
def _aligned(size: int) -> Array:
    """Allocate from the start of a cache line, which doubles the rate of vector loads."""
    buffer = np.empty(size + 8)
    skip = -(np.intp(buffer.ctypes.data) // 8) % 8
    return buffer[skip : skip + size]


@subroutine
def new_block(lines: int) -> Array:
    """Allocate a block, from a kernel."""
    return _aligned(lines * BLOCK).reshape(lines, BLOCK)


def aligned_zeros(*shape: int) -> Array:
    """Allocate scratch of any shape, from Python."""
    scratch = _aligned(math.prod(shape)).reshape(shape)
    scratch.fill(0)
    return scratch


@nonallocating
def read_column(table: Array, column: int, start: int, count: int, block: Array, line: int) -> None:
    """Copy `count` entries of a column into a line of a block, and pad with the first of them."""
    for row in range(count):
        block[line, np.uintp(row)] = table[np.uintp(start + row), column]
    for row in range(count, count + -count % WIDTH):
        block[line, np.uintp(row)] = table[start, column]


@nonallocating
def normalise(terms: Array, lines: int, count: int, log_sums: Array) -> None:
    """Turn the first `lines` lines of log terms into shares, and put their log sums in a line.

    A row whose log sum is not finite gets no shares. A NaN term makes the log sum `-inf`.
    """
    for at in range(0, count, WIDTH):
        peak = repeat(-np.inf)
        for k in range(lines):
            peak = maximum(load(terms, (k, at)), peak)
        mass = repeat(0.0)
        for k in range(lines):
            term = exp(load(terms, (k, at)) - peak)
            store(terms, (k, at), maximum(term, 0.0))  # This turns NaN into zero.
            mass += term
        possible = mass >= 1.0
        reciprocal = where(possible, 1.0 / mass, 0.0)
        otherwise = where(peak == np.inf, np.inf, -np.inf)
        store(log_sums, (0, at), where(possible, peak + log(mass), otherwise))
        for k in range(lines):
            store(terms, (k, at), load(terms, (k, at)) * reciprocal)
