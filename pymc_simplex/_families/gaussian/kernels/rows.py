"""Rows of measurements, and their distances from a Gaussian over the cells that are observed.

With residuals r that are zero in the missing cells m, precision P and gradient g = P r, the
squared distance is `r' g - g_m' inverse(P_mm) g_m`, and the missing cells are
`N(mean_m - inverse(P_mm) g_m, inverse(P_mm))`. Neighbours with the same gaps share `P_mm`'s factor.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, lane_numbers, load, repeat, store, where
from pymc_simplex._compile.linalg import Array, Indices, cholesky, log_diagonal
from pymc_simplex._families.gaussian.kernels.wishart import (
    add_gram,
    set_diagonal,
    solve_lower,
    solve_transposed,
)
from pymc_simplex._sampler.engine.state import padded_length

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


class Rows(NamedTuple):
    """The data, which are quickest with complete rows first and equal gaps together."""

    size: int
    n_complete: int  # the rows before the first that has a gap
    columns: Array  # (D, padded size); a missing cell holds its latest draw
    observed: Array  # the same shape, 1 or 0
    run_ends: Indices  # for each row, the first later row with other gaps
    weights: Array  # a row's precision is its component's times this; at 0 it does not count


class Distances(NamedTuple):
    """Each row's log density is `log_peaks - squares / 2`. The rest is working memory."""

    squares: Array
    log_peaks: Array
    matrices: Array  # (2, D, D)
    lines: Array  # (2, D, WIDTH)
    vector: Array  # (D,)
    gaps: Indices  # (D,)


def arrange_rows(data: np.ndarray) -> Rows:
    """Lay out a table that has NaN in its missing cells."""
    (size, features), missing = data.shape, np.isnan(data)
    padded = padded_length(size)
    columns, observed = aligned_zeros(features, padded), aligned_zeros(features, padded)
    columns[:, :size], observed[:, :size] = np.where(missing, 0, data).T, ~missing.T
    ends = np.append(np.flatnonzero((missing[1:] != missing[:-1]).any(axis=1)) + 1, size)
    weights = aligned_zeros(padded)
    weights[:size] = 1
    n_complete = int(np.append(missing.any(axis=1), True).argmax())
    return Rows(size, n_complete, columns, observed, ends.repeat(np.diff(ends, prepend=0)), weights)


def new_distances(rows: Rows) -> Distances:
    """Allocate the distances of these rows."""
    size, padded = rows.columns.shape
    squares, log_peaks = aligned_zeros(padded), aligned_zeros(padded)
    work = np.zeros((2, size, size)), aligned_zeros(2, size, WIDTH), np.zeros(size)
    return Distances(squares, log_peaks, *work, np.zeros(size, "int64"))


@nonallocating
def fill_squares(points: Array, size: int, mean: Array, whitener: Array, squares: Array) -> None:
    """Write `|whitener (point - mean)|^2` for each of the first `size` columns of `points`."""
    for at in range(0, size, WIDTH):
        square = repeat(0.0)
        for i in range(len(mean)):
            white = repeat(0.0)
            for j in range(i + 1):
                white += whitener[i, j] * (load(points, (j, at)) - mean[j])
            square += white * white
        store(squares, at, square)


@nonallocating
def fill_precision(whitener: Array, precision: Array) -> None:
    """Write both triangles of `whitener' whitener`."""
    set_diagonal(precision, 0.0)
    add_gram(whitener, 1.0, precision)
    for i in range(len(precision)):
        for j in range(i):
            precision[j, i] = precision[i, j]


@nonallocating
def _factor_gaps(rows: Rows, row: int, work: Distances) -> tuple[int, float]:
    """List a row's gaps and factor `P_mm`. Return their number, and the log of their integral."""
    precision, factor, gaps, n_gaps = work.matrices[0], work.matrices[1], work.gaps, 0
    for j in range(len(gaps)):
        gaps[n_gaps] = j
        n_gaps += rows.observed[j, row] == 0
    for a in range(n_gaps):
        for b in range(a + 1):
            factor[a, b] = precision[gaps[a], gaps[b]]
    return n_gaps, n_gaps * LOG_ROOT_2_PI - cholesky(factor[:n_gaps], factor[:n_gaps])


@nonallocating
def fill_distances(rows: Rows, mean: Array, whitener: Array, out: Distances) -> None:
    """Compute each row's squared distance, and its density at the mean, over its observed cells."""
    log_peak = log_diagonal(whitener) - len(mean) * LOG_ROOT_2_PI
    start = rows.size if rows.n_complete == rows.size else rows.n_complete // WIDTH * WIDTH
    fill_squares(rows.columns, start, mean, whitener, out.squares)
    for at in range(0, rows.size, WIDTH):
        store(out.log_peaks, at, repeat(log_peak))
    if start == rows.size:
        return

    precision, factor = out.matrices[0], out.matrices[1]
    residuals, gradients = out.lines[0], out.lines[1]
    fill_precision(whitener, precision)
    run_end, n_gaps, log_integral = start, 0, 0.0
    for at in range(start, rows.size, WIDTH):
        for j in range(len(mean)):
            residual = load(rows.columns, (j, at)) - mean[j]
            store(residuals, (j, 0), where(load(rows.observed, (j, at)) > 0.0, residual, 0.0))
        square, log_peaks = repeat(0.0), repeat(log_peak)
        for i in range(len(mean)):
            gradient = repeat(0.0)
            for j in range(len(mean)):
                gradient += precision[i, j] * load(residuals, (j, 0))
            store(gradients, (i, 0), gradient)
            square += gradient * load(residuals, (i, 0))
        row = at
        while row < min(at + WIDTH, rows.size):
            if row == run_end:
                run_end = rows.run_ends[row]
                n_gaps, log_integral = _factor_gaps(rows, row, out)
            in_run = (lane_numbers() >= row - at) & (lane_numbers() < run_end - at)
            for a in range(n_gaps):
                solved = load(gradients, (out.gaps[a], 0))
                for b in range(a):
                    solved -= factor[a, b] * load(residuals, (b, 0))
                solved *= 1 / factor[a, a]
                store(residuals, (a, 0), solved)
                square -= where(in_run, solved * solved, 0.0)
            log_peaks += where(in_run, log_integral, 0.0)
            row = run_end
        store(out.squares, at, where(square < 0.0, 0.0, square))
        store(out.log_peaks, at, log_peaks)


@nonallocating
def draw_missing(
    rng: Generator, rows: Rows, labels: Array, k: int, mean: Array, whitener: Array, work: Distances
) -> None:
    """Draw the missing cells of component k's rows, given their observed cells and weights."""
    if rows.n_complete == rows.size:
        return
    precision, factor, gaps = work.matrices[0], work.matrices[1], work.gaps
    fill_precision(whitener, precision)
    run_end, n_gaps = 0, 0
    for row in range(rows.n_complete, rows.size):
        if labels[row] != k or rows.weights[row] == 0:
            continue
        if row >= run_end:
            run_end, (n_gaps, _) = rows.run_ends[row], _factor_gaps(rows, row, work)
        shifts = work.vector[:n_gaps]
        for a in range(n_gaps):
            shifts[a] = 0.0
            for j in range(len(mean)):
                residual = (rows.columns[j, row] - mean[j]) * rows.observed[j, row]
                shifts[a] -= precision[gaps[a], j] * residual
        solve_lower(factor, shifts)
        for a in range(n_gaps):
            shifts[a] += rng.standard_normal() / math.sqrt(rows.weights[row])
        solve_transposed(factor, shifts)
        for a in range(n_gaps):
            rows.columns[gaps[a], row] = mean[gaps[a]] + shifts[a]


@nonallocating
def gather_rows(rows: Rows, batch: Indices, block: Array) -> None:
    """Copy rows into a block, which has a line for each feature and then one for the weights."""
    for j in range(len(rows.columns)):
        for lane in range(WIDTH):
            block[j, lane] = rows.columns[j, np.uintp(batch[lane])]
    for lane in range(WIDTH):
        block[-1, lane] = rows.weights[np.uintp(batch[lane])]
