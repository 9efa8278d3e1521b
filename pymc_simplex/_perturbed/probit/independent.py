"""The Op for the commonest job: the log-probability of a choice under normal noise of one scale."""

import math
from functools import reduce

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_simplex._perturbed.frozen import frozen
from pymc_simplex._perturbed.likelihood_op import LikelihoodOp
from pymc_simplex._perturbed.noise.kernels.formulas import NORMAL_TAIL, PIVOT
from pymc_simplex._perturbed.probit.kernels.independent import probit
from pymc_simplex._perturbed.probit.kernels.integral import DROP

_MOST_OPTIONS = 10_000
# As the kernel's, but an accelerator may hold its square in float32.
_FAR = 1e15
# The log of how much wider the nodes lie at the right end, where the integrand is smoother.
_FLARE = 0.7


def option_count(x: TensorVariable) -> int:
    """Return the number of options that a rule in a graph must suit, which is many if unknown."""
    (options,) = constant_fold([x.shape[-1]], raise_not_constant=False)
    return _MOST_OPTIONS if isinstance(options, Variable) else int(options)


def _fixed_rule(options: int) -> tuple[int, np.ndarray, np.ndarray]:
    """Return a number of Newton steps, and a column each of nodes on [0, 1] and their weights.

    A graph can't fit its rule to the data, as the kernel does. These sizes gave an error of 3e-13
    in a scan of gaps and ties.
    """
    doublings = math.log2(max(options, 2))
    u, step = np.linspace(0, _FLARE, int(25.5 + doublings * (2 + 0.6 * doublings)), retstep=True)
    positions, weights = np.array([np.expm1(u), step * np.exp(u)])[..., None] / np.expm1(_FLARE)
    return int(1 + doublings), positions, weights


def _log_cdf_and_hazard(z: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    left = z < 0
    reciprocal = 1 / (pt.where(left, -z, z) + PIVOT)
    u = 1 - 2 * PIVOT * reciprocal
    tail = reciprocal * reduce(lambda total, coefficient: total * u + coefficient, NORMAL_TAIL)
    bell = pt.exp(-0.5 * z * z)
    factor = pt.where(left, tail, 1 - tail * bell)
    hazard = pt.where(left, 1, bell) / (math.sqrt(2 * math.pi) * factor)
    return pt.log(factor) - pt.where(left, 0.5 * z * z, 0), hazard


def _slope_and_curvature(
    e: TensorVariable, leads: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    z = e + leads
    _, hazard = _log_cdf_and_hazard(z)
    return hazard.sum(0) - e, 1 + pt.where(z < -1e4, 1, hazard * (z + hazard)).sum(0)


def _integrate(leads: TensorVariable, options: int) -> tuple[TensorVariable, TensorVariable]:
    """Return log-probabilities, and their derivatives in the (rivals, rows) leads."""
    steps, positions, weights = _fixed_rule(options)
    fixed = frozen(leads)
    peak = pt.max(pt.join(0, pt.zeros((1, leads.shape[1])), -0.5 * fixed), axis=0)
    for _ in range(steps):
        slope, curvature = _slope_and_curvature(peak, fixed)
        peak += slope / curvature
    left = pt.sqrt(2 * DROP / curvature)
    fall = pt.maximum(-_slope_and_curvature(peak + left, fixed)[0], left)
    span = 2 * left + pt.sqrt(fall**2 + pt.maximum(2 * DROP - left * fall, 0)) - fall
    e = frozen(peak - left + span * positions)
    log_cdfs, hazards = _log_cdf_and_hazard(e + leads[:, None])
    exponents = log_cdfs.sum(0) - 0.5 * e * e
    level = frozen(exponents.max(0))
    terms = weights * pt.exp(exponents - level)
    mass = terms.sum(0)
    return level + pt.log(mass * span / math.sqrt(2 * math.pi)), (terms * hazards).sum(1) / mass


class Probit(LikelihoodOp):
    """Its observations are the choices, one for each row."""

    kernel = staticmethod(probit)

    def definition(self, x: TensorVariable, chosen: TensorVariable) -> list[TensorVariable]:
        columns = x.T
        position = pt.arange(columns.shape[0])[:, None]
        own = pt.where(pt.eq(position, chosen), columns, 0).sum(0)
        offered = (chosen >= 0) & (chosen < x.shape[1]) & (own > -np.inf)
        rivals = pt.where(position[1:] > chosen, columns[1:], columns[:-1])
        leads = pt.where(offered & (rivals > -np.inf), pt.clip(own - rivals, -_FAR, _FAR), _FAR)
        log_p, slopes = _integrate(leads, option_count(x))
        none = pt.zeros_like(columns[:1])
        before, after = pt.join(0, slopes, none), pt.join(0, none, slopes)
        of_rivals = pt.where(position < chosen, before, after)
        gradient = pt.where(pt.eq(position, chosen), slopes.sum(0), -of_rivals)
        validity = pt.where((columns < np.inf).all(0), 1, np.nan)
        return [pt.where(offered, log_p, -np.inf) * validity, (gradient * validity).T]
