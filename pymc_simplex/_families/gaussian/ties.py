"""How much spread rounding and duplication have hidden, so that no component collapses on a tie.

Spread evenly over a cell of width h, m tied values would have a scatter of (m - 1) h^2 / 12. A
component that is made to carry that scatter gains nothing by shrinking onto the tie.
"""

import numpy as np
from scipy.spatial import KDTree

from pymc_simplex._families.gaussian.screening import is_on_a_grid
from pymc_simplex._tables.numbers import Table

# A tie is a heap if it holds this many times the rows of each of its nearest distinct values.
_HEAP_RATIO = 5
_NEIGHBOURS = 4
_LARGEST_HEAP_OF_ROWS = 9
# Rows that occur twice, as in a bootstrap sample, do not yet attract components of their own.
_MOST_COPIES = 2
_TIES_EXAMINED = 200


def hidden_scatter(table: Table) -> np.ndarray:
    """Return, for each column, the sum of squares that its worst tie may be hiding."""
    span = np.nanmax(table.values, axis=0) - np.nanmin(table.values, axis=0)
    # Rounding reunites ties that arithmetic has parted.
    unit = np.round((table.values - np.nanmin(table.values, axis=0)) / span, 12)
    among_rows = _scatter_of_duplicate_rows(unit, table)
    for j, column in enumerate(unit.T):
        for heap in far_heaps(column):
            raise ValueError(
                f"{table.describe(j)} has {np.count_nonzero(column == heap)} values of exactly "
                f"{table.values[column == heap, j][0]:g}, far from all others, which no Gaussian "
                "can fit; if that is a code for missing, use NaN, or else BayesianClustering"
            )
    in_columns = [scatter_in_column(column, rounding_step(column)) for column in unit.T]
    return np.maximum(in_columns, among_rows) * span**2


def _largest_ties(points: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return ties of 3 or more, the distance to their neighbours, and which of them are heaps."""
    ties = np.argsort(-counts, kind="stable")[: min(_TIES_EXAMINED, (counts > 2).sum())]
    if len(ties) == 0 or len(points) < 2:
        return ties[:0], np.zeros(0), np.zeros(0, bool)
    ranks = range(2, min(len(points), _NEIGHBOURS + 1) + 1)
    distances, neighbours = KDTree(points).query(points[ties], k=ranks)
    return ties, distances[:, 0], counts[ties] >= _HEAP_RATIO * counts[neighbours].max(axis=1)


def rounding_step(column: np.ndarray) -> float:
    """Return the usual distance between neighbouring values."""
    return np.quantile(np.diff(np.unique(column[~np.isnan(column)])), 0.5, method="lower")


def resolution(column: np.ndarray) -> float:
    """Return the distance between neighbouring values where they are densest."""
    return np.quantile(np.diff(np.unique(column[~np.isnan(column)])), 0.1, method="lower")


def find_heaps(column: np.ndarray) -> list[tuple[float, int, float]]:
    """List the values that far more rows have than have those nearby, with counts and gaps."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    ties, gaps, heaped = _largest_ties(values[:, None], counts)
    return list(zip(values[ties[heaped]], counts[ties[heaped]], gaps[heaped], strict=True))


def far_heaps(column: np.ndarray) -> list[float]:
    """List the heaps that lie far from all other values, as codes for missing do."""
    known, step = column[~np.isnan(column)], rounding_step(column)
    heaps = find_heaps(column)
    return [x for x, _, gap in heaps if gap > 10 * max(step, float(known[known != x].std()))]


def scatter_in_column(column: np.ndarray, step: float, least_heap: int = 0) -> float:
    """Return the sum of squares that a column's worst tie may be hiding."""
    known = column[~np.isnan(column)]
    # Even without ties, a trace of scatter keeps every factorisation finite.
    scatter = max(int(np.unique_counts(known).counts.max()) - 1, 0.01) * step**2 / 12
    for value, count, _ in (heap for heap in find_heaps(column) if heap[1] >= least_heap):
        # A heap stands for the stretch in which twice as many other values lie, but spreads no
        # wider than a quarter of the column does, which would hide real clusters.
        reach = np.median(np.sort(abs(known[known != value] - value))[:count])
        width = min(step + 8 * (reach - step), np.sqrt(12) * known.std() / 4)
        scatter = max(scatter, (count - 1) * max(width, 0) ** 2 / 12)
    return scatter


def _scatter_of_duplicate_rows(unit: np.ndarray, table: Table) -> float:
    complete = np.flatnonzero(~np.isnan(unit).any(axis=1))
    if len(complete) - len(np.unique(unit[complete, 0])) < 2:
        return 0.0
    rows, first, counts = np.unique(unit[complete], axis=0, return_index=True, return_counts=True)
    ties, gaps, heaped = _largest_ties(rows, counts)
    # In one column, small heaps are usual, as when some values are rounded more than others.
    tolerated = max(_LARGEST_HEAP_OF_ROWS, len(complete) / 10 if unit.shape[1] == 1 else 0)
    for tie in ties[heaped & (counts[ties] > tolerated)]:
        row = complete[first[tie]]
        cells = ", ".join(f"{table.describe(j)} = {x:g}" for j, x in enumerate(table.values[row]))
        raise ValueError(
            f"{counts[tie]} rows are duplicates of row {row} ({cells}), a point mass that no "
            "Gaussian can fit; use NaN if they stand for missing values, or else BayesianClustering"
        )
    copies, replicated = np.median(counts), len(rows) > 20 and np.gcd.reduce(counts) > _MOST_COPIES
    for j in range(unit.shape[1]):
        if copies > _MOST_COPIES and (replicated or not is_on_a_grid(np.unique(rows[:, j]))):
            raise ValueError(
                f"a typical row occurs {copies:.0f} times, though {table.describe(j)} is not "
                "rounded enough to explain that, so each would become a cluster; the default prior "
                "and BayesianClustering count duplicate rows once"
            )
    if len(ties) == 0 or unit.shape[1] == 1:
        return 0.0
    return (counts.max() - 1) * (2 * np.median(gaps)) ** 2 / 12
