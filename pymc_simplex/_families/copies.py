"""Finding the copies of rows in a graph, so that the likelihood can count each row once."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable


def is_copy(rows: TensorVariable) -> TensorVariable:
    """Tell which rows equal an earlier one. NaN equals NaN."""
    cells = pt.where(pt.isnan(rows), np.pi * 1e-300, rows.astype("float64"))
    # Equal rows have equal sums, so sorting by the sums makes them neighbours.
    sums = pt.sin(cells * pt.sqrt(pt.arange(2.0, rows.shape[1] + 2.0))).sum(axis=1)
    order = pt.argsort(sums, kind="stable")
    repeats = pt.eq(cells[order[1:]], cells[order[:-1]]).all(axis=1)
    return pt.zeros_like(sums, dtype="bool")[order[1:]].set(repeats)
