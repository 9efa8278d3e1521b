"""The rule that joins the components of a draw into clusters."""

import math

import numpy as np

from pymc_simplex._compile.jit import kernel, nonallocating, subroutine
from pymc_simplex._compile.linalg import Array, Indices, cholesky, fill, invert_lower

# Two equal Gaussians overlap this much when their means are three deviations apart.
_JOINING_OVERLAP = 0.1
# The pieces of a flat group overlap less, but they touch, are about as dense, and have no valley.
_TOUCHING_OVERLAP, _MOST_DENSITY_RATIO, _SHALLOW_VALLEY = 0.02, 2.5, 0.8
_BANDWIDTH, _STATIONS = 0.15, 5  # of the density along the line between two centres
_FEWEST_ROWS, _LEAST_SHARE = 5.0, 0.0025


@subroutine
def _positions(points: Array, sides: Indices, out: Array) -> bool:
    """Project onto Fisher's discriminant, with the sides' centres at 0 and 1, if they are apart."""
    size = points.shape[1]
    counts, centres, scatter = np.zeros(2), np.zeros((2, size)), np.zeros((size, size))
    for row, side in enumerate(sides):
        if side >= 0:
            counts[side] += 1
            for j in range(size):
                centres[side, j] += (points[row, j] - centres[side, j]) / counts[side]
    if min(counts[0], counts[1]) < max(_FEWEST_ROWS, size + 2):
        return False
    for row, side in enumerate(sides):
        if side >= 0:
            for i in range(size):
                for j in range(i + 1):
                    product = (points[row, i] - centres[side, i]) * (
                        points[row, j] - centres[side, j]
                    )
                    scatter[i, j] += product / (counts[0] + counts[1])
    cholesky(scatter, scatter)
    invert_lower(scatter)
    direction, square = np.zeros(size), 0.0
    for i in range(size):
        white = 0.0
        for j in range(i + 1):
            white += scatter[i, j] * (centres[1, j] - centres[0, j])
        square += white * white
        for j in range(i + 1):
            direction[j] += scatter[i, j] * white
    for row in range(len(sides)):
        out[row] = 0.0
        for j in range(size):
            out[row] += (points[row, j] - centres[0, j]) * direction[j] / square
    # Centres within two deviations have no valley between them, whatever else tells them apart.
    return square > 4


@subroutine
def _form_a_plateau(points: Array, sides: Indices) -> bool:
    """Tell whether the rows' density is about level from one side's centre to the other's."""
    positions, densities = np.zeros(len(sides)), np.zeros(_STATIONS)
    if not _positions(points, sides, positions):
        return False
    for row, side in enumerate(sides):
        if side >= 0:
            for i in range(_STATIONS):
                offset = (positions[row] - i / (_STATIONS - 1)) / _BANDWIDTH
                densities[i] += math.exp(-offset * offset / 2)
    lower, higher = min(densities[0], densities[-1]), max(densities[0], densities[-1])
    is_level = higher < _MOST_DENSITY_RATIO * lower
    for density in densities:
        is_level &= density > _SHALLOW_VALLEY * lower
    return is_level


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
                if not _form_a_plateau(points, sides):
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
