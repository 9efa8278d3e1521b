"""The derivatives of entmax in terms of its result.

`alpha` has one value a row. Entries off the support are selected away, never multiplied by zero,
since `log(p)` downstream makes their cotangents NaN.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_simplex._entmax.kernels.pullback import LOG_HEADROOM, REMAINDER_SERIES, SERIES_RADIUS


def of_sparsemax(p: TensorVariable, direction: TensorVariable) -> TensorVariable:
    """Do as `in_scores` for an alpha of 2, where every slope on the support is one."""
    values = pt.where(p <= 0, 0, direction)
    return pt.where(p <= 0, 0, values - _total(values) / _total(pt.sign(p)))


def in_scores(
    p: TensorVariable, alpha: TensorVariable, direction: TensorVariable
) -> TensorVariable:
    """Multiply by the Jacobian in `x`, which is symmetric: `diag(s) - outer(s, s) / sum(s)`."""
    slopes = _slopes(p, alpha)
    return slopes * _centre(p, slopes, direction)


def pull_back_to_alpha(
    p: TensorVariable, alpha: TensorVariable, cotangent: TensorVariable
) -> TensorVariable:
    """Return the gradient in each row's alpha."""
    slopes = _slopes(p, alpha)
    return _total(_alpha_slopes(p, alpha, slopes) * _centre(p, slopes, cotangent))


def push_from_alpha(
    p: TensorVariable, alpha: TensorVariable, tangent: TensorVariable
) -> TensorVariable:
    """Return the change in `p` for a change in each row's alpha."""
    slopes = _slopes(p, alpha)
    alpha_slopes = _alpha_slopes(p, alpha, slopes)
    return pt.where(
        p <= 0, 0, (alpha_slopes - slopes / _total(slopes) * _total(alpha_slopes)) * tangent
    )


def _total(x: TensorVariable) -> TensorVariable:
    # PyTensor accumulates in float64, and under JAX forgets to convert back.
    return x.sum(-1, keepdims=True, acc_dtype=x.dtype)


def _slopes(p: TensorVariable, alpha: TensorVariable) -> TensorVariable:
    """Differentiate `p` in its own score with the threshold held still: `p ** (2 - alpha)`."""
    log_p, cap = pt.log(pt.where(p <= 0, 1, p)), np.log(np.finfo(p.dtype).max) - LOG_HEADROOM
    return pt.where(p <= 0, 0, pt.exp(pt.minimum((2 - alpha) * log_p, cap)))


def _alpha_slopes(
    p: TensorVariable, alpha: TensorVariable, slopes: TensorVariable
) -> TensorVariable:
    """Differentiate `p` in alpha with the threshold held still.

    That is `(p * (1 + y) - slopes) / degree ** 2`, with `y = -degree * log(p)`. Near alpha = 1 it
    takes a series. For large alpha the slopes are huge and are left out, since the threshold's
    own change cancels them.
    """
    degree = alpha - 1
    log_p = pt.log(pt.where(p <= 0, 1, p))
    y = -degree * log_p
    is_near = (degree < 0.5) & (y < SERIES_RADIUS)
    small, series = pt.where(is_near, y, 0), 0.0
    for coefficient in REMAINDER_SERIES:
        series = series * small + coefficient
    far = (p * (1 + y) - pt.where(degree < 0.5, slopes, 0)) / pt.where(is_near, 1, degree) ** 2
    return pt.where(is_near, -p * log_p**2 * series, far)


def _centre(p: TensorVariable, slopes: TensorVariable, values: TensorVariable) -> TensorVariable:
    """Subtract the mean that the slopes weight."""
    values = pt.where(p <= 0, 0, values)
    # One slope can dwarf the rest. Measured from its value, the mean keeps its digits.
    dominant = slopes > _total(slopes) / 2
    values = pt.where(dominant, 0, values - _total(pt.where(dominant, values, 0)))
    return pt.where(p <= 0, 0, values - _total(slopes * values) / _total(slopes))
