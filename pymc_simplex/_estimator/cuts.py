"""Cuts through a table's groups, for a user who asks for more clusters than it has."""

from dataclasses import replace

import numpy as np
import xarray as xr
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler

from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.grouping.cut import Trees
from pymc_simplex._summaries.labelling import Labelling
from pymc_simplex._summaries.tiles import DataRows

_APART = 1e3  # a distance between clusters that dwarfs all those within them


def cut_up(fit: Fit, count: int, values: np.ndarray) -> np.ndarray:
    """Label rows by the clusters of the default rule, split by k-means until there are `count`."""
    found = Trees(fit.components, fit.rows, fit.shape[0], (1, count)).cut().cluster_of
    fit = replace(fit, posterior=fit.posterior.assign(cluster_of=as_draws(found, fit)))
    labels, _ = Labelling(fit).labels(DataRows(values))
    numbers, indicators, _ = fit.components.coordinates(values)
    if numbers.size:
        numbers = StandardScaler().fit(numbers[labels >= 0]).transform(numbers)
    clusters = labels[:, None] == np.arange(labels.max() + 1)
    points = np.nan_to_num(np.hstack([numbers, np.sqrt(2) * indicators, _APART * clusters]))
    if len(np.unique(points[labels >= 0], axis=0)) < count:
        raise ValueError(f"the table has too few distinct rows for {count} clusters")
    return KMeans(count, n_init=10, random_state=0).fit(points[labels >= 0]).predict(points)


def as_draws(cluster_of: np.ndarray, fit: Fit) -> xr.Variable:
    """Shape the clusters of the components as a variable of the posterior."""
    weights = fit.posterior["w"]
    return xr.Variable(weights.dims, cluster_of.reshape(weights.shape).astype("int16"))
