"""Adding up the entries of a table that codes point to, and the transpose of that."""

import numpy as np

from pymc_simplex._compile.jit import kernel, subroutine
from pymc_simplex._compile.linalg import Array
from pymc_simplex._compile.rows import as_rows


@subroutine
def _checked(codes: np.ndarray, n_entries: int) -> np.ndarray:
    codes, is_valid = np.ascontiguousarray(codes), True
    for i in range(len(codes)):
        for n in range(codes.shape[1]):
            is_valid &= (codes[i, n] >= 0) & (codes[i, n] < n_entries)
    if not is_valid:
        raise ValueError("a code points outside its table")
    return codes


@kernel
def look_up(table: Array, codes: np.ndarray) -> Array:
    """Return `sums[k, n] = sum over i of table[k, codes[i, n]]`."""
    entries, places = as_rows(table), _checked(codes, table.shape[1])
    sums = np.zeros((len(table), codes.shape[1]))
    for k in range(len(table)):
        line, out = entries[k], sums[k]
        for i in range(len(places)):
            for n in range(len(out)):
                out[n] += line[np.uintp(places[i, n])]
    return sums


@kernel
def tally(values: Array, codes: np.ndarray, n_entries: np.ndarray) -> Array:
    """Return `table[k, e]`, the sum of `values[k, n]` over all `i, n` with `codes[i, n] == e`."""
    if codes.shape[1] != values.shape[1]:
        raise ValueError("groups must have one id for each row of the data")
    lines, places = as_rows(values), _checked(codes, n_entries.item())
    table = np.zeros((len(values), n_entries.item()))
    for k in range(len(lines)):
        line, sums = lines[k], table[k]
        for i in range(len(places)):
            for n in range(len(line)):
                sums[np.uintp(places[i, n])] += line[n]
    return table
