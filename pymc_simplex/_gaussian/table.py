"""From data as users hold it to a table of floats, refusing what no Gaussian can fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pytensor.graph import Variable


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


def read_table(data: Any) -> Table:
    """Convert data as `read_numbers` does, and check that each column has a spread to model."""
    table = read_numbers(data)
    rows, features = table.values.shape
    if rows < 2 or features < 1:
        raise ValueError(f"data needs at least 2 rows and 1 feature, got {rows} and {features}")
    for j, column in enumerate(table.values.T):
        numbers, description = column[~np.isnan(column)], table.describe(j)
        if len(numbers) == 0:
            raise ValueError(f"{description} has only missing values; drop it")
        span = np.ptp(numbers)
        if span <= 4 * np.spacing(abs(numbers).max()):
            raise ValueError(f"{description} is constant, so it has no variance to model; drop it")
        if not 1e-100 < span < 1e100:
            raise ValueError(f"{description} spans {span:.0e}, too extreme to square; rescale it")
    return table


def refuse_collinear_columns(table: Table) -> None:
    """Raise if the rows lie in a hyperplane, onto which a covariance matrix would collapse."""
    size, features = table.values.shape
    if size <= features:
        raise ValueError(
            f"{size} rows are too few for covariance matrices of {features} features, since the "
            'columns must be collinear; use fewer columns, or covariance_type="diag"'
        )
    rows = table.values[~np.isnan(table.values).any(axis=1)]
    if len(rows) <= features:
        return
    spread = np.nanstd(table.values, axis=0)
    triangle = np.linalg.qr((rows - rows.mean(axis=0)) / spread, mode="r")
    _, singular_values, directions = np.linalg.svd(triangle)
    # Loose enough to see through rounding to float32.
    if singular_values[-1] > 1e-6 * singular_values[0]:
        return
    involved = np.flatnonzero(abs(directions[-1]) > 1e-3).tolist()
    if len(involved) > 1:
        raise ValueError(
            f"{' and '.join(map(table.describe, involved))} are collinear, so every covariance "
            'would be singular; drop one of them, or use covariance_type="diag"'
        )
