"""The parameters of a mixture's components, whether these are a list or one batched distribution.

Functions here take `components`, the inputs of a mixture's node after the weights. What they
return has the components along its first axis, whose length is 1 if they all agree.
"""

from collections.abc import Sequence

import pytensor.tensor as pt
from pymc.distributions.continuous import TruncatedNormalRV
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.multivariate import PrecisionMvNormalRV
from pymc.logprob.abstract import _logprob
from pymc.pytensorf import resolve_shapes
from pytensor.graph import Op, ancestors
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.basic import MvNormalRV, NormalRV
from pytensor.tensor.random.op import RandomVariable

from pymc_simplex._mixture.independent import IndependentRV

type Components = Sequence[TensorVariable]
type MeansAndSpreads = tuple[TensorVariable, TensorVariable]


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


def items_of(components: Components) -> Components | None:
    """Return what is inside components that are each an `Independent` of one distribution."""
    nodes = [each.owner for each in components]
    if all(isinstance(node.op, IndependentRV) and not node.inputs[1:] for node in nodes):
        return [node.inputs[0] for node in nodes]
    return None


def _stack(given: Sequence[TensorVariable], core_ndim: int) -> TensorVariable:
    """Gather one parameter of all the components."""
    if len(given) == 1:
        return pt.moveaxis(pt.atleast_Nd(given[0], n=core_ndim + 1), -core_ndim - 1, 0)
    given = [pt.atleast_Nd(each, n=core_ndim) for each in given]
    if all(equal_computations([given[0]], [other]) for other in given[1:]):
        return given[0][None]
    return pt.stack(pt.broadcast_arrays(*given))


def has_density_of(op: Op, family: type[Op]) -> bool:
    """Tell whether the Op is of this family, or of a subclass that keeps its log density."""
    return isinstance(op, family) and _logprob.dispatch(type(op)) is _logprob.dispatch(family)


def _mean_and_variance(normal: TensorVariable) -> MeansAndSpreads:
    mean, sigma = (parameter.astype("float64") for parameter in normal.owner.inputs[2:])
    return mean, sigma * abs(sigma)  # Keeping the sign makes a negative sigma invalid.


def _mean_and_cov(component: TensorVariable) -> MeansAndSpreads | None:
    op, parameters = component.owner.op, component.owner.inputs[2:]
    if has_density_of(op, NormalRV):
        mean, variance = _mean_and_variance(component)
        return mean[..., None], variance[..., None, None]
    if has_density_of(op, MvNormalRV):
        return parameters[0], parameters[1]
    if isinstance(op, PrecisionMvNormalRV):
        return parameters[0], pt.linalg.inv(parameters[1])
    return None


def _stack_moments(moments: Sequence[MeansAndSpreads], spread_ndim: int) -> MeansAndSpreads:
    means, spreads = zip(*moments, strict=True)
    mean, spread = _stack(means, 1), _stack(spreads, spread_ndim)
    if all(mean.type.broadcastable[1:-1] + spread.type.broadcastable[1:-spread_ndim]):
        own_axes = range(spread.ndim - spread_ndim, spread.ndim)
        return mean.dimshuffle(0, mean.ndim - 1), spread.dimshuffle(0, *own_axes)
    return mean, spread


def gaussian_parameters(components: Components) -> MeansAndSpreads | None:
    """Return means (K or 1, ..., D) and covariances (K or 1, ..., D, D), or None if not Gaussian.

    A `Normal` has one feature. The middle axes are dropped when no parameter varies by row.
    """
    moments = [found for component in components if (found := _mean_and_cov(component))]
    return _stack_moments(moments, 2) if len(moments) == len(components) else None


def diagonal_parameters(components: Components) -> MeansAndSpreads | None:
    """Do as `gaussian_parameters` for independent normals, with variances (K or 1, ..., D or 1)."""
    items = items_of(components)
    if not items or not all(has_density_of(each.owner.op, NormalRV) for each in items):
        return None
    mean, variance = _stack_moments([*map(_mean_and_variance, items)], 1)
    if mean.type.broadcastable[-1]:
        [n_features] = resolve_shapes([items[0].shape[-1]])
        mean = pt.repeat(mean, n_features, axis=-1)
    return mean, variance


def broadcasts_freely(op: Op) -> bool:
    """Tell whether a family's parameters can be rearranged. Custom code may count on their axes."""
    return isinstance(op, RandomVariable) and not isinstance(op, CustomDistRV)


def family_parameters(components: Components, item_ndim: int = 0) -> list[TensorVariable] | None:
    """Return the stacked parameters, if the components are of one family that broadcasts.

    In a batch, `item_ndim` axes of items come after that of the components.
    """
    op = components[0].owner.op
    # A TruncatedNormal picks its formula by whether its bounds are constants, as they came.
    if not broadcasts_freely(op) or isinstance(op, TruncatedNormalRV):
        return None
    # Vector parameters in a list may differ in length.
    if len(components) > 1 and (any(op.ndims_params) or any(c.owner.op != op for c in components)):
        return None
    by_parameter = zip(*(op.dist_params(each.owner) for each in components), strict=True)
    return [*map(_stack, by_parameter, (ndim + item_ndim for ndim in op.ndims_params))]


def _link_of(x: TensorVariable) -> tuple[Op | None, TensorVariable]:
    """Split `x` into the inverse link function that was applied last, if any, and its input."""
    node = x.owner
    if node and isinstance(node.op, DimShuffle):
        link, predictor = _link_of(node.inputs[0])
        return link, node.op(predictor)
    if node and node.op in (pt.exp, pt.sigmoid, pt.softplus):
        return node.op, node.inputs[0]
    return None, x


def chosen_lines(stacked: TensorVariable, chosen: TensorVariable) -> TensorVariable:
    """Return `stacked[chosen]`. The link comes last, so that PyTensor can cancel it with a log."""
    link, inside = _link_of(stacked)
    return link(inside[chosen]) if link else stacked[chosen]


def lined_up(
    parameters: Sequence[TensorVariable], core_ndims: Sequence[int], value_batch_ndim: int
) -> list[TensorVariable]:
    """Insert axes after the components', so that the others line up with those of a value."""
    ranks = [p.ndim - 1 - core for p, core in zip(parameters, core_ndims, strict=True)]
    return [
        pt.expand_dims(parameter, tuple(range(1, 1 + max(value_batch_ndim, *ranks) - rank)))
        for parameter, rank in zip(parameters, ranks, strict=True)
    ]
