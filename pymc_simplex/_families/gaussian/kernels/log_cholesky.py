"""Covariance matrices from their unconstrained coordinates."""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel
from pymc_simplex._compile.linalg import Array


@kernel
def expand_log_cholesky(packed: Array) -> Array:
    """Turn each row of coordinates into a matrix. `LogCholesky` defines the coordinates."""
    size = int(math.sqrt(2 * packed.shape[1]))
    factor, matrices = np.empty((size, size)), np.empty((len(packed), size, size))
    for k in range(len(packed)):
        for i in range(size):
            start = i * (i + 1) // 2
            factor[i, i] = math.exp(packed[k, start + i])
            for j in range(i):
                factor[i, j] = packed[k, start + j] * factor[i, i]
            for j in range(i + 1):
                dot = 0.0
                for m in range(j + 1):
                    dot += factor[i, m] * factor[j, m]
                matrices[k, i, j] = matrices[k, j, i] = dot
    return matrices
