"""Square matrices with one in each lane, stored with shape (size, size, WIDTH)."""

import numpy as np

from pymc_simplex._compile.jit import inline, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, repeat, store
from pymc_simplex._perturbed.kernels.scratch import new_lanes


@subroutine
def new_matrix(size: int) -> np.ndarray:
    return new_lanes(size * size).reshape(size, size, WIDTH)


@inline
def add(array: np.ndarray, index: tuple[int, ...], term: Lanes) -> None:
    """Add to the lanes that start at `array[index]`."""
    store(array, index, load(array, index) + term)


@nonallocating
def multiply_transposed(
    left: np.ndarray, right: np.ndarray, size: int, product: np.ndarray
) -> None:
    """Write `left @ right.T`, for the first `size` rows and columns."""
    for i in range(size):
        for j in range(size):
            entry = repeat(0.0)
            for k in range(size):
                entry += load(left, (i, k, 0)) * load(right, (j, k, 0))
            store(product, (i, j, 0), entry)
