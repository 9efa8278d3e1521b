"""Preparing scores for the Ops, with the options along the last axis."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.noise.description import REQUIREMENT, IndependentNoise


def behind_leader(x: TensorVariable) -> TensorVariable:
    """Subtract each row's best score, so that huge scores don't swamp what is added to them."""
    best = frozen(x.max(-1, keepdims=True))
    return x - pt.where(abs(best) < np.inf, best, 0)


def shifted(x: TensorVariable, location: TensorVariable) -> TensorVariable:
    """Add the noise's location to the scores, up to a constant in each row."""
    x = x.astype("float64")
    if _is_constant(location, 0):
        return x + location
    return behind_leader(x) + location


def is_common(noise: IndependentNoise, family: int) -> bool:
    """Tell whether the noise is of this family, with one scale for all the options in a row."""
    return noise.family == family and all(noise.scale.type.broadcastable[-1:])


def _is_constant(parameter: TensorVariable, value: float) -> bool:
    if isinstance(parameter, Constant):
        return bool(np.all(parameter.data == value))
    return bool(
        pt.get_underlying_scalar_constant_value(parameter, raise_not_constant=False) == value
    )


def located(x: TensorVariable, noise: IndependentNoise) -> TensorVariable:
    """Add the noise's location, and give the scores the shape of all its parameters."""
    return pt.broadcast_arrays(shifted(x, noise.location), noise.scale, noise.which)[0]


def standardized(x: TensorVariable, noise: IndependentNoise) -> TensorVariable:
    """Put the scores in units of the noise's scale."""
    if _is_constant(noise.scale, 1):
        return x
    # Dividing -inf would put a NaN in the scale's gradient. PyTensor would undo an inner `where`.
    is_absent = pt.eq(x, -np.inf)
    finite = pt.maximum(behind_leader(x), pt.where(is_absent, 0.0, -np.inf))
    return pt.where(is_absent, -np.inf, finite / noise.scale)


def checked(results: TensorVariable, noise: IndependentNoise, otherwise: float) -> TensorVariable:
    """Return `otherwise` in place of the results if the noise is not valid."""
    # NumPyro drops parameter checks, and would be drawn to whatever a failed table gives.
    return check_parameters(pt.where(noise.valid, results, otherwise), noise.valid, msg=REQUIREMENT)
