"""Discrete items that have the same components in every row, read from a table of log masses.

A column has few levels, so each component's log mass is computed once for each level. Several
columns then share one larger table, with an entry for each pattern of their levels, so that a row
of twenty answers needs only two or three lookups.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold, resolve_shapes
from pymc.vartypes import discrete_types
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.gaps import is_complete
from pymc_simplex._mixture.hooks import marginalises_gaps
from pymc_simplex._mixture.lookup import LookUp
from pymc_simplex._mixture.parameters import broadcasts_freely
from pymc_simplex._mixture.tails import with_finite_gradient
from pymc_simplex._ops.observed import known_length

_MOST_LEVELS = 256


class Levels(NamedTuple):
    """Consecutive whole numbers. How many is a tensor if only the parameters' shape tells."""

    first: int
    number: int | TensorVariable


def laid_out(x: TensorVariable) -> TensorVariable:
    """Compute constant data now, and store it in the order in which a kernel reads it."""
    [folded] = constant_fold([x], raise_not_constant=False)
    return x if isinstance(folded, TensorVariable) else pt.constant(np.ascontiguousarray(folded))


def levels_of(items: TensorVariable, cells: TensorVariable) -> Levels | None:
    """Return the levels to tabulate for a batch of components, or None if no table would serve.

    `cells` are the rows, with a last axis of items if the batch has one.
    """
    op = items.owner.op
    if items.dtype not in discrete_types or not broadcasts_freely(op) or op.ndim_supp:
        return None
    for parameter, core_ndim in zip(op.dist_params(items.owner), op.ndims_params, strict=True):
        if not all(parameter.type.broadcastable[: -core_ndim - cells.ndim]):
            return None
    if marginalises_gaps(op):
        return None
    if isinstance(op, pm.Bernoulli):
        return Levels(0, 2)
    if isinstance(known := laid_out(cells), Constant) and not np.isnan(known.data).all():
        lowest, highest = int(np.nanmin(known.data)), int(np.nanmax(known.data))
        if highest - lowest < _MOST_LEVELS:
            return Levels(lowest, highest - lowest + 1)
    if isinstance(op, pm.Categorical):
        p = items.owner.inputs[2]
        return Levels(0, p.type.shape[-1] or p.shape[-1])
    return None


def log_masses(items: TensorVariable, own_ndim: int, levels: Levels) -> TensorVariable:
    """Return (components, items, levels) for a batch whose last `own_ndim` axes are not rows."""
    node, shape = items.owner, resolve_shapes(tuple(items.shape)[-own_ndim:])
    parameters = [
        pt.atleast_Nd(each.squeeze(tuple(range(each.ndim - core - own_ndim))), n=core + own_ndim)
        for each, core in zip(node.op.dist_params(node), node.op.ndims_params, strict=True)
    ]
    family = node.op.make_node(node.inputs[0], None, *parameters).default_output()
    grid = pt.shape_padright(levels.first + pt.arange(levels.number, dtype="int64"), own_ndim)
    table = with_finite_gradient(partial(pm.logp, family), family, grid)
    table = pt.moveaxis(pt.broadcast_to(table, (levels.number, *shape)), 0, -1)
    return table if own_ndim == 2 else table[:, None]


def _columns_in_one_lookup(n_rows: int, n_columns: int, base: int) -> int:
    """Balance the lookups for the rows against those that fill the table of patterns."""
    widths = [width for width in range(1, 17) if base**width <= max(n_rows, base)]
    return min(widths, key=lambda width: -(-n_columns // width) * (n_rows + width * base**width))


def _by_patterns(
    table: TensorVariable, digits: TensorVariable, n_rows: int, base: int
) -> TensorVariable:
    """Return each row's sum of `table[:, column * base + digit]`."""
    n_columns = digits.type.shape[1]
    width = _columns_in_one_lookup(n_rows, n_columns, base)
    n_lookups, n_patterns = -(-n_columns // width), base**width
    table = pt.concatenate([table, pt.zeros((table.shape[0], 1))], axis=1)
    # Pattern `i` of a lookup has the digits of `i`. Columns past the last one read the added zero.
    columns = np.arange(n_lookups * width).reshape(n_lookups, width).T[..., None]
    own_digits = np.arange(n_patterns) // base ** np.arange(width)[:, None, None] % base
    parts = np.where(columns < n_columns, columns * base + own_digits, n_columns * base)
    patterns = LookUp()(table, pt.constant(parts.reshape(width, -1)))
    padded = pt.concatenate([digits, pt.zeros((digits.shape[0], -n_columns % width))], axis=1)
    codes = padded.reshape((-1, width)) @ float(base) ** np.arange(width)
    codes = codes.astype("int64").reshape((digits.shape[0], n_lookups))
    return LookUp()(patterns, laid_out((codes + n_patterns * np.arange(n_lookups)).T))


def tabulated_logps(table: TensorVariable, levels: Levels, cells: TensorVariable) -> TensorVariable:
    """Return the rows' log masses, from a table of `log_masses` and (rows, items) of data."""
    n_rows, n_columns = (known_length(length) or 0 for length in cells.shape)
    cells = pt.specify_shape(cells, (None, n_columns)).astype("float64") - levels.first
    is_level = (cells >= 0) & (cells < levels.number) & pt.eq(cells, pt.floor(cells))
    # Impossible values and missing ones each get one more level, if the data can have any.
    digits, extras = pt.where(is_level, cells, levels.number), []
    all_possible = laid_out((is_level | pt.isnan(cells)).all())
    if not (isinstance(all_possible, Constant) and all_possible.data.all()):
        extras.append(-np.inf)
    if not is_complete(cells):
        digits = pt.where(pt.isnan(cells), levels.number + len(extras), digits)
        extras.append(0.0)
    base, n_components = levels.number + len(extras), table.shape[0]
    added = pt.broadcast_to(np.array(extras), (n_components, n_columns, len(extras)))
    table = pt.concatenate([table, added], axis=2).reshape((n_components, n_columns * base))
    if isinstance(base, int):
        return _by_patterns(table, digits, n_rows, base)
    return LookUp()(table, (digits + base * np.arange(n_columns)).astype("int64").T)
