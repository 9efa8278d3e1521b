"""Turning leading axes into rows, for Ops whose kernels take a fixed rank."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable


class Stack:
    """A node's inputs that have gained leading axes, with those joined to each one's first."""

    def __init__(self, node: Apply, batched: Sequence[TensorVariable]) -> None:
        shapes = [tuple(new.shape) for new in batched]
        cuts = [new.ndim - old.ndim for new, old in zip(batched, node.inputs, strict=True)]
        cores = [shape[cut:] for shape, cut in zip(shapes, cuts, strict=True)]
        batches = [shape[:cut] for shape, cut in zip(shapes, cuts, strict=True)]
        self._batch: tuple[Any, ...] = pt.broadcast_shape(*batches, arrays_are_shapes=True)
        self._output_shapes = node.op.infer_shape(node, cores)
        self.size = pt.prod(self._batch)
        self.inputs = [
            pt.broadcast_to(new, (*self._batch, *core)).reshape((self.size * core[0], *core[1:]))
            for new, core in zip(batched, cores, strict=True)
        ]

    def unstack(self, outputs: Sequence[TensorVariable]) -> list[TensorVariable]:
        """Give outputs for the joined inputs their leading axes back."""
        shapes = [(*self._batch, *core) for core in self._output_shapes]
        return [
            pt.zeros(shape) if 0 in output.type.shape else output.reshape(shape)
            for output, shape in zip(outputs, shapes, strict=True)
        ]
