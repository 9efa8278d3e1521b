"""Which rows belong to the same component as each other."""

import numbers

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_simplex._summaries.fit import Level
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.tiles import evenly_spread
from pymc_simplex._tables.coordinates import index_coordinates

_MOST_ROWS = 5_000
_BATCH_CELLS = 2**22


def coclustering(
    idata: xr.DataTree,
    rows: int | ArrayLike | None = None,
    *,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Compute, for each pair of fitted rows, the probability that they share a cluster.

    It depends on no labels, so draws of every count take part.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`. `count` affects only the coordinates of the result.
    rows : int or array_like, optional
        The positions of the rows to compare, or how many evenly spaced ones. By default, all.
        The matrix is quadratic in them, so more than 5,000 are refused.

    Returns
    -------
    DataArray
        Dims ``(row, other_row)``. Along `row` are the coordinates `cluster` and `confidence`, for
        the likeliest cluster (-1 for a stray row), and `order`, the positions that sort the matrix
        into blocks, with like next to like within each.
    """
    fit = read_fit(idata, model, var_name, level)
    positions = _positions(rows, len(fit.rows))
    if len(positions) > _MOST_ROWS:
        raise ValueError(
            f"co-clustering is quadratic in the rows and takes at most {_MOST_ROWS:,}, "
            f"got {len(positions):,}; choose a subset, such as rows=1000"
        )
    subset = fit.rows.take(positions)
    together = np.zeros((len(positions), len(positions)))
    batches = -(-int(fit.mixture.counts.sum()) * len(positions) // _BATCH_CELLS)
    for draws in np.array_split(np.arange(fit.size), min(batches, fit.size)):
        components = fit.mixture.components_on(draws)
        shares = np.empty((*components.shape, len(positions)))
        for tile in fit.mixture.tiles(subset, draws, components):
            shares[tile.draws, :, tile.rows] = tile.shares
        shares = shares[components >= 0]
        together += shares.T @ shares
    together /= fit.size
    np.fill_diagonal(together, 1.0)

    labelling = Labelling(fit, count)
    belonging = labelling.membership(subset)
    cluster, confidence = belonging.argmax(axis=0), belonging.max(axis=0)
    strays = fit.mixture.stray_probability(subset)
    is_stray = strays > 0.5
    cluster[is_stray], confidence[is_stray] = -1, strays[is_stray]
    index, dims = fit.index[positions], (fit.unit, f"other_{fit.unit}")
    others = index.set_names([name and f"other_{name}" for name in index.names])
    coords = fit.coords(index).assign(index_coordinates(others, dims[1]))
    matrix = xr.DataArray(together, coords, dims, name="coclustering")
    matrix.attrs["cluster_names"] = list(map(str, labelling.names))
    return matrix.assign_coords(
        cluster=(fit.unit, cluster),
        confidence=(fit.unit, confidence),
        order=(fit.unit, _order(together, cluster, confidence)),
    )


def _positions(rows: int | ArrayLike | None, size: int) -> np.ndarray:
    if rows is None:
        return np.arange(size)
    if isinstance(rows, numbers.Integral):
        positions = evenly_spread(size, max(int(rows), 0))
    else:
        positions = np.arange(size)[np.asarray(rows)] if np.size(rows) else np.arange(0)
    if positions.ndim != 1 or not 0 < len(positions) == len(np.unique(positions)):
        raise ValueError(f"rows must be a positive number or distinct positions, got {rows}")
    return positions


def _order(together: np.ndarray, cluster: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """Sort by cluster, then along the direction in which the cluster's rows differ most."""
    place = np.zeros(len(together))
    for k in np.unique(cluster):
        block = together[cluster == k]
        block -= block.mean(axis=0)
        # A power iteration, which keeps the sure rows first if that is all there is to see.
        direction = -confidence[cluster == k]
        for _ in range(10):
            direction = block @ (direction @ block)
            direction /= abs(direction).max() or 1
        place[cluster == k] = direction
    return np.lexsort((place, cluster))
