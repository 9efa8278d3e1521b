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
        return _define_in_jax(inputs[0], 2.0)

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
        return [derivatives.in_scores(p, 2.0, cotangent)]

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Any]:
        p, cotangent = inputs
        return [p.zeros_like(), self(p, *cotangents).astype(cotangent.dtype)]


class _AlphaOp(RowOp):
    """An Op that is also told alpha's value, if that is one constant, to shorten its definition."""

    __props__ = ("fixed_alpha",)

    def __init__(self, fixed_alpha: float | None = None) -> None:
        self.fixed_alpha = fixed_alpha
        self.least_size_for_kernel = _FEW_ENTRIES if fixed_alpha == 1.5 else 0


class Entmax(_AlphaOp):
    """Maps `x` and `alpha`, whose last axis has length 1, to `p`."""

    kernel = staticmethod(entmax)

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        x, alpha = inputs
        return _define_in_jax(x, self.fixed_alpha or alpha)

    def pullback(self, inputs: Tensors, outputs: Tensors, cotangents: Tensors) -> list[Any]:
        return EntmaxPullback(self.fixed_alpha)(*outputs, inputs[1], *cotangents)

    def pushforward(self, inputs: Tensors, outputs: Tensors, tangents: Tensors) -> list[Any]:
        (p,), alpha = outputs, inputs[1]
        rules = (derivatives.in_scores, derivatives.push_from_alpha)
        parts = [
            rule(p, alpha, tangent)
            for rule, tangent in zip(rules, tangents, strict=True)
            if not isinstance(tangent.type, DisconnectedType)
        ]
        return [sum(parts, start=p.zeros_like()).astype(p.dtype)]


class EntmaxPullback(_AlphaOp):
    """Maps `p`, `alpha` and the cotangent of `p` to the gradients in `x` and `alpha`."""

    kernel = staticmethod(entmax_pullback)
    outputs_like = (0, 1)

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        p, alpha, cotangent = inputs
        return [
            derivatives.in_scores(p, self.fixed_alpha or alpha, cotangent),
            derivatives.pull_back_to_alpha(p, alpha, cotangent),
        ]


def _define_in_jax(x: TensorVariable, alpha: TensorVariable | float) -> list[TensorVariable]:
    from pymc_simplex._entmax import in_jax

    inputs = [x] if isinstance(alpha, float) else [x, alpha.astype(x.dtype)]

    def function(x: Any, *by_row: Any) -> tuple[Any]:
        if isinstance(alpha, float):
            return (in_jax.with_fixed_alpha(x, alpha),)
        return (in_jax.with_alpha_by_row(x, *by_row),)

    return [JAXOp([tensor.type for tensor in inputs], [x.type], function)(*inputs)]
