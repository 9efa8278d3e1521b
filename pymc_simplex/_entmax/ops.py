"""The Ops for sparsemax and entmax along the last axis, and for their gradients."""

from collections.abc import Sequence
from typing import Any

from pytensor.gradient import DisconnectedType
from pytensor.link.jax.ops import JAXOp
from pytensor.tensor import TensorVariable

from pymc_simplex._entmax import derivatives
from pymc_simplex._entmax.kernels.pullback import entmax_pullback, sparsemax_pullback
from pymc_simplex._entmax.kernels.values import entmax, sparsemax
from pymc_simplex._ops.normalizer import RowOp

type Tensors = Sequence[TensorVariable]

_FEW_ENTRIES = 32


class Sparsemax(RowOp):
    """Maps `x` to `p`."""

    kernel = staticmethod(sparsemax)
    least_size_for_kernel = _FEW_ENTRIES

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return _in_jax("sparsemax", *inputs)

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Any]:
        return [SparsemaxPullback()(*outputs, *cotangents)]

    # The Jacobian is symmetric.
    pushforward = pullback


class SparsemaxPullback(RowOp):
    """Maps `p` and its cotangent to the gradient in `x`."""

    kernel = staticmethod(sparsemax_pullback)
    least_size_for_kernel = _FEW_ENTRIES

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        p, cotangent = inputs
        return [derivatives.of_sparsemax(p, cotangent)]

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Any]:
        p, cotangent = inputs
        return [p.zeros_like(), self(p, *cotangents).astype(cotangent.dtype)]


class Entmax(RowOp):
    """Maps `x` and `alpha`, whose last axis has length 1, to `p`."""

    kernel = staticmethod(entmax)

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        x, alpha = inputs
        return _in_jax("entmax", x, alpha.astype(x.dtype))

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Any]:
        return EntmaxPullback()(*outputs, inputs[1], *cotangents)

    def pushforward(self, inputs: Tensors, outputs: Tensors, tangents: Tensors) -> list[Any]:
        (p,), alpha = outputs, inputs[1]
        rules = (derivatives.in_scores, derivatives.push_from_alpha)
        parts = [
            rule(p, alpha, tangent)
            for rule, tangent in zip(rules, tangents, strict=True)
            if not isinstance(tangent.type, DisconnectedType)
        ]
        return [sum(parts, start=p.zeros_like()).astype(p.dtype)]


class EntmaxPullback(RowOp):
    """Maps `p`, `alpha` and the cotangent of `p` to the gradients in `x` and `alpha`."""

    kernel = staticmethod(entmax_pullback)
    outputs_like = (0, 1)

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        p, alpha, cotangent = inputs
        return [
            derivatives.in_scores(p, alpha, cotangent),
            derivatives.pull_back_to_alpha(p, alpha, cotangent),
        ]


def _in_jax(name: str, x: TensorVariable, *others: TensorVariable) -> list[TensorVariable]:
    from pymc_simplex._entmax import in_jax

    function, types = getattr(in_jax, name), [tensor.type for tensor in (x, *others)]
    return [JAXOp(types, [x.type], lambda *arrays: (function(*arrays),))(x, *others)]
