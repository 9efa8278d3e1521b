"""The kernel of an Op that changes only how a graph is differentiated."""

import numpy as np

from pymc_simplex._compile.jit import kernel


@kernel
def identity(x: np.ndarray) -> np.ndarray:
    return x.copy()
