"""Whether two sets of rows that barely overlap are nevertheless pieces of one group.

The test looks at the rows' density along Fisher's discriminant, from one centre to the other.
"""

import math

import numpy as np

from pymc_simplex._compile.jit import subroutine
from pymc_simplex._compile.linalg import Array, Indices, cholesky, invert_lower

_BANDWIDTH, _STATIONS = 0.15, 5  # of the density, with the centres at 0 and 1
_UNIMODAL_DISTANCE = 2.0  # in deviations; closer Gaussians of equal spread never have a valley
# A valley is measured by the density's lowest point, as a share of that at the lower centre.
_NO_VALLEY, _SHALLOW_VALLEY = 0.9, 0.7
_CHANCE_VALLEY, _FEW_ROWS = 0.6, 200  # Among so few rows, chance alone makes such a dip.
_LIGHT_TAILS, _HEAVY_TAILS = -0.45, 0.6  # A Gaussian's kurtosis is 0, and a uniform box's -1.2.
_LEVEL_RATIO, _SKEWED_RATIO = 2.0, 4.0  # of the densities at the two centres
_FRINGE_SHARE = 1 / 8


@subroutine
def _whiten(points: Array, sides: Indices, counts: Array) -> tuple[Array, Array]:
    """Return each row's offset from its side's centre, and the step between the centres.

    Both are in units of the pooled scatter within the sides.
    """
    size = points.shape[1]
    centres, scatter = np.zeros((2, size)), np.zeros((size, size))
    offsets = np.zeros((len(sides) + 1, size))  # The last line holds the step.
    for row, side in enumerate(sides):
        if side >= 0:
            for j in range(size):
                centres[side, j] += points[row, j] / counts[side]
    for row, side in enumerate(sides):
        if side < 0:
            continue
        for i in range(size):
            offsets[row, i] = points[row, i] - centres[side, i]
            for j in range(i + 1):
                scatter[i, j] += offsets[row, i] * offsets[row, j] / (counts[0] + counts[1])
    for j in range(size):
        offsets[-1, j] = centres[1, j] - centres[0, j]
    cholesky(scatter, scatter)
    invert_lower(scatter)
    for row, offset in enumerate(offsets):
        if row == len(sides) or sides[row] >= 0:
            for i in range(size - 1, -1, -1):
                offset[i] = _dot(scatter[i], offset, i + 1)
    return offsets[:-1], offsets[-1]


@subroutine
def _dot(first: Array, second: Array, length: int) -> float:
    total = 0.0
    for j in range(length):
        total += first[j] * second[j]
    return total


@subroutine
def are_pieces(points: Array, sides: Indices) -> bool:
    """Judge the rows whose side is 0 against those whose side is 1. Others have the side -1."""
    size, counts = points.shape[1], np.zeros(2)
    for side in sides:
        if side >= 0:
            counts[side] += 1
    n_rows, fewer = counts[0] + counts[1], min(counts[0], counts[1])
    if size == 0 or fewer < 2 or n_rows < 2 * size + 4:
        return False
    offsets, step = _whiten(points, sides, counts)
    squared_distance = _dot(step, step, size)
    if not squared_distance > _UNIMODAL_DISTANCE**2:
        return squared_distance > 0

    # Mardia's kurtosis, less its mean for Gaussians, for each dimension.
    densities, kurtosis = np.zeros(_STATIONS), -(size + 2) * (n_rows - 2) / n_rows
    for row, side in enumerate(sides):
        if side >= 0:
            offset = offsets[row]
            kurtosis += _dot(offset, offset, size) ** 2 / n_rows / size
            position = side + _dot(offset, step, size) / squared_distance
            for i in range(_STATIONS):
                gap = (position - i / (_STATIONS - 1)) / _BANDWIDTH
                densities[i] += math.exp(-gap * gap / 2)
    lower, higher = min(densities[0], densities[-1]), max(densities[0], densities[-1])
    valley = 1.0
    for density in densities:
        valley = min(valley, density / lower)

    if kurtosis < _LIGHT_TAILS:  # The rows end abruptly, as those of a flat group do.
        return valley > (_CHANCE_VALLEY if n_rows < _FEW_ROWS else _SHALLOW_VALLEY)
    is_level = higher < (_SKEWED_RATIO if kurtosis > _HEAVY_TAILS else _LEVEL_RATIO) * lower
    is_fringe = fewer < _FRINGE_SHARE * (n_rows - fewer)
    return valley > _NO_VALLEY and (is_level or is_fringe)
