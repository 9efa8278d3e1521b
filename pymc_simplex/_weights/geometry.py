"""How the coordinates of `SparseWeights` are shaped to the amount of data.

Any amount gives the weights the same distribution, but all the steps of a chain must agree on it.
So the amount is a graph of the model's own data, which every compiled function follows alike.
"""

import math
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._ops.detach import is_draw


def geometry_for(n: Any) -> list[Any]:
    """Return the shape and rate of the total mass, and the height of the ripples.

    `n` is a number of observations, or a tensor. The constants were chosen by the ESS of the count,
    on Gaussian mixtures of up to 5,000 rows.
    """
    # A component starts to matter at a weight of 1 / n, where its coordinate is about total / n.
    # If that is too large NUTS seldom crosses it, and if it is too small the density is too steep.
    total = 0.7 + n / (80 + n**0.5)
    # A small shape lets the large weights move freely, but makes that distance vary too.
    shape = 1 + n / (10 + (n / 70) ** 1.5)
    # A component's parameters have a much narrower posterior when it is on than when it is off.
    # Ripples make NUTS tune its steps to be short enough for the former.
    ripple = 0.03 * n / (n + 100)
    return [shape, shape / total, ripple]


def count_observations(model: pm.Model, rv: TensorVariable) -> TensorVariable:
    """Count the observations behind each vector of `rv`: a constant, unless the data can change."""
    model, total = model.root, pt.constant(0.0, dtype="float64")
    for term in model.basic_RVs + model.potentials:
        sources = set(ancestors(term.owner.inputs if term.owner else [], model.basic_RVs))
        if rv in sources:
            total += _observations_in(model, term, sources)
    total /= math.prod(map(present_value, _lengths(rv)[:-1]))
    return total if data_behind(total) else pt.constant(present_value(total), dtype="float64")


def data_behind(variable: Variable) -> list[SharedVariable]:
    """Return the variables that `pm.set_data` could change a graph through."""
    return [source for source in ancestors([variable]) if isinstance(source, SharedVariable)]


def present_value(number: Any) -> float:
    """Evaluate a scalar on the data as they are now."""
    number = pt.as_tensor(number)
    return float(number.data if isinstance(number, Constant) else number.eval(mode="FAST_COMPILE"))


def _lengths(variable: Variable) -> list[Any]:
    """Return the length of each axis. A logp can't hold draws, so their lengths are fixed."""
    # The variables of `pymc.dims` have their shape as a tuple, and other tensors as a vector.
    lengths = [known or variable.shape[i] for i, known in enumerate(variable.type.shape)]
    is_random = any(map(is_draw, ancestors([variable])))
    return list(map(present_value, lengths)) if is_random else lengths


def _observations_in(model: pm.Model, term: TensorVariable, sources: set[Variable]) -> Any:
    """Count the observations behind a random variable or potential that is made from `sources`."""
    if term in model.potentials:
        inputs = [a for a in sources if isinstance(a, Constant | SharedVariable)]
        lengths = [n for a in inputs if hasattr(a.type, "shape") for n in _lengths(a)]
        return pt.stack([1, *lengths]).max()
    value = model.rvs_to_values[term] if term in model.observed_RVs else term
    if value is not term and isinstance(term.owner.op, pm.Multinomial | pm.DirichletMultinomial):
        is_random = any(map(is_draw, ancestors([value])))
        return present_value(value.sum()) if is_random else value.sum()
    batch_axes = value.ndim - (getattr(term.owner.op, "ndim_supp", 0) or 0)
    return math.prod(_lengths(value)[:batch_axes])
