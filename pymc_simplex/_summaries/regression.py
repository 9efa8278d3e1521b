"""Who falls into which cluster: the multinomial logit of the cluster on covariates."""

import numbers
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_simplex._summaries.bootstrap import two_step_bootstrap
from pymc_simplex._summaries.columns import (
    DataColumn,
    one_for_each_unit,
    other_columns,
    read_survey_weight,
)
from pymc_simplex._summaries.fit import Level, as_index
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit
from pymc_simplex._summaries.results import result_tree
from pymc_simplex._summaries.two_step import ClusterLogit

_PRIOR_SD = 2.5  # of a cluster's log odds, for a category or for a standard deviation of a number
_MOST_COEFFICIENTS = 2_000


def cluster_regression(
    idata: xr.DataTree,
    covariates: Any,
    reference: int | str = 0,
    *,
    survey_weight: ArrayLike | None = None,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataTree:
    r"""Regress the cluster on covariates, allowing for the doubt about each row's cluster.

    .. math:: \log \frac{P(\text{cluster } k \mid x)}{P(\text{reference} \mid x)} = a_k + b_k' x

    This is the two-step estimator of Bakk and Kuha (2018), so the covariates can't move the
    clusters. It assumes that, within a cluster, they are unrelated to the fitted columns. The
    draws include the uncertainty of the clusters, and a weak prior keeps the slopes finite.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.
    covariates : DataFrame, Series or array_like
        Numbers and categories, matched to the fitted rows or groups by their index, or an array by
        order. Each category is compared with its column's first. Rows with a gap are left
        out, with a warning.
    reference : int or str
        The number or name of the cluster that the others are compared with. Its slopes are zero.
    survey_weight : array_like, optional
        As in `cluster_table`.

    Returns
    -------
    DataTree
        Its posterior has `slope`, ``(chain, draw, cluster, covariate)``, in the covariates' own
        units, and `intercept`. The exponential of a slope is an odds ratio. The attribute `used`
        is the number of rows or groups without a gap.

    Examples
    --------
    >>> import arviz as az, numpy as np, pymc as pm, pymc_simplex as ps
    >>> idata = az.from_dict({"posterior": {"mu": np.tile([-9.0, 9.0], (1, 4, 1))}})
    >>> home = np.repeat(["own", "rent", "own", "rent"], [200, 100, 50, 150])
    >>> with pm.Model():
    ...     components = pm.Normal.dist(pm.Normal("mu", shape=2))
    ...     _ = ps.SparseMixture("y", [0.5, 0.5], components, observed=[-9.0] * 300 + [9.0] * 200)
    ...     result = ps.cluster_regression(idata, {"home": home})
    >>> np.exp(ps.summary_table(result.posterior["slope"])["mean"]).round().to_dict()
    {(0, 'home = rent'): 1.0, (1, 'home = rent'): 6.0}
    """
    fit = read_fit(idata, model, var_name, level)
    columns, fitted = other_columns(fit, covariates, "covariates")
    if fitted:
        raise ValueError(
            f"the clusters were fitted to {fitted}, which therefore can't explain them; leave "
            "those out of the covariates or of the fit, or rename them if they are other columns"
        )
    if not columns:
        raise ValueError("covariates must have at least one column")
    weights, labelling = read_survey_weight(fit, survey_weight), Labelling(fit, count)
    place = _place_of(reference, labelling.names)
    cells = np.column_stack([_unit_cells(column, len(fit.rows)) for column in columns])
    known = (fit.rows.frequencies > 0) & (True if weights is None else weights > 0)
    if (gaps := np.isnan(cells) & known[:, None]).any():
        labels = [
            x.label for x, has_gaps in zip(columns, gaps.any(axis=0), strict=True) if has_gaps
        ]
        problem = f"{gaps.any(axis=1).sum()} of {known.sum()} {fit.unit}s have a gap in {labels}"
        known &= ~gaps.any(axis=1)
        if not known.any():
            raise ValueError(f"{problem}, so none is left for the regression")
        warnings.warn(f"{problem}, and are left out of the regression.", stacklevel=2)

    labels, design, scales = _design(columns, cells[known])
    centres, predictors = design.mean(axis=0), np.zeros((len(known), len(labels)))
    predictors[known] = (design - centres) / scales
    _check_identified(labels, predictors, labelling.count)
    bootstrap = two_step_bootstrap(fit, labelling, weights)
    logit = ClusterLogit(bootstrap, predictors, np.full(len(labels), _PRIOR_SD), known)
    draws = np.concatenate([logit.draw(batch) for batch in bootstrap])
    draws += bootstrap.pooled(logit.estimates) - draws.mean(axis=0)
    draws -= draws[:, [place]]
    slopes = draws[..., 1:] / scales
    variables = {
        "intercept": ((), draws[..., 0] - slopes @ centres),
        "slope": (("covariate",), slopes),
    }
    attrs = {"reference": labelling.names.tolist()[place], "used": int(known.sum())}
    return result_tree(fit, labelling, variables, {"covariate": as_index(labels)}, **attrs)


def _place_of(reference: Any, names: pd.Index) -> int:
    if len(names) == 1:
        raise ValueError("the fit has one cluster, so there is nothing for covariates to explain")
    if isinstance(reference, numbers.Integral) and 0 <= int(reference) < len(names):
        if str(reference) in names.delete(int(reference)).tolist():
            raise ValueError(
                f"reference={reference} is one cluster's number and another's name; give a name, "
                f"one of {names.tolist()}"
            )
        return int(reference)
    if reference not in names.tolist():
        raise ValueError(f"reference must be one of {names.tolist()}, got {reference!r}")
    return names.tolist().index(reference)


def _unit_cells(column: DataColumn, size: int) -> np.ndarray:
    return one_for_each_unit(*column.known(), size, f"the covariate {column.label!r}")


def _design(
    columns: list[DataColumn], cells: np.ndarray
) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """Give the label, the values and the scale of each number, and of each category but one."""
    terms = []
    for column, values in zip(columns, cells.T, strict=True):
        if (extent := np.ptp(values)) == 0:
            raise ValueError(f"the covariate {column.label!r} has one value, so it has no slope")
        if column.categories is None:
            # Two numbers have the scale of two categories.
            spread = (values / extent).std() if len(np.unique(values)) > 2 else 1
            terms.append((column.label, values, spread * extent))
        else:
            for code in np.unique(values)[1:].astype(int):
                terms.append((f"{column.label} = {column.categories[code]}", values == code, 1.0))
    labels, design, scales = zip(*terms, strict=True)
    return list(labels), np.column_stack(design), np.array(scales)


def _check_identified(labels: list[Any], predictors: np.ndarray, count: int) -> None:
    """Refuse slopes that only the prior would decide."""
    if count * len(labels) > _MOST_COEFFICIENTS:
        raise ValueError(
            f"{len(labels)} numbers and categories for {count} clusters make more than "
            f"{_MOST_COEFFICIENTS:,} slopes; use fewer covariates, or merge categories"
        )
    left = np.zeros(len(labels))  # of each predictor, once those before it are taken out
    left[: len(predictors)] = abs(np.linalg.qr(predictors, mode="r").diagonal())
    if (is_implied := left < 1e-6 * np.linalg.norm(predictors, axis=0)).any():
        raise ValueError(
            f"the covariate {labels[is_implied.argmax()]!r} follows from those before it; leave "
            "it out, and give categories as one column instead of a full set of dummies"
        )
