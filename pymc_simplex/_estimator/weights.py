"""Weighted rows. A whole-number weight is that many copies of the row."""

from typing import Any

import numpy as np

from pymc_simplex._families.gaussian.screening import are_copies, distinct_rows
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._tables.numbers import float_array

_MOST_ROWS = 2_000_000


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Check the weights. If their mean is below one, they are scaled up to that."""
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
    return weights / min(1, weights[weights > 0].mean())


def are_repeats(weights: np.ndarray) -> bool:
    """Tell whether the weights can be taken as numbers of rows."""
    return not (weights % 1).any() and weights.sum() <= _MOST_ROWS


def total_weights(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows that have any weight, sorted, and the total weight of each."""
    rows, inverse = distinct_rows(values[weights > 0])
    return rows, np.bincount(inverse, weights[weights > 0])


def repeat_rows(
    values: np.ndarray, weights: np.ndarray, measured: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the rows for the chains, and whether their weights are still to be applied.

    Rows come sorted, so that even the Monte Carlo error is independent of their order. Weights
    that are not repeats are rounded to repeats, unless that would only make copies of measurements.
    """
    rows, totals = total_weights(values, weights)
    if not are_repeats(weights) and are_copies(rows, 1 + totals.round(), measured):
        return rows, True
    if totals.sum() > _MOST_ROWS:
        raise ValueError(
            f"the weights stand for {totals.sum():,.0f} rows, and the limit is {_MOST_ROWS:,}; "
            "divide them by their mean if they are survey weights, or else by any common factor"
        )
    # Rounding the running total keeps the total weight of rows that are alike.
    return rows.repeat(np.diff(totals.cumsum().round(), prepend=0).astype(int), axis=0), False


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
