"""From components to clusters: in each draw, the components that overlap are joined.

The overlap of two sets of components is the share of the smaller one's rows that a fresh draw of
the assignments would move to the other. The pair with the greatest overlap is joined, again and
again, while that is large (after Hennig 2010). `kernels/joining.py` has the rule in full,
and `kernels/pieces.py` the test for pairs that overlap only a little.
"""

from collections.abc import Iterator

import numpy as np

from pymc_simplex._summaries.kernels.joining import join_components
from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, Tile

_MOST_ROWS = 4096


class JoinedDraws(MixtureDraws):
    """A mixture's draws with clusters in the place of its components.

    Attributes
    ----------
    components : MixtureDraws
        The mixture itself.
    cluster_of : ndarray
        (draws, components), the cluster that each component is part of. It is -1 for one that is
        off, or that has so few rows, apart from all others, that they count as stray. It is
        found from the rows unless it is given.
    """

    has_strays = True

    def __init__(
        self, mixture: MixtureDraws, rows: DataRows, cluster_of: np.ndarray | None = None
    ) -> None:
        self.components = mixture
        self.treats_equal_rows_alike = mixture.treats_equal_rows_alike
        self.cluster_of = _join(mixture, rows) if cluster_of is None else cluster_of
        members = self.cluster_of[:, None] == np.arange(mixture.weights.shape[1])[:, None]
        weights = (members * mixture.weights[:, None]).sum(axis=2)
        super().__init__(weights / weights.sum(axis=1, keepdims=True))

    def tiles(self, rows: DataRows, draws: np.ndarray, components: np.ndarray) -> Iterator[Tile]:
        on = self.components.components_on(draws)
        clusters = np.where(on >= 0, self.cluster_of[draws[:, None], on], -1)
        members = 1.0 * ((clusters[:, None] == components[..., None]) & (clusters[:, None] >= 0))
        weights = np.where(components >= 0, self.weights[draws[:, None], components], 0)
        for tile in self.components.tiles(rows, draws, on):
            # A row that only a stray component can produce is shared out by the clusters' weights.
            joined = (
                members[tile.draws] @ tile.probabilities + 1e-300 * weights[tile.draws, :, None]
            )
            kept = joined.sum(axis=1)
            joined /= kept[:, None]
            stray = 1 - kept.clip(0, 1) * (1 if tile.stray is None else 1 - tile.stray)
            yield Tile(tile.draws, tile.rows, joined, tile.log_density, stray)


def _join(mixture: MixtureDraws, rows: DataRows) -> np.ndarray:
    draws = np.arange(len(mixture.counts))
    on, rows = mixture.components_on(draws), _typical_rows(rows)
    shared = np.zeros((*on.shape, on.shape[1]))
    places = np.empty((len(draws), len(rows)), "int16")
    for tile in mixture.tiles(rows, draws, on):
        shared[tile.draws] += tile.shares @ tile.probabilities.mT
        is_stray = False if tile.stray is None else tile.stray > 0.5
        places[tile.draws, tile.rows] = np.where(is_stray, -1, tile.probabilities.argmax(axis=1))
    sizes, points = shared.sum(axis=2), np.array(mixture.points(rows.values), float, order="C")
    shared *= mixture.may_join(on, sizes)
    places[:, np.isnan(points).any(axis=1)] = -1
    clusters = join_components(shared, sizes, places, points)
    cluster_of = np.full(mixture.weights.shape, -1)
    cluster_of[np.nonzero(on >= 0)[0], on[on >= 0]] = clusters[on >= 0]
    return cluster_of


def _typical_rows(rows: DataRows) -> DataRows:
    """Choose rows in proportion to their weights, in a way that does not depend on their order."""
    order = np.lexsort(rows.values.T)
    totals = rows.frequencies[order].cumsum()
    size = min(round(totals[-1]), _MOST_ROWS)
    return rows.take(order[totals.searchsorted((np.arange(size) + 0.5) * totals[-1] / size)])
