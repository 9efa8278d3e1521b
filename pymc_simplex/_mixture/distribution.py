"""The distribution as users build it, and what PyMC asks of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import _support_point
from pymc.distributions.mixture import Mixture, mixture_support_point
from pymc.logprob.abstract import _logcdf, _logprob
from pymc.pytensorf import resolve_shapes
from pymc.vartypes import continuous_types
from pytensor.graph import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorLike, TensorVariable

from pymc_simplex._mixture.components import (
    Components,
    component_count,
    component_logps,
    each_component,
    gaussian_parameters,
    support_ndim,
    with_feature_axis,
)
from pymc_simplex._mixture.gaussian import WEIGHTS_CONSTRAINT, fused_logp
from pymc_simplex._mixture.hooks import counted_rows, encode_rows, marginalises_gaps
from pymc_simplex._mixture.log_sum import SwitchedOn, mix, on_simplex
from pymc_simplex._mixture.random_variable import SparseMixtureRV
from pymc_simplex._mixture.validation import (
    check_columns,
    check_mixture,
    warn_of_tied_starts,
)
from pymc_simplex._ops.observed import check_observed


class SparseMixture(Mixture):
    r"""A mixture whose weights may be exactly zero, and a drop-in for `pymc.Mixture`.

    .. math:: f(x \mid w, \theta) = \sum_{k:\, w_k > 0} w_k f_k(x \mid \theta_k)

    The gradient is finite at a zero weight, and a component that is off is not evaluated.
    `Normal` and `MvNormal` components run on a fused kernel, and missing features of theirs (NaN
    or masked) are marginalised.

    ========  ============================================
    Support   :math:`\bigcup_k \text{support}(f_k)`
    Mean      :math:`\sum_k w_k \mu_k`
    ========  ============================================

    Parameters
    ----------
    w : tensor_like, shape (..., K)
        Weights that are nonnegative and sum to one, within 1e-5. Leading axes give each row
        weights of its own.
    comp_dists : unnamed distribution, or list of them
        Made with ``.dist()``: either K distributions, or one whose last batch axis has length K.

    Examples
    --------
    >>> import pymc as pm
    >>> import pymc_simplex as ps
    >>> with pm.Model():
    ...     w = ps.sparsemax(pm.Normal("logits", shape=5))
    ...     mu = pm.Normal("mu", 0, 5, shape=5)
    ...     y = ps.SparseMixture("y", w, pm.Normal.dist(mu, 1), observed=[-2.1, -1.8, 3.0])
    """

    rv_type = SparseMixtureRV

    def __new__(
        cls, name: str, w: TensorLike, comp_dists: Any, *, observed: Any = None, **kwargs: Any
    ) -> TensorVariable:
        model, unsized = pm.modelcontext(None), cls.dist(w, comp_dists)
        components = unsized.owner.inputs[2:]
        family = components[0].owner.op
        if isinstance(observed, Variable):
            check_observed(name, observed, unsized)
        elif observed is not None:
            if hasattr(observed, "columns"):
                check_columns(list(map(str, observed.columns)), model, components)
            values = encode_rows(family, observed)
            check_observed(name, data := pt.constant(values, name=name), unsized)
            if np.isnan(values).any() and (
                gaussian_parameters(components) or marginalises_gaps(family)
            ):
                observed = data  # Given an array, PyMC would make each gap a latent variable.
            elif unsized.dtype in continuous_types:
                observed = values  # PyMC would wrap large integers around.
        warn_of_tied_starts(model, components)
        return super().__new__(cls, name, w, comp_dists, observed=observed, **kwargs)

    @staticmethod
    def rv_op(w: TensorVariable, *components: TensorVariable, size: Any = None) -> TensorVariable:
        check_mixture(w, components)
        return SparseMixtureRV.rv_op(w, *components, size=size)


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


@_logprob.register(SparseMixtureRV)
def sparse_mixture_logp(
    op: SparseMixtureRV,
    values: Sequence[TensorVariable],
    rng: Variable,
    w: TensorVariable,
    *components: TensorVariable,
    **kwargs: Any,
) -> TensorVariable:
    value = _broadcast_to_size(counted_rows(components[0].owner.op, values[0]), components)
    match gaussian_parameters(components):
        case (mean, cov) if (mean.ndim, cov.ndim) == (2, 3):
            if mean.type.broadcastable[0]:
                mean = pt.repeat(mean, w.shape[-1], axis=0)
            return fused_logp(with_feature_axis(components, value), w, mean, cov)
    on = SwitchedOn()(_one_for_each(w, components))
    logp = mix(w, component_logps(components, value, on), on)
    return check_parameters(logp, on_simplex(w), msg=WEIGHTS_CONSTRAINT)


@_logcdf.register(SparseMixtureRV)
def sparse_mixture_logcdf(
    op: SparseMixtureRV,
    value: TensorVariable,
    rng: Variable,
    w: TensorVariable,
    *components: TensorVariable,
) -> TensorVariable:
    logcdf = mix(w, each_component(pm.logcdf, components, value))
    return check_parameters(logcdf, on_simplex(w), msg=WEIGHTS_CONSTRAINT)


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
    possible = (
        (pt.moveaxis(each_component(pm.logp, components, mean), 0, -1) > -np.inf) & (w > 0)
    ).any(-1)
    return pt.where(pt.shape_padright(possible, op.ndim_supp), mean, inside)
