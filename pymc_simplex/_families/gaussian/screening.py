"""Cells and rows that are no evidence about the clusters: wild values, and copies of a row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

# A wild value lies this many ranges of the column's bulk beyond the next value.
_WILD_GAP = 2.0
# This many distinct values, far out but near each other, are a cluster.
_FEWEST_IN_A_CLUSTER = 3
_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Screen:
    """Makes the cells beyond `fences` missing, and the later copies of each row if it is to."""

    fences: tuple[tuple[float, float], ...]  # the lowest and the highest value of each column
    drops_copies: bool

    def without_wild_cells(self, values: np.ndarray) -> np.ndarray:
        """Return a copy of a table, or of a stack of them, with NaN for the wild cells."""
        low, high = np.reshape(self.fences, (-1, 2)).T
        return np.where((values < low) | (values > high), np.nan, values)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return a copy of a table with NaN for all that does not count."""
        screened = self.without_wild_cells(values)
        if self.drops_copies:
            screened[pd.DataFrame(values).duplicated().to_numpy()] = np.nan
        return screened


def find_fences(column: np.ndarray) -> tuple[float, float]:
    """Return the bounds beyond which a column's values are wild, or infinities if none is."""
    known = np.sort(column[~np.isnan(column)])
    if len(known) < _FEWEST_ROWS:
        return -np.inf, np.inf
    trimmed = max(2, len(known) // 100)
    low, high = known[trimmed], known[-1 - trimmed]
    gap = _WILD_GAP * (high - low)
    return -_fence(np.unique(-known[known <= low]), gap), _fence(
        np.unique(known[known >= high]), gap
    )


def _fence(tail: np.ndarray, gap: float) -> float:
    """Peel small isolated groups off the far end of some sorted values."""
    fence, end = np.inf, len(tail)
    for start in np.flatnonzero(np.diff(tail) > gap)[::-1] + 1:
        if gap == 0 or end - start >= _FEWEST_IN_A_CLUSTER:
            break
        fence, end = float(tail[start - 1] + gap), start
    return fence


def distinct_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, sorted, and which of them each row is. NaN equals NaN."""
    order = np.lexsort(values.T[::-1])
    rows = values[order]
    differs = (rows[1:] != rows[:-1]) & ~(np.isnan(rows[1:]) & np.isnan(rows[:-1]))
    is_first = np.concatenate([[True], differs.any(axis=1)])[: len(rows)]
    inverse = np.empty(len(rows), int)
    inverse[order] = np.cumsum(is_first) - 1
    return rows[is_first], inverse


def are_copies(rows: np.ndarray, counts: np.ndarray, measured: np.ndarray) -> bool:
    """Tell whether distinct rows are repeated more often than their rounding can explain.

    If they are merely rounded, then pairs that differ by one step of one `measured` column are
    about twice as common as pairs that are equal.
    """
    equal_pairs = (counts * (counts - 1) / 2).clip(0).sum()
    columns = [np.unique(column[~np.isnan(column)]) for column in rows.T[measured]]
    if equal_pairs == 0 or not columns:
        return False
    cells = np.prod([float(len(column)) for column in columns])
    if cells <= 10 * len(rows) and all(map(is_on_a_grid, columns)):
        return False
    near_pairs = 0.0
    for j, column in zip(np.flatnonzero(measured), columns, strict=True):
        if len(column) > 1:
            _, others = distinct_rows(np.where(np.arange(rows.shape[1]) == j, 0, rows))
            order = np.lexsort([rows[:, j], others])
            step = 1.5 * np.quantile(np.diff(column), 0.05, method="lower")
            is_near = (np.diff(others[order]) == 0) & (np.diff(rows[order, j]) < step)
            near_pairs = max(near_pairs, (counts[order][1:] * counts[order][:-1])[is_near].sum())
    return bool(equal_pairs > near_pairs + 3 * np.sqrt(near_pairs + 1))


def is_on_a_grid(distinct: np.ndarray) -> bool:
    """Tell whether neighbouring gaps are alike. Between random values, their median ratio is 3."""
    log_gaps = np.log(np.diff(distinct))
    return len(log_gaps) < 10 or bool(np.median(abs(np.diff(log_gaps))) < np.log(2.1))
