"""Finding the columns that are computed from several: sums, products, and thresholds of those.

Each column is regressed on the others, as they are and as logarithms. What is left of a column that
was measured is noise, which the components' covariances describe. What is left of one that was
computed is nothing, rounding or an offset, whose stripes they would take for clusters.
"""

import numpy as np

from pymc_simplex._families.table.thresholds import separating_weights

FEWEST_INFORMATIVE = 10  # In a handful of rows, or of rare answers, columns can agree by chance.

# The residual's standard deviation over the column's: below the first it is negligible whatever
# its cause, and above the second it is evidence whatever its cause.
_NEGLIGIBLE, _SUBSTANTIAL = 0.01, 0.15
_ROUNDINGS = 5  # An error of up to one step has about this many times the variance of rounding.
_MOST_COLUMNS, _MOST_IN_A_THRESHOLD = 400, 50
_RIDGE = 1e-11


def computed_columns(
    rows: np.ndarray, measured: list[int], flags: list[int], free: list[int]
) -> dict[int, list[int]]:
    """Map each `free` measurement or binary flag that is computed from others to those.

    `measured` lists the columns from the one that is best kept to the one that is best left out.
    """
    sources: dict[int, list[int]] = {}
    if len(measured) > _MOST_COLUMNS:
        return sources
    flags = flags if len(measured + flags) <= min(_MOST_COLUMNS, len(rows) / 4) else []
    logs = rows.copy()
    logs[:, measured] = np.log(np.where(rows[:, measured] > 0, rows[:, measured], np.nan))
    steps = np.zeros(rows.shape[1])
    steps[measured] = [_spacing(rows[:, j])[0] for j in measured]
    for cells in (rows, logs) if measured else (rows,):
        kept = [j for j in measured if j not in sources]
        for columns in _sets_to_search(cells, kept, flags):
            columns = [j for j in columns if j not in sources]
            known = _usable_rows(cells[:, columns])
            columns = [j for j in columns if len(known) and np.ptp(cells[known, j]) > 0]
            if len(columns) < 2:
                continue
            block, widths = cells[np.ix_(known, columns)], steps[columns]
            if cells is logs:  # A step s at x is a step s / x of the logarithm.
                widths = widths * np.exp(-np.median(block, axis=0) * (widths > 0))
            is_free = np.isin(columns, free) & np.isin(columns, measured)
            found = _search(block, widths, is_free)
            found |= _search_flags(block, np.isin(columns, free) & ~is_free, list(found))
            sources |= {columns[i]: [columns[k] for k in others] for i, others in found.items()}
    return sources


def _spacing(cells: np.ndarray) -> tuple[float, float]:
    """Return the usual step between a column's values, and its spread with the gaps closed up.

    That spread is the standard deviation of a column with one mode. It does not grow as groups move
    apart, so columns do not seem to determine each other because the same groups drive them.
    """
    known = np.sort(cells[~np.isnan(cells)])
    gaps = np.diff(known)
    # Equal sums differ in their last digits, even more so in single precision.
    is_step = (
        gaps > 2e-7 * np.median(abs(known - known[len(known) // 2])) if len(gaps) else gaps > 0
    )
    if not is_step.any():
        return 0.0, 0.0
    shares = np.bincount(np.append(0, is_step.cumsum())) / len(known)
    step = float(np.median(gaps[is_step]))
    return step, step * float(np.exp(-shares @ np.log(shares))) / 2


def _sets_to_search(cells: np.ndarray, measured: list[int], flags: list[int]) -> list[list[int]]:
    """List the most columns that leave enough complete rows, and pairs for those that don't fit."""
    is_known = ~np.isnan(cells)
    columns = sorted(measured + flags, key=lambda j: -is_known[:, j].sum())
    n_complete = np.logical_and.accumulate(is_known[:, columns], axis=1).sum(axis=0)
    needed = np.maximum(np.arange(len(columns)) * 1.5 + 2 * FEWEST_INFORMATIVE, len(cells) / 20)
    largest = set(np.compress(n_complete >= needed, columns))
    sets = [[j for j in measured + flags if j in largest]]
    usable = [j for j in measured if 2 * is_known[:, j].sum() > len(cells)]
    if len(usable) > 1 and not largest.issuperset(usable):
        ranks = cells[:, usable].argsort(axis=0).argsort(axis=0) / is_known[:, usable].sum(axis=0)
        centred = np.where(is_known[:, usable], ranks - 0.5, 0)
        products, squares = centred.T @ centred, (centred**2).T @ is_known[:, usable]
        is_close = np.triu(products**2 > 0.95 * squares * squares.T, 1)
        closest = np.where(is_close, abs(products), 0).argmax(axis=0)
        sets += [[usable[i], usable[k]] for k, i in enumerate(closest) if is_close[i, k]]
    return sets


def _usable_rows(cells: np.ndarray) -> np.ndarray:
    """Find the complete rows, less the 1% that are least like the others, as typing errors are."""
    rows = np.flatnonzero(~np.isnan(cells).any(axis=1))
    if len(rows) < cells.shape[1] + FEWEST_INFORMATIVE:
        return rows[:0]
    z = _standardised(cells[rows])[0]
    distances = np.sum(z @ _precision(z) * z, axis=1)
    return rows[distances.argsort()[: int(0.99 * len(rows))]]


def _standardised(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = cells - np.median(cells, axis=0)
    largest = abs(centred).max(axis=0) + 1e-300  # The squares themselves might overflow.
    scaled = centred / largest
    deviations = scaled.std(axis=0) + 1e-8
    return (scaled - scaled.mean(axis=0)) / deviations, deviations * largest


def _precision(z: np.ndarray) -> np.ndarray:
    return np.linalg.inv(z.T @ z / len(z) + _RIDGE * np.eye(z.shape[1]))


def _search(cells: np.ndarray, steps: np.ndarray, is_free: np.ndarray) -> dict[int, list[int]]:
    """Leave out one column of each relation among complete cells, until no relation is left."""
    z, scales = _standardised(cells)
    spreads = np.minimum(1, [_spacing(column)[1] for column in cells.T] / scales)
    roundings = (steps / scales) ** 2 / 12
    n_informative = np.sum(cells != np.median(cells, axis=0), axis=0)
    left, sources = np.arange(len(steps)), {}
    while len(left) > 1:
        precision = _precision(z[:, left])
        slopes = precision / precision.diagonal()  # Column j's residual is z @ slopes[:, j].
        residuals = z[:, left] @ slopes
        variances = np.sum(residuals**2, axis=0) / (len(z) - len(left)) + _RIDGE
        shares = np.sqrt(variances) / (spreads[left] + 1e-300)
        is_term = slopes * slopes.T > min(0.1, 25 / len(z))  # the squared partial correlations
        is_small = is_free[left] & (shares < _SUBSTANTIAL)
        is_small &= n_informative[left] > is_term.sum(axis=0) + FEWEST_INFORMATIVE
        if not is_small.any():
            break
        is_computed = is_small & (
            (shares < _NEGLIGIBLE)
            | (variances < _ROUNDINGS * roundings[left] @ slopes**2)
            | _is_an_offset(residuals, z[:, left], precision)
        )
        if not is_computed.any():
            break
        j = np.where(is_computed, shares, np.inf).argmin()
        result = _result(abs(slopes[:, j]) * is_free[left], roundings[left], variances[j])
        terms = np.argsort(-abs(slopes[:, j]), kind="stable")
        sources[left[result]] = [left[k] for k in terms if is_term[k, j] and k != result]
        left = np.delete(left, result)
    return sources


def _search_flags(cells: np.ndarray, is_flag: np.ndarray, gone: list[int]) -> dict[int, list[int]]:
    """Leave out each flag that is a threshold of a sum, as "any of the above" is."""
    sources: dict[int, list[int]] = {}
    z, _ = _standardised(cells)
    explained = 1 - 1 / _precision(z).diagonal()
    # Even a threshold that 3% of the rows pass has this much of its variance explained.
    for j in np.flatnonzero(is_flag & (explained > 0.15)).tolist():
        others = np.setdiff1d(np.arange(len(is_flag)), [j, *gone, *sources])
        n_rare = min(np.sum(z[:, j] > 0), np.sum(z[:, j] < 0))
        # Any few rows can be cut off from the rest, given enough columns (Cover 1965).
        if (
            1 < len(others) <= _MOST_IN_A_THRESHOLD
            and n_rare > 5 * len(others) + FEWEST_INFORMATIVE
        ):
            weights = separating_weights(z[:, others], z[:, j] > 0, n_rare / 100)
            if weights is not None:
                sources[j] = others[abs(weights) > 0.2 * abs(weights).max()].tolist()
    return sources


def _is_an_offset(residuals: np.ndarray, z: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Tell which regressions would be exact with two intercepts, as year of birth is on age."""
    is_high = 2 * residuals > residuals.max(axis=0) + residuals.min(axis=0)
    offsets = is_high - is_high.mean(axis=0)
    # The part of each offset that all columns explain, against the part that its own residual does.
    moments = z.T @ offsets / len(z)
    unexplained = offsets.var(axis=0) - np.sum(precision @ moments * moments, axis=0)
    own = np.mean(residuals * offsets, axis=0) ** 2 / (residuals.var(axis=0) + _RIDGE)
    return abs(unexplained) < 1e-3 * own


def _result(sizes: np.ndarray, roundings: np.ndarray, variance: float) -> int:
    """Choose the term of a relation that was most likely computed from the others.

    That is one whose own rounding is all that is left over, if there is such. Of those it is the
    largest, as a total is, and of two equal terms the later.
    """
    ratios = sizes**2 * roundings / variance
    is_rounded = (ratios > 0.4) & (ratios < 2.5) & (sizes > 0.3)
    sizes = sizes * is_rounded if is_rounded.any() else sizes
    return int(np.flatnonzero(sizes >= 0.95 * sizes.max())[-1])
