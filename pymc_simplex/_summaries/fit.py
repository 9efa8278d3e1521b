"""The record of a fit, which is all that the summaries know of an estimator or a sampled model."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from pymc_simplex._families.table.columns import Columns
from pymc_simplex._summaries.graph import MixtureGraph
from pymc_simplex._summaries.grouping.cut import Trees
from pymc_simplex._summaries.joining import JoinedDraws
from pymc_simplex._summaries.mixture import GaussianDraws, MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, evenly_spread
from pymc_simplex._tables.coordinates import index_coordinates

type Level = Literal["cluster", "component"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior:
    """The posterior group of an ArviZ tree. Draws are numbered with the chains laid end to end.

    Attributes
    ----------
    count_prior : callable
        Gives the prior probabilities that 1, 2, ... components are on, or NaN.
    count_is_fixed : callable
        Tells whether the user has asked for all the components to be on.
    longer_advice, cap_advice : str
        What to do about chains that are too short, and about too few components.
    """

    posterior: xr.Dataset
    count_prior: Callable[[], np.ndarray]
    count_is_fixed: Callable[[], bool]
    longer_advice: str = (
        "Sample for longer. If you named a nuts_sampler, leave it out, so that pm.sample also "
        "makes jumps between counts."
    )
    cap_advice: str = "Give the model more components."

    @property
    def chains(self) -> np.ndarray:
        return self.posterior["chain"].values

    @property
    def draws(self) -> np.ndarray:
        return self.posterior["draw"].values

    @property
    def shape(self) -> tuple[int, int]:
        return self.posterior.sizes["chain"], self.posterior.sizes["draw"]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def thinned(self, length: int) -> np.ndarray:
        """Choose up to `length` evenly spread draws of each chain, as (chains, steps)."""
        return np.arange(self.size).reshape(self.shape)[:, evenly_spread(self.shape[1], length)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Posterior):
    """A mixture's draws, and the rows that it was fitted to.

    Attributes
    ----------
    components : MixtureDraws
        The draws of the mixture as it was sampled.
    rows : DataRows
        The fitted rows. They come from the tree, so that `pm.set_data` can't renumber the clusters.
    new_rows : callable
        Reads a table as the fitted rows were read, and returns it with its index. None stands for
        the fitted rows, or for a model's present data.
    unit : {"row", "group"}
        What belongs to a cluster, and so the dim of a result.
    index, row_index : Index
        The labels of the units, and those of the rows if the tree has any.
    features : list
        The labels of the columns, or their positions.
    discrete, categorical : collection of int
        The features that have a mass instead of a density, and those whose numbers are categories.
    table_columns : Columns or None
        How the cells are encoded, if the components are `TableComponents`.
    gaussians : callable
        Gives the components' means and covariances, or None if they are not Gaussian.
    graph : MixtureGraph or None
        The formulas of the mixture, if a user has written it.
    per_row : bool
        Whether the weights or the components differ between rows.
    weights_name : str
        What to call the clusters' weights in a tree.
    level : {"cluster", "component"}
        Whether `mixture` groups the components into clusters.
    cluster_names : tuple of str
        The names that the user has given to the clusters of this level, if any.
    """

    components: MixtureDraws
    rows: DataRows
    new_rows: Callable[[Any], tuple[DataRows, pd.Index]]
    unit: str = "row"
    index: pd.Index
    row_index: pd.Index | None
    features: list[Any]
    discrete: Collection[int] = ()
    categorical: Collection[int] = ()
    table_columns: Columns | None = None
    gaussians: Callable[[], GaussianDraws | None] = lambda: None
    graph: MixtureGraph | None = None
    per_row: bool = False
    weights_name: str = "w"
    level: Level = "component"
    cluster_names: tuple[str, ...] = ()

    @cached_property
    def mixture(self) -> MixtureDraws:
        """The draws of the clusters or of the components, as `level` says."""
        if self.level == "component":
            return self.components
        if "cluster_of" in self.posterior:
            return JoinedDraws(self.components, flat(self.posterior, "cluster_of"))
        grouping = Trees(self.components, self.rows, self.shape[0]).cut()
        return JoinedDraws(self.components, grouping.cluster_of)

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
        cells = pd.DataFrame(self.rows.table, columns=as_index(self.features))
        for j in self.categorical:
            cells.isetitem(j, cells.iloc[:, j].astype("Int64").astype("category"))
        return cells

    def is_discrete(self, feature: int) -> bool:
        """Tell whether the components give the feature at this position a mass, not a density."""
        return feature in self.discrete or self._type_of(feature) not in (None, "measurement")

    def ignores(self, feature: int) -> bool:
        """Tell whether the feature at this position takes no part in the likelihood."""
        return self._type_of(feature) == "ignored"

    def gaussian_moments(
        self, draws: np.ndarray, components: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return what `GaussianDraws.moments` does, or None if the clusters have no such."""
        gaussians = self.gaussians() if self.level == "component" else None
        return None if gaussians is None else gaussians.moments(draws, components)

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


def read_posterior(idata: xr.DataTree) -> xr.Dataset:
    """Return the posterior group, with the chains and draws first."""
    posterior = idata.posterior.to_dataset().transpose("chain", "draw", ...)
    if 0 in (posterior.sizes["chain"], posterior.sizes["draw"]):
        raise ValueError("the posterior has no draws")
    return posterior


def flat(posterior: xr.Dataset, name: str) -> np.ndarray:
    """Return a variable with one axis for the chains and their draws."""
    array = posterior[name]
    return array.values.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
