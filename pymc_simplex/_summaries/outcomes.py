"""How the clusters fare in columns that were not fitted."""

from typing import Any

import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_simplex._summaries.bootstrap import two_step_bootstrap
from pymc_simplex._summaries.columns import other_columns, read_survey_weight
from pymc_simplex._summaries.description import category_coords
from pymc_simplex._summaries.fit import Level, as_index
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.profiles import outcome_profiles
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.results import result_tree


def cluster_outcomes(
    idata: xr.DataTree,
    outcomes: Any,
    *,
    survey_weight: ArrayLike | None = None,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataTree:
    """Draw each cluster's mean, or its probabilities, in columns that were not fitted.

    Averaging an outcome by the rows' labels or probabilities shrinks the differences between
    clusters. This corrects for that by the two-step estimator of Bakk and Kuha (2018), without
    assuming any distribution for the outcome. It does assume that, within a cluster, the outcome
    is unrelated to the fitted columns. The draws include the uncertainty of the clusters.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    outcomes : DataFrame, Series or array_like
        Numbers or categories, matched to the fitted rows or groups by their index, or an array by
        order. Each column uses the rows that have it, and fitted columns are skipped.
    survey_weight : array_like, optional
        As in `cluster_table`.

    Returns
    -------
    DataTree
        Its posterior has `mean` and `sd`, ``(chain, draw, cluster, outcome)``, for the numeric
        columns, and `probability`, ``(chain, draw, cluster, category)``, for the others.
        `summary_table` turns it, or a contrast between clusters, into a pandas table.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.tile([-9.0, 9.0], (1, 4, 1))}})
    >>> with pm.Model():
    ...     components = pm.Normal.dist(pm.Normal("mu", shape=2))
    ...     _ = ps.SparseMixture("y", [0.5, 0.5], components, observed=[-9.0] * 30 + [9.0] * 20)
    ...     result = ps.cluster_outcomes(idata, {"pay": np.arange(50)})
    >>> ps.summary_table(result.posterior["mean"])["mean"].round(1).tolist()
    [14.5, 39.5]
    """
    fit = read_fit(idata, model, var_name, level)
    columns, fitted = other_columns(fit, outcomes, "outcomes")
    if not columns:
        raise ValueError(
            f"outcomes has no column but {fitted}, which the clusters were fitted to; "
            "cluster_table describes those, and any other column needs a name of its own"
        )
    if empty := [column.label for column in columns if len(column.known()[0]) == 0]:
        raise ValueError(f"the outcomes {empty} are missing in every fitted {fit.unit}")
    weights, labelling = read_survey_weight(fit, survey_weight), Labelling(fit, count)
    bootstrap = two_step_bootstrap(fit, labelling, weights)
    profiles = outcome_profiles(bootstrap, columns)
    variables = {
        "mean": (("outcome",), profiles.means),
        "sd": (("outcome",), profiles.spreads),
        "probability": (("category",), profiles.probabilities),
    }
    numeric = as_index([column.label for column in columns if column.categories is None])
    coords = {"outcome": numeric, "category": category_coords(columns)["category"]}
    return result_tree(fit, labelling, variables, coords)
