"""The weights of every draw, in the order of the clusters."""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from pymc_simplex._summaries.fit import Fit, Level
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit


def cluster_weights(
    idata: xr.DataTree,
    *,
    count: int | None = None,
    level: Level | None = None,
    model: pm.Model | None = None,
    var_name: str | None = None,
) -> xr.DataArray:
    """Put the weights of every draw, whatever its count, in the order of the clusters.

    Parameters
    ----------
    idata, count, level, model, var_name
        As in `membership`.

    Returns
    -------
    DataArray
        Dims ``(chain, draw, cluster)``, with a column for each of the model's components. Those
        from the attribute `count` on hold the weight of spare components, heaviest first. Weights
        that differ between rows are averaged over the fitted rows.
    """
    fit = read_fit(idata, model, var_name, level)
    labelling = Labelling(fit, count)
    weights = ordered_weights(fit, labelling)
    spare = pd.RangeIndex(labelling.count, weights.shape[1]).astype(labelling.names.dtype)
    return xr.DataArray(
        weights.reshape(*fit.shape, -1),
        {"chain": fit.chains, "draw": fit.draws, "cluster": labelling.names.append(spare)},
        name="weight",
        attrs={"count": labelling.count},
    )


def ordered_weights(fit: Fit, labelling: Labelling) -> np.ndarray:
    """Compute the (draws, components) values of `cluster_weights`."""
    components = labelling.components(np.arange(fit.size))
    weights = np.zeros_like(fit.mixture.weights)
    weights[:, : components.shape[1]] = np.where(
        components >= 0, np.take_along_axis(fit.mixture.weights, components, axis=1), 0.0
    )
    return weights
