"""Reading linear utilities, such as `intercepts + X @ slopes.T`, from the graph that a user wrote.

Once the data is told apart from the coefficients, only the components that are on need computing,
and the data can be laid out once, with the rows along the axis that vector code runs on.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import resolve_shapes
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape

from pymc_simplex._mixture.tabulation import laid_out
from pymc_simplex._ops.observed import is_data, known_length


class Term(NamedTuple):
    """The sum of `data * coefficients` over a first axis that both have in full.

    The data is the same for all components, and the coefficients are the same for all rows.
    """

    data: TensorVariable
    coefficients: TensorVariable


def _varies(x: TensorVariable, axis: int | None) -> bool:
    return axis is not None and not x.type.broadcastable[axis]


def _one(ndim: int) -> TensorVariable:
    return pt.constant(np.ones((1,) * ndim))


def _stretched(x: TensorVariable, like: TensorVariable, axes: Sequence[int]) -> TensorVariable:
    """Repeat `x` along those of `axes` that it lacks and `like` has."""
    for axis in axes:
        if _varies(like, axis) and not _varies(x, axis):
            x = pt.repeat(x, resolve_shapes([like.shape[axis]])[0], axis=axis)
    return x


def _summed(term: Term, whole: TensorVariable, axes: Sequence[int]) -> Term:
    """Join `axes` of `whole`, to which the term belongs, to the axis that the term sums over."""
    inner = [axis + 1 for axis in axes]

    def joined(x: TensorVariable) -> TensorVariable:
        x = pt.moveaxis(_stretched(x, whole[None], inner), inner, range(1, 1 + len(axes)))
        lengths = [1 if flag else x.shape[axis] for axis, flag in enumerate(x.type.broadcastable)]
        return x.reshape((math.prod(lengths[: 1 + len(axes)]), *lengths[1 + len(axes) :]))

    return Term(*map(joined, term))


def _without_reshaping(x: TensorVariable) -> TensorVariable | None:
    """Write `reshape(left @ right)`, which is how `dot` and `einsum` treat arrays, as a sum."""
    product = x.owner.inputs[0]
    if not product.owner or not isinstance(product.owner.op, Dot):
        return None
    left, right = product.owner.inputs
    shape = resolve_shapes(tuple(x.shape))
    lengths = [known_length(length) or np.nan for length in shape]
    n_left, n_right = known_length(left.shape[0]), known_length(right.shape[1])
    for split in range(1, x.ndim):
        if math.prod(lengths[:split]) == n_left or math.prod(lengths[split:]) == n_right:
            first = left.reshape((*shape[:split], *[1] * (x.ndim - split), left.shape[1]))
            second = right.T.reshape((*[1] * split, *shape[split:], right.shape[0]))
            return (first * second).sum(-1)
    return None


def _as_sum_of_products(x: TensorVariable) -> TensorVariable | None:
    """Spell an operation out in the few from which `linear_terms` reads terms, if it is linear."""
    op, inputs = x.owner.op, x.owner.inputs
    if isinstance(getattr(op, "core_op", op), Dot):
        return (inputs[0][..., None, :] * inputs[1].mT[..., None, :, :]).sum(-1)
    if isinstance(op, Einsum):
        return op.fgraph.bind(inputs)[0]
    if isinstance(op, Reshape):
        return _without_reshaping(x)
    if isinstance(op, SpecifyShape):
        return inputs[0]
    if op == pt.neg:
        return -1 * inputs[0]
    if op == pt.sub:
        return inputs[0] + -1 * inputs[1]
    if op == pt.true_div:
        return inputs[0] * pt.reciprocal(inputs[1].astype("float64"))
    return None


def _terms_of_product(
    factors: Sequence[TensorVariable], row: int | None, component: int | None
) -> list[Term] | None:
    on_coefficients = [each for each in factors if not _varies(each, row)]
    by_row = [each for each in factors if _varies(each, row)]
    on_data = [each for each in by_row if is_data(each) and not _varies(each, component)]
    others = [each for each in by_row if each not in on_data]
    if others[1:]:
        return None
    one = _one(factors[0].ndim + 1)
    terms = linear_terms(others[0], row, component) if others else [Term(one, one)]
    return terms and [
        Term(math.prod(on_data, start=data), math.prod(on_coefficients, start=coefficients))
        for data, coefficients in terms
    ]


def linear_terms(x: TensorVariable, row: int | None, component: int | None) -> list[Term] | None:
    """Write `x` as a sum of terms, given its axes of rows and of components, or return None."""
    if not _varies(x, row) or (is_data(x) and not _varies(x, component)):
        return _terms_of_product([x], row, component)
    if x.owner is None:
        return None
    op, inputs = x.owner.op, x.owner.inputs
    if op == pt.add:
        parts = [linear_terms(each, row, component) for each in inputs]
        return None if None in parts else [term for part in parts for term in part or ()]
    if op == pt.mul:
        return _terms_of_product(inputs, row, component)
    if isinstance(op, DimShuffle):
        before = (None if axis is None else op.new_order[axis] for axis in (row, component))
        terms = linear_terms(inputs[0], *(None if axis == "x" else axis for axis in before))
        order = [0, *(axis if axis == "x" else axis + 1 for axis in op.new_order)]
        return terms and [Term(*(part.dimshuffle(order) for part in term)) for term in terms]
    if isinstance(op, Sum):
        kept = [axis for axis in range(inputs[0].ndim) if axis not in op.axis]
        terms = linear_terms(inputs[0], *(None if a is None else kept[a] for a in (row, component)))
        return terms and [_summed(term, inputs[0], op.axis) for term in terms]
    if op == pt.switch and is_data(inputs[0]) and not _varies(inputs[0], component):
        # Options that are not on offer: `where(available, utilities, -inf)`.
        masks, branches = (pt.neq(inputs[0], 0), pt.eq(inputs[0], 0)), inputs[1:]
        terms = []
        for mask, branch in zip(masks, branches, strict=True):
            if isinstance(branch, Constant) and not _varies(branch, component):
                terms.append(Term(pt.where(mask, branch, 0)[None], _one(x.ndim + 1)))
            elif found := linear_terms(branch, row, component):
                terms += [Term(pt.where(mask, data, 0), rest) for data, rest in found]
            else:
                return None
        return terms
    spelled_out = _as_sum_of_products(x)
    return None if spelled_out is None else linear_terms(spelled_out, row, component)


class Predictor(NamedTuple):
    """`offsets[k, c] + sum over p of coefficients[k, c, p] * data[c, p, n]`.

    Component `k` has such a number for row `n` and each option `c`.
    """

    data: TensorVariable
    coefficients: TensorVariable
    offsets: TensorVariable

    @classmethod
    def of(cls, terms: Sequence[Term], shape: Sequence[TensorVariable]) -> "Predictor":
        """Gather terms whose sum broadcasts to a `shape` of rows, components and options."""
        n_rows, n_components, n_options = shape
        # These empty arrays serve if no term varies by row.
        data = [pt.zeros((0, n_rows, n_options))]
        coefficients = [pt.zeros((0, n_components, n_options))]
        offsets = pt.zeros((n_components, n_options), "float64")
        for term in terms:
            if _varies(term.data, 1):
                count = term.data.shape[0]
                data.append(pt.broadcast_to(term.data[:, :, 0], (count, n_rows, n_options)))
                coefficients.append(
                    pt.broadcast_to(term.coefficients[:, 0], (count, n_components, n_options))
                )
            else:
                offsets += (term.data * term.coefficients).sum(0)[0]
        return cls(
            laid_out(pt.concatenate(data[1:] or data).astype("float64").transpose(2, 0, 1)),
            pt.concatenate(coefficients[1:] or coefficients).astype("float64").transpose(1, 2, 0),
            offsets,
        )
