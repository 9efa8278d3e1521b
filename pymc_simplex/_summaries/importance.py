"""Which columns tell the clusters apart."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import entr

from pymc_simplex._summaries.columns import DataColumn, read_columns, read_survey_weight
from pymc_simplex._summaries.fit import Level, as_index
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.profiles import mean_shares
from pymc_simplex._summaries.reading import read_fit


def column_importance(
    idata: xr.DataTree,
    *,
    extra: Any = None,
    survey_weight: ArrayLike | None = None,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    r"""Measure how much each column alone says about which cluster a row is in.

    .. math:: \text{importance} = \frac{I - I_0}{H - I_0}

    Here :math:`H` is the entropy of a row's cluster, :math:`I` the mutual information between the
    cluster and the column, and :math:`I_0` what chance alone would give. So 1 means that the column
    gives the cluster away, and 0 that it says nothing. Numbers are cut into bins at their
    quantiles, which puts them on one scale with categories, and a missing cell says nothing.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    extra : DataFrame, optional
        As in `cluster_table`.
    survey_weight : array_like, optional
        As in `cluster_table`.

    Returns
    -------
    DataArray
        Dim ``column``, the most telling first. The coordinate `fitted` is False for `extra`.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.tile([-9.0, 9.0], (1, 4, 1))}})
    >>> with pm.Model():
    ...     components = pm.Normal.dist(pm.Normal("mu", shape=2))
    ...     _ = ps.SparseMixture("y", [0.5, 0.5], components, observed=[-9.0, -9.0, 9.0, 9.0])
    ...     ps.column_importance(idata, extra={"coin": list("HTHT")}).to_series().round(2).to_dict()
    {'y': 1.0, 'coin': 0.0}
    """
    fit = read_fit(idata, model, var_name, level)
    columns = read_columns(fit, extra)
    weights = read_survey_weight(fit, survey_weight)
    scores = importances(columns, mean_shares(fit, Labelling(fit, count), weights))
    coords = {
        "column": as_index([column.label for column in columns]),
        "fitted": ("column", [column.feature is not None for column in columns]),
    }
    result = xr.DataArray(scores, coords, "column", name="importance")
    return result.isel(column=np.argsort(-scores, kind="stable"))


def importances(columns: list[DataColumn], shares: np.ndarray) -> np.ndarray:
    """Score each column, from the `mean_shares` of the rows."""
    return np.array([_importance(column, shares) for column in columns])


def _importance(column: DataColumn, shares: np.ndarray) -> float:
    cells, units = column.known()
    weights = shares[:, units]
    copies = weights.sum(axis=0)
    sizes, total = weights.sum(axis=1), weights.sum()
    if total == 0 or (entropy := entr(sizes / total).sum()) < 1e-9:
        return 0.0
    wanted = int(np.clip(2 * np.cbrt(total.round()), 2, 50))
    bins = quantile_bins(cells, copies, wanted) if column.categories is None else cells.astype(int)
    joint = np.array([np.bincount(bins, cluster) for cluster in weights]) / total
    information = entropy + entr(joint.sum(axis=0)).sum() - entr(joint).sum()
    # Without any association, 2 n I is chi-squared. With hard labels, this has K - 1 degrees of
    # freedom for each bin but one, and with probabilities it has fewer.
    squares = (weights**2 / np.where(copies > 0, copies, 1)).sum(axis=1)
    freedom = (squares[sizes > 0] / sizes[sizes > 0]).sum() - 1
    chance = freedom * (np.count_nonzero(joint.sum(axis=0)) - 1) / (2 * total)
    if information <= chance:
        return 0.0
    share_known = total / shares[:, column.units].sum()
    return float(share_known * min((information - chance) / (entropy - chance), 1))


def quantile_bins(cells: np.ndarray, copies: np.ndarray, wanted: int) -> np.ndarray:
    """Give each distinct value a bin, or if there are many, use `wanted` of equal frequency."""
    distinct, places = np.unique(cells, return_inverse=True)
    if len(distinct) <= wanted:
        return places
    masses = np.bincount(places, copies)
    return (wanted * (masses.cumsum() - masses / 2) / masses.sum()).astype(int)[places]
