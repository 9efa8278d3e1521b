"""Dispersed starts. PyMC gives all chains the same point unless its own NUTS samples alone."""

import numpy as np
from pymc.exceptions import SamplingError

from pymc_simplex._sampler.jump_moves.target import Target

_ATTEMPTS = 10


def disperse(
    target: Target, x: np.ndarray, moving: np.ndarray, allowed: np.ndarray, rng: np.random.Generator
) -> None:
    """Jitter the coordinates in `moving` as PyMC would, and draw any of the `allowed` counts.

    Weights other than the default start's equal ones were set by the user, and are kept.
    """
    weights = x[: target.size]
    is_default = np.allclose(weights[weights > 0], weights.max())
    is_default &= not allowed[np.count_nonzero(weights) :].any()
    for _ in range(_ATTEMPTS):
        start = x.copy()
        start[moving] += rng.uniform(-1, 1, len(moving))
        if is_default:
            count = 1 + rng.choice(np.flatnonzero(allowed))
            start[: target.size] = 0
            start[rng.permutation(target.size)[:count]] = 1 / count
        if np.isfinite(target.logp(start)[0]):
            x[:] = start
            return


def check_start(target: Target, x: np.ndarray) -> None:
    """Raise unless the log probability is finite at `x`."""
    if not np.isfinite(logp := target.logp(x)[0]):
        raise SamplingError(
            f"the model's log probability is {logp} at the starting point; "
            "model.debug() tells which variable is at fault, and initvals= sets the start"
        )
