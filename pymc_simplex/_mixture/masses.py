"""Point masses, such as a hurdle's zero or a censoring limit, among components with densities.

A component with a density gives any single value no probability. So where some component has a
point mass, an observation on that point is impossible under those that have a density there.
Adding the two, as `pm.Mixture` does, gives a result that changes with the data's units.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV, SymbolicRandomVariable
from pymc.distributions.mixture import MixtureRV, _HurdleRV
from pymc.logprob.censoring import MeasurableRound
from pymc.logprob.rewriting import construct_ir_fgraph
from pymc.logprob.tensor import MeasurableCast
from pymc.logprob.utils import DiracDelta
from pymc.vartypes import discrete_types
from pytensor.gradient import disconnected_grad
from pytensor.graph import graph_replace
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_simplex._mixture.independent import IndependentRV
from pymc_simplex._mixture.random_variable import SparseMixtureRV
from pymc_simplex._mixture.tails import censoring
from pymc_simplex._ops.detach import detach, is_draw

_ADVICE = "build it from pm.Censored, pm.DiracDelta, a hurdle family or a SparseMixture of these"


def union(masks: Iterable[TensorVariable | None]) -> TensorVariable | None:
    """Combine masks, among which None stands for one that is false everywhere."""
    found = [mask for mask in masks if mask is not None]
    return reduce(pt.or_, found) if found else None


def _as_derived(custom: TensorVariable) -> TensorVariable:
    """Return the steps from which PyMC derives the density of a `CustomDist(dist=...)`."""
    detached, way_back = detach(custom)
    [valued] = construct_ir_fgraph({detached: detached.type()}).outputs
    return graph_replace(valued.owner.inputs[0], way_back, strict=False)


def on_mass_points(distribution: TensorVariable, value: TensorVariable) -> TensorVariable | None:
    """Tell which cells of `value` lie where a point mass can be. None means that there are none."""
    op, inputs = distribution.owner.op, distribution.owner.inputs
    if isinstance(op, IndependentRV):
        if not inputs[1:]:
            return on_mass_points(inputs[0], value)
        columns = [on_mass_points(each, value[..., j]) for j, each in enumerate(inputs)]
        if union(columns) is None:
            return None
        columns = [np.array(False) if mask is None else mask for mask in columns]
        return pt.stack(pt.broadcast_arrays(*columns), axis=-1)
    if distribution.dtype in discrete_types or isinstance(op, MeasurableRound):
        return pt.eq(value, pt.floor(value))
    if isinstance(op, DiracDeltaRV | DiracDelta):
        return pt.eq(value, inputs[-1])
    if isinstance(op, _HurdleRV):
        return pt.eq(value, 0)
    if parts := censoring(distribution):
        at_limits = (pt.eq(value, limit) for limit in parts[1:] if limit is not None)
        return union([on_mass_points(parts[0], value), *at_limits])
    if isinstance(op, MeasurableCast):
        return on_mass_points(inputs[0], value)
    if isinstance(op, CustomSymbolicDistRV) and op.inline_logprob:
        return on_mass_points(_as_derived(distribution), value)
    if isinstance(op, SparseMixtureRV):
        if inputs[3:]:
            return union(on_mass_points(each, value) for each in inputs[2:])
        mask = on_mass_points(inputs[2], pt.expand_dims(value, -op.ndim_supp - 1))
        return None if mask is None else mask.any(-op.ndim_supp - 1)
    if isinstance(op, MixtureRV) or not isinstance(op, RandomVariable | SymbolicRandomVariable):
        # Named draws are the model's variables, and so parameters.
        for part in (each for each in inputs if is_draw(each) and not each.name):
            if on_mass_points(part, part.type()) is not None:
                raise ValueError(
                    f"a component has point masses, but {op} hides where they lie; {_ADVICE}"
                )
    return None


def _is_opaque(distribution: TensorVariable) -> bool:
    """Tell whether only a user's own `logp` says what kind of distribution this is."""
    op = distribution.owner.op
    if isinstance(op, IndependentRV):
        return any(map(_is_opaque, distribution.owner.inputs))
    is_custom = isinstance(op, CustomDistRV | CustomSymbolicDistRV)
    is_derived = getattr(op, "inline_logprob", False)
    return is_custom and not is_derived and distribution.dtype not in discrete_types


def check_masses(components: Sequence[TensorVariable]) -> None:
    """Refuse components of which it can't be told whether a value has a mass or a density."""
    masks = [on_mass_points(each, each.type()) for each in components]
    if components[1:] and union(masks) is not None and any(map(_is_opaque, components)):
        raise ValueError(
            "one component has a point mass, and a CustomDist's logp does not say whether it gives "
            f"that point a mass or a density; give the CustomDist a dist= alone, or {_ADVICE}"
        )


def outweighed(
    components: Sequence[TensorVariable],
    value: TensorVariable,
    logps: Sequence[TensorVariable],
    ndim_supp: int,
) -> list[TensorVariable] | None:
    """Tell, for each component, the cells where it has a density and another has a mass.

    For a batch, `value` has an axis for the components. None means that there are no such cells.
    """
    if all(each.dtype in discrete_types for each in components):
        return None
    masks = [on_mass_points(each, value) for each in components]
    taken = union(
        mask & pt.shape_padright(disconnected_grad(logp) > -np.inf, ndim_supp)
        for mask, logp in zip(masks, logps, strict=True)
        if mask is not None
    )
    if taken is None:
        return None
    if not components[1:]:
        if masks[0] is None or masks[0].type.broadcastable[-ndim_supp - 1]:
            return None
        taken = taken.any(-ndim_supp - 1, keepdims=True)
    return [taken if mask is None else taken & ~mask for mask in masks]
