"""Probabilities under independent noise, and the choice of a method for each noise.

In every function the options lie along the last axis.
"""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.graph import Constant
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.special import log_softmax, softmax

from pymc_simplex._ops.normalizer import as_matrix, broadcast_rows
from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.kernels.noises import GUMBEL, NORMAL
from pymc_simplex._perturbed.kernels.race import (
    INVERSE,
    LOG_CHOSEN,
    LOG_RANKING,
    LOG_TIE,
    PROBABILITIES,
)
from pymc_simplex._perturbed.noise import REQUIREMENT, IndependentNoise
from pymc_simplex._perturbed.normal_race import NormalRace
from pymc_simplex._perturbed.plackett_luce import PlackettLuce
from pymc_simplex._perturbed.probit import Probit
from pymc_simplex._perturbed.race import Inputs, Outputs, Race

_NOTHING = np.zeros(0, np.int64)


def probabilities(
    x: TensorVariable, noise: IndependentNoise, task: int = PROBABILITIES
) -> TensorVariable:
    """Return every option's probability, or its logarithm."""
    x = _located(x, noise)
    if _is_common(noise, GUMBEL):
        normalize = softmax if task == PROBABILITIES else log_softmax
        results = normalize(_standardized(x, noise), axis=-1)
    elif _is_common(noise, NORMAL) and task == PROBABILITIES:
        results = NormalRace()(_standardized(x, noise))
    else:
        results = _race(task, x, noise, _NOTHING).reshape(tuple(x.shape))
    return _checked(results, noise, np.nan if task == PROBABILITIES else -np.inf)


def log_chosen(
    x: TensorVariable, noise: IndependentNoise, chosen: TensorVariable
) -> TensorVariable:
    """Return the log-probability that `chosen` wins, without the others'."""
    x, chosen = pt.broadcast_arrays(_located(x, noise), chosen.astype("int64")[..., None])
    picked, chosen = pt.eq(pt.arange(x.shape[-1]), chosen), chosen[..., 0]
    if _is_common(noise, NORMAL):
        log_p, _ = Probit()(as_matrix(_standardized(x, noise)), chosen.ravel())
    elif noise.family == NORMAL:
        log_p = log_tie(x, noise, picked)
    elif _is_common(noise, GUMBEL):
        log_p = pt.where(picked, log_softmax(_standardized(x, noise), axis=-1), 0).sum(-1)
        log_p = pt.where((chosen >= 0) & (chosen < x.shape[-1]), log_p, -np.inf)
    else:
        log_p = _race(LOG_CHOSEN, x, noise, chosen.ravel()).squeeze(1)
    return _checked(log_p.reshape(tuple(chosen.shape)), noise, -np.inf)


def log_tie(x: TensorVariable, noise: IndependentNoise, is_tied: TensorVariable) -> TensorVariable:
    """Return the log density that these options tie for first place, under centred normal noise."""
    x, is_tied, _ = pt.broadcast_arrays(x, is_tied, noise.scale)
    return _race(LOG_TIE, x, noise, as_matrix(is_tied)).reshape(tuple(x.shape)[:-1])


def log_ranking(
    x: TensorVariable, noise: IndependentNoise, order: TensorVariable, top: int | None
) -> TensorVariable:
    """Return the log-probability of an order whose entries after the first `top` are the worst."""
    x, order = broadcast_rows(_located(x, noise), order.astype("int64"))
    if top is None and _is_common(noise, GUMBEL):
        log_p, _ = PlackettLuce()(as_matrix(_standardized(x, noise)), as_matrix(order))
    else:
        log_p = _race(LOG_RANKING, x, noise, as_matrix(order), top).squeeze(1)
    return _checked(log_p.reshape(tuple(x.shape)[:-1]), noise, -np.inf)


def scores(p: TensorVariable, noise: IndependentNoise) -> TensorVariable:
    """Return the scores, with mean zero over the finite ones, that give these probabilities."""
    p = pt.broadcast_arrays(p.astype("float64"), noise.location, noise.scale, noise.which)[0]
    is_zero = pt.eq(p, 0)
    # Adding one to the zeros keeps NaN out of the gradients.
    log_p = pt.log(p + is_zero)

    def centred(values: TensorVariable) -> TensorVariable:
        count = (~is_zero).sum(-1, keepdims=True)
        return values - pt.where(is_zero, 0, values).sum(-1, keepdims=True) / count

    if _is_common(noise, GUMBEL):
        x = pt.where(is_zero, -np.inf, 0) + centred(noise.scale * log_p)
    else:
        x = _race(INVERSE, pt.where(is_zero, -np.inf, log_p), noise, _NOTHING).reshape(
            tuple(p.shape)
        )
    return _checked(x - centred(noise.location + pt.zeros_like(p)), noise, np.nan)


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


def _race(
    task: int,
    x: TensorVariable,
    noise: IndependentNoise,
    observed: TensorLike,
    top: int | None = None,
) -> TensorVariable:
    x, scale, which = map(as_matrix, pt.broadcast_arrays(x, noise.scale, noise.which))
    settings = np.array([noise.family, task, np.iinfo(np.int32).max if top is None else top])
    inputs = Inputs(
        settings=settings,
        x=x,
        scale=scale,
        shift=noise.shift,
        which=which,
        outline=noise.outline,
        marks=noise.marks,
        table=noise.table,
        observed=observed,
        cotangent=np.zeros((0, 0)),
    )
    return Outputs(*Race(task)(*inputs)).results


def _is_common(noise: IndependentNoise, family: int) -> bool:
    """Tell whether the noise is of this family, with one scale for all the options in a row."""
    return noise.family == family and all(noise.scale.type.broadcastable[-1:])


def _is_constant(parameter: TensorVariable, value: float) -> bool:
    if isinstance(parameter, Constant):
        return bool(np.all(parameter.data == value))
    return bool(
        pt.get_underlying_scalar_constant_value(parameter, raise_not_constant=False) == value
    )


def _located(x: TensorVariable, noise: IndependentNoise) -> TensorVariable:
    return pt.broadcast_arrays(shifted(x, noise.location), noise.scale, noise.which)[0]


def _standardized(x: TensorVariable, noise: IndependentNoise) -> TensorVariable:
    if _is_constant(noise.scale, 1):
        return x
    # Dividing -inf would put a NaN in the scale's gradient. PyTensor would undo an inner `where`.
    is_absent = pt.eq(x, -np.inf)
    finite = pt.maximum(behind_leader(x), pt.where(is_absent, 0.0, -np.inf))
    return pt.where(is_absent, -np.inf, finite / noise.scale)


def _checked(results: TensorVariable, noise: IndependentNoise, otherwise: float) -> TensorVariable:
    # NumPyro drops parameter checks, and would be drawn to whatever a failed table gives.
    return check_parameters(pt.where(noise.valid, results, otherwise), noise.valid, msg=REQUIREMENT)
