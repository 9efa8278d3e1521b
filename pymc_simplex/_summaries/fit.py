"""What the summaries know of a sampled model."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pymc_simplex._summaries.mixture import GaussianDraws, MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, evenly_spread
from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.coordinates import index_coordinates
from pymc_simplex._tables.numbers import read_numbers


class Posterior(ABC):
    """The posterior group of an ArviZ tree. Draws are numbered with the chains laid end to end."""

    def __init__(self, idata: xr.DataTree) -> None:
        self.posterior = idata.posterior.to_dataset().transpose("chain", "draw", ...)
        self.chains, self.draws = self.posterior["chain"].values, self.posterior["draw"].values
        self.shape = len(self.chains), len(self.draws)
        self.size = len(self.chains) * len(self.draws)
        if self.size == 0:
            raise ValueError("the posterior has no draws")

    def flat(self, name: str) -> np.ndarray:
        """Return a variable with one axis for the chains and their draws."""
        array = self.posterior[name]
        return array.values.reshape(self.size, *array.shape[2:])

    def thinned(self, length: int) -> np.ndarray:
        """Choose up to `length` evenly spread draws of each chain, as (chains, steps)."""
        return np.arange(self.size).reshape(self.shape)[:, evenly_spread(len(self.draws), length)]

    @abstractmethod
    def count_prior(self) -> np.ndarray:
        """Return the prior probabilities that 1, 2, ... components are on, or NaN."""

    def count_is_fixed(self) -> bool:
        """Tell whether the user has asked for all the components to be on."""
        return bool(self.count_prior()[-1] == 1)


class Fit(Posterior):
    """A mixture's draws, and the rows that it was fitted to.

    Attributes
    ----------
    mixture : MixtureDraws
    rows : DataRows
        The fitted rows. They come from the tree, so that `pm.set_data` can't renumber the clusters.
    unit : {"row", "group"}
        What belongs to a cluster, and so the dim of a result.
    index, row_index : Index
        The labels of the units, and those of the rows.
    features : list
        The labels of the columns, or their positions.
    values : dict
        The draws of the variables that the mixture is made from.
    per_row : bool
        Whether the weights or the components differ between rows.
    """

    mixture: MixtureDraws
    rows: DataRows
    index: pd.Index
    row_index: pd.Index
    features: list[Any]
    values: dict[str, np.ndarray]
    unit = "row"
    per_row = False

    def new_rows(self, data: Any) -> tuple[DataRows, pd.Index]:
        """Read `data` as the fitted rows were read, and return it with its index."""
        if data is None:
            return self.rows, self.index
        table = read_numbers(match_columns(data, self.features))
        return DataRows(table.values), table.index

    def rows_along(self, feature: int, values: Any) -> DataRows:
        """Make rows that have `values` of the feature at this position, and nothing else."""
        table = np.full((len(values), len(self.features)), np.nan)
        table[:, feature] = values
        return DataRows(table, self.rows.constants)

    def frame(self) -> pd.DataFrame:
        """Return the fitted cells, with categorical columns as such."""
        return pd.DataFrame(self.rows.table, columns=as_index(self.features))

    def is_discrete(self, feature: int) -> bool:
        """Tell whether the components give the feature at this position a mass, not a density."""
        return False

    def gaussian_moments(
        self, draws: np.ndarray, components: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return what `GaussianDraws.moments` does, or None if the components have no such."""
        if isinstance(self.mixture, GaussianDraws):
            return self.mixture.moments(draws, components)
        return None

    def coords(self, index: pd.Index, **others: Any) -> xr.Coordinates:
        """Make the coordinates of a result for the units in `index`."""
        return index_coordinates(index, self.unit).assign(others)


def as_index(labels: list[Any]) -> pd.Index:
    """Keep labels of any types as they are, tuples included."""
    return pd.Index(labels, tupleize_cols=False)


def read_group(idata: xr.DataTree, name: str) -> xr.Dataset:
    return idata[name].to_dataset() if name in idata.children else xr.Dataset()
