"""Missing cells, which are NaN in a value, and which a mixture integrates out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.vartypes import discrete_types
from pytensor.compile import SharedVariable
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, Constant, Variable, graph_inputs
from pytensor.scalar import Cast
from pytensor.tensor import TensorType, TensorVariable

from pymc_simplex._mixture.kernels.gaps import refuse_gaps
from pymc_simplex._ops.kernel_op import KernelOp


def _sources(x: TensorVariable) -> list[Variable]:
    return [root for root in graph_inputs([x]) if isinstance(root.type, TensorType)]


def is_complete(x: TensorVariable) -> bool:
    """Tell whether `x` holds integers, or comes from data that is at hand and holds no NaN."""

    def has_no_gaps(root: Variable) -> bool:
        if isinstance(root, Constant | SharedVariable):
            data = root.data if isinstance(root, Constant) else root.get_value(borrow=True)
            return not np.isnan(np.asarray(data)).any()
        return False

    return x.dtype in discrete_types or all(map(has_no_gaps, _sources(x)))


def before_casting(value: TensorVariable) -> TensorVariable:
    """Recover the NaN of a value that PyMC has cast to the integers of a discrete family."""
    if value.dtype not in discrete_types:
        return value
    if isinstance(value, Constant) and (lost := value.data == np.iinfo("int64").min).any():
        return pt.constant(np.where(lost, np.nan, value.data))
    is_cast = value.owner and isinstance(getattr(value.owner.op, "scalar_op", None), Cast)
    return value.owner.inputs[0] if is_cast else value


class RefuseGaps(KernelOp):
    """Zero if there is no NaN, and otherwise an error. An accelerator can only give NaN."""

    kernel = staticmethod(refuse_gaps)

    def make_node(self, x: TensorVariable) -> Apply:
        return Apply(self, [x.astype("float64").ravel()[None]], [pt.dscalar()])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [()]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False]]

    def definition(self, *inputs: TensorVariable) -> list[TensorVariable]:
        return [pt.where(pt.isnan(inputs[0]).any(), np.nan, np.float64(0))]


def refuse_new_gaps(logp: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Guard a log density that was built for complete data against `pm.set_data` with NaN."""
    can_change = any(isinstance(root, SharedVariable) for root in _sources(value))
    if value.dtype in discrete_types or not can_change or not is_complete(value):
        return logp
    return logp + RefuseGaps()(value)


def replace_cells(value: TensorVariable, unwanted: TensorVariable) -> TensorVariable:
    """Put the largest of its column's other values in each `unwanted` cell.

    A log density that is computed and then discarded must have a finite gradient, since zero times
    NaN is NaN. A value that was really observed is the best guess at a safe one.
    """
    others = pt.where(unwanted, -np.inf, disconnected_grad(value))
    largest = others
    if others.ndim:  # The extra row gives data without any rows a maximum.
        largest = pt.concatenate([others, pt.full((1, *tuple(others.shape)[1:]), -np.inf)]).max(0)
    return pt.where(unwanted, pt.where(largest > -np.inf, largest, 0.5), value)


def logp_of_floats(distribution: TensorVariable, value: TensorVariable) -> TensorVariable:
    """Do as `pm.logp`, but hand a discrete family integers, and give fractions no probability."""
    if distribution.dtype not in discrete_types or value.dtype in discrete_types:
        return pm.logp(distribution, value)
    whole = disconnected_grad(value).astype("int64")
    logp = pm.logp(distribution, whole)
    own_axes = tuple(range(logp.ndim - max(value.ndim, distribution.ndim), 0))
    return pt.where(pt.eq(whole, value).all(own_axes), logp, -np.inf)


def skipping_gaps(
    logp: Callable[[TensorVariable], TensorVariable], value: TensorVariable, ndim_supp: int
) -> TensorVariable:
    """Evaluate `logp`, with a result of zero for each observation that is wholly missing."""
    if is_complete(value):
        return logp(value)
    missing = pt.isnan(value).all(tuple(range(-ndim_supp, 0)))
    return pt.where(missing, 0, logp(replace_cells(value, pt.shape_padright(missing, ndim_supp))))
