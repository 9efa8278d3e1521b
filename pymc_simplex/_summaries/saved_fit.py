"""The tree of an estimator, which holds all that the summaries need, without any model."""

import numpy as np
import xarray as xr

from pymc_simplex._families.table.columns import Columns
from pymc_simplex._summaries.fit import Fit, read_group
from pymc_simplex._summaries.mixture import GaussianDraws
from pymc_simplex._summaries.table_draws import TableDraws
from pymc_simplex._summaries.tiles import DataRows
from pymc_simplex._tables.coordinates import stored_index

GAUSSIAN_MARK = "sparse_gaussian_mixture_covariance_type"
TABLE_MARK = "bayesian_clustering_columns"


class SavedFit(Fit):
    """The rows and the prior on the count, which every estimator stores alike."""

    longer_advice = "Raise max_rounds to sample for longer."
    cap_advice = "Raise n_components."

    def __init__(self, idata: xr.DataTree) -> None:
        super().__init__(idata)
        observed, constants = idata.observed_data["y"], read_group(idata, "constant_data")
        weights = constants.get("sample_weight")
        self.rows = DataRows(
            observed.values.astype(float),
            sample_weight=None if weights is None else weights.values.astype(float),
        )
        self.index, features = (stored_index(observed, dim) for dim in observed.dims)
        self.features, self.row_index = features.tolist(), self.index
        self.values = {name: self.flat(name) for name in map(str, self.posterior.data_vars)}
        self.cluster_of = self.values.get("cluster_of")
        self._count_prior = constants["count_prior"].values

    def count_prior(self) -> np.ndarray:
        return self._count_prior.copy()


class SavedGaussianFit(SavedFit):
    """The `idata_` of a `SparseGaussianMixture`."""

    def __init__(self, idata: xr.DataTree) -> None:
        super().__init__(idata)
        covariances = self.values["c_covariance"]
        if self.posterior.attrs[GAUSSIAN_MARK] == "tied":
            covariances = covariances[:, None]
        # Spherical covariances, and all those of a vector of data, have no axis of features.
        means, covariances = np.atleast_3d(self.values["c_mean"], covariances)
        self.components = GaussianDraws(self.values["w"], means, covariances)


class SavedTableFit(SavedFit):
    """The `idata_` of a `BayesianClustering`."""

    def __init__(self, idata: xr.DataTree) -> None:
        super().__init__(idata)
        self.table_columns = Columns.from_json(self.posterior.attrs[TABLE_MARK])
        self.features = self.table_columns.labels
        self.components = TableDraws(self.values["w"], self.table_columns, self.values, "c")


def saved_kind(idata: xr.DataTree) -> type[SavedFit] | None:
    """Tell which estimator has marked the tree as its own, if any has."""
    kinds = {GAUSSIAN_MARK: SavedGaussianFit, TABLE_MARK: SavedTableFit}
    return next((kind for mark, kind in kinds.items() if mark in idata.posterior.attrs), None)
