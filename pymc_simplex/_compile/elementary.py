"""`exp` and `log` of `Lanes`, to a few units in the last place. The C library's are scalar."""

import math

import numpy as np

from pymc_simplex._compile.jit import inline
from pymc_simplex._compile.lanes import Lanes, merge_bits, polynomial, shift_bits, where

# Two parts, so that a whole multiple of the first is exact.
_LOG2_HIGH = round(math.log(2) * 2**32) / 2**32
_LOG2_LOW = -4.2009150726810846e-11
# A double of this size has no fraction, so its low bits spell out whatever integer is added to it.
_WHOLE = 2.0**52
_EXPONENT_BIAS = 1023.0
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inline
def exp(x: Lanes) -> Lanes:
    """Exponentiate. Below -708 the result is zero, and above 709 it is infinite."""
    biased_twos = x * (1 / math.log(2)) + (_WHOLE + _EXPONENT_BIAS)
    twos = biased_twos - (_WHOLE + _EXPONENT_BIAS)
    remainder = x - twos * _LOG2_HIGH - twos * _LOG2_LOW
    result = polynomial(_EXP_SERIES, remainder) * shift_bits(biased_twos, 52)
    return where(x < -708.0, 0.0, where(x > 709.0, np.inf, result))


@inline
def log(x: Lanes) -> Lanes:
    """Take the natural logarithm."""
    subnormal = x < 2.0**-1022
    normal = where(subnormal, x * _WHOLE, x)
    twos = merge_bits(shift_bits(normal, -52), _WHOLE) - (_WHOLE + _EXPONENT_BIAS)
    mantissa = merge_bits(shift_bits(shift_bits(normal, 12), -12), 1.0)
    high = mantissa > math.sqrt(2)
    mantissa = where(high, mantissa * 0.5, mantissa)
    twos += where(high, 1.0, 0.0) - where(subnormal, 52.0, 0.0)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    result = ratio * polynomial(_ATANH_SERIES, ratio * ratio) + twos * _LOG2_LOW + twos * _LOG2_HIGH
    edge = where(x == 0.0, -np.inf, where(x < 0.0, np.nan, x))
    return where((x > 0.0) & (x < np.inf), result, edge)
