"""How many observations depend on a vector of weights, which sets the scale of its moves."""

import math
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable


def count_observations(model: pm.Model, rv: TensorVariable) -> TensorVariable:
    """Return the number as a graph, which follows `pm.set_data`."""
    model, total = model.root, pt.constant(0.0, dtype="float64")
    for term in model.basic_RVs + model.potentials:
        sources = set(ancestors(term.owner.inputs if term.owner else [], model.basic_RVs))
        if rv in sources:
            total += _observations_in(model, term, sources)
    return total


def _lengths(variable: Variable) -> list[Any]:
    # The variables of `pymc.dims` have their shape as a tuple, and other tensors as a vector.
    return [known or variable.shape[i] for i, known in enumerate(variable.type.shape)]


def _observations_in(model: pm.Model, term: TensorVariable, sources: set[Variable]) -> Any:
    """Count the observations behind a random variable or potential that is made from `sources`."""
    if term in model.potentials:
        inputs = [a for a in sources if isinstance(a, Constant | SharedVariable)]
        lengths = [n for a in inputs if hasattr(a.type, "shape") for n in _lengths(a)]
        return pt.stack([1, *lengths]).max()
    value = model.rvs_to_values[term] if term in model.observed_RVs else term
    if value is not term and isinstance(term.owner.op, pm.Multinomial | pm.DirichletMultinomial):
        return value.sum()
    batch_axes = value.ndim - (getattr(term.owner.op, "ndim_supp", 0) or 0)
    return math.prod(_lengths(value)[:batch_axes])
