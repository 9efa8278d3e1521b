"""One fixed, scrambled Sobol sequence, read a `Lanes` of points at a time.

A coordinate is a whole number of 30 bits. Each batch is the one before it with some bits flipped,
and any aligned run of a power of two batches covers the cube evenly.
"""

import numpy as np
from scipy.stats import qmc

from pymc_simplex._compile.jit import inline
from pymc_simplex._compile.lanes import WIDTH

_DIMENSIONS, _BITS, _DOUBLINGS = 18, 30, 15
MOST_BATCHES = 2**_DOUBLINGS


def _first_batch_and_flips() -> tuple[np.ndarray, np.ndarray]:
    sequence = qmc.Sobol(_DIMENSIONS, bits=_BITS, rng=0)

    def points(start: int, count: int) -> np.ndarray:
        sequence.reset()
        ahead = sequence.fast_forward(start) if start else sequence
        return (ahead.random(count).T * 2**_BITS).astype(np.int64, order="C")

    pairs = [points((WIDTH << doubling) - 1, 2) for doubling in range(_DOUBLINGS)]
    return points(0, WIDTH), np.array([pair[:, 0] ^ pair[:, 1] for pair in pairs])


_FIRST_BATCH, _FLIPS = _first_batch_and_flips()


@inline
def read_batch(batch: int, dimensions: int, words: np.ndarray, uniforms: np.ndarray) -> None:
    """Write a batch of points inside the unit cube. `words` must be left from the batch before."""
    lowest_bit = 0
    while batch and not batch >> lowest_bit & 1:
        lowest_bit += 1
    for i in range(dimensions):
        flip = _FLIPS[lowest_bit, i]
        for lane in range(WIDTH):
            words[i, lane] = words[i, lane] ^ flip if batch else _FIRST_BATCH[i, lane]
            uniforms[i, lane] = (words[i, lane] + 0.5) * 2.0**-_BITS
