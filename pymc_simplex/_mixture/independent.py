"""`Independent`: several independent items that make up one observation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import (
    Distribution,
    SymbolicRandomVariable,
    _support_point,
    support_point,
)
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size, rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import IntervalTransform, Transform
from pymc.pytensorf import resolve_shapes
from pymc.util import check_dist_not_registered
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._mixture.gaps import (
    before_casting,
    logp_of_floats,
    refuse_new_gaps,
    skipping_gaps,
)
from pymc_simplex._mixture.hooks import marginalises_gaps
from pymc_simplex._mixture.observed import add_observed


def unnamed_distributions(given: Any, argument: str) -> list[TensorVariable]:
    """Check that an argument is made with `.dist()`, or is a list of such, and return a list."""
    distributions = list(given) if isinstance(given, list | tuple) else [given]
    if not distributions:
        raise ValueError(f"{argument} is an empty list")
    for each in distributions:
        op = isinstance(each, TensorVariable) and each.owner and each.owner.op
        if not isinstance(op, RandomVariable | SymbolicRandomVariable):
            raise ValueError(f"{argument} must be made with `.dist()`, got {type(each)}")
        check_dist_not_registered(each)
    return distributions


def batch_shape(distribution: TensorVariable) -> tuple[TensorVariable, ...]:
    """Return the shape without the axes of one observation, in terms of the parameters."""
    batch_ndim = distribution.ndim - distribution.owner.op.ndim_supp
    return resolve_shapes(tuple(distribution.shape)[:batch_ndim])


class IndependentRV(SymbolicRandomVariable):
    """Its inputs are one distribution with an axis of items, or else one for each item."""

    name = "independent"
    default_output = 0
    _print_name = ("Independent", "\\operatorname{Independent}")

    @classmethod
    def of(
        cls, items: Sequence[TensorVariable], ndim_supp: int, dtype: Any = None
    ) -> TensorVariable:
        """Join items that already have the right sizes."""
        stand_ins = [each.type() for each in items]
        joined = pt.stack(stand_ins, axis=-1) if items[1:] else stand_ins[0].copy()
        core = ",".join(f"s{axis}" for axis in range(ndim_supp))
        signature = ",".join(["()"] * len(items)) if items[1:] else f"({core})"
        outputs = [joined.astype(dtype or joined.dtype)]
        return cls(stand_ins, outputs, extended_signature=f"{signature}->({core})")(*items)

    @classmethod
    def rv_op(cls, *items: TensorVariable, size: Any = None, dtype: Any = None) -> TensorVariable:
        size = normalize_size_param(size)
        if items[1:]:
            shape = resolve_shapes(pt.broadcast_shape(*items)) if rv_size_is_none(size) else size
        else:
            shape = batch_shape(items[0])
            shape = shape if rv_size_is_none(size) else (*size, shape[-1])
        resized = [change_dist_size(each, shape) for each in items]
        return cls.of(resized, items[0].owner.op.ndim_supp + 1, dtype)

    def update(self, node: Apply) -> dict[Any, Any]:
        return {}


class Independent(Distribution):
    r"""Independent items that together are one observation, such as the answers to a survey.

    .. math:: f(x_1, \ldots, x_J) = \prod_j f_j(x_j)

    As the components of a `SparseMixture`, it makes all the items of a row share one component,
    which is a latent class model. Missing items (NaN or masked) are marginalised.

    Parameters
    ----------
    dist : unnamed distribution, or list of them
        Made with ``.dist()``: either one whose last batch axis holds the J items, or J scalar
        ones, which may be of different families and which broadcast against each other.

    Examples
    --------
    Two classes, and three questions that are answered yes or no:

    >>> import numpy as np
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> answers = np.array([[1, 1, 1], [1, np.nan, 0]])
    >>> with pm.Model():
    ...     p = pm.Beta("p", 1, 1, shape=(2, 3))
    ...     classes = ps.Independent.dist(pm.Bernoulli.dist(p))
    ...     y = ps.SparseMixture("y", [0.5, 0.5], classes, observed=answers)

    A count and a measurement in each row, again for two classes:

    >>> columns = [pm.Poisson.dist([1, 8]), pm.Normal.dist([0, 3], 1)]
    >>> ps.Independent.dist(columns).type.shape
    (2, 2)
    """

    rv_type = IndependentRV
    rv_op = IndependentRV.rv_op

    def __new__(
        cls, name: str, dist: Any, *, observed: Any = None, **kwargs: Any
    ) -> TensorVariable:
        if observed is None:
            return super().__new__(cls, name, dist, **kwargs)
        add = partial(super().__new__, cls, name, dist)
        unsized = cls.dist(dist)
        return add_observed(add, name, observed, unsized, [unsized], **kwargs)

    @classmethod
    def dist(cls, dist: Any, **kwargs: Any) -> TensorVariable:
        items = unnamed_distributions(dist, "dist")
        if isinstance(dist, list | tuple):
            if any(each.owner.op.ndim_supp for each in items):
                raise ValueError("a list must hold one scalar distribution for each column")
            if not items[1:]:
                raise ValueError("a list must have two or more columns; use a single one as it is")
        elif dist.ndim == dist.owner.op.ndim_supp:
            raise ValueError("dist has no batch axis to make into one observation; give it a shape")
        return super().dist(items, **kwargs)


def item_logp(item: TensorVariable, value: TensorVariable, ndim_supp: int) -> TensorVariable:
    """Return the log density of values of rank `ndim_supp`, which is zero for a missing one."""
    if marginalises_gaps(item.owner.op):
        return logp_of_floats(item, value)
    return skipping_gaps(partial(logp_of_floats, item), value, ndim_supp)


def joint_logp(
    op: IndependentRV, items: Sequence[TensorVariable], value: TensorVariable
) -> TensorVariable:
    """Add up the log densities of the items."""
    if items[1:]:
        value = pt.specify_shape(value, (*[None] * (value.ndim - 1), len(items)))
        return sum(item_logp(each, value[..., j], 0) for j, each in enumerate(items))
    logps = item_logp(items[0], value, getattr(items[0].owner.op, "ndim_supp", 0))
    return logps.sum(tuple(range(max(value.ndim, items[0].ndim) - op.ndim_supp, logps.ndim)))


@_logprob.register(IndependentRV)
def _logp(op: IndependentRV, values: Any, *items: TensorVariable, **kwargs: Any) -> TensorVariable:
    value = before_casting(values[0])
    return refuse_new_gaps(joint_logp(op, items, value), value)


@marginalises_gaps.register(IndependentRV)
def _marginalises(op: IndependentRV) -> bool:
    return op.ndim_supp == 1


@_change_dist_size.register(IndependentRV)
def _resize(op: IndependentRV, rv: TensorVariable, new_size: Any, expand: bool) -> TensorVariable:
    size = (*new_size, *batch_shape(rv)) if expand else new_size
    return op.rv_op(*rv.owner.inputs, size=size)


@_support_point.register(IndependentRV)
def _support_points(op: IndependentRV, rv: TensorVariable, *items: Any) -> TensorVariable:
    points = [support_point(each) for each in items]
    return pt.stack(points, axis=-1) if items[1:] else points[0]


@_default_transform.register(IndependentRV)
def _transform_of_items(op: IndependentRV, rv: TensorVariable) -> Transform | None:
    items, *others = rv.owner.inputs
    transform = None if others else _default_transform(items.owner.op, items)
    if isinstance(transform, IntervalTransform):
        return IntervalTransform(lambda items: transform.args_fn(*items.owner.inputs))
    return transform
