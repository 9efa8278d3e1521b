"""Which rows belong to which cluster, and to the same cluster as each other."""

import numbers

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.mixture import evenly_spread

MOST_COCLUSTERING_ROWS = 5_000
MOST_ASSIGNMENTS = 10**9
_COCLUSTERING_CELLS = 2**22


def membership(
    idata: xr.DataTree,
    data: ArrayLike | None = None,
    *,
    count: int | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Compute each row's posterior probability of belonging to each cluster.

    The probabilities ``w_k f_k(y) / sum_j w_j f_j(y)`` are averaged over the relabelled draws in
    which `count` components are on.

    Parameters
    ----------
    idata : DataTree
        The result of ``pm.sample``.
    data : array_like or DataFrame, optional
        New rows. By default, the model's observed data, which `pm.set_data` may have changed.
        Missing features (NaN or masked) are marginalised.
    count : int, optional
        The number of components to condition on. By default, the most probable one. If every draw
        has more, as with Dirichlet weights, the clusters are the `count` heaviest, and each row's
        probabilities sum to less than one by its chance of being in a spare component.
    model : Model, optional
        By default, the model of the enclosing ``with`` block.
    var_name : str, optional
        The observed mixture, if the model has several.

    Returns
    -------
    DataArray
        Dims ``(row, cluster)``. The attributes are `count` and the `share` of draws that have it.
        A row that no component can produce is NaN.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> with pm.Model():
    ...     mu = pm.Normal("mu", shape=2)
    ...     _ = ps.SparseMixture("y", [0.5, 0.5], pm.Normal.dist(mu), observed=[-2.0, -1.0, 2.0])
    ...     draws = np.array([[[-1.0, 1.0], [1.0, -1.0]]])
    ...     swapping = az.from_dict({"posterior": {"mu": draws}})
    ...     ps.membership(swapping, [-1.0, 0.0]).values.round(2)
    array([[0.88, 0.12],
           [0.5 , 0.5 ]])
    """
    fit = Fit(idata, model, var_name)
    rows, row_coords = fit.new_rows(data)
    labelling = Labelling(fit.mixture, fit.rows, count)
    probabilities = labelling.membership(rows, labelling.draws)
    return xr.DataArray(
        probabilities.T,
        {"row": row_coords, "cluster": np.arange(labelling.count)},
        name="membership",
        attrs=labelling.attrs,
    )


def sample_assignments(
    idata: xr.DataTree,
    data: ArrayLike | None = None,
    *,
    draws: int | None = None,
    count: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Draw the discrete assignment of every row, which the mixture's likelihood summed out.

    Draws of every count take part. A component that matches none of the `count` clusters gets the
    number `count` or a higher one, heaviest first.

    Parameters
    ----------
    idata, data, count, model, var_name
        As in `membership`.
    draws : int, optional
        How many evenly spaced draws of each chain to use. By default, all. The result may hold
        up to 10^9 assignments.
    random_seed : int or Generator, optional

    Returns
    -------
    DataArray
        Cluster numbers, with dims ``(chain, draw, row)``, and -1 for a row that no component can
        produce.
    """
    fit = Fit(idata, model, var_name)
    rows, row_coords = fit.new_rows(data)
    chains, length = fit.shape
    if draws is not None and draws < 1:
        raise ValueError(f"draws must be at least 1, got {draws}")
    steps = evenly_spread(length, draws or length)
    if chains * len(steps) * len(rows) > MOST_ASSIGNMENTS:
        most = MOST_ASSIGNMENTS // chains // len(rows)
        raise ValueError(
            f"{chains * len(steps):,} draws of {len(rows):,} rows are more than "
            f"{MOST_ASSIGNMENTS:,} assignments; pass draws={most} or fewer"
        )
    chosen = (length * np.arange(chains)[:, None] + steps).ravel()
    labelling = Labelling(fit.mixture, fit.rows, count)
    rng = np.random.default_rng(random_seed)
    assignments = fit.mixture.assignments(rows, chosen, labelling.components(chosen), rng)
    return xr.DataArray(
        assignments.reshape(chains, len(steps), len(rows)),
        {"chain": fit.chains, "draw": fit.draws[steps], "row": row_coords},
        name="assignment",
        attrs={"count": labelling.count},
    )


def coclustering(
    idata: xr.DataTree,
    rows: int | ArrayLike | None = None,
    *,
    count: int | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Compute, for each pair of fitted rows, the probability that they share a component.

    It depends on no labels, so draws of every count take part.

    Parameters
    ----------
    idata, count, model, var_name
        As in `membership`. `count` affects only the coordinates of the result.
    rows : int or array_like, optional
        The positions of the rows to compare, or how many evenly spaced ones. By default, all.
        The matrix is quadratic in them, so more than 5,000 are refused.

    Returns
    -------
    DataArray
        Dims ``(row, other_row)``. Along `row` are the coordinates `cluster` and `confidence`, for
        the likeliest cluster, and `order`, the positions that sort the matrix into blocks.
    """
    fit = Fit(idata, model, var_name)
    positions = _positions(rows, len(fit.rows))
    if len(positions) > MOST_COCLUSTERING_ROWS:
        raise ValueError(
            f"co-clustering is quadratic in the rows and takes at most {MOST_COCLUSTERING_ROWS:,}, "
            f"got {len(positions):,}; choose a subset, such as rows=1000"
        )
    subset = fit.rows.take(positions)
    together = np.zeros((len(positions), len(positions)))
    batches = -(-int(fit.mixture.counts.sum()) * len(positions) // _COCLUSTERING_CELLS)
    for draws in np.array_split(
        np.arange(len(fit.mixture.counts)), min(batches, len(fit.mixture.counts))
    ):
        components = fit.mixture.components_on(draws)
        probabilities = fit.mixture.probabilities(subset, draws, components)[0][components >= 0]
        together += probabilities.T @ probabilities
    together /= len(fit.mixture.counts)
    np.fill_diagonal(together, 1.0)

    labelling = Labelling(fit.mixture, fit.rows, count)
    belonging = labelling.membership(subset, labelling.draws)
    cluster, confidence = belonging.argmax(axis=0), belonging.max(axis=0)
    names = fit.row_coords[positions]
    matrix = xr.DataArray(together, {"row": names, "other_row": names}, name="coclustering")
    return matrix.assign_coords(
        cluster=("row", cluster),
        confidence=("row", confidence),
        order=("row", np.lexsort((-confidence, cluster))),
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
