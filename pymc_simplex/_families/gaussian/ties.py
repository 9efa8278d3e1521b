"""How much spread rounding and duplication have hidden, so that no component collapses on a tie.

Spread evenly over a cell of width h, m tied values would have a scatter of (m - 1) h^2 / 12. A
component that is made to carry that scatter gains nothing by shrinking onto the tie.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from pymc_simplex._families.cleaning import is_on_a_grid
from pymc_simplex._tables.numbers import Table

# A tie is a spike if it holds this many times the rows of each of its nearest distinct values.
_SPIKE_RATIO = 5
_NEIGHBOURS = 4
_LARGEST_SPIKE_OF_ROWS = 9
# Rows that occur twice, as in a bootstrap sample, do not yet attract components of their own.
_MOST_COPIES = 2
_TIES_EXAMINED = 200


class Spike(NamedTuple):
    """A value that far more rows have than have those nearby."""

    value: float
    size: int


def hidden_scatter(table: Table) -> np.ndarray:
    """Return, for each column, the sum of squares that its worst tie may be hiding."""
    span = np.nanmax(table.values, axis=0) - np.nanmin(table.values, axis=0)
    # Rounding reunites ties that arithmetic has parted.
    unit = np.round((table.values - np.nanmin(table.values, axis=0)) / span, 12)
    among_rows = _scatter_of_duplicate_rows(unit, table)
    for j, column in enumerate(unit.T):
        for spike in far_spikes(column):
            raise ValueError(
                f"{table.describe(j)} has {np.count_nonzero(column == spike)} values of exactly "
                f"{table.values[column == spike, j][0]:g}, far from all others, which no Gaussian "
                "can fit; if that is a code for missing, use NaN, or else BayesianClustering"
            )
    in_columns = [_scatter_in_column(column[~np.isnan(column)]) for column in unit.T]
    return np.maximum(in_columns, among_rows) * span**2


def _largest_ties(points: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return ties of 3 or more, the distance to their neighbours, and which of them are spikes."""
    ties = np.argsort(-counts, kind="stable")[: min(_TIES_EXAMINED, (counts > 2).sum())]
    if len(ties) == 0 or len(points) < 2:
        return ties[:0], np.zeros(0), np.zeros(0, bool)
    ranks = range(2, min(len(points), _NEIGHBOURS + 1) + 1)
    distances, neighbours = KDTree(points).query(points[ties], k=ranks)
    return ties, distances[:, 0], counts[ties] >= _SPIKE_RATIO * counts[neighbours].max(axis=1)


def rounding_step(column: np.ndarray) -> float:
    """Return the usual distance between neighbouring values."""
    return np.quantile(np.diff(np.unique(column[~np.isnan(column)])), 0.5, method="lower")


def find_spikes(column: np.ndarray) -> list[Spike]:
    """List a column's spikes, the largest first."""
    values, counts = np.unique_counts(column[~np.isnan(column)])
    ties, _, is_spike = _largest_ties(values[:, None], counts)
    return list(map(Spike, values[ties[is_spike]], counts[ties[is_spike]]))


def far_spikes(column: np.ndarray) -> list[float]:
    """List the repeated values that lie far from all others, as codes for missing do."""
    known, step = column[~np.isnan(column)], rounding_step(column)
    values, counts = np.unique_counts(known)
    return [
        values[end]
        for end, gap in ((0, values[1] - values[0]), (-1, values[-1] - values[-2]))
        if counts[end] > _MOST_COPIES and gap > 10 * max(step, known[known != values[end]].std())
    ]


def scatter_of_spikes(known: np.ndarray, step: float, spikes: list[Spike]) -> float:
    """Return the sum of squares that the worst of a column's spikes may be hiding."""
    # Even without ties, a trace of scatter keeps every factorisation finite.
    scatter = 0.01 * step**2 / 12
    for value, count in spikes:
        # A spike stands for the stretch in which twice as many other values lie, but spreads no
        # wider than a quarter of the column does, which would hide real clusters.
        reach = np.median(np.sort(abs(known[known != value] - value))[:count])
        width = min(step + 8 * (reach - step), np.sqrt(12) * known.std() / 4)
        scatter = max(scatter, (count - 1) * max(width, 0) ** 2 / 12)
    return scatter


def _scatter_in_column(known: np.ndarray) -> float:
    step, largest_tie = rounding_step(known), np.unique_counts(known).counts.max()
    return max((largest_tie - 1) * step**2 / 12, scatter_of_spikes(known, step, find_spikes(known)))


def _scatter_of_duplicate_rows(unit: np.ndarray, table: Table) -> float:
    complete = np.flatnonzero(~np.isnan(unit).any(axis=1))
    if len(complete) - len(np.unique(unit[complete, 0])) < 2:
        return 0.0
    rows, first, counts = np.unique(unit[complete], axis=0, return_index=True, return_counts=True)
    ties, gaps, is_spike = _largest_ties(rows, counts)
    # In one column, small spikes are usual, as when some values are rounded more than others.
    tolerated = max(_LARGEST_SPIKE_OF_ROWS, len(complete) / 10 if unit.shape[1] == 1 else 0)
    for tie in ties[is_spike & (counts[ties] > tolerated)]:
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
                "rounded enough to explain that, so each would become a cluster; drop the "
                "duplicate rows, or use SparseGaussianMixture, which counts them once"
            )
    if len(ties) == 0 or unit.shape[1] == 1:
        return 0.0
    return (counts.max() - 1) * (2 * np.median(gaps)) ** 2 / 12
