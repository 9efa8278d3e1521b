"""The log density of each component of a mixture, with the components along the first axis."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import PositiveContinuous, UnitContinuous
from pymc.distributions.dist_math import check_parameters
from pymc.logprob.utils import CheckParameterValue
from pymc.vartypes import discrete_types
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, Constant, ancestors, graph_replace
from pytensor.tensor import TensorType, TensorVariable

from pymc_simplex._mixture.gaps import is_complete, replace_cells, skipping_gaps
from pymc_simplex._mixture.gaussian import gaussian_logp
from pymc_simplex._mixture.independent import IndependentRV, item_logp, joint_logp
from pymc_simplex._mixture.masses import outweighed, union
from pymc_simplex._mixture.parameters import (
    Components,
    broadcasts_freely,
    chosen_lines,
    family_parameters,
    gaussian_parameters,
    items_of,
    lined_up,
    support_ndim,
    with_feature_axis,
)
from pymc_simplex._mixture.tails import censored_logp, censoring, limits
from pymc_simplex._ops.observed import known_value


def each_component(
    function: Callable[..., TensorVariable], components: Components, value: TensorVariable
) -> TensorVariable:
    """Evaluate `function(component, value)`, such as `pm.logcdf`, for every component."""
    value = _with_component_axis(components, value)
    return _gather([function(each, value) for each in components])


def _with_component_axis(components: Components, value: TensorVariable) -> TensorVariable:
    return value if components[1:] else pt.expand_dims(value, -support_ndim(components) - 1)


def _gather(results: Sequence[TensorVariable]) -> TensorVariable:
    return (
        pt.stack(pt.broadcast_arrays(*results)) if results[1:] else pt.moveaxis(results[0], -1, 0)
    )


def _gaussian_logps(x: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
    mean, cov = lined_up(parameters, (1, 2), x.ndim - 1)
    logps, definite = gaussian_logp(x, mean, cov, is_complete(x))
    return check_parameters(logps, definite, msg="sigma > 0, posdef covariance")


def _family_logps(
    node: Apply, item_ndim: int, value: TensorVariable, *parameters: TensorVariable
) -> TensorVariable:
    op, core_ndims = node.op, [ndim + item_ndim for ndim in node.op.ndims_params]
    aligned = lined_up(parameters, core_ndims, value.ndim - op.ndim_supp - item_ndim)
    family = op.make_node(node.inputs[0], None, *aligned).default_output()
    value = pt.atleast_Nd(value, n=family.ndim)
    return item_logp(family, value, op.ndim_supp).sum(tuple(range(-item_ndim, 0)))


def _own_logp(component: TensorVariable, value: TensorVariable, ndim_supp: int) -> TensorVariable:
    """Return the log density of a component of any kind, as if it stood alone."""
    node = component.owner
    if isinstance(node.op, IndependentRV):
        return joint_logp(node.op, node.inputs, value)
    if parts := censoring(component):
        return skipping_gaps(partial(censored_logp, *parts), value, 0)
    if ndim_supp and (parameters := gaussian_parameters([component, component])):
        return _gaussian_logps(value, *parameters)[0]
    if ndim_supp and getattr(node.op, "inline_logprob", False):
        whole = IndependentRV.of([component], ndim_supp).owner
        return joint_logp(whole.op, whole.inputs, value)
    logp = item_logp(component, value, ndim_supp)
    # A CustomDist over a row may give a term for each cell.
    return logp.sum(tuple(range(max(value.ndim, component.ndim) - ndim_supp, logp.ndim)))


def _without_gradient_unless(
    on: TensorVariable, component: TensorVariable, logp: TensorVariable
) -> TensorVariable:
    """Make a log density give the parameters no gradient, not even NaN, unless it is `on`."""
    gated = {
        parameter: pt.where(on, parameter, disconnected_grad(parameter))
        for parameter in component.owner.inputs
        if isinstance(parameter.type, TensorType)
        and parameter.dtype in pt.type.float_dtypes
        and not isinstance(parameter, Constant)
    }
    return graph_replace(logp, gated, strict=False)


def _outside_support(
    component: TensorVariable, value: TensorVariable, logp: TensorVariable
) -> TensorVariable | None:
    """Find the data that a family of positive numbers or of fractions cannot produce, if any.

    Many of PyMC's families have a NaN gradient there, though another component may explain it.
    A transformed variable, such as `LogitNormal`, does not state its support, and may have either.
    """
    op = component.owner.op
    is_transformed = getattr(op, "inline_logprob", False) and component.dtype not in discrete_types
    if not (is_transformed or isinstance(op, PositiveContinuous | UnitContinuous)):
        return None
    data, upper = known_value(value), np.inf if isinstance(op, PositiveContinuous) else 1
    if data is None or not ((data <= 0) | (data >= upper)).any():
        return None
    return ~(disconnected_grad(logp) > -np.inf)


def _any_logps(
    components: Components, value: TensorVariable, chosen: TensorVariable | None
) -> TensorVariable:
    """Evaluate all the components, which may be of any kind and may have point masses."""
    ndim_supp, value = support_ndim(components), _with_component_axis(components, value)
    logps = [_own_logp(each, value, ndim_supp) for each in components]
    on_others_masses = outweighed(components, value, logps, ndim_supp)
    for k, each in enumerate(components):
        is_listed_scalar = components[1:] and not ndim_supp
        outside = _outside_support(each, value, logps[k]) if is_listed_scalar else None
        impossible = union([outside, on_others_masses[k] if on_others_masses else None])
        if impossible is not None:
            elsewhere = _own_logp(each, replace_cells(value, impossible), ndim_supp)
            logps[k] = pt.where(impossible.any(tuple(range(-ndim_supp, 0))), -np.inf, elsewhere)
    if chosen is not None and components[1:]:
        on = [pt.eq(chosen, k).any() for k in range(len(components))]
        logps = [*map(_without_gradient_unless, on, components, logps)]
    return _gather(logps)


def _chosen_perturbed(components: Components, chosen: TensorVariable) -> TensorVariable | None:
    """Keep the chosen ones of a batch of perturbed choices, if they all have the same noise."""
    node = components[0].owner
    # A `NoisyScoresRV` is known by its method, so that other mixtures need not import it.
    if components[1:] or not hasattr(node.op, "unpack"):
        return None
    (logits, noise), draws = node.op.unpack(node.inputs), node.inputs[1].owner
    if logits.ndim < 2 or logits.type.broadcastable[-2] or not broadcasts_freely(draws.op):
        return None
    for each, core_ndim in zip(draws.op.dist_params(draws), draws.op.ndims_params, strict=True):
        if not all(each.type.broadcastable[: -max(core_ndim, 1)]):
            return None
    fewer = pt.atleast_Nd(logits, n=node.inputs[1].ndim)[..., chosen, :]
    size = tuple(fewer.shape)[:-1]
    return node.op.rv_op(fewer, node.inputs[1], size=size, noise=noise, **node.op.settings)


def component_logps(
    components: Components, value: TensorVariable, chosen: TensorVariable | None = None
) -> TensorVariable:
    """Return the log density at `value` of every component, or of those at the `chosen` positions.

    NaN cells are marginalised. If all the components are the same, one stands for them.
    """

    def choose(stacked: TensorVariable) -> TensorVariable:
        is_whole = chosen is None or stacked.type.broadcastable[0]
        return stacked if is_whole else chosen_lines(stacked, chosen)

    first, items = components[0].owner, items_of(components)
    if isinstance(first.op, IndependentRV) and first.inputs[1:] and not components[1:]:
        value = pt.specify_shape(value, (*[None] * (value.ndim - 1), len(first.inputs)))
        columns = enumerate(first.inputs)
        return sum(component_logps([each], value[..., j], chosen) for j, each in columns)

    parameters: Sequence[TensorVariable] | None
    item_ndim = first.op.ndim_supp - support_ndim(items) if items else 0
    if parameters := gaussian_parameters(components):
        logps = partial(_gaussian_logps, with_feature_axis(components, value))
    elif parameters := family_parameters(items or components, item_ndim):
        logps = partial(_family_logps, (items or components)[0].owner, item_ndim, value)
    elif chosen is not None and (fewer := _chosen_perturbed(components, chosen)) is not None:
        return _any_logps([fewer], value, None)
    else:
        return choose(_any_logps(components, value, chosen))

    result = logps(*map(choose, parameters))
    if chosen is not None:
        # Invalid parameters must be refused whether or not their component is chosen.
        for variable in ancestors([logps(*parameters)], blockers=[value, *parameters]):
            if variable.owner and isinstance(variable.owner.op, CheckParameterValue):
                result = variable.owner.op(result, *variable.owner.inputs[1:])
    return result


def censored_logps(
    components: Components, value: TensorVariable, lower: TensorVariable, upper: TensorVariable
) -> TensorVariable:
    """Do as `component_logps` for the components of a mixture that is inside `pm.Censored`."""
    low, high = (
        None if limit is None else _with_component_axis(components, limit)
        for limit in limits(value, lower, upper)
    )

    def logp(component: TensorVariable, x: TensorVariable) -> TensorVariable:
        return skipping_gaps(partial(censored_logp, component, low, high), x, 0)

    is_censored = ((value <= lower) | (value >= upper))[..., None]
    tails = pt.moveaxis(each_component(logp, components, value), 0, -1)
    between = pt.moveaxis(component_logps(components, value), 0, -1)
    return pt.moveaxis(pt.where(is_censored, tails, between), -1, 0)
