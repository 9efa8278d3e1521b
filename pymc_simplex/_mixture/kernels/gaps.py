"""Noticing missing cells in data that had none when its graph was built."""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel, subroutine
from pymc_simplex._compile.linalg import Array


@subroutine
def check_no_gaps(x: Array) -> None:
    """Raise if the matrix has a NaN."""
    has_gaps = False
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            has_gaps |= math.isnan(x[i, j])
    if has_gaps:
        raise ValueError("the data gained missing values after compiling; compile again")


@kernel
def refuse_gaps(x: Array) -> Array:
    """Return zero, unless the matrix has a NaN."""
    check_no_gaps(x)
    return np.zeros(())
