"""Discrete items that have the same components in every row, read from a table of log masses.

A column has few levels, so each component's log mass is computed once for each level. Several
columns then share one larger table, with an entry for each pattern of their levels, so that a row
of twenty answers needs only two or three lookups.
"""

from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import resolve_shapes
from pymc.vartypes import discrete_types
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.gaps import is_complete
from pymc_simplex._mixture.groups import add_by_group, numbered
from pymc_simplex._mixture.hooks import marginalises_gaps
from pymc_simplex._mixture.linear import laid_out
from pymc_simplex._mixture.lookup import LookUp, Tally
from pymc_simplex._mixture.parameters import broadcasts_freely
from pymc_simplex._mixture.tails import with_finite_gradient
from pymc_simplex._ops.observed import known_length

_MOST_LEVELS = 256
# This stands for the log of zero in a product with counts, where zero times -inf would be NaN.
_IMPOSSIBLE = -1e250


def _n_options(items: TensorVariable) -> int | None:
    """Return how many levels a family has for certain, counted from zero."""
    op = items.owner.op
    if isinstance(op, pm.Categorical):
        return items.owner.inputs[2].type.shape[-1]
    return 2 if isinstance(op, pm.Bernoulli) else None


def levels_of(items: TensorVariable, cells: TensorVariable) -> range | None:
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
    if count := _n_options(items):
        return range(count)
    if not isinstance(known := laid_out(cells), Constant) or np.isnan(known.data).all():
        return None
    lowest, highest = np.nanmin(known.data), np.nanmax(known.data)
    return range(int(lowest), int(highest) + 1) if highest - lowest < _MOST_LEVELS else None


def log_masses(items: TensorVariable, own_ndim: int, levels: range) -> TensorVariable:
    """Return (components, items, levels) for a batch whose last `own_ndim` axes are not rows."""
    node, shape = items.owner, resolve_shapes(tuple(items.shape)[-own_ndim:])
    parameters = [
        pt.atleast_Nd(each.squeeze(tuple(range(each.ndim - core - own_ndim))), n=core + own_ndim)
        for each, core in zip(node.op.dist_params(node), node.op.ndims_params, strict=True)
    ]
    family = node.op.make_node(node.inputs[0], None, *parameters).default_output()
    grid = pt.constant(np.reshape(levels, (-1, *[1] * own_ndim)), dtype="int64")
    table = with_finite_gradient(partial(pm.logp, family), family, grid)
    table = pt.moveaxis(pt.broadcast_to(table, (len(levels), *shape)), 0, -1)
    return table if own_ndim == 2 else table[:, None]


def _columns_in_one_lookup(n_rows: int, n_columns: int, base: int) -> int:
    """Balance the lookups for the rows against those that fill the table of patterns."""
    widths = [width for width in range(1, 17) if base**width <= max(n_rows, base)]
    return min(widths, key=lambda width: -(-n_columns // width) * (n_rows + width * base**width))


def _by_patterns(
    table: TensorVariable, digits: TensorVariable, n_columns: int, base: int
) -> TensorVariable:
    """Return each row's sum of `table[:, column * base + digit]`, whose last entry must be zero."""
    width = _columns_in_one_lookup(known_length(digits.shape[0]) or 0, n_columns, base)
    lookups, places = np.divmod(np.arange(n_columns), width)
    n_lookups, n_patterns = lookups[-1] + 1, base**width
    # Pattern `i` of a lookup has the digits of `i`. Columns past the last one read the zero.
    columns = np.arange(n_lookups * width).reshape(n_lookups, width).T[..., None]
    own_digits = np.arange(n_patterns) // base ** np.arange(width)[:, None, None] % base
    parts = np.where(columns < n_columns, columns * base + own_digits, n_columns * base)
    patterns = LookUp()(table, pt.constant(parts.reshape(width, -1)))
    worth = np.where(lookups == np.arange(n_lookups)[:, None], float(base) ** places, 0)
    codes = (worth @ digits.T).astype("int64") + n_patterns * np.arange(n_lookups)[:, None]
    return LookUp()(patterns, laid_out(codes))


def tabulated_logps(
    table: TensorVariable, levels: range, cells: TensorVariable, groups: TensorVariable | None
) -> TensorVariable:
    """Return the units' log masses, from a table of `log_masses` and (rows, items) of data."""
    n_columns = known_length(cells.shape[1])
    cells = pt.specify_shape(cells, (None, n_columns)).astype("float64")
    is_level = (cells >= levels.start) & (cells < levels.stop) & pt.eq(cells, pt.floor(cells))
    digits, extra_levels = cells - levels.start, []
    if (
        not isinstance(all_known := laid_out((is_level | pt.isnan(cells)).all()), Constant)
        or not all_known.data
    ):
        extra_levels.append(-np.inf)
    digits = pt.where(is_level, digits, len(levels) if extra_levels else 0)
    if not is_complete(cells):
        digits = pt.where(pt.isnan(cells), len(levels) + len(extra_levels), digits)
        extra_levels.append(0.0)
    base, n_components = len(levels) + len(extra_levels), table.shape[0]
    table = pt.specify_shape(table, (None, n_columns, None))
    extras = pt.broadcast_to(np.array(extra_levels), (n_components, n_columns, len(extra_levels)))
    table = pt.concatenate([table, extras], axis=2).reshape((n_components, n_columns * base))

    if groups is not None:
        codes, count = numbered(groups)
        n_groups, n_rows = known_length(count), known_length(cells.shape[0])
        if n_groups is not None and n_groups * base < 8 * n_rows:
            # How often each group has each level in each column is all that matters of its rows.
            entries = (digits + base * np.arange(n_columns)).astype("int64").T * count + codes
            counts = Tally()(pt.ones((1, cells.shape[0])), entries, count * n_columns * base)
            counts = laid_out(counts.reshape((n_columns * base, count)))
            logps = pt.maximum(table, _IMPOSSIBLE) @ counts
            return pt.where(logps > _IMPOSSIBLE / 2, logps, -np.inf)
    table = pt.concatenate([table, pt.zeros((n_components, 1))], axis=1)
    return add_by_group(_by_patterns(table, digits, n_columns, base), groups)
