"""Mixtures of normal distributions with diagonal covariances, from which the jumps propose."""

import math
from typing import NamedTuple

import numpy as np

from pymc_simplex._compile.jit import subroutine
from pymc_simplex._sampler.engine.metropolis import pick


class Normals(NamedTuple):
    """A row for each normal distribution, and the log of its density at its mean."""

    means: np.ndarray
    scales: np.ndarray
    log_heights: np.ndarray


def make_normals(means: np.ndarray, scales: np.ndarray) -> Normals:
    """Broadcast the means and scales to matrices, and work out the heights."""
    means, scales = (np.array(a, "float64", order="C") for a in np.broadcast_arrays(means, scales))
    return Normals(means, scales, -np.log(math.sqrt(2 * math.pi) * scales).sum(1))


@subroutine
def log_sum_exp(logs: np.ndarray) -> float:
    """Return log(sum(exp(logs))), skipping the terms that are too small to count."""
    top, total = -np.inf, 0.0
    for value in logs:
        top = max(top, value)
    for value in logs:
        if value > top - 36:
            total += math.exp(value - top)
    return top + math.log(total)


@subroutine
def draw_row(normals: Normals, row: int, rng: np.random.Generator, out: np.ndarray) -> None:
    """Draw from one of the distributions."""
    for j in range(len(out)):
        out[j] = normals.means[row, j] + normals.scales[row, j] * rng.standard_normal()


@subroutine
def draw(normals: Normals, rng: np.random.Generator, out: np.ndarray) -> None:
    """Draw from the equal mixture."""
    draw_row(normals, pick(rng, len(normals.means)), rng, out)


@subroutine
def log_densities(normals: Normals, x: np.ndarray) -> np.ndarray:
    """Return the log density at `x` of each distribution."""
    means, scales, log_heights = normals
    logs = np.empty(len(means))
    for row in range(len(means)):
        squares = 0.0
        for j in range(len(x)):
            z = (x[j] - means[row, j]) / scales[row, j]
            squares += z * z
        logs[row] = log_heights[row] - 0.5 * squares
    return logs


@subroutine
def log_density(normals: Normals, x: np.ndarray) -> float:
    """Return the log density at `x` of the equal mixture."""
    return log_sum_exp(log_densities(normals, x)) - math.log(len(normals.means))
