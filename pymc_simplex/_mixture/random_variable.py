"""The random variables of a sparse mixture, with and without groups, and how they are drawn."""

from typing import Any, NamedTuple

import pandas as pd
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size, rv_size_is_none
from pymc.pytensorf import resolve_shapes
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._mixture.groups import numbered, sorted_ids
from pymc_simplex._mixture.independent import batch_shape
from pymc_simplex._mixture.parameters import Components


def resized(components: Components, size: Any) -> list[TensorVariable]:
    """Give the components the batch shape of a mixture of this size."""
    # Their sizes refer to the originals, whose unused generators would break JAX's second draw.
    stock = MixtureRV._resize_components(size, *components)
    return [change_dist_size(each, batch_shape(each)) for each in stock]


def _implied_size(components: Components, *shapes: Any) -> tuple[TensorVariable, ...]:
    """Broadcast the batch shapes of the components, less their own axis, against other `shapes`."""
    own = [batch_shape(each)[: None if components[1:] else -1] for each in components]
    return resolve_shapes(
        pt.broadcast_shape(*own, *map(resolve_shapes, shapes), arrays_are_shapes=True)
    )


def _labels(w: TensorVariable, uniforms: TensorVariable) -> TensorVariable:
    """Invert the CDF of the weights, which is several times faster than PyTensor's categorical."""
    cdf = pt.maximum(w.astype("float64"), 0).cumsum(-1)
    return (uniforms[..., None] >= cdf / cdf[..., -1:]).sum(-1)


def _own_draws(
    components: Components, labels: TensorVariable, ndim_supp: int, dtype: Any
) -> TensorVariable:
    """Keep, of the draws from all the components, those of the component that each row has."""
    axis = -ndim_supp - 1
    draws = pt.stack(components, axis=axis) if components[1:] else components[0]
    labels = pt.shape_padright(labels, draws.ndim - labels.ndim)
    kept = pt.take_along_axis(draws, labels, axis).squeeze(axis).astype(dtype or draws.dtype)
    return pt.specify_shape(
        kept, [n for i, n in enumerate(draws.type.shape, -draws.ndim) if i != axis]
    )


class SparseMixtureRV(MixtureRV):
    """A mixture with inputs `rng, w, *components`, as PyMC's has, drawn with normalised weights."""

    _print_name = ("SparseMixture", "\\operatorname{SparseMixture}")

    @classmethod
    def rv_op(
        cls, w: TensorVariable, *components: TensorVariable, size: Any = None, dtype: Any = None
    ) -> TensorVariable:
        ndim_supp = components[0].owner.op.ndim_supp
        if rv_size_is_none(normalize_size_param(size)):
            size = _implied_size(components, tuple(w.shape)[:-1])
        size = (*tuple(w.shape)[: -len([*size]) - 1], *size)
        inputs = [pt.random.shared_rng(seed=None), w, *resized(components, size)]
        rng, weights, *draws = stand_ins = [variable.type() for variable in inputs]
        rows = tuple(draws[0].shape)[: len(size)]
        next_rng, uniforms = pt.random.uniform(size=rows, rng=rng, return_next_rng=True)
        outputs = [next_rng, _own_draws(draws, _labels(weights, uniforms), ndim_supp, dtype)]
        core = [f"s{axis}" for axis in range(ndim_supp)]
        each = ",".join(core if draws[1:] else ["w", *core])
        signature = f"[rng],(w){f',({each})' * len(draws)}->[rng],({','.join(core)})"
        return cls(stand_ins, outputs, extended_signature=signature)(*inputs)


class GroupedMixtureRV(SymbolicRandomVariable):
    """A mixture with inputs `rng, w, groups, *components`, whose first axis is that of the rows."""

    name = "grouped_mixture"
    default_output = 1
    _print_name = SparseMixtureRV._print_name

    @classmethod
    def rv_op(
        cls,
        w: TensorVariable,
        groups: TensorVariable,
        *components: TensorVariable,
        size: Any = None,
        dtype: Any = None,
    ) -> TensorVariable:
        ndim_supp = components[0].owner.op.ndim_supp
        if rv_size_is_none(normalize_size_param(size)):
            size = (groups.shape[0], *_implied_size(components)[1:])
        inputs = [pt.random.shared_rng(seed=None), w, groups, *resized(components, size)]
        rng, weights, ids, *draws = stand_ins = [variable.type() for variable in inputs]
        # Each group reads one of as many uniforms as there are rows, so every shape is known early.
        next_rng, uniforms = pt.random.uniform(size=ids.shape, rng=rng, return_next_rng=True)
        codes, _ = numbered(ids)
        is_shared = all(weights.type.broadcastable[:-1])
        labels = _labels(weights if is_shared else weights[codes], uniforms[codes])
        outputs = [next_rng, _own_draws(draws, labels, ndim_supp, dtype)]
        return cls(stand_ins, outputs, ndim_supp=ndim_supp)(*inputs)

    def update(self, node: Apply) -> dict[Variable, Variable]:
        return {node.inputs[0]: node.outputs[0]}


@_change_dist_size.register(GroupedMixtureRV)
def _resize(op: GroupedMixtureRV, rv: TensorVariable, new_size: Any, expand: bool) -> Any:
    if expand and new_size:
        raise NotImplementedError("a mixture with groups has its rows along the first axis")
    return op.rv_op(*rv.owner.inputs[1:], size=None if expand else new_size)


class MixtureParts(NamedTuple):
    """The inputs of a mixture. `groups` has a numeric id for each row, if rows share components."""

    weights: TensorVariable
    components: Components
    groups: TensorVariable | None


def mixture_parts(rv: TensorVariable) -> MixtureParts | None:
    """Take a `SparseMixture` or a `pm.Mixture` apart. Anything else gives None."""
    match rv.owner and (rv.owner.op, *rv.owner.inputs):
        case MixtureRV(), _, w, *components:
            return MixtureParts(w, components, None)
        case GroupedMixtureRV(), _, w, groups, *components:
            return MixtureParts(w, components, groups)
    return None


def group_labels(rv: TensorVariable) -> pd.Index:
    """Return the sorted ids of a mixture with groups, as they were given or last set."""
    return sorted_ids(rv.owner.inputs[2])
