"""The tree of an estimator, which holds all that the summaries need, without any model."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_simplex._families.table.columns import Columns
from pymc_simplex._summaries.fit import Fit, flat, read_group, read_posterior
from pymc_simplex._summaries.mixture import GaussianDraws, MixtureDraws
from pymc_simplex._summaries.table_draws import TableDraws
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.coordinates import stored_index
from pymc_simplex._tables.numbers import read_numbers

# Attributes of the posterior. Each of the first two marks a tree as one estimator's.
GAUSSIAN_MARK = "sparse_gaussian_mixture_covariance_type"
TABLE_MARK = "bayesian_clustering_columns"
CLUSTER_NAMES = "cluster_names"


def is_saved_fit(idata: xr.DataTree) -> bool:
    """Tell whether an estimator has marked the tree as its own."""
    return not idata.posterior.attrs.keys().isdisjoint([GAUSSIAN_MARK, TABLE_MARK])


def saved_fit(idata: xr.DataTree) -> Fit:
    """Read the `idata_` of a `BayesianClustering` or a `SparseGaussianMixture`."""
    posterior, constants = read_posterior(idata), read_group(idata, "constant_data")
    observed = idata.observed_data["y"]
    weights = {name: x.values.astype(float) for name, x in constants.items() if "row" in x.dims}
    rows = DataRows(
        observed.values.astype(float, copy=False),
        sample_weight=weights.get("sample_weight"),
        survey_weight=weights.get("survey_weight"),
    )
    index, features = (stored_index(observed, dim) for dim in observed.dims)
    values = {name: flat(posterior, name) for name in map(str, posterior.data_vars)}
    columns = gaussians = None
    components: MixtureDraws
    if TABLE_MARK in posterior.attrs:
        columns = Columns.from_json(posterior.attrs[TABLE_MARK])
        components = TableDraws(values["w"], columns, values, "c")
    else:
        components = gaussians = _gaussian_draws(values, posterior.attrs[GAUSSIAN_MARK])
    labels = columns.labels if columns else features.tolist()

    def new_rows(data: Any) -> tuple[DataRows, pd.Index]:
        if data is None:
            return rows, index
        if columns:
            table, its_index = encode_table(columns, data)
            return DataRows(table), its_index
        numbers = read_numbers(match_columns(data, labels))
        table = numbers.values
        if "outlier" in constants:  # The values that the fit took for missing stay so.
            pairs = zip(table.T, constants["outlier"].values.T, strict=True)
            table = np.where(np.transpose([np.isin(*pair) for pair in pairs]), np.nan, table)
        return DataRows(table), numbers.index

    return Fit(
        posterior=posterior,
        count_prior=constants["count_prior"].values.copy,
        count_is_fixed=lambda: bool(constants["count_prior"][-1] == 1),
        longer_advice="Raise max_rounds to sample for longer.",
        cap_advice="Raise n_components.",
        components=components,
        rows=rows,
        new_rows=new_rows,
        index=index,
        row_index=index,
        features=labels,
        table_columns=columns,
        gaussians=lambda: gaussians,
        level="cluster" if columns else "component",
        cluster_names=tuple(json.loads(posterior.attrs.get(CLUSTER_NAMES, "[]"))),
    )


def encode_table(columns: Columns, data: Any) -> tuple[np.ndarray, pd.Index]:
    """Return a new table's cells as numbers, and its index."""
    frame = match_columns(data, columns.labels if columns.has_names else range(len(columns.all)))
    return columns.encode(frame), frame.cells.index


def _gaussian_draws(values: dict[str, np.ndarray], covariance_type: str) -> GaussianDraws:
    covariances = values["c_covariance"]
    if covariance_type == "tied":
        covariances = covariances[:, None]
    # Spherical covariances, and all those of a vector of data, have no axis of features.
    return GaussianDraws(values["w"], *np.atleast_3d(values["c_mean"], covariances))
