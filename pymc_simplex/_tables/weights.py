"""A weight for each row."""

from typing import Any

import numpy as np

from pymc_simplex._tables.numbers import float_array


def check_weights(given: Any, size: int, name: str) -> np.ndarray:
    """Return a new array of `size` weights, of which some are positive and none negative."""
    weights = float_array(given, f"{name} must be numbers")
    if weights.shape not in ((), (size,)):
        raise ValueError(f"{name} must have shape ({size},), got {weights.shape}")
    weights = np.broadcast_to(weights, size)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{name} must be finite and not negative")
    if not weights.any():
        raise ValueError(f"{name} is zero for every row; at least one weight must be non-zero")
    return weights.astype(float)
