"""The estimator's model."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_simplex._families.gaussian import GaussianComponents
from pymc_simplex._mixture import SparseMixture
from pymc_simplex._summaries.saved_fit import GAUSSIAN_MARK
from pymc_simplex._weights import SparseWeights, log_count_prior


def standard_model(
    data: np.ndarray | pd.DataFrame, cap: int, count: Any, covariance_type: str
) -> pm.Model:
    """Build a mixture of `GaussianComponents` with `SparseWeights`, apart from any open model."""
    with pm.Model(coords={"component": range(cap)}, model=None) as model:
        w = SparseWeights("w", count=count, shape=cap, dims="component")
        dims = "component", "feature"
        components = GaussianComponents("c", data, dims=dims, covariance_type=covariance_type)
        SparseMixture("y", w, components, observed=np.asarray(data))
    return model


def describe_model(
    idata: xr.DataTree, model: pm.Model, frame: pd.DataFrame, covariance_type: str
) -> None:
    """Record in the tree what the summaries need."""
    prior = np.exp(log_count_prior(model["w"]).eval(mode="FAST_COMPILE"))
    coords = {"row": frame.index.to_numpy(), "feature": idata.posterior["feature"].values}
    idata["observed_data"] = xr.Dataset({"y": xr.DataArray(frame.to_numpy(copy=True), coords)})
    idata["constant_data"] = xr.Dataset(
        {"count_prior": ("count", prior)}, {"count": np.arange(1, len(prior) + 1)}
    )
    idata.posterior.attrs[GAUSSIAN_MARK] = covariance_type
