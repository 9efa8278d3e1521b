"""Data as users hold it, turned into clean arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph import Variable


def float_array(data: Any) -> np.ndarray:
    """Convert a list, array or frame to float64, with NaN for whatever is masked or null."""
    if isinstance(data, pd.DataFrame | pd.Series):
        data = data.to_numpy(float, na_value=np.nan)
    return np.ma.filled(np.ma.asarray(data, dtype=float), np.nan)


@dataclass(frozen=True)
class Table:
    """Rows by columns, with NaN in the missing cells."""

    values: np.ndarray
    names: list[str] | None
    is_vector: bool

    def describe(self, column: int) -> str:
        """Name a column in an error message."""
        return f"column {self.names[column]!r}" if self.names else f"column {column}"


def read_numbers(data: Any) -> Table:
    """Convert an array, a masked array, a list, a data frame or `pm.Data`."""
    if isinstance(data, Variable):
        data = data.eval(mode="FAST_COMPILE")
    names = [str(name) for name in data.columns] if hasattr(data, "columns") else None
    cells = np.ma.asarray(data if isinstance(data, np.ndarray) else np.asarray(data))
    if cells.ndim not in (1, 2):
        raise ValueError(f"data must have shape (rows,) or (rows, features), got {cells.shape}")
    grid = cells[:, None] if cells.ndim == 1 else cells
    table = Table(np.full(grid.shape, np.nan), names, cells.ndim == 1)
    for j, column in enumerate(grid.data.T):
        known = ~(np.ma.getmaskarray(grid[:, j]) | pd.isna(column))
        table.values[known, j] = _as_floats(column[known], table.describe(j))
    return table


def _as_floats(column: np.ndarray, description: str) -> np.ndarray:
    if column.dtype.kind in "cmM":
        raise ValueError(f"{description} has dtype {column.dtype}; convert it to real numbers")
    try:
        numbers = column.astype("float64")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{description} is not numeric ({error}); drop or encode it") from error
    if np.isinf(numbers).any():
        raise ValueError(f"{description} has infinite values; use NaN for a missing value")
    return numbers
