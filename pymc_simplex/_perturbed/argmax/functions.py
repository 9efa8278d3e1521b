"""`perturbed_argmax`, its logarithm and its inverse."""

import numpy as np
import pytensor.tensor as pt
from numpy.lib.array_utils import normalize_axis_index
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._ops.normalizer import along_axis, as_floats
from pymc_simplex._ops.observed import known_value
from pymc_simplex._perturbed.argmax import independent
from pymc_simplex._perturbed.argmax.kernels.race import LOG_PROBABILITIES, PROBABILITIES
from pymc_simplex._perturbed.noise.description import (
    CorrelatedNoise,
    IndependentNoise,
    as_distribution,
    as_independent,
    describe_independent,
    describe_noise,
)
from pymc_simplex._perturbed.probit import correlated
from pymc_simplex._perturbed.probit.correlated import check_covariance


def perturbed_argmax(
    x: TensorLike, noise: str | TensorVariable = "normal", axis: int = -1
) -> TensorVariable:
    r"""Return the probability that each entry is the largest once noise is added.

    For independent noise with densities :math:`f` and CDFs :math:`F`,

    .. math::

        p_i = \int f_i(t - x_i) \prod_{j \ne i} F_j(t - x_j) \, dt

    Gumbel noise gives softmax, and normal noise the independent multinomial probit. The absolute
    error is below 1e-12 for normal, Gumbel and logistic noise, and below 1e-8 for other
    independent noise. Correlated noise has the accuracy given under `PerturbedCategorical`.

    Parameters
    ----------
    x : tensor_like
        Scores, of any rank. An entry of ``-inf`` gets probability zero. A row that is all ``-inf``,
        or has a NaN or ``+inf``, gives NaN in that row alone.
    noise : str or unnamed distribution, default "normal"
        One of "normal", "gumbel", "logistic", "laplace", "cauchy", "uniform" and "exponential", in
        SciPy's standard form, or a continuous ``pm.X.dist(...)`` with a CDF. Its parameters may be
        random variables, and broadcast against `x`: each option can have its own scale.
        ``pm.MvNormal.dist(...)`` correlates up to 20 options. Its last axis goes with `axis`.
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


def inverse_perturbed_argmax(
    p: TensorLike, noise: str | TensorVariable = "normal", axis: int = -1
) -> TensorVariable:
    """Return the scores, with mean zero, for which `perturbed_argmax` gives these probabilities.

    This turns market shares into utilities, or the odds of a race into abilities. The scores are
    accurate to 1e-9 of the noise's scale, and have gradients in `p` and in the noise's parameters.

    Parameters
    ----------
    p : tensor_like
        Probabilities, of any rank. They are divided by their sum, so counts or percentages serve
        too. A zero gets the score ``-inf``, and the mean is taken over the other entries.
    noise : str or unnamed distribution, default "normal"
        A name or a continuous, univariate ``pm.X.dist(...)``, as for `perturbed_argmax`.
    axis : int, default -1
        The axis along which the entries compete.

    Returns
    -------
    TensorVariable
        Scores with the shape of `p`. Negative or missing entries of a constant `p` are refused.
        If `p` is computed, they make their row NaN.

    Examples
    --------
    >>> inverse_perturbed_argmax([0.728751, 0.224098, 0.047151]).eval().round(4) + 0
    array([ 1.,  0., -1.])
    """
    distribution = as_independent(noise, "inverse_perturbed_argmax")
    p = as_floats(p, "p")
    if p.ndim == 0:
        raise ValueError("p must have an axis of options, got a scalar")
    _check_probabilities(p, axis)
    oriented = _oriented(describe_independent(distribution), distribution, p, axis)
    return along_axis(lambda rows: independent.scores(rows, oriented), p, axis).astype(p.dtype)


def _normalize(task: int, x: TensorLike, noise: str | TensorVariable, axis: int) -> TensorVariable:
    distribution, x = as_distribution(noise), as_floats(x)
    if x.ndim == 0:
        raise ValueError("x must have an axis to normalize, got a scalar")
    described = describe_noise(distribution)
    if isinstance(described, CorrelatedNoise):
        _check_rank(distribution, x)
        scores = pt.moveaxis(x, normalize_axis_index(axis, x.ndim), -1)
        check_covariance(scores, described)
        return pt.moveaxis(correlated.probabilities(scores, described, task), -1, axis).astype(
            x.dtype
        )
    oriented = _oriented(described, distribution, x, axis)
    results = along_axis(lambda rows: independent.probabilities(rows, oriented, task), x, axis)
    return results.astype(x.dtype)


def _oriented(
    noise: IndependentNoise, distribution: TensorVariable, x: TensorVariable, axis: int
) -> IndependentNoise:
    _check_rank(distribution, x)
    return noise.swapaxes(normalize_axis_index(axis, x.ndim), x.ndim)


def _check_rank(distribution: TensorVariable, x: TensorVariable) -> None:
    if distribution.ndim > x.ndim:
        raise ValueError(f"noise has {distribution.ndim} axes, but x has only {x.ndim}")


def _check_probabilities(p: TensorVariable, axis: int) -> None:
    """Refuse probabilities that no scores give, if they are known when the graph is built."""
    if (values := known_value(p)) is None or values.size == 0:
        return
    if (wrong := values[~((values >= 0) & (values < np.inf))]).size:
        raise ValueError(f"p must be finite and not negative, got {wrong[0]:g}")
    if (values.max(axis) == 0).any():
        raise ValueError("p has a row of nothing but zeros")
