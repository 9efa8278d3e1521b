"""Groups of rows that share a component. They are numbered in the order of their sorted ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.graph import Apply, Constant, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.tensor import TensorVariable

from pymc_simplex._mixture.kernels.groups import number_groups
from pymc_simplex._mixture.lookup import Tally
from pymc_simplex._ops.kernel_op import KernelOp
from pymc_simplex._ops.observed import known_value
from pymc_simplex._tables.frames import read_frame


def read_groups(groups: Any) -> TensorVariable:
    """Return numeric ids. Constant ones become 0, 1, ..., and keep the originals as a tag."""
    if isinstance(groups, Variable):
        if groups.ndim != 1:
            raise ValueError(f"groups must have one id for each row, got {groups.ndim} axes")
        return groups
    if isinstance(groups, pd.Index):
        groups = groups.to_flat_index().to_series()
    elif isinstance(groups, list) and any(isinstance(each, tuple) for each in groups):
        groups = pd.Series(groups)
    ids = read_frame(groups).cells
    if ids.shape[1] != 1:
        raise ValueError(f"groups must have one id for each row, got shape {ids.shape}")
    codes, labels = pd.factorize(ids.iloc[:, 0], sort=True)
    if (codes < 0).any():
        raise ValueError(f"groups has a missing id in row {codes.argmin()}")
    numbered = pt.constant(codes, dtype="int64")
    numbered.tag.labels = labels.rename(name if isinstance(name := ids.columns[0], str) else None)
    return numbered


def sorted_ids(groups: TensorVariable) -> pd.Index:
    """Return the distinct ids as the user gave them."""
    if hasattr(groups.tag, "labels"):
        return groups.tag.labels
    return pd.Index(np.unique(groups.eval(mode="FAST_COMPILE")), name=groups.name)


class NumberGroups(KernelOp):
    """The inputs and outputs of the kernel `number_groups`."""

    kernel = staticmethod(number_groups)

    def make_node(self, ids: TensorVariable, expected: Any = -1) -> Apply:
        codes = pt.tensor(dtype="int64", shape=ids.type.shape)
        return Apply(self, [ids, pt.as_tensor(expected, dtype="int64")], [codes, pt.lscalar()])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[0], ()]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] * 2] * 2


def numbered(groups: TensorVariable) -> tuple[TensorVariable, TensorVariable]:
    """Return the number of each row's group, and the number of groups."""
    if not isinstance(groups, Constant):
        codes, count = NumberGroups()(groups)
        return codes, count
    distinct, places = np.unique(groups.data, return_inverse=True)
    return pt.constant(places, dtype="int64"), pt.constant(len(distinct), dtype="int64")


@node_rewriter([NumberGroups])
def fix_number_of_groups(fgraph: FunctionGraph, node: Apply) -> list[TensorVariable] | None:
    """Give JAX the fixed shape that it needs, and have the kernel refuse any other."""
    ids, expected = node.inputs
    if expected.data >= 0 or (values := known_value(ids)) is None:
        return None
    count = pt.constant(len(np.unique(values)), dtype="int64")
    return [node.op(ids, count)[0], count]


optdb.register("fix_number_of_groups", dfs_rewriter(fix_number_of_groups), "jax", position=0.5)


def add_by_group(values: TensorVariable, groups: TensorVariable) -> TensorVariable:
    """Add up the columns of (components, rows) values that have the same id."""
    codes, count = numbered(groups)
    return Tally()(values, codes[None], count)
