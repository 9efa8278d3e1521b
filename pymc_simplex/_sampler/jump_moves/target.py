"""A model's log probability as a function of its weights and one flat vector of the rest."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.blocking import DictToArrayBijection, PointType, RaveledVars
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors, applys_between
from pytensor.tensor import TensorVariable

from pymc_simplex._weights import SparseWeights, log_count_prior
from pymc_simplex._weights.unfold import Unfold


class Target:
    """The model's own logp, with the weights in place of the coordinates that NUTS gives them.

    Every other variable stays in its unconstrained space, Jacobian included.
    """

    def __init__(
        self, model: pm.Model, rv: TensorVariable, point: PointType, compile_kwargs: dict[str, Any]
    ) -> None:
        coordinates = model.rvs_to_values[rv]
        continuous = [v for v in model.continuous_value_vars if v is not coordinates]
        self._continuous = [v.name for v in continuous]
        self._discrete = [v.name for v in model.discrete_value_vars]
        self._layout = self._ravel(point).point_map_info

        weights, flat = pt.vector("weights", shape=rv.type.shape, dtype="float64"), pt.dvector()
        others = [term for term in model.basic_RVs + model.potentials if term is not rv]
        terms = [term.sum() for term in model.logp(others, sum=False)] if others else []
        unfolded = {
            node.outputs[0]: weights
            for node in applys_between([], terms)
            if isinstance(node.op, Unfold) and node.inputs[0] is coordinates
        }
        terms = graph_replace(terms, unfolded) if unfolded else terms
        likelihood = pt.add(0.0, *(term for term in terms if weights in ancestors([term])))
        terms.append(
            SparseWeights.logp(weights, *model.replace_rvs_by_values([log_count_prior(rv)]))
        )

        start, slices = 0, {}
        for value, (_, shape, size, _) in zip(continuous, self._layout, strict=True):
            slices[value] = flat[start : start + size].reshape(shape).astype(value.dtype)
            start += size
        outputs = graph_replace([pt.add(*terms), likelihood], slices, strict=False)
        self._evaluate = pm.compile(
            [weights, flat, *model.discrete_value_vars],
            outputs,
            on_unused_input="ignore",
            trust_input=True,
            **compile_kwargs,
        )

    def _ravel(self, point: PointType) -> RaveledVars:
        return DictToArrayBijection.map({name: point[name] for name in self._continuous})

    def flatten(self, point: PointType) -> np.ndarray:
        """Gather the continuous variables other than the weights."""
        if any(point[name].shape != shape for name, shape, *_ in self._layout):
            raise ValueError("a variable has changed shape since JumpMoves was made; make it again")
        return self._ravel(point).data.astype("float64")

    def update(self, point: PointType, flat: np.ndarray) -> PointType:
        """Return a copy of the point that holds the variables in `flat`."""
        return DictToArrayBijection.rmap(RaveledVars(flat, self._layout), point)

    def __call__(self, weights: np.ndarray, flat: np.ndarray, point: PointType) -> list[np.ndarray]:
        """Return the logp, and the part of it that the weights feed."""
        return self._evaluate(weights, flat, *(np.asarray(point[name]) for name in self._discrete))


def find_components(target: Target, point: PointType, size: int) -> np.ndarray:
    """Return the positions in the flat vector of each component's parameters, one row each.

    A parameter belongs to a component if the likelihood feels it only when that component has
    weight. Asking the logp finds them however the model lays them out. A wrong answer could only
    lower the acceptance rate.
    """
    flat = target.flatten(point)
    flat += np.linspace(0.01, 0.02, len(flat))  # a factor that starts at zero would hide the other
    alone = np.eye(size)
    before = [float(target(weights, flat, point)[1]) for weights in alone]
    owned: list[list[int]] = [[] for _ in range(size)]
    for position in range(len(flat)):
        nudged = flat.copy()
        nudged[position] += 0.1
        felt_by = (k for k in range(size) if target(alone[k], nudged, point)[1] != before[k])
        owner = next(felt_by, None)
        if owner is not None and next(felt_by, None) is None:
            owned[owner].append(position)
    length = min(map(len, owned))
    return np.array([positions[:length] for positions in owned], dtype=np.intp)
