"""Exponentials and logarithms of whole arrays, several times as fast as a loop of scalar calls."""

import numpy as np

from pymc_simplex._compile.elementary import exp, log
from pymc_simplex._compile.jit import inline, kernel
from pymc_simplex._compile.lanes import WIDTH, Lanes, load, maximum, store, where
from pymc_simplex._compile.rows import as_rows

EXP, LOG, LOG1P, SOFTPLUS = range(4)


@inline
def _apply(function: int, x: Lanes) -> Lanes:
    if function == EXP:
        return exp(x)
    if function == LOG:
        return log(x)
    offset = x if function == LOG1P else exp(-abs(x))
    rounded = 1.0 + offset
    # The last term gives back what the sum has lost of a small offset.
    lost = where((rounded > 0.0) & (rounded < np.inf), (offset - (rounded - 1.0)) / rounded, 0.0)
    log1p = log(rounded) + lost
    return log1p if function == LOG1P else maximum(0.0, x) + log1p


@kernel
def entrywise(code: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Apply the function with this code to every entry of `x`."""
    function, entries = code.item(), as_rows(x).reshape(x.size)
    results = np.empty(x.size + WIDTH)
    whole = x.size - x.size % WIDTH
    for at in range(whole, whole + WIDTH):
        results[at] = entries[at] if at < x.size else 1.0
    for at in range(0, x.size, WIDTH):
        values = load(entries, at) if at < whole else load(results, at)
        store(results, at, _apply(function, values))
    return results[: x.size].reshape(x.shape)
