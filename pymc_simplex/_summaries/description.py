"""What each cluster is like."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_simplex._summaries.bootstrap import random_draws, two_step_bootstrap
from pymc_simplex._summaries.columns import DataColumn, read_columns, read_survey_weight
from pymc_simplex._summaries.fit import Fit, Level, as_index
from pymc_simplex._summaries.intervals import STATS, check_prob, describe
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.profiles import (
    describe_parameters,
    outcome_profiles,
    row_covariances,
    row_profiles,
)
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.weights import share_draws


def cluster_table(
    idata: xr.DataTree,
    *,
    extra: Any = None,
    survey_weight: ArrayLike | None = None,
    prob: float = 0.89,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.Dataset:
    """Describe each cluster's weight and size, and each column in it, with credible intervals.

    For Gaussian components, location and spread are their means and standard deviations, without
    any known errors of the rows and before any censoring. For other families, for regressions and
    under survey weights, they are those of the rows in the cluster, with intervals from the
    Bayesian bootstrap; `relabel` gives a family's own parameters.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    extra : DataFrame, optional
        Columns that were not fitted, to describe as `cluster_outcomes` does. They may be of any
        type, and are matched to the fitted rows or groups by their index, or an array by order.
    survey_weight : array_like, optional
        A weight for each fitted row or group, so that the result describes the population. By
        default, the survey weights that an estimator was given.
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
    weights = read_survey_weight(fit, survey_weight)
    sizes = fit.mixture.sizes(fit.rows, *random_draws(fit, labelling), np.random.default_rng(0))
    totals = {
        name: (("cluster", "stat"), describe(draws[:, : labelling.count], prob))
        for name, draws in {"weight": share_draws(fit, labelling, weights), "size": sizes}.items()
    }
    table = describe_clusters(fit, labelling, columns, prob, weights).assign(totals)
    return table[[*totals, *table.drop_vars(totals).data_vars]]


def describe_clusters(
    fit: Fit,
    labelling: Labelling,
    columns: list[DataColumn],
    prob: float,
    survey_weight: np.ndarray | None = None,
) -> xr.Dataset:
    """Compute the part of `cluster_table` that is about `columns`."""
    count, weights = labelling.count, read_survey_weight(fit, survey_weight)
    numeric = [column for column in columns if column.categories is None]
    fitted = [column for column in columns if column.feature is not None]
    others = [column for column in columns if column.feature is None]
    # Which of the numeric columns, and which of all the categories, were fitted.
    own = np.array([column.feature is not None for column in numeric], bool)
    own_categories = np.array(
        [column.feature is not None for column in columns for _ in column.categories or ()], bool
    )
    location, spread = np.empty((2, count, len(numeric), len(STATS)))
    probability = np.empty((count, len(own_categories), len(STATS)))
    covariance = np.zeros((count, len(numeric), len(numeric)))

    # The parameters are those of the sample, so they can't describe a population.
    positions = [column.feature for column in numeric if column.feature is not None]
    parameters = describe_parameters(fit, labelling, positions, prob) if weights is None else None
    if numeric and (parameters is None or others):
        covariance = row_covariances(fit, labelling, numeric, weights)
    if parameters is None:
        profiles = row_profiles(fit, fitted, *random_draws(fit, labelling), count, weights)
        described = (describe(draws, prob) for draws in profiles)
        location[:, own], spread[:, own], probability[:, own_categories] = described
    else:
        location[:, own], spread[:, own], covariance[np.ix_(range(count), own, own)] = parameters
    if others:
        bootstrap = two_step_bootstrap(fit, labelling, weights)
        described = (describe(draws, prob) for draws in outcome_profiles(bootstrap, others))
        location[:, ~own], spread[:, ~own], probability[:, ~own_categories] = described
        uncorrected = np.sqrt(np.linalg.diagonal(covariance).clip(1e-300))
        factors = np.where(own, 1, spread[..., 0] / uncorrected)
        covariance *= factors[:, None] * factors[..., None]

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
    if probability.size:
        dims = "cluster", "category", "stat"
        table = table.assign_coords(category_coords(columns)).assign(
            probability=(dims, probability)
        )
    return table


def category_coords(columns: list[DataColumn]) -> dict[str, Any]:
    """Label the categories of all the columns, as text so that netCDF can store them."""
    pairs = [(str(c.label), str(value)) for c in columns for value in c.categories or ()]
    return {
        "category": [f"{label} = {value}" for label, value in pairs],
        "column": ("category", [label for label, _ in pairs]),
        "value": ("category", [value for _, value in pairs]),
    }
