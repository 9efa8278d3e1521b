"""The Op from unconstrained coordinates to sparse weights. Its kernel's module explains them."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._kernel_op import KernelOp
from pymc_simplex._kernels import weight_coordinates as kernels
from pymc_simplex._kernels.weight_coordinates import CURVATURE, MAX_HAZARD, MIN_HAZARD
from pymc_simplex._normalizer import RowOp


def _pick(values: TensorVariable, positions: TensorVariable) -> TensorVariable:
    return pt.take_along_axis(values, positions, axis=-1)


def _ladder(
    log_prior: TensorVariable, shape: TensorVariable, rate: TensorVariable
) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
    """Return each rung's count, its log share of that count, and its starting hazard."""
    size = log_prior.type.shape[-1]
    rungs = np.arange(1, size + 1)
    allowed = log_prior > -np.inf
    reached = allowed.astype("int64").cumsum(-1)
    ascending = pt.sort(pt.where(allowed, rungs, size + 1))
    counts = _pick(ascending, pt.maximum(reached - 1, 0))
    following = pt.where(reached < size, _pick(ascending, pt.minimum(reached, size - 1)), size + 1)
    log_shares = -pt.where(
        following > size,
        np.log(2) * pt.minimum(rungs - counts + 1, size - counts),
        pt.log(pt.maximum(following - counts, 1)),
    )
    levels = (
        _pick(log_prior, counts - 1)
        + log_shares
        + pt.gammaln(counts)
        + pt.gammaln(counts + 1)
        + counts * pt.log(rate)
        - pt.gammaln(shape + counts)
    )
    log_hazards = levels[..., 1:] - levels[..., :-1] - np.log(size - rungs[:-1])
    return counts, log_shares, pt.exp(pt.clip(log_hazards, np.log(MIN_HAZARD), np.log(MAX_HAZARD)))


class Unfold(RowOp):
    """From coordinates, log P(count) and the number of observations to weights and log Jacobian.

    The "log Jacobian" is the log density of the coordinates less that of the weights. It and the
    number of observations have a last axis of length one.
    """

    outputs_like = (0, 2)
    kernel = staticmethod(kernels.unfold)

    def definition(
        self, u: TensorVariable, log_prior: TensorVariable, observations: TensorVariable
    ) -> list[TensorVariable]:
        size = log_prior.type.shape[-1]
        ranks = np.arange(1, size + 1)
        shape, rate = kernels.total_mass_prior(observations)
        counts, log_shares, starts = _ladder(log_prior, shape, rate)

        least = counts[..., :1]
        ordered = _pick(u, pt.argsort(-u))
        pivot = _pick(ordered, least - 1)
        z = (ordered - pivot) + pt.softplus(pivot)
        rung = pt.maximum((z > 0).sum(-1, keepdims=True), least)
        count = _pick(counts, rung - 1)
        threshold = pt.where(count < rung, _pick(z, pt.minimum(count, size - 1)), 0)

        excess = (u - pivot) + pt.softplus(pivot) - threshold
        excess = pt.where(excess <= 0, 0, excess)
        mass = excess * (1 + CURVATURE * excess)
        total = mass.sum(-1, keepdims=True)

        height = pt.where(ranks > rung, z, 0)
        above, below, waiting = height[..., :-1], height[..., 1:], size - ranks[:-1]
        here, before = (starts + (1 - starts) * pt.exp(level) for level in (below, above))
        waits = pt.log(waiting * starts / here) - waiting * (above - below + pt.log(here / before))

        log_jacobian = (
            _pick(log_shares, rung - 1)
            + shape * pt.log(rate * total)
            + count * pt.log(rate)
            - rate * total
            - pt.gammaln(shape + count)
            - pt.gammaln(size - count + 1)
            - threshold
            - pt.softplus(-pivot)
            + pt.log1p(2 * CURVATURE * excess).sum(-1, keepdims=True)
            + pt.where(ranks[1:] > rung, waits, 0).sum(-1, keepdims=True)
        )
        # Selecting keeps out the NaN that `pm.Mixture` reports as the gradient in a zero weight.
        return [pt.where(excess <= 0, 0, mass / total), log_jacobian]

    def pullback(
        self,
        inputs: Sequence[TensorVariable],
        outputs: Sequence[TensorVariable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        seeds = [
            pt.zeros_like(output) if isinstance(cotangent.type, DisconnectedType) else cotangent
            for output, cotangent in zip(outputs, cotangents, strict=True)
        ]
        return [*UnfoldPullback()(*inputs, *seeds), disconnected_type()]

    def connection_pattern(self, node: object) -> list[list[bool]]:
        return [[True, True], [True, True], [False, False]]


class UnfoldPullback(RowOp):
    """The gradients in the coordinates and the log prior, given those in `Unfold`'s outputs."""

    outputs_like = (0, 1)
    kernel = staticmethod(kernels.unfold_pullback)

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return KernelOp.pullback(Unfold(), inputs[:3], (), inputs[3:])[:2]
