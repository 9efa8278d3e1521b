"""Probabilities under correlated normal noise, with the options along the last axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.special import log_softmax, softmax

from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._ops.normalizer import as_matrix
from pymc_simplex._ops.observed import known_length, known_value
from pymc_simplex._perturbed.argmax.kernels.race import PROBABILITIES
from pymc_simplex._perturbed.derivatives import STEP, is_connected
from pymc_simplex._perturbed.noise.description import CorrelatedNoise, double_centred
from pymc_simplex._perturbed.probit.kernels.correlated import (
    MOST_EXACT_OPTIONS,
    MOST_OPTIONS,
    correlated_probit,
    correlated_probit_of_few,
)
from pymc_simplex._perturbed.scores import shifted
from pymc_simplex._perturbed.stacking import Stack


class CorrelatedProbit(KernelOp):
    """From logits, covariances and choices to log-probabilities, and to each one's derivatives.

    Runs of consecutive rows share a covariance. Without slopes, the last two outputs have no rows.
    The Op has no definition, because its loops run until they converge.
    """

    __props__ = ("with_slopes", "has_few_options")

    def __init__(self, with_slopes: bool, has_few_options: bool) -> None:
        self.with_slopes, self.has_few_options = with_slopes, has_few_options

    @property
    def kernel(self) -> Callable[..., Any]:
        return correlated_probit_of_few if self.has_few_options else correlated_probit

    def make_node(self, x: Any, covariance: Any, chosen: Any, *_: Any) -> Apply:
        shapes = self.infer_shape(None, [x.type.shape])
        outputs = [pt.tensor(dtype="float64", shape=shape) for shape in shapes]
        return Apply(
            self, [x, covariance, chosen, pt.constant(np.array([self.with_slopes]))], outputs
        )

    def infer_shape(self, node: Apply | None, input_shapes: Sequence[Any]) -> list[Any]:
        rows, options = input_shapes[0]
        slopes = rows if self.with_slopes else 0
        return [(rows,), (slopes, options), (slopes, options, options)]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[position < 2] * len(node.outputs) for position in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Variable]) -> list[Variable]:
        (x, covariance, chosen, *_), (of_log_p, *of_slopes) = inputs, cotangents
        with_slopes = CorrelatedProbit(True, self.has_few_options)
        run = x.shape[0] // pt.maximum(covariance.shape[0], 1)
        parts = []
        if is_connected(of_log_p):
            _, in_x, in_covariance = outputs if self.with_slopes else with_slopes(*inputs)
            parts.append((of_log_p[:, None] * in_x, of_log_p[:, None, None] * in_covariance))
        if any(map(is_connected, of_slopes)):
            of_each_row = covariance[pt.arange(x.shape[0]) // run]
            parts.append(self._curvature(x, of_each_row, chosen, *of_slopes))
        in_x, in_covariance = (pt.add(*terms) for terms in zip(*parts, strict=True))
        if covariance.type.shape[0] == 1:
            in_covariance = in_covariance.sum(0, keepdims=True)
        else:
            in_covariance = in_covariance.reshape((covariance.shape[0], run, *covariance.shape[1:]))
            in_covariance = in_covariance.sum(1)
        return [in_x, in_covariance, *(disconnected_type() for _ in inputs[2:])]

    def _curvature(self, x: Any, covariance: Any, chosen: Any, *cotangents: Any) -> Any:
        """Differentiate the exact slopes along their cotangents, by a central difference."""
        along_x, along_covariance = (
            cotangent if is_connected(cotangent) else pt.zeros_like(like)
            for cotangent, like in zip(cotangents, (x, covariance), strict=True)
        )
        variance = pt.trace(double_centred(covariance), axis1=1, axis2=2) / x.shape[1]
        speed = (
            abs(along_x).max(1) / pt.sqrt(variance) + abs(along_covariance).max((1, 2)) / variance
        )
        step = (STEP / pt.where(speed > 0, speed, 1))[:, None]
        (_, *ahead), (_, *behind) = (
            self(x + h * along_x, covariance + h[..., None] * along_covariance, chosen)
            for h in (step, -step)
        )
        return (ahead[0] - behind[0]) / (2 * step), (ahead[1] - behind[1]) / (2 * step[..., None])

    def vectorize(self, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
        stack = Stack(node, batched)
        return stack.unstack(self(*stack.inputs))


def log_chosen(x: TensorVariable, noise: CorrelatedNoise, chosen: TensorVariable) -> TensorVariable:
    """Return the log-probability that `chosen` wins, without the others'."""
    x, chosen = pt.broadcast_arrays(_located(x, noise), chosen.astype("int64")[..., None])
    op = CorrelatedProbit(True, _has_few_options(x, noise))
    log_p, _, _ = op(as_matrix(x), _for_rows(noise.covariance, x), chosen[..., 0].ravel())
    return log_p.reshape(tuple(x.shape)[:-1])


def probabilities(
    x: TensorVariable, noise: CorrelatedNoise, task: int = PROBABILITIES
) -> TensorVariable:
    """Return every option's probability, or its logarithm."""
    x = _located(x, noise)
    copies, chosen = pt.broadcast_arrays(x[..., None, :], pt.arange(x.shape[-1])[:, None])
    op = CorrelatedProbit(False, _has_few_options(x, noise))
    log_p, _, _ = op(as_matrix(copies), _for_rows(noise.covariance, x), chosen[..., 0].ravel())
    # Each option is integrated on its own, so their errors keep the sum from being exactly one.
    normalize = softmax if task == PROBABILITIES else log_softmax
    return normalize(log_p.reshape(tuple(x.shape)), axis=-1)


def check_covariance(x: TensorVariable, noise: CorrelatedNoise) -> None:
    """Refuse a covariance that can't be right, as far as it is known when the graph is built."""
    options, size = known_length(x.shape[-1]), known_length(noise.covariance.shape[-1])
    if None not in (options, size) and options != size:
        raise ValueError(
            f"the noise is for {size} options, but the logits have {options} along their last "
            "axis. A table in long format must first be reshaped to (rows, options)."
        )
    if (options := options or size or 0) > MOST_OPTIONS:
        raise ValueError(
            f"correlated noise is limited to {MOST_OPTIONS} options, got {options}. "
            "Independent noise has no limit."
        )
    if (covariance := known_value(noise.covariance)) is None or options < 2:
        return
    if not np.isfinite(covariance).all():
        raise ValueError("the noise's covariance has missing or infinite entries")
    if (abs(covariance - covariance.mT) > 1e-6 * abs(covariance).max(initial=0)).any():
        raise ValueError("the noise's covariance is not symmetric; pass a Cholesky factor as chol=")
    differences = np.diff(np.eye(options), axis=0)
    eigenvalues = np.linalg.eigvalsh(differences @ covariance @ differences.T)
    if (eigenvalues[..., 0] <= 1e-14 * eigenvalues[..., -1]).any():
        raise ValueError(
            "the differences between the options' noises must have a positive definite "
            "covariance, and here some combination of them has no positive variance"
        )


def _has_few_options(x: TensorVariable, noise: CorrelatedNoise) -> bool:
    return (x.type.shape[-1] or noise.covariance.type.shape[-1] or math.inf) <= MOST_EXACT_OPTIONS


def _located(x: TensorVariable, noise: CorrelatedNoise) -> TensorVariable:
    return pt.broadcast_arrays(shifted(x, noise.location), noise.covariance[..., :1, 0])[0]


def _for_rows(covariance: TensorVariable, x: TensorVariable) -> TensorVariable:
    """Stack one covariance for each run of rows of `x` that share it."""
    covariance = pt.atleast_Nd(covariance, n=x.ndim + 1)
    varying = [axis for axis, is_one in enumerate(covariance.broadcastable[:-2]) if not is_one]
    axes = varying[-1] + 1 if varying else 0
    covariance = covariance.squeeze(tuple(range(axes, x.ndim - 1)))
    if axes == 0:
        return covariance[None]
    runs, square = tuple(x.shape)[:axes], tuple(covariance.shape)[-2:]
    return pt.broadcast_to(covariance, (*runs, *square)).reshape((math.prod(runs), *square))
