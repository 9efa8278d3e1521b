"""An ArviZ tree read together with the PyMC model that it was sampled from."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.pytensorf import extract_obs_data
from pymc.vartypes import discrete_types
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._families.table.distribution import TableRV
from pymc_simplex._mixture import IndependentRV, group_labels
from pymc_simplex._mixture.hooks import encode_rows
from pymc_simplex._perturbed import PerturbedCategorical
from pymc_simplex._summaries.any_family import GraphDraws
from pymc_simplex._summaries.fit import Fit, read_group
from pymc_simplex._summaries.graph import mixture_graph
from pymc_simplex._summaries.mixture import GaussianDraws, MixtureDraws, gather
from pymc_simplex._summaries.observed import ObservedMixture, uncensored
from pymc_simplex._summaries.table_draws import TableDraws
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._summaries.weights_fit import count_prior_of
from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.coordinates import stored_index
from pymc_simplex._tables.frames import is_labelled, read_array, read_frame
from pymc_simplex._tables.numbers import read_numbers
from pymc_simplex._weights import is_sparse_weights


class ModelFit(Fit):
    """A mixture that a user has written, whose `graph` says how its draws give its densities."""

    def __init__(self, idata: xr.DataTree, model: pm.Model, observed: ObservedMixture) -> None:
        super().__init__(idata)
        self.model, self.observed = model, observed
        self.graph = mixture_graph(model, observed, frozenset(map(str, self.posterior.data_vars)))
        self.values = {name: self.flat(name) for name in self.graph.stored}
        self.per_row = self.graph.per_row
        self.unit = "row" if self.graph.groups is None else "group"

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
        self.features, self._feature_dim = self._feature_names(stored)
        op = self.graph.components[0].owner.op
        if isinstance(op, TableRV):
            self.table_columns = op.prior.columns
            self.features = op.prior.columns.labels
        self.components = self._read_components()

    @property
    def weights_name(self) -> str:
        return self.graph.weights.name or "weight"

    def new_rows(self, data: Any) -> tuple[DataRows, pd.Index]:
        """Read `data`, or else the model's present data, with the model's present predictors."""
        if data is None:
            table = read_numbers(self.graph.as_table(self.observed.present_data(self.model))).values
            unchanged = np.array_equal(table, self.rows.table, equal_nan=True)
            index = self.row_index if unchanged else self._present_index(len(table))
        elif self.table_columns is not None:
            rows, index = super().new_rows(data)
            table = rows.table
        else:
            table, index = self._read_new(data)
        return self._with_groups(table, self._present_constants(), index)

    def count_prior(self) -> np.ndarray:
        return count_prior_of(self.graph.weights, self.model, self.components.weights.shape[1])

    def count_is_fixed(self) -> bool:
        return is_sparse_weights(self.graph.weights) and super().count_is_fixed()

    def frame(self) -> pd.DataFrame:
        cells = super().frame()
        for j in range(len(self.features)):
            ops = [family.owner.op for family in self._families(j)]
            if all(isinstance(op, pm.Categorical | PerturbedCategorical) for op in ops):
                cells.isetitem(j, cells.iloc[:, j].astype("Int64").astype("category"))
        return cells

    def is_discrete(self, feature: int) -> bool:
        families = self._families(feature)
        return super().is_discrete(feature) or all(x.dtype in discrete_types for x in families)

    def gaussian_moments(
        self, draws: np.ndarray, components: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if self.level == "cluster" or self._moments is None:
            return None
        means, covariances = self._moments
        return means[draws[:, None], components], gather(covariances, draws, components)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        if self.graph.moments is None:
            return None
        means, covariances = self.graph.moments.at_every_draw(self.values, self.rows.constants)
        shape = self.size, self._weights.shape[1], self.rows.table.shape[1]
        return np.broadcast_to(means, shape), covariances

    def _read_components(self) -> MixtureDraws:
        mixture = GraphDraws(self.graph, self.values, self.size, self.rows)
        self._weights = mixture.weights
        if not np.allclose(mixture.weights.sum(axis=1), 1, atol=1e-4):
            raise ValueError("the weights of every draw must be nonnegative and sum to one")
        if self.per_row or self.rows.groups is not None:
            return mixture
        if self.table_columns is not None:
            node = self.graph.components[0].owner
            variables = self.graph.formula(*node.op.dist_params(node))
            draws = variables.at_every_draw(self.values, self.rows.constants)
            values = {
                f"c_{name}": np.broadcast_to(x, (self.size, *x.shape[1:]))
                for name, x in zip(node.op.names, draws, strict=True)
            }
            return TableDraws(mixture.weights, self.table_columns, values, "c")
        if self.graph.gaussian is None:
            return mixture
        assert self._moments is not None
        return GaussianDraws(mixture.weights, *self._moments)

    def _families(self, feature: int) -> list[TensorVariable]:
        """Return each component's distribution of one feature, or of the row if it is joint."""

        def of_feature(component: TensorVariable) -> TensorVariable:
            node = component.owner
            if isinstance(node.op, IndependentRV):
                return node.inputs[feature if node.inputs[1:] else 0]
            return component

        return [uncensored(of_feature(component)) for component in self.graph.components]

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

    def _feature_names(self, stored: xr.DataArray | None) -> tuple[list[Any], str]:
        """Find the columns' labels, on the frame or in coordinates, and the name of their dim."""
        size, dim = self.rows.table.shape[1], "feature"
        if not self.graph.ndim_supp:
            return [self.graph.name], dim
        parents = {variable.name for variable in ancestors(self.graph.components)}
        arrays = [self.posterior[name] for name in sorted(self.values.keys() & parents)]
        arrays = [array for array in arrays if array.ndim > 3]
        labels = list(range(size))
        for array in arrays if stored is None else [stored, *arrays]:
            found = stored_index(array, array.dims[-1]).tolist()
            if len(found) == size and found != labels:
                labels, dim = found, str(array.dims[-1])
                break
        return getattr(self.model[self.graph.name].tag, "column_labels", labels), dim
