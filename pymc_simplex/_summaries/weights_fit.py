"""`SparseWeights` alone, as in a regression or a synthetic control, where there are no clusters."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture import mixture_parts
from pymc_simplex._summaries.fit import Posterior, flat, read_posterior
from pymc_simplex._tables.coordinates import stored_index
from pymc_simplex._weights import is_sparse_weights, log_count_prior

_PRIOR_DRAWS, _PER_ROW_PRIOR_DRAWS = 4_000, 400


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightsFit(Posterior):
    """The draws of one `SparseWeights` variable.

    Attributes
    ----------
    weights : ndarray
        (draws, components), averaged over any other axes.
    labels : Index
        The coordinates of the components.
    labels_switch : bool
        Whether the weights are a mixture's, whose components trade places.
    """

    weights: np.ndarray
    labels: pd.Index
    labels_switch: bool


def weights_fit(idata: xr.DataTree, model: pm.Model, rv: TensorVariable) -> WeightsFit:
    posterior = read_posterior(idata)
    if rv.name not in posterior:
        raise ValueError(
            f"the posterior lacks {[rv.name]}; is it the result of sampling this model?"
        )
    draws, array = flat(posterior, rv.name), posterior[rv.name]
    mixtures = (mixture_parts(x) for x in ancestors(model.basic_RVs) if x.owner)
    count_prior = cache(lambda: count_prior_of(rv, model, draws.shape[-1]))
    return WeightsFit(
        posterior=posterior,
        count_prior=count_prior,
        count_is_fixed=lambda: count_prior()[-1] == 1,
        weights=draws.reshape(len(draws), -1, draws.shape[-1]).mean(axis=1),
        labels=stored_index(array, array.dims[-1]),
        labels_switch=rv in ancestors([parts.weights for parts in mixtures if parts]),
    )


def count_prior_of(weights: TensorVariable, model: pm.Model, cap: int) -> np.ndarray:
    """Return the prior on the number of components that are on in any row of `weights`."""
    is_one_vector = all(weights.type.broadcastable[:-1])
    if is_sparse_weights(weights) and is_one_vector:
        probabilities = pm.math.exp(log_count_prior(weights))
    else:
        on = (weights > 0).any(axis=tuple(range(weights.ndim - 1)))
        probabilities = pm.math.eq(on.sum(), np.arange(1, cap + 1))
    is_random = not set(ancestors([probabilities])).isdisjoint(model.basic_RVs)
    wanted = _PRIOR_DRAWS if is_one_vector else _PER_ROW_PRIOR_DRAWS
    try:
        draws = pm.draw(probabilities, wanted if is_random else 1, 0, mode="FAST_COMPILE")
    except NotImplementedError:  # An improper prior, such as `pm.Flat`, can't be drawn from.
        return np.full(cap, np.nan)
    return draws.reshape(-1, cap).mean(axis=0)
