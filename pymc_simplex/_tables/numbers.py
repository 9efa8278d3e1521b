"""Data as users hold it, turned into clean arrays of numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_simplex._tables.frames import Frame, is_labelled, read_array, read_frame

_OTHER_COLUMNS = "BayesianClustering and TableComponents take text and categories as they are"


@dataclass(frozen=True)
class Table:
    """Rows by columns, with NaN in the missing cells, and a data frame's labels for both."""

    values: np.ndarray
    labels: list[Any] | None
    is_vector: bool
    index: pd.Index | None = None

    @property
    def names(self) -> list[str] | None:
        return None if self.labels is None else list(map(str, self.labels))

    def describe(self, column: int) -> str:
        """Name a column in an error message."""
        return f"column {self.labels[column] if self.labels else column!r}"


def read_numbers(data: Any, advice: str = _OTHER_COLUMNS) -> Table:
    """Read a vector or a table of finite or missing numbers. `advice` is given if it has text."""
    frame = read_frame(data)
    labels = frame.cells.columns.tolist() if frame.has_names else None
    table = Table(_as_floats(frame, advice), labels, frame.is_vector, frame.cells.index)
    if (infinite := np.isinf(table.values).any(axis=0)).any():
        column = table.describe(int(infinite.argmax()))
        raise ValueError(f"{column} has infinite values; use NaN for a missing value")
    return table


def float_array(data: Any, advice: str = _OTHER_COLUMNS) -> np.ndarray:
    """Copy a list, array or frame of any shape to float64, with NaN for what is masked or null."""
    if is_labelled(data):
        frame = read_frame(data)
        values = _as_floats(frame, advice)
        return values[:, 0] if frame.is_vector else values
    cells = read_array(data)
    if cells.dtype.kind in "biuf":
        return cells.astype("float64")
    rows = cells.reshape(-1, cells.shape[-1] if cells.ndim > 1 else 1)
    return _as_floats(read_frame(rows), advice).reshape(cells.shape)


def _as_floats(frame: Frame, advice: str) -> np.ndarray:
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.cells.dtypes):
        return np.array(frame.cells, "float64", order="C")
    values = np.full(frame.cells.shape, np.nan)
    for j, (label, column) in enumerate(frame.cells.items()):
        if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
            raise ValueError(
                f"column {label!r} holds dates or times ({column.dtype}); convert it to real "
                "numbers, such as days since a start, or make it the index"
            )
        if column.dtype.kind == "c":
            raise ValueError(f"column {label!r} is {column.dtype}; convert it to real numbers")
        known = column.notna().to_numpy()
        try:
            values[known, j] = column[known].to_numpy().astype("float64")
        except (TypeError, ValueError) as error:
            raise ValueError(f"column {label!r} is not numeric ({error}); {advice}") from error
    return values
