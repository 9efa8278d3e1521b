"""Rows of measurements, and their distances from a Gaussian over the cells that are observed.

Residuals r are zero in a row's missing cells m. With the covariance S, the precision P and the
gradient g = P r, the squared distance over the observed cells o has two forms,

    r_o' inverse(S_oo) r_o  =  r' g - g_m' inverse(P_mm) g_m,

and a batch of rows takes the one with the smaller matrix. Each lane factors its own row's matrix,
so the time does not depend on how many patterns of gaps there are.

A rounded cell is spread around its value with a variance v, which adds v P_jj to the mean square.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._compile.elementary import log
from pymc_simplex._compile.jit import nonallocating
from pymc_simplex._compile.lanes import WIDTH, largest, load, repeat, sqrt, store, where
from pymc_simplex._compile.linalg import Array, Indices, log_diagonal
from pymc_simplex._families.gaussian.kernels.wishart import fill_covariance, fill_precision
from pymc_simplex._sampler.engine.family import plain_int
from pymc_simplex._sampler.engine.state import padded_length

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2
_PRECISION, _COVARIANCE, _SCRATCH = range(3)
_RESIDUALS, _GRADIENTS, _SOLVED, _NOISE = range(4)
_SQUARE, _LOG_PEAK, _SIZE = range(3)


class Rows(NamedTuple):
    """The data, which are quickest in the order of their numbers of gaps."""

    size: int
    n_complete: int  # the rows before the first that has a gap
    is_sparse: bool  # whether any row lacks half of its cells
    columns: Array  # (D, padded size); a missing cell holds its latest draw
    observed: Array  # the same shape, 1 or 0
    n_observed: Array
    cells: np.ndarray  # (padded size, D): each row's observed columns and then its missing ones
    rounding: Array  # v, like `columns`, or without any lines if no column is rounded
    weights: Array  # a row's precision is its component's times this; at 0 it does not count


class Distances(NamedTuple):
    """Each row's log density is `log_peaks - squares / 2`. The rest is working memory."""

    squares: Array
    log_peaks: Array
    matrices: Array  # (3, D, D)
    vector: Array  # (D,)
    batch: Indices
    lines: Array  # (4, D, WIDTH)
    results: Array  # (3, WIDTH)
    cells: np.ndarray  # (D, WIDTH), the columns that each lane's matrix is taken from
    factors: Array  # (D (D + 1) / 2, WIDTH), packed by rows, with reciprocals on the diagonal


def arrange_rows(data: np.ndarray, is_rounded: bool = False) -> Rows:
    """Lay out a table that has NaN in its missing cells."""
    (size, features), missing = data.shape, np.isnan(data)
    padded, has_gaps = padded_length(size), missing.any(axis=1)
    columns, observed = aligned_zeros(features, padded), aligned_zeros(features, padded)
    columns[:, :size], observed[:, :size] = np.where(missing, 0, data).T, ~missing.T
    # The padding repeats the last row's gaps, so that it makes no batch slower.
    observed[:, size:] = observed[:, size - 1 : size]
    n_observed, weights = observed.sum(axis=0), aligned_zeros(padded)
    weights[:size] = 1
    cells = np.argsort(observed.T[: padded * has_gaps.any()] == 0, axis=1, kind="stable")
    return Rows(
        size,
        int(np.append(has_gaps, True).argmax()),
        bool((n_observed <= features / 2).any()),
        columns,
        observed,
        n_observed,
        np.ascontiguousarray(cells, "uint32"),
        aligned_zeros(features * is_rounded, padded),
        weights,
    )


def in_order_of_gaps(is_missing: np.ndarray) -> np.ndarray:
    """Return the order in which rows are quickest."""
    return np.argsort(is_missing.sum(axis=1), kind="stable")


def new_distances(rows: Rows) -> Distances:
    """Allocate the distances of these rows."""
    size, padded = rows.columns.shape
    return Distances(
        aligned_zeros(padded),
        aligned_zeros(padded),
        np.zeros((3, size, size)),
        np.zeros(size),
        np.zeros(WIDTH, "int64"),
        aligned_zeros(4, size, WIDTH),
        aligned_zeros(3, WIDTH),
        np.zeros((size, WIDTH), "uint32"),
        aligned_zeros(size * (size + 1) // 2 * (rows.n_complete < rows.size), WIDTH),
    )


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
def fill_distances(rows: Rows, mean: Array, whitener: Array, out: Distances) -> None:
    """Compute each row's squared distance, and its density at the mean, over its observed cells."""
    log_peak = log_diagonal(whitener) - len(mean) * LOG_ROOT_2_PI
    start = rows.size if rows.n_complete == rows.size else rows.n_complete // WIDTH * WIDTH
    fill_squares(rows.columns, start, mean, whitener, out.squares)
    for at in range(0, start, WIDTH):
        store(out.log_peaks, at, repeat(log_peak))
    if start < rows.size:
        _fill_matrices(rows.is_sparse, whitener, out.matrices)
    for at in range(start, rows.size * (start < rows.size), WIDTH):
        for lane in range(WIDTH):
            out.batch[lane] = at + lane
        for j in range(len(mean)):
            residual = (load(rows.columns, (j, at)) - mean[j]) * load(rows.observed, (j, at))
            store(out.lines, (_RESIDUALS, j, 0), residual)
        _marginalise(rows, log_peak, out)
        store(out.squares, at, load(out.results, (_SQUARE, 0)))
        store(out.log_peaks, at, load(out.results, (_LOG_PEAK, 0)))
    for j in range(len(rows.rounding)):
        precision = 0.0
        for i in range(j, len(mean)):
            precision += whitener[i, j] * whitener[i, j]
        for at in range(0, rows.size, WIDTH):
            store(out.squares, at, load(out.squares, at) + precision * load(rows.rounding, (j, at)))


@nonallocating
def fill_own_distances(
    rows: Rows, labels: Array, k: int, mean: Array, whitener: Array, out: Distances
) -> None:
    """Do what `fill_distances` does, for the rows of component k alone."""
    log_peak, next_row = log_diagonal(whitener) - len(mean) * LOG_ROOT_2_PI, plain_int(0)
    _fill_matrices(rows.is_sparse, whitener, out.matrices)
    while next_row < rows.size:
        next_row, width = _gather_residuals(rows, labels, k, mean, next_row, out)
        _marginalise(rows, log_peak, out)
        for j in range(len(rows.rounding)):
            precision = out.matrices[_PRECISION, j, j]
            for lane in range(width):
                out.results[_SQUARE, lane] += precision * rows.rounding[j, out.batch[lane]]
        for lane in range(width):
            out.squares[out.batch[lane]] = out.results[_SQUARE, lane]
            out.log_peaks[out.batch[lane]] = out.results[_LOG_PEAK, lane]


@nonallocating
def draw_missing(
    rng: Generator, rows: Rows, labels: Array, k: int, mean: Array, whitener: Array, work: Distances
) -> None:
    """Draw the missing cells of component k's rows, given their observed cells and weights.

    By Matheron's rule, they are those of a whole new row, plus their conditional mean given what
    that row leaves of the observed cells: `S_mo inverse(S_oo) r_o`, or `-inverse(P_mm) g_m`.
    """
    size, lines, factors, next_row = len(mean), work.lines, work.factors, rows.n_complete
    if next_row < rows.size:
        _fill_matrices(rows.is_sparse, whitener, work.matrices)
    while next_row < rows.size:
        next_row, width = _gather_residuals(rows, labels, k, mean, next_row, work)
        for lane in range(width):
            weight = rows.weights[work.batch[lane]]
            deviation = 1 / math.sqrt(weight) if weight else 0.0
            for j in range(size):
                lines[_NOISE, j, lane] = deviation * rng.standard_normal()
        for i in range(size):
            noise = load(lines, (_NOISE, i, 0))
            for j in range(i):
                noise -= whitener[i, j] * load(lines, (_NOISE, j, 0))
            store(lines, (_NOISE, i, 0), noise * (1 / whitener[i, i]))
            for lane in range(width):
                is_observed = rows.observed[i, work.batch[lane]]
                lines[_RESIDUALS, i, lane] -= is_observed * lines[_NOISE, i, lane]
        source, order = _marginalise(rows, 0.0, work)
        for a in range(order - 1, -1, -1):
            solved = load(lines, (_SOLVED, a, 0))
            for b in range(a + 1, order):
                solved -= load(factors, (_start(b) + a, 0)) * load(lines, (_SOLVED, b, 0))
            store(lines, (_SOLVED, a, 0), solved * load(factors, (_start(a) + a, 0)))
        for lane in range(width):
            row = work.batch[lane]
            n_observed = int(rows.n_observed[row])
            for gap in range(size - n_observed):
                j, shift = rows.cells[row, size - 1 - gap], 0.0
                if source == _PRECISION:
                    shift = -lines[_SOLVED, gap, lane]
                else:
                    for a in range(n_observed):
                        covariance = work.matrices[_COVARIANCE, j, work.cells[a, lane]]
                        shift += covariance * lines[_SOLVED, a, lane]
                if rows.weights[row]:
                    rows.columns[j, row] = mean[j] + lines[_NOISE, j, lane] + shift


@nonallocating
def gather_rows(rows: Rows, batch: Indices, block: Array) -> None:
    """Copy rows into a block, which has a line for each feature and then one for the weights."""
    for j in range(len(rows.columns)):
        for lane in range(WIDTH):
            block[j, lane] = rows.columns[j, np.uintp(batch[lane])]
    for lane in range(WIDTH):
        block[-1, lane] = rows.weights[np.uintp(batch[lane])]


@nonallocating
def _start(a: int) -> int:
    """Return where row `a` of a packed triangle starts."""
    return a * (a + 1) >> 1


@nonallocating
def _fill_matrices(is_sparse: bool, whitener: Array, matrices: Array) -> None:
    fill_precision(whitener, matrices[_PRECISION])
    if is_sparse:
        fill_covariance(whitener, matrices[_SCRATCH], matrices[_COVARIANCE])


@nonallocating
def _gather_residuals(
    rows: Rows, labels: Array, k: int, mean: Array, row: int, work: Distances
) -> tuple[int, int]:
    """Make a batch of component k's rows from `row` on. Return where it ended, and its width."""
    batch, width = work.batch, 0
    while row < rows.size and width < WIDTH:
        batch[width] = row
        width += labels[row] == k
        row += 1
    for lane in range(width, WIDTH):
        batch[lane] = batch[0] if width else 0
    for j in range(len(mean)):
        for lane in range(WIDTH):
            at = np.uintp(batch[lane])
            work.lines[_RESIDUALS, j, lane] = (rows.columns[j, at] - mean[j]) * rows.observed[j, at]
    return row, width


@nonallocating
def _marginalise(rows: Rows, log_peak: float, work: Distances) -> tuple[int, int]:
    """Turn a batch's residuals into squares and log peaks, given a complete row's log peak.

    It returns which matrix it has factored, and the largest order of that among the lanes.
    """
    lines, results, size = work.lines, work.results, len(work.vector)
    for lane in range(WIDTH):
        results[_SIZE, lane] = rows.n_observed[np.uintp(work.batch[lane])]
    n_observed = load(results, (_SIZE, 0))
    by_gaps = largest(size - n_observed) < largest(n_observed)
    source, orders = _COVARIANCE, n_observed
    square, log_peaks = repeat(0.0), n_observed * -LOG_ROOT_2_PI
    if by_gaps:
        source, orders = _PRECISION, size - n_observed
        log_peaks = log_peak + orders * LOG_ROOT_2_PI
        for i in range(size):
            gradient = repeat(0.0)
            for j in range(size):
                gradient += work.matrices[_PRECISION, i, j] * load(lines, (_RESIDUALS, j, 0))
            store(lines, (_GRADIENTS, i, 0), gradient)
            square += gradient * load(lines, (_RESIDUALS, i, 0))

    # Cholesky's method and forward substitution. A lane past its own order gets an identity matrix.
    matrix, vector = work.matrices[source], lines[_GRADIENTS if by_gaps else _RESIDUALS]
    order, cells, factors = int(largest(orders)), work.cells, work.factors
    for a in range(order):
        at, is_live, place = _start(a), orders > a, size - 1 - a if by_gaps else a
        for lane in range(WIDTH):
            cells[a, lane] = rows.cells[np.uintp(work.batch[lane]), place]
            lines[_SOLVED, a, lane] = vector[cells[a, lane], lane]
        for b in range(a + 1):
            for lane in range(WIDTH):
                factors[at + b, lane] = matrix[cells[a, lane], cells[b, lane]]
        solved, rest = load(lines, (_SOLVED, a, 0)), load(factors, (at + a, 0))
        for b in range(a):
            entry, other = load(factors, (at + b, 0)), _start(b)
            for c in range(b):
                entry -= load(factors, (at + c, 0)) * load(factors, (other + c, 0))
            entry = where(is_live, entry * load(factors, (other + b, 0)), 0.0)
            store(factors, (at + b, 0), entry)
            rest -= entry * entry
            solved -= entry * load(lines, (_SOLVED, b, 0))
        reciprocal = 1.0 / sqrt(where(is_live, rest, 1.0))
        solved = where(is_live, solved * reciprocal, 0.0)
        store(factors, (at + a, 0), reciprocal)
        store(lines, (_SOLVED, a, 0), solved)
        square += solved * solved * (-1.0 if by_gaps else 1.0)
        log_peaks += log(reciprocal)
    store(results, (_SQUARE, 0), where(square < 0.0, 0.0, square))
    store(results, (_LOG_PEAK, 0), log_peaks)
    return source, order
