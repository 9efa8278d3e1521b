"""A quadratic approximation to the log likelihood as a function of the weights."""

import itertools

import numpy as np

from pymc_simplex._sampler.jump_moves.target import Target

_STEP = 0.01


def curvature_in_weights(target: Target, x: np.ndarray) -> np.ndarray:
    """Return the A for which the log likelihood near `x` is a constant less w' A w / 2.

    Differences are taken towards the vertices, along d_i = e_i - x, which stays on the simplex. Any
    w is x + sum(w_i d_i), and its entries sum to one, so the slopes g and second derivatives H in
    those directions give A_ij = -H_ij - g_i - g_j.
    """
    size = target.size

    def likelihood(*vertices: int) -> float:
        moved = x.copy()
        moved[:size] *= 1 - _STEP * len(vertices)
        for vertex in vertices:
            moved[vertex] += _STEP
        return target.logp(moved)[1]

    here, once = likelihood(), np.array([likelihood(i) for i in range(size)])
    twice = np.empty((size, size))
    for i, j in itertools.combinations_with_replacement(range(size), 2):
        twice[i, j] = twice[j, i] = likelihood(i, j)
    with np.errstate(invalid="ignore"):  # the jumps reject what an infinite logp makes NaN
        second = (twice - once - once[:, None] + here) / _STEP**2
        slopes = (once - here) / _STEP - _STEP * second.diagonal() / 2
        return -second - slopes - slopes[:, None]
