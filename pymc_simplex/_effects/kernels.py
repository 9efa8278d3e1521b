"""Each group's approximate posterior, given its segment.

A group's log-likelihood is about `h' b - b' H b / 2`. In a segment with mean m and precision P, its
vector is then normal with precision `H + P = L L'` and mean `inverse(L') v`, where
`v = inverse(L) (h + P m)`. The chance of its rows in that segment is proportional to

    |P|^(1/2) / |L| * exp((v' v - m' P m) / 2).
"""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel, nonallocating
from pymc_simplex._compile.linalg import Array, Indices, cholesky, invert_lower
from pymc_simplex._families.gaussian.kernels.wishart import solve_lower, solve_transposed


@nonallocating
def _factor_sum(first: Array, second: Array, lower: Array) -> float:
    """Write the Cholesky factor of the sum of two matrices, and return its log determinant."""
    for i in range(len(lower)):
        for j in range(i + 1):
            lower[i, j] = first[i, j] + second[i, j]
    return cholesky(lower, lower)


@kernel
def posterior_roots(information: Array, precisions: Array, labels: Indices) -> Array:
    """Return `inverse(L)` for each group. It turns a row of standard normals into a deviation."""
    roots = np.empty(information.shape)
    for i in range(len(roots)):
        _factor_sum(information[i], precisions[labels[i]], roots[i])
        invert_lower(roots[i])
    return roots


@kernel
def propose_segments(
    information: Array,
    linear: Array,
    precisions: Array,
    shifts: Array,
    scores: Array,
    labels: Indices,
    vectors: Array,
) -> tuple[Indices, Array, Array]:
    """Give each group the segment of highest score, and the vector that lies as its own does now.

    `shifts` is `P m`. `scores` is (groups, segments), with Gumbel noise and all the terms that need
    no `L`, and the last result has the others. The standardised vector, `L' b - v`, stays as it is.
    """
    (n_groups, size), count = vectors.shape, len(precisions)
    new_labels, new_vectors = np.zeros(n_groups, np.int64), np.empty(vectors.shape)
    factors, centres = np.empty((count, size, size)), np.empty((count, size))
    fits = np.empty(scores.shape)
    for i in range(n_groups):
        highest = -math.inf
        for k in range(count):
            fits[i, k] = -_factor_sum(information[i], precisions[k], factors[k])
            for j in range(size):
                centres[k, j] = linear[i, j] + shifts[k, j]
            solve_lower(factors[k], centres[k])
            for j in range(size):
                fits[i, k] += centres[k, j] ** 2 / 2
            if scores[i, k] + fits[i, k] > highest:
                new_labels[i], highest = k, scores[i, k] + fits[i, k]
        old, new = labels[i], new_labels[i]
        for j in range(size):
            entry = centres[new, j] - centres[old, j]
            for m in range(j, size):
                entry += factors[old, m, j] * vectors[i, m]
            new_vectors[i, j] = entry
        solve_transposed(factors[new], new_vectors[i])
    return new_labels, new_vectors, fits
