"""Between arrays of any rank, dtype and layout and the one matrix type that heavy kernels take."""

from typing import Any

import numpy as np
from numba.extending import intrinsic

from pymc_simplex._compile.jit import subroutine


@intrinsic
def _read_only(_: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, array, arguments[0])
        return arguments[0]

    return array.copy(readonly=True)(array), generate


@subroutine
def as_rows(x: np.ndarray) -> np.ndarray:
    """View `x` as a read-only, C-ordered float64 matrix, copying only if it must."""
    count = 1
    for axis in range(x.ndim - 1):
        count *= x.shape[axis]
    doubles = np.ascontiguousarray(np.asarray(x, np.float64))
    return _read_only(doubles.reshape(count, x.shape[-1]))


@subroutine
def shaped_like(rows: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Give a new float64 matrix the shape and dtype of `x`."""
    return np.asarray(rows.reshape(x.shape), x.dtype)
