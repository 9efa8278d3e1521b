"""Lifting an `ordered` transform off the components, so that they can pass one another.

The sampler's vector holds the ordered variable's plain values, in any order. Its density is the
model's density for the same components sorted by those values. All K! orders are then alike, and
the sorted draws have the model's distribution.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.blocking import PointType
from pymc.distributions.transforms import Ordered, ordered
from pytensor.graph.replace import graph_replace
from pytensor.tensor import TensorVariable

from pymc_simplex._sampler.jump_moves.target import Target


def ordered_values(model: pm.Model, point: PointType, size: int) -> list[TensorVariable]:
    """Return the value variables that could order `size` components."""

    def is_ordered(transform: Any) -> bool:
        last = getattr(transform, "transform_list", [transform])[-1]
        return isinstance(last, Ordered) and vars(last) == vars(ordered)

    values = {model.rvs_to_values[rv]: model.rvs_to_transforms[rv] for rv in model.free_RVs}
    return [v for v, t in values.items() if is_ordered(t) and np.shape(point[v.name]) == (size,)]


class UnorderedTarget(Target):
    """A target that takes the components in any order, once `sort_with` has said what they are."""

    def __init__(self, key: TensorVariable, *arguments: Any) -> None:
        self._key = key
        self._rows: np.ndarray | None = None
        super().__init__(*arguments)

    @property
    def keys(self) -> slice:
        """The place of the ordered variable in the vector."""
        return self.slices[self._key.name]

    def sort_with(self, positions: np.ndarray) -> None:
        """From now on, sort the weights and these parameters along with the ordered variable."""
        self._rows = np.column_stack([np.arange(self.size), positions])
        self._compile()

    def _on_inputs(self, logp: TensorVariable, likelihood: TensorVariable) -> list[TensorVariable]:
        plain = self._inputs[self._key]
        value = self._key.type.filter_variable(ordered.forward(plain))
        graphs = [logp - ordered.log_jac_det(self._key), likelihood]
        return super()._on_inputs(*graph_replace(graphs, {self._key: value}))

    def _arrangement(self, x: TensorVariable) -> TensorVariable | None:
        if self._rows is None:
            return None
        sorted_rows = pt.as_tensor(self._rows)[pt.argsort(x[self.keys])]
        return pt.arange(self.length)[self._rows.ravel()].set(sorted_rows.ravel())

    def read(self, point: PointType) -> np.ndarray:
        x = super().read(point)
        x[self.keys][1:] = np.exp(x[self.keys][1:])
        x[self.keys] = x[self.keys].cumsum()
        return x

    def write(self, x: np.ndarray, point: PointType, rng: np.random.Generator) -> PointType:
        assert self._rows is not None
        x = x.copy()
        x[self._rows] = x[self._rows[np.argsort(x[self.keys])]]
        x[self.keys][1:] = np.log(np.diff(x[self.keys]))
        return super().write(x, point, rng)
