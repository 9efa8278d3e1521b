"""The distribution as users build it, and what PyMC asks of it."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import Distribution, _support_point
from pymc.distributions.mixture import mixture_support_point
from pymc.logprob.abstract import _logccdf, _logcdf, _logprob
from pymc.pytensorf import resolve_shapes
from pytensor.graph import Op, Variable, ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._mixture.components import component_logps, each_component
from pymc_simplex._mixture.gaps import before_casting, refuse_new_gaps
from pymc_simplex._mixture.gaussian import WEIGHTS_CONSTRAINT, fused_logp
from pymc_simplex._mixture.groups import numbered, read_groups
from pymc_simplex._mixture.hooks import suited_to_rows
from pymc_simplex._mixture.independent import IndependentRV, unnamed_distributions
from pymc_simplex._mixture.log_sum import SwitchedOn, mix, on_simplex
from pymc_simplex._mixture.observed import add_observed
from pymc_simplex._mixture.parameters import (
    Components,
    component_count,
    gaussian_parameters,
    support_ndim,
    with_feature_axis,
)
from pymc_simplex._mixture.random_variable import GroupedMixtureRV, SparseMixtureRV
from pymc_simplex._mixture.tails import Tail, log_lower_tail, log_upper_tail
from pymc_simplex._mixture.units import unit_logps
from pymc_simplex._mixture.validation import (
    check_groups,
    check_mixture,
    check_resizing,
    check_whole_columns,
    warn_of_a_class_for_each_cell,
    warn_of_tied_starts,
)
from pymc_simplex._ops.observed import known_length


class SparseMixture(Distribution):
    r"""A mixture whose weights may be exactly zero, and a drop-in for `pymc.Mixture`.

    .. math:: f(x \mid w, \theta) = \sum_{k:\, w_k > 0} w_k f_k(x \mid \theta_k)

    The gradient is finite at a zero weight, and a component that is off is not evaluated.
    Missing values (NaN or masked) are marginalised. Where one component has a point mass and
    another has a density, an observation on that point belongs to the mass.

    ========  ============================================
    Support   :math:`\bigcup_k \text{support}(f_k)`
    Mean      :math:`\sum_k w_k \mu_k`
    ========  ============================================

    Parameters
    ----------
    w : tensor_like, shape (..., K)
        Weights that are nonnegative and sum to one, within 1e-5. Leading axes give each row
        weights of its own. With `groups`, the shape is (K,) or (number of groups, K).
    comp_dists : unnamed distribution, or list of them
        Made with ``.dist()``: either K distributions, or one whose last batch axis has length K.
        To have the cells of a table's row share a component, use `Independent`.
    groups : array_like or pymc.Data, optional
        An id of any type for each row. All the rows with one id share a component, and the log
        density has one value for each group, in the order of the sorted ids.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> with pm.Model():
    ...     w = ps.sparsemax(pm.Normal("logits", shape=5))
    ...     mu = pm.Normal("mu", 0, 5, shape=5)
    ...     y = ps.SparseMixture("y", w, pm.Normal.dist(mu, 1), observed=[-2.1, -1.8, 3.0])

    Two patients, each of whom keeps one component over all visits:

    >>> visits = ps.SparseMixture.dist([0.3, 0.7], pm.Normal.dist([0, 3]), groups=list("aabbb"))
    >>> pm.logp(visits, [0, 0.5, 3, 2.5, 3.5]).eval().round(3)
    array([-3.166, -3.363])
    """

    rv_type = SparseMixtureRV

    def __new__(
        cls,
        name: str,
        w: TensorLike,
        comp_dists: Any,
        *,
        groups: Any = None,
        observed: Any = None,
        **kwargs: Any,
    ) -> TensorVariable:
        model, w = pm.modelcontext(None), pt.as_tensor_variable(w)
        components = unnamed_distributions(comp_dists, "comp_dists")
        if groups is not None:
            groups = read_groups(groups)
            if kwargs.get("total_size") is not None:
                raise ValueError("groups can't be used with minibatches, which would split them")
        unsized = cls.dist(w, components, groups=groups)
        warn_of_tied_starts(model, components)
        add = partial(super().__new__, cls, name, w, components, groups=groups)
        if observed is None:
            return add(**kwargs)

        def check(data: TensorVariable) -> None:
            ndim_supp = unsized.owner.op.ndim_supp
            check_whole_columns(components, data)
            if groups is not None:
                has_rows = data.ndim > ndim_supp
                check_groups(w, groups, known_length(data.shape[0]) if has_rows else 0)
            elif not ndim_supp:
                warn_of_a_class_for_each_cell(name, w, data)

        rv = add_observed(add, name, observed, unsized, components, check, **kwargs)
        _tell_weights_their_rows(model.root, w, _batch_size(rv, unsized.owner.op.ndim_supp))
        return rv

    @classmethod
    def dist(
        cls, w: TensorLike, comp_dists: Any, *, groups: Any = None, **kwargs: Any
    ) -> TensorVariable:
        w, components = pt.as_tensor_variable(w), unnamed_distributions(comp_dists, "comp_dists")
        check_mixture(w, components)
        if groups is not None:
            groups = read_groups(groups)
            check_groups(w, groups, None)
        if any(kwargs.get(key) is not None for key in ("size", "shape")):
            check_resizing(components)
        return super().dist([w, *components], groups=groups, **kwargs)

    @staticmethod
    def rv_op(
        w: TensorVariable, *components: TensorVariable, groups: Any = None, **kwargs: Any
    ) -> TensorVariable:
        if groups is None:
            return SparseMixtureRV.rv_op(w, *components, **kwargs)
        return GroupedMixtureRV.rv_op(w, groups, *components, **kwargs)


def _tell_weights_their_rows(model: pm.Model, w: TensorVariable, rows: int) -> None:
    for source in set(ancestors([w], model.free_RVs)).intersection(model.free_RVs):
        transform = model.rvs_to_transforms[source]
        model.rvs_to_transforms[source] = suited_to_rows(transform, rows / _batch_size(source, 1))


def _batch_size(x: TensorVariable, core_ndim: int) -> int:
    return math.prod(known_length(x.shape[axis]) or 1 for axis in range(x.ndim - core_ndim))


def _broadcast_to_size(value: TensorVariable, components: Components) -> TensorVariable:
    """Repeat a value along the batch axes of the mixture that it lacks, as PyMC does."""
    first, ndim_supp = components[0], support_ndim(components)
    batch_ndim = first.ndim - ndim_supp - (len(components) == 1)
    value = pt.atleast_Nd(value, n=batch_ndim + ndim_supp)
    extra = value.ndim - batch_ndim - ndim_supp
    for axis in range(batch_ndim):
        if value.type.broadcastable[extra + axis] and not first.type.broadcastable[axis]:
            value = pt.repeat(value, resolve_shapes([first.shape[axis]])[0], axis=extra + axis)
    return value


def _one_for_each(w: TensorVariable, components: Components) -> TensorVariable:
    [count] = resolve_shapes([component_count(components)])
    check = CheckAndRaise(ValueError, "the mixture needs one weight for each component")
    return check(w, pt.eq(w.shape[-1], count))


def _mixture_logp(
    op: Op,
    value: TensorVariable,
    w: TensorVariable,
    components: Components,
    groups: TensorVariable | None = None,
) -> TensorVariable:
    # PyMC has taken a CustomDist over a row apart, and its pieces may be scalar.
    components = [
        each if support_ndim([each]) == op.ndim_supp else IndependentRV.of([each], op.ndim_supp)
        for each in components
    ]
    value = _broadcast_to_size(before_casting(value), components)
    moments = gaussian_parameters(components) if groups is None else None
    if moments and [each.ndim for each in moments] == [2, 3]:
        mean, cov = moments
        if mean.type.broadcastable[0]:
            mean = pt.repeat(mean, w.shape[-1], axis=0)
        return fused_logp(with_feature_axis(components, value), w, mean, cov)
    on = SwitchedOn()(_one_for_each(w, components))
    logp = refuse_new_gaps(mix(w, unit_logps(components, value, groups, on), on), value)
    return check_parameters(logp, on_simplex(w), msg=WEIGHTS_CONSTRAINT)


@_logprob.register(SparseMixtureRV)
def sparse_mixture_logp(
    op: SparseMixtureRV, values: Sequence[TensorVariable], *inputs: Any, **kwargs: Any
) -> TensorVariable:
    _, w, *components = inputs
    return _mixture_logp(op, values[0], w, components)


@_logprob.register(GroupedMixtureRV)
def grouped_mixture_logp(
    op: GroupedMixtureRV, values: Sequence[TensorVariable], *inputs: Any, **kwargs: Any
) -> TensorVariable:
    _, w, groups, *components = inputs
    return _mixture_logp(op, values[0], w, components, groups)


def _mixture_tail(
    tail: Tail, op: SparseMixtureRV, value: TensorVariable, *inputs: Any
) -> TensorVariable:
    _, w, *components = inputs
    log_tail = mix(w, each_component(tail, components, value))
    return check_parameters(log_tail, on_simplex(w), msg=WEIGHTS_CONSTRAINT)


_logcdf.register(SparseMixtureRV, partial(_mixture_tail, log_lower_tail))
_logccdf.register(SparseMixtureRV, partial(_mixture_tail, log_upper_tail))


@_support_point.register(SparseMixtureRV)
def sparse_mixture_support_point(
    op: SparseMixtureRV,
    rv: TensorVariable,
    rng: Variable,
    w: TensorVariable,
    *components: TensorVariable,
) -> TensorVariable:
    mean = mixture_support_point(op, rv, rng, w, *components)
    if gaussian_parameters(components):
        return mean
    # The mean can fall in a gap between the components' supports.
    heaviest = pt.eq(pt.arange(w.shape[-1]), pt.argmax(w, axis=-1, keepdims=True))
    inside = mixture_support_point(op, rv, rng, heaviest.astype(w.dtype), *components)
    possible = ((pt.moveaxis(component_logps(components, mean), 0, -1) > -np.inf) & (w > 0)).any(-1)
    return pt.where(pt.shape_padright(possible, op.ndim_supp), mean, inside)


@_support_point.register(GroupedMixtureRV)
def grouped_mixture_support_point(
    op: GroupedMixtureRV, rv: TensorVariable, *inputs: Any
) -> TensorVariable:
    """Start all of a group's rows in its heaviest component, so that they are possible together."""
    rng, w, groups, *components = inputs
    heaviest = pt.eq(pt.arange(w.shape[-1]), pt.argmax(w, axis=-1, keepdims=True)).astype(w.dtype)
    if not all(w.type.broadcastable[:-1]):
        other_axes = tuple(range(1, rv.ndim - op.ndim_supp))
        heaviest = pt.expand_dims(heaviest[numbered(groups)[0]], other_axes)
    return mixture_support_point(op, rv, rng, heaviest, *components)
