"""Parameters that come through an inverse link function, such as a sigmoid or a softmax."""

import pytensor.tensor as pt
from pytensor.graph import Op
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.special import Softmax


def link_of(x: TensorVariable) -> tuple[Op | None, TensorVariable]:
    """Split `x` into the inverse link function that was applied last, if any, and its input."""
    node = x.owner
    if node and isinstance(node.op, DimShuffle):
        link, predictor = link_of(node.inputs[0])
        return link, node.op(predictor)
    if node and node.op in (pt.exp, pt.sigmoid, pt.softplus):
        return node.op, node.inputs[0]
    return None, x


def chosen_lines(stacked: TensorVariable, chosen: TensorVariable) -> TensorVariable:
    """Return `stacked[chosen]`. The link comes last, so that PyTensor can cancel it with a log."""
    link, inside = link_of(stacked)
    return link(inside[chosen]) if link else stacked[chosen]


def logits_of(p: TensorVariable) -> TensorVariable | None:
    """Return the scores of which `p` is the softmax over the last axis, if it is one."""
    node = p.owner
    if node and isinstance(node.op, DimShuffle) and node.op.is_left_expand_dims:
        logits = logits_of(node.inputs[0])
        return None if logits is None else node.op(logits)
    is_softmax = node and isinstance(node.op, Softmax) and node.op.axis == (p.ndim - 1,)
    return node.inputs[0] if is_softmax else None
