"""The estimator's model, which a saved tree describes well enough to build again."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_simplex._families.gaussian import GaussianComponents
from pymc_simplex._mixture import SparseMixture
from pymc_simplex._weights import SparseWeights, log_count_prior

_MARK = "sparse_gaussian_mixture_covariance_type"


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
    """Record in the tree what `described_model` needs."""
    prior = np.exp(log_count_prior(model["w"]).eval(mode="FAST_COMPILE"))
    coords = {"row": frame.index.to_numpy(), "feature": idata.posterior["feature"].values}
    idata["observed_data"] = xr.Dataset({"y": xr.DataArray(frame.to_numpy(copy=True), coords)})
    idata["constant_data"] = xr.Dataset(
        {"count_prior": ("count", prior)}, {"count": np.arange(1, len(prior) + 1)}
    )
    idata.posterior.attrs[_MARK] = covariance_type


def described_model(idata: xr.DataTree) -> pm.Model | None:
    """Build the model of a tree that `describe_model` has marked."""
    if _MARK not in idata.posterior.attrs:
        return None
    prior, data = idata.constant_data["count_prior"].values, idata.observed_data["y"].values
    return _rebuilt(
        data.astype(float).tobytes(), len(data), tuple(prior), idata.posterior.attrs[_MARK]
    )


# Building a model takes longer than most summaries do, and a new one would be compiled anew.
@lru_cache(maxsize=4)
def _rebuilt(cells: bytes, rows: int, prior: tuple[float], covariance_type: str) -> pm.Model:
    data = np.frombuffer(cells).reshape(rows, -1)
    return standard_model(data, len(prior), np.array(prior), covariance_type)
