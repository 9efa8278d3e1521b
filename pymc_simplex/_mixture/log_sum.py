"""Adding up weighted components in log space, when some weights are zero."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_grad, disconnected_type
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.kernels.log_sum import log_sum
from pymc_simplex._mixture.kernels.mixing_weights import WEIGHT_TOLERANCE, switched_on
from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._ops.normalizer import as_matrix, broadcast_rows


def on_simplex(w: TensorVariable) -> TensorVariable:
    """Tell whether every vector along the last axis holds probabilities, up to rounding."""
    return pt.all(w >= -WEIGHT_TOLERANCE) & pt.all(abs(w.sum(-1) - 1) <= WEIGHT_TOLERANCE)


class SwitchedOn(KernelOp):
    """Positions along the last axis that include every component with any weight.

    The kernel lists no others. JAX needs shapes that are fixed, so the definition lists them all.
    """

    kernel = staticmethod(switched_on)
    is_inlined_in_jax = True

    def make_node(self, w: TensorVariable) -> Apply:
        return Apply(self, [as_matrix(w).astype("float64")], [pt.lvector()])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return [pt.arange(inputs[0].shape[1])]


def _over_weights(values: TensorVariable, w: TensorVariable, on: TensorVariable) -> TensorVariable:
    """Divide (components in `on`, rows) values by their weights, and lay them out as `w` is."""
    if w.type.broadcastable[0]:
        values = values.sum(1, keepdims=True)
    return pt.where(w > 0, pt.zeros_like(w)[:, on].inc(values.T) / pt.where(w > 0, w, 1), 0)


class LogSum(KernelOp):
    """The inputs and outputs of the kernel `log_sum`."""

    kernel = staticmethod(log_sum)

    def make_node(self, w: TensorVariable, on: TensorVariable, values: TensorVariable) -> Apply:
        w, values = w.astype("float64"), values.astype("float64")
        log_sums = pt.tensor(dtype="float64", shape=values.type.shape[1:])
        return Apply(self, [w, on, values], [log_sums, values.type()])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[2][1:], shapes[2]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] * 2, [False] * 2, [True] * 2]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        w, on, log_values = inputs
        weights = w.T[on]
        log_weights = pt.log(pt.where(weights > 0, weights, 1))
        log_terms = pt.where(weights > 0, log_weights + log_values, -np.inf)
        peak = disconnected_grad(log_terms.max(0))
        terms = pt.exp(log_terms - pt.maximum(peak, np.finfo(float).min))
        mass = terms.sum(0)
        possible = mass > 0
        mass = pt.where(possible, mass, 1)
        otherwise = pt.where(pt.eq(peak, np.inf), np.inf, -np.inf)
        shares = pt.where(possible, terms / mass, 0)
        log_sums = pt.where(possible, peak + pt.log(mass), otherwise)
        return [log_sums, shares]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        (w, on, _), (_, shares), (of_sums, of_shares) = inputs, outputs, cotangents
        if not isinstance(of_shares.type, DisconnectedType):
            return super().pullback(inputs, outputs, cotangents)
        return [_over_weights(of_sums * shares, w, on), disconnected_type(), of_sums * shares]


def mix(
    w: TensorVariable, log_values: TensorVariable, on: TensorVariable | None = None
) -> TensorVariable:
    """Return `log(sum_j w[..., on[j]] exp(log_values[j, ...]))`. A zero weight hides even NaN."""
    on = pt.arange(w.shape[-1]) if on is None else on
    values = pt.moveaxis(log_values, 0, -1)
    if values.type.broadcastable[-1]:
        values = pt.repeat(values, on.shape[0], axis=-1)
    if all(w.type.broadcastable[:-1]):
        w, values = w.dimshuffle("x", w.ndim - 1), pt.atleast_Nd(values, n=w.ndim)
    else:
        w, values = broadcast_rows(w, values)
    log_sums = LogSum()(as_matrix(w), on, as_matrix(values).T)[0]
    return log_sums if values.ndim == 2 else log_sums.reshape(tuple(values.shape)[:-1])
