"""What each cluster is like."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from pymc_simplex._summaries.columns import Column, read_columns
from pymc_simplex._summaries.fit import Fit, Level, as_index
from pymc_simplex._summaries.intervals import STATS, check_prob, describe
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.profiles import (
    describe_parameters,
    mean_shares,
    random_draws,
    row_covariances,
    row_profiles,
)
from pymc_simplex._summaries.reading import read_fit


def cluster_table(
    idata: xr.DataTree,
    *,
    extra: Any = None,
    prob: float = 0.89,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Describe each cluster's weight and size, and each column in it, with credible intervals.

    For Gaussian components, location and spread are their means and standard deviations, without
    any known errors of the rows and before any censoring. For other families, for regressions and
    for `extra`, they are those of the rows in the cluster, with intervals from the Bayesian
    bootstrap; `relabel` gives a family's own parameters.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    extra : DataFrame, optional
        Columns that were not fitted, to describe as well. They may be of any type, and are matched
        to the fitted rows or groups by their index, or else by their order.
    prob : float
        The probability within the equal-tailed intervals.

    Returns
    -------
    Dataset
        `weight` and `size`, the number of fitted rows, have dims ``(cluster, stat)``, where `stat`
        is ``"mean"``, ``"lower"`` or ``"upper"``. Numeric columns have `location` and `spread`,
        ``(cluster, feature, stat)``, and a mean `covariance`, ``(cluster, feature,
        other_feature)``. Other columns have `probability`, ``(cluster, category, stat)``, with
        each category's `column` and `value` as coordinates. The attribute `described_by` says
        whether the fitted columns are described by ``"parameters"`` or by ``"rows"``.
    """
    check_prob(prob)
    fit = read_fit(idata, model, var_name, level)
    columns = read_columns(fit, extra)
    labelling = Labelling(fit, count)
    weights = fit.mixture.weights[labelling.draws[:, None], labelling.clusters]
    sizes = fit.mixture.sizes(fit.rows, *random_draws(fit, labelling), np.random.default_rng(0))
    totals = {
        name: (("cluster", "stat"), describe(draws[:, : labelling.count], prob))
        for name, draws in {"weight": weights, "size": sizes}.items()
    }
    table = describe_columns(fit, labelling, columns, prob).assign(totals)
    return table[[*totals, *table.drop_vars(totals).data_vars]]


def describe_columns(
    fit: Fit, labelling: Labelling, columns: list[Column], prob: float
) -> xr.Dataset:
    """Compute the part of `cluster_table` that is about `columns`."""
    numeric = [column for column in columns if column.categories is None]
    fitted = {j: column.feature for j, column in enumerate(numeric) if column.feature is not None}
    parameters = describe_parameters(fit, labelling, list(fitted.values()), prob)
    location, spread = np.empty((2, labelling.count, len(numeric), len(STATS)))
    covariance = np.zeros((labelling.count, len(numeric), len(numeric)))
    probability = None
    if parameters is None or len(fitted) < len(columns):
        profiles = row_profiles(fit, columns, *random_draws(fit, labelling), labelling.count)
        location, spread, probability = (describe(draws, prob) for draws in profiles)
        covariance = row_covariances(fit.rows, numeric, mean_shares(fit, labelling))
    if parameters is not None:
        own = np.array(list(fitted), int)
        location[:, own], spread[:, own], covariance[:, own[:, None], own] = parameters

    features = as_index([column.label for column in numeric])
    table = xr.Dataset(
        {
            "location": (("cluster", "feature", "stat"), location),
            "spread": (("cluster", "feature", "stat"), spread),
            "covariance": (("cluster", "feature", "other_feature"), covariance),
        },
        {
            "cluster": labelling.names,
            "feature": features,
            "other_feature": features,
            "stat": STATS,
        },
        labelling.attrs | {"prob": prob, "described_by": "parameters" if parameters else "rows"},
    )
    if probability is not None and probability.size:
        dims = "cluster", "category", "stat"
        table = table.assign_coords(category_coords(columns)).assign(
            probability=(dims, probability)
        )
    return table


def category_coords(columns: list[Column]) -> dict[str, Any]:
    """Label the categories of all the columns, as text so that netCDF can store them."""
    pairs = [(str(c.label), str(value)) for c in columns for value in c.categories or ()]
    return {
        "category": [f"{label} = {value}" for label, value in pairs],
        "column": ("category", [label for label, _ in pairs]),
        "value": ("category", [value for _, value in pairs]),
    }
