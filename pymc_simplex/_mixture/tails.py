"""The logarithms of tail probabilities, which are the likelihood of a censored observation.

For most families PyMC takes the upper tail as one less the lower, and that is zero below 1e-16.
The direct formulas are kept here, and not registered with PyMC, so that no other model changes.
"""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.dist_math import normal_lccdf
from pymc.distributions.distribution import support_point
from pymc.logprob.censoring import MeasurableClip
from pymc.vartypes import discrete_types
from pytensor.gradient import disconnected_grad
from pytensor.graph import Constant, Op
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.gaps import logp_of_floats
from pymc_simplex._mixture.parameters import broadcasts_freely

type Tail = Callable[..., TensorVariable]
type Limit = TensorVariable | None


def _from(start: float, tail: Tail) -> Tail:
    """Extend a formula that holds above `start`, where the support begins, to every value."""
    return lambda x, *rest: pt.where(x > start, tail(pt.where(x > start, x, 0.5), *rest), 0)


def _of_counts(tail: Tail) -> Tail:
    """Write P(X > x) with a formula for P(X >= count), which need hold only for count >= 1."""
    return lambda x, *rest: pt.where(x >= 0, tail(pt.maximum(pt.floor(x), 0) + 1.0, *rest), 0)


def _beta(a: TensorVariable, b: TensorVariable, x: TensorVariable) -> TensorVariable:
    return pt.where((b > 0) & (x > 0), pt.log(pt.betainc(a, b, x)), -np.inf)


#: log P(X > x), from x and the parameters of the family's Op.
UPPER_TAILS: dict[type, Tail] = {
    pm.StudentT: lambda x, nu, mu, sigma: pm.StudentT.logcdf(-x, nu, -mu, sigma),
    pm.Logistic: lambda x, mu, s: -pt.softplus((x - mu) / s),
    pm.Laplace: lambda x, mu, b: pm.Laplace.logcdf(-x, -mu, b),
    pm.Cauchy: lambda x, centre, width: pt.log(pt.arctan2(width, x - centre) / np.pi),
    pm.Gumbel: lambda x, mu, beta: pt.log1mexp(-pt.exp((mu - x) / beta)),
    pm.HalfNormal: _from(0, lambda x, mu, sigma: np.log(2) + normal_lccdf(mu, sigma, x)),
    pm.Exponential: _from(0, lambda x, scale: -x / scale),
    pm.Weibull: _from(0, lambda x, alpha, beta: -((x / beta) ** alpha)),
    pm.Gamma: _from(0, lambda x, alpha, scale: pt.log(pt.gammaincc(alpha, x / scale))),
    pm.InverseGamma: _from(0, lambda x, alpha, beta: pt.log(pt.gammainc(alpha, beta / x))),
    pm.Beta: _from(0, lambda x, a, b: _beta(b, a, 1 - x)),
    pm.Pareto: lambda x, alpha, least: alpha * pt.log(least / pt.maximum(x, least)),
    pm.Poisson: _of_counts(lambda count, mu: pt.log(pt.gammainc(count, mu))),
    pm.Binomial: _of_counts(lambda count, n, p: _beta(count, n - count + 1, p)),
    pm.NegativeBinomial: _of_counts(lambda count, n, p: _beta(count, n, 1 - p)),
    pm.Geometric: _of_counts(lambda count, p: (count - 1) * pt.log1p(-p)),
}


def _formula(op: Op) -> Tail | None:
    return next((tail for family, tail in UPPER_TAILS.items() if isinstance(op, family)), None)


def with_finite_gradient(
    tail: Tail, distribution: TensorVariable, value: TensorVariable
) -> TensorVariable:
    """Evaluate a log probability so that a probability of zero has a gradient of zero, not NaN."""
    op = distribution.owner.op
    if isinstance(op, pm.Normal) or not (broadcasts_freely(op) or _formula(op)):
        return tail(value)
    possible = disconnected_grad(tail(value)) > -np.inf
    inside = disconnected_grad(support_point(distribution))
    return pt.where(possible, tail(pt.where(possible, value, inside)), -np.inf)


def log_lower_tail(distribution: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Return log P(X <= value)."""
    return with_finite_gradient(lambda x: pm.logcdf(distribution, x), distribution, value)


def log_upper_tail(distribution: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Return log P(X > value)."""
    node, formula = distribution.owner, _formula(distribution.owner.op)

    def tail(x: TensorVariable) -> TensorVariable:
        return formula(x, *node.op.dist_params(node)) if formula else pm.logccdf(distribution, x)

    return with_finite_gradient(tail, distribution, value)


def limits(base: TensorVariable, *given: TensorVariable) -> list[Limit]:
    """Replace with None each limit that PyMC has written in one of its two ways for 'no limit'."""
    return [
        None if x is base or (isinstance(x, Constant) and np.isinf(x.data).all()) else x
        for x in given
    ]


def censoring(distribution: TensorVariable) -> tuple[TensorVariable, Limit, Limit] | None:
    """Take a censored distribution apart into its base, lower limit and upper limit."""
    if not isinstance(distribution.owner.op, CensoredRV | MeasurableClip):
        return None
    base, *given = distribution.owner.inputs
    lower, upper = limits(base, *given)
    return base, lower, upper


def censored_logp(
    base: TensorVariable, lower: Limit, upper: Limit, value: TensorVariable
) -> TensorVariable:
    """Return the log density between the limits, and the log probability of the tail at each."""

    def at(limit: TensorVariable) -> TensorVariable:
        # A limit that all the rows share is one evaluation. Otherwise some may be infinite.
        return limit if all(limit.type.broadcastable) else value

    logp, node = logp_of_floats(base, value), base.owner
    if broadcasts_freely(node.op):  # Without its size, it has a tail for each parameter alone.
        base = node.op.make_node(node.inputs[0], None, *node.op.dist_params(node)).default_output()
    if upper is not None:
        start = pt.ceil(at(upper)) - 1 if base.dtype in discrete_types else at(upper)
        tail = pt.where(value > upper, -np.inf, log_upper_tail(base, start))
        logp = pt.where(value >= upper, tail, logp)
    if lower is not None:
        tail = pt.where(value < lower, -np.inf, log_lower_tail(base, at(lower)))
        logp = pt.where(value <= lower, tail, logp)
    return logp
