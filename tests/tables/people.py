"""Clean tables of two groups, and a way to see how a table is read."""

import numpy as np
import pandas as pd

from pymc_simplex._families.table.column_types import describe_columns
from pymc_simplex._tables.frames import read_frame


def make_people(seed=0, size=400):
    rng = np.random.default_rng(seed)
    z = rng.integers(2, size=size)
    return pd.DataFrame(
        {"age": rng.normal(28 + 27 * z, 6), "pay": rng.lognormal(10 + 0.8 * z, 0.25)}
    )


def make_answers(seed=0, size=400):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.random((size, 8)) < 0.15 + 0.7 * rng.integers(2, size=(size, 1)))


def describe(table, column_types=None):
    return describe_columns(read_frame(table), column_types)


def modelled(table):
    """Return the cells that take part in the likelihood."""
    columns = describe(table)
    return columns.encode(table)[:, [column.type != "ignored" for column in columns.all]]


def set_aside(table):
    return {label for label, type in describe(table).types.items() if type.startswith("ignored")}
