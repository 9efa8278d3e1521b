"""`SparseWeights` alone, as in a regression or a synthetic control, where there are no clusters."""

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture import mixture_parts
from pymc_simplex._summaries.fit import Posterior
from pymc_simplex._tables.coordinates import stored_index
from pymc_simplex._weights import is_sparse_weights, log_count_prior

_PRIOR_DRAWS, _PER_ROW_PRIOR_DRAWS = 4_000, 400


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

    def __init__(self, idata: xr.DataTree, model: pm.Model, rv: TensorVariable) -> None:
        super().__init__(idata)
        if rv.name not in self.posterior:
            raise ValueError(
                f"the posterior lacks {[rv.name]}; is it the result of sampling this model?"
            )
        self._model, self._rv = model, rv
        draws, array = self.flat(rv.name), self.posterior[rv.name]
        self.weights = draws.reshape(self.size, -1, draws.shape[-1]).mean(axis=1)
        self.labels = stored_index(array, array.dims[-1])
        mixtures = (mixture_parts(x) for x in ancestors(model.basic_RVs) if x.owner)
        self.labels_switch = rv in ancestors([parts.weights for parts in mixtures if parts])

    def count_prior(self) -> np.ndarray:
        return count_prior_of(self._rv, self._model, len(self.labels))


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
