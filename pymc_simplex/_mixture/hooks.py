"""What a family of components can tell a mixture, by registering the class of its Op.

In a list of components, only the first one is asked. The last hook is for the weights.
"""

from functools import singledispatch
from typing import Any

import numpy as np
from pytensor.graph import Op

from pymc_simplex._tables.numbers import float_array


@singledispatch
def encode_rows(op: Op, data: Any) -> np.ndarray:
    """Turn what was passed as `observed` into a float array, with NaN in the missing cells."""
    return float_array(data)


@singledispatch
def marginalises_gaps(op: Op) -> bool:
    """Tell whether the family's own log density integrates out the cells that are NaN."""
    return False


@singledispatch
def suited_to_rows(transform: Any, rows: float) -> Any:
    """Return the transform for a variable behind the weights, given the rows for each vector."""
    return transform
