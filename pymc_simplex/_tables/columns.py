"""Finding the fitted columns in new data."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr

from pymc_simplex._tables.frames import Frame, read_frame


def match_columns(data: Any, labels: Sequence[Any], dim: Hashable = "feature") -> Frame:
    """Read `data`, and return its columns that go with `labels`, in that order.

    Columns are matched by name if both sides have names, and others are then left out. They are
    matched by position if the data is a bare array, if `labels` is a `range`, or if one side is
    merely numbered from 0 and shares no name with the other. A vector is one row, unless there is
    only one label. The axes of a `DataArray` may come in either order: its columns lie along the
    one that has the labels, or else along `dim`.
    """
    if isinstance(data, xr.DataArray) and data.ndim == 2:
        data = data.transpose(..., _column_dim(data, labels, dim))
    frame = read_frame(data)
    if frame.is_vector and len(labels) > 1:
        row = frame.cells.T.reset_index(drop=True)
        frame = replace(read_frame(row), has_names=_has_any(row.columns, labels))
    columns = frame.cells.columns
    by_position = (
        not frame.has_names
        or isinstance(labels, range)
        or list(map(str, columns)) == list(map(str, labels))
        or ((_is_numbered(columns) or _is_numbered(labels)) and not _has_any(columns, labels))
    )
    if by_position:
        if len(columns) != len(labels):
            raise ValueError(
                f"data must have {len(labels)} features in each row, got {len(columns)}"
            )
        return frame
    found = [find_label(columns, label) for label in labels]
    if absent := [label for label, places in zip(labels, found, strict=True) if not places]:
        raise ValueError(f"data lacks the columns {absent}; it has {columns.tolist()}")
    positions = [place for places in found for place in places]
    if not len(set(positions)) == len(positions) == len(labels):
        raise ValueError(f"columns can't be matched by names that repeat: {columns.tolist()}")
    return replace(frame, cells=frame.cells.iloc[:, positions])


def find_label(labels: Sequence[Any] | pd.Index, label: Any) -> list[int]:
    """List where a label stands, or else its text, which is all that netCDF keeps of some."""
    labels = list(labels)
    same = [j for j, other in enumerate(labels) if (other == label) is True]
    return same or [j for j, other in enumerate(labels) if str(other) == str(label)]


def _column_dim(data: xr.DataArray, labels: Sequence[Any], dim: Hashable) -> Hashable:
    if dim in data.dims:
        return dim
    first, last = (data.indexes.get(name, []) for name in data.dims)
    is_swapped = not _is_numbered(labels) and _has_any(first, labels) > _has_any(last, labels)
    return data.dims[0 if is_swapped else 1]


def _is_numbered(labels: Sequence[Any] | pd.Index) -> bool:
    return list(labels) == list(range(len(labels)))


def _has_any(columns: Sequence[Any] | pd.Index, labels: Sequence[Any]) -> bool:
    return not set(map(str, columns)).isdisjoint(map(str, labels))
