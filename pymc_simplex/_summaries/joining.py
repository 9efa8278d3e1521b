"""The draws of clusters that each join some of a mixture's components."""

from collections.abc import Iterator

import numpy as np

from pymc_simplex._summaries.mixture import MixtureDraws
from pymc_simplex._summaries.tiles import DataRows, Tile


class JoinedDraws(MixtureDraws):
    """A mixture's draws with clusters in the place of its components.

    Attributes
    ----------
    components : MixtureDraws
        The mixture itself.
    cluster_of : ndarray
        As in `Grouping`.
    """

    has_strays = True

    def __init__(self, mixture: MixtureDraws, cluster_of: np.ndarray) -> None:
        self.components, self.cluster_of = mixture, cluster_of
        self.treats_equal_rows_alike = mixture.treats_equal_rows_alike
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
