"""`sparsemax`: a normalizer that reaches exact zeros."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._kernels import entmax as kernels
from pymc_simplex._normalizer import RowOp, along_axis


class Sparsemax(RowOp):
    """The projection of each row onto the simplex."""

    kernel = staticmethod(kernels.sparsemax)

    def definition(self, x: TensorVariable) -> list[TensorVariable]:
        z = pt.maximum(x - x.max(-1, keepdims=True), -2)
        ordered = -pt.sort(-z)
        means = (ordered.cumsum(-1) - 1) / (z < 1).astype(z.dtype).cumsum(-1)
        excess = z - means.max(-1, keepdims=True)
        return [pt.where(excess <= 0, 0, excess)]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[TensorVariable],
    ) -> list[TensorVariable]:
        on = outputs[0] > 0
        g = pt.where(on, cotangents[0], 0)
        count = on.astype(g.dtype).sum(-1, keepdims=True)
        return [pt.where(on, g - g.sum(-1, keepdims=True) / count, 0)]


def sparsemax(x: TensorLike, axis: int = -1) -> TensorVariable:
    """Project scores onto the probability simplex."""
    return along_axis(Sparsemax(), x, axis)
