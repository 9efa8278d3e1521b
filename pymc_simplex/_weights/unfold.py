"""The Op from unconstrained coordinates to sparse weights. The `kernels` package explains them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._ops.normalizer import RowOp
from pymc_simplex._weights.call_stack import approximation_in_progress
from pymc_simplex._weights.kernels.count_table import MAX_HAZARD, MIN_HAZARD
from pymc_simplex._weights.kernels.unfold import RIPPLE_FREQUENCY, unfold, unfold_pullback


def refuse_approximations() -> None:
    """Raise if PyMC is looking for a mode or a variational fit in these coordinates."""
    if name := approximation_in_progress():
        raise ValueError(
            f"{name} would give a wrong answer for SparseWeights. Their density lies on faces of "
            "different dimensions, so it has no meaningful mode and no normal approximation. "
            f"Use pm.sample, or give the weights a pm.Dirichlet prior for {name}"
        )


def _take(values: TensorVariable, positions: TensorVariable) -> TensorVariable:
    return pt.take_along_axis(values, positions, axis=-1)


def log_face_density(count: TensorVariable, size: int) -> TensorVariable:
    """Log density of a flat Dirichlet on a uniformly chosen face with `count` vertices."""
    log_faces = math.lgamma(size + 1) - pt.gammaln(count + 1) - pt.gammaln(size - count + 1)
    return pt.gammaln(count) - log_faces


def _count_table(
    log_prior: TensorVariable, shape: TensorVariable, rate: TensorVariable
) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
    """Return the count, log share and starting hazard for each number of positive coordinates."""
    size = log_prior.type.shape[-1]
    numbers = np.arange(1, size + 1)
    allowed = log_prior > -np.inf
    reached = allowed.astype("int64").cumsum(-1)
    ascending = pt.sort(pt.where(allowed, numbers, size + 1))
    counts = _take(ascending, pt.maximum(reached - 1, 0))
    following = pt.where(reached < size, _take(ascending, pt.minimum(reached, size - 1)), size + 1)
    log_shares = -pt.where(
        following > size,
        np.log(2) * pt.minimum(numbers - counts + 1, size - counts),
        pt.log(pt.maximum(following - counts, 1)),
    )
    levels = (
        _take(log_prior, counts - 1)
        + log_shares
        + pt.gammaln(numbers)
        + pt.gammaln(numbers + 1)
        + numbers * pt.log(rate)
        - pt.gammaln(shape + numbers)
    )
    log_hazards = levels[..., 1:] - levels[..., :-1] - np.log(size - numbers[:-1])
    return counts, log_shares, pt.exp(pt.clip(log_hazards, np.log(MIN_HAZARD), np.log(MAX_HAZARD)))


class Unfold(RowOp):
    """From K + 1 coordinates, log P(count = 1..K) and the geometry to weights and two logs.

    The logs are the log density of the weights, and that of the coordinates less the first.
    """

    kernel = staticmethod(unfold)

    def make_node(self, *inputs: TensorVariable) -> Apply:
        *rows, size = inputs[1].type.shape
        return Apply(
            self, inputs, [pt.tensor(dtype="float64", shape=(*rows, n)) for n in (size, 2)]
        )

    def infer_shape(self, node: Apply, input_shapes: Sequence[Any]) -> list[Any]:
        return [input_shapes[1], (*input_shapes[1][:-1], 2)]

    def definition(
        self, coordinates: TensorVariable, log_prior: TensorVariable, geometry: TensorVariable
    ) -> list[TensorVariable]:
        size = log_prior.type.shape[-1]
        ranks = np.arange(1, size + 1)
        u, last = coordinates[..., :size], coordinates[..., size:]
        shape, rate, ripple = (geometry[..., i : i + 1] for i in range(3))
        counts, log_shares, starts = _count_table(log_prior, shape, rate)

        least = counts[..., :1]
        ordered = _take(u, pt.argsort(-u))
        pivot = _take(ordered, least - 1)
        z = (ordered - pivot) + pt.softplus(pivot)
        positives = pt.maximum((z > 0).sum(-1, keepdims=True), least)
        count = _take(counts, positives - 1)

        lifted = (u - pivot) + pt.softplus(pivot)
        mass = pt.expm1(pt.where(lifted <= 0, 0, lifted))
        total = mass.sum(-1, keepdims=True)
        threshold = pt.where(count < positives, _take(z, pt.minimum(count, size - 1)), 0)
        off = u < _take(ordered, count - 1)
        excess = pt.where(off, 0, mass - pt.expm1(threshold))

        height = pt.where(ranks > positives, z, 0)
        above, below, waiting = height[..., :-1], height[..., 1:], size - ranks[:-1]
        here, before = (starts + (1 - starts) * pt.exp(level) for level in (below, above))
        waits = pt.log(waiting * starts / here) - waiting * (above - below + pt.log(here / before))

        face = log_face_density(count, size)
        log_jacobian = (
            _take(log_shares, positives - 1)
            + (log_face_density(positives, size) - face)
            + shape * pt.log(rate * total)
            + positives * pt.log(rate)
            - rate * total
            - pt.gammaln(shape + positives)
            - pt.gammaln(size - positives + 1)
            + pt.where(ranks > positives, 0, z).sum(-1, keepdims=True)
            - pt.softplus(-pivot)
            + pt.where(ranks[1:] > positives, waits, 0).sum(-1, keepdims=True)
            + pt.log1p(ripple * pt.cos(RIPPLE_FREQUENCY * last))
            - 0.5 * (last**2 + np.log(2 * np.pi))
        )
        # Selecting keeps out the NaN that `pm.Mixture` reports as the gradient in a zero weight.
        weights = pt.where(off, 0, excess / excess.sum(-1, keepdims=True))
        return [weights, pt.concatenate([_take(log_prior, count - 1) + face, log_jacobian], -1)]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        refuse_approximations()  # for a frozen model, which may have its logp at hand already
        filled = [
            pt.zeros_like(output) if isinstance(cotangent.type, DisconnectedType) else cotangent
            for output, cotangent in zip(outputs, cotangents, strict=True)
        ]
        return [*UnfoldPullback()(*inputs, *filled), disconnected_type()]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True, True], [True, True], [False, False]]


class UnfoldPullback(RowOp):
    """The gradients in the coordinates and the log prior, given those in `Unfold`'s outputs."""

    outputs_like = (0, 1)
    kernel = staticmethod(unfold_pullback)

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return KernelOp.pullback(Unfold(), inputs[:3], Unfold()(*inputs[:3]), inputs[3:])[:2]
