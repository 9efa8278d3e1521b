"""`perturbed_argmax` and `log_perturbed_argmax`, and the choice of a method for each noise."""

import math

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.special import log_softmax, softmax

from pymc_simplex._ops.normalizer import along_axis, as_floats, as_matrix
from pymc_simplex._perturbed.kernels.noises import GUMBEL, NORMAL
from pymc_simplex._perturbed.kernels.race import LOG_CHOSEN, LOG_PROBABILITIES, PROBABILITIES
from pymc_simplex._perturbed.noise import REQUIREMENT, Noise, as_distribution, describe
from pymc_simplex._perturbed.normal_race import NormalRace
from pymc_simplex._perturbed.probit import Probit
from pymc_simplex._perturbed.race import Race


def perturbed_argmax(
    x: TensorLike, noise: str | TensorVariable = "normal", axis: int = -1
) -> TensorVariable:
    r"""Return the probability that each entry is the largest once independent noise is added.

    .. math::

        p_i = \int f_i(t - x_i) \prod_{j \ne i} F_j(t - x_j) \, dt

    Gumbel noise gives softmax, and normal noise the independent multinomial probit. The absolute
    error is below 1e-12 for normal, Gumbel and logistic noise, and below 1e-8 for the others.

    Parameters
    ----------
    x : tensor_like
        Scores, of any rank. An entry of ``-inf`` gets probability zero. A row that is all ``-inf``,
        or has a NaN or ``+inf``, gives NaN in that row alone.
    noise : str or unnamed distribution, default "normal"
        One of "normal", "gumbel", "logistic", "laplace", "cauchy", "uniform" and "exponential", in
        SciPy's standard form, or a continuous ``pm.X.dist(...)`` with a CDF. Its parameters may be
        random variables, and broadcast against `x`: each option can have its own scale.
    axis : int, default -1
        The axis along which the entries compete.

    Returns
    -------
    TensorVariable
        Probabilities with the shape of `x`, in float32 if `x` is.

    See Also
    --------
    log_perturbed_argmax : The logarithm, accurate where the probability underflows.
    PerturbedCategorical : The distribution of the winner.

    References
    ----------
    Su Jianlin (2022) proposed this family as an alternative to softmax.

    Examples
    --------
    >>> perturbed_argmax([1, 0, -1]).eval().round(4)
    array([0.7288, 0.2241, 0.0472])
    """
    return _normalize(PROBABILITIES, x, noise, axis)


def log_perturbed_argmax(
    x: TensorLike, noise: str | TensorVariable = "normal", axis: int = -1
) -> TensorVariable:
    """Return the logarithm of `perturbed_argmax`, with relative accuracy far into the tails.

    Parameters
    ----------
    x : tensor_like
        Scores, as for `perturbed_argmax`.
    noise : str or unnamed distribution, default "normal"
        A name or a continuous ``pm.X.dist(...)``, as for `perturbed_argmax`.
    axis : int, default -1
        The axis along which the entries compete.

    Returns
    -------
    TensorVariable
        Log-probabilities with the shape of `x`. An entry that can't win gets ``-inf``.

    Examples
    --------
    >>> log_perturbed_argmax([-60, 0]).eval()[0].round(4)
    np.float64(-904.6673)
    """
    return _normalize(LOG_PROBABILITIES, x, noise, axis)


def probabilities(x: TensorVariable, noise: Noise, task: int = PROBABILITIES) -> TensorVariable:
    """Return every option's probability, or its logarithm, along the last axis."""
    x = _centred(x, noise)
    if _is_common(noise, GUMBEL):
        normalize = softmax if task == PROBABILITIES else log_softmax
        results = normalize(_standardized(x, noise), axis=-1)
    elif _is_common(noise, NORMAL) and task == PROBABILITIES:
        results = NormalRace()(_standardized(x, noise))
    else:
        results = _race(task, x, noise, np.zeros(0, np.int64)).reshape(tuple(x.shape))
    return _checked(results, noise, task)


def log_chosen(x: TensorVariable, noise: Noise, chosen: TensorVariable) -> TensorVariable:
    """Return the log-probability that `chosen` wins along the last axis, without the others'."""
    x, chosen = pt.broadcast_arrays(_centred(x, noise), chosen.astype("int64")[..., None])
    chosen = chosen[..., 0]
    if _is_common(noise, NORMAL):
        log_p, _ = Probit()(as_matrix(_standardized(x, noise)), chosen.ravel())
    elif _is_common(noise, GUMBEL):
        picked = pt.eq(pt.arange(x.shape[-1]), chosen[..., None])
        log_p = pt.where(picked, log_softmax(_standardized(x, noise), axis=-1), 0).sum(-1)
        log_p = pt.where((chosen >= 0) & (chosen < x.shape[-1]), log_p, -np.inf)
    else:
        log_p = _race(LOG_CHOSEN, x, noise, chosen.ravel())
    return _checked(log_p.reshape(tuple(chosen.shape)), noise, LOG_CHOSEN)


def _normalize(task: int, x: TensorLike, noise: str | TensorVariable, axis: int) -> TensorVariable:
    distribution, x = as_distribution(noise), as_floats(x)
    if distribution.ndim > x.ndim:
        raise ValueError(f"noise has {distribution.ndim} axes, but x has only {x.ndim}")

    def last_axis(scores: TensorVariable) -> TensorVariable:
        return probabilities(scores, describe(distribution).swapaxes(axis, x.ndim), task)

    return along_axis(last_axis, x, axis).astype(x.dtype)


def _race(task: int, x: TensorVariable, noise: Noise, chosen: TensorLike) -> TensorVariable:
    x, scale, which = map(as_matrix, pt.broadcast_arrays(x, noise.scale, noise.which))
    tables = noise.outline, noise.marks, noise.table
    settings, no_cotangent = np.array([noise.family, task], np.int64), np.zeros((0, 0))
    return Race(task)(settings, x, scale, noise.shift, which, *tables, chosen, no_cotangent)[0]


def _is_common(noise: Noise, family: int) -> bool:
    """Tell whether the noise is of this family, with one scale for all the options in a row."""
    return noise.family == family and all(noise.scale.type.broadcastable[-1:])


def _centred(x: TensorVariable, noise: Noise) -> TensorVariable:
    return pt.broadcast_arrays(x.astype("float64") + noise.location, noise.scale, noise.which)[0]


def _standardized(x: TensorVariable, noise: Noise) -> TensorVariable:
    # Dividing -inf would put a NaN in the scale's gradient. PyTensor would undo an inner `where`.
    floor = -math.sqrt(np.finfo(pytensor.config.floatX).max)
    return pt.where(pt.eq(x, -np.inf), -np.inf, pt.maximum(x, floor) / noise.scale)


def _checked(results: TensorVariable, noise: Noise, task: int) -> TensorVariable:
    # NumPyro drops parameter checks, and would be drawn to whatever a failed table gives.
    results = pt.where(noise.valid, results, np.nan if task == PROBABILITIES else -np.inf)
    return check_parameters(results, noise.valid, msg=REQUIREMENT)
