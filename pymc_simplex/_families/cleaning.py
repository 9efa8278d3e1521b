"""Cells and rows that are no evidence about the clusters: outlying values, and copies of a row.

The estimators clean their rows with these functions before anything else sees them. No prior,
sampler or distribution leaves anything out, so a log-likelihood is always that of its row.
"""

import numpy as np
import pandas as pd

# An outlying value lies this many ranges of the column's bulk beyond the next value.
_OUTLYING_GAP = 2.0
# This many distinct values, far out but near each other, are a cluster.
_FEWEST_IN_A_CLUSTER = 3
_FEWEST_ROWS = 10
_COMMON_SHARE = 0.1  # of the rows, for a value such as a rating or a count of zero


def find_limits(values: np.ndarray) -> np.ndarray:
    """Return (2, D) bounds beyond which cells are outlying, or infinities where none is."""
    return np.reshape([_limits(column) for column in values.T], (-1, 2)).T


def without_outliers(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Return a copy of some rows, fitted or new, with NaN in the cells beyond the limits."""
    return np.where((values < limits[0]) | (values > limits[1]), np.nan, values)


def find_copies(values: np.ndarray, measured: np.ndarray | None = None) -> np.ndarray:
    """Tell which rows copy an earlier one, if chance and rounding cannot explain that.

    `measured` marks the columns that are not categories, which by default are all.
    """
    measured = np.ones(values.shape[1], bool) if measured is None else measured
    if not measured.any():
        return np.zeros(len(values), bool)
    _, first, inverse, counts = np.unique_all(_hashed(values).sum(axis=1))
    if not are_copies(values[first], counts, measured):
        return np.zeros(len(values), bool)
    is_later = first[inverse] != np.arange(len(values))
    return is_later & _is_distinctive(values[first][:, measured], counts)[inverse]


def are_copies(rows: np.ndarray, counts: np.ndarray, measured: np.ndarray) -> bool:
    """Tell whether distinct rows are repeated more often than their rounding can explain.

    If they are merely rounded, then pairs that differ by one step of one `measured` column are
    about twice as common as pairs that are equal.
    """
    if counts.max(initial=0) <= 1:
        return False
    equal_pairs = (counts * (counts - 1) / 2).clip(0) @ _is_distinctive(rows[:, measured], counts)
    columns = [np.unique(column[~np.isnan(column)]) for column in rows.T[measured]]
    log_cells = np.log([max(len(column), 1) for column in columns]).sum()
    if log_cells <= np.log(10 * len(rows)) and all(map(is_on_a_grid, columns)):
        return False
    hashes, near_pairs = _hashed(rows), 0.0
    keys = hashes.sum(axis=1)
    for j, column in zip(np.flatnonzero(measured), columns, strict=True):
        if len(column) > 1:
            others = keys - hashes[:, j]
            order = np.lexsort([rows[:, j], others])
            step = 1.5 * np.quantile(np.diff(column), 0.05, method="lower")
            is_near = (np.diff(others[order]) == 0) & (np.diff(rows[order, j]) < step)
            near_pairs = max(near_pairs, (counts[order][1:] * counts[order][:-1])[is_near].sum())
    return bool(equal_pairs > near_pairs + 3 * np.sqrt(near_pairs + 1))


def distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, sorted, and which of them each row is. NaN equals NaN."""
    order = np.lexsort(values.T[::-1])
    rows = values[order]
    differs = (rows[1:] != rows[:-1]) & ~(np.isnan(rows[1:]) & np.isnan(rows[:-1]))
    is_first = np.concatenate([[True], differs.any(axis=1)])[: len(rows)]
    inverse = np.empty(len(rows), int)
    inverse[order] = np.cumsum(is_first) - 1
    return rows[is_first], inverse


def is_on_a_grid(distinct: np.ndarray) -> bool:
    """Tell whether neighbouring gaps are alike. Between random values, their median ratio is 3."""
    log_gaps = np.log(np.diff(distinct))
    return len(log_gaps) < 10 or bool(np.median(abs(np.diff(log_gaps))) < np.log(2.1))


def _limits(column: np.ndarray) -> tuple[float, float]:
    known = np.sort(column[~np.isnan(column)])
    if len(known) < _FEWEST_ROWS:
        return -np.inf, np.inf
    trimmed = max(2, len(known) // 100)
    low, high = known[trimmed], known[-1 - trimmed]
    gap = _OUTLYING_GAP * (high - low)
    below, above = np.unique(-known[known <= low]), np.unique(known[known >= high])
    return -_upper_limit(below, gap), _upper_limit(above, gap)


def _upper_limit(tail: np.ndarray, gap: float) -> float:
    """Peel small isolated groups off the far end of some sorted values."""
    limit, end = np.inf, len(tail)
    for start in np.flatnonzero(np.diff(tail) > gap)[::-1] + 1:
        if gap == 0 or end - start >= _FEWEST_IN_A_CLUSTER:
            break
        limit, end = float(tail[start - 1] + gap), start
    return limit


def _hashed(values: np.ndarray) -> np.ndarray:
    """Hash each cell with its column, so that a sum of hashes identifies a row or a part of one."""
    cells = np.where(np.isnan(values), np.nan, values + 0.0).ravel()  # There is one NaN and one 0.
    hashes = pd.util.hash_array(cells).reshape(values.shape)
    salted = hashes + np.arange(values.shape[1], dtype="uint64")
    return pd.util.hash_array(salted.ravel()).reshape(values.shape)


def _is_distinctive(measurements: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Tell which distinct rows are more than a pattern of common values, which recurs by chance."""
    is_distinctive = np.zeros(len(counts), bool)
    for column in measurements.T:
        inverse = np.unique_inverse(column).inverse_indices
        is_rare = np.bincount(inverse, counts) < _COMMON_SHARE * counts.sum()
        is_distinctive |= (is_rare | (np.bincount(inverse) == 1))[inverse] & ~np.isnan(column)
    return is_distinctive
