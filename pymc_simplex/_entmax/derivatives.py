"""The derivatives of entmax in terms of its result, written once for PyTensor and for JAX.

`xp` is `pytensor.tensor` or `jax.numpy`. `alpha` is an array with one value a row, or a float,
which opens shortcuts. Entries off the support are selected away, never multiplied by zero, since
`log(p)` downstream makes their cotangents NaN.
"""

from typing import Any

import numpy as np
from pytensor.tensor import TensorVariable

from pymc_simplex._kernels.entmax_pullback import LOG_HEADROOM, REMAINDER_SERIES, SERIES_RADIUS

type Array = Any


def in_scores(xp: Any, p: Array, alpha: Array, direction: Array) -> Array:
    """Multiply by the Jacobian in `x`, which is symmetric: `diag(s) - outer(s, s) / sum(s)`."""
    slopes = _slopes(xp, p, alpha)
    return slopes * _centre(xp, p, alpha, slopes, direction)


def pull_back_to_alpha(xp: Any, p: Array, alpha: Array, cotangent: Array) -> Array:
    """Return the gradient in each row's alpha."""
    slopes = _slopes(xp, p, alpha)
    return _total(_drifts(xp, p, alpha, slopes) * _centre(xp, p, alpha, slopes, cotangent))


def push_from_alpha(xp: Any, p: Array, alpha: Array, tangent: Array) -> Array:
    """Return the change in `p` for a change in each row's alpha."""
    slopes = _slopes(xp, p, alpha)
    drifts = _drifts(xp, p, alpha, slopes)
    return xp.where(p <= 0, 0, (drifts - slopes / _total(slopes) * _total(drifts)) * tangent)


def _total(x: Array) -> Array:
    # PyTensor accumulates in float64, and under JAX forgets to convert back.
    options = {"acc_dtype": x.dtype} if isinstance(x, TensorVariable) else {}
    return x.sum(-1, keepdims=True, **options)


def _slopes(xp: Any, p: Array, alpha: Array) -> Array:
    """Differentiate `p` in its own score with the threshold held still: `p ** (2 - alpha)`."""
    positive = xp.where(p <= 0, 1, p)
    if isinstance(alpha, float) and alpha == 2:
        slopes = xp.sign(positive)
    elif isinstance(alpha, float) and alpha == 1.5:
        slopes = xp.sqrt(positive)
    else:
        cap = np.log(np.finfo(p.dtype).max) - LOG_HEADROOM
        slopes = xp.exp(xp.minimum((2 - alpha) * xp.log(positive), cap))
    return xp.where(p <= 0, 0, slopes)


def _drifts(xp: Any, p: Array, alpha: Array, slopes: Array) -> Array:
    """Differentiate `p` in alpha with the threshold held still.

    That is `(p * (1 + y) - slopes) / bend ** 2`, with `y = -bend * log(p)`. Near alpha = 1 it takes
    a series. For large alpha the slopes are huge and are left out: the threshold absorbs them.
    """
    bend = alpha - 1
    log_p = xp.log(xp.where(p <= 0, 1, p))
    y = -bend * log_p
    is_near = (bend < 0.5) & (y < SERIES_RADIUS)
    small, series = xp.where(is_near, y, 0), 0.0
    for coefficient in REMAINDER_SERIES:
        series = series * small + coefficient
    far = (p * (1 + y) - xp.where(bend < 0.5, slopes, 0)) / xp.where(is_near, 1, bend) ** 2
    return xp.where(is_near, -p * log_p**2 * series, far)


def _centre(xp: Any, p: Array, alpha: Array, slopes: Array, values: Array) -> Array:
    """Subtract the mean that the slopes weight."""
    values = xp.where(p <= 0, 0, values)
    if not (isinstance(alpha, float) and alpha <= 2):
        # One slope can dwarf the rest. Measured from its value, the mean keeps its digits.
        dominant = slopes > _total(slopes) / 2
        values = xp.where(dominant, 0, values - _total(xp.where(dominant, values, 0)))
    return xp.where(p <= 0, 0, values - _total(slopes * values) / _total(slopes))
