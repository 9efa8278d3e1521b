"""Read an ArviZ tree and its model as a mixture's draws and the rows that it was fitted to."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike
from pymc.distributions.mixture import MixtureRV
from pymc.pytensorf import extract_obs_data
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_simplex._summaries.any_family import GraphDraws
from pymc_simplex._summaries.graph import mixture_graph
from pymc_simplex._summaries.mixture import DataRows, GaussianDraws, MixtureDraws, evenly_spread
from pymc_simplex._summaries.standard_model import described_model
from pymc_simplex._tables.numbers import read_numbers


class Fit:
    """What the summaries know of a sampled model.

    Attributes
    ----------
    mixture : MixtureDraws
    rows : DataRows
        The rows that the model was fitted to. They come from the tree, so that `pm.set_data`
        cannot renumber the clusters.
    values : dict
        The posterior variables that belong to the model, with chains laid end to end.
    """

    def __init__(self, idata: xr.DataTree, model: pm.Model | None, var_name: str | None) -> None:
        if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
            raise TypeError("idata must be a DataTree with a posterior group, as from pm.sample()")
        if "relabelled" in idata.posterior.attrs:
            raise ValueError("this tree is already relabelled; pass the result of pm.sample()")
        self.model = pm.modelcontext(model or described_model(idata))
        self.posterior = idata.posterior.to_dataset().transpose("chain", "draw", ...)
        self.chains, self.draws = self.posterior["chain"].values, self.posterior["draw"].values
        self.shape = len(self.chains), len(self.draws)
        self.size = len(self.chains) * len(self.draws)
        if self.size == 0:
            raise ValueError("the posterior has no draws")
        rv = _observed_mixture(self.model, var_name)
        self.graph = mixture_graph(self.model, rv, frozenset(self.posterior.data_vars))
        self.values = {
            name: draws.values.reshape(self.size, *draws.shape[2:])
            for name, draws in self.posterior.data_vars.items()
            if name in self.graph.stored
        }

        observed = _group(idata, "observed_data").get(rv.name)
        table = self._current_data() if observed is None else observed.values
        constants = {
            name: value if name not in stored else _like(value, stored[name].values)
            for stored in [_group(idata, "constant_data")]
            for name, value in self._current_constants().items()
        }
        self.rows = DataRows(self._as_table(table), constants)
        self.row_coords = np.arange(len(self.rows))
        if observed is not None and observed.ndim == 1 + self.graph.ndim_supp:
            self.row_coords = observed[observed.dims[0]].values
        self.features, self._named = self._feature_names(observed)
        self.mixture = self._read_mixture()

    def thinned(self, length: int) -> np.ndarray:
        """Choose up to `length` evenly spread draws of each chain, as (chains, steps)."""
        return np.arange(self.size).reshape(self.shape)[:, evenly_spread(len(self.draws), length)]

    def new_rows(self, data: ArrayLike | None) -> tuple[DataRows, np.ndarray]:
        """Read `data`, or else the model's present data, and return it with its coordinates."""
        if data is None:
            table = self._as_table(self._current_data())
            unchanged = np.array_equal(table, self.rows.table, equal_nan=True)
            coords = self.row_coords if unchanged else np.arange(len(table))
            return DataRows(table, self._current_constants()), coords
        if self._named and isinstance(data, pd.Series) and len(self.features) > 1:
            data = data.to_frame().T
        if self._named and hasattr(data, "columns"):
            labels = {str(label): label for label in data.columns}
            if absent := [name for name in self.features if name not in labels]:
                raise ValueError(f"data lacks the columns {absent}")
            data = data[[labels[name] for name in self.features]]  # type: ignore[index]
        table = self._as_table(data)
        if table.shape[1] != len(self.features):
            raise ValueError(
                f"data must have {len(self.features)} features in each row, got {table.shape[1]}"
            )
        has_index = isinstance(data, pd.DataFrame | pd.Series) and len(data) == len(table)
        coords = data.index.to_numpy() if has_index else np.arange(len(table))  # type: ignore[union-attr]
        return DataRows(table, self._current_constants()), coords

    def _current_data(self) -> np.ndarray:
        return extract_obs_data(self.model.rvs_to_values[self.graph.rv])

    def _current_constants(self) -> dict[str, np.ndarray]:
        return {variable.name: extract_obs_data(variable) for variable in self.model.data_vars}

    def _as_table(self, data: Any) -> np.ndarray:
        """Read data as (rows, features). Any axes before the features' count as rows."""
        if not hasattr(data, "columns"):
            array = np.atleast_1d(data)
            is_table = self.graph.ndim_supp or array.ndim == 2 > self.graph.rv.ndim
            data = array.reshape(-1, array.shape[-1] if is_table else 1)
        return read_numbers(data).values

    def _feature_names(self, observed: xr.DataArray | None) -> tuple[list[Any], bool]:
        """Name the features after text coordinates of the data or of the components' parameters."""
        if not self.graph.ndim_supp:
            return [self.graph.rv.name], False
        size = self.rows.table.shape[1]
        parents = {variable.name for variable in ancestors(self.graph.components)}
        arrays = [self.posterior[name] for name in self.values if name in parents]
        arrays = [array for array in arrays if array.ndim > 3]
        for array in arrays if observed is None else [observed, *arrays]:
            names = array[array.dims[-1]].values.tolist()
            if len(names) == size and all(isinstance(name, str) for name in names):
                return names, True
        return list(range(size)), False

    def _read_mixture(self) -> MixtureDraws:
        graph = self.graph
        mixture = GraphDraws(graph, self.values, self.size, self.rows)
        if not np.allclose(mixture.weights.sum(axis=1), 1, atol=1e-4):
            raise ValueError("the weights of every draw must be nonnegative and sum to one")
        if graph.gaussian is None or graph.per_row:
            return mixture
        means, covariances = graph.moments.at_every_draw(self.values, self.rows.constants)
        shape = (*mixture.weights.shape, self.rows.table.shape[1])
        return GaussianDraws(
            mixture.weights,
            np.broadcast_to(means, shape),
            np.broadcast_to(covariances, (*shape, shape[-1])),
        )


def check_prob(prob: float) -> None:
    if not 0 < prob < 1:
        raise ValueError(f"prob must be between 0 and 1, got {prob}")


def interval_ends(prob: float) -> tuple[float, float]:
    """Return the quantiles that bound an equal-tailed interval."""
    check_prob(prob)
    return (1 - prob) / 2, (1 + prob) / 2


def observed_mixtures(model: pm.Model) -> dict[str, TensorVariable]:
    """Return the mixtures that can be summarised, by name."""
    return {rv.name: rv for rv in model.observed_RVs if isinstance(rv.owner.op, MixtureRV)}


def _observed_mixture(model: pm.Model, var_name: str | None) -> TensorVariable:
    found = observed_mixtures(model)
    if var_name in found:
        return found[var_name]
    if not found:
        raise ValueError(
            "the model has no observed SparseMixture or Mixture; one with minibatches, or with "
            "missing values and components that are not Gaussian, does not count"
        )
    if var_name is not None or len(found) > 1:
        raise ValueError(f"var_name must be one of the mixtures {list(found)}, got {var_name!r}")
    return next(iter(found.values()))


def _group(idata: xr.DataTree, name: str) -> xr.Dataset:
    return idata[name].to_dataset() if name in idata.children else xr.Dataset()


def _like(current: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Undo ArviZ's storing of a scalar as a vector."""
    return stored.reshape(()) if np.ndim(current) == 0 else stored
