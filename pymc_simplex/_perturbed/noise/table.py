"""Tabulating a noise for the kernel, in the coordinates that `kernels/table.py` describes.

The curves are evaluated at a few thousand points for each call, however many rows there are.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._perturbed.frozen import FrozenOp, frozen
from pymc_simplex._perturbed.noise.curves import Curve, Curves
from pymc_simplex._perturbed.noise.kernels.table import ORDER, knot
from pymc_simplex._perturbed.noise.kernels.tabulation import TO_POWERS, fit_pieces, sample_points
from pymc_simplex._perturbed.noise.survey import Survey

_RACE_TOLERANCE = 2e-10
# A table this far from unit mass, or this rough, has met an atom, a spike or an unseen kink.
_MOST_ERROR = 1e-6


class _SamplePoints(FrozenOp):
    kernel = staticmethod(sample_points)
    output_ranks = (2, 2)
    need_for_doubles = "This noise's parameters are not constants, and its table needs doubles"

    def infer_shape(self, node: Any, input_shapes: Sequence[Any]) -> list[Any]:
        (noises, breakpoints), _, (_, knots) = input_shapes
        return [(noises, (breakpoints + 1) * (knots - 1) * ORDER)] * 2


class _FitPieces(FrozenOp):
    kernel = staticmethod(fit_pieces)
    output_ranks = (2, 1, 2, 2)

    def infer_shape(self, node: Any, input_shapes: Sequence[Any]) -> list[Any]:
        points = input_shapes[0]
        return [(math.prod(points) // ORDER, 2 * ORDER), points[:1], points, points]


def tabulate(curves: Curves, landmarks: Survey, pieces: int) -> list[TensorVariable]:
    """Return an `IndependentNoise`'s fields from `which` to `shift`."""
    median, width, lower, upper, reach = (field.ravel() for field in landmarks[:5])
    batch = tuple(curves.valid.shape)

    def by_noise(tensor: TensorVariable) -> TensorVariable:
        """Turn (points, *batch) into (noises, points)."""
        return tensor.reshape((tensor.shape[0], width.shape[0])).T

    def sample(curve: Curve, points: TensorVariable) -> TensorVariable:
        return by_noise(curve(points.T.reshape((points.shape[1], *batch))))

    breakpoints, radii = by_noise(landmarks.breakpoints), by_noise(landmarks.radii)
    knots = np.array([knot(index, pieces) for index in range(pieces + 1)])
    points, weights = _SamplePoints()(pt.sort(frozen(breakpoints)), width, knots[None])
    table, errors, safe_points, leverage = _FitPieces()(
        points,
        weights,
        sample(curves.log_cdf, points),
        sample(curves.log_pdf, points),
        median,
        width,
    )
    # Its derivative is how far a change in the parameters moves the noise. Its values go unused.
    leverage /= width[:, None] + abs(safe_points - breakpoints[:, 0, None])
    shift = (sample(curves.log_cdf, safe_points) * leverage).reshape((-1, ORDER)) @ TO_POWERS.T
    summary = pt.stack([width, lower, upper, reach, pt.full_like(width, _RACE_TOLERANCE)], axis=1)
    which = pt.arange(width.shape[0]).reshape(batch)
    valid = curves.valid.all() & pt.all(errors < _MOST_ERROR)
    return [which, valid, summary, pt.stack([breakpoints, radii], axis=1), table, shift]
