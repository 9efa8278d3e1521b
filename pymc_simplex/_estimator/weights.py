"""Weighted rows. A frequency is that many copies of the row; a survey weight is no evidence."""

import warnings
from typing import Any, Literal

import numpy as np
import pandas as pd

from pymc_simplex._families.cleaning import are_copies, distinct_rows
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._tables.rows import match_rows
from pymc_simplex._tables.weights import check_weights

type WeightType = Literal["survey", "frequency"] | None

_MOST_ROWS = 2_000_000


def in_order_of(X: Any, sample_weight: Any) -> Any:
    """Match a series of weights to a pandas table by their index."""
    if not (isinstance(sample_weight, pd.Series) and isinstance(X, pd.DataFrame | pd.Series)):
        return sample_weight
    if (matched := match_rows(sample_weight.to_frame(), X.index, "sample_weight")) is None:
        raise ValueError(
            f"sample_weight must have a weight for each of the {len(X)} rows, on their index or in "
            f"their order; it has {len(sample_weight)}, which begin {list(sample_weight.index[:3])}"
        )
    return matched.iloc[:, 0]


def read_weights(
    sample_weight: Any, weight_type: WeightType, cells: pd.DataFrame
) -> tuple[np.ndarray, dict[str, tuple[str, np.ndarray]]]:
    """Return how often the chains are to see each row, and the variables for `constant_data`."""
    if weight_type not in (None, "survey", "frequency"):
        raise ValueError(f"weight_type must be 'survey' or 'frequency', got {weight_type!r}")
    if sample_weight is None:
        return np.ones(len(cells)), {}
    weights = check_weights(sample_weight, len(cells), "sample_weight")
    is_whole = not (weights % 1).any()
    if weight_type == "frequency" and not is_whole:
        raise ValueError(
            "frequencies must be whole numbers; round sample_weight, or pass weight_type='survey'"
        )
    if weight_type == "frequency" or (not weight_type and is_whole and _are_counts(weights, cells)):
        if weights.sum() > _MOST_ROWS:
            raise ValueError(
                f"the weights stand for {weights.sum():,.0f} rows, and the limit is "
                f"{_MOST_ROWS:,}; if they are survey weights, pass weight_type='survey'"
            )
        return weights, {"sample_weight": ("row", weights)}
    repeats = (weights > 0).astype(float)
    left_out = {} if repeats.all() else {"sample_weight": ("row", repeats)}
    return repeats, left_out | {"survey_weight": ("row", weights)}


def _are_counts(weights: np.ndarray, cells: pd.DataFrame) -> bool:
    """Tell whether whole numbers are plainly frequencies, and ask if it matters and they aren't."""
    sizes, rows_with = np.unique(weights[weights > 0], return_counts=True)
    # Rows are most often seen once, and next most often twice. Design weights follow no such order.
    commonest = sizes[np.argsort(-rows_with, kind="stable")[:2]].tolist()
    ones = rows_with[0] / rows_with.sum() if commonest in ([1], [1, 2]) else 0
    if ones > 1 / 2:  # as in a subset or a resample
        return True
    columns = [column for _, column in cells[weights > 0].infer_objects().items()]
    levels = np.array([column.nunique() for column in columns])
    is_number = np.array([column.dtype.kind in "iuf" for column in columns])
    values = [
        x.to_numpy(float, na_value=np.nan) if x.dtype.kind in "iuf" else pd.factorize(x)[0]
        for x in columns
    ]
    rows, totals = total_weights(np.column_stack(values).astype(float), weights[weights > 0])
    are_patterns = len(rows) == np.count_nonzero(weights)
    if are_patterns and ones > 1 / 4:
        return True
    if not are_patterns and np.ptp(weights[weights > 0]) == 0:
        return False  # a sample in which everyone stands for as many people
    # scikit-learn takes such weights for repeats, as its own resampling makes them.
    run_from_zero = not weights.all() and sizes[-1] == len(sizes)
    if not run_from_zero and are_copies(rows, totals, is_number & (levels > 2)):
        return False  # Both kinds give the same clusters, and this one the wider intervals.
    # With n rows among so few possible ones, respondents would have had equal answers.
    if are_patterns and np.log(levels.clip(1)).sum() <= np.log(len(rows) * max(len(rows) / 10, 2)):
        return True
    guess = "frequencies" if run_from_zero else "survey weights, which add no evidence"
    warnings.warn(
        "Are the whole numbers in sample_weight survey weights, or frequencies that say how often "
        f"each row was observed? They are taken for {guess}. Pass weight_type='survey' or "
        "weight_type='frequency' to fit.",
        stacklevel=5,
    )
    return bool(run_from_zero)


def total_weights(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows that have any weight, sorted, and the total weight of each."""
    rows, inverse = distinct_rows(values[weights > 0])
    return rows, np.bincount(inverse, weights[weights > 0])


def repeat_rows(values: np.ndarray, repeats: np.ndarray) -> np.ndarray:
    """Return the rows for the chains, sorted so that their order can't affect the draws."""
    rows, totals = total_weights(values, repeats)
    return rows.repeat(totals.astype(int), axis=0)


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
