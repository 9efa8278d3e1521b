"""A mixture's components, whether they were given as a list or as one batched distribution.

Functions here take `components`, the inputs of a mixture's node after the weights. What they
return has the components along its first axis.
"""

from collections.abc import Callable, Sequence

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.multivariate import PrecisionMvNormalRV
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from pymc_simplex._mixture.gaussian import gaussian_logp, is_complete

type Components = Sequence[TensorVariable]


def _mean_and_cov(component: TensorVariable) -> tuple[TensorVariable, TensorVariable] | None:
    op, parameters = component.owner.op, component.owner.inputs[2:]
    if type(op) is NormalRV:
        mean, sigma = (parameter.astype("float64") for parameter in parameters)
        # Keeping the sign makes a negative sigma an invalid variance.
        return mean[..., None], (sigma * abs(sigma))[..., None, None]
    if type(op) is MvNormalRV:
        return parameters[0], parameters[1]
    if isinstance(op, PrecisionMvNormalRV):
        return parameters[0], pt.linalg.inv(parameters[1])
    return None


def stack_parameter(given: Sequence[TensorVariable], core_ndim: int) -> TensorVariable:
    """Gather one parameter of all the components. If they share it, the first axis has length 1."""
    if len(given) == 1:
        return pt.moveaxis(pt.atleast_Nd(given[0], n=core_ndim + 1), -core_ndim - 1, 0)
    if all(equal_computations([given[0]], [other]) for other in given[1:]):
        return given[0][None]
    return pt.stack(pt.broadcast_arrays(*given))


def align(parameter: TensorVariable, ndim: int) -> TensorVariable:
    """Insert axes after the first, so that the others line up with those of a value."""
    return pt.expand_dims(parameter, tuple(range(1, 1 + ndim - parameter.ndim)))


def gaussian_parameters(components: Components) -> tuple[TensorVariable, TensorVariable] | None:
    """Return means (K or 1, ..., D) and covariances (K or 1, ..., D, D), or None if not Gaussian.

    A `Normal` has one feature. The middle axes are dropped when no parameter varies by row.
    """
    parameters = [found for component in components if (found := _mean_and_cov(component))]
    if len(parameters) < len(components):
        return None
    means, covs = zip(*parameters, strict=True)
    mean, cov = stack_parameter(means, 1), stack_parameter(covs, 2)
    if all(mean.type.broadcastable[1:-1] + cov.type.broadcastable[1:-2]):
        return mean.squeeze(tuple(range(1, mean.ndim - 1))), cov.squeeze(
            tuple(range(1, cov.ndim - 2))
        )
    return mean, cov


def as_rows(components: Components, value: TensorVariable) -> TensorVariable:
    """Give the value of a scalar mixture an axis of one feature."""
    return value if components[0].owner.op.ndim_supp else value[..., None]


def each_component(
    function: Callable[..., TensorVariable], components: Components, value: TensorVariable
) -> TensorVariable:
    """Evaluate `function`, which is `pm.logp` or `pm.logcdf`, for every component."""
    if len(components) > 1:
        return pt.stack(pt.broadcast_arrays(*(function(each, value) for each in components)))
    value = pt.expand_dims(value, -components[0].owner.op.ndim_supp - 1)
    return pt.moveaxis(function(components[0], value), -1, 0)


def component_logps(components: Components, value: TensorVariable) -> TensorVariable:
    """Return each component's log density at `value`. Gaussians marginalise NaN features."""
    if (parameters := gaussian_parameters(components)) is None:
        return each_component(pm.logp, components, value)
    (mean, cov), x = parameters, as_rows(components, value)
    ndim = max(x.ndim + 1, mean.ndim, cov.ndim - 1)
    logps, definite = gaussian_logp(x, align(mean, ndim), align(cov, ndim + 1), is_complete(x))
    return check_parameters(logps, definite, msg="sigma > 0, posdef covariance")
