"""The rule that joins the components of a draw into clusters."""

import numpy as np

from pymc_simplex._compile.jit import kernel, nonallocating
from pymc_simplex._compile.linalg import Array, Indices, fill
from pymc_simplex._summaries.kernels.pieces import are_pieces

# Two equal Gaussians overlap this much when their means are a little under three deviations apart.
_JOINING_OVERLAP = 1 / 9
# The pieces of a flat or skewed group can overlap less, so pairs that touch get a closer look.
_TOUCHING_OVERLAP = 0.02
_FEWEST_ROWS, _LEAST_SHARE = 5.0, 0.0025


@nonallocating
def _greatest_overlap(shared: Array, sizes: Array, are_apart: Array) -> tuple[float, int, int]:
    overlap, first, second = 0.0, 0, 0
    for b in range(len(sizes)):
        for a in range(b):
            smaller = min(sizes[a], sizes[b])
            if smaller > 0 and not are_apart[a, b] and shared[a, b] > overlap * smaller:
                overlap, first, second = shared[a, b] / smaller, a, b
    return overlap, first, second


@kernel
def join_components(shared: Array, sizes: Array, places: np.ndarray, points: Array) -> Indices:
    """Name each component's cluster after its first component, or give -1 to one that is too small.

    `shared[draw, a, b]` is the expected number of rows that one draw of the assignments gives to a
    and another to b. `places[draw, row]` is the likeliest component of a row of `points`, or -1.
    The first two arrays are used up.
    """
    draws, width = sizes.shape
    clusters, sides = np.empty((draws, width), np.int64), np.empty(len(points), np.int64)
    for draw in range(draws):
        both, size, cluster = shared[draw], sizes[draw], clusters[draw]
        are_apart, n_rows, largest = np.zeros((width, width)), 0.0, 0.0
        for k in range(width):
            cluster[k], n_rows = k, n_rows + size[k]
        while True:
            overlap, a, b = _greatest_overlap(both, size, are_apart)
            if overlap < _TOUCHING_OVERLAP:
                break
            if overlap < _JOINING_OVERLAP:
                for row, k in enumerate(places[draw]):
                    sides[row] = -1 if k < 0 or cluster[k] not in (a, b) else int(cluster[k] == b)
                if not are_pieces(points, sides):
                    are_apart[a, b] = 1.0
                    continue
            size[a], size[b] = size[a] + size[b], 0.0
            fill(are_apart[a], 0.0)
            for k in range(width):
                both[a, k] = both[k, a] = both[a, k] + both[b, k]
                are_apart[k, a], cluster[k] = 0.0, a if cluster[k] == b else cluster[k]
        for k in range(width):
            largest = max(largest, size[k])
        least = min(max(min(_FEWEST_ROWS, n_rows / 10), _LEAST_SHARE * n_rows), largest)
        for k in range(width):
            cluster[k] = cluster[k] if size[cluster[k]] >= least else -1
    return clusters
