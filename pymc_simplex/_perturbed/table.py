"""Tabulating a noise for the kernel, in the coordinates that `_kernels/noise_table.py` describes.

The curves are evaluated at a few thousand points for each call, however many rows there are.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._kernels.noise_table import ORDER, knot
from pymc_simplex._perturbed.curves import Curves
from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.survey import Survey

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(ORDER)
_TO_POWERS = np.linalg.inv(np.vander(_NODES)).T
_TO_LAST_TERMS = np.linalg.inv(np.polynomial.chebyshev.chebvander(_NODES, ORDER - 1))[-1]
_NOTHING = np.r_[np.zeros(ORDER - 1), -np.inf]
_RACE_TOLERANCE = 1e-10
# A table this far from unit mass, or this rough, has met an atom, a spike or an unseen kink.
_MOST_ERROR = 1e-6


def tabulate(curves: Curves, landmarks: Survey, pieces: int) -> list[TensorVariable]:
    """Return a `Noise`'s fields from `which` to `shift`."""
    median, width, lower, upper, reach, marks, radii = landmarks
    batch = tuple(curves.valid.shape)

    def by_noise(tensor: TensorVariable) -> TensorVariable:
        """Turn (points, *batch) into (noises, points)."""
        return tensor.reshape((tensor.shape[0], -1)).T

    def by_piece(tensor: TensorVariable) -> TensorVariable:
        return by_noise(tensor).reshape((-1, ORDER))

    points, masses = _points(pt.sort(marks, axis=0), width, pieces)
    log_cdf, log_pdf = curves.log_cdf(points), curves.log_pdf(points)
    # Formulas overflow far to the right, where the CDF is 1, and lose all digits far to the left.
    log_cdf = by_piece(pt.where((points > median) & ~(log_cdf > -1), 0, log_cdf))
    has_cdf = (log_cdf > -1e12).all(-1, keepdims=True)
    log_cdf = pt.where(has_cdf, log_cdf, 0)
    has_cdf &= (_roughness(log_cdf) < 1) | (log_cdf.max(-1, keepdims=True) > -30)
    log_pdf = by_piece(log_pdf)
    has_pdf = has_cdf & (abs(log_pdf) < 1e12).all(-1, keepdims=True)
    log_hazard = pt.where(has_pdf, log_pdf - log_cdf, 0)
    has_pdf &= _roughness(log_hazard) < 1
    table = pt.concatenate(
        [
            pt.where(has_cdf, _product(log_cdf, _TO_POWERS), _NOTHING),
            pt.where(has_pdf, _product(log_hazard, _TO_POWERS), _NOTHING),
        ],
        axis=-1,
    )

    masses = pt.where(has_pdf, by_piece(masses) * pt.exp(log_pdf), 0)
    errors = masses * (_roughness(log_cdf) + _roughness(log_hazard))
    mass, error = (t.reshape((curves.valid.size, -1)).sum(-1) for t in (masses, errors))
    valid = curves.valid.all() & pt.all(abs(mass - 1) + error < _MOST_ERROR)

    # A change in the parameters moves the noise at z by -dF / f. This table has that derivative,
    # and its values go unused. Points where the derivative could be NaN are moved to the median.
    usable = has_pdf & (log_hazard > -600).all(-1, keepdims=True)
    usable &= (log_cdf > -1e8).all(-1, keepdims=True)
    is_safe = pt.repeat(usable, ORDER, axis=-1).reshape((curves.valid.size, -1)).T
    safe_points = pt.where(is_safe.reshape(tuple(points.shape)), points, median)
    leverage = frozen(pt.where(usable, -pt.exp(-log_hazard), 0))
    shift = _product(by_piece(curves.log_cdf(safe_points)) * leverage, _TO_POWERS)

    outline = pt.stack([width, lower, upper, reach, pt.full_like(width, _RACE_TOLERANCE)])
    marks = pt.stack([by_noise(marks), by_noise(radii)], axis=1)
    which = pt.arange(marks.shape[0]).reshape(batch)
    return [which, valid, by_noise(outline), marks, frozen(table), shift]


def _points(
    marks: TensorVariable, width: TensorVariable, pieces: int
) -> tuple[TensorVariable, TensorVariable]:
    """Return the Gauss nodes of every piece of every segment, and their weights in z."""
    knots = np.array([knot(index, pieces) for index in range(pieces + 1)])
    middles, halves = (knots[1:] + knots[:-1])[:, None] / 2, np.diff(knots)[:, None] / 2
    odds = pt.shape_padright(np.exp(middles + halves * _NODES).ravel(), width.ndim)
    steps = pt.shape_padright((halves * _WEIGHTS).ravel(), width.ndim)
    below, above = marks[:-1, None], marks[1:, None]
    from_below, from_above = (above - below) * (odds / (1 + odds)), (above - below) / (1 + odds)
    between = pt.where(odds < 1, below + from_below, above - from_above)
    points = [(marks[0] - width / odds)[None], between, (marks[-1] + width * odds)[None]]
    slopes = [(width / odds)[None], from_below / (1 + odds), (width * odds)[None]]
    shape = (-1, *width.shape)
    return pt.concatenate(points).reshape(shape), (pt.concatenate(slopes) * steps).reshape(shape)


def _product(samples: TensorVariable, matrix: np.ndarray) -> TensorVariable:
    return (samples[..., None] * matrix).sum(-2)


def _roughness(samples: TensorVariable) -> TensorVariable:
    return abs(_product(samples, _TO_LAST_TERMS[:, None]))
