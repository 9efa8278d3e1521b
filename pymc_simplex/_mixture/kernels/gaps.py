"""Noticing missing cells in data that had none when its graph was built."""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel
from pymc_simplex._compile.linalg import Array


@kernel
def refuse_gaps(x: Array) -> Array:
    """Return zero, unless the vector has a NaN."""
    has_gaps = False
    for i in range(len(x)):
        has_gaps |= math.isnan(x[i])
    if has_gaps:
        raise ValueError("the data gained missing values after compiling; compile again")
    return np.zeros(())
