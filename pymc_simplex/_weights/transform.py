"""The PyMC transform that puts `SparseWeights` in its unconstrained coordinates."""

import importlib
from typing import Self

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.transforms import Transform
from pytensor.graph import Constant, Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.kernels.mixing_weights import WEIGHT_TOLERANCE
from pymc_simplex._ops.detach import is_draw
from pymc_simplex._ops.normalizer import broadcast_rows
from pymc_simplex._weights.call_stack import calling_model
from pymc_simplex._weights.fold import draw_coordinates
from pymc_simplex._weights.geometry import count_observations, geometry_for, present_value
from pymc_simplex._weights.unfold import Unfold


def is_on_simplex(weights: TensorVariable) -> TensorVariable:
    """Tell for each row whether it is nonnegative and sums to one, up to rounding."""
    return (weights >= 0).all(-1) & (abs(weights.sum(-1) - 1) <= WEIGHT_TOLERANCE)


class SparseWeightsTransform(Transform):
    """Maps K + 1 unconstrained coordinates onto the whole simplex, its faces included.

    The map is many to one, so `log_jac_det` also holds the density of what the weights leave open.
    That density is shaped to the data of whichever model asks for it. Copies of a model share their
    transforms, so this one has no state.
    """

    name = "sparse"
    ndim_supp = 1

    def __new__(cls) -> Self:
        # Any model with these weights, even an unpickled one, needs `pm.sample` to know our steps.
        importlib.import_module("pymc_simplex._sampler.choice")
        return super().__new__(cls)

    def _observations(self) -> TensorVariable:
        """Count the observations behind these weights, in the model that is being worked on."""
        model = calling_model(lambda model: self in model.rvs_to_transforms.values())
        if model is None:
            return pt.constant(0.0, dtype="float64")
        rv = next(rv for rv, transform in model.rvs_to_transforms.items() if transform is self)
        return count_observations(model, rv)

    def forward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        value = pt.as_tensor(value)
        geometry = np.array(geometry_for(present_value(self._observations())))
        # SMC takes transformed draws of the weights to be draws from the coordinates' prior.
        if is_draw(value):
            return draw_coordinates(value, inputs[-1], geometry).astype(value.dtype)
        value, log_prior = broadcast_rows(value, inputs[-1])
        count = (value > 0).sum(-1, keepdims=True)
        value = check_parameters(
            value,
            is_on_simplex(value),
            pt.take_along_axis(log_prior, count - 1, axis=-1) > -np.inf,
            msg="initial weights must sum to 1, and count must allow their number of nonzeros",
            can_be_replaced_by_ninf=False,
        )
        shape, rate, _ = geometry
        mass = value * ((shape + count) / rate)
        # Deep enough that the samplers' jitter leaves a zero weight at zero.
        z = pt.where(value > 0, pt.log1p(mass), -2)
        least = (log_prior > -np.inf).argmax(-1, keepdims=True)
        pivot = -pt.take_along_axis(pt.sort(-z), least, axis=-1)
        # nutpie refuses a start with a zero gradient, as the last coordinate has at zero.
        parts = [z + pt.log1mexp(-pivot), pt.full_like(pivot, 0.1)]
        return pt.concatenate(parts, -1).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        # The weights don't depend on the geometry, and PyMC's rewrites can't take in new data here.
        # The present one still lets this node merge with that of `log_jac_det`.
        observations = pt.constant(present_value(self._observations()), dtype="float64")
        return _unfold(value, inputs[-1], observations)[0].astype(value.dtype)

    def log_jac_det(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return _unfold(value, inputs[-1], self._observations())[1][..., 1].astype(value.dtype)


def _unfold(
    value: TensorVariable, log_prior: TensorVariable, observations: TensorVariable
) -> list[TensorVariable]:
    if isinstance(observations, Constant):
        geometry = pt.constant(geometry_for(present_value(observations)), dtype="float64")
    else:
        geometry = pt.stack(geometry_for(observations))
    rows = [pt.as_tensor(value), log_prior, geometry]
    return Unfold()(*(broadcast_rows(*rows) if max(row.ndim for row in rows) > 1 else rows))
