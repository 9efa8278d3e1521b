"""Sparsemax of each row of an array."""

import numpy as np

from pymc_simplex._kernels.jit import kernel
from pymc_simplex._kernels.rows import as_rows, shaped_like


@kernel
def sparsemax(x: np.ndarray) -> np.ndarray:
    """Project each row onto the simplex, by Michelot's iteration."""
    rows = as_rows(x)
    p = np.empty(rows.shape)
    for i in range(rows.shape[0]):
        top = -np.inf
        for score in rows[i]:
            top = np.maximum(top, score)
        threshold, previous = -1.0, -np.inf
        while threshold > previous:
            total, count = 0.0, 0.0
            for score in rows[i]:
                if score - top > threshold:
                    total += score - top
                    count += 1.0
            threshold, previous = (total - 1.0) / count, threshold
        for k in range(rows.shape[1]):
            p[i, k] = np.maximum(rows[i, k] - top - previous, 0.0) if np.isfinite(top) else np.nan
    return shaped_like(p, x)
