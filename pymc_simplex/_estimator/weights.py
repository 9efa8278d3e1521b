"""Weighted rows. A whole-number weight is that many copies of the row."""

from typing import Any

import numpy as np

from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._tables.numbers import float_array

_MOST_ROWS = 2_000_000


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Check the weights. Those that can't be numbers of rows are scaled to a mean of one."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = float_array(sample_weight, "sample_weight must be numbers")
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weights.shape}")
    weights = np.broadcast_to(weights, n_rows)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative")
    if not weights.any():
        raise ValueError(
            "sample_weight is zero for every row; at least one weight must be non-zero"
        )
    mean = weights[weights > 0].mean()
    return weights / mean if mean < 1 or weights.sum() > _MOST_ROWS else weights.copy()


def whole_repeats(weights: np.ndarray) -> np.ndarray:
    """Return whole-number weights as they are, and for others one for each row that has any."""
    return (weights > 0 if (weights % 1).any() else weights).astype(int)


def rounded_repeats(weights: np.ndarray) -> np.ndarray:
    """Round the running total, so that like rows, sorted together, keep their total weight."""
    return np.diff(np.cumsum(weights).round(), prepend=0).astype(int)


def reweighted(mixture: MixtureDraws, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scale each draw's component weights by the mean weight of the rows that each one holds."""
    draws = np.arange(len(mixture.counts))
    on = mixture.components_on(draws)
    # One row of average weight keeps an empty component as it is.
    sums = np.broadcast_to([weights.mean(), 1.0], (*on.shape, 2)).copy()
    columns = np.column_stack([weights, np.ones(len(weights))])
    for tile in mixture.tiles(DataRows(rows), draws, on):
        sums[tile.draws] += tile.shares @ columns[tile.rows]
    scaled = mixture.weights.copy()
    scaled[np.nonzero(on >= 0)[0], on[on >= 0]] *= (sums[..., 0] / sums[..., 1])[on >= 0]
    return scaled / scaled.sum(axis=1, keepdims=True)
