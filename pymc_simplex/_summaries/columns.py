"""The columns by which clusters are described: the fitted ones, and others about the same rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._tables.columns import find_label
from pymc_simplex._tables.frames import read_frame
from pymc_simplex._tables.numbers import read_numbers
from pymc_simplex._tables.rows import INDEX_BY_GROUP, match_groups, match_rows
from pymc_simplex._tables.text import tidied
from pymc_simplex._tables.weights import check_weights

_MOST_EXTRA_CATEGORIES = 100


@dataclass(frozen=True, eq=False)
class DataColumn:
    """One column, as numbers or as the positions of its `categories`, with NaN where it is missing.

    Attributes
    ----------
    units : ndarray
        The row or group that each cell is about.
    feature : int or None
        Its position among the fitted columns, if it is one of them.
    """

    label: Any
    cells: np.ndarray
    categories: list[Any] | None
    units: np.ndarray
    feature: int | None

    def for_rows(self, rows: DataRows) -> np.ndarray:
        """Return a cell for each row. A group's own cell is repeated for each of its rows."""
        return self.cells if np.array_equal(self.units, rows.units) else self.cells[rows.units]

    def known(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells that are not missing, and their units."""
        is_known = ~np.isnan(self.cells)
        return self.cells[is_known], self.units[is_known]

    def unit_sums(self, values: np.ndarray, size: int) -> np.ndarray:
        """Add up `values`, which have a line for each known cell, within each of `size` units."""
        sums = np.zeros((size, values.shape[1]))
        np.add.at(sums, self.known()[1], values)
        return sums

    def unit_means(self, values: np.ndarray, size: int) -> np.ndarray:
        """Do as `unit_sums`, but average. A unit without a known cell gets zeros."""
        counts = np.bincount(self.known()[1], minlength=size)
        return self.unit_sums(values, size) / np.maximum(counts, 1)[:, None]


def fitted_columns(fit: Fit) -> list[DataColumn]:
    """List the columns that the clusters were made from."""
    fitted = enumerate(fit.frame().items())
    return [_column(item, fit.rows.units, j) for j, item in fitted if not fit.ignores(j)]


def read_columns(fit: Fit, extra: Any = None) -> list[DataColumn]:
    """List the fitted columns, and after them those of `extra` that have other names."""
    columns = fitted_columns(fit)
    return columns if extra is None else columns + other_columns(fit, extra, "extra")[0]


def other_columns(fit: Fit, data: Any, name: str) -> tuple[list[DataColumn], list[Any]]:
    """Read the argument `name`. Return its columns that were not fitted, and the others' labels."""
    cells, units = _about_fitted_rows(fit, data, name)
    fitted = [label for j, label in enumerate(fit.features) if not fit.ignores(j)]
    others = [_column(x, units, None) for x in cells.items() if not find_label(fitted, x[0])]
    return others, [label for label in cells if find_label(fitted, label)]


def read_survey_weight(fit: Fit, given: Any) -> np.ndarray | None:
    """Give each unit's survey weight: the one `given` to a summary, or else that of the fit."""
    if given is None:
        return fit.rows.survey_weight
    cells, units = _about_fitted_rows(fit, given, "survey_weight")
    weights = check_weights(cells.squeeze(axis=1), len(units), "survey_weight")
    return one_for_each_unit(weights, units, len(fit.rows), "survey_weight")


def one_for_each_unit(cells: np.ndarray, units: np.ndarray, size: int, name: str) -> np.ndarray:
    """Return the value that all the `cells` of each of `size` units share, or NaN if none."""
    values = np.full(size, np.nan)
    values[units] = cells
    if (values[units] != cells).any():
        raise ValueError(f"{name} varies within a group; give one value for each group")
    return values


def _about_fitted_rows(fit: Fit, data: Any, name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Line `data` up with the fitted rows or groups, and give the unit of each of its rows."""
    frame = read_frame(data)
    cells = frame.cells
    if not frame.has_names:
        stem = getattr(data, "name", None) or name.removesuffix("s")
        cells.columns = [stem] if frame.is_vector else [f"{stem} {j}" for j in cells.columns]
    has_index = isinstance(data, pd.DataFrame | pd.Series | xr.DataArray)
    has_index |= not cells.index.equals(pd.RangeIndex(len(cells)))  # as in a dict of series
    has_groups, each_unit = fit.unit == "group", np.arange(len(fit.rows))
    if not has_index and len(cells) in (len(fit.rows.units), len(each_unit)):
        return cells, fit.rows.units if len(cells) == len(fit.rows.units) else each_unit
    has_rows = has_index and fit.row_index is not None
    if has_rows and (matched := match_rows(cells, fit.row_index, name)) is not None:
        return matched, fit.rows.units
    if has_index and has_groups and (matched := match_groups(cells, fit.index)) is not None:
        return matched, each_unit
    advice = "If rows with gaps were dropped, put them back with reindex."
    raise ValueError(
        f"{name} must have a row for each of the {len(fit.rows)} fitted {fit.unit}s; it has "
        f"{len(cells)}, which begin {cells.index[:3].tolist()}. "
        + (f"A frame or series must {INDEX_BY_GROUP}." if has_groups else advice)
    )


def _column(item: tuple[Any, pd.Series], units: np.ndarray, feature: int | None) -> DataColumn:
    label, cells = item
    if feature is None and cells.dtype.kind in "OU" and cells.dtype != "category":
        cells = tidied(cells.reset_index(drop=True), digits_are_codes=True)
    if cells.dtype.kind in "iufcmM":
        numbers = read_numbers(cells.to_frame()).values[:, 0]
        return DataColumn(label, numbers, None, units, feature)
    coded = pd.Categorical(cells)
    if feature is None and len(coded.categories) > _MOST_EXTRA_CATEGORIES:
        raise ValueError(
            f"column {label!r} has {len(coded.categories)} categories, like an identifier or free "
            f"text; leave it out, or merge them into at most {_MOST_EXTRA_CATEGORIES}"
        )
    codes = np.where(coded.codes < 0, np.nan, coded.codes)
    return DataColumn(label, codes, coded.categories.tolist(), units, feature)
