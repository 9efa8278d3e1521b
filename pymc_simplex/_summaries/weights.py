"""The weights of every draw, in the order of the clusters."""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from pymc_simplex._summaries.bootstrap import Bootstrap, random_draws
from pymc_simplex._summaries.columns import read_survey_weight
from pymc_simplex._summaries.fit import Fit, Level
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.reading import read_fit


def cluster_weights(
    idata: xr.DataTree,
    *,
    survey_weight: ArrayLike | None = None,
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
    survey_weight : array_like, optional
        As in `cluster_table`.

    Returns
    -------
    DataArray
        Dims ``(chain, draw, cluster)``, with a column for each of the model's components. Those
        from the attribute `count` on hold the weight of spare components, heaviest first. Weights
        that differ between rows are averaged over the fitted rows.
    """
    fit = read_fit(idata, model, var_name, level)
    labelling = Labelling(fit, count)
    weights = ordered_weights(fit, labelling, survey_weight)
    spare = pd.RangeIndex(labelling.count, weights.shape[1]).astype(labelling.names.dtype)
    return xr.DataArray(
        weights.reshape(*fit.shape, -1),
        {"chain": fit.chains, "draw": fit.draws, "cluster": labelling.names.append(spare)},
        name="weight",
        attrs={"count": labelling.count},
    )


def ordered_weights(
    fit: Fit, labelling: Labelling, survey_weight: ArrayLike | None = None
) -> np.ndarray:
    """Compute the (draws, components) values of `cluster_weights`."""
    draws, weights = np.arange(fit.size), np.zeros_like(fit.mixture.weights)
    components = labelling.components(draws)
    weights[:, : components.shape[1]] = population_weights(
        fit, draws, components, read_survey_weight(fit, survey_weight)
    )
    return weights


def share_draws(
    fit: Fit, labelling: Labelling, survey_weight: ArrayLike | None = None
) -> np.ndarray:
    """Give (draws, clusters) shares of the population, in draws that have the clusters' count."""
    weights = read_survey_weight(fit, survey_weight)
    if weights is None:
        draws, components = labelling.draws, labelling.clusters
    else:
        draws, components = random_draws(fit, labelling)
    return population_weights(fit, draws, components, weights)[:, : labelling.count]


def population_weights(
    fit: Fit, draws: np.ndarray, components: np.ndarray, survey_weight: np.ndarray | None
) -> np.ndarray:
    """Give the weights of each draw's `components`: as sampled, or else by the survey weights."""
    if survey_weight is None:
        return np.where(components >= 0, fit.mixture.weights[draws[:, None], components], 0.0)
    bootstrap = Bootstrap(fit, draws, components, components.shape[1], survey_weight)
    totals = np.concatenate([bootstrap.assign(batch).sum(axis=2) for batch in bootstrap])
    totals[components < 0] = 0
    return totals / totals.sum(axis=1, keepdims=True)
