"""The densities of a table's rows, from parameters as a model holds them."""

from typing import Any

import numpy as np

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._families.gaussian.kernels.rows import Rows, arrange_rows, new_distances
from pymc_simplex._families.table.columns import Columns, Parts
from pymc_simplex._families.table.kernels.bending import Scales
from pymc_simplex._families.table.kernels.categories import Categories, Concentrations
from pymc_simplex._families.table.kernels.counts import Counts
from pymc_simplex._families.table.kernels.densities import Parameters, fill_log_terms
from pymc_simplex._families.table.kernels.measurements import Tails

# A stray measurement is uniform over its column's range, but for a share that lies beyond it, with
# a density of width / (width + distance)^2 on either side.
TAIL_WIDTH = 0.1


def log_background(shares: Any, beyond_range: float, xp: Any = np) -> Any:
    """Return the log density of stray cells in units of the ranges, by NumPy or PyTensor."""
    distance = xp.abs(shares - 0.5) - 0.5
    tail = np.log(beyond_range / 2 * TAIL_WIDTH) - 2 * xp.log(TAIL_WIDTH + xp.abs(distance))
    return xp.where(distance > 1e-6, tail, np.log(1 - beyond_range))


def new_measurements(columns: Columns, shares: np.ndarray, rows: Rows) -> tuple[Scales, Tails]:
    """Allocate what the measurements need besides `rows`."""
    (size, padded), medians = rows.columns.shape, columns.ranges[2]
    unbent, background = aligned_zeros(size, padded), aligned_zeros(padded)
    unbent[:, : rows.size] = np.where(np.isnan(shares), medians, shares).T
    log_cells = log_background(shares, columns.beyond_range)
    background[: rows.size] = log_cells.sum(axis=1, where=~np.isnan(shares))
    scales = Scales(
        np.zeros(size), np.zeros((2, size)), np.eye(size), medians, unbent, np.zeros(size)
    )
    work = (
        aligned_zeros(padded),
        aligned_zeros(padded),
        np.zeros(size + 1),
        aligned_zeros(2, padded),
    )
    return scales, Tails(np.ones(1), np.zeros(1), rows.observed.sum(axis=0), background, *work)


def new_categories(columns: Columns, answers: np.ndarray, slots: int, options: int) -> Categories:
    """Allocate the categories, with their prior still to be filled in."""
    n_answers, prior = columns.starts[-1], _new_concentrations(answers.shape[1], options)
    tables = (np.zeros((slots, n_answers + 1)) for _ in range(3))
    by_item = np.array(answers.T, order="C")
    return Categories(len(answers), by_item, columns.starts, np.zeros(n_answers), prior, *tables)


def new_counts(counts: np.ndarray, slots: int, options: int) -> Counts:
    """Allocate the counts, with their prior still to be filled in."""
    size, observed = counts.shape[1], ~np.isnan(counts.T)
    distinct = [np.unique_counts(column[~np.isnan(column)]) for column in counts.T]
    return Counts(
        np.array(np.nan_to_num(counts.T), order="C"),
        np.array(observed, float, order="C"),
        np.array(np.hstack([np.empty((2, 0)), *distinct]), order="C"),
        np.cumsum([0, *(len(values) for values, _ in distinct)]),
        np.ones(size),
        _new_concentrations(size, options),
        np.ones(size),
        *(np.ones((slots, size)) for _ in range(3)),
    )


def _new_concentrations(size: int, options: int) -> Concentrations:
    return Concentrations(np.zeros(size, "int64"), np.zeros(options), np.zeros(options))


def stack_parameters(columns: Columns, variables: dict[str, np.ndarray]) -> Parameters:
    """Take a model's variables, each with a leading axis of draws, to the kernel's units."""
    leading = next(variables[name] for name in ("mean", "probability") if name in variables)
    (draws, cap), (low, span, medians) = leading.shape[:2], columns.ranges

    def get(name: str, *shape: int, default: float = 1.0) -> np.ndarray:
        return np.require(variables.get(name, np.full((draws, *shape), default)), float, ["C", "W"])

    return Parameters(
        (get("mean", cap, 0) - (low + span * medians)) / span,
        get("covariance", cap, 0, 0) / (span[:, None] * span),
        get("bend", 0),
        get("dof"),
        get("stray", default=0.0),
        get("probability", cap, 0),
        get("count_mean", cap, 0),
        get("dispersion", 0),
    )


class RowDensities:
    """Some rows, laid out to be evaluated at many draws."""

    def __init__(self, columns: Columns, parts: Parts) -> None:
        rows = arrange_rows(parts.measurements)
        # Densities are in the data's units, and the kernel's in units of the ranges.
        log_units = -np.log(columns.ranges[1]) @ rows.observed
        self._arguments = (
            rows,
            new_distances(rows),
            *new_measurements(columns, parts.measurements, rows),
            new_categories(columns, parts.answers, 1, 0),
            new_counts(parts.counts, 1, 0),
            log_units,
        )

    def fill(
        self,
        parameters: Parameters,
        weights: np.ndarray,
        draws: np.ndarray,
        components: np.ndarray,
        out: np.ndarray,
    ) -> np.ndarray:
        """Write log(weight * density) of each draw's components, for rows that are not stray.

        The result is the log of the rest of the mixture's density, as (draws, padded rows).
        """
        log_stray = aligned_zeros(len(draws), out.shape[-1])
        fill_log_terms(*self._arguments, parameters, weights, draws, components, out, log_stray)
        return log_stray
