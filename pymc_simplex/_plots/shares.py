"""How each row of the data is shared among the clusters, which decides its colour."""

from typing import NamedTuple

import numpy as np

from pymc_simplex._summaries.fit import Fit
from pymc_simplex._summaries.labelling import Labelling


class RowShares(NamedTuple):
    """Arrays with a line for each row. The rows of a group all have the group's."""

    membership: np.ndarray  # (rows, clusters), and zero for a row that no component can produce
    stray: np.ndarray
    frequencies: np.ndarray

    @property
    def count(self) -> int:
        return self.membership.shape[1]


def row_shares(fit: Fit, labelling: Labelling) -> RowShares:
    membership = np.nan_to_num(labelling.membership(fit.rows).T)
    by_unit = membership, fit.mixture.stray_probability(fit.rows), fit.rows.frequencies
    return RowShares(*(array[fit.rows.units] for array in by_unit))
