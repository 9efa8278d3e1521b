"""The Op for a race under any noise."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter
from pytensor.graph.null_type import NullType
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.basic import register_specialize

from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._perturbed.kernels.noise_table import ORDER
from pymc_simplex._perturbed.kernels.race import LOG_CHOSEN, race
from pymc_simplex._perturbed.kernels.race_readings import NOISE_WIDTH
from pymc_simplex._perturbed.stacking import Stack

# In units of the noise's width. It balances a difference's rounding error against its curvature.
_STEP = 1e-5


class Race(KernelOp):
    """The inputs and outputs of the kernel `race`, whose gradients only a pullback fills in.

    It has no definition: the size of its rule depends on the data, and JAX's shapes can't.
    """

    __props__ = ("task", "is_pullback")
    kernel = staticmethod(race)

    def __init__(self, task: int, is_pullback: bool = False) -> None:
        self.task, self.is_pullback = task, is_pullback

    def make_node(self, *inputs: TensorVariable) -> Apply:
        tensors = [pt.as_tensor_variable(variable) for variable in inputs]
        shapes = self.infer_shape(None, [tensor.type.shape for tensor in tensors])
        return Apply(self, tensors, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def infer_shape(self, node: Apply | None, input_shapes: Sequence[Any]) -> list[Any]:
        _, x, scale, shift, *_ = input_shapes
        return [(x[0], 1) if self.task == LOG_CHOSEN else x, x, scale, (shift[0], ORDER)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        # The noise's parameters act through `shift` alone, and not through the tables.
        connected = [False, True, True, True, *[False] * 5, self.is_pullback]
        return [[flag] * 4 for flag in connected]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        gradients = [disconnected_type() for _ in inputs]
        of_results, *of_slopes = (not isinstance(c.type, DisconnectedType) for c in cotangents)
        if of_results:
            gradients[1:4] = self._slopes(inputs[:-1], cotangents[0])
        if any(of_slopes):
            *changes, gradients[-1] = self._curvature(inputs, cotangents)
            for i, change in enumerate(changes, start=1):
                is_sum = of_results and not isinstance(change.type, NullType)
                gradients[i] = gradients[i] + change if is_sum else change
        return gradients

    def _slopes(self, arguments: Any, cotangent: TensorVariable) -> list[TensorVariable]:
        pullback, (_, x, _, shift, *_) = Race(self.task, is_pullback=True), arguments
        if self.task != LOG_CHOSEN or shift.type.shape[0] != 0:
            return pullback(*arguments, cotangent)[1:]
        # With one result in a row, the pass that finds it can serve any cotangent.
        _, in_x, in_scale, in_shift = pullback(*arguments, pt.ones((x.shape[0], 1), "float64"))
        return [cotangent * in_x, cotangent * in_scale, in_shift]

    def _curvature(self, inputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        """Differentiate the exact gradient along the cotangents, by a central difference.

        Second derivatives commute, so that is also the gradient's pullback.
        """
        settings, x, scale, shift, which, outline, *rest = inputs
        if not isinstance(cotangents[3].type, DisconnectedType):
            reason = "The noise's parameters have second derivatives only as a location or a scale."
            return [grad_not_implemented(self, i, inputs[i], reason) for i in (1, 2, 3, 9)]
        along_x, along_scale = (
            pt.zeros_like(x) if isinstance(cotangent.type, DisconnectedType) else cotangent
            for cotangent in cotangents[1:3]
        )
        speed = (abs(along_x) / outline[which, NOISE_WIDTH] + abs(along_scale)) / scale
        speed = speed.max(-1, keepdims=True)
        step = _STEP / pt.where(speed > 0, speed, 1)
        x = x - x.max(-1, keepdims=True)
        ahead, behind = (
            self(settings, x + h * along_x, scale + h * along_scale, shift, which, outline, *rest)
            for h in (step, -step)
        )
        results, x_change, scale_change = (
            pt.where(pt.isinf(a) | pt.isinf(b), 0, a - b) / (2 * step)
            for a, b in zip(ahead[:3], behind[:3], strict=True)
        )
        return [x_change, scale_change, grad_not_implemented(self, 3, shift), results]

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        """Stack the batch's rows. Each member gets its own tables, unless all can share them."""
        stack, tables = Stack(node, batched), (3, 5, 6, 7)
        inputs = [batched[0], *stack.inputs[1:]]
        has_shift = node.inputs[3].type.shape[0] != 0
        if has_shift or any(batched[i].ndim > node.inputs[i].ndim for i in tables):
            member = pt.repeat(pt.arange(stack.size), batched[1].shape[-2])
            inputs[4] += member[:, None] * batched[5].shape[-2]
        else:
            inputs = [batched[i] if i in tables else new for i, new in enumerate(inputs)]
        return stack.unstack(self(*inputs))


@register_specialize
@node_rewriter([Race])
def _results_from_pullback(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    """Drop a race whose pullback, which finds the same results on its way, doesn't wait for it."""
    if node.op.is_pullback:
        return None
    for other, _ in fgraph.clients[node.inputs[1]]:
        if (
            other.op == Race(node.op.task, is_pullback=True)
            and other.inputs[:-1] == node.inputs[:-1]
            and node.outputs[0] not in ancestors(other.inputs[-1:])
        ):
            return {node.outputs[0]: other.outputs[0]}
    return None
