"""What a report of latent classes is expected to say about the classes themselves."""

import numpy as np
import pymc as pm
import xarray as xr
from scipy import sparse
from scipy.special import chdtrc, entr

from pymc_simplex._summaries.columns import DataColumn, fitted_columns
from pymc_simplex._summaries.fit import Level
from pymc_simplex._summaries.importance import quantile_bins
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit

_BINS = 5


def cluster_diagnostics(
    idata: xr.DataTree,
    *,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Say how distinct the clusters are, and which associations they leave unexplained.

    All of this judges the fit to the sample, so it ignores survey weights. Stray rows are left out.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.

    Returns
    -------
    Dataset
        `entropy` is the relative entropy: 1 if every label is certain, 0 if each is a pure guess,
        and NaN for one cluster. `classification`, ``(assigned, cluster)``, is the mean probability
        of each cluster among the rows that have each label. `size` counts those rows, and
        `smallest_size` and `smallest_share` are of the smallest cluster.

        `residual` has a bivariate residual for each `pair` of columns, largest first. It is
        Pearson's chi-squared per degree of freedom, for the pair's table against the one expected
        if they were independent within each cluster. Numbers are cut into five bins. Its `p_value`
        errs on the large side, since the clusters were fitted to the same rows.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.tile([-1.0, 1.0], (1, 4, 1))}})
    >>> with pm.Model():
    ...     components = pm.Normal.dist(pm.Normal("mu", shape=2))
    ...     _ = ps.SparseMixture("y", [0.5, 0.5], components, observed=[-1.0, -1.0, 2.0])
    ...     ps.cluster_diagnostics(idata)["classification"].values.round(2)
    array([[0.88, 0.12],
           [0.02, 0.98]])
    """
    fit = read_fit(idata, model, var_name, level)
    labelling = Labelling(fit, count)
    membership, count = np.nan_to_num(labelling.membership(fit.rows)), labelling.count
    totals = membership.sum(axis=0)
    membership /= np.where(totals > 0, totals, 1)
    is_labelled = (totals > 0) & ~(fit.mixture.stray_probability(fit.rows) > 0.5)
    frequencies = fit.rows.frequencies * is_labelled
    assigned = (membership.argmax(axis=0) == np.arange(count)[:, None]) * frequencies
    sizes = assigned.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        classification = assigned @ membership.T / sizes[:, None]
    doubt = entr(membership).sum(axis=0) @ frequencies / sizes.sum()

    columns = fitted_columns(fit)
    first, second = np.triu_indices(len(columns), 1)
    shares = (membership * frequencies)[:, fit.rows.units]
    statistic, freedom = (x[first, second] for x in _pearson(columns, shares))
    freedom = np.maximum(freedom, 1)
    labels = np.array([str(column.label) for column in columns], object)
    return xr.Dataset(
        {
            "entropy": 1 - doubt / np.log(count) if count > 1 else np.nan,
            "smallest_size": sizes.min(),
            "smallest_share": sizes.min() / sizes.sum(),
            "size": ("cluster", sizes),
            "classification": (("assigned", "cluster"), classification),
            "residual": ("pair", statistic / freedom),
            "p_value": ("pair", chdtrc(freedom, statistic)),
        },
        {
            "cluster": labelling.names,
            "assigned": labelling.names,
            "pair": labels[first] + " & " + labels[second],
        },
        labelling.attrs,
    ).isel(pair=np.argsort(-statistic / freedom, kind="stable"))


def _pearson(columns: list[DataColumn], shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give chi-squared and its degrees of freedom for each pair, in the rows that have both.

    The expected count of levels a and b is sum_k n_ka n_kb / n_k, by the (clusters, rows) `shares`.
    """
    blocks = [_indicators(column, shares.sum(axis=0)) for column in columns]
    levels = sparse.hstack(blocks, "csr")
    owners = np.repeat(np.arange(len(columns)), [block.shape[1] for block in blocks])
    of_column = 1.0 * (owners[:, None] == np.arange(len(columns)))
    known = levels @ of_column
    observed = (levels.T @ (levels * shares.sum(axis=0)[:, None])).toarray()
    expected = np.zeros_like(observed)
    for weights in shares:
        margins = levels.T @ (known * weights[:, None])  # (level, other column)
        sizes = (of_column.T @ margins)[np.ix_(owners, owners)]
        expected += margins[:, owners] * margins[:, owners].T / (sizes + 1e-300)
    terms = np.where(expected > 0, (observed - expected) ** 2 / (expected + 1e-300), 0)
    spare = np.maximum(of_column.T @ (observed @ of_column > 0) - 1, 0)
    return of_column.T @ terms @ of_column, spare * spare.T


def _indicators(column: DataColumn, frequencies: np.ndarray) -> sparse.csr_array:
    """Give each row's category or bin, as a (rows, levels) matrix."""
    (rows,) = np.nonzero(~np.isnan(column.cells) & (frequencies > 0))
    cells = column.cells[rows]
    is_number = column.categories is None
    codes = quantile_bins(cells, frequencies[rows], _BINS) if is_number else cells.astype(int)
    shape = len(frequencies), codes.max(initial=0) + 1
    return sparse.csr_array((np.ones(len(rows)), (rows, codes)), shape)
