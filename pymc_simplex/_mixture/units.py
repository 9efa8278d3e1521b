"""The log density of each unit under each component. A unit is a row, or a group of rows."""

from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.components import component_logps
from pymc_simplex._mixture.groups import AddByGroup, numbered
from pymc_simplex._mixture.parameters import Components


def unit_logps(
    components: Components,
    value: TensorVariable,
    groups: TensorVariable | None = None,
    chosen: TensorVariable | None = None,
) -> TensorVariable:
    """Do as `component_logps`, and add up the rows that have the same id in `groups`."""
    logps = component_logps(components, value, chosen)
    if groups is None:
        return logps
    return AddByGroup()(logps.sum(tuple(range(2, logps.ndim))), *numbered(groups))
