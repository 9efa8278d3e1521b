"""Hiding a model's variables from `pm.logp`, which may copy them or take them for its argument."""

from pymc.logprob.abstract import MeasurableOp
from pytensor.graph import Variable, ancestors, graph_replace
from pytensor.tensor import TensorVariable


def is_draw(variable: Variable) -> bool:
    """Tell whether the variable comes straight from a distribution."""
    return variable.owner is not None and isinstance(variable.owner.op, MeasurableOp)


def detach(distribution: TensorVariable) -> tuple[TensorVariable, dict[Variable, Variable]]:
    """Put stand-ins for the named draws behind a `.dist()`, and return the way back from them."""
    hidden = {v: v.type() for v in ancestors(distribution.owner.inputs) if v.name and is_draw(v)}
    detached = graph_replace(distribution, hidden, strict=False)
    return detached, {new: old for old, new in hidden.items()}
