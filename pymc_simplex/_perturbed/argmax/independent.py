"""Probabilities under independent noise, and the choice of a method for each noise.

In every function the options lie along the last axis.
"""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from pytensor.tensor.special import log_softmax, softmax

from pymc_simplex._ops.normalizer import as_matrix
from pymc_simplex._perturbed.argmax.kernels.race import (
    INVERSE,
    LOG_CHOSEN,
    LOG_TIE,
    PROBABILITIES,
)
from pymc_simplex._perturbed.argmax.normal_race import NormalRace
from pymc_simplex._perturbed.argmax.race import InverseRace, NormalTie, Race
from pymc_simplex._perturbed.noise.description import IndependentNoise
from pymc_simplex._perturbed.noise.kernels.formulas import GUMBEL, NORMAL
from pymc_simplex._perturbed.probit.independent import Probit
from pymc_simplex._perturbed.scores import checked, is_common, located, standardized


def probabilities(
    x: TensorVariable, noise: IndependentNoise, task: int = PROBABILITIES
) -> TensorVariable:
    """Return every option's probability, or its logarithm."""
    x = located(x, noise)
    if is_common(noise, GUMBEL):
        normalize = softmax if task == PROBABILITIES else log_softmax
        results = normalize(standardized(x, noise), axis=-1)
    elif is_common(noise, NORMAL) and task == PROBABILITIES:
        results = NormalRace()(standardized(x, noise))
    else:
        results = Race(task).of(x, noise).reshape(tuple(x.shape))
    return checked(results, noise, np.nan if task == PROBABILITIES else -np.inf)


def log_chosen(
    x: TensorVariable, noise: IndependentNoise, chosen: TensorVariable
) -> TensorVariable:
    """Return the log-probability that `chosen` wins, without the others'."""
    x, chosen = pt.broadcast_arrays(located(x, noise), chosen.astype("int64")[..., None])
    picked, chosen = pt.eq(pt.arange(x.shape[-1]), chosen), chosen[..., 0]
    if is_common(noise, NORMAL):
        log_p, _ = Probit()(as_matrix(standardized(x, noise)), chosen.ravel())
    elif noise.family == NORMAL:
        log_p = log_tie(x, noise, picked)
    elif is_common(noise, GUMBEL):
        log_p = pt.where(picked, log_softmax(standardized(x, noise), axis=-1), 0).sum(-1)
        log_p = pt.where((chosen >= 0) & (chosen < x.shape[-1]), log_p, -np.inf)
    else:
        log_p = Race(LOG_CHOSEN).of(x, noise, chosen.ravel()).squeeze(1)
    return checked(log_p.reshape(tuple(chosen.shape)), noise, -np.inf)


def log_tie(x: TensorVariable, noise: IndependentNoise, is_tied: TensorVariable) -> TensorVariable:
    """Return the log density that these options tie for first place, under centred normal noise."""
    x, is_tied, _ = pt.broadcast_arrays(x, is_tied, noise.scale)
    return NormalTie(LOG_TIE).of(x, noise, as_matrix(is_tied)).reshape(tuple(x.shape)[:-1])


def scores(p: TensorVariable, noise: IndependentNoise) -> TensorVariable:
    """Return the scores, with mean zero over the finite ones, that give these probabilities."""
    p = pt.broadcast_arrays(p.astype("float64"), noise.location, noise.scale, noise.which)[0]
    is_zero = pt.eq(p, 0)
    # Adding one to the zeros keeps NaN out of the gradients.
    log_p = pt.log(p + is_zero)

    def centred(values: TensorVariable) -> TensorVariable:
        count = (~is_zero).sum(-1, keepdims=True)
        return values - pt.where(is_zero, 0, values).sum(-1, keepdims=True) / count

    if is_common(noise, GUMBEL):
        x = pt.where(is_zero, -np.inf, 0) + centred(noise.scale * log_p)
    else:
        x = InverseRace(INVERSE).of(pt.where(is_zero, -np.inf, log_p), noise)
        x = x.reshape(tuple(p.shape))
    return checked(x - centred(noise.location + pt.zeros_like(p)), noise, np.nan)
