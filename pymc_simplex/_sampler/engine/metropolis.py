"""The random decisions that moves are made of."""

import math

from numpy.random import Generator

from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.linalg import Array


@nonallocating
def log_uniform(rng: Generator) -> float:
    """Draw the level that a log acceptance ratio has to exceed. NaN never does."""
    return -rng.standard_exponential()


@nonallocating
def pick(rng: Generator, options: int) -> int:
    """Draw one of 0 to `options - 1`."""
    return int(rng.random() * options)


@nonallocating
def pick_by_log_weight(rng: Generator, log_weights: Array) -> int:
    """Draw an index, as the largest log weight after adding Gumbel noise."""
    best, highest = 0, -math.inf
    for i in range(len(log_weights)):
        score = log_weights[i] - math.log(rng.standard_exponential())
        if score > highest:
            best, highest = i, score
    return best


@nonallocating
def random_step(rng: Generator, shortest: float, longest: float) -> float:
    """Draw a normal step whose scale is log-uniform, so that a random walk needs no tuning."""
    return rng.standard_normal() * shortest * (longest / shortest) ** rng.random()


@nonallocating
def log_add(a: float, b: float) -> float:
    """Return log(exp(a) + exp(b))."""
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))
