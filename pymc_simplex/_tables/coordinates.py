"""A pandas index of any kind as coordinates that netCDF can store, and back again."""

import datetime
import zoneinfo
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

# The axes and variables of results, whose names no level of an index can share in xarray.
_TAKEN_NAMES = {"row", "other_row", "group", "other_group", "chain", "draw", "cluster", "component"}
_TAKEN_NAMES |= {"label", "uncertainty", "expected_vi", "confidence", "order"}


def storable_coordinates(index: Any, dim: str = "row") -> dict[str, xr.Variable]:
    """Return coordinates along `dim`, from which `stored_index` builds the index again.

    A `MultiIndex` gets a coordinate for each level. Labels of mixed or unusual types become text.
    """
    index = index if isinstance(index, pd.Index) else pd.Index(index, tupleize_cols=False)
    if not isinstance(index, pd.MultiIndex):
        return {dim: _storable(index, dim)}
    levels = map(index.get_level_values, range(index.nlevels))
    return {f"{dim}_level_{i}": _storable(level, dim) for i, level in enumerate(levels)}


def stored_index(array: xr.DataArray | xr.Dataset, dim: Hashable = "row") -> pd.Index:
    """Return the labels along `dim`, or the positions if it has none."""
    levels: list[pd.Index] = []
    while (name := f"{dim}_level_{len(levels)}") in array.coords:
        levels.append(_restored(array[name]))
    if levels:
        return pd.MultiIndex.from_arrays(levels)
    if isinstance(index := array.indexes.get(dim), pd.MultiIndex):
        return index
    return _restored(array[dim])


def index_coordinates(index: pd.Index, dim: str = "row") -> xr.Coordinates:
    """Return the index itself as coordinates, so that `to_pandas` lines up with the user's rows."""
    if isinstance(index, pd.MultiIndex):
        names = [f"{dim}_{name}" if name in {dim, *_TAKEN_NAMES} else name for name in index.names]
        is_distinct = len(set(names)) == len(names)
        index = index.set_names(names if is_distinct else [None] * len(names))
        return xr.Coordinates.from_pandas_multiindex(index, dim)
    return xr.Coordinates({dim: index.rename(dim)})


def _storable(index: pd.Index, dim: str) -> xr.Variable:
    attrs = {"long_name": index.name} if isinstance(index.name, str) else {}
    if isinstance(index, pd.CategoricalIndex) or index.dtype == object:
        index = pd.Index(index.tolist(), tupleize_cols=False)
    if isinstance(index, pd.PeriodIndex):
        attrs["period"], index = index.freqstr, index.to_timestamp()
    elif isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        attrs["time_zone"], index = _zone_name(index.tz), index.tz_convert(None)
    elif index.inferred_type == "date":
        attrs["period"], index = "date", pd.to_datetime(index)
    values = index.to_numpy()
    if values.dtype.kind not in "biufmM":
        values = np.array([str(label) for label in index], dtype=str)
    return xr.Variable(dim, values, attrs)


def _zone_name(zone: datetime.tzinfo) -> str:
    """Name a time zone of any library so that pandas knows it. At worst, times come back in UTC."""
    if (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset))
    name = str(zone).split("zoneinfo/")[-1].removeprefix("tzfile('").removesuffix("')")
    return name if name in zoneinfo.available_timezones() else "UTC"


def _restored(coordinate: xr.DataArray) -> pd.Index:
    attrs = coordinate.attrs
    index = pd.Index(coordinate.values, tupleize_cols=False)
    if "time_zone" in attrs:
        index = index.tz_localize("UTC").tz_convert(attrs["time_zone"])
    elif attrs.get("period") == "date":
        index = pd.Index(index.date)
    elif "period" in attrs:
        index = index.to_period(attrs["period"])
    return index.rename(attrs.get("long_name"))
