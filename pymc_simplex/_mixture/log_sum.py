"""Adding up weighted components in log space, when some weights are zero."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_grad
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._kernel_op import KernelOp
from pymc_simplex._kernels.blocks import log_sum_and_shares
from pymc_simplex._kernels.mixing_weights import WEIGHT_TOLERANCE, switched_on


def on_simplex(w: TensorVariable) -> TensorVariable:
    """Tell whether every vector along the last axis holds probabilities, up to rounding."""
    return pt.all(w >= -WEIGHT_TOLERANCE) & pt.all(abs(w.sum(-1) - 1) <= WEIGHT_TOLERANCE)


def log_weights(w: TensorVariable) -> TensorVariable:
    """Take the log of weights, with a gradient of zero, not NaN, where they are zero."""
    on = w > 0
    return pt.where(on, pt.log(pt.where(on, w, 1)), -np.inf)


class SwitchedOn(KernelOp):
    """Positions along the last axis that include every component with any weight.

    The kernel lists no others. JAX needs shapes that are fixed, so the definition lists them all.
    """

    kernel = staticmethod(switched_on)

    def make_node(self, w: TensorVariable) -> Apply:
        table = pt.atleast_2d(w) if w.ndim <= 2 else w.reshape((w.shape[:-1].prod(), w.shape[-1]))
        return Apply(self, [table.astype("float64")], [pt.lvector()])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return [pt.arange(inputs[0].shape[1])]


class LogSum(KernelOp):
    """The log sum of each column of log terms, and the shares that are its gradient."""

    kernel = staticmethod(log_sum_and_shares)

    def make_node(self, log_terms: TensorVariable) -> Apply:
        log_terms = log_terms.astype("float64")
        log_sums = pt.tensor(dtype="float64", shape=log_terms.type.shape[1:])
        return Apply(self, [log_terms], [log_sums, log_terms.type()])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[0][1:], shapes[0]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        [log_terms] = inputs
        peak = disconnected_grad(log_terms.max(0))
        terms = pt.exp(log_terms - pt.maximum(peak, np.finfo(float).min))
        mass = terms.sum(0)
        possible = mass > 0
        mass = pt.where(possible, mass, 1)
        otherwise = pt.where(pt.eq(peak, np.inf), np.inf, -np.inf)
        log_sums = pt.where(possible, peak + pt.log(mass), otherwise)
        return [log_sums, pt.where(possible, terms / mass, 0)]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        if isinstance(cotangents[1].type, DisconnectedType):
            return [cotangents[0] * outputs[1]]
        return super().pullback(inputs, outputs, cotangents)


def mix(w: TensorVariable, log_values: TensorVariable) -> TensorVariable:
    """Return `log(sum_k w[..., k] exp(log_values[k, ...]))`, whatever a zero weight multiplies."""
    rank = max(w.ndim, log_values.ndim)
    w = pt.moveaxis(pt.atleast_Nd(w, n=rank), -1, 0)
    log_values = pt.expand_dims(log_values, tuple(range(1, 1 + rank - log_values.ndim)))
    log_terms = pt.where(w > 0, log_weights(w) + log_values, -np.inf)
    if rank == 2:
        return LogSum()(log_terms)[0]
    columns = log_terms.reshape((log_terms.shape[0], pt.prod(log_terms.shape[1:]).astype("int64")))
    return LogSum()(columns)[0].reshape(tuple(log_terms.shape)[1:])
