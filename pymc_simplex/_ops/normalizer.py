"""What the normalizers share: they map each row of an array, whatever its rank and type."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pytensor
import pytensor.tensor as pt
from numpy.lib.array_utils import normalize_axis_index
from pytensor.graph import Apply, Constant
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._ops.kernel_op import KernelOp


def as_floats(x: TensorLike, name: str = "x") -> TensorVariable:
    """Convert to a tensor that keeps float32 and float64, and turns other reals into `floatX`."""
    tensor = pt.as_tensor_variable(x)
    if tensor.dtype in pt.type.complex_dtypes:
        raise TypeError(f"{name} must be real, got {tensor.dtype}")
    # PyTensor stores a Python float such as 1.5 as a float32.
    if tensor.dtype in ("float32", "float64") and not isinstance(x, float):
        return tensor
    dtype = pytensor.config.floatX
    if isinstance(tensor, Constant):
        return pt.constant(tensor.data, dtype=dtype)
    return tensor.astype(dtype)


def along_axis(
    normalize: Callable[[TensorVariable], TensorVariable], x: TensorLike, axis: int
) -> TensorVariable:
    """Apply a function of the last axis of a float tensor to any axis of anything array-like."""
    scores = as_floats(x)
    if scores.ndim == 0:
        raise ValueError("x must have an axis to normalize, got a scalar")
    axis = normalize_axis_index(axis, scores.ndim)
    if axis == scores.ndim - 1:
        return normalize(scores)
    return normalize(scores.swapaxes(axis, -1)).swapaxes(axis, -1)


def as_matrix(tensor: TensorVariable) -> TensorVariable:
    """Join all axes but the last, even if some are empty."""
    if tensor.ndim <= 2:
        return pt.atleast_2d(tensor)
    return tensor.reshape((math.prod(tuple(tensor.shape)[:-1]), tensor.shape[-1]))


def broadcast_rows(*tensors: TensorVariable) -> list[TensorVariable]:
    """Broadcast all axes but the last, so that the tensors have the same rows."""
    rank = max(tensor.ndim for tensor in tensors)
    padded = [pt.atleast_Nd(tensor, n=rank) for tensor in tensors]
    # `broadcast_shape` would add assertions, which JAX warns about. Kernels check their rows.
    lenders = [
        next((tensor for tensor in padded if not tensor.broadcastable[axis]), padded[0])
        for axis in range(rank - 1)
    ]
    rows = [lender.shape[axis] for axis, lender in enumerate(lenders)]
    pattern = tuple(lender.broadcastable[axis] for axis, lender in enumerate(lenders))
    return [
        tensor
        if tensor.broadcastable[:-1] == pattern
        else pt.broadcast_to(tensor, (*rows, tensor.shape[-1]))
        for tensor in padded
    ]


class RowOp(KernelOp):
    """An Op that works row by row, on inputs that agree in all axes but the last."""

    #: For each output, the position of the input whose shape and dtype it has.
    outputs_like: tuple[int, ...] = (0,)

    def make_node(self, *inputs: TensorLike) -> Apply:
        tensors = [pt.as_tensor_variable(variable) for variable in inputs]
        return Apply(self, tensors, [tensors[i].type() for i in self.outputs_like])

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        return [input_shapes[i] for i in self.outputs_like]

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        return self.make_node(*(broadcast_rows(*batched) if batched[1:] else batched)).outputs
