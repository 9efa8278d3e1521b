"""Ops with no derivative. PyMC and JAX would both drop a `disconnected_grad` before using it."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Variable
from pytensor.link.jax.ops import JAXOp
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._perturbed.kernels.identity import identity
from pymc_simplex._perturbed.stacking import Stack


class FrozenOp(KernelOp):
    """An Op on doubles whose outputs count as constants."""

    output_ranks: tuple[int, ...]

    def make_node(self, *inputs: TensorLike) -> Apply:
        tensors = [pt.as_tensor(variable).astype("float64") for variable in inputs]
        outputs = [pt.tensor(dtype="float64", shape=(None,) * rank) for rank in self.output_ranks]
        return Apply(self, tensors, outputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] * len(node.outputs) for _ in node.inputs]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        return [disconnected_type() for _ in inputs]

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        stack = Stack(node, batched)
        return stack.unstack(self(*stack.inputs))


class _Identity(FrozenOp):
    kernel = staticmethod(identity)
    is_inlined_in_jax = True

    def make_node(self, *inputs: TensorVariable) -> Apply:
        return Apply(self, inputs, [inputs[0].type()])

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> Sequence[Any]:
        return input_shapes

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        from jax.lax import optimization_barrier, stop_gradient

        # The barrier stops XLA from recomputing the value inside each loop that reads it.
        types = [inputs[0].type]
        return [JAXOp(types, types, lambda x: (optimization_barrier(stop_gradient(x)),))(*inputs)]

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        return [self(*batched)]


frozen = _Identity()
