"""How a step method reads and writes the weights in a sampler's point."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_simplex._weights.distribution import log_count_prior
from pymc_simplex._weights.kernels.fold import fold, variate_shapes
from pymc_simplex._weights.kernels.unfold import unfold
from pymc_simplex._weights.transform import SparseWeightsTransform

type Point = Mapping[str, np.ndarray]


class WeightsAccess:
    """Converts between one vector of `SparseWeights` and its entry, `name`, in a point."""

    def __init__(self, model: pm.Model, rv: TensorVariable) -> None:
        transform = model.rvs_to_transforms[rv]
        if not isinstance(transform, SparseWeightsTransform) or rv.ndim != 1:
            raise ValueError(
                f"{rv.name} must be one vector of SparseWeights with its default transform"
            )
        self.name: str = model.rvs_to_values[rv].name
        self._geometry = transform.geometry
        [log_prior] = model.replace_rvs_by_values([log_count_prior(rv)])
        self._fixed_prior: np.ndarray | None = None
        if isinstance(log_prior, Constant):
            self._fixed_prior = np.array(log_prior.data)
        else:
            self._prior_at = model.compile_fn(
                log_prior, inputs=model.value_vars, on_unused_input="ignore"
            )

    def log_prior(self, point: Point) -> np.ndarray:
        """Return log P(count = 1..K) given the rest of the point."""
        return self._prior_at(point) if self._fixed_prior is None else self._fixed_prior

    def read(self, point: Point) -> np.ndarray:
        """Return the weights."""
        return unfold(point[self.name], self.log_prior(point), self._geometry)[0]

    def coordinates(
        self, weights: np.ndarray, point: Point, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw a value for `point[name]` from its exact distribution given the weights.

        The last coordinate is independent of everything else, and is kept.
        """
        size, u = len(weights), point[self.name].copy()
        variates = rng.standard_gamma(variate_shapes(size, self._geometry))
        u[:size] = fold(weights, self.log_prior(point), self._geometry, variates)
        return u
