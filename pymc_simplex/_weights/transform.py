"""The PyMC transform that puts `SparseWeights` in its unconstrained coordinates."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.transforms import Transform
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.kernels.mixing_weights import WEIGHT_TOLERANCE
from pymc_simplex._ops.detach import is_draw
from pymc_simplex._ops.normalizer import broadcast_rows
from pymc_simplex._weights.fold import draw_coordinates
from pymc_simplex._weights.unfold import Unfold


def is_on_simplex(weights: TensorVariable) -> TensorVariable:
    """Tell for each row whether it is nonnegative and sums to one, up to rounding."""
    return (weights >= 0).all(-1) & (abs(weights.sum(-1) - 1) <= WEIGHT_TOLERANCE)


def _shape(variable: TensorVariable) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return variable.type.shape
    return tuple(variable.shape.eval(mode="FAST_COMPILE"))


def _observations_in(model: pm.Model, term: TensorVariable, sources: set[Variable]) -> float:
    """Count the observations behind a random variable or potential that is made from `sources`."""
    if term in model.potentials:
        arrays = [a for a in sources if isinstance(a, Constant | SharedVariable)]
        return max((max(_shape(a), default=1) for a in arrays if hasattr(a, "ndim")), default=1)
    observed = term in model.observed_RVs
    value = model.rvs_to_values[term] if observed else term
    if observed and isinstance(term.owner.op, pm.Multinomial | pm.DirichletMultinomial):
        return float(value.sum().eval(mode="FAST_COMPILE"))
    return math.prod(_shape(value)[: value.ndim - (getattr(term.owner.op, "ndim_supp", 0) or 0)])


class SparseWeightsTransform(Transform):
    """Maps K + 1 unconstrained coordinates onto the whole simplex, its faces included.

    The map is many to one, so `log_jac_det` also holds the density of what the weights leave open.
    That density is shaped to the amount of data, which is read from the model each time a log
    probability is built. Any amount gives the weights the same distribution.
    """

    name = "sparse"
    ndim_supp = 1

    def __init__(self, model: pm.Model | None) -> None:
        self.model = model
        self._fixed_geometry: np.ndarray | None = None

    def observations(self) -> float:
        """Count the observations that bear on each vector of weights."""
        if self.model is None:
            return 0.0
        model, total = self.model, 0.0
        weights = [rv for rv, transform in model.rvs_to_transforms.items() if transform is self]
        for term in model.basic_RVs + model.potentials:
            parents = term.owner.inputs if term.owner else []
            sources = set(ancestors(parents, blockers=model.basic_RVs))
            for rv in sources.intersection(weights):
                total += _observations_in(model, term, sources) / math.prod(_shape(rv)[:-1])
        return total

    def geometry(self) -> np.ndarray:
        """Return the shape and rate of the total mass, and the height of the ripples.

        The constants were chosen by the ESS of the count, on Gaussian mixtures of up to 5,000 rows.
        """
        if self._fixed_geometry is not None:
            return self._fixed_geometry
        n = self.observations()
        # A component starts to matter at a weight of 1 / n, which lies about total / n above zero:
        # close enough to be crossed often, and not so close as to make a cliff.
        total = 0.7 + n / (80 + math.sqrt(n))
        # A loose total frees the large weights to trade places, but varies that distance too.
        shape = 1 + n / (10 + (n / 70) ** 1.5)
        # While a component is off, nothing warns NUTS that its parameters will tighten when it
        # comes on. Ripples make it take the short steps that it will then need.
        ripple = 0.03 * n / (n + 100)
        return np.array([shape, shape / total, ripple])

    def fix_geometry(self) -> np.ndarray:
        """Return the geometry, and keep it from now on, whatever `pm.set_data` does.

        A chain is wrong unless all its steps use one geometry, and compiled steps can't follow it.
        """
        self._fixed_geometry = self.geometry()
        return self._fixed_geometry

    def forward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        value = pt.as_tensor(value)
        # SMC takes transformed draws of the weights to be draws from the coordinates' prior.
        if is_draw(value):
            return draw_coordinates(value, inputs[-1], self.geometry()).astype(value.dtype)
        value, log_prior = broadcast_rows(value, inputs[-1])
        count = (value > 0).sum(-1, keepdims=True)
        value = check_parameters(
            value,
            is_on_simplex(value),
            pt.take_along_axis(log_prior, count - 1, axis=-1) > -np.inf,
            msg="initial weights must sum to 1, and count must allow their number of nonzeros",
            can_be_replaced_by_ninf=False,
        )
        shape, rate, _ = self.geometry()
        mass = value * ((shape + count) / rate)
        # Deep enough that the samplers' jitter leaves a zero weight at zero.
        z = pt.where(value > 0, pt.log1p(mass), -2)
        least = (log_prior > -np.inf).argmax(-1, keepdims=True)
        pivot = -pt.take_along_axis(pt.sort(-z), least, axis=-1)
        # nutpie refuses a start with a zero gradient, as the last coordinate has at zero.
        parts = [z + pt.log1mexp(-pivot), pt.full_like(pivot, 0.1)]
        return pt.concatenate(parts, -1).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._unfold(value, inputs[-1])[0].astype(value.dtype)

    def log_jac_det(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._unfold(value, inputs[-1])[1][..., 1].astype(value.dtype)

    def _unfold(self, value: TensorVariable, log_prior: TensorVariable) -> list[TensorVariable]:
        rows = [pt.as_tensor(value), log_prior, pt.constant(self.geometry())]
        return Unfold()(*(broadcast_rows(*rows) if max(row.ndim for row in rows) > 1 else rows))
