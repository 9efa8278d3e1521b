"""Square matrices with one in each lane, stored with shape (size, size, WIDTH)."""

import numpy as np

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import load, repeat, store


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
