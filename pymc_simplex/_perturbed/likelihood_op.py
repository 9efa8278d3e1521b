"""The base of Ops whose kernel finds each row's log-probability and its gradient in one pass."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._perturbed.derivatives import is_connected
from pymc_simplex._perturbed.stacking import Stack


class LikelihoodOp(KernelOp):
    """From logits (rows, options) and observations to log-probabilities and their gradients."""

    def make_node(self, x: TensorVariable, observed: TensorVariable) -> Apply:
        log_p = pt.tensor(dtype=x.dtype, shape=x.type.shape[:1])
        return Apply(self, [x, observed], [log_p, x.type()])

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        return [input_shapes[0][:1], input_shapes[0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True], [False, False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        of_log_p, of_gradient = cotangents
        if not is_connected(of_gradient):
            return [of_log_p[:, None] * outputs[1], disconnected_type()]
        return [super().pullback(inputs, outputs, cotangents)[0], disconnected_type()]

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        stack = Stack(node, batched)
        return stack.unstack(self(*stack.inputs))
