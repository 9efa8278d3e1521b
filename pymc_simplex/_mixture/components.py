"""A mixture's components, whether they were given as a list or as one batched distribution.

Functions here take `components`, the inputs of a mixture's node after the weights. What they
return has the components along its first axis.
"""

from collections.abc import Callable, Sequence
from functools import partial

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.multivariate import PrecisionMvNormalRV
from pymc.logprob.abstract import _logprob
from pymc.logprob.utils import CheckParameterValue
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, Constant, Op, ancestors, graph_replace
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorType, TensorVariable
from pytensor.tensor.random.basic import MvNormalRV, NormalRV
from pytensor.tensor.random.op import RandomVariable

from pymc_simplex._mixture.gaussian import gaussian_logp, is_complete

type Components = Sequence[TensorVariable]


def support_ndim(components: Components) -> int:
    """Return the rank of one observation."""
    # PyMC takes a Censored or a CustomDist apart into elementwise Ops before it asks for a logp.
    ops = (variable.owner.op for variable in ancestors(components[:1]) if variable.owner)
    return next(op.ndim_supp for op in ops if hasattr(op, "ndim_supp"))


def component_count(components: Components) -> TensorVariable:
    """Return K."""
    if len(components) > 1:
        return pt.constant(len(components), dtype="int64")
    return components[0].shape[-support_ndim(components) - 1]


def with_feature_axis(components: Components, value: TensorVariable) -> TensorVariable:
    """Give the value of a scalar mixture an axis of one feature."""
    return value if support_ndim(components) else value[..., None]


def _stack(given: Sequence[TensorVariable], core_ndim: int) -> TensorVariable:
    """Gather one parameter of all the components. If they share it, the first axis has length 1."""
    if len(given) == 1:
        return pt.moveaxis(pt.atleast_Nd(given[0], n=core_ndim + 1), -core_ndim - 1, 0)
    if all(equal_computations([given[0]], [other]) for other in given[1:]):
        return given[0][None]
    return pt.stack(pt.broadcast_arrays(*given))


def _has_density_of(op: Op, family: type[Op]) -> bool:
    """Tell whether the Op is of this family, or of a subclass that keeps its log density."""
    return isinstance(op, family) and _logprob.dispatch(type(op)) is _logprob.dispatch(family)


def _mean_and_cov(component: TensorVariable) -> tuple[TensorVariable, TensorVariable] | None:
    op, parameters = component.owner.op, component.owner.inputs[2:]
    if _has_density_of(op, NormalRV):
        mean, sigma = (parameter.astype("float64") for parameter in parameters)
        # Keeping the sign makes a negative sigma an invalid variance.
        return mean[..., None], (sigma * abs(sigma))[..., None, None]
    if _has_density_of(op, MvNormalRV):
        return parameters[0], parameters[1]
    if isinstance(op, PrecisionMvNormalRV):
        return parameters[0], pt.linalg.inv(parameters[1])
    return None


def gaussian_parameters(components: Components) -> tuple[TensorVariable, TensorVariable] | None:
    """Return means (K or 1, ..., D) and covariances (K or 1, ..., D, D), or None if not Gaussian.

    A `Normal` has one feature. The middle axes are dropped when no parameter varies by row.
    """
    parameters = [found for component in components if (found := _mean_and_cov(component))]
    if len(parameters) < len(components):
        return None
    means, covs = zip(*parameters, strict=True)
    mean, cov = _stack(means, 1), _stack(covs, 2)
    if all(mean.type.broadcastable[1:-1] + cov.type.broadcastable[1:-2]):
        return mean.dimshuffle(0, mean.ndim - 1), cov.dimshuffle(0, cov.ndim - 2, cov.ndim - 1)
    return mean, cov


def broadcasts_freely(op: Op) -> bool:
    """Tell whether a family's parameters can be rearranged. Custom code may count on their axes."""
    return isinstance(op, RandomVariable) and not isinstance(op, CustomDistRV)


def _family_parameters(components: Components) -> list[TensorVariable] | None:
    """Return the stacked parameters, if the components are of one family that broadcasts."""
    op = components[0].owner.op
    # A TruncatedNormal picks its formula by whether its bounds are constants, as they came.
    if not broadcasts_freely(op) or isinstance(op, TruncatedNormalRV):
        return None
    # Vector parameters in a list may differ in length.
    if len(components) > 1 and (any(op.ndims_params) or any(c.owner.op != op for c in components)):
        return None
    by_parameter = zip(*(op.dist_params(each.owner) for each in components), strict=True)
    return list(map(_stack, by_parameter, op.ndims_params))


def _align(
    parameters: Sequence[TensorVariable], core_ndims: Sequence[int], value_batch_ndim: int
) -> list[TensorVariable]:
    """Insert axes after the components', so that the others line up with those of a value."""
    ranks = [p.ndim - 1 - core for p, core in zip(parameters, core_ndims, strict=True)]
    return [
        pt.expand_dims(parameter, tuple(range(1, 1 + max(value_batch_ndim, *ranks) - rank)))
        for parameter, rank in zip(parameters, ranks, strict=True)
    ]


def _gaussian_logps(x: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
    mean, cov = _align(parameters, (1, 2), x.ndim - 1)
    logps, definite = gaussian_logp(x, mean, cov, is_complete(x))
    return check_parameters(logps, definite, msg="sigma > 0, posdef covariance")


def _family_logps(
    node: Apply, value: TensorVariable, *parameters: TensorVariable
) -> TensorVariable:
    aligned = _align(parameters, node.op.ndims_params, value.ndim - node.op.ndim_supp)
    family = node.op.make_node(node.inputs[0], None, *aligned).default_output()
    return pm.logp(family, pt.atleast_Nd(value, n=family.ndim))


def each_component(
    function: Callable[..., TensorVariable], components: Components, value: TensorVariable
) -> TensorVariable:
    """Evaluate `function`, which is `pm.logp` or `pm.logcdf`, for every component."""
    if len(components) > 1:
        return pt.stack(pt.broadcast_arrays(*(function(each, value) for each in components)))
    value = pt.expand_dims(value, -support_ndim(components) - 1)
    return pt.moveaxis(function(components[0], value), -1, 0)


def _logp_if(
    on: TensorVariable, component: TensorVariable, value: TensorVariable
) -> TensorVariable:
    """Return a log density that gives its parameters no gradient, not even NaN, unless `on`."""
    gated = {
        parameter: pt.where(on, parameter, disconnected_grad(parameter))
        for parameter in component.owner.inputs
        if isinstance(parameter.type, TensorType)
        and parameter.dtype in pt.type.float_dtypes
        and not isinstance(parameter, Constant)
    }
    return graph_replace(pm.logp(component, value), gated, strict=False)


def component_logps(
    components: Components, value: TensorVariable, chosen: TensorVariable | None = None
) -> TensorVariable:
    """Return the log density at `value` of every component, or of those at the `chosen` positions.

    Gaussians marginalise NaN features. If all the components are the same, one stands for them.
    """

    def choose(stacked: TensorVariable) -> TensorVariable:
        return stacked if chosen is None or stacked.type.broadcastable[0] else stacked[chosen]

    parameters: Sequence[TensorVariable] | None
    if parameters := gaussian_parameters(components):
        logps = partial(_gaussian_logps, with_feature_axis(components, value))
    elif parameters := _family_parameters(components):
        logps = partial(_family_logps, components[0].owner, value)
    elif chosen is None or len(components) == 1:
        return choose(each_component(pm.logp, components, value))
    else:
        each = (_logp_if(pt.eq(chosen, k).any(), one, value) for k, one in enumerate(components))
        return choose(pt.stack(pt.broadcast_arrays(*each)))

    result = logps(*map(choose, parameters))
    if chosen is not None:
        # Invalid parameters must be refused whether or not their component is chosen.
        for variable in ancestors([logps(*parameters)], blockers=[value, *parameters]):
            if variable.owner and isinstance(variable.owner.op, CheckParameterValue):
                result = variable.owner.op(result, *variable.owner.inputs[1:])
    return result
