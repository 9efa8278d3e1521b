"""Two linear maps, each the other's gradient: reading a table by codes, and adding up by codes."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.kernels.lookup import look_up, tally
from pymc_simplex._ops.kernel_op import KernelOp


class LookUp(KernelOp):
    """The inputs and output of the kernel `look_up`."""

    kernel = staticmethod(look_up)
    is_inlined_in_jax = True

    def make_node(self, table: TensorVariable, codes: TensorVariable) -> Apply:
        sums = pt.tensor(dtype="float64", shape=(table.type.shape[0], codes.type.shape[1]))
        return Apply(self, [table.astype("float64"), codes.astype("int64")], [sums])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(shapes[0][0], shapes[1][1])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        table, codes = inputs
        return [table.T[codes].sum(0).T]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        table, codes = inputs
        return [Tally()(cotangents[0], codes, table.shape[1]), disconnected_type()]


class Tally(KernelOp):
    """The inputs and output of the kernel `tally`."""

    kernel = staticmethod(tally)
    is_inlined_in_jax = True

    def make_node(self, *inputs: TensorVariable) -> Apply:
        values, codes, count = inputs
        shape = values.type.shape[0], int(count.data) if isinstance(count, Constant) else None
        inputs = values.astype("float64"), codes.astype("int64"), count.astype("int64")
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=shape)])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [(shapes[0][0], node.inputs[2])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True], [False], [False]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        values, codes, count = inputs
        return [pt.zeros((count, values.shape[0]), "float64")[codes].inc(values.T[None]).T]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        return [LookUp()(cotangents[0], inputs[1]), disconnected_type(), disconnected_type()]
