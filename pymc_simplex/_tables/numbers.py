"""Data as users hold it, turned into clean arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph import Variable


@dataclass(frozen=True)
class Table:
    """Rows by columns, with NaN in the missing cells, and a data frame's column labels."""

    values: np.ndarray
    labels: list[Any] | None
    is_vector: bool

    @property
    def names(self) -> list[str] | None:
        return None if self.labels is None else list(map(str, self.labels))

    def describe(self, column: int) -> str:
        """Name a column in an error message."""
        return _describe(self.labels, column)


def read_numbers(data: Any) -> Table:
    """Read a vector or a table of finite or missing numbers, which may also be `pm.Data`."""
    values = float_array(data.eval(mode="FAST_COMPILE") if isinstance(data, Variable) else data)
    if values.ndim not in (1, 2):
        raise ValueError(f"data must have shape (rows,) or (rows, features), got {values.shape}")
    table = Table(values[:, None] if values.ndim == 1 else values, _labels(data), values.ndim == 1)
    if (infinite := np.isinf(table.values).any(axis=0)).any():
        column = table.describe(int(infinite.argmax()))
        raise ValueError(f"{column} has infinite values; use NaN for a missing value")
    return table


def float_array(data: Any) -> np.ndarray:
    """Copy a list, array or frame of any shape to float64, with NaN for what is masked or null."""
    labels = _labels(data)
    cells = np.ma.asarray(data if labels is None else np.asarray(data))
    if cells.dtype.kind in "biuf":
        return np.ma.filled(cells.astype("float64"), np.nan)
    values = np.full(cells.shape, np.nan)
    for j in range(cells.shape[-1] if cells.ndim > 1 else 1):
        column = np.s_[..., j] if cells.ndim > 1 else ...
        known = ~(np.ma.getmaskarray(cells)[column] | pd.isna(cells.data[column]))
        values[column][known] = _as_floats(cells.data[column][known], _describe(labels, j))
    return values


def _labels(data: Any) -> list[Any] | None:
    return list(data.columns) if hasattr(data, "columns") else None


def _describe(labels: list[Any] | None, column: int) -> str:
    return f"column {labels[column] if labels else column!r}"


def _as_floats(column: np.ndarray, description: str) -> np.ndarray:
    if column.dtype.kind in "cmM":
        raise ValueError(f"{description} has dtype {column.dtype}; convert it to real numbers")
    try:
        return column.astype("float64")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{description} is not numeric ({error}); drop or encode it") from error
