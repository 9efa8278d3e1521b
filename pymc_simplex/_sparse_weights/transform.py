"""The PyMC transform that puts `SparseWeights` in its unconstrained coordinates."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._kernels.weight_coordinates import CURVATURE, total_mass_prior
from pymc_simplex._normalizer import broadcast_rows
from pymc_simplex._sparse_weights.unfold import Unfold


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
    """Maps K unconstrained coordinates onto the whole simplex, its faces included.

    The map is many to one, so `log_jac_det` also holds the density of what the weights leave open.
    That density is shaped to the amount of data, which is read from the model each time a log
    probability is built. Any amount gives the weights the same distribution.
    """

    name = "sparse"
    ndim_supp = 1

    def __init__(self, model: pm.Model | None = None) -> None:
        self.model = model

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

    def forward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        value, log_prior = broadcast_rows(value, inputs[-1])
        observations = self.observations()
        shape, rate = total_mass_prior(observations)
        mass = value * ((shape + (value > 0).sum(-1, keepdims=True)) / rate)
        # Deep enough that the samplers' jitter leaves a zero weight at zero.
        depth = 1 + np.log1p(observations)
        z = pt.where(value > 0, 2 * mass / (1 + pt.sqrt(1 + 4 * CURVATURE * mass)), -depth)
        least = (log_prior > -np.inf).argmax(-1, keepdims=True)
        pivot = -pt.take_along_axis(pt.sort(-z), least, axis=-1)
        return (z + pt.log1mexp(-pivot)).astype(value.dtype)

    def backward(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._unfold(value, inputs[-1])[0]

    def log_jac_det(self, value: TensorVariable, *inputs: Variable) -> TensorVariable:
        return self._unfold(value, inputs[-1])[1].squeeze(-1).astype(value.dtype)

    def _unfold(self, value: TensorVariable, log_prior: TensorVariable) -> list[TensorVariable]:
        rows = [pt.as_tensor(value), log_prior, pt.constant(np.array([self.observations()]))]
        return Unfold()(*(broadcast_rows(*rows) if max(row.ndim for row in rows) > 1 else rows))
