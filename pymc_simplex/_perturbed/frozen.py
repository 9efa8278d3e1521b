"""A stop to gradients that lasts. PyMC and JAX both drop `disconnected_grad` before they use it."""

from collections.abc import Sequence
from typing import Any

from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._kernels.identity import identity
from pymc_simplex._normalizer import RowOp


class Frozen(RowOp):
    """The identity, with no derivative."""

    kernel = staticmethod(identity)

    def definition(self, x: TensorVariable) -> list[TensorVariable]:
        from pymc_simplex._perturbed.jax_ops import StopGradient

        return [StopGradient()(x)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        return [disconnected_type()]


frozen = Frozen()
