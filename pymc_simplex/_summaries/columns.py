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

_MOST_EXTRA_CATEGORIES = 100


@dataclass(frozen=True, eq=False)
class Column:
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


def read_columns(fit: Fit, extra: Any = None) -> list[Column]:
    """List the fitted columns, and after them those of `extra` that have other names."""
    own, of_rows = np.arange(len(fit.rows)), fit.rows.units
    fitted = enumerate(fit.frame().items())
    columns = [_column(item, of_rows, j) for j, item in fitted if not fit.ignores(j)]
    labels = [column.label for column in columns]
    if extra is None:
        return columns
    frame = read_frame(extra)
    cells = frame.cells
    if not frame.has_names:
        name = getattr(extra, "name", None) or "extra"
        cells.columns = [name] if frame.is_vector else [f"{name} {j}" for j in cells.columns]
    has_index = isinstance(extra, pd.DataFrame | pd.Series | xr.DataArray)
    for index, units in (fit.row_index, of_rows), (fit.index, own):
        if (aligned := _aligned(cells, index, has_index)) is not None:
            others = (item for item in aligned.items() if not find_label(labels, item[0]))
            return columns + [_column(item, units, None) for item in others]
    raise ValueError(
        f"extra must have a row for each of the {len(fit.rows)} fitted {fit.unit}s, on their index "
        f"or in their order; it has {len(cells)}, which begin {cells.index[:3].tolist()}"
    )


def _aligned(cells: pd.DataFrame, index: pd.Index, has_index: bool) -> pd.DataFrame | None:
    """Line a frame up with the fitted `index`, by its own index if it can, or else in order."""
    positions = pd.RangeIndex(len(index))
    if cells.index.equals(index):
        return cells
    has_all = has_index and cells.index.is_unique and index.isin(cells.index).all()
    if not index.equals(positions):
        return cells.loc[index] if has_all else cells if cells.index.equals(positions) else None
    if has_all and len(cells) == len(index):
        raise ValueError(
            "the fitted rows are numbered from 0, and extra has those numbers in another order; "
            "use sort_index() to match them by number, or reset_index(drop=True) to keep its order"
        )
    return cells if len(cells) == len(index) else None


def _column(item: tuple[Any, pd.Series], units: np.ndarray, feature: int | None) -> Column:
    label, cells = item
    if cells.dtype.kind in "iufcmM":
        numbers = read_numbers(cells.to_frame()).values[:, 0]
        return Column(label, numbers, None, units, feature)
    coded = pd.Categorical(cells)
    if feature is None and len(coded.categories) > _MOST_EXTRA_CATEGORIES:
        raise ValueError(
            f"column {label!r} has {len(coded.categories)} categories, like an identifier or free "
            f"text; leave it out of extra, or merge them into at most {_MOST_EXTRA_CATEGORIES}"
        )
    codes = np.where(coded.codes < 0, np.nan, coded.codes)
    return Column(label, codes, coded.categories.tolist(), units, feature)
