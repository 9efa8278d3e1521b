"""Copying between a block and a C-ordered matrix that has the rows along its last axis."""

import numpy as np

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, load, repeat, store
from pymc_simplex._compile.linalg import Array


@nonallocating
def read_line(matrix: Array, source: int, start: int, count: int, block: Array, line: int) -> None:
    """Copy `count` entries from `start` on into a line of a block, and pad with zeros."""
    whole = count - count % WIDTH
    for at in range(0, whole, WIDTH):
        store(block, (line, at), load(matrix, (source, start + at)))
    if whole < count:
        store(block, (line, whole), repeat(0.0))
    for row in range(whole, count):
        block[line, np.uintp(row)] = matrix[source, np.uintp(start + row)]


@nonallocating
def write_line(block: Array, line: int, start: int, count: int, matrix: Array, target: int) -> None:
    """Copy the first `count` entries of a line of a block into a matrix, from `start` on."""
    whole = count - count % WIDTH
    for at in range(0, whole, WIDTH):
        store(matrix, (target, start + at), load(block, (line, at)))
    for row in range(whole, count):
        matrix[target, np.uintp(start + row)] = block[line, np.uintp(row)]
