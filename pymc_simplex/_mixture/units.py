"""The log density of each unit under each component. A unit is a row, or a group of rows.

`component_logps` serves any components. This module picks faster code for the common kinds.
"""

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import resolve_shapes
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.components import component_logps
from pymc_simplex._mixture.groups import add_by_group
from pymc_simplex._mixture.independent import IndependentRV
from pymc_simplex._mixture.logit import logit_logps
from pymc_simplex._mixture.parameters import Components, component_count, support_ndim
from pymc_simplex._mixture.tabulation import Levels, levels_of, log_masses, tabulated_logps
from pymc_simplex._ops.observed import is_data


def _batch_logps(
    batch: TensorVariable, value: TensorVariable, chosen: TensorVariable
) -> TensorVariable | None:
    """Try the faster code on a scalar family, whose last axis holds items if `value` has them."""
    if levels := levels_of(batch, value):
        table = log_masses(batch, value.ndim, levels)
        return tabulated_logps(table[chosen], levels, pt.shape_padright(value, 2 - value.ndim))
    return logit_logps(batch, value, chosen)


def _column_logps(
    columns: Components, value: TensorVariable, chosen: TensorVariable
) -> TensorVariable:
    """Add up columns of different families. The discrete ones share their lookups."""
    value = pt.specify_shape(value, (None, len(columns)))
    found = {j: levels_of(each, value[:, j]) for j, each in enumerate(columns)}
    fixed = {j: levels for j, levels in found.items() if levels and isinstance(levels.number, int)}
    parts = [_row_logps([columns[j]], value[:, j], chosen) for j in found if j not in fixed]
    if fixed:
        # Counting each column from its own lowest level keeps the shared table narrow.
        firsts, numbers = zip(*fixed.values(), strict=True)
        shared = Levels(0, max(numbers))
        tables = [log_masses(columns[j], 1, shared._replace(first=fixed[j].first)) for j in fixed]
        cells = value[:, [*fixed]] - np.array(firsts)
        parts.append(tabulated_logps(pt.concatenate(tables, axis=1)[chosen], shared, cells))
    return sum(parts)


def _row_logps(
    components: Components, value: TensorVariable, chosen: TensorVariable | None
) -> TensorVariable:
    node, ndim_supp = components[0].owner, support_ndim(components)
    is_row_of_items = isinstance(node.op, IndependentRV) and ndim_supp == 1
    is_one_batch = not components[1:] and components[0].ndim <= value.ndim + 1
    if is_one_batch and value.ndim == 1 + is_row_of_items == 1 + ndim_supp and is_data(value):
        [count] = resolve_shapes([component_count(components)])
        lines = pt.arange(count) if chosen is None else chosen
        if is_row_of_items and node.inputs[1:]:
            return _column_logps(node.inputs, value, lines)
        batch = node.inputs[0] if is_row_of_items else components[0]
        if (logps := _batch_logps(batch, value, lines)) is not None:
            return logps
    return component_logps(components, value, chosen)


def unit_logps(
    components: Components,
    value: TensorVariable,
    groups: TensorVariable | None = None,
    chosen: TensorVariable | None = None,
) -> TensorVariable:
    """Do as `component_logps`, and add up the rows that have the same id in `groups`."""
    logps = _row_logps(components, value, chosen)
    return logps if groups is None else add_by_group(logps.sum([*range(2, logps.ndim)]), groups)
