"""The densities of a table's rows, from parameters as a model holds them."""

from typing import Any

import numpy as np

from pymc_simplex._compile.blocks import aligned_zeros
from pymc_simplex._families.gaussian.kernels.rows import Rows, arrange_rows, new_distances
from pymc_simplex._families.table.columns import Columns, Parts
from pymc_simplex._families.table.kernels.densities import Parameters, fill_log_terms
from pymc_simplex._families.table.kernels.measurements import Tails
from pymc_simplex._families.table.kernels.warping import Scales

# A stray measurement is uniform over its column's range, but for a share that lies beyond it, with
# a density of width / (width + distance)^2 on either side.
TAIL_WIDTH = 0.1


def log_background(shares: Any, columns: Columns, xp: Any = np) -> Any:
    """Return the log density of stray cells in units of the ranges, by NumPy or PyTensor."""
    distance, beyond_range = xp.abs(shares - 0.5) - 0.5, columns.beyond_range
    tail = np.log(beyond_range / 2 * TAIL_WIDTH) - 2 * xp.log(TAIL_WIDTH + xp.abs(distance))
    # Rounded values reach beyond the ends, or the background would outbid the components.
    widening = np.log1p(columns.steps + 2 * columns.spreads)
    return xp.where(distance > 1e-6, tail, np.log(1 - beyond_range)) - widening


def new_measurements(columns: Columns, shares: np.ndarray, rows: Rows) -> tuple[Scales, Tails]:
    """Allocate what the measurements need besides `rows`."""
    (size, padded), medians = rows.columns.shape, columns.ranges[2]
    unwarped, background = aligned_zeros(size, padded), aligned_zeros(padded)
    unwarped[:, : rows.size] = np.where(np.isnan(shares), medians, shares).T
    log_cells = log_background(shares, columns)
    background[: rows.size] = log_cells.sum(axis=1, where=~np.isnan(shares))
    scales = Scales(
        warps=np.zeros(size),
        limits=np.zeros((2, size)),
        directions=np.eye(size),
        move_rate=1.0,
        medians=medians,
        rounding=columns.spreads**2,
        unwarped=unwarped,
        previous_warps=np.zeros(size),
    )
    work = aligned_zeros(padded), aligned_zeros(padded), np.zeros(size + 1)
    return scales, Tails(np.ones(1), np.zeros(1), background, *work)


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
        rows = arrange_rows(parts.measurements, columns.is_rounded)
        # Densities are in the data's units, and the kernel's in units of the ranges.
        log_units = -np.log(columns.ranges[1]) @ rows.observed
        self._arguments = (
            rows,
            new_distances(rows),
            *new_measurements(columns, parts.measurements, rows),
            np.array(parts.answers, order="C"),
            np.array(parts.counts.T, order="C"),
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
