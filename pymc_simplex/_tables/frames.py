"""Any table, as users hold it, turned into a pandas frame that keeps its types and labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr
from pytensor.graph import Variable

_KINDS_OF_NUMBER = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


@dataclass(frozen=True)
class Frame:
    """A table with typed columns.

    Attributes
    ----------
    cells : DataFrame
        On the user's row index and column labels, or else on positions. Each column holds numbers,
        booleans, text, categories, dates or other objects, and `pd.isna` finds its missing cells.
    has_names : bool
        Whether the columns came with labels.
    is_vector : bool
        Whether the data had one axis, which became the only column.
    """

    cells: pd.DataFrame
    has_names: bool
    is_vector: bool = False


def read_frame(data: Any) -> Frame:
    """Read a frame of any library, a `DataArray`, an array, a list or `pm.Data`, as a copy."""
    if isinstance(data, Frame):
        return data
    if isinstance(data, xr.DataArray) and data.ndim in (1, 2):
        has_names = data.ndim == 2 and data.dims[1] in data.indexes
        return Frame(_typed(pd.DataFrame(data.to_pandas())), has_names, data.ndim == 1)
    if (labelled := _as_pandas(data)) is not None:
        is_vector = isinstance(labelled, pd.Series)
        return Frame(_typed(pd.DataFrame(labelled)), not is_vector, is_vector)
    cells = read_array(data)
    if cells.ndim not in (1, 2):
        raise ValueError(f"data must have shape (rows,) or (rows, features), got {cells.shape}")
    return Frame(_typed(pd.DataFrame(cells, copy=False)), False, cells.ndim == 1)


def is_labelled(data: Any) -> bool:
    """Tell a frame or a series of any library from a bare array."""
    if isinstance(data, xr.DataArray):
        return data.ndim in (1, 2)
    if isinstance(data, np.ndarray) or scipy.sparse.issparse(data):
        return data.dtype.names is not None
    wrapped = nw.from_native(data, pass_through=True, allow_series=True)
    return isinstance(wrapped, Frame | Mapping | nw.DataFrame | nw.LazyFrame | nw.Series)


def read_array(data: Any) -> np.ndarray:
    """Read unlabelled cells of any shape and type, with NaN or None for those that are masked."""
    if isinstance(data, Variable):
        data = data.eval(mode="FAST_COMPILE")
    if scipy.sparse.issparse(data):
        data = data.toarray()
    cells = np.ma.asarray(data)
    if cells.dtype.kind in "SU":  # NumPy would turn the numbers in a list with text into text.
        cells = np.ma.asarray(data, dtype=object)
    if not np.ma.is_masked(cells):
        return np.asarray(cells.data)
    if cells.dtype.kind in "iuf":
        return np.ma.filled(cells.astype("float64"), np.nan)
    return np.where(cells.mask, np.array(None), cells.data)


def _as_pandas(data: Any) -> pd.DataFrame | pd.Series | None:
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if not is_labelled(data):
        return None
    if isinstance(data, xr.Dataset):
        return data.to_dataframe()[list(data.data_vars)]
    if isinstance(data, Mapping | np.ndarray):
        return pd.DataFrame(data)
    wrapped = nw.from_native(data, allow_series=True)
    if isinstance(wrapped, nw.Series):
        return _from_narwhals(wrapped)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    return pd.DataFrame({column.name: _from_narwhals(column) for column in wrapped.iter_columns()})


def _from_narwhals(column: nw.Series) -> pd.Series:
    """Convert by hand, since the libraries' own `to_pandas` needs pyarrow to be installed."""
    if column.dtype.is_numeric():
        is_whole = column.dtype.is_integer() and not column.null_count()
        is_whole &= column.dtype not in (nw.Int128, nw.UInt128)  # NumPy has none so wide.
        return pd.Series((column if is_whole else column.cast(nw.Float64)).to_numpy())
    cells = pd.Series(column.to_list(), dtype=object)
    if column.dtype not in (nw.Categorical, nw.Enum):
        return cells
    if not nw.is_ordered_categorical(column):
        return cells.astype("category")
    # An Enum is how polars declares any fixed set of levels, whether or not they have an order.
    levels = column.cat.get_categories().to_list()
    return cells.astype(pd.CategoricalDtype(levels, ordered=column.dtype != nw.Enum))


def _typed(cells: pd.DataFrame) -> pd.DataFrame:
    """Copy the frame, and give each column of objects the type that its cells have."""
    cells = cells.copy()
    for j, dtype in enumerate(cells.dtypes):
        if isinstance(dtype, pd.SparseDtype):
            cells.isetitem(j, cells.iloc[:, j].sparse.to_dense())
        elif isinstance(dtype, pd.ArrowDtype):
            column = nw.from_native(cells.iloc[:, j].array.__arrow_array__(), series_only=True)
            cells.isetitem(j, _inferred(_from_narwhals(column)).array)
        elif pd.api.types.is_object_dtype(dtype):
            cells.isetitem(j, _inferred(cells.iloc[:, j]).array)
    return cells


def _inferred(column: pd.Series) -> pd.Series:
    if not pd.api.types.is_object_dtype(column.dtype):
        return column
    known = column.notna()
    kind = pd.api.types.infer_dtype(column[known])
    if kind == "boolean":
        return column.astype(bool if known.all() else "boolean")
    if kind in _KINDS_OF_NUMBER and not (kind == "integer" and known.all()):
        return column.where(known, np.nan).astype("float64")
    if kind == "date":
        return pd.to_datetime(column)
    return column.infer_objects()
