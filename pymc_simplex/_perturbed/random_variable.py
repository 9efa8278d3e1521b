"""The base of the random variables that add noise to scores and observe something of the totals."""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size, rv_size_is_none
from pymc.pytensorf import resolve_shapes
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.traversal import explicit_graph_inputs, graph_inputs
from pytensor.tensor import TensorLike, TensorVariable
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_simplex._ops.normalizer import as_floats
from pymc_simplex._ops.observed import known_length
from pymc_simplex._perturbed.noise.description import (
    CorrelatedNoise,
    Noise,
    describe_noise,
    rebuild,
    with_common_shock,
)


class NoisyScoresRV(SymbolicRandomVariable):
    """Its inputs are the logits and the noise's draws, then the noise's description for logp."""

    default_output = 0

    def __init__(
        self, *args: Any, family: int | None, settings: dict[str, Any], **kwargs: Any
    ) -> None:
        self.family, self.settings = family, settings
        super().__init__(*args, **kwargs)

    @staticmethod
    def observe(totals: TensorVariable, **settings: Any) -> TensorVariable:
        """Return what is seen of the totals. A row with no valid best score has NaN in it."""
        raise NotImplementedError

    @classmethod
    def rv_op(
        cls,
        logits: TensorVariable,
        draws: TensorVariable,
        *,
        size: Any = None,
        noise: Noise,
        **settings: Any,
    ) -> TensorVariable:
        size = normalize_size_param(size)
        shape = _joint_shape(logits, draws)
        batch = shape[:-1] if rv_size_is_none(size) else tuple(size)
        if isinstance(noise, CorrelatedNoise):
            draws = pm.MvNormal.dist(
                noise.location, with_common_shock(noise.covariance), size=batch
            )
        else:
            draws = _ready_for_batches(change_dist_size(draws, (*batch, shape[-1])))
        inputs = [logits, draws, *noise.tensors]
        stand_ins = [variable.type() for variable in inputs]
        totals = stand_ins[0] - stand_ins[0].max(-1, keepdims=True) + stand_ins[1]
        seen = cls.observe(totals, **settings)
        ndim_supp = seen.ndim - len(batch)
        op = cls(stand_ins, [seen], ndim_supp=ndim_supp, family=noise.family, settings=settings)
        return op(*inputs)

    def dist_params(self, node: Apply) -> list[TensorVariable]:
        return node.inputs[:2]

    def unpack(self, inputs: Sequence[TensorVariable]) -> tuple[TensorVariable, Any]:
        """Return the logits and the noise."""
        logits, _, *tensors = inputs
        return logits, rebuild(tensors, self.family)


def _ready_for_batches(draws: TensorVariable) -> TensorVariable:
    """Broadcast the first parameter against the rest: `vectorize_graph` sizes draws by it alone."""
    node = draws.owner
    if not isinstance(node.op, RandomVariable) or any(node.op.ndims_params):
        return draws
    rng, size, *parameters = node.inputs
    for other in parameters[1:]:
        if not all(isinstance(root, Constant) for root in graph_inputs([other])):
            parameters[0] = pt.second(other, parameters[0])
    return node.op.make_node(rng, size, *parameters).default_output()


class _ShapeOf(OpFromGraph):
    """A shape that stays one vector when the graph is vectorized, as a draw's size must."""


@_vectorize_node.register(_ShapeOf)
def _core_shape(op: _ShapeOf, node: Apply, batched: TensorVariable) -> list[TensorVariable]:
    return [batched.shape[batched.ndim - node.inputs[0].ndim :]]


def _joint_shape(logits: TensorVariable, draws: TensorVariable) -> tuple[TensorVariable, ...]:
    """Return the broadcast shape, without depending on anything that may later gain a batch."""
    shape = resolve_shapes(pt.broadcast_shape(logits, draws))
    if next(explicit_graph_inputs(shape), None) is None:
        return shape
    both = logits + pt.zeros(resolve_shapes(tuple(draws.shape)))
    stand_in = both.type()
    lengths = _ShapeOf([stand_in], [stand_in.shape], inline=True)(both)
    return tuple(known or lengths[axis] for axis, known in enumerate(both.type.shape))


def as_logits(logits: TensorLike) -> TensorVariable:
    tensor = as_floats(logits, "logits")
    if tensor.ndim == 0:
        raise ValueError("logits must have an axis of options, got a scalar")
    return tensor


def check_noise_length(logits: TensorVariable, draws: TensorVariable, subject: str) -> None:
    """Refuse independent noise whose last axis can't be matched with the options."""
    if draws.ndim == 0:
        return
    options, length = known_length(logits.shape[-1]), known_length(draws.shape[-1])
    if len({options, length} - {None, 1}) > 1:
        raise ValueError(
            f"{subject} has {length} values along its last axis, but the logits have {options} "
            "options. One value for each row needs the shape (rows, 1)."
        )


@_change_dist_size.register(NoisyScoresRV)
def _resize(
    op: NoisyScoresRV, rv: TensorVariable, new_size: Any, expand: bool = False
) -> TensorVariable:
    (logits, noise), (_, draws) = op.unpack(rv.owner.inputs), op.dist_params(rv.owner)
    size = (*new_size, *tuple(draws.shape)[:-1]) if expand else new_size
    return op.rv_op(logits, draws, size=size, noise=noise, **op.settings)


@_vectorize_node.register(NoisyScoresRV)
def _vectorize(op: NoisyScoresRV, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
    """Give each member of the batch draws of its own."""
    (logits, draws, *_), (old_logits, old_draws, *_) = batched, node.inputs
    if all(new is old for new, old in zip(batched[1:], node.inputs[1:], strict=True)):
        _, noise = op.unpack(batched)
    else:
        noise = describe_noise(draws)
    # The new axes go before all of the draws' old ones, which the logits may not have had.
    new_axes = logits.ndim - old_logits.ndim
    padding = range(new_axes, new_axes + old_draws.ndim - old_logits.ndim)
    logits = pt.expand_dims(logits, tuple(padding))
    return [op.rv_op(logits, draws, noise=noise, **op.settings)]
