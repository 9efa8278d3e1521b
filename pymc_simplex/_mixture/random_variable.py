"""The random variable of a sparse mixture, and how it is drawn."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.shape_utils import change_dist_size
from pymc.pytensorf import resolve_shapes
from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.components import broadcasts_freely


def _normalised(w: TensorVariable) -> TensorVariable:
    """Close the gap that rounding leaves below 1, in which a draw would find no component."""
    positive = pt.maximum(w.astype("float64"), 0)
    return positive / positive.sum(-1, keepdims=True)


def _batch_shape(distribution: TensorVariable) -> tuple[TensorVariable, ...]:
    batch_ndim = distribution.ndim - distribution.owner.op.ndim_supp
    return resolve_shapes(tuple(distribution.shape)[:batch_ndim])


class SparseMixtureRV(MixtureRV):
    """PyMC's mixture, with inputs `rng, w, *components`, drawn with normalised weights."""

    _print_name = ("SparseMixture", "\\operatorname{SparseMixture}")

    @classmethod
    def rv_op(
        cls, w: TensorVariable, *components: TensorVariable, size: Any = None
    ) -> TensorVariable:
        stock = MixtureRV.rv_op(w.astype("float64"), *components, size=size).owner
        rng, given = stock.inputs[0], w.type()
        # Their sizes refer to the originals, whose idle generators would break JAX's second draw.
        resized = [change_dist_size(each, _batch_shape(each)) for each in stock.inputs[2:]]
        op = cls(
            inputs=[rng, given, *resized],
            outputs=stock.op.make_node(rng, _normalised(given), *resized).outputs,
            extended_signature=stock.op.extended_signature,
        )
        return op(rng, w, *resized)


@node_rewriter([SparseMixtureRV])
def draw_chosen_components(fgraph: FunctionGraph, node: Apply) -> dict[Variable, Variable] | None:
    """Draw each row from its own component alone, where PyMC draws all K and keeps one."""
    rng, w, components, *others = node.inputs
    family = components.owner
    if others or not family or not broadcasts_freely(family.op):
        return None
    if len(fgraph.clients[components]) > 1:
        return None
    shape = _batch_shape(components)
    # Inverting the CDF here is several times faster than PyTensor's categorical.
    next_rng, uniforms = pt.random.uniform(size=shape[:-1], rng=rng, return_next_rng=True)
    cdf = pt.maximum(w.astype("float64"), 0).cumsum(-1)
    labels = (uniforms[..., None] >= cdf / cdf[..., -1:]).sum(-1)

    def of_each_row(parameter: TensorVariable, core_ndim: int) -> TensorVariable:
        axis = -core_ndim - 1
        if not parameter.type.broadcastable[axis]:
            parameter = pt.take_along_axis(parameter, pt.shape_padright(labels, -axis), axis)
        return parameter.squeeze(axis)

    parameters = map(of_each_row, family.op.dist_params(family), family.op.ndims_params)
    next_family_rng, draws = family.op.make_node(family.inputs[0], shape[:-1], *parameters).outputs
    return {node.outputs[0]: next_rng, node.outputs[1]: draws, family.outputs[0]: next_family_rng}


# Before the mixture's own graph is inlined.
optdb.register(
    "draw_chosen_components",
    dfs_rewriter(draw_chosen_components),
    "fast_run",
    "fast_compile",
    position=-0.6,
)
