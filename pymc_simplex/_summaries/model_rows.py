"""The rows of a model's mixture, fitted and new, and what they and their columns are called."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from pymc.pytensorf import extract_obs_data
from pytensor.graph import ancestors

from pymc_simplex._families.table.distribution import TableRV
from pymc_simplex._mixture import group_labels
from pymc_simplex._mixture.hooks import encode_rows
from pymc_simplex._summaries.fit import read_group
from pymc_simplex._summaries.graph import MixtureGraph
from pymc_simplex._summaries.saved_fit import encode_table
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.coordinates import stored_index
from pymc_simplex._tables.frames import is_labelled, read_array, read_frame
from pymc_simplex._tables.numbers import read_numbers


class ModelRows:
    """Reads the fitted rows from the tree. The attributes are those of `Fit`."""

    def __init__(self, idata: xr.DataTree, posterior: xr.Dataset, graph: MixtureGraph) -> None:
        self.graph, self.model, self.observed = graph, graph.model, graph.observed
        model, observed = self.model, self.observed
        stored = read_group(idata, "observed_data").get(observed.rv.name)
        data = observed.present_data(model) if stored is None else observed.with_gaps(stored.values)
        constants, stored_constants = self._present_constants(), read_group(idata, "constant_data")
        for name in constants.keys() & stored_constants.keys():
            # ArviZ stores a scalar as a vector.
            shape = stored_constants[name].shape if np.ndim(constants[name]) else ()
            constants[name] = stored_constants[name].values.reshape(shape)
        table = read_numbers(self.graph.as_table(data)).values
        stored = stored if observed.mask is None else None
        self.row_index = self._fitted_index(stored, len(table))
        self.rows, self.index = self._with_groups(table, constants, self.row_index)
        self.features, self._feature_dim = self._feature_names(posterior, stored)
        op = self.graph.components[0].owner.op
        self.table_columns = op.prior.columns if isinstance(op, TableRV) else None
        if self.table_columns is not None:
            self.features = self.table_columns.labels

    def new_rows(self, data: Any) -> tuple[DataRows, pd.Index]:
        """Read `data`, or else the model's present data, with the model's present predictors."""
        if data is None:
            table = read_numbers(self.graph.as_table(self.observed.present_data(self.model))).values
            unchanged = np.array_equal(table, self.rows.table, equal_nan=True)
            index = self.row_index if unchanged else self._present_index(len(table))
        elif self.table_columns is not None:
            table, index = encode_table(self.table_columns, data)
        else:
            table, index = self._read_new(data)
        return self._with_groups(table, self._present_constants(), index)

    def _present_constants(self) -> dict[str, np.ndarray]:
        return {variable.name: extract_obs_data(variable) for variable in self.model.data_vars}

    def _with_groups(
        self, table: np.ndarray, constants: Mapping[str, np.ndarray], index: pd.Index
    ) -> tuple[DataRows, pd.Index]:
        if self.graph.groups is None:
            return DataRows(table, constants), index
        (ids,), (present_ids,) = map(self.graph.group_ids, (constants, self._present_constants()))
        if len(ids) != len(table):
            raise ValueError(
                f"the data has {len(table)} rows, but groups has {len(ids)} ids; hold the ids in "
                "pm.Data, and give it those of the new rows with pm.set_data"
            )
        distinct, groups = np.unique(ids, return_inverse=True)
        labels = group_labels(self.observed.mixture)
        if not np.array_equal(ids, present_ids):
            labels = pd.Index(distinct, name=labels.name)
        return DataRows(table, constants, groups=groups), labels

    def _read_new(self, data: Any) -> tuple[np.ndarray, pd.Index]:
        has_a_row_for_each_cell = self.graph.row_ndim > 1 and not self.graph.ndim_supp
        if is_labelled(data) and not has_a_row_for_each_cell:
            if not self.graph.ndim_supp and read_frame(data).cells.shape[1] == 1:
                data = read_frame(data)  # A lone column needs no matching, whatever its name.
            else:
                data = match_columns(data, self.features, self._feature_dim)
        elif not is_labelled(data):
            cells = np.atleast_1d(read_array(data))
            own_axes = self.graph.ndim_supp or (cells.ndim == 2 > self.graph.row_ndim)
            cells = cells.reshape(-1, np.prod(cells.shape[cells.ndim - own_axes :], dtype=int))
            data = match_columns(cells, self.features)
        cells = encode_rows(self.graph.components[0].owner.op, data)
        table = read_numbers(self.graph.as_table(cells)).values
        index = read_frame(data).cells.index
        return table, index if len(index) == len(table) else pd.RangeIndex(len(table))

    def _fitted_index(self, stored: xr.DataArray | None, size: int) -> pd.Index:
        """Label the rows by the tree's coordinates, or else as the model knows them."""
        if stored is not None and stored.ndim == 1 + self.graph.ndim_supp:
            index = stored_index(stored, stored.dims[0])
            if not index.equals(pd.RangeIndex(size)):
                return index
            # The model's coordinates may since have been changed to those of other rows.
            return self._tagged_index(size)
        return self._present_index(size)

    def _present_index(self, size: int) -> pd.Index:
        dim, *_ = self.model.named_vars_to_dims.get(self.graph.name) or [None]
        labels = self.model.coords.get(dim) or ()
        return pd.Index(list(labels)) if len(labels) == size > 0 else self._tagged_index(size)

    def _tagged_index(self, size: int) -> pd.Index:
        index = getattr(self.model[self.graph.name].tag, "row_index", ())
        return index if len(index) == size > 0 else pd.RangeIndex(size)

    def _feature_names(
        self, posterior: xr.Dataset, stored: xr.DataArray | None
    ) -> tuple[list[Any], str]:
        """Find the columns' labels, on the frame or in coordinates, and the name of their dim."""
        size, dim = self.rows.table.shape[1], "feature"
        if not self.graph.ndim_supp:
            return [self.graph.name], dim
        parents = {variable.name for variable in ancestors(self.graph.components)}
        arrays = [posterior[name] for name in sorted(self.graph.stored & parents)]
        arrays = [array for array in arrays if array.ndim > 3]
        labels = list(range(size))
        for array in arrays if stored is None else [stored, *arrays]:
            found = stored_index(array, array.dims[-1]).tolist()
            if len(found) == size and found != labels:
                labels, dim = found, str(array.dims[-1])
                break
        return getattr(self.model[self.graph.name].tag, "column_labels", labels), dim
