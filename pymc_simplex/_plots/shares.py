"""How each row of the data is shared among the clusters, which decides its colour."""

from dataclasses import dataclass

import numpy as np

from pymc_simplex._plots.style import cluster_labels
from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.labelling import Labelling


@dataclass(frozen=True)
class RowShares:
    """Arrays with a line for each row. The rows of a group all have the group's."""

    membership: np.ndarray  # (rows, clusters), and zero for a row that no component can produce
    stray: np.ndarray
    frequencies: np.ndarray
    names: list[str]  # of the clusters

    @property
    def count(self) -> int:
        return self.membership.shape[1]

    @property
    def is_stray(self) -> np.ndarray:
        return self.stray > 0.5

    def in_view(self, cells: np.ndarray) -> np.ndarray:
        """Bring distant stray cells to the edge of the plot, so that the clusters still fill it."""
        others = cells[~self.is_stray & ~np.isnan(cells)]
        if len(others) == 0:
            return cells
        margin = np.ptp(others) / 2 or np.inf
        return cells.clip(others.min() - margin, others.max() + margin)


def row_shares(fit: Fit, labelling: Labelling) -> RowShares:
    membership = np.nan_to_num(labelling.membership(fit.rows).T)
    by_unit = membership, fit.mixture.stray_probability(fit.rows), fit.rows.frequencies
    membership, stray, frequencies = (array[fit.rows.units] for array in by_unit)
    return RowShares(membership, stray, frequencies, cluster_labels(labelling))
