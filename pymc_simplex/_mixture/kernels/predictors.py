"""Log densities that depend on the data through linear predictors, and their gradients.

Component `k` has, for row `n` and column `c`, the predictor

    offsets[k, c] + sum over p of coefficients[k, c, p] * data[c, p, n].

If there are no `choices`, the predictors are standardised residuals, and the log density is minus
half the sum of their squares. Otherwise they are the utilities of the options in a logit, and it is
the chosen one's utility less the log of the sum of their exponentials, or zero if that is NaN.
"""

import numpy as np

from pymc_simplex._compile.blocks import BLOCK, new_block, normalise, read_column
from pymc_simplex._compile.jit import inline, kernel, nonallocating, subroutine
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, repeat, store, total, where
from pymc_simplex._compile.linalg import Array
from pymc_simplex._compile.rows import as_rows
from pymc_simplex._mixture.kernels.lines import read_line, write_line


@subroutine
def _check_shapes(data: Array, coefficients: Array, offsets: Array, choices: Array) -> None:
    if coefficients.shape[1:] != data.shape[:2] or coefficients.shape[:2] != offsets.shape:
        raise ValueError("the data and the components have different numbers of features")
    if len(choices) > 1 or (len(choices) == 1 and choices.shape[1] != data.shape[2]):
        raise ValueError("the data and the components have different numbers of rows")


@subroutine
def _read_block(data: Array, start: int, count: int, block: Array) -> None:
    if data.flags.c_contiguous:
        lines = as_rows(data)
        for line in range(len(block)):
            read_line(lines, line, start, count, block, line)
    else:  # Data that can change is not laid out beforehand, and is best transposed in the cache.
        for line in range(len(block)):
            c, p = divmod(line, data.shape[1])
            read_column(data[c].T, p, start, count, block, line)


@inline
def _predictor(block: Array, at: int, slopes: Array, offsets: Array, k: int, c: int) -> Lanes:
    n_terms, result = slopes.shape[1], repeat(offsets[k, c])
    for p in range(n_terms):
        result += slopes[k * offsets.shape[1] + c, p] * load(block, (c * n_terms + p, at))
    return result


@nonallocating
def _fill_probabilities(
    block: Array, count: int, slopes: Array, offsets: Array, k: int, options: Array, spare: Array
) -> None:
    """Fill `options` with probabilities, and line 0 of `spare` with logps of those in line 2."""
    for at in range(0, count, WIDTH):
        chosen = repeat(-np.inf)
        for c in range(len(options)):
            utility = _predictor(block, at, slopes, offsets, k, c)
            store(options, (c, at), utility)
            chosen = where(load(spare, (2, at)) == c, utility, chosen)
        store(spare, (1, at), chosen)
    normalise(options, len(options), count, spare)
    for at in range(0, count, WIDTH):
        choice, logp = load(spare, (2, at)), load(spare, (1, at)) - load(spare, (0, at))
        store(spare, (0, at), where(choice == choice, logp, 0.0))


@kernel
def predictor_logps(data: Array, coefficients: Array, offsets: Array, choices: Array) -> Array:
    """Return the (components, rows) log densities. `choices` has one line of rows, or none."""
    _check_shapes(data, coefficients, offsets, choices)
    slopes, shifts = as_rows(coefficients), as_rows(offsets)
    picks, (n_columns, n_terms, n_rows) = as_rows(choices), data.shape
    logps = np.empty((len(offsets), n_rows))
    block, options, spare = new_block(n_columns * n_terms), new_block(n_columns), new_block(3)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        _read_block(data, start, count, block)
        if len(picks):
            read_line(picks, 0, start, count, spare, 2)
        for k in range(len(offsets)):
            if len(picks):
                _fill_probabilities(block, count, slopes, shifts, k, options, spare)
            else:
                for at in range(0, count, WIDTH):
                    squares = repeat(0.0)
                    for c in range(n_columns):
                        residual = _predictor(block, at, slopes, shifts, k, c)
                        squares += residual * residual
                    store(spare, (0, at), -0.5 * squares)
            write_line(spare, 0, start, count, logps, k)
    return logps


@kernel
def predictor_gradients(
    data: Array, coefficients: Array, offsets: Array, choices: Array, cotangents: Array
) -> tuple[Array, Array]:
    """Return the gradients of `sum(cotangents * logps)` in the coefficients and in the offsets."""
    _check_shapes(data, coefficients, offsets, choices)
    slopes, shifts = as_rows(coefficients), as_rows(offsets)
    picks, scales, (n_columns, n_terms, n_rows) = as_rows(choices), as_rows(cotangents), data.shape
    if scales.shape != (len(offsets), n_rows):
        raise ValueError("the cotangents must have the shape of the log densities")
    d_coefficients, d_offsets = np.zeros(coefficients.shape), np.zeros(offsets.shape)
    block, options, spare = new_block(n_columns * n_terms), new_block(n_columns), new_block(4)
    for start in range(0, n_rows, BLOCK):
        count = min(BLOCK, n_rows - start)
        _read_block(data, start, count, block)
        if len(picks):
            read_line(picks, 0, start, count, spare, 2)
        for k in range(len(offsets)):
            read_line(scales, k, start, count, spare, 3)
            if len(picks):
                _fill_probabilities(block, count, slopes, shifts, k, options, spare)
            for c in range(n_columns):
                running = repeat(0.0)
                for at in range(0, count, WIDTH):  # The derivative in each row's predictor.
                    if len(picks):
                        choice = load(spare, (2, at))
                        slope = where(choice == c, 1.0, 0.0) - load(options, (c, at))
                        slope = where(choice == choice, slope, 0.0) * load(spare, (3, at))
                    else:
                        slope = -load(spare, (3, at)) * _predictor(block, at, slopes, shifts, k, c)
                    store(spare, (0, at), slope)
                    running += slope
                d_offsets[k, c] += total(running)
                for p in range(n_terms):
                    running = repeat(0.0)
                    for at in range(0, count, WIDTH):
                        running += load(spare, (0, at)) * load(block, (c * n_terms + p, at))
                    d_coefficients[k, c, p] += total(running)
    return d_coefficients, d_offsets
