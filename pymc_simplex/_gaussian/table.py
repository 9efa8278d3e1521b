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


def read_table(data: Any) -> Table:
    """Convert an array, a masked array, a list, a data frame or `pm.Data`, and check its columns."""
    if isinstance(data, Variable):
        data = data.eval(mode="FAST_COMPILE")
    names = [str(name) for name in data.columns] if hasattr(data, "columns") else None
    cells = np.ma.asarray(data if isinstance(data, np.ndarray) else np.asarray(data))
    if cells.ndim not in (1, 2) or len(cells) < 2 or cells.size == 0:
        raise ValueError(
            "data must have shape (rows,) or (rows, features), with at least 2 rows and 1 feature; "
            f"got shape {cells.shape}"
        )
    table = Table(np.empty((len(cells), cells[0].size if cells.ndim == 2 else 1)), names, cells.ndim == 1)
    for j, column in enumerate(cells.reshape(len(cells), -1).T):
        table.values[:, j] = _read_column(column, table.describe(j))
    return table


def _read_column(column: np.ma.MaskedArray, description: str) -> np.ndarray:
    known = ~(np.ma.getmaskarray(column) | pd.isna(column.data))
    if column.dtype.kind in "cmM":
        raise ValueError(f"{description} has dtype {column.dtype}; convert it to real numbers")
    try:
        numbers = column.data[known].astype("float64")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{description} is not numeric ({error}); drop or encode it") from error
    if np.isinf(numbers).any():
        raise ValueError(f"{description} has infinite values; use NaN for a missing value")
    if len(numbers) == 0:
        raise ValueError(f"{description} has only missing values; drop it")
    if np.ptp(numbers) <= 4 * np.spacing(abs(numbers).max()):
        raise ValueError(f"{description} is constant, so it has no variance to model; drop it")
    if not 1e-100 < np.ptp(numbers) < 1e100:
        raise ValueError(f"{description} spans {np.ptp(numbers):.0e}, too extreme to square; rescale it")
    values = np.full(len(column), np.nan)
    values[known] = numbers
    return values


def refuse_collinear_columns(table: Table) -> None:
    """Raise if the rows lie in a hyperplane, though they are too many to do so by chance."""
    rows = table.values[~np.isnan(table.values).any(axis=1)]
    if len(rows) <= rows.shape[1]:
        return
    spread = np.nanstd(table.values, axis=0)
    triangle = np.linalg.qr((rows - rows.mean(axis=0)) / spread, mode="r")
    _, singular_values, directions = np.linalg.svd(triangle)
    # Loose enough to see through rounding to float32.
    if singular_values[-1] > 1e-6 * singular_values[0]:
        return
    involved = np.flatnonzero(abs(directions[-1]) > 1e-3)
    if len(involved) > 1 and len(np.unique(rows, axis=0)) > rows.shape[1]:
        raise ValueError(
            f"{' and '.join(map(table.describe, involved))} are collinear, so every covariance "
            'would be singular; drop one of them, or use covariance_type="diag"'
        )
