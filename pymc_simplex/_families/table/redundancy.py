"""Finding the columns that others all but determine, which would count the same evidence twice.

This file finds those that are a function of one other column, and `arithmetic.py` those that are
computed from several. Correlation is never enough, since clusters are what makes columns agree.
"""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from pymc_simplex._families.table.arithmetic import FEWEST_INFORMATIVE, computed_columns
from pymc_simplex._families.table.columns import CATEGORICAL_TYPES, Column
from pymc_simplex._families.table.thresholds import marks_groups

_MOST_ROWS, _FEWEST_ROWS, _MOST_COMPARISONS = 4000, 500, 5e8
_EXCEPTIONS = 0.01  # of those that unrelated columns would show, to allow for typing errors
_UNCLEAR_IN_TIES = 0.1  # the share of a column's variance that the other's rounding may hide
_ORDERS = 1e7  # Rare answers that could lie in so many places do not lie together by chance.


class _Cells(NamedTuple):
    """A column's cells as ranks among its distinct `values`, with -1 for a gap."""

    ranks: np.ndarray
    values: np.ndarray
    is_measured: bool

    @property
    def n_informative(self) -> int:
        return _n_informative(self.ranks[self.ranks >= 0])


def find_redundant(
    columns: list[Column], encoded: np.ndarray, free: list[int]
) -> dict[int, list[int]]:
    """Map each of the `free` columns that adds no evidence to those that it follows from.

    The rows must be sorted, so that their order does not decide which of them are looked at.
    """
    used = [j for j, column in enumerate(columns) if column.type != "ignored"]
    n_pairs = len(used) * sum(columns[j].type != "binary" for j in used)
    size = int(np.clip(_MOST_COMPARISONS / (n_pairs + 1), _FEWEST_ROWS, _MOST_ROWS))
    rows = encoded[np.linspace(0, len(encoded) - 1, min(size, len(encoded))).astype(int)]
    is_first = np.append(True, np.diff(np.nan_to_num(rows, nan=np.pi), axis=0).any(axis=1))
    shuffle = np.random.default_rng(0).permutation(len(rows))
    rows, is_first = rows[shuffle], is_first[shuffle]

    cells = {j: _rank(rows[:, j], columns[j].type not in CATEGORICAL_TYPES) for j in used}
    order = sorted(used, key=lambda j: (j in free, *_coarseness(columns[j], cells[j])))
    candidates = [j for j in order if j in free and cells[j].n_informative > 2]
    sources: dict[int, list[int]] = {}
    place = {j: i for i, j in enumerate(order)}
    # A column may also follow from one that seems no finer, as a square does from a signed number.
    for x, y in sorted(
        _likely_pairs(cells, order, candidates), key=lambda p: place[p[0]] > place[p[1]]
    ):
        is_open = y not in sources and (place[x] < place[y] or x not in sources)
        if is_open and _determines(cells[x], cells[y], is_first, place[x] < place[y]):
            sources[y] = [x]

    left = [j for j in order if j not in sources]
    measured = [j for j in left if cells[j].is_measured]
    flags = [j for j in left if columns[j].type == "binary"]
    # A sum is a sum also where its logarithm was kept in its place.
    other_scales = {
        x: y
        for y, (x,) in sources.items()
        if x in measured
        and cells[y].is_measured
        and 2 * len(cells[y].values) > len(cells[x].values)
    }
    sources |= computed_columns(rows, measured, flags, candidates)
    if other_scales:
        rows[:, list(other_scales)] = rows[:, list(other_scales.values())]
        measured, flags = ([j for j in kept if j not in sources] for kept in (measured, flags))
        sources |= computed_columns(rows, measured, flags, candidates)
    return sources


def _rank(cells: np.ndarray, is_measured: bool) -> _Cells:
    values = np.unique(cells[~np.isnan(cells)])
    ranks = np.where(np.isnan(cells), -1, np.searchsorted(values, cells))
    return _Cells(ranks.astype("int16"), values, is_measured)


def _n_informative(ranks: np.ndarray) -> int:
    """Count the cells that differ from the commonest one."""
    return len(ranks) - int(np.bincount(ranks).max(initial=0))


def _coarseness(column: Column, cells: _Cells) -> tuple[float, ...]:
    """Put the finer column first, then a name before its code, and then the less skewed one."""
    known, skew = cells.values[cells.ranks[cells.ranks >= 0]], 0.0
    if cells.is_measured and len(cells.values) > 2:
        scaled = (known - known.min()) / np.ptp(known)
        skew = abs(np.mean((scaled - scaled.mean()) ** 3)) / scaled.std() ** 3
    return -len(cells.values), -len(known), cells.is_measured, bool(column.dummies), round(skew, 4)


def _likely_pairs(
    cells: dict[int, _Cells], order: list[int], candidates: list[int]
) -> Iterator[tuple[int, int]]:
    """Yield the pairs worth a close look, by the place of their first column in `order`."""
    if not candidates:
        return
    ranks = np.column_stack([cells[j].ranks for j in candidates])
    by_chance = _turn_rates(ranks)
    for x in order:
        if len(cells[x].values) > 2:
            by_x = np.argsort(cells[x].ranks, kind="stable")[np.sum(cells[x].ranks < 0) :]
            is_smooth = _turn_rates(ranks[by_x]) <= by_chance / 3
            yield from ((x, y) for y in compress(candidates, is_smooth) if y != x)

    # A binary column can determine only another, and there may be thousands of them.
    common = (j for j in order if cells[j].n_informative > FEWEST_INFORMATIVE)
    if flags := [j for j in common if len(cells[j].values) == 2]:
        signs = np.array([-1, 1, 0], "float32")[np.array([cells[j].ranks for j in flags])]
        mismatches = (abs(signs) @ abs(signs).T - abs(signs @ signs.T)) / 2
        is_close = mismatches <= _EXCEPTIONS * np.array([cells[j].n_informative for j in flags])
        is_close &= np.isin(flags, candidates)
        yield from ((flags[i], flags[k]) for i, k in np.argwhere(np.triu(is_close, 1)))


def _turn_rates(ranks: np.ndarray) -> np.ndarray:
    """Return how often each column's cell is above both its neighbours, or below both."""
    before, middle, after = ranks[:-2], ranks[1:-1], ranks[2:]
    lower, upper = np.minimum(before, after), np.maximum(before, after)
    is_known = (lower >= 0) & (middle >= 0)
    turns = is_known & ((middle < lower) | (middle > upper))
    return turns.sum(axis=0, dtype="int16") / np.maximum(is_known.sum(axis=0, dtype="int16"), 1)


def _determines(x: _Cells, y: _Cells, is_first: np.ndarray, is_finer: bool) -> bool:
    """Tell whether `y` is a function of `x`. `is_first` is false for the later copies of a row."""
    both = (x.ranks >= 0) & (y.ranks >= 0)
    n, k = int(both.sum()), _n_informative(y.ranks[both])
    may_be_rare = x.is_measured and not y.is_measured
    is_enough = k > FEWEST_INFORMATIVE or (may_be_rare and math.comb(n, k) > _ORDERS)
    if not is_enough or 2 * n < np.sum(y.ranks >= 0):
        return False
    if not is_finer and len(np.unique(x.ranks[both])) < len(np.unique(y.ranks[both])):
        return False
    # Copies of a row of measurements agree in every column, and so prove nothing.
    counted = both & is_first if x.is_measured else both
    # A measurement is modelled as smooth, so it can't stand for another that jumps about with it.
    if not (x.is_measured and y.is_measured) and _is_looked_up(x.ranks[counted], y.ranks[counted]):
        return not (x.is_measured and marks_groups(x.values[x.ranks[both]], y.ranks[both]))
    if not x.is_measured:
        return False
    along, across = x.ranks[both], y.ranks[both].astype(int)
    if not y.is_measured:  # Bands may be named in any order.
        centres = np.bincount(across, along) / np.maximum(np.bincount(across), 1)
        across = centres.argsort().argsort()[across]
    return _is_a_curve(along, across) and not marks_groups(x.values[along], across)


def _is_looked_up(x: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether rows with equal `x` have equal `y`, as a town gives its country."""
    order = np.argsort(x, kind="stable")
    is_tie = np.diff(x[order]) == 0
    first, second = y[order][:-1][is_tie], y[order][1:][is_tie]
    by_chance = len(second) - np.sum(np.bincount(second) ** 2) / max(len(second), 1)
    n_exceptions = np.count_nonzero(first != second)
    return bool(by_chance > FEWEST_INFORMATIVE and n_exceptions <= _EXCEPTIONS * by_chance)


def _is_a_curve(x: np.ndarray, y: np.ndarray) -> bool:
    """Tell whether `y` rises or falls with `x` and turns at most once, as a log or a band does."""
    means = np.bincount(x, y) / np.maximum(np.bincount(x), 1)
    if np.var(y - means[x]) > _UNCLEAR_IN_TIES * np.var(y):
        return False
    chances = min(len(np.unique(x)), 2 * _n_informative(y))
    for sign in (1, -1):  # Where x is tied, y may come in the order that suits.
        steps = np.diff(y[np.lexsort([sign * y, x])])
        turns = np.count_nonzero(np.diff(np.sign(steps[steps != 0])))
        if turns <= (chances > 2 * FEWEST_INFORMATIVE) + _EXCEPTIONS * chances:
            return True
    return False
