"""What the summaries know of a sampled model."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from pymc_simplex._families.table.columns import Columns
from pymc_simplex._summaries.joining import JoinedDraws
from pymc_simplex._summaries.mixture import GaussianDraws, MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, evenly_spread
from pymc_simplex._tables.columns import match_columns
from pymc_simplex._tables.coordinates import index_coordinates
from pymc_simplex._tables.numbers import read_numbers

type Level = Literal["cluster", "component"]


class Posterior(ABC):
    """The posterior group of an ArviZ tree. Draws are numbered with the chains laid end to end."""

    #: What to do about chains that are too short, and about too few components.
    longer_advice = (
        "Sample for longer. If you named a nuts_sampler, leave it out, so that pm.sample also "
        "makes jumps between counts."
    )
    cap_advice = "Give the model more components."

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
    components : MixtureDraws
        The draws of the mixture as it was sampled.
    level : {"cluster", "component"}
        Whether `mixture` joins the components that overlap.
    cluster_of : ndarray or None
        How the components of each draw are joined, if the tree has stored that.
    table_columns : Columns or None
        How the cells are encoded, if the components are `TableComponents`.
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

    components: MixtureDraws
    rows: DataRows
    index: pd.Index
    row_index: pd.Index
    features: list[Any]
    values: dict[str, np.ndarray]
    unit = "row"
    per_row = False
    level: Level = "component"
    table_columns: Columns | None = None
    cluster_of: np.ndarray | None = None

    @cached_property
    def mixture(self) -> MixtureDraws:
        """The draws of the clusters or of the components, as `level` says."""
        if self.level == "cluster":
            return JoinedDraws(self.components, self.rows, self.cluster_of)
        return self.components

    @property
    def weights_name(self) -> str:
        """What to call the clusters' weights in a tree."""
        return "w"

    def new_rows(self, data: Any) -> tuple[DataRows, pd.Index]:
        """Read `data` as the fitted rows were read, and return it with its index."""
        if data is None:
            return self.rows, self.index
        if self.table_columns is not None:
            frame = match_columns(
                data, self.features if self.table_columns.has_names else range(len(self.features))
            )
            return DataRows(self.table_columns.encode(frame)), frame.cells.index
        table = read_numbers(match_columns(data, self.features))
        return DataRows(table.values), table.index

    def rows_along(self, feature: int, values: Any) -> DataRows:
        """Make rows that have `values` of the feature at this position, and nothing else."""
        table = np.full((len(values), len(self.features)), np.nan)
        if self.table_columns is not None:
            values = self.table_columns.all[feature].encode(pd.Series(values))
        table[:, feature] = values
        return DataRows(table, self.rows.constants)

    def frame(self) -> pd.DataFrame:
        """Return the fitted cells, with categorical columns as such."""
        if self.table_columns is not None:
            return self.table_columns.decode(self.rows.table)
        return pd.DataFrame(self.rows.table, columns=as_index(self.features))

    def is_discrete(self, feature: int) -> bool:
        """Tell whether the components give the feature at this position a mass, not a density."""
        return self._type_of(feature) not in (None, "measurement")

    def ignores(self, feature: int) -> bool:
        """Tell whether the feature at this position takes no part in the likelihood."""
        return self._type_of(feature) == "ignored"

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

    def _type_of(self, feature: int) -> str | None:
        return None if self.table_columns is None else self.table_columns.all[feature].type


def as_index(labels: list[Any]) -> pd.Index:
    """Keep labels of any types as they are, tuples included."""
    return pd.Index(labels, tupleize_cols=False)


def read_group(idata: xr.DataTree, name: str) -> xr.Dataset:
    return idata[name].to_dataset() if name in idata.children else xr.Dataset()
